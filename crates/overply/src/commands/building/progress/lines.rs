//! Progress as lines of text. On a terminal, what is still running stays below them and is redrawn.

use std::collections::BTreeMap;
use std::time::Instant;

use overply_builder::Event;
use overply_registry::Transfer;
use overply_text::Printable;

use super::{Task, seconds};
use crate::live::LiveLines;
use crate::snippet::{Severity, SourceFile};
use crate::transfers::{InTransit, LOG_EVERY, describe};

pub(super) struct Lines {
    is_live: bool,
    is_paused: bool,
    in_transit: InTransit,
    live: LiveLines,
    /// The task whose title stands over the last lines.
    titled: Option<usize>,
}

/// Each method gives what to write.
impl Lines {
    pub fn new(is_live: bool) -> Self {
        let in_transit = InTransit::new(Instant::now());
        Self { is_live, is_paused: false, in_transit, live: LiveLines::default(), titled: None }
    }

    pub fn event(
        &mut self,
        event: Event<'_>,
        tasks: &BTreeMap<usize, Task>,
        source: Option<&SourceFile>,
    ) -> String {
        let title = |id| tasks.get(&id).map(|task| Printable(&task.title()).to_string()).unwrap_or_default();
        let (id, line) = match event {
            Event::Dockerfile { .. } => return String::new(),
            Event::Transfer(transfer) => return self.transfer(transfer),
            Event::Started { .. } if self.is_live => return String::new(),
            Event::Started { id, .. } => (id, title(id)),
            Event::CacheMiss { id, reason } => (id, format!("cache miss: {}", Printable(reason))),
            Event::Output { id, line, .. } => (id, format!("| {}", Printable(&without_styles(line)))),
            Event::Finished { id, cached: true, .. } => (id, "cached".to_owned()),
            Event::Finished { id, time, .. } => (id, format!("done in {}", seconds(time))),
            Event::Failed { id } => (id, "stopped".to_owned()),
            Event::Warning { message, span } => {
                let text = match source.zip(span) {
                    Some((source, span)) => source.annotate(Severity::Warning, message, span),
                    None => format!("warning: {}", Printable(message)),
                };
                return format!("{}{text}\n", self.live.erase());
            }
            Event::ShellOpened => {
                return self.pause()
                    + "The step failed. This shell is in its container; exit ends the build.\n";
            }
        };
        if !self.is_live {
            return format!("#{id} {line}\n");
        }
        let has_ended = matches!(event, Event::Finished { .. } | Event::Failed { .. });
        let text = match (self.titled.replace(id) == Some(id), has_ended) {
            (true, _) => format!("  {line}\n"),
            (false, true) => format!("{}: {line}\n", title(id)),
            (false, false) => format!("{}\n  {line}\n", title(id)),
        };
        self.live.erase() + &text
    }

    fn transfer(&mut self, transfer: Transfer) -> String {
        if self.in_transit.note(transfer) {
            return format!("{}  {}\n", self.live.erase(), describe(&transfer, false));
        }
        if self.is_live || !self.in_transit.is_due(LOG_EVERY, Instant::now()) {
            return String::new();
        }
        self.in_transit.lines(false).map(|line| format!("  {line}\n")).collect()
    }

    pub fn redraw(&mut self, tasks: &BTreeMap<usize, Task>) -> String {
        if self.is_paused {
            return String::new();
        }
        let running = tasks.values().filter(|task| task.outcome.is_none() && !task.has_failed);
        let running = running.map(|task| {
            format!("{:5.1} s  {}", task.started.elapsed().as_secs_f64(), Printable(&task.title()))
        });
        self.live.draw(running.chain(self.in_transit.lines(true).map(|line| format!("  {line}"))))
    }

    /// Erases what is live, and draws no more.
    pub fn pause(&mut self) -> String {
        self.is_paused = true;
        self.live.erase()
    }
}

/// Drops colours and cursor movements, which programs print even into a pipe, and expands tabs.
fn without_styles(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|character| ('@'..='~').contains(&character));
        text += end.map_or(part, |end| &part[end + 1..]);
    }
    text.replace('\t', "    ")
}
