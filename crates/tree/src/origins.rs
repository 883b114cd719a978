//! Finding the layer that made a file's bytes, among the files of some layers.
//!
//! The answer depends on paths, times and bytes alone, so it is the same on every engine and after any
//! cache. Placements only spare the reading: files that lie in one place are the same.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use crate::{ContentId, ContentReader, FileData, TreePath};

pub struct KnownFile {
    pub layer: usize,
    pub path: TreePath,
    pub file: FileData,
    /// In seconds.
    pub time: i64,
}

type SizeAndTime = (u64, i64);

impl KnownFile {
    fn likeness(&self) -> SizeAndTime {
        (self.file.size, self.time)
    }
}

/// Sorted lists take a tenth of the memory of hash tables, and a moved tree puts every file here.
pub struct Origins<'a> {
    reader: &'a dyn ContentReader,
    by_path: Vec<&'a KnownFile>,
    /// And then by layer and placement.
    by_likeness: Vec<&'a KnownFile>,
    /// Those that are alike are hashed only when placements do not tell.
    hashed: HashMap<SizeAndTime, HashMap<ContentId, &'a KnownFile>>,
}

impl<'a> Origins<'a> {
    /// Among equals in `known`, that of the latest layer wins.
    pub fn new(known: &'a [KnownFile], reader: &'a dyn ContentReader) -> Self {
        let (mut by_path, mut by_likeness) = (Vec::from_iter(known), Vec::from_iter(known));
        by_path.sort_by_key(|one| (one.path.as_bytes(), Reverse(one.layer)));
        by_likeness.sort_by_key(|one| (one.likeness(), one.layer, &one.file.placement));
        Self { reader, by_path, by_likeness, hashed: HashMap::new() }
    }

    /// The latest that has `path`.
    pub fn at(&self, path: &TreePath) -> Option<&'a KnownFile> {
        let first = self.by_path.partition_point(|one| one.path.as_bytes() < path.as_bytes());
        self.by_path.get(first).copied().filter(|one| one.path == *path)
    }

    /// A file whose time has moved on has none: that time would differ in the next build, and so would
    /// the layer that it went into.
    pub fn of(&mut self, path: &TreePath, file: &FileData, time: i64) -> io::Result<Option<&'a KnownFile>> {
        let reader = self.reader;
        if let Some(old) = self.at(path).filter(|old| old.file.size == file.size && time <= old.time)
            && (old.file.same_bytes_as(file) || old.file.identify(reader)? == file.identify(reader)?)
        {
            return Ok(Some(old));
        }
        let likeness = (file.size, time);
        let rest = &self.by_likeness[self.by_likeness.partition_point(|one| one.likeness() < likeness)..];
        let alike = &rest[..rest.partition_point(|one| one.likeness() == likeness)];
        let Some(latest) = alike.last().map(|last| last.layer) else { return Ok(None) };
        let place = |one: &&'a KnownFile| (one.layer, &one.file.placement).cmp(&(latest, &file.placement));
        if let Ok(position) = alike.binary_search_by(place) {
            return Ok(Some(alike[position]));
        }
        let by_id = match self.hashed.entry(likeness) {
            Entry::Occupied(hashed) => hashed.into_mut(),
            Entry::Vacant(place) => place.insert(
                alike.iter().map(|&old| Ok((old.file.identify(reader)?, old))).collect::<io::Result<_>>()?,
            ),
        };
        Ok(by_id.get(&file.identify(reader)?).copied())
    }
}
