//! The files that one of Overply's own containers has written.

use std::io::{self, Read};

use overply_tree::{ContentReader, FileData, TreePath};

use super::compare::compare;
use super::report::{Change, CopiedFile, Survey};
use crate::paths::absolute;

/// A regular file with data in the writable layer.
pub struct WrittenFile<'a> {
    pub path: &'a TreePath,
    pub data: &'a FileData,
    /// What the image has at the path.
    pub original: Option<&'a FileData>,
    /// Whether it came from the image, under whatever name.
    pub is_copy: bool,
    pub disk_bytes: u64,
}

pub(super) fn survey<'a>(
    files: impl Iterator<Item = WrittenFile<'a>>,
    content: &dyn ContentReader,
) -> Survey {
    let mut survey = Survey::default();
    for WrittenFile { path, data, original, is_copy, disk_bytes } in files {
        let open = |file| Content { content, file, offset: 0 };
        let compared =
            original.map(|original| compare((open(data), data.size), (open(original), original.size)));
        let (change, changed_bytes) = match compared {
            Some(Ok((change, changed))) => (change, Some(changed)),
            Some(Err(error)) => {
                tracing::debug!(%error, %path, "a running container changed the file meanwhile");
                (Change::Modified, None)
            }
            None if is_copy => (Change::Renamed, None),
            None => {
                survey.new_files += 1;
                survey.new_disk_bytes += disk_bytes;
                continue;
            }
        };
        let (path, bytes) = (absolute(path.as_bytes()), data.size);
        survey.copied.push(CopiedFile { path, change, bytes, disk_bytes, changed_bytes });
    }
    survey
}

struct Content<'a> {
    content: &'a dyn ContentReader,
    file: &'a FileData,
    offset: u64,
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.file.size - self.offset).min(buffer.len() as u64) as usize;
        if count > 0 {
            self.content.read_at(self.file, self.offset, &mut buffer[..count])?;
        }
        self.offset += count as u64;
        Ok(count)
    }
}
