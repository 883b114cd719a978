//! Printing that never panics, as `println!` does on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use overply_text::{Printable, shortened};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use unicode_width::UnicodeWidthStr;

use crate::failure::Failure;

/// The width of a terminal that does not tell its own, and of text that is made to fit any.
pub const COLUMNS: usize = 80;
/// Erases from the second column: from the screen's corner, tmux would first save the lines in its history.
const ERASE_BELOW: &str = "\r\x1b[2K\x1b[C\x1b[J\r";
const RECHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

static WAITS_FOR_READER: AtomicBool = AtomicBool::new(true);
static HAS_PASSING_LINES: AtomicBool = AtomicBool::new(false);

/// A line of the command's result, on stdout. A reader that has seen enough is no failure.
pub fn line(text: impl Display) -> Result<(), Failure> {
    progress("");
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// The command's result as JSON, on stdout. JSON itself escapes only some of what steers a terminal.
pub fn json(value: &impl serde::Serialize) -> Result<(), Failure> {
    line(escape_json(&serde_json::to_string_pretty(value)?))
}

/// The same JSON, safe on a terminal.
pub fn escape_json(json: &str) -> String {
    let mut text = String::new();
    for character in json.chars() {
        if character != '\n' && overply_text::steers_terminal(character) {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text
}

/// A line of progress, on stderr.
pub fn status(text: impl Display) {
    progress(&format!("{text}\n"));
}

/// As [`status`], for text that has its own line ends. It waits for a slow reader, until [`stop_waiting`].
pub fn progress(text: &str) {
    if HAS_PASSING_LINES.swap(false, Ordering::Relaxed) {
        write_to_stderr(ERASE_BELOW);
    }
    write_to_stderr(text);
}

/// Lines on a terminal that last until anything else is printed. The cursor waits at their start, so all of them
/// are erased even if a narrower window has wrapped them meanwhile. indicatif cannot do that: it pads each line to
/// the window's width, and goes up by the number of rows that it drew, so every narrowing leaves stale rows.
pub fn passing_lines(lines: &[String]) {
    if lines.is_empty() {
        return progress("");
    }
    let size =
        rustix::termios::tcgetwinsize(io::stderr()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    let (columns, rows) = size.map_or((COLUMNS, usize::MAX), |size| (size.ws_col.into(), size.ws_row.into()));
    // Each time that tmux wraps them, it scrolls them towards its history, where nothing can erase them. With few
    // widths, a window that is dragged narrower wraps them once or twice, and not at every step.
    let width = [COLUMNS, COLUMNS / 2]
        .into_iter()
        .find(|width| *width <= columns)
        .unwrap_or(columns.min(COLUMNS / 4));
    let shown: Vec<_> = lines.iter().take(rows).map(|line| shortened(line, width - 1)).collect();
    // Wrapping is off while they are written, in case the window has just shrunk.
    let back = "\x1b[A".repeat(shown.len() - 1);
    write_to_stderr(&format!("{ERASE_BELOW}\x1b[?7l{}\x1b[?7h\r{back}", shown.join("\r\n")));
    HAS_PASSING_LINES.store(true, Ordering::Relaxed);
}

fn write_to_stderr(text: &str) {
    let (stderr, mut rest) = (io::stderr(), text.as_bytes());
    while !rest.is_empty() {
        let waits = WAITS_FOR_READER.load(Ordering::Relaxed);
        let limit = if waits { RECHECK } else { Timespec::default() };
        match poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&limit)) {
            Ok(0) if !waits => return,
            Ok(0) | Err(Errno::INTR) => continue,
            _ => {}
        }
        // A pipe that is ready takes this much without blocking.
        match rustix::io::write(&stderr, &rest[..rest.len().min(rustix::pipe::PIPE_BUF)]) {
            Ok(count @ 1..) => rest = &rest[count..],
            Err(Errno::INTR | Errno::AGAIN) => {}
            // A failure to write to stderr could be reported only there.
            _ => return,
        }
    }
}

/// From now on, what the reader of stderr does not take at once is dropped, so that the process can end.
pub fn stop_waiting() {
    WAITS_FOR_READER.store(false, Ordering::Relaxed);
}

pub fn hint(text: impl Display) {
    status(format_args!("hint: {}", Printable(&text.to_string())));
}

pub fn report(failure: Failure) -> ExitCode {
    let (text, code) = failure.render();
    status(text);
    code
}

/// A name that fails is reported, and does not keep the others from being tried.
pub fn for_each(names: &[String], mut action: impl FnMut(&str) -> Result<(), Failure>) -> ExitCode {
    names.iter().fold(ExitCode::SUCCESS, |code, name| action(name).map_or_else(report, |()| code))
}

/// Rows in aligned columns. Cells are escaped, so they may hold anybody's text.
pub struct Table {
    /// For each column, whether it holds numbers.
    right_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` is that of a column aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        Self {
            right_aligned: headings.iter().map(|heading| heading.starts_with('>')).collect(),
            rows: vec![headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect()],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| Printable(&cell).to_string()).collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let width =
            |column: usize| self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
        let widths: Vec<usize> = (0..self.right_aligned.len()).filter_map(width).collect();
        let format_row = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).zip(&self.right_aligned);
            let padded: Vec<String> = cells
                .map(|((cell, &width), &right)| {
                    let padding = " ".repeat(width - cell.width());
                    if right { padding + cell } else { format!("{cell}{padding}") }
                })
                .collect();
            padded.join("  ").trim_end().to_owned()
        };
        f.write_str(&self.rows.iter().map(format_row).collect::<Vec<_>>().join("\n"))
    }
}
