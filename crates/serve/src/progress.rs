//! A build's events as the vertices, logs and warnings that a client draws.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use overply_builder::{BuildError, Event, StepPlace, Stream};
use overply_dockerfile::Span;
use overply_image::Digest;
use overply_registry::{Transfer, TransferState};
use overply_text::Printable;
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tonic::Status;

use crate::failure::{SourceFile, describe};
use crate::wire::control::{self, Log, Meter, Update, Vertex, Warning};
use crate::wire::{Time, now};

const QUEUE: usize = 1024;
/// A build waits this long for a client that reads nothing, and then drops updates until it reads again.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(2);
/// Clients show a vertex whose error ends like this as cancelled.
const CANCELLED: &str = "context canceled";

pub type Updates = Receiver<Update>;

/// The client's stream of updates ends when this is dropped.
pub struct Progress(Mutex<State>);

struct State {
    updates: Sender<Update>,
    is_stalled: bool,
    /// With the number of listeners, it makes the digests of this solve's vertices its own.
    solve: String,
    listeners: usize,
    source: SourceFile,
    /// In the order in which they started.
    running: Vec<Vertex>,
    /// The error is known only when the build has ended.
    failed: Vec<Vertex>,
    latest: String,
    /// The vertex that each layer is shown under, and its start.
    transfers: HashMap<Digest, (String, Option<Time>)>,
    /// Paths on this machine, and what the client calls them.
    aliases: Vec<(String, String)>,
}

impl Progress {
    pub fn new(solve: &str) -> (Arc<Self>, Updates) {
        let (updates, received) = channel(QUEUE);
        let (is_stalled, listeners, source, running, failed, latest, transfers, aliases) = Default::default();
        let solve = solve.to_owned();
        let state = State {
            updates,
            is_stalled,
            solve,
            listeners,
            source,
            running,
            failed,
            latest,
            transfers,
            aliases,
        };
        (Arc::new(Self(Mutex::new(state))), received)
    }

    /// For one series of events. It does not keep the stream open: images that are lent outlive their build.
    pub fn listener(self: &Arc<Self>) -> impl Fn(Event<'_>) + Send + Sync + use<> {
        let (progress, mut state) = (Arc::downgrade(self), self.0.lock());
        state.listeners += 1;
        let series = format!("{} {}", state.solve, state.listeners);
        move |event| {
            if let Some(progress) = progress.upgrade() {
                progress.0.lock().show(&series, event);
            }
        }
    }

    /// Reports work of the server's own.
    pub fn task<T>(
        self: &Arc<Self>,
        text: &str,
        work: impl FnOnce() -> Result<T, Status>,
    ) -> Result<T, Status> {
        let (show, id) = (self.listener(), 0);
        show(Event::Started { id, place: None, text });
        let result = work();
        match &result {
            Ok(_) => {
                show(Event::Finished { id, cached: false, time: Duration::ZERO, costs: Default::default() })
            }
            Err(status) => {
                show(Event::Failed { id });
                self.0.lock().end_failed(status.message());
            }
        }
        result
    }

    pub fn warn(&self, message: &str) {
        self.0.lock().warn(message, None);
    }

    pub fn alias(&self, path: &std::path::Path, name: &str) {
        self.0.lock().aliases.push((path.display().to_string(), name.to_owned()));
    }

    pub fn source(&self) -> SourceFile {
        self.0.lock().source.clone()
    }

    /// Ends the work that a build gave up, and did again in another way.
    pub fn succeed(&self) {
        self.0.lock().end_failed(CANCELLED);
    }

    /// Shows `error` on the step that it stopped, and gives it with its place in the Dockerfile.
    pub fn fail(&self, error: &BuildError) -> Status {
        let mut state = self.0.lock();
        let cause = if let BuildError::Step { cause, .. } = error { cause } else { error };
        let mut message = match cause {
            BuildError::Cancelled => {
                state.end_failed(CANCELLED);
                return Status::cancelled(CANCELLED);
            }
            // CI systems look for these words.
            BuildError::Exit { code, .. } => {
                format!("the command did not complete successfully: exit code: {code}")
            }
            _ => state.with_aliases(&describe(error)),
        };
        state.end_failed(&message);
        message.extend(error.hint().map(|hint| format!("\nhint: {}", Printable(&hint))));
        match error.span() {
            Some(span) => state.source.failure_at(span, message),
            None => Status::unknown(message),
        }
    }
}

impl State {
    fn show(&mut self, series: &str, event: Event<'_>) {
        let digest = |id: usize| Digest::of(format!("{series} {id}").as_bytes()).to_string();
        match event {
            Event::Dockerfile { name, text } => {
                self.source = SourceFile { name: name.into(), text: text.into() }
            }
            Event::Started { id, place, text } => self.start(digest(id), place, text),
            Event::CacheMiss { id, reason } => {
                self.log(digest(id), Stream::Stderr, &format!("not cached: {}", Printable(reason)))
            }
            Event::Reused { id, reason } => {
                self.log(digest(id), Stream::Stderr, &format!("reused: {reason}"))
            }
            Event::Output { id, stream, line } => self.log(digest(id), stream, line),
            Event::Finished { id, cached, .. } => {
                let vertices =
                    self.take(&digest(id)).map(|vertex| Vertex { cached, ..vertex }).into_iter().collect();
                self.send(Update { vertices, ..Update::default() });
            }
            Event::Failed { id } => {
                let vertex = self.take(&digest(id));
                self.failed.extend(vertex);
            }
            Event::Warning { message, span } => self.warn(message, span),
            Event::Transfer(transfer) => self.measure(transfer),
            Event::ShellOpened => {}
        }
    }

    fn start(&mut self, digest: String, place: Option<StepPlace<'_>>, text: &str) {
        let name = match place {
            Some(StepPlace { stage, number, count }) => format!("[{stage} {number}/{count}] {text}"),
            None => format!("[internal] {}", self.with_aliases(text)),
        };
        let vertex =
            Vertex { digest, name: Printable(&name).to_string(), started: now(), ..Vertex::default() };
        self.latest.clone_from(&vertex.digest);
        self.running.push(vertex.clone());
        self.send(Update { vertices: vec![vertex], ..Update::default() });
    }

    fn take(&mut self, digest: &str) -> Option<Vertex> {
        let position = self.running.iter().position(|vertex| vertex.digest == digest)?;
        Some(Vertex { completed: now(), ..self.running.remove(position) })
    }

    /// The first to fail has stopped the others.
    fn end_failed(&mut self, message: &str) {
        let errors = std::iter::once(message).chain(std::iter::repeat(CANCELLED));
        let failed = std::mem::take(&mut self.failed).into_iter().zip(errors);
        let vertices = failed.map(|(vertex, error)| Vertex { error: error.into(), ..vertex }).collect();
        self.send(Update { vertices, ..Update::default() });
    }

    fn log(&mut self, vertex: String, stream: Stream, line: &str) {
        let stream = if stream == Stream::Stdout { 1 } else { 2 };
        let log = Log { vertex, time: now(), stream, text: format!("{line}\n").into_bytes() };
        self.send(Update { logs: vec![log], ..Update::default() });
    }

    fn warn(&mut self, message: &str, span: Option<Span>) {
        let SourceFile { name, text } = &self.source;
        let range = span.map(|span| self.source.range(span));
        let line = range.and_then(|range| range.start).map(|start| format!(" (line {})", start.line));
        let warning = Warning {
            vertex: self.latest.clone(),
            level: 1,
            text: format!("{}{}", Printable(&self.with_aliases(message)), line.unwrap_or_default())
                .into_bytes(),
            source: span.map(|_| control::SourceFile { name: name.clone(), text: text.clone().into_bytes() }),
            ranges: range.into_iter().collect(),
        };
        self.send(Update { warnings: vec![warning], ..Update::default() });
    }

    fn measure(&mut self, Transfer { digest, size, state }: Transfer) {
        let Some(latest) = self.running.last() else { return };
        let (vertex, started) =
            self.transfers.entry(digest).or_insert_with(|| (latest.digest.clone(), now())).clone();
        let (current, completed) = match state {
            TransferState::Moving(bytes) => (bytes, None),
            _ => (size, self.transfers.remove(&digest).and(now())),
        };
        let (current, total) = (current.cast_signed(), size.cast_signed());
        let meter = Meter { id: digest.to_string(), vertex, current, total, time: now(), started, completed };
        self.send(Update { meters: vec![meter], ..Update::default() });
    }

    fn with_aliases(&self, text: &str) -> String {
        self.aliases.iter().rev().fold(text.to_owned(), |text, (path, name)| text.replace(path, name))
    }

    fn send(&mut self, mut update: Update) {
        let started = Instant::now();
        while let Err(TrySendError::Full(unsent)) = self.updates.try_send(update) {
            self.is_stalled |= started.elapsed() > PATIENCE;
            if self.is_stalled {
                return tracing::debug!("the client of {} misses an update", self.solve);
            }
            std::thread::sleep(RETRY);
            update = unsent;
        }
        self.is_stalled = false;
    }
}
