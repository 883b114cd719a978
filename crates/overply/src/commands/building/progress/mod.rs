//! Showing a build on stderr.

mod json;
mod lines;
mod summary;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Instant;

use overply_builder::{Built, Event};
use parking_lot::Mutex;

use self::lines::Lines;
use self::task::{Outcome, Task};
use crate::snippet::SourceFile;
use crate::{live, output};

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
        self.0.lock().source.clone()
    }

    /// Keeps the clocks of a live display running, until the result is dropped.
    pub fn keep_drawing(self: &Arc<Self>) -> Option<Sender<()>> {
        (self.0.lock().mode == Mode::Tty).then_some(())?;
        let (progress, (stop, stopped)) = (self.clone(), channel());
        let draw = move || {
            while stopped.recv_timeout(live::REDRAW_EVERY) == Err(RecvTimeoutError::Timeout) {
                progress.0.lock().lines.redraw();
            }
        };
        std::thread::Builder::new().name("progress".into()).spawn(draw).ok().map(|_| stop)
    }

    pub fn show(&self, event: Event<'_>) {
        let state = &mut *self.0.lock();
        match event {
            Event::Dockerfile { name, text } => {
                state.source = Some(SourceFile { name: name.into(), text: text.into() })
            }
            Event::Started { id, place, text } => {
                let place = place.map(|place| (place.stage.to_owned(), place.number, place.count));
                state
                    .tasks
                    .insert(id, Task { place, text: text.to_owned(), is_reused: false, outcome: None });
            }
            Event::Reused { id, .. } => drop(state.tasks.entry(id).and_modify(|task| task.is_reused = true)),
            Event::Finished { id, cached, time, costs } => {
                state.tasks.entry(id).and_modify(|task| task.outcome = Some(Outcome { cached, time, costs }));
            }
            _ => {}
        }
        match state.mode {
            Mode::Quiet => {}
            Mode::Json => output::progress(&json::event(event, &state.tasks, state.source.as_ref())),
            _ => state.lines.event(event, &state.tasks, state.source.as_ref()),
        }
    }

    /// Clears what is live, so that an error can follow.
    pub fn end(&self) {
        self.0.lock().lines.live.end();
    }

    pub fn summarize(&self, built: &Built) {
        let state = self.0.lock();
        match state.mode {
            Mode::Quiet => {}
            Mode::Json => output::progress(&json::finished(built, state.started.elapsed())),
            _ => output::progress(&summary::render(state.tasks.values(), built, state.started.elapsed())),
        }
    }
}
