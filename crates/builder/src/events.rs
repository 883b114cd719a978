//! What a build tells its user while it runs.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use overply_dockerfile::Span;
use overply_runtime::Stream;
use overply_tree::Costs;

/// Called from several threads.
pub type Listener<'a> = &'a (dyn Fn(Event<'_>) + Sync);

/// Each `id` starts once, and then finishes or fails.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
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

pub(crate) struct Reporter<'a> {
    listener: Listener<'a>,
    next_id: AtomicUsize,
}

/// Counts as failed unless it is finished.
pub(crate) struct Task<'a> {
    listener: Listener<'a>,
    id: usize,
    started: Cell<Instant>,
    is_finished: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(listener: Listener<'a>) -> Self {
        Self { listener, next_id: AtomicUsize::new(1) }
    }

    pub fn emit(&self, event: Event<'_>) {
        (self.listener)(event);
    }

    pub fn warn(&self, message: &str, span: Option<Span>) {
        self.emit(Event::Warning { message, span });
    }

    pub fn start(&self, place: Option<StepPlace<'_>>, text: &str) -> Task<'a> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.emit(Event::Started { id, place, text });
        Task { listener: self.listener, id, started: Instant::now().into(), is_finished: false }
    }

    /// Reports `work`, which is not an instruction.
    pub fn task<T, E>(&self, text: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let task = self.start(None, text);
        work().inspect(|_| task.finish(false, Costs::default()))
    }
}

impl Task<'_> {
    pub fn missed(&self, reason: &str) {
        (self.listener)(Event::CacheMiss { id: self.id, reason });
    }

    pub fn output(&self, stream: Stream, line: &str) {
        (self.listener)(Event::Output { id: self.id, stream, line });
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
