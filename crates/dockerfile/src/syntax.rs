//! The syntax tree.

use std::ops::Range;

use strum_macros::{Display, EnumString, VariantNames};

use crate::lines::Line;
use crate::{Span, Word};

#[derive(Clone, Debug)]
pub struct Dockerfile {
    /// A backslash, or a backtick after ``# escape=` ``.
    pub escape: char,
    /// The value of `# syntax=`.
    pub syntax: Option<Word>,
    /// The value of `# check=`.
    pub check: Option<Word>,
    /// The ARG instructions before the first FROM.
    pub global_args: Vec<Instruction>,
    /// Never empty.
    pub stages: Vec<Stage>,
    /// Every comment line, from its `#`, in order.
    pub comments: Vec<Word>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub from: Instruction,
    pub image: Word,
    /// In lower case.
    pub name: Option<Word>,
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub keyword: Keyword,
    pub keyword_span: Span,
    /// From the keyword to the end of the last continuation line. Heredoc bodies have their own spans.
    pub span: Span,
    pub flags: Vec<Flag>,
    pub command: Command,
    pub heredocs: Vec<Heredoc>,
    pub(crate) line: Line,
}

impl Instruction {
    /// The instruction on one line: continuations joined, comments dropped, no heredoc bodies.
    pub fn text(&self) -> &str {
        &self.line.text
    }

    /// The instruction with its heredocs, as an image stores an ONBUILD trigger.
    pub fn text_with_heredocs(&self) -> String {
        self.heredocs.iter().fold(self.text().to_owned(), |mut text, heredoc| {
            text.extend(["\n", &heredoc.body, &heredoc.name]);
            text
        })
    }

    pub fn has_empty_continuation(&self) -> bool {
        self.line.has_empty_continuation
    }

    /// The flag called `name`, which is given without dashes.
    pub fn flag(&self, name: &str) -> Option<&Flag> {
        self.flags.iter().find(|flag| flag.name == name)
    }

    /// Where a range of this instruction's shell-form `command` was written.
    pub fn span_in_command(&self, command: &Word, range: Range<usize>) -> Span {
        let offset = self.line.text.len().saturating_sub(command.text.len());
        self.line.span(offset + range.start..offset + range.end)
    }

    /// The span including heredoc bodies and their closing delimiters.
    pub fn full_span(&self) -> Span {
        self.heredocs.last().map_or(self.span, |heredoc| Span::new(self.span.start, heredoc.end))
    }
}

/// `--name` or `--name=value`. The parser accepts only names that the instruction has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    pub name: String,
    /// Without quotes, and not expanded. `true` or `false` for a switch, however it was written.
    pub value: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Command {
    Add(CopyArgs),
    Arg(Vec<Arg>),
    Cmd(CommandLine),
    Copy(CopyArgs),
    Entrypoint(CommandLine),
    Env(Vec<Pair>),
    Expose(Vec<Word>),
    From {
        image: Word,
        name: Option<Word>,
    },
    /// `None` is `HEALTHCHECK NONE`.
    Healthcheck(Option<CommandLine>),
    Label(Vec<Pair>),
    Maintainer(Word),
    Onbuild(Box<Instruction>),
    Run(CommandLine),
    Shell(Vec<Word>),
    StopSignal(Word),
    User(Word),
    Volume(Vec<Word>),
    Workdir(Word),
}

#[derive(Clone, Debug)]
pub enum CommandLine {
    Shell(Word),
    Exec(Vec<Word>),
}

#[derive(Clone, Debug)]
pub struct CopyArgs {
    pub sources: Vec<CopySource>,
    pub dest: Word,
}

#[derive(Clone, Debug)]
pub enum CopySource {
    Word(Word),
    Heredoc(Heredoc),
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: Word,
    pub value: Word,
}

#[derive(Clone, Debug)]
pub struct Arg {
    pub name: Word,
    pub default: Option<Word>,
}

#[derive(Clone, Debug)]
pub struct Heredoc {
    /// The delimiter, without quotes.
    pub name: String,
    /// The lines between the delimiters, tabs included.
    pub body: String,
    /// False if the delimiter was quoted.
    pub expand: bool,
    /// Written `<<-`.
    pub strip_tabs: bool,
    /// The `<<NAME` word.
    pub marker: Span,
    pub body_span: Span,
    /// The end of the closing delimiter.
    pub end: usize,
}

impl Heredoc {
    /// The body after `<<-` has removed leading tabs.
    pub fn content(&self) -> String {
        if !self.strip_tabs {
            return self.body.clone();
        }
        self.body.split_inclusive('\n').map(|line| line.trim_start_matches('\t')).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantNames)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Keyword {
    Add,
    Arg,
    Cmd,
    Copy,
    Entrypoint,
    Env,
    Expose,
    From,
    Healthcheck,
    Label,
    Maintainer,
    Onbuild,
    Run,
    Shell,
    StopSignal,
    User,
    Volume,
    Workdir,
}
