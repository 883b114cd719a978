//! From a range of a script back to the Dockerfile.

use std::ops::Range;

use overply_dockerfile::{Command, CommandLine, Heredoc, Instruction, Span};

/// Where a command was written.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub span: Span,
    /// The path and line, if the command is in a script file that `span` runs.
    pub script: Option<(String, usize)>,
}

impl Place {
    pub fn at(span: Span) -> Self {
        Self { span, script: None }
    }

    /// Words to put after the subject of a message.
    pub fn in_script(&self) -> String {
        self.script.as_ref().map(|(path, line)| format!(" on line {line} of {path}")).unwrap_or_default()
    }
}

/// Where a script came from.
#[derive(Clone, Copy)]
pub(crate) enum Script<'a> {
    /// The command of an instruction in the Dockerfile `source`.
    Written {
        instruction: &'a Instruction,
        source: &'a str,
    },
    /// The argument of a `sh -c`.
    Argument(&'a Place),
    File {
        path: &'a str,
        caller: Span,
    },
}

impl Script<'_> {
    pub fn place(self, text: &str, range: Range<usize>) -> Place {
        match self {
            Self::Written { instruction, source } => {
                Place::at(written(instruction, source, text, range).unwrap_or(instruction.span))
            }
            Self::Argument(place) => place.clone(),
            Self::File { path, caller } => {
                let (line, _) = Span::new(range.start, range.end).position(text);
                Place { span: caller, script: Some((path.to_owned(), line)) }
            }
        }
    }
}

fn written(instruction: &Instruction, source: &str, text: &str, range: Range<usize>) -> Option<Span> {
    let (Command::Run(line) | Command::Cmd(line) | Command::Entrypoint(line)) = &instruction.command else {
        return None;
    };
    let CommandLine::Shell(word) = line else { return None };
    match instruction.heredocs.as_slice() {
        [lone] if lone.content() == text => {
            let position = |offset| in_heredoc(lone, source, text, offset);
            Some(Span::new(position(range.start)?, position(range.end)?))
        }
        _ => (range.end <= word.text.len()).then(|| instruction.span_in_command(word, range)),
    }
}

/// The file's lines may have leading tabs and carriage returns that `text` lacks, so count from a line's end.
fn in_heredoc(heredoc: &Heredoc, source: &str, text: &str, offset: usize) -> Option<usize> {
    let (before, after) = text.split_at_checked(offset)?;
    let mut lines = source.get(heredoc.body_span.range())?.split_inclusive('\n');
    let start: usize = lines.by_ref().take(before.matches('\n').count()).map(str::len).sum();
    let length = lines.next().unwrap_or_default().trim_end_matches(['\r', '\n']).len();
    let remaining = after.lines().next().unwrap_or_default().len();
    Some(heredoc.body_span.start + start + length.saturating_sub(remaining))
}
