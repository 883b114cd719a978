//! Looks names up in an image's layers as OverlayFS does.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use overply_disk::{HostEntry, OrDiskError, open_directory, open_directory_beneath, open_file_beneath};
use overply_tree::TreePath;
use rustix::fs::FileType;

use crate::Result;

/// The kernel's own prefix, the one for rootless mounts, and fuse-overlayfs's.
const XATTR_PREFIXES: [&str; 3] = ["trusted.overlay.", "user.overlay.", "user.fuseoverlayfs."];

/// The value of the overlay attribute `name`, such as `opaque`.
pub(super) fn overlay_xattr(entry: &HostEntry, name: &str) -> Option<Vec<u8>> {
    XATTR_PREFIXES.iter().find_map(|prefix| entry.xattr(format!("{prefix}{name}").as_bytes()).ok())
}

pub(super) fn is_opaque(entry: &HostEntry) -> bool {
    overlay_xattr(entry, "opaque").is_some_and(|value| value == b"y")
}

/// An image's layers, topmost first. They come from tars, so they hold no redirects.
pub(super) struct Lowers(Vec<(PathBuf, OwnedFd)>);

/// A path of the image, with the layers in which it is a directory that shows.
#[derive(Clone, Default)]
pub(super) struct MergedDirectory {
    path: TreePath,
    layers: Vec<usize>,
}

pub(super) enum Found {
    Nothing,
    Directory(MergedDirectory),
    File(File),
}

impl Lowers {
    pub(super) fn open(paths: &[PathBuf]) -> Result<Self> {
        Ok(Self(paths.iter().map(|path| Ok((path.clone(), open_directory(path)?))).collect::<Result<_>>()?))
    }

    pub(super) fn root(&self) -> MergedDirectory {
        MergedDirectory { path: TreePath::root(), layers: (0..self.0.len()).collect() }
    }

    /// Follows a name within `parent`, or an absolute redirect.
    pub(super) fn find(&self, parent: &MergedDirectory, target: &[u8]) -> Result<Found> {
        let mut found = Found::Directory(if target.starts_with(b"/") { self.root() } else { parent.clone() });
        for name in TreePath::new(target).components() {
            let Found::Directory(directory) = found else { return Ok(Found::Nothing) };
            found = self.child(&directory, name)?;
        }
        Ok(found)
    }

    fn child(&self, parent: &MergedDirectory, name: &[u8]) -> Result<Found> {
        let mut merged = MergedDirectory { path: parent.path.join(name), layers: Vec::new() };
        for &layer in &parent.layers {
            let (location, root) = &self.0[layer];
            let mut look = || -> io::Result<Option<Found>> {
                let directory = open_directory_beneath(root, parent.path.as_path())?;
                let Some(entry) = HostEntry::read(directory.as_fd(), CString::new(name)?)? else {
                    return Ok(None);
                };
                Ok(match entry.file_type() {
                    FileType::Directory => {
                        merged.layers.push(layer);
                        is_opaque(&entry).then_some(Found::Nothing)
                    }
                    FileType::RegularFile if merged.layers.is_empty() => {
                        Some(Found::File(open_file_beneath(&directory, entry.name.as_c_str())?))
                    }
                    _ => Some(Found::Nothing),
                })
            };
            match look()
                .or_cannot("read", format_args!("{}{}", location.display(), parent.path.join(name)))?
            {
                Some(file @ Found::File(_)) => return Ok(file),
                Some(_) => break,
                None => {}
            }
        }
        Ok(if merged.layers.is_empty() { Found::Nothing } else { Found::Directory(merged) })
    }
}
