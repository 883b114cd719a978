//! Reading an untrusted root filesystem from outside it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::error::{Context, Error, Result};
use crate::user::{User, resolve_user};

pub(crate) const MAX_LINKS: u32 = 40;
const MAX_TEXT_BYTES: u64 = 16 << 20;

pub(crate) struct Root(OwnedFd);

impl Root {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        rustix::fs::open(path, flags, Mode::empty()).map(Self).cannot(format_args!("open {path:?}"))
    }

    /// Opens `path` as a process inside the root would.
    pub(crate) fn at(&self, path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        loop {
            // A rename or a mount anywhere on the host makes the kernel ask for another try.
            match rustix::fs::openat2(&self.0, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve) {
                Err(Errno::AGAIN) => {}
                opened => return opened,
            }
        }
    }

    /// Docker's `user[:group]`, looked up in this root.
    pub(crate) fn user(&self, name: &str) -> Result<User> {
        resolve_user(name, &self.read_text("/etc/passwd")?, &self.read_text("/etc/group")?)
    }

    /// The text of a regular file; empty if there is none. Never opens a device or a pipe.
    fn read_text(&self, path: &str) -> Result<String> {
        let action = format!("read the image's {path}");
        let handle = match self.at(Path::new(path), OFlags::PATH) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(String::new()),
            handle => File::from(handle.cannot(&action)?),
        };
        let metadata = handle.metadata().cannot(&action)?;
        if !metadata.is_file() || metadata.len() > MAX_TEXT_BYTES {
            return Err(Error::setup(action, "it is not a regular file of at most 16 MiB"));
        }
        let mut bytes = Vec::new();
        let reopened = File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()));
        reopened.and_then(|mut file| file.read_to_end(&mut bytes)).cannot(&action)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The absolute path without links that `path` leads to. Its last parts need not exist.
    pub(crate) fn resolve(&self, path: &Path) -> rustix::io::Result<PathBuf> {
        let mut resolved = PathBuf::from("/");
        self.follow(path, &mut resolved, &mut 0)?;
        Ok(resolved)
    }

    fn follow(&self, path: &Path, resolved: &mut PathBuf, links: &mut u32) -> rustix::io::Result<()> {
        for component in path.components() {
            match component {
                Component::ParentDir => drop(resolved.pop()),
                Component::CurDir => {}
                other => resolved.push(other),
            }
            let handle = self.at(resolved, OFlags::PATH | OFlags::NOFOLLOW);
            if let Ok(target) = handle.and_then(|handle| rustix::fs::readlinkat(handle, "", Vec::new())) {
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Errno::LOOP);
                }
                resolved.pop();
                self.follow(Path::new(&OsString::from_vec(target.into_bytes())), resolved, links)?;
            }
        }
        Ok(())
    }
}
