//! Files that a step may see but that must not reach a disk.

use std::fs;
use std::path::PathBuf;

use overply_disk::OrDiskError;
use overply_plan::MountOwner;
use rustix::mount::{MountFlags, UnmountFlags};

use crate::Result;
use crate::executor::hand_over;

/// A tmpfs in our own mount namespace, unmounted when dropped.
pub(super) struct MemoryDirectory {
    path: PathBuf,
    files: usize,
}

impl MemoryDirectory {
    pub fn mount(path: PathBuf) -> Result<Self> {
        fs::create_dir(&path).or_cannot("create", path.display())?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        rustix::mount::mount("tmpfs", &path, "tmpfs", flags, c"mode=0700")
            .or_cannot("mount", path.display())?;
        Ok(Self { path, files: 0 })
    }

    pub fn new_path(&mut self) -> PathBuf {
        self.files += 1;
        self.path.join(self.files.to_string())
    }

    pub fn add(&mut self, content: &[u8], owner: MountOwner) -> Result<PathBuf> {
        let path = self.new_path();
        fs::write(&path, content).or_cannot("write", path.display())?;
        hand_over(&path, owner)?;
        Ok(path)
    }
}

impl Drop for MemoryDirectory {
    fn drop(&mut self) {
        if let Err(error) = rustix::mount::unmount(&self.path, UnmountFlags::DETACH) {
            tracing::warn!(%error, "{} stays mounted until the process ends", self.path.display());
        }
    }
}
