//! Mounting the kernel's OverlayFS, for the `overlay` and `classic` engines.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;
use rustix::mount::{MountFlags, UnmountFlags};

use super::{Durability, Engine, long_paths};
use crate::layout::{make_directory, remove_directory};
use crate::{Result, Writable};

/// Mount options must fit one page, and each layer takes up to 20 bytes of it.
pub(super) const MAX_LOWER_LAYERS: usize = 190;

/// Where OverlayFS keeps its own attributes. A user namespace cannot use the trusted ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum XattrPrefix {
    Trusted,
    User,
}

impl XattrPrefix {
    pub fn of(layer: &Writable) -> Result<Self> {
        Ok(if layer.store.has_trusted_xattrs()? { Self::Trusted } else { Self::User })
    }

    pub fn bytes(self) -> &'static [u8] {
        match self {
            Self::Trusted => b"trusted.overlay.",
            Self::User => b"user.overlay.",
        }
    }
}

pub(crate) struct OverlayMount(Option<PathBuf>);

impl OverlayMount {
    /// `lowers` go from the top down. `directory` holds the upper directory, `fs`, and gets `work`.
    pub(super) fn new(lowers: &[PathBuf], directory: &Path, root: &Path, options: &str) -> Result<Self> {
        let work = directory.join("work");
        // A volatile mount leaves a marker there that forbids the next one.
        remove_directory(&work)?;
        make_directory(&work)?;
        // Descriptors give short names that need no escaping, and that tell a container nothing.
        let open = |path: &PathBuf| overply_disk::open_directory(path);
        let lowers = lowers.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let (upper, work) = (open(&directory.join("fs"))?, open(&work)?);
        let name = |descriptor: &OwnedFd| format!("/proc/self/fd/{}", descriptor.as_raw_fd());
        let lower_names: Vec<String> = lowers.iter().map(name).collect();
        let data = format!(
            "lowerdir={},upperdir={},workdir={},{options}",
            lower_names.join(":"),
            name(&upper),
            name(&work)
        );
        let mount = || {
            let data = CString::new(data)?;
            Ok::<_, io::Error>(rustix::mount::mount("overlay", root, "overlay", MountFlags::NOATIME, &*data)?)
        };
        mount().or_cannot("mount", format_args!("OverlayFS with {options}"))?;
        Ok(Self(Some(root.to_owned())))
    }

    pub fn unmount(mut self) -> Result<()> {
        self.detach()
    }

    fn detach(&mut self) -> Result<()> {
        let Some(root) = self.0.take() else { return Ok(()) };
        Ok(rustix::mount::unmount(&root, UnmountFlags::DETACH).or_cannot("unmount", root.display())?)
    }
}

impl Drop for OverlayMount {
    fn drop(&mut self) {
        // At worst the mount ends with our namespace.
        let _ = self.detach();
    }
}

pub(super) fn options(engine: Engine, prefix: XattrPrefix, durability: Durability) -> String {
    let features = match (engine, prefix) {
        (Engine::Overlay, _) => "index=off,redirect_dir=on,metacopy=on",
        (_, XattrPrefix::Trusted) => "index=off,redirect_dir=nofollow,metacopy=off",
        (_, XattrPrefix::User) => "index=off,userxattr",
    };
    // As root, `classic` is there to show what Docker does, and Docker syncs.
    let may_skip_syncs = engine == Engine::Overlay || prefix == XattrPrefix::User;
    format!(
        "{features}{}",
        if may_skip_syncs && durability == Durability::Volatile { ",volatile" } else { "" }
    )
}

/// The upper directory's own owner and mode become the root's.
pub(super) fn prepare(layer: &Writable) -> Result<()> {
    let (upper, meta) = (layer.files(), &layer.parent.tree().root().entry.meta);
    std::os::unix::fs::chown(&upper, Some(meta.uid), Some(meta.gid))
        .and_then(|()| std::fs::set_permissions(&upper, std::fs::Permissions::from_mode(meta.mode)))
        .or_cannot("prepare", upper.display())?;
    Ok(())
}

pub(super) fn mount(layer: &Writable, root: &Path, durability: Durability) -> Result<OverlayMount> {
    let (store, directory) = (&layer.store, &layer.draft.directory);
    let data = store.data()?;
    let rows = store.rows_from(layer.parent.id(), |row| row.stacks_on)?;
    let mut lowers: Vec<PathBuf> = rows.iter().map(|row| data.directory(row.id).join("fs")).collect();
    if lowers.is_empty() {
        lowers.push(directory.join("empty"));
        make_directory(&lowers[0])?;
    }
    let mount = OverlayMount::new(
        &lowers,
        directory,
        root,
        &options(layer.engine(), XattrPrefix::of(layer)?, durability),
    )?;
    if layer.engine() == Engine::Overlay {
        long_paths::copy_up(layer.parent.tree(), root)?;
    }
    Ok(mount)
}
