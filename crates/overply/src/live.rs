//! Work under way, on stderr: lines that are redrawn on a terminal, and a line now and then elsewhere.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use overply_registry::{Client, Transfer, TransferState};
use overply_text::Bytes;
use parking_lot::Mutex;

use crate::output;

const DRAWS_PER_SECOND: u8 = 12;
/// Often enough that a CI service does not take a long transfer for a hang.
const LOG_EVERY: Duration = Duration::from_secs(5);

/// Whether stderr can redraw lines.
pub fn is_possible() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// A client whose transfers are shown until it is dropped, unless `quiet`.
pub fn watched(client: &Client, quiet: bool) -> Client {
    if quiet {
        return client.clone();
    }
    let live = Mutex::new(Live::new(is_possible(), ""));
    client.with_progress(move |transfer| live.lock().show_transfer(transfer))
}

pub struct Live {
    bars: MultiProgress,
    /// Stands before the lines about transfers.
    indent: &'static str,
    /// The transfers that have begun and not ended.
    moving: Vec<(Transfer, ProgressBar)>,
    logged: Instant,
}

impl Live {
    pub fn new(is_drawn: bool, indent: &'static str) -> Self {
        // `ProgressDrawTarget::stderr` would ignore `--progress tty` off a terminal.
        let terminal = Box::new(console::Term::buffered_stderr());
        let target = if is_drawn {
            ProgressDrawTarget::term_like_with_hz(terminal, DRAWS_PER_SECOND)
        } else {
            ProgressDrawTarget::hidden()
        };
        let bars = MultiProgress::with_draw_target(target);
        Self { bars, indent, moving: Vec::new(), logged: Instant::now() }
    }

    /// A line that is redrawn, from one of indicatif's templates.
    pub fn add(&self, template: &str, message: String) -> ProgressBar {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        self.bars.add(ProgressBar::hidden().with_style(style.progress_chars("= ")).with_message(message))
    }

    pub fn remove(&self, bar: &ProgressBar) {
        self.bars.remove(bar);
    }

    /// A line that stays. The redrawn ones come back below it at their next change.
    pub fn print(&self, line: impl Display) {
        self.erase();
        output::status(line);
    }

    /// Erases the redrawn lines, and draws no more.
    pub fn end(&self) {
        self.erase();
        self.bars.set_draw_target(ProgressDrawTarget::hidden());
    }

    pub fn show_transfer(&mut self, transfer: Transfer) {
        let known = self.moving.iter().position(|(other, _)| other.digest == transfer.digest);
        let TransferState::Moving(moved) = transfer.state else {
            if let Some(position) = known {
                self.bars.remove(&self.moving.remove(position).1);
            }
            return self.print(self.describe(&transfer));
        };
        let position = known.unwrap_or_else(|| {
            let bar = self.add("{msg:50} [{bar:20}]", String::new());
            bar.set_length(transfer.size);
            self.moving.push((transfer, bar));
            self.moving.len() - 1
        });
        self.moving[position].0 = transfer;
        if !self.bars.is_hidden() {
            self.moving[position].1.set_position(moved);
            self.moving[position].1.set_message(self.describe(&transfer));
        } else if self.logged.elapsed() >= LOG_EVERY {
            self.logged = Instant::now();
            self.moving.iter().for_each(|(transfer, _)| self.print(self.describe(transfer)));
        }
    }

    fn describe(&self, transfer: &Transfer) -> String {
        let size = Bytes(transfer.size);
        let state = match transfer.state {
            TransferState::Moving(moved) => format!("{} of {size}", Bytes(moved)),
            TransferState::Downloaded => format!("downloaded {size}"),
            TransferState::Uploaded => format!("uploaded {size}"),
            TransferState::Exists => "already in the registry".into(),
            TransferState::Mounted => "mounted from another repository".into(),
        };
        format!("{}{}: {state}", self.indent, transfer.digest.short())
    }

    fn erase(&self) {
        // A failure to write to stderr could be reported only there.
        let _ = self.bars.clear();
    }
}
