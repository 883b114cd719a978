//! Which files, and which of their fields, made a step miss the cache.

use overply_tree::{Entry, Kind, Node, Placement, TreePath};

use crate::Result;
use crate::reader::Reader;

const NAMED_FILES: usize = 3;

/// How `new` differs from `old`, both of which stand at `path`. Times are ignored, as in keys.
pub(crate) fn changed_files(
    path: &TreePath,
    old: Option<&Node>,
    new: Option<&Node>,
    reader: &Reader<'_>,
) -> Result<Option<String>> {
    let mut search = Search { reader, found: Vec::new() };
    search.compare(path, old, new)?;
    let mut found = search.found;
    if let Some(last) = found.get_mut(NAMED_FILES) {
        *last = "and more".into();
    }
    Ok((!found.is_empty()).then(|| found.join("; ")))
}

struct Search<'a> {
    reader: &'a Reader<'a>,
    found: Vec<String>,
}

impl Search<'_> {
    fn compare(&mut self, path: &TreePath, old: Option<&Node>, new: Option<&Node>) -> Result<()> {
        if self.found.len() > NAMED_FILES {
            return Ok(());
        }
        let (Some(old), Some(new)) = (old, new) else {
            self.found.extend(new.map(|new| format!("{} is new", name(path, &new.entry))));
            self.found.extend(old.map(|_| format!("{path} is gone")));
            return Ok(());
        };
        let fields = changed_fields(&old.entry, &new.entry, self.reader)?;
        if !fields.is_empty() {
            self.found.push(format!("{} changed its {}", name(path, &new.entry), fields.join(" and ")));
        }
        if old.contents.is_shared_with(&new.contents) {
            return Ok(());
        }
        for child in new.contents.children()? {
            let before = old.contents.get(&child.name)?;
            if child.entry.is_directory() || !before.is_some_and(|before| before.entry.same_as(&child.entry))
            {
                self.compare(&path.join(&child.name), before.map(|node| &**node), Some(child))?;
            }
        }
        for child in old.contents.children()? {
            if new.contents.get(&child.name)?.is_none() {
                self.compare(&path.join(&child.name), Some(child), None)?;
            }
        }
        Ok(())
    }
}

/// All that differs, except the time.
pub(crate) fn changed_fields(old: &Entry, new: &Entry, reader: &Reader<'_>) -> Result<Vec<String>> {
    let kind = match (&old.kind, &new.kind) {
        (Kind::File(old), Kind::File(new)) => {
            let is_same =
                old.same_bytes_as(new) || (old.size == new.size && reader.hash(old)? == reader.hash(new)?);
            (!is_same).then_some("content")
        }
        (old, new) if old == new => None,
        (Kind::Symlink(_), Kind::Symlink(_)) => Some("link target"),
        _ => Some("type"),
    };
    let (was, is) = (&old.meta, &new.meta);
    let fields = [
        kind.map(str::to_owned),
        (was.mode != is.mode).then(|| format!("mode ({:04o} to {:04o})", was.mode, is.mode)),
        ((was.uid, was.gid) != (is.uid, is.gid)).then(|| "owner".into()),
        (was.xattrs != is.xattrs).then(|| "extended attributes".into()),
        (old.link.is_some() != new.link.is_some()).then(|| "hard links".into()),
    ];
    Ok(fields.into_iter().flatten().collect())
}

/// The file's path in its context where that is known, or else in the image.
fn name(path: &TreePath, entry: &Entry) -> String {
    match entry.file().map(|file| &file.placement) {
        Some(Placement::Host { path, .. }) => format!(".{path}"),
        _ => path.to_string(),
    }
}
