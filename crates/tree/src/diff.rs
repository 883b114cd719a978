//! The layer that turns one tree into another.

use crate::directory::position;
use crate::{Change, Directory, Tree, TreeError, TreePath};

/// Directories that both trees share are skipped unread, so the cost follows the size of the change.
pub fn diff(before: &Tree, after: &Tree) -> Result<Vec<Change>, TreeError> {
    diff_trees(before, after, Reach::Everything)
}

/// As [`diff`], without what goes into directories that were missing or empty: that replaces nothing.
pub(crate) fn diff_over_existing(before: &Tree, after: &Tree) -> Result<Vec<Change>, TreeError> {
    diff_trees(before, after, Reach::Existing)
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Everything,
    Existing,
}

fn diff_trees(before: &Tree, after: &Tree, reach: Reach) -> Result<Vec<Change>, TreeError> {
    let mut changes = Vec::new();
    diff_directory(&TreePath::root(), &before.root().contents, &after.root().contents, reach, &mut changes)?;
    Ok(changes)
}

fn diff_directory(
    directory: &TreePath,
    before: &Directory,
    after: &Directory,
    reach: Reach,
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
        changes.push(Change::Put { path: path.clone(), entry: new.entry.clone() });
        let with_directory_alone = changes.len();
        diff_directory(&path, old_contents, &new.contents, reach, changes)?;
        if same_entry && changes.len() == with_directory_alone {
            changes.pop();
        }
    }
    Ok(())
}
