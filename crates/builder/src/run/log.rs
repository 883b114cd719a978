//! A command's output as lines, with secrets masked.

use std::collections::VecDeque;

use overply_runtime::Stream;

use crate::events::Task;

const KEPT_LINES: usize = 10;
/// A longer line is passed on in parts.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Masking anything shorter would garble ordinary output.
const MIN_SECRET_BYTES: usize = 4;

pub(super) struct Log<'a> {
    task: &'a Task<'a>,
    /// Each line of each secret, the longest first.
    secrets: Vec<String>,
    /// Of stdout and stderr.
    unfinished: [Vec<u8>; 2],
    last_lines: VecDeque<String>,
}

impl<'a> Log<'a> {
    pub fn new<'s>(task: &'a Task<'a>, secrets: impl Iterator<Item = &'s Vec<u8>>) -> Self {
        let lines = secrets.flat_map(|secret| secret.split(|byte| matches!(byte, b'\n' | b'\r')));
        let lines = lines.map(<[u8]>::trim_ascii).filter(|line| line.len() >= MIN_SECRET_BYTES);
        let mut secrets: Vec<String> = lines.map(|line| String::from_utf8_lossy(line).into_owned()).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { task, secrets, unfinished: Default::default(), last_lines: VecDeque::new() }
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        // A progress bar ends its lines with a carriage return alone.
        for part in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let line = &mut self.unfinished[stream as usize];
            line.extend_from_slice(part);
            let is_ended = matches!(line.last(), Some(b'\n' | b'\r'));
            if is_ended || line.len() > MAX_LINE_BYTES {
                self.pass_on(stream, is_ended);
            }
        }
    }

    /// Gives the last lines.
    pub fn finish(mut self) -> Vec<String> {
        self.pass_on(Stream::Stdout, true);
        self.pass_on(Stream::Stderr, true);
        self.last_lines.into()
    }

    fn pass_on(&mut self, stream: Stream, is_ended: bool) {
        let unfinished = &mut self.unfinished[stream as usize];
        let mut line = String::from_utf8_lossy(unfinished.trim_ascii_end()).into_owned();
        for secret in &self.secrets {
            line = line.replace(secret, "***");
        }
        // The start of a secret may lie at the end of a part.
        let held_back = if is_ended { 0 } else { self.secrets.first().map_or(0, String::len) };
        *unfinished =
            line.split_off(line.floor_char_boundary(line.len().saturating_sub(held_back))).into_bytes();
        if line.is_empty() {
            return;
        }
        self.task.output(stream, &line);
        if self.last_lines.len() == KEPT_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line);
    }
}
