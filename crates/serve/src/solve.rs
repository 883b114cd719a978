//! The life of a `Control.Solve`: the client opens it, has the gateway build a Dockerfile or fetch a
//! source, and returns what is to be exported.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};

use overply_builder::{Browser, BuildOptions, Cancel, LentImages};
use parking_lot::Mutex;
use tokio::sync::{RwLock, oneshot};
use tokio::task::JoinHandle;
use tonic::Status;

use crate::Worker;
use crate::client::{Caller, Client, Command};
use crate::directory::Directory;
use crate::failure::{failed, from_wire, refused};
use crate::job::Job;
use crate::llb::{self, Source};
use crate::options::{Frontend, Supplies};
use crate::progress::{Progress, Updates};
use crate::space::Keeper;
use crate::wire::control::SolveRequest;
use crate::wire::gateway::{Handle, Outcome, ReturnRequest};
use crate::wire::{Graph, Strings};

pub struct Solves {
    pub worker: Arc<Worker>,
    pub open: Directory<Solve>,
    pub clients: Directory<Client>,
    pub updates: Directory<Mutex<Option<Updates>>>,
    keeper: Keeper,
    /// Each build reads this while it runs.
    running: Arc<RwLock<()>>,
}

pub struct Solve {
    request: Arc<SolveRequest>,
    progress: Arc<Progress>,
    cancel: Cancel,
    returned: Mutex<Option<oneshot::Sender<ReturnRequest>>>,
    /// For the one build, which takes the other end.
    commands: mpsc::Sender<Command>,
    unused_commands: Mutex<Option<mpsc::Receiver<Command>>>,
    exporting: Mutex<Option<JoinHandle<Result<Strings, Status>>>>,
    browsers: Mutex<HashMap<String, Arc<Browser>>>,
}

/// However the call ends, also by a client that vanishes, its build does too.
struct StopOnDrop(Arc<Solve>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

impl Solves {
    pub fn new(worker: Worker) -> std::io::Result<Self> {
        let keeper = Keeper::start(worker.store.clone(), worker.cache_limit)?;
        let (open, clients, updates) =
            (Directory::new("build"), Directory::new("session"), Directory::new("build"));
        Ok(Self { worker: Arc::new(worker), open, clients, updates, keeper, running: Arc::default() })
    }

    /// Gives what goes into the client's metadata file.
    pub async fn run(&self, request: SolveRequest) -> Result<Strings, Status> {
        let ((progress, updates), (returned, has_returned)) =
            (Progress::new(&request.id), oneshot::channel());
        self.updates.add(&request.id, Arc::new(Mutex::new(Some(updates))))?.linger();
        let (commands, unused_commands) = mpsc::channel();
        let solve = Arc::new(Solve {
            request: Arc::new(request),
            progress,
            cancel: Cancel::default(),
            returned: Mutex::new(Some(returned)),
            commands,
            unused_commands: Mutex::new(Some(unused_commands)),
            exporting: Mutex::default(),
            browsers: Mutex::default(),
        });
        let request = &solve.request;
        let _open = (self.open.add(&request.id, solve.clone())?, StopOnDrop(solve.clone()));
        if request.graph.is_some() {
            return Err(llb::refusal());
        }
        let outcome = if request.frontend.is_empty() {
            let returned = has_returned.await.map_err(|_| Status::unavailable("the server is stopping"))?;
            returned
                .failure
                .map_or(Ok(returned.outcome.unwrap_or_default()), |failure| Err(from_wire(&failure)))?
        } else {
            let (name, options, inputs) =
                (request.frontend.clone(), request.options.clone(), request.inputs.clone());
            self.build(&solve, Frontend { name, options, inputs }).await?
        };
        let exporting = solve.exporting.lock().take();
        match (outcome.handle.map(|handle| handle.id).filter(|id| !id.is_empty()), exporting) {
            (None, _) => Ok(Strings::new()),
            (Some(id), Some(exporting)) if id == request.id => {
                solve.command(Command::Export);
                exporting.await.map_err(failed)?
            }
            _ => Err(llb::refusal()),
        }
    }

    /// Runs the Dockerfile's steps. The build then waits for its client to return the result.
    pub async fn build(&self, solve: &Solve, frontend: Frontend) -> Result<Outcome, Status> {
        let commands = solve.unused_commands.lock().take();
        let commands = commands.ok_or_else(|| refused("one solve can build only one Dockerfile"))?;
        let (steps_done, are_steps_done) = oneshot::channel();
        let job = Job {
            worker: self.worker.clone(),
            request: solve.request.clone(),
            supplies: self.supplies(solve, &frontend).await?,
            frontend,
            progress: solve.progress.clone(),
            cancel: solve.cancel.clone(),
            pause: (steps_done, commands),
        };
        let (running, keeper) = (self.running.clone().read_owned().await, self.keeper.clone());
        let thread = tokio::task::spawn_blocking(move || {
            let metadata = job.run();
            keeper.wake();
            drop(running);
            metadata
        });
        if are_steps_done.await.is_err() {
            // It has failed, or was only asked a question.
            let answer = thread.await.map_err(failed)??;
            let metadata = answer.into_iter().map(|(key, text)| (key, text.into_bytes())).collect();
            return Ok(Outcome { handle: None, metadata });
        }
        *solve.exporting.lock() = Some(thread);
        let id = solve.request.id.clone();
        Ok(Outcome { handle: Some(Handle { graph: Some(llb::naming_build(&id)), id }), ..Outcome::default() })
    }

    /// Fetches a git repository or a URL, from which the client then reads single files.
    pub async fn fetch(&self, solve: &Solve, graph: Graph) -> Result<Outcome, Status> {
        let Source::Files { location, file_name } = llb::read(&graph)? else { return Err(llb::refusal()) };
        let client = self.clients.wait_for(&solve.request.session).await?;
        let (worker, cancel, listener) =
            (self.worker.clone(), solve.cancel.clone(), solve.progress.listener());
        let progress = solve.progress.clone();
        let browser = blocking(move || {
            let caller = Caller::new(client, worker.store.fork().map_err(failed)?, None);
            let options =
                BuildOptions { context: location, caller: Some(Arc::new(caller)), ..Default::default() };
            worker
                .session
                .browse(&options, file_name.as_deref(), cancel, listener)
                .map_err(|error| progress.fail(&error))
        });
        let browser = Arc::new(browser.await?);
        let mut browsers = solve.browsers.lock();
        let id = format!("source {}", browsers.len());
        browsers.insert(id.clone(), browser);
        Ok(Outcome { handle: Some(Handle { id, graph: Some(graph) }), ..Outcome::default() })
    }

    pub async fn stop_all(&self) {
        self.open.all().iter().for_each(|solve| solve.stop());
        drop(self.running.write().await);
    }

    async fn supplies(&self, solve: &Solve, frontend: &Frontend) -> Result<Supplies, Status> {
        let client = self.clients.wait_for(&solve.request.session).await?;
        let (mut directory_clients, mut targets) = (BTreeMap::new(), BTreeMap::new());
        for (name, session) in frontend.with_prefix("local-sessionid:") {
            directory_clients.insert(name, self.clients.wait_for(&session).await?);
        }
        for graph in frontend.inputs.values() {
            if let Source::Build(id) = llb::read(graph)? {
                let images = self.open.wait_for(&id).await?.lend().await?;
                targets.insert(id, images);
            }
        }
        Ok(Supplies { client, directory_clients, targets })
    }
}

impl Solve {
    pub fn take_return(&self, returned: ReturnRequest) {
        if self.returned.lock().take().is_none_or(|waiting| waiting.send(returned).is_err()) {
            tracing::debug!("nothing waits for the result of {}", self.request.id);
        }
    }

    pub fn browser(&self, handle: &str) -> Result<Arc<Browser>, Status> {
        let found = self.browsers.lock().get(handle).cloned();
        found.ok_or_else(|| refused("reading files from a build's result is not supported"))
    }

    async fn lend(&self) -> Result<LentImages, Status> {
        let (reply, lent) = oneshot::channel();
        self.command(Command::Lend(reply));
        lent.await.map_err(|_| Status::cancelled("a target that this one needs has stopped"))?.map_err(failed)
    }

    fn command(&self, command: Command) {
        if self.commands.send(command).is_err() {
            tracing::debug!("the build {} has ended", self.request.id);
        }
    }

    fn stop(&self) {
        self.cancel.cancel();
        self.command(Command::Stop);
        self.returned.lock().take();
    }
}
