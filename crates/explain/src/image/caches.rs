//! Package managers' caches that survive into the final filesystem.

use std::collections::HashSet;

use overply_packages::cache_holding;
use overply_tree::TreePath;

use super::file::{Cause, Death, StoredFile};

/// The directory of the cache into which the symlink at `path` points, from outside any cache.
pub(super) fn linked_cache(path: &TreePath, target: &[u8]) -> Option<Vec<u8>> {
    let directory = path.parent().filter(|_| !target.starts_with(b"/")).unwrap_or_else(TreePath::root);
    let target = [TreePath::new([directory.as_bytes(), b"/", target].concat()).as_bytes(), b"/"].concat();
    let (.., cache) = cache_holding(&target).filter(|_| cache_holding(path.as_bytes()).is_none())?;
    Some(cache.to_vec())
}

/// A file is a cache's if every name of it is. The caches in `linked`, and those that a container needs to start
/// with `argv`, are in use.
pub(super) fn mark<'a>(
    files: &mut [StoredFile],
    names: impl Iterator<Item = (&'a TreePath, u32)>,
    linked: &HashSet<Vec<u8>>,
    argv: &[String],
) {
    let mut is_used = vec![false; files.len()];
    for (name, id) in names {
        is_used[id as usize] |= cache_holding(name.as_bytes()).is_none_or(|(manager, cache, directory)| {
            linked.contains(directory) || manager.needs(cache, argv)
        });
    }
    for (file, _) in files.iter_mut().zip(is_used).filter(|(file, is_used)| file.death.is_none() && !is_used)
    {
        file.death = Some(Death { cause: Cause::Cache, by: file.layer, copy: None });
    }
}
