//! A RUN that may be rewritten, and the COPY instructions before it.

use overply_dockerfile::{Command, Dockerfile, Instruction, Span, path};
use overply_plan::{CopyOp, CopySource, Input, RunOp};

use crate::follow::{File, Files, Kind, ancestors, is_usual_directory, is_within};

/// Paths that are symlinks in common base images.
const USUAL_SYMLINKS: [&str; 7] = ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/var/run", "/var/lock"];

/// A COPY, unless it is a trigger, and the number of its step.
pub(crate) type EarlierCopy<'a> = (Option<&'a Instruction>, &'a CopyOp, usize);

/// A RUN, and what is known just before it.
pub(crate) struct Site<'a> {
    pub source: &'a str,
    pub dockerfile: &'a Dockerfile,
    pub instruction: &'a Instruction,
    pub run: &'a RunOp,
    /// The COPY instructions directly before the RUN.
    pub copies: &'a [EarlierCopy<'a>],
    pub files: &'a Files,
    pub context: &'a Files,
    pub has_literal_cwd: bool,
}

/// One command of an `&&` chain.
pub(super) struct Link {
    pub words: Vec<String>,
    pub span: Span,
}

/// A COPY from the context that no variable or flag can change, except `--exclude`.
pub(super) struct PlainCopy<'a> {
    pub instruction: &'a Instruction,
    pub op: &'a CopyOp,
    pub step: usize,
}

impl<'a> Site<'a> {
    /// The absolute form of a word that means the same in every build.
    pub(super) fn path(&self, word: &str) -> Option<String> {
        let is_fixed =
            is_plain(word) && (word.starts_with('/') || self.has_literal_cwd) && !word.contains("..");
        let path = is_fixed.then(|| path::absolute(&self.run.cwd, word)).filter(|path| is_plain(path))?;
        let is_symlink = |path| {
            USUAL_SYMLINKS.contains(&path)
                || self.files.get(path).is_some_and(|file| file.kind == Kind::Symlink)
        };
        let crosses_symlink = ancestors(&path).any(is_symlink);
        (!crosses_symlink).then_some(path)
    }

    pub(super) fn must_exist(&self, directory: &str) -> bool {
        directory == "/" || (self.has_literal_cwd && is_within(&self.run.cwd, directory))
    }

    pub(super) fn plain_copy(&self, (instruction, op, step): EarlierCopy<'a>) -> Option<PlainCopy<'a>> {
        let instruction = instruction?;
        let Command::Copy(args) = &instruction.command else { return None };
        // A file goes inside such a directory only if the base image has it.
        let is_unsure = !op.dest_is_dir && is_usual_directory(&op.dest) && !self.must_exist(&op.dest);
        let is_ordinary = |source: &CopySource| {
            let CopySource::Path { path, .. } = source else { return false };
            self.context.glob(path, false).iter().all(|found| {
                self.context.get(found).is_none_or(|file| file.kind != Kind::Symlink)
                    && (!is_unsure || self.context.is_directory(found))
                    && self.context.subtree(found).all(|(_, file)| is_ordinary(file))
            })
        };
        let is_plain = op.from == Input::Context
            && instruction.flags.iter().all(|flag| flag.name == "exclude")
            && !instruction.text().contains('$')
            && self.path(&args.dest.text).is_some()
            && op.sources.iter().all(is_ordinary);
        is_plain.then_some(PlainCopy { instruction, op, step })
    }
}

impl PlainCopy<'_> {
    pub(super) fn only_source(&self) -> Option<&str> {
        match self.op.sources.as_slice() {
            [CopySource::Path { path, .. }] if is_plain(path) => Some(path),
            _ => None,
        }
    }
}

/// chown and a copy-up drop set-id bits and capabilities and part hard links, where COPY does not.
fn is_ordinary(file: &File) -> bool {
    let entry = file.node.as_ref().map(|node| &node.entry);
    file.mode & 0o7000 == 0 && entry.is_none_or(|entry| entry.link.is_none() && entry.meta.xattrs.is_empty())
}

/// Whether the shell, COPY and an ignore pattern all read the word as itself.
pub(super) fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && word.chars().all(|c| c.is_alphanumeric() || "/._-+:=,".contains(c))
}
