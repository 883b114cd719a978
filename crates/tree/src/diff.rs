//! The layer that turns one tree into another.

use crate::directory::position;
use crate::{Change, Directory, FileData, Kind, Location, Placement, Tree, TreeError, TreePath};

/// Directories that both trees share are skipped unread, so the cost follows the size of the change.
pub fn diff(before: &Tree, after: &Tree) -> Result<Vec<Change>, TreeError> {
    diff_trees(before, after, Reach::Everything, &|_| None)
}

/// As [`diff`]. `known` gives a copy of a path that is in memory already, which a moved file's placement then shares.
pub(crate) fn diff_sharing(
    before: &Tree,
    after: &Tree,
    known: KnownPaths<'_>,
) -> Result<Vec<Change>, TreeError> {
    diff_trees(before, after, Reach::Everything, known)
}

/// As [`diff`], without what goes into directories that were missing or empty: that replaces nothing.
pub(crate) fn diff_over_existing(before: &Tree, after: &Tree) -> Result<Vec<Change>, TreeError> {
    diff_trees(before, after, Reach::Existing, &|_| None)
}

type KnownPaths<'a> = &'a dyn Fn(&TreePath) -> Option<TreePath>;

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Everything,
    Existing,
}

fn diff_trees(
    before: &Tree,
    after: &Tree,
    reach: Reach,
    known: KnownPaths<'_>,
) -> Result<Vec<Change>, TreeError> {
    let mut changes = Vec::new();
    diff_directory(
        &TreePath::root(),
        &before.root().contents,
        &after.root().contents,
        reach,
        known,
        &mut changes,
    )?;
    Ok(changes)
}

fn diff_directory(
    directory: &TreePath,
    before: &Directory,
    after: &Directory,
    reach: Reach,
    known: KnownPaths<'_>,
    changes: &mut Vec<Change>,
) -> Result<(), TreeError> {
    if before.is_shared_with(after) {
        return Ok(());
    }
    let before = before.children_in_passing()?;
    if before.is_empty() && reach == Reach::Existing {
        return Ok(());
    }
    let after = after.children_in_passing()?;
    for old in before.iter() {
        if position(&after, &old.name).is_err() {
            changes.push(Change::Delete { path: directory.join(&old.name) });
        }
    }
    let nothing = Directory::default();
    for new in after.iter() {
        let old = position(&before, &new.name).ok().map(|index| &before[index]);
        let old_contents = old.filter(|_| new.entry.is_directory()).map_or(&nothing, |old| &old.contents);
        let same_entry = old.is_some_and(|old| old.entry.same_as(&new.entry));
        if same_entry && old_contents.is_shared_with(&new.contents) {
            continue;
        }
        let path = directory.join(&new.name);
        path.check_limits()?;
        let mut entry = new.entry.clone();
        if let Kind::File(FileData { placement: Placement::Whole(Location { path: at, .. }), .. }) =
            &mut entry.kind
            && let Some(same) = if *at == path { Some(path.clone()) } else { known(at) }
        {
            *at = same;
        }
        changes.push(Change::Put { path: path.clone(), entry });
        let with_directory_alone = changes.len();
        diff_directory(&path, old_contents, &new.contents, reach, known, changes)?;
        if same_entry && changes.len() == with_directory_alone {
            changes.pop();
        }
    }
    Ok(())
}
