//! The last lines of a terminal, which are drawn again and again.

use std::io::{self, IsTerminal};

use crate::output::shortened;

/// More would not fit every terminal, and lines that have scrolled away cannot be redrawn.
const MAX_LINES: usize = 10;
const DEFAULT_COLUMNS: usize = 80;

/// Whether stderr can show such lines.
pub fn is_possible() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Each method gives what to write to stderr.
#[derive(Default)]
pub struct LiveLines {
    drawn: usize,
}

impl LiveLines {
    /// Replaces the last drawing.
    pub fn draw(&mut self, lines: impl Iterator<Item = String>) -> String {
        let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| usize::from(size.ws_col));
        // A line that wrapped would count as two.
        let width = if columns == 0 { DEFAULT_COLUMNS } else { columns } - 1;
        let mut text = self.erase();
        for line in lines.take(MAX_LINES) {
            text += &(shortened(&line, width) + "\n");
            self.drawn += 1;
        }
        text
    }

    pub fn erase(&mut self) -> String {
        match std::mem::take(&mut self.drawn) {
            0 => String::new(),
            lines => format!("\x1b[{lines}F\x1b[J"),
        }
    }
}
