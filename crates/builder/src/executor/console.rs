//! A command's output as lines, with secrets masked.

use std::collections::VecDeque;

use overply_dockerfile::Span;
use overply_runtime::Stream;

use crate::events::Task;
use crate::services::Services;
use crate::{BuildError, BuildOptions, Event, Result};

const KEPT_LINES: usize = 10;
/// A longer line is passed on in parts.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Masking anything shorter would garble ordinary output.
const MIN_SECRET_BYTES: usize = 4;

/// What the user sees of one command.
pub struct Console<'a> {
    services: &'a Services,
    span: Span,
    wants_shell: bool,
    task: &'a Task<'a>,
    /// Each line of each secret, the longest first.
    secrets: Vec<String>,
    /// Of stdout and stderr.
    unfinished: [Vec<u8>; 2],
    last_lines: VecDeque<String>,
}

impl<'a> Console<'a> {
    pub(crate) fn new(
        services: &'a Services,
        task: &'a Task<'a>,
        options: &BuildOptions,
        span: Span,
    ) -> Self {
        let lines =
            options.secrets.values().flat_map(|secret| secret.split(|byte| matches!(byte, b'\n' | b'\r')));
        let lines = lines.map(<[u8]>::trim_ascii).filter(|line| line.len() >= MIN_SECRET_BYTES);
        let mut secrets: Vec<String> = lines.map(|line| String::from_utf8_lossy(line).into_owned()).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let (unfinished, last_lines) = Default::default();
        Self { services, span, wants_shell: options.debug_shell, task, secrets, unfinished, last_lines }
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

    /// The error of a command that ended with `code`. If the user asked for a shell in the state in which
    /// a step failed, the build is stopped and `open_shell` is called first.
    pub fn failure(&mut self, code: u8, open_shell: impl FnOnce() -> Result<()>) -> BuildError {
        self.flush();
        let Services { cancel, reporter, .. } = self.services;
        if self.wants_shell && !cancel.is_cancelled() {
            cancel.cancel();
            reporter.emit(Event::ShellOpened);
            if let Err(error) = open_shell() {
                reporter.warn(&format!("there is no shell to debug with: {error}"), Some(self.span));
            }
        }
        BuildError::Exit { code, last_output: std::mem::take(&mut self.last_lines).into() }
    }

    pub(crate) fn warn(&self, message: &str) {
        self.services.reporter.warn(message, Some(self.span));
    }

    pub(crate) fn flush(&mut self) {
        self.pass_on(Stream::Stdout, true);
        self.pass_on(Stream::Stderr, true);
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
