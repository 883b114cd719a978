//! One run of a container: mounting its layer, running its command, and recording the end.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use overply_disk::OrDiskError;
use overply_runtime::{Cancel, Event, Network, Port, Runtime, Spec, Stdio, Stream};
use overply_store::{Durability, Format, NamedLock, Writable};
use overply_tree::Timestamp;

use crate::container::KILLED;
use crate::control::sleep_unless;
use crate::stop::open_stop_pipe;
use crate::{Container, Containers, Error, Result, Service, Source, State, Status, log, ports, requests};

/// A private container that ends sooner never touches the database.
const RECORD_DELAY: Duration = Duration::from_millis(100);

/// A container that this process runs.
pub(crate) struct Session {
    pub container: Container,
    pub layer: Writable,
    pub is_recorded: bool,
    pub claim: NamedLock,
}

/// Who sees a container's output, beside its log.
#[derive(Clone, Copy)]
pub(crate) enum Audience<'a> {
    /// Whoever sees this process's.
    Foreground { stdin: bool },
    /// Nobody. The function is called once the command has started, unless that ends at once.
    Detached(&'a dyn Fn()),
}

/// How a run ended. The command may have written something, so the container and its volumes stay.
#[derive(Default)]
pub(crate) struct Ending {
    pub code: u8,
    /// What went wrong around the command.
    pub fault: Option<Error>,
    /// They are sent the code once it is recorded.
    pub waiters: Vec<UnixStream>,
}

impl Containers<'_> {
    /// Runs a stopped container again on this process's output, and gives its exit code.
    pub fn start(&self, name: &str, interactive: bool) -> Result<u8> {
        self.start_for(name, Audience::Foreground { stdin: interactive })
    }

    pub(crate) fn start_for(&self, name: &str, audience: Audience<'_>) -> Result<u8> {
        let (records, mut container, claim) = self.claim_stopped(name)?;
        for mount in &container.mounts {
            // It is missing if the container's creation or removal was interrupted.
            if let Source::Volume { name, anonymous, .. } = &mount.source {
                self.ensure_volume(name, *anonymous, &records)?;
            }
        }
        // The first run has none to replace.
        let _ = fs::remove_file(self.status_path(&container.id));
        (container.state, container.started) = (State::Running, Timestamp::now().seconds);
        let layer = self.store.writables().open(container.layer)?;
        self.store.records().put(&container.id, &container)?;
        drop(records);
        let mut session = Session { container, layer, is_recorded: true, claim };
        let failed =
            |error: Error| Ending { code: error.exit_code(), fault: Some(error), ..Ending::default() };
        let ending = self.execute(&mut session, audience).unwrap_or_else(failed);
        self.finish(session, ending)
    }

    pub(crate) fn record(&self, session: &mut Session) -> Result<()> {
        session.is_recorded = true;
        if session.container.auto_remove {
            session.layer.keep_volatile();
        } else {
            // `df` measures a container's layer itself, so here it counts as nothing.
            session.layer.keep(0);
        }
        Ok(self.store.records().put(&session.container.id, &session.container)?)
    }

    /// Fails only if the command did not start.
    pub(crate) fn execute(&self, session: &mut Session, audience: Audience<'_>) -> Result<Ending> {
        let (container, directory) = (&session.container.clone(), self.directory(&session.container.id));
        let stop = &open_stop_pipe(&directory).or_cannot("create", directory.display())?;
        // This waits for the end of a pause that began while the container was not running.
        let listener = {
            let _starting = self.lock_pauses(&container.id)?;
            overply_runtime::wait_until_ended(&directory)?;
            self.listen(&container.id)?
        };
        let durability = if container.auto_remove { Durability::Volatile } else { Durability::Durable };
        let mounted = session.layer.mount(durability)?;
        let root_misses_syncs = durability == Durability::Durable && session.layer.format() == Format::Packed;
        let (ports, mut ports_lock) = self.choose_ports(container)?;
        let outlives_uplink = matches!(audience, Audience::Detached(_));
        let spec = Spec { root_misses_syncs, outlives_uplink, ports, ..self.spec(container, mounted.root()) };
        let check = container.service.health_command().map(|argv| Spec { argv, ..spec.clone() });
        let (stdio, _open_input) = stdio(container, audience).or_cannot("create", "a pipe")?;
        let (cancel, first) = (Cancel::default(), OnceLock::new());
        let mut log =
            log::Writer::new(&directory, container.service.log_bytes.unwrap_or(Service::DEFAULT_LOG_BYTES));

        let (outcome, waiters) = thread::scope(|scope| {
            let server = spawn(scope, || {
                if !session.is_recorded
                    && sleep_unless(stop, RECORD_DELAY)
                    && let Err(error) = self.record(session)
                {
                    tracing::warn!(%error, "the container is missing from `ps`");
                }
                let waiters = requests::serve(listener, stop, &mounted, &first);
                cancel.cancel();
                waiters
            })?;
            let outcome = Runtime::default().run_observed(&spec, stdio, &cancel, &mut |event| match event {
                Event::Output(stream, bytes) => log.write(stream, bytes),
                Event::Started(process) => {
                    drop(ports_lock.take());
                    let status =
                        Status { pid: process.id().unwrap_or(0), ports: spec.ports.clone(), health: None };
                    status.save(&self.status_path(&container.id));
                    first.get_or_init(|| process);
                    if let Some(check) = &check
                        && let Err(error) =
                            spawn(scope, move || self.check_health(container, check, status, stop))
                    {
                        tracing::warn!(%error, "the container's health is not checked");
                    }
                    if let Audience::Detached(announce) = audience {
                        announce();
                    }
                }
            });
            end_threads(stop);
            Ok::<_, Error>((outcome, server.join().unwrap_or_default()))
        })?;

        let (code, fault) = match (outcome, audience) {
            (Err(overply_runtime::Error::Cancelled), _) => (KILLED, None),
            // Its helper was killed, and the kernel has killed the container.
            (Err(overply_runtime::Error::AfterStart(reason)), Audience::Detached(_))
                if first.get().is_some() =>
            {
                log.write(Stream::Stderr, format!("overply: {reason}\n").as_bytes());
                (KILLED, None)
            }
            (Err(error @ overply_runtime::Error::AfterStart(_)), _) => {
                (error.exit_code(), Some(error.into()))
            }
            (outcome, _) => (outcome?.code(), None),
        };
        Ok(Ending { code, fault: fault.or(mounted.unmount().err().map(Error::from)), waiters })
    }

    /// Until the lock is dropped, no other container of the store looks for ports.
    fn choose_ports(&self, container: &Container) -> Result<(Vec<Port>, Option<NamedLock>)> {
        if container.network != Network::Private || container.service.ports.is_empty() {
            return Ok((Vec::new(), None));
        }
        let lock = self.store.lock("ports")?;
        Ok((ports::choose(&container.service.ports)?, Some(lock)))
    }

    pub(crate) fn finish(&self, mut session: Session, Ending { code, fault, waiters }: Ending) -> Result<u8> {
        let is_restarting =
            || self.store.try_lock(&restart_lock(&session.container.id)).map(|lock| lock.is_none());
        if session.container.auto_remove && !(session.is_recorded && is_restarting()?) {
            self.discard(session)?;
        } else {
            session.container.state = State::Exited { code, finished: Some(Timestamp::now().seconds) };
            // This syncs the layer, and so reports what a full disk has lost.
            self.record(&mut session)?;
            self.store.release(&overply_store::Record::holds(&session.container))?;
            drop(session);
        }
        for mut waiter in waiters {
            // It may have gone.
            let _ = waiter.write_all(&[code]);
        }
        fault.map_or(Ok(code), Err)
    }
}

/// While someone holds it, the end of a run does not remove a container that has `--rm`.
pub(crate) fn restart_lock(id: &str) -> String {
    format!("restart {id}")
}

/// A detached container that takes input never sees its end, for as long as the writer is kept.
fn stdio(
    container: &Container,
    audience: Audience<'_>,
) -> io::Result<(Stdio<'static>, Option<io::PipeWriter>)> {
    let (terminal, interactive) = (container.terminal, container.interactive);
    Ok(match audience {
        Audience::Foreground { stdin } if terminal => (Stdio::Terminal { stdin: stdin && interactive }, None),
        Audience::Foreground { stdin } => (Stdio::Inherit { stdin: stdin && interactive }, None),
        Audience::Detached(_) => {
            let (input, writer) = (interactive && !terminal).then(io::pipe).transpose()?.unzip();
            (Stdio::Observed { input, terminal }, writer)
        }
    })
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    Ok(thread::Builder::new().spawn_scoped(scope, work).or_cannot("start", "a thread")?)
}

fn end_threads(mut stop: &File) {
    // This process has the other end of the pipe too, so writing cannot fail.
    let _ = stop.write_all(&[0]);
}
