//! Rewrites that keep the final image the same.
//!
//! Lint does not know what the base image or an earlier RUN left at a path, so no rewrite may depend on it.
//! A chown or chmod still runs, but before the COPY. A mv gives way to a `test` that stops the build if the
//! paths are not free.

mod attributes;
mod layout;
mod moves;
mod site;

use overply_dockerfile::{Command, CommandLine};

use self::site::Link;
pub(crate) use self::site::{EarlierCopy, Site};
use crate::follow::is_shell;
use crate::{Edit, Finding, Rule, shell};

impl Site<'_> {
    /// The edits, and the rule whose finding they remove.
    pub fn rewrite(&self) -> Option<(Rule, Vec<Edit>)> {
        let Command::Run(CommandLine::Shell(word)) = &self.instruction.command else { return None };
        let is_ordinary = self.instruction.flags.is_empty()
            && self.instruction.heredocs.is_empty()
            && matches!(self.run.user.as_str(), "" | "root" | "0")
            && is_shell(self.run.argv.first()?);
        if !is_ordinary || self.copies.is_empty() {
            return None;
        }
        let link = |command: shell::Simple| Link {
            words: command.words.into_iter().map(|word| word.text).collect(),
            span: self.instruction.span_in_command(word, command.range),
        };
        let chain: Vec<Link> = shell::and_chain(&word.text)?.into_iter().map(link).collect();
        let moved = self.copy_to_final_place(&chain).map(|edits| (Rule::MoveAcrossLayers, edits));
        moved.or_else(|| Some((Rule::ChownAcrossLayers, self.set_attributes_in_copy(&chain)?)))
    }
}

/// Applies the fixes that do not overlap, and counts them.
pub(crate) fn apply(source: &str, findings: &[Finding]) -> (String, usize) {
    let (mut text, mut position, mut applied) = (String::new(), 0, 0);
    for finding in findings {
        if finding.fix.first().is_none_or(|first| first.span.start < position) {
            continue;
        }
        for edit in &finding.fix {
            text.extend([source.get(position..edit.span.start).unwrap_or_default(), &edit.text]);
            position = edit.span.end;
        }
        applied += 1;
    }
    text.push_str(source.get(position..).unwrap_or_default());
    (text, applied)
}
