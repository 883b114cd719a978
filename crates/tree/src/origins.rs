//! Finding the layer that made a file's bytes, among the files of some layers.
//!
//! The answer depends on paths, times and bytes alone, so it is the same on every engine and after any
//! cache. Placements only spare the reading: files that lie in one place are the same.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use crate::{ContentId, ContentReader, FileData, Placement, TreePath};

pub struct KnownFile {
    pub layer: usize,
    pub path: TreePath,
    pub file: FileData,
    /// In seconds.
    pub time: i64,
}

type SizeAndTime = (u64, i64);

pub struct Origins<'a> {
    reader: &'a dyn ContentReader,
    by_path: HashMap<&'a TreePath, &'a KnownFile>,
    by_placement: HashMap<(SizeAndTime, &'a Placement), &'a KnownFile>,
    /// Each in the order of the layers. Hashed only when placements do not tell.
    alike: HashMap<SizeAndTime, Vec<&'a KnownFile>>,
    hashed: HashMap<SizeAndTime, HashMap<ContentId, &'a KnownFile>>,
}

impl<'a> Origins<'a> {
    /// `known` is in the order of the layers, so the latest of equals wins.
    pub fn new(known: &'a [KnownFile], reader: &'a dyn ContentReader) -> Self {
        let (by_path, by_placement, alike, hashed) = Default::default();
        let mut origins = Self { reader, by_path, by_placement, alike, hashed };
        for one in known {
            let likeness = (one.file.size, one.time);
            origins.by_path.insert(&one.path, one);
            origins.by_placement.insert((likeness, &one.file.placement), one);
            origins.alike.entry(likeness).or_default().push(one);
        }
        origins
    }

    /// A file whose time has moved on has none: that time would differ in the next build, and so would
    /// the layer that it went into.
    pub fn of(&mut self, path: &TreePath, file: &FileData, time: i64) -> io::Result<Option<&'a KnownFile>> {
        let reader = self.reader;
        if let Some(&old) =
            self.by_path.get(path).filter(|old| old.file.size == file.size && time <= old.time)
            && (old.file.same_bytes_as(file) || old.file.identify(reader)? == file.identify(reader)?)
        {
            return Ok(Some(old));
        }
        let likeness = (file.size, time);
        let Some(alike) = self.alike.get(&likeness) else { return Ok(None) };
        let latest = alike.last().map(|last| last.layer);
        if let Some(&old) =
            self.by_placement.get(&(likeness, &file.placement)).filter(|old| Some(old.layer) == latest)
        {
            return Ok(Some(old));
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
