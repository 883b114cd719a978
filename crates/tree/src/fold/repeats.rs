//! Entries that a step wrote again, just as an earlier layer ships them.
//!
//! Whether such an entry differs from the old one in a snapshot depends on fractions of a second, which a
//! step from a shared cache has lost. Leaving it out either way makes the layer the same with any cache.

use std::collections::HashSet;

use crate::{Change, ContentReader, Entry, Kind, Meta, Tree, TreeError, TreePath};

#[derive(Default)]
pub(super) struct Repeats(HashSet<TreePath>);

impl Repeats {
    /// Those among `changes` to `before`. `base` is beneath all layers, and its times are never clamped.
    pub fn find(
        changes: &[Change],
        before: &Tree,
        base: &Tree,
        clamp_mtime: i64,
        reader: &dyn ContentReader,
    ) -> Result<Self, TreeError> {
        let looks_alike = |old: &Entry, new: &Entry| {
            let time = |entry: &Entry| entry.meta.mtime.seconds.min(clamp_mtime);
            (old.link, new.link) == (None, None)
                && (time(old), old.size(), old.meta.uid) == (time(new), new.size(), new.meta.uid)
                && old.meta == Meta { mtime: old.meta.mtime, ..new.meta.clone() }
        };
        let has_same_content = |old: &Entry, new: &Entry| match (&old.kind, &new.kind) {
            (Kind::File(old), Kind::File(new)) => {
                Ok(old.same_bytes_as(new) || old.identify(reader)? == new.identify(reader)?)
            }
            (old, new) => std::io::Result::Ok(old == new),
        };
        let mut paths = HashSet::new();
        for change in changes {
            let (Change::Put { path, entry }, Some(old)) = (change, before.get(change.path())?) else {
                continue;
            };
            let is_repeat = old.entry.same_as(entry)
                || (looks_alike(&old.entry, entry)
                    && base.get(path)?.is_none()
                    && has_same_content(&old.entry, entry)
                        .map_err(|error| TreeError::Unreadable(error.into()))?);
            paths.extend(is_repeat.then(|| path.clone()));
        }
        Ok(Self(paths))
    }

    /// A directory stays while anything beneath it does. Gives whether something was removed.
    pub fn remove_from(&self, changes: &mut Vec<Change>) -> bool {
        let (mut stays, mut next_that_stays) = (vec![true; changes.len()], None::<&TreePath>);
        for (change, stays) in changes.iter().zip(&mut stays).rev() {
            let path = change.path();
            *stays = !self.0.contains(path) || next_that_stays.is_some_and(|next| next.starts_with(path));
            next_that_stays = if *stays { Some(path) } else { next_that_stays };
        }
        let mut flags = stays.iter();
        changes.retain(|_| flags.next() == Some(&true));
        stays.contains(&false)
    }
}
