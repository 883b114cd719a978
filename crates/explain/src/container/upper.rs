//! Walks a container's upper directory. A running container may change it meanwhile, so no symlink is
//! followed and whatever vanishes is skipped.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use overply_disk::{
    HostEntry, OrDiskError, list_directory, open_directory, open_directory_beneath, open_file_beneath,
};
use overply_tree::TreePath;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::compare::compare;
use super::locate::Container;
use super::lower::{Found, Lowers, MergedDirectory, is_opaque, overlay_xattr};
use super::report::{Change, CopiedFile, Survey};
use crate::Result;
use crate::paths::absolute;

pub(super) fn survey(container: &Container) -> Result<Survey> {
    let (root, lowers) = (open_directory(&container.upper)?, Lowers::open(&container.lowers)?);
    let shown = |path: &TreePath| format!("{}{path}", container.upper.display());
    let (mut survey, mut linked) = (Survey::default(), HashSet::new());
    let mut pending = vec![(TreePath::root(), lowers.root())];
    while let Some((parent, below)) = pending.pop() {
        let opened = open_directory_beneath(&root, parent.as_path())
            .and_then(|directory| Ok((list_directory(directory.as_fd())?, directory)));
        let Some((mut names, directory)) = unless_gone(opened).or_cannot("read", shown(&parent))? else {
            continue;
        };
        names.sort();
        for name in names {
            let path = parent.join(name.to_bytes());
            let Some(entry) = HostEntry::read(directory.as_fd(), name).or_cannot("read", shown(&path))?
            else {
                continue;
            };
            let original = || {
                let redirect = overlay_xattr(&entry, "redirect");
                lowers.find(&below, redirect.as_deref().unwrap_or(path.name()))
            };
            match entry.file_type() {
                FileType::Directory => match original()? {
                    Found::Directory(below) if !is_opaque(&entry) => pending.push((path, below)),
                    _ => pending.push((path, MergedDirectory::default())),
                },
                // A metacopy file has no data of its own, and a further name adds none.
                FileType::RegularFile
                    if overlay_xattr(&entry, "metacopy").is_none()
                        && (entry.stat.stx_nlink == 1 || linked.insert(entry.stat.stx_ino)) =>
                {
                    let added = survey.add_file(directory.as_fd(), &entry, &path, original()?);
                    unless_gone(added).or_cannot("read", shown(&path))?;
                }
                _ => {}
            }
        }
    }
    Ok(survey)
}

impl Survey {
    fn add_file(
        &mut self,
        directory: BorrowedFd,
        entry: &HostEntry,
        path: &TreePath,
        original: Found,
    ) -> io::Result<()> {
        let (bytes, disk_bytes) = (entry.stat.stx_size, entry.stat.stx_blocks * 512);
        let (change, changed_bytes) = match original {
            Found::File(original) => {
                let copy = open_file_beneath(directory, entry.name.as_c_str())?;
                if !copy.metadata()?.is_file() {
                    return Ok(());
                }
                let (change, changed) = compare((&copy, bytes), (&original, original.metadata()?.len()))?;
                (change, Some(changed))
            }
            _ if overlay_xattr(entry, "origin").is_some() => (Change::Renamed, None),
            _ => {
                self.new_files += 1;
                self.new_disk_bytes += disk_bytes;
                return Ok(());
            }
        };
        self.copied.push(CopiedFile {
            path: absolute(path.as_bytes()),
            change,
            bytes,
            disk_bytes,
            changed_bytes,
        });
        Ok(())
    }
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().map_err(Errno::from_io_error) {
        Err(Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => Ok(None),
        _ => result.map(Some),
    }
}
