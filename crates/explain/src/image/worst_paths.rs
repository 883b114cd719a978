//! Sums a finding's files up by the directories that they fill.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::file::StoredFile;
use crate::paths::{absolute, ancestors, common_prefix};

const MAX_PATHS: usize = 10;
/// A directory stands for its files when this many tenths of them share the fate.
const FILLED_TENTHS: u64 = 9;

/// A file, or a directory that dead files fill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorstPath {
    pub path: String,
    /// Where the same content is, if that is one other place.
    pub same_as: Option<String>,
    pub files: u64,
    pub bytes: u64,
}

/// The number of files with content beneath each directory.
pub(super) struct DirectoryCounts<'a>(HashMap<&'a [u8], u64>);

impl<'a> DirectoryCounts<'a> {
    pub(super) fn of(files: impl Iterator<Item = &'a StoredFile>) -> Self {
        let mut counts = HashMap::new();
        for directory in files.filter(|file| file.size > 0).flat_map(|file| ancestors(&file.path)) {
            *counts.entry(directory).or_default() += 1;
        }
        Self(counts)
    }

    fn get(&self, directory: &[u8]) -> u64 {
        self.0.get(directory).copied().unwrap_or(0)
    }
}

struct Group<'a> {
    path: &'a [u8],
    same_as: Option<&'a [u8]>,
    files: u64,
    bytes: u64,
}

/// `dead` lie in the layer that `layer` counts. `all` is what `Death::copy` points into.
pub(super) fn worst_paths(
    dead: &[&StoredFile],
    layer: &DirectoryCounts,
    all: &[StoredFile],
) -> Vec<WorstPath> {
    let counts = DirectoryCounts::of(dead.iter().copied());
    let mut groups: HashMap<_, Group> = HashMap::new();
    for file in dead {
        let path = file.path.as_bytes();
        let filled = ancestors(&file.path).find(|dir| counts.get(dir) * 10 >= layer.get(dir) * FILLED_TENTHS);
        let copy = file.death.and_then(|death| death.copy).map(|copy| all[copy as usize].path.as_bytes());
        // A tree that went to several top-level directories is shown as its parts.
        let destination = copy.and_then(|copy| Some(&copy[..copy.iter().position(|&byte| byte == b'/')?]));
        let group = groups.entry((filled.unwrap_or(path), destination)).or_insert(Group {
            path,
            same_as: copy,
            files: 0,
            bytes: 0,
        });
        group.path = common_prefix(group.path, path);
        group.same_as = group.same_as.zip(copy).map(|(known, copy)| common_prefix(known, copy));
        group.files += 1;
        group.bytes += file.size;
    }
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_unstable_by_key(|group| (Reverse(group.bytes), group.path, group.same_as));
    let describe = |group: &Group| WorstPath {
        path: absolute(group.path),
        same_as: group.same_as.filter(|other| !other.is_empty() && *other != group.path).map(absolute),
        files: group.files,
        bytes: group.bytes,
    };
    groups.iter().take(MAX_PATHS).map(describe).collect()
}
