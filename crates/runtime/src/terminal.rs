//! The caller's terminal while a container is attached to it.

use std::io;
use std::os::fd::AsFd;

use rustix::termios::{self, OptionalActions, Termios, Winsize};

/// Rows and columns of our terminal, or zeros without one.
pub(crate) fn size() -> (u16, u16) {
    let size = termios::tcgetwinsize(io::stdout()).or_else(|_| termios::tcgetwinsize(io::stdin()));
    size.map_or((0, 0), |size| (size.ws_row, size.ws_col))
}

pub(crate) fn resize(terminal: impl AsFd, (ws_row, ws_col): (u16, u16)) {
    if let Err(error) =
        termios::tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })
    {
        tracing::debug!(%error, "cannot resize the container's terminal");
    }
}

/// Passes every key on untouched, until dropped.
pub(crate) struct RawMode(Termios);

impl RawMode {
    /// `None` if standard input is not a terminal.
    pub(crate) fn enter() -> Option<Self> {
        let saved = termios::tcgetattr(io::stdin()).ok()?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok()?;
        Some(Self(saved))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        if let Err(error) = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0) {
            tracing::warn!(%error, "cannot restore the terminal");
        }
    }
}
