//! Showing a build on stderr.

mod json;
mod lines;
mod summary;

use std::collections::BTreeMap;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use overply_builder::{Built, Event};
use overply_tree::Costs;

use self::lines::Lines;
use crate::snippet::SourceFile;
use crate::{live, output};

const REDRAW_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// tty on a terminal, else plain
    #[default]
    Auto,
    Tty,
    Plain,
    /// One JSON object per line
    #[value(name = "rawjson")]
    Json,
    #[value(alias = "none")]
    Quiet,
}

pub struct Progress(Mutex<State>);

struct State {
    mode: Mode,
    started: Instant,
    source: Option<SourceFile>,
    tasks: BTreeMap<usize, Task>,
    lines: Lines,
}

/// An instruction, or other work.
struct Task {
    /// The stage, the step's number in it, and how many it has.
    place: Option<(String, usize, usize)>,
    text: String,
    started: Instant,
    outcome: Option<Outcome>,
    has_failed: bool,
}

#[derive(Clone, Copy)]
struct Outcome {
    cached: bool,
    time: Duration,
    costs: Costs,
}

impl Task {
    fn title(&self) -> String {
        match &self.place {
            Some((stage, number, count)) => format!("[{stage} {number}/{count}] {}", self.text),
            None => self.text.clone(),
        }
    }
}

impl Progress {
    pub fn new(mode: Mode) -> Self {
        let mode = match mode {
            Mode::Auto if live::is_possible() => Mode::Tty,
            Mode::Auto => Mode::Plain,
            mode => mode,
        };
        let (started, lines) = (Instant::now(), Lines::new(mode == Mode::Tty));
        Self(Mutex::new(State { mode, started, source: None, tasks: BTreeMap::new(), lines }))
    }

    pub fn source(&self) -> Option<SourceFile> {
        self.state().source.clone()
    }

    /// Keeps the clocks of a live display running, until the result is dropped.
    pub fn keep_drawing(self: &Arc<Self>) -> Option<Sender<()>> {
        (self.state().mode == Mode::Tty).then_some(())?;
        let (progress, (stop, stopped)) = (self.clone(), channel());
        let draw = move || {
            while stopped.recv_timeout(REDRAW_EVERY) == Err(RecvTimeoutError::Timeout) {
                let state = &mut *progress.state();
                output::progress(&state.lines.redraw(&state.tasks));
            }
        };
        std::thread::Builder::new().name("progress".into()).spawn(draw).ok().map(|_| stop)
    }

    pub fn show(&self, event: Event<'_>) {
        let state = &mut *self.state();
        match event {
            Event::Dockerfile { name, text } => {
                state.source = Some(SourceFile { name: name.into(), text: text.into() })
            }
            Event::Started { id, place, text } => {
                let place = place.map(|place| (place.stage.to_owned(), place.number, place.count));
                let task = Task {
                    place,
                    text: text.to_owned(),
                    started: Instant::now(),
                    outcome: None,
                    has_failed: false,
                };
                state.tasks.insert(id, task);
            }
            Event::Finished { id, cached, time, costs } => {
                state.tasks.entry(id).and_modify(|task| task.outcome = Some(Outcome { cached, time, costs }));
            }
            Event::Failed { id } => drop(state.tasks.entry(id).and_modify(|task| task.has_failed = true)),
            _ => {}
        }
        match state.mode {
            Mode::Quiet => {}
            Mode::Json => output::progress(&json::event(event, &state.tasks, state.source.as_ref())),
            _ => output::progress(&state.lines.event(event, &state.tasks, state.source.as_ref())),
        }
    }

    /// Clears what is live, so that an error can follow.
    pub fn end(&self) {
        output::progress(&self.state().lines.pause());
    }

    pub fn summarize(&self, built: &Built) {
        let state = self.state();
        match state.mode {
            Mode::Quiet => {}
            Mode::Json => output::progress(&json::finished(built, state.started.elapsed())),
            _ => output::progress(&summary::render(state.tasks.values(), built, state.started.elapsed())),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Three digits, like sizes.
fn seconds(time: Duration) -> String {
    match time.as_secs_f64() {
        short if short < 0.9995 => format!("{:.0} ms", short * 1000.0),
        long => format!("{long:.*} s", usize::from(long < 99.95) + usize::from(long < 9.995)),
    }
}
