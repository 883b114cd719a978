//! Comparing the tree that a step observed with its new parent.

use std::mem::discriminant;
use std::sync::Arc;

use overply_tree::{Directory, Entry, LinkNames, Meta, Node, Observations, Tree, TreePath};

use crate::Result;
use crate::cache::changed_fields;
use crate::reader::Reader;

/// The first observation of `old` that does not hold in `new`, in words.
pub(super) fn broken_observation(
    observations: &Observations,
    (old, new): (&Tree, &Tree),
    reader: &Reader<'_>,
) -> Result<Option<String>> {
    let mut comparison = Comparison { reader, old_links: LinkNames::of(old), new_links: LinkNames::of(new) };
    if let Some(change) = comparison.change(Some(old.root()), Some(new.root()))? {
        return Ok(Some(format!("it read /, which {change}")));
    }
    for (path, looks) in &observations.directories {
        let (Some(old), Some(new)) = (old.get(path)?, new.get(path)?) else {
            return Ok(Some(format!("it read {path}, which is gone")));
        };
        for name in &looks.names {
            let (was, is) = (old.contents.get(name)?, new.contents.get(name)?);
            if let Some(change) = comparison.change(was, is)? {
                let verb = if was.is_some() { "read" } else { "looked for" };
                return Ok(Some(format!("it {verb} {}, which {change}", path.join(name))));
            }
        }
        if looks.is_listed
            && let Some(change) = changed_name(path, &old.contents, &new.contents)?
        {
            return Ok(Some(format!("it listed {path}, and {change}")));
        }
    }
    Ok(None)
}

struct Comparison<'a> {
    reader: &'a Reader<'a>,
    old_links: LinkNames<'a>,
    new_links: LinkNames<'a>,
}

impl Comparison<'_> {
    fn change(&mut self, old: Option<&Arc<Node>>, new: Option<&Arc<Node>>) -> Result<Option<String>> {
        let (Some(old), Some(new)) = (old, new) else {
            return Ok(old.map(|_| "is gone".into()).or(new.map(|_| "is new".into())));
        };
        let mut fields = changed_fields(&old.entry, &new.entry, self.reader)?;
        // A file shows how many names it has, and which others are the same file.
        if let (Some(old), Some(new)) = (old.entry.link, new.entry.link)
            && self.old_links.get(old)? != self.new_links.get(new)?
        {
            fields.push("hard links".into());
        }
        Ok((!fields.is_empty()).then(|| format!("changed its {}", fields.join(" and "))))
    }
}

fn changed_name(path: &TreePath, old: &Directory, new: &Directory) -> Result<Option<String>> {
    for child in new.children()? {
        let change = match old.get(&child.name)? {
            None => "is new",
            Some(was) if discriminant(&was.entry.kind) != discriminant(&child.entry.kind) => {
                "changed its type"
            }
            Some(_) => continue,
        };
        return Ok(Some(format!("{} {change}", path.join(&child.name))));
    }
    for child in old.children()? {
        if new.get(&child.name)?.is_none() {
            return Ok(Some(format!("{} is gone", path.join(&child.name))));
        }
    }
    Ok(None)
}

/// How many files were added, removed or changed in more than their time. It reads none, so one that an earlier
/// step wrote again counts. An empty directory counts as a file.
pub(super) fn count_changed(old: Option<&Arc<Node>>, new: Option<&Arc<Node>>) -> Result<u64> {
    let beneath = |node: Option<&Arc<Node>>| node.map(|node| node.contents.clone()).unwrap_or_default();
    let (was, is, mut count) = (beneath(old), beneath(new), 0);
    if !was.is_shared_with(&is) {
        for child in is.children()? {
            count += count_changed(was.get(&child.name)?, Some(child))?;
        }
        for child in was.children()? {
            count += if is.get(&child.name)?.is_none() { count_changed(Some(child), None)? } else { 0 };
        }
    }
    let timeless = |node: &Arc<Node>| {
        Entry::new(Meta { mtime: Default::default(), ..node.entry.meta.clone() }, node.entry.kind.clone())
    };
    let is_same = old.zip(new).is_some_and(|(old, new)| timeless(old).same_as(&timeless(new)));
    Ok(count.max(u64::from(!is_same)))
}
