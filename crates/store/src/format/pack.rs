//! Writing the files of a packed snapshot, end to end, into one file.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use overply_disk::OrDiskError;
use overply_tree::{CHUNK_BYTES, Change, ContentId, ContentReader, Entry, FileData, Placement};
use rayon::prelude::*;

use crate::Result;

/// Small files that start within one such stretch of the pack are written with one call.
const BATCH_BYTES: u64 = 1 << 20;

/// A file whose bytes go into the pack, or are only hashed.
struct Member<'a> {
    change: &'a Change,
    file: &'a FileData,
    /// `None` where an ancestor has the bytes.
    offset: Option<u64>,
}

impl Member<'_> {
    fn batch(&self) -> Option<u64> {
        self.offset.filter(|_| self.file.size <= CHUNK_BYTES as u64).map(|offset| offset / BATCH_BYTES)
    }
}

/// Gives each change's offset in the pack, and its hash. Contents that are inherited stay where they are.
pub(crate) fn write_pack(
    path: &Path,
    changes: &[Change],
    is_inherited: &dyn Fn(&FileData) -> bool,
    reader: &dyn ContentReader,
    hash_all: bool,
) -> Result<(Vec<u64>, Vec<Option<ContentId>>)> {
    let (mut members, mut first_names, mut end) = (Vec::new(), HashMap::new(), 0);
    let mut member_of = |change| {
        let entry: &Entry = Change::entry(change)?;
        let (file, next) = (entry.file()?, members.len());
        let number = entry.link.map_or(next, |link| *first_names.entry(link).or_insert(next));
        if number == next {
            let offset = (!is_inherited(file)).then(|| overply_disk::shareable_offset(end, file.size));
            end = offset.map_or(end, |offset| offset + file.size);
            members.push(Member { change, file, offset });
        }
        Some(number)
    };
    let numbers: Vec<Option<usize>> = changes.iter().map(&mut member_of).collect();

    let pack = Pack { file: File::create_new(path).or_cannot("create", path.display())?, reader, hash_all };
    let mut hashes: Vec<Option<ContentId>> = members.iter().map(|member| member.file.id).collect();
    let mut rest = &mut hashes[..];
    let batches = members.chunk_by(|left, right| left.batch().is_some() && left.batch() == right.batch());
    let batches: Vec<_> =
        batches.filter_map(|batch| Some((batch, rest.split_off_mut(..batch.len())?))).collect();
    // In order, so that the pack grows at its end and the disk can follow.
    batches.into_iter().par_bridge().try_for_each_init(Vec::new, |buffer, (batch, hashes)| match batch {
        [alone] => pack.write_alone(alone).map(|hash| hashes[0] = hash),
        _ => pack.write_together(batch, hashes, buffer),
    })?;
    let place = |number: usize| (members[number].offset.unwrap_or_default(), hashes[number]);
    Ok(numbers.into_iter().map(|number| number.map(place).unwrap_or_default()).unzip())
}

struct Pack<'a> {
    file: File,
    reader: &'a dyn ContentReader,
    hash_all: bool,
}

impl Pack<'_> {
    fn must_hash(&self, file: &FileData) -> bool {
        matches!(file.placement, Placement::Host { .. }) || (self.hash_all && file.id.is_none())
    }

    fn write_alone(&self, &Member { change, file, offset }: &Member<'_>) -> Result<Option<ContentId>> {
        Ok(match (offset, self.must_hash(file)) {
            (None, false) => Ok(file.id),
            (None, true) => file.hash(self.reader).map(Some),
            (Some(offset), must_hash) => {
                overply_disk::copy_content(self.reader, file, &self.file, offset, must_hash)
            }
        }
        .or_cannot("write", change.path())?)
    }

    fn write_together(
        &self,
        batch: &[Member<'_>],
        hashes: &mut [Option<ContentId>],
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(&Member { change: first, offset: Some(offset), .. }) = batch.first() else { return Ok(()) };
        if buffer.is_empty() {
            *buffer = vec![0; BATCH_BYTES as usize + CHUNK_BYTES];
        }
        let mut filled = 0;
        for (Member { change, file, .. }, hash) in batch.iter().zip(hashes) {
            let bytes = &mut buffer[filled..][..file.size as usize];
            if !bytes.is_empty() {
                self.reader.read_at(file, 0, bytes).or_cannot("write", change.path())?;
            }
            if self.must_hash(file) {
                *hash = Some(ContentId::of(bytes));
            }
            filled += bytes.len();
        }
        Ok(self.file.write_all_at(&buffer[..filled], offset).or_cannot("write", first.path())?)
    }
}
