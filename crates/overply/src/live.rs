//! Work under way, on stderr: lines that are redrawn on a terminal, and a line now and then elsewhere.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use overply_registry::{Client, Transfer, TransferState};
use overply_text::Bytes;
use parking_lot::Mutex;

use crate::output;

pub const REDRAW_EVERY: Duration = Duration::from_millis(100);
const BAR_COLUMNS: usize = 20;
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
    is_drawn: bool,
    /// Stands before the lines about transfers.
    indent: &'static str,
    /// The lines that stand above those of the transfers.
    others: Vec<String>,
    /// The transfers that have begun and not ended.
    moving: Vec<Transfer>,
    /// When they were last drawn or logged.
    shown: Instant,
}

impl Live {
    pub fn new(is_drawn: bool, indent: &'static str) -> Self {
        Self { is_drawn, indent, others: Vec::new(), moving: Vec::new(), shown: Instant::now() }
    }

    /// Draws `lines`, which must be printable, and the transfers. Anything else that is printed erases them.
    pub fn draw(&mut self, lines: Vec<String>) {
        self.others = lines;
        self.redraw();
    }

    /// Erases the redrawn lines, and draws no more.
    pub fn end(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            output::passing_lines(&[]);
        }
    }

    pub fn show_transfer(&mut self, transfer: Transfer) {
        let known = self.moving.iter().position(|other| other.digest == transfer.digest);
        match (transfer.state, known) {
            (TransferState::Moving(_), Some(position)) => self.moving[position] = transfer,
            (TransferState::Moving(_), None) => self.moving.push(transfer),
            _ => {
                self.moving.retain(|other| other.digest != transfer.digest);
                return output::status(self.describe(&transfer));
            }
        }
        if self.is_drawn && self.shown.elapsed() >= REDRAW_EVERY {
            self.redraw();
        } else if self.shown.elapsed() >= LOG_EVERY {
            self.shown = Instant::now();
            self.moving.iter().for_each(|transfer| output::status(self.describe(transfer)));
        }
    }

    fn redraw(&mut self) {
        if !self.is_drawn {
            return;
        }
        let with_bar = |transfer: &Transfer| {
            let moved = if let TransferState::Moving(moved) = transfer.state { moved } else { transfer.size };
            let filled = (BAR_COLUMNS as f64 * moved as f64 / transfer.size.max(1) as f64) as usize;
            format!("{:50} [{:BAR_COLUMNS$}]", self.describe(transfer), "=".repeat(filled.min(BAR_COLUMNS)))
        };
        output::passing_lines(&Vec::from_iter(
            self.others.iter().cloned().chain(self.moving.iter().map(with_bar)),
        ));
        self.shown = Instant::now();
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
}

impl Drop for Live {
    fn drop(&mut self) {
        self.end();
    }
}
