//! Progress as lines of text. On a terminal, what is still running stays below them and is redrawn.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use overply_build::Event;
use overply_registry::{Transfer, TransferState};
use overply_text::Printable;

use super::{Task, seconds, shortened};
use crate::snippet::{Severity, SourceFile};
use crate::transfers::describe;

/// More would not fit every terminal, and lines that have scrolled away cannot be redrawn.
const MAX_LIVE_LINES: usize = 10;
/// Often enough that a CI service does not take a long transfer for a hang.
const LOG_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Lines {
    is_live: bool,
    is_paused: bool,
    moving: Vec<Transfer>,
    logged: Instant,
    /// Lines on the terminal that the next drawing replaces.
    drawn: usize,
    /// The task whose title stands over the last lines.
    titled: Option<usize>,
}

/// Each method gives what to write.
impl Lines {
    pub fn new(is_live: bool) -> Self {
        Self { is_live, is_paused: false, moving: Vec::new(), logged: Instant::now(), drawn: 0, titled: None }
    }

    pub fn event(
        &mut self,
        event: Event<'_>,
        tasks: &BTreeMap<usize, Task>,
        source: Option<&SourceFile>,
    ) -> String {
        let title = |id| tasks.get(&id).map(|task| Printable(&task.title()).to_string()).unwrap_or_default();
        let (id, line) = match event {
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
                return format!("{}{text}\n", self.erase());
            }
            Event::ShellOpened => {
                return self.pause()
                    + "The step failed. This shell is in its container; exit ends the build.\n";
            }
            Event::ShellClosed => return String::new(),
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
        self.erase() + &text
    }

    pub fn transfer(&mut self, transfer: Transfer) -> String {
        let position = self.moving.iter().position(|other| other.digest == transfer.digest);
        if !matches!(transfer.state, TransferState::Moving(_)) {
            position.map(|position| self.moving.remove(position));
            return format!("{}  {}\n", self.erase(), describe(&transfer, self.is_live));
        }
        match position {
            Some(position) => self.moving[position] = transfer,
            None => self.moving.push(transfer),
        }
        if self.is_live || self.logged.elapsed() < LOG_EVERY {
            return String::new();
        }
        self.logged = Instant::now();
        self.moving.iter().map(|transfer| format!("  {}\n", describe(transfer, false))).collect()
    }

    pub fn redraw(&mut self, tasks: &BTreeMap<usize, Task>) -> String {
        if self.is_paused {
            return String::new();
        }
        let columns =
            rustix::termios::tcgetwinsize(std::io::stderr()).map_or(0, |size| usize::from(size.ws_col));
        let width = if columns == 0 { 80 } else { columns } - 1;
        let running = tasks.values().filter(|task| task.outcome.is_none() && !task.has_failed);
        let running = running.map(|task| {
            format!("{:5.1} s  {}", task.started.elapsed().as_secs_f64(), Printable(&task.title()))
        });
        let moving = self.moving.iter().map(|transfer| format!("  {}", describe(transfer, true)));
        let lines: Vec<String> =
            running.chain(moving).take(MAX_LIVE_LINES).map(|line| shortened(&line, width) + "\n").collect();
        let erased = self.erase();
        self.drawn = lines.len();
        erased + &lines.concat()
    }

    /// Erases what is live, and draws no more.
    pub fn pause(&mut self) -> String {
        self.is_paused = true;
        self.erase()
    }

    fn erase(&mut self) -> String {
        match std::mem::take(&mut self.drawn) {
            0 => String::new(),
            lines => format!("\x1b[{lines}F\x1b[J"),
        }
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
