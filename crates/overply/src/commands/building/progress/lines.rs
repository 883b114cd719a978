//! Progress as lines of text. On a terminal, what is still running stays below them and is redrawn.

use std::collections::BTreeMap;
use std::time::Instant;

use overply_builder::Event;
use overply_text::Printable;

use super::task::{Task, seconds};
use crate::live::Live;
use crate::output;
use crate::snippet::{Severity, SourceFile};

pub(super) struct Lines {
    pub live: Live,
    is_live: bool,
    /// The start and title of each task that is running.
    clocks: BTreeMap<usize, (Instant, String)>,
    /// The task whose title stands over the last lines.
    titled: Option<usize>,
}

impl Lines {
    pub fn new(is_live: bool) -> Self {
        Self { live: Live::new(is_live, "  "), is_live, clocks: BTreeMap::new(), titled: None }
    }

    pub fn event(&mut self, event: Event<'_>, tasks: &BTreeMap<usize, Task>, source: Option<&SourceFile>) {
        let title = |id| tasks.get(&id).map(|task| Printable(&task.title()).to_string()).unwrap_or_default();
        let (id, line) = match event {
            Event::Dockerfile { .. } => return,
            Event::Transfer(transfer) => return self.live.show_transfer(transfer),
            Event::Started { id, .. } if self.is_live => {
                self.clocks.insert(id, (Instant::now(), title(id)));
                return;
            }
            Event::Started { id, .. } => (id, title(id)),
            Event::CacheMiss { id, reason } => (id, format!("cache miss: {}", Printable(reason))),
            Event::Reused { id, reason } => (id, format!("reused: {reason}")),
            Event::Output { id, line, .. } => (id, format!("| {}", Printable(&without_styles(line)))),
            Event::Finished { id, cached: true, .. } => (id, "cached".to_owned()),
            Event::Finished { id, time, .. } => (id, format!("done in {}", seconds(time))),
            Event::Failed { id } => (id, "stopped".to_owned()),
            Event::Warning { message, span } => {
                let text = match source.zip(span) {
                    Some((source, span)) => source.annotate(Severity::Warning, message, span),
                    None => format!("warning: {}", Printable(message)),
                };
                return output::status(text);
            }
            Event::ShellOpened => {
                self.live.end();
                return output::status(
                    "The step failed. This shell is in its container; exit ends the build.",
                );
            }
        };
        if !self.is_live {
            return output::status(format_args!("#{id} {line}"));
        }
        let has_ended = matches!(event, Event::Finished { .. } | Event::Failed { .. });
        let text = match (self.titled.replace(id) == Some(id), has_ended) {
            (true, _) => format!("  {line}"),
            (false, true) => format!("{}: {line}", title(id)),
            (false, false) => format!("{}\n  {line}", title(id)),
        };
        if has_ended {
            self.clocks.remove(&id);
        }
        output::status(text);
    }

    pub fn redraw(&mut self) {
        let line = |(start, title): &(Instant, String)| format!("{:3}s  {title}", start.elapsed().as_secs());
        self.live.draw(self.clocks.values().map(line).collect());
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
