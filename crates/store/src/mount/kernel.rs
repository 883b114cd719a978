//! The kernel's OverlayFS, for the `overlay` and `classic` engines.

use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use overply_disk::OrDiskError;
use overply_tree::{Effect, Tree};
use rustix::mount::{MountFlags, UnmountFlags};

use super::long_paths;
use super::mounter::{Durability, Mount, Mounter};
use crate::format::{Upper, XattrPrefix};
use crate::layout::{make_directory, remove_directory};
use crate::{Format, Result};

/// Mount options must fit one page, and each layer takes up to 20 bytes of it.
const MAX_LOWER_LAYERS: usize = 190;

pub(super) struct Kernel {
    /// With `redirect_dir` and `metacopy`, or else as Docker mounts it.
    pub redirects: bool,
}

impl Kernel {
    fn options(&self, prefix: XattrPrefix, durability: Durability) -> String {
        let features = match (self.redirects, prefix) {
            (true, _) => "index=off,redirect_dir=on,metacopy=on",
            (false, XattrPrefix::Trusted) => "index=off,redirect_dir=nofollow,metacopy=off",
            (false, XattrPrefix::User) => "index=off,userxattr",
        };
        // As root, `classic` is there to show what Docker does, and Docker syncs.
        let may_skip_syncs = self.redirects || prefix == XattrPrefix::User;
        let is_volatile = may_skip_syncs && durability == Durability::Volatile;
        format!("{features}{}", if is_volatile { ",volatile" } else { "" })
    }
}

impl Mounter for Kernel {
    fn format(&self) -> Format {
        if self.redirects { Format::Redirect } else { Format::Plain }
    }

    fn max_lowers(&self) -> Option<usize> {
        Some(MAX_LOWER_LAYERS)
    }

    /// A mount can succeed with its features silently off, so this looks at what it leaves behind.
    fn obstacle(&self, trial: &Upper) -> Result<Option<String>> {
        let (prefix, home) = (trial.xattr_prefix(), trial.pending.directory());
        if self.redirects && prefix == XattrPrefix::User {
            return Ok(Some("the kernel allows redirect_dir and metacopy only to the host's root".into()));
        }
        let (lower, root) = (home.join("lower"), home.join("root"));
        let create = || {
            fs::create_dir_all(lower.join("directory"))?;
            fs::create_dir(&root)?;
            fs::write(lower.join("file"), "x")
        };
        create().or_cannot("write to", home.display())?;
        // Volatile even for `classic`, or the unmount would sync the whole filesystem.
        let options = self.options(prefix, Durability::Durable) + ",volatile";
        let mut mount = match OverlayMount::new(&[lower], home, &root, &options) {
            Ok(mount) => mount,
            Err(error) => return Ok(Some(error.to_string())),
        };
        let has = |name: &str, attribute: &str| {
            let attribute = [prefix.bytes(), attribute.as_bytes()].concat();
            rustix::fs::getxattr(trial.pending.files().join(name), attribute, &mut [0; 256]).is_ok()
        };
        let (directory, file) = (root.join("directory"), root.join("file"));
        let works = if self.redirects {
            fs::rename(&directory, root.join("moved")).is_ok()
                && fs::set_permissions(&file, fs::Permissions::from_mode(0o400)).is_ok()
                && has("moved", "redirect")
                && has("file", "metacopy")
        } else {
            fs::remove_dir(&directory).and_then(|()| fs::create_dir(&directory)).is_ok()
                && has("directory", "opaque")
        };
        mount.detach()?;
        Ok((!works).then(|| "the store's filesystem lacks the extended attributes that it needs".into()))
    }

    fn mount(
        &self,
        upper: &Upper,
        mut lowers: Vec<PathBuf>,
        root: &Path,
        durability: Durability,
    ) -> Result<Box<dyn Mount>> {
        let directory = upper.pending.directory();
        if lowers.is_empty() {
            lowers.push(directory.join("empty"));
            make_directory(&lowers[0])?;
        }
        let mount =
            OverlayMount::new(&lowers, directory, root, &self.options(upper.xattr_prefix(), durability))?;
        if self.redirects {
            long_paths::copy_up(upper.parent.tree(), root)?;
        }
        Ok(Box::new(mount))
    }
}

struct OverlayMount(Option<PathBuf>);

impl OverlayMount {
    /// `lowers` go from the top down. `directory` holds the upper directory, `fs`, and gets `work`.
    fn new(lowers: &[PathBuf], directory: &Path, root: &Path, options: &str) -> Result<Self> {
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
        let mount = || -> io::Result<()> {
            let data = CString::new(data)?;
            let attempt = || rustix::mount::mount("overlay", root, "overlay", MountFlags::NOATIME, &*data);
            match attempt() {
                Err(rustix::io::Errno::IO) => {
                    // A volatile mount is refused until a sync has reported the filesystem's last lost write.
                    let earlier = rustix::fs::syncfs(&upper);
                    tracing::debug!(?earlier, "mounting again");
                    Ok(attempt()?)
                }
                other => Ok(other?),
            }
        };
        mount().or_cannot("mount", format_args!("OverlayFS with {options}"))?;
        Ok(Self(Some(root.to_owned())))
    }

    fn detach(&mut self) -> Result<()> {
        let Some(root) = self.0.take() else { return Ok(()) };
        Ok(rustix::mount::unmount(&root, UnmountFlags::DETACH).or_cannot("unmount", root.display())?)
    }
}

impl Mount for OverlayMount {
    fn is_alive(&self) -> bool {
        true
    }

    fn finish(mut self: Box<Self>) -> Result<Option<(Tree, Vec<Effect>)>> {
        self.detach().map(|()| None)
    }
}

impl Drop for OverlayMount {
    fn drop(&mut self) {
        if let Err(error) = self.detach() {
            tracing::warn!(%error, "the mount ends with this process");
        }
    }
}
