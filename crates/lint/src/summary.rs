//! What a context holds, and why a path is in it or not.

use std::collections::HashSet;

use overply_context::{Context, preload};
use overply_dockerfile::{Ignore, Verdict};
use overply_tree::{Node, TreeError, TreePath};
use serde::Serialize;

/// A directory is shown through its contents once it holds this many tenths of everything.
const DOMINANT_TENTHS: u64 = 5;

/// A file, or a directory with all that is beneath it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Part {
    /// Relative to the context. A directory's ends in a slash.
    pub path: String,
    /// Everything but directories.
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub files: u64,
    pub bytes: u64,
    /// Neither list has a part that lies within another.
    pub largest: Vec<Part>,
    pub most_numerous: Vec<Part>,
}

/// The totals of a context, and its `top` parts by each measure.
pub fn summarize(context: &Context, top: usize) -> Result<Summary, TreeError> {
    let root = context.tree().root();
    preload(&root.contents)?;
    let whole = measure(String::new(), root)?;
    let largest = ranked(root, top, whole.bytes, |part| part.bytes)?;
    let mut most_numerous = ranked(root, top, whole.files, |part| part.files)?;
    most_numerous.retain(|part| part.path.ends_with('/'));
    Ok(Summary { files: whole.files, bytes: whole.bytes, largest, most_numerous })
}

fn measure(path: String, node: &Node) -> Result<Part, TreeError> {
    let (mut part, mut pending) = (Part { path, files: 0, bytes: 0 }, vec![node]);
    let mut links = HashSet::new();
    while let Some(node) = pending.pop() {
        part.files += u64::from(!node.entry.is_directory());
        if node.entry.link.is_none_or(|link| links.insert(link)) {
            part.bytes = part.bytes.saturating_add(node.entry.size());
        }
        pending.extend(node.contents.children()?.iter().map(|child| &**child));
    }
    Ok(part)
}

fn ranked(
    root: &Node,
    top: usize,
    total: u64,
    amount: impl Fn(&Part) -> u64,
) -> Result<Vec<Part>, TreeError> {
    let mut parts = contents("", root)?;
    // Opening a directory helps only if much of it is in one place, which a flat heap of files is not.
    while let Some(index) = parts.iter().position(|(part, _)| amount(part) / DOMINANT_TENTHS > total / 10) {
        let (part, node) = &parts[index];
        let inner = contents(&part.path, node)?;
        if !inner.iter().any(|(child, _)| amount(child) > amount(part) / 2) {
            break;
        }
        parts.swap_remove(index);
        parts.extend(inner);
    }
    let mut parts: Vec<Part> =
        parts.into_iter().map(|(part, _)| part).filter(|part| amount(part) > 0).collect();
    parts.sort_by(|left, right| amount(right).cmp(&amount(left)).then_with(|| left.path.cmp(&right.path)));
    parts.truncate(top);
    Ok(parts)
}

fn contents<'a>(directory: &str, node: &'a Node) -> Result<Vec<(Part, &'a Node)>, TreeError> {
    let part = |child: &'a Node| {
        let slash = if child.entry.is_directory() { "/" } else { "" };
        Ok((measure(format!("{directory}{}{slash}", String::from_utf8_lossy(&child.name)), child)?, child))
    };
    node.contents.children()?.iter().map(|child| part(child)).collect()
}

/// What the ignore rules make of one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reason {
    pub excluded: bool,
    /// The line that decides, and its text, unless no line applies.
    pub line: Option<usize>,
    pub pattern: Option<String>,
    /// Whether a later exception may bring back something beneath the path.
    pub has_exceptions: bool,
}

pub fn why(ignore: &Ignore, path: &TreePath) -> Reason {
    let (rule, verdict) = (ignore.deciding_rule(path.as_bytes()), ignore.verdict(path.as_bytes()));
    Reason {
        excluded: verdict != Verdict::Included,
        line: rule.map(|rule| rule.line),
        pattern: rule.map(|rule| rule.text.clone()),
        has_exceptions: verdict == Verdict::ExcludedUnlessRescued,
    }
}
