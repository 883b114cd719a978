//! Progress of blobs in transit, on stderr: redrawn in place on a terminal, plain lines elsewhere.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use overply_registry::{Client, Transfer, TransferState};
use overply_text::Bytes;

use crate::live::{self, LiveLines};
use crate::output;

const REDRAW_EVERY: Duration = Duration::from_millis(80);
/// Often enough that a CI service does not take a long transfer for a hang.
pub const LOG_EVERY: Duration = Duration::from_secs(5);
const BAR_WIDTH: u64 = 20;

/// Erases the lines of unfinished transfers when it is dropped.
pub struct Display(Arc<Mutex<Board>>);

/// A client whose transfers are shown, unless `quiet`.
pub fn watch(client: &Client, quiet: bool) -> (Client, Option<Display>) {
    if quiet {
        return (client.clone(), None);
    }
    let board = Arc::new(Mutex::new(Board::new(live::is_possible(), Instant::now())));
    let display = Display(board.clone());
    let show = move |transfer| {
        let mut board = board.lock().unwrap_or_else(PoisonError::into_inner);
        output::progress(&board.update(transfer, Instant::now()));
    };
    (client.with_progress(show), Some(display))
}

impl Drop for Display {
    fn drop(&mut self) {
        output::progress(&self.0.lock().unwrap_or_else(PoisonError::into_inner).live.erase());
    }
}

/// The transfers that have begun and not ended.
pub struct InTransit {
    moving: Vec<Transfer>,
    shown: Instant,
}

impl InTransit {
    pub fn new(now: Instant) -> Self {
        Self { moving: Vec::new(), shown: now }
    }

    /// Gives whether the transfer has ended.
    pub fn note(&mut self, transfer: Transfer) -> bool {
        let has_ended = !matches!(transfer.state, TransferState::Moving(_));
        match (self.moving.iter().position(|other| other.digest == transfer.digest), has_ended) {
            (Some(position), true) => drop(self.moving.remove(position)),
            (Some(position), false) => self.moving[position] = transfer,
            (None, false) => self.moving.push(transfer),
            (None, true) => {}
        }
        has_ended
    }

    /// True at most once in each `period`.
    pub fn is_due(&mut self, period: Duration, now: Instant) -> bool {
        let is_due = now - self.shown >= period;
        if is_due {
            self.shown = now;
        }
        is_due
    }

    pub fn lines(&self, with_bar: bool) -> impl Iterator<Item = String> {
        self.moving.iter().map(move |transfer| describe(transfer, with_bar))
    }
}

struct Board {
    is_live: bool,
    in_transit: InTransit,
    live: LiveLines,
}

impl Board {
    fn new(is_live: bool, now: Instant) -> Self {
        Self { is_live, in_transit: InTransit::new(now), live: LiveLines::default() }
    }

    /// Gives what to write.
    fn update(&mut self, transfer: Transfer, now: Instant) -> String {
        let has_ended = self.in_transit.note(transfer);
        let mut text = String::new();
        if has_ended {
            text = format!("{}{}\n", self.live.erase(), describe(&transfer, false));
        }
        if self.is_live && (has_ended || self.in_transit.is_due(REDRAW_EVERY, now)) {
            text += &self.live.draw(self.in_transit.lines(true));
        } else if !self.is_live && self.in_transit.is_due(LOG_EVERY, now) {
            text.extend(self.in_transit.lines(false).map(|line| line + "\n"));
        }
        text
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
        let mut board = Board::new(is_live, start);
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
