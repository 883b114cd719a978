//! Progress of blobs in transit, on stderr: redrawn in place on a terminal, plain lines elsewhere.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use overply_registry::{Client, Transfer, TransferState};
use overply_text::Bytes;

const REDRAW_EVERY: Duration = Duration::from_millis(80);
/// Often enough that a CI service does not take a long transfer for a hang.
const LOG_EVERY: Duration = Duration::from_secs(5);
/// More would not fit every terminal, and lines that have scrolled away cannot be redrawn.
const MAX_LIVE_LINES: usize = 8;
const BAR_WIDTH: u64 = 20;

/// Erases the lines of unfinished transfers when it is dropped.
pub struct Display(Arc<Mutex<Board>>);

/// A client whose transfers are shown, unless `quiet`.
pub fn watch(client: &Client, quiet: bool) -> (Client, Option<Display>) {
    if quiet {
        return (client.clone(), None);
    }
    let is_live = io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    let board = Arc::new(Mutex::new(Board { is_live, moving: Vec::new(), drawn: 0, shown: Instant::now() }));
    let display = Display(board.clone());
    let show = move |transfer| {
        let mut board = board.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = io::stderr().write_all(board.update(transfer, Instant::now()).as_bytes());
    };
    (client.with_progress(show), Some(display))
}

impl Drop for Display {
    fn drop(&mut self) {
        let mut board = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = io::stderr().write_all(board.erase().as_bytes());
    }
}

struct Board {
    is_live: bool,
    moving: Vec<Transfer>,
    /// Lines on the terminal that the next drawing replaces.
    drawn: usize,
    shown: Instant,
}

impl Board {
    /// Gives what to write.
    fn update(&mut self, transfer: Transfer, now: Instant) -> String {
        let is_finished = !matches!(transfer.state, TransferState::Moving(_));
        match (self.moving.iter().position(|other| other.digest == transfer.digest), is_finished) {
            (Some(position), true) => drop(self.moving.remove(position)),
            (Some(position), false) => self.moving[position] = transfer,
            (None, false) => self.moving.push(transfer),
            (None, true) => {}
        }
        let is_due = now - self.shown >= if self.is_live { REDRAW_EVERY } else { LOG_EVERY };
        let mut text = String::new();
        if is_finished {
            text = self.erase() + &self.line(&transfer);
        }
        if is_due || (is_finished && self.is_live) {
            text += &self.erase();
            let lines: Vec<_> = self.moving.iter().take(MAX_LIVE_LINES).map(|it| self.line(it)).collect();
            self.drawn = if self.is_live { lines.len() } else { 0 };
            self.shown = now;
            text += &lines.concat();
        }
        text
    }

    fn erase(&mut self) -> String {
        match std::mem::take(&mut self.drawn) {
            0 => String::new(),
            lines => format!("\x1b[{lines}F\x1b[J"),
        }
    }

    fn line(&self, transfer: &Transfer) -> String {
        describe(transfer, self.is_live) + "\n"
    }
}

pub fn describe(transfer: &Transfer, with_bar: bool) -> String {
    let size = Bytes(transfer.size);
    let state = match transfer.state {
        TransferState::Moving(moved) if with_bar => {
            let filled = moved.min(transfer.size).saturating_mul(BAR_WIDTH) / transfer.size.max(1);
            let (bar, width) = ("=".repeat(filled as usize), BAR_WIDTH as usize);
            format!("[{bar:width$}] {} of {size}", Bytes(moved))
        }
        TransferState::Moving(moved) => format!("{} of {size}", Bytes(moved)),
        TransferState::Downloaded => format!("downloaded {size}"),
        TransferState::Uploaded => format!("uploaded {size}"),
        TransferState::Exists => "already in the registry".into(),
        TransferState::Mounted => "mounted from another repository".into(),
    };
    format!("{}: {state}", transfer.digest.short())
}

#[cfg(test)]
mod tests {
    use overply_image::Digest;

    use super::*;

    /// What is written for reports at the given milliseconds.
    fn written(is_live: bool, reports: &[(u64, TransferState)]) -> String {
        let start = Instant::now();
        let mut board = Board { is_live, moving: Vec::new(), drawn: 0, shown: start };
        let digest = Digest::from_bytes([0; 32]);
        let report = |&(time, state): &(u64, TransferState)| {
            board.update(Transfer { digest, size: 100, state }, start + Duration::from_millis(time))
        };
        reports.iter().map(report).collect::<String>().replace("000000000000: ", "")
    }

    #[test]
    fn a_terminal_is_redrawn_and_a_log_gets_few_lines() {
        use TransferState::{Downloaded, Moving};
        let reports =
            [(0, Moving(0)), (100, Moving(25)), (110, Moving(26)), (6000, Moving(50)), (6001, Downloaded)];
        assert_eq!(written(false, &reports), "50 B of 100 B\ndownloaded 100 B\n");
        assert_eq!(
            written(true, &reports),
            "[=====               ] 25 B of 100 B\n\x1b[1F\x1b[J\
             [==========          ] 50 B of 100 B\n\x1b[1F\x1b[Jdownloaded 100 B\n"
        );
    }
}
