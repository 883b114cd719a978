//! What a build tells its user while it runs.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use overply_dockerfile::Span;
use overply_registry::Transfer;
use overply_runtime::Stream;
use overply_tree::Costs;

type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// Each `id` starts once, and then finishes or fails.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The text that all spans refer to, those of errors too. It comes before them.
    Dockerfile {
        name: &'a str,
        text: &'a str,
    },
    /// An instruction, or without a `place` other work, such as a pull or an export.
    Started {
        id: usize,
        place: Option<StepPlace<'a>>,
        text: &'a str,
    },
    /// Why this step runs, although the one before it did not.
    CacheMiss {
        id: usize,
        reason: &'a str,
    },
    /// This step does not run, although its parent is new: nothing that it read has changed. It finishes as cached.
    Reused {
        id: usize,
        reason: &'a str,
    },
    /// One line that a command printed, without its end.
    Output {
        id: usize,
        stream: Stream,
        line: &'a str,
    },
    Finished {
        id: usize,
        cached: bool,
        time: Duration,
        costs: Costs,
    },
    Failed {
        id: usize,
    },
    Warning {
        message: &'a str,
        span: Option<Span>,
    },
    /// A layer on its way to or from a registry.
    Transfer(Transfer),
    /// A shell has the terminal from now until the build ends.
    ShellOpened,
}

#[derive(Clone, Copy, Debug)]
pub struct StepPlace<'a> {
    /// With the platform, in a build for several.
    pub stage: &'a str,
    /// From 1, among the stage's instructions that change files.
    pub number: usize,
    pub count: usize,
}

pub(crate) struct Reporter {
    listener: Listener,
    next_id: AtomicUsize,
}

/// Counts as failed unless it is finished.
pub(crate) struct Task<'a> {
    listener: &'a (dyn Fn(Event<'_>) + Send + Sync),
    id: usize,
    started: Cell<Instant>,
    is_finished: bool,
}

impl Reporter {
    pub fn new(listener: Listener) -> Self {
        Self { listener, next_id: AtomicUsize::new(1) }
    }

    pub fn emit(&self, event: Event<'_>) {
        (self.listener)(event);
    }

    pub fn warn(&self, message: &str, span: Option<Span>) {
        self.emit(Event::Warning { message, span });
    }

    pub fn start(&self, place: Option<StepPlace<'_>>, text: &str) -> Task<'_> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.emit(Event::Started { id, place, text });
        Task { listener: &*self.listener, id, started: Instant::now().into(), is_finished: false }
    }

    /// Reports `work`, which is not an instruction.
    pub fn task<T, E>(&self, text: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let task = self.start(None, text);
        work().inspect(|_| task.finish(false, Costs::default()))
    }
}

impl Task<'_> {
    pub fn unreported() -> Self {
        Self { listener: &|_| (), id: 0, started: Instant::now().into(), is_finished: true }
    }

    pub fn missed(&self, reason: &str) {
        (self.listener)(Event::CacheMiss { id: self.id, reason });
    }

    pub fn reused(&self, reason: &str) {
        (self.listener)(Event::Reused { id: self.id, reason });
    }

    pub fn output(&self, stream: Stream, line: &str) {
        (self.listener)(Event::Output { id: self.id, stream, line });
    }

    pub fn restart_clock(&self) {
        self.started.set(Instant::now());
    }

    /// Does work whose time is reported elsewhere.
    pub fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = Instant::now();
        let result = work();
        self.started.set(self.started.get() + before.elapsed());
        result
    }

    pub fn finish(mut self, cached: bool, costs: Costs) {
        self.is_finished = true;
        (self.listener)(Event::Finished { id: self.id, cached, time: self.started.get().elapsed(), costs });
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            (self.listener)(Event::Failed { id: self.id });
        }
    }
}
