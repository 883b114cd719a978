//! Edits that keep comments, indentation, letter case and line ends.

use overply_dockerfile::{Instruction, Span};

use super::site::{Link, Site};
use crate::Edit;

impl Site<'_> {
    pub(super) fn text(&self, span: Span) -> &str {
        self.source.get(span.range()).unwrap_or_default()
    }

    fn line_start(&self, position: usize) -> usize {
        self.text(Span::new(0, position)).rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// The lines of an instruction, with the last one's end.
    fn lines(&self, instruction: &Instruction) -> Span {
        let Span { start, end } = instruction.span;
        let rest = self.text(Span::new(end, self.source.len()));
        Span::new(self.line_start(start), end + rest.find('\n').map_or(rest.len(), |newline| newline + 1))
    }

    /// The comment lines directly above an instruction.
    fn heading(&self, instruction: &Instruction) -> Span {
        let end = self.line_start(instruction.span.start);
        let mut start = end;
        for comment in self.dockerfile.comments.iter().rev().skip_while(|comment| comment.span.start >= end) {
            if !matches!(self.text(Span::new(comment.span.end, start)), "\n" | "\r\n") {
                break;
            }
            start = self.line_start(comment.span.start);
        }
        Span::new(start, end)
    }

    /// `text` as a line with the RUN's indentation and the file's line end.
    fn line(&self, text: &str) -> String {
        let start = self.instruction.span.start;
        let end =
            if self.text(Span::new(0, self.line_start(start))).ends_with("\r\n") { "\r\n" } else { "\n" };
        [self.text(Span::new(self.line_start(start), start)), text, end].concat()
    }

    /// An instruction with the keyword of `like`, as it was written there.
    pub(super) fn instruction_like(&self, like: &Instruction, arguments: &str) -> String {
        self.line(&format!("{} {arguments}", self.text(like.keyword_span)))
    }

    /// A RUN of `commands`, joined the way that `chain` is. Empty if there are none.
    pub(super) fn new_run(&self, commands: &[String], chain: &[Link]) -> String {
        let separator = match chain {
            [first, second, ..] => self.text(Span::new(first.span.end, second.span.start)),
            _ => "",
        };
        let separator = if separator.is_empty() || separator.contains('#') { " && " } else { separator };
        if commands.is_empty() {
            String::new()
        } else {
            self.instruction_like(self.instruction, &commands.join(separator))
        }
    }

    /// The comments inside `span` and outside all of `kept`, as lines.
    fn comments(&self, span: Span, kept: &[Span]) -> String {
        let inside = |outer: &Span, start| outer.range().contains(&start);
        let comments = self.dockerfile.comments.iter().filter(|comment| {
            inside(&span, comment.span.start) && !kept.iter().any(|kept| inside(kept, comment.span.start))
        });
        comments.map(|comment| self.line(&comment.text)).collect()
    }

    /// Puts lines above an instruction and its heading.
    pub(super) fn insert_above(&self, instruction: &Instruction, lines: String) -> Edit {
        let start = self.heading(instruction).start;
        Edit { span: Span::new(start, start), text: lines }
    }

    pub(super) fn add_flags(&self, instruction: &Instruction, flags: &[String]) -> Edit {
        let end = instruction.keyword_span.end;
        Edit { span: Span::new(end, end), text: flags.iter().flat_map(|flag| [" ", flag]).collect() }
    }

    pub(super) fn remove(&self, instruction: &Instruction) -> Edit {
        let span = self.lines(instruction);
        Edit { span, text: self.comments(span, &[]) }
    }

    /// Takes the first `count` commands out of the RUN, and puts `lines` in their place. The comments inside
    /// `kept` are written elsewhere.
    pub(super) fn replace_commands(
        &self,
        chain: &[Link],
        count: usize,
        kept: &[Span],
        lines: &str,
    ) -> Vec<Edit> {
        let whole = self.lines(self.instruction);
        match chain.first().zip(chain.get(count)) {
            None => vec![Edit { span: whole, text: self.comments(whole, kept) + lines }],
            Some((first, next)) => {
                let span = Span::new(first.span.start, next.span.start);
                let above = Edit {
                    span: Span::new(whole.start, whole.start),
                    text: self.comments(span, kept) + lines,
                };
                vec![above, Edit { span, text: String::new() }]
            }
        }
    }

    /// The RUN's heading, and the edit that removes it.
    pub(super) fn take_heading(&self) -> (&str, Edit) {
        let span = self.heading(self.instruction);
        (self.text(span), Edit { span, text: String::new() })
    }
}
