//! A FUSE mount that nothing serves yet, and how it is taken down.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicU64;

use overply_sys::isolation::{self, Isolation};
use overply_sys::own_mount;
use overply_sys::user_namespace::{self, IdKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{getegid, geteuid};

use crate::UnionError;
use crate::id_view::{IdView, Owners};

pub const DEVICE: &str = "/dev/fuse";

const LAZILY: UnmountFlags = UnmountFlags::DETACH.union(UnmountFlags::NOFOLLOW);

/// Whatever uses the mount waits until a [`Mount`](crate::Mount) serves it. Dropping it unmounts.
pub struct Connection {
    pub(crate) device: OwnedFd,
    pub(crate) owners: Owners,
    pub(crate) is_observed: bool,
    target: PathBuf,
    place: Option<Place>,
}

enum Place {
    /// A mount namespace that ends with this process.
    Private,
    /// The child stays in the host's namespaces and unmounts when its input closes, so also when we are killed.
    Host(Child),
}

impl Connection {
    /// Mounts on `target` for containers to use. The calling thread is in a private mount namespace.
    pub fn private(target: &Path) -> Result<Self, UnionError> {
        Ok(Self::new(mount(target, MountFlags::empty(), ",allow_other")?, target, Place::Private))
    }

    /// Mounts on `target` for this user's other programs, with set-id bits and devices off.
    /// Call it before entering any namespace. An ordinary user needs `fusermount3`.
    pub fn on_host(target: &Path) -> Result<Self, UnionError> {
        let target = &target.canonicalize().map_err(UnionError::io("mount on", target))?;
        if !target.is_dir() {
            return Err(UnionError::io("mount on", target)(rustix::io::Errno::NOTDIR));
        }
        let is_root = geteuid().is_root();
        let unmount = if is_root { "umount -cil" } else { "fusermount3 -uqz" };
        let mut watcher = Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP INT TERM; read -r line; exec {unmount} \"$0\"")])
            .arg(target)
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(UnionError::io("start", Path::new("/bin/sh")))?;
        let device = if is_root {
            mount(target, MountFlags::NOSUID | MountFlags::NODEV, "")
        } else {
            mount_as_user(target).map_err(UnionError::io("mount on", target))
        };
        let device = device.inspect_err(|_| dismiss(&mut watcher))?;
        Ok(Self::new(device, target, Place::Host(watcher)))
    }

    fn new(device: OwnedFd, target: &Path, place: Place) -> Self {
        let owners = Owners { users: IdView::new(IdKind::User), groups: IdView::new(IdKind::Group) };
        Self { device, owners, is_observed: false, target: target.to_owned(), place: Some(place) }
    }

    /// Has the mount keep its [`observations`](crate::Mount::observations).
    pub fn observed(mut self) -> Self {
        self.is_observed = true;
        self
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Enters the namespaces that the store needs, without keeping a copy of a mount on the host, which
    /// would outlive an `umount` there.
    pub fn isolate(&self) -> Result<Isolation, UnionError> {
        if !geteuid().is_root() {
            // The kernel would lock the copy in, and an ordinary user's store has no pool to mount.
            // Without a user namespace, the store has no files of subordinate ids either.
            if let Err(error) = user_namespace::enter() {
                tracing::debug!(%error, "serving without a user namespace");
            }
            return Ok(Isolation::refused("this process serves a mount on the host"));
        }
        isolation::enter_mount_namespace()
            .and_then(|entered| Ok(rustix::mount::unmount(&self.target, LAZILY).map(|()| entered)?))
            .map_err(UnionError::io("enter a mount namespace without", &self.target))
    }

    /// Where this process can reach the mount, which it cannot on the host.
    pub(crate) fn own_root(&self) -> Option<PathBuf> {
        matches!(self.place, Some(Place::Private)).then(|| self.target.clone())
    }

    pub(crate) fn is_connected(&self) -> bool {
        poll(&mut [PollFd::new(&self.device, PollFlags::empty())], Some(&Timespec::default())) != Ok(1)
    }

    /// Has the kernel write out the pages of shared mappings, each write of which raises `writes`.
    pub(crate) fn flush(&self, writes: &AtomicU64) -> io::Result<()> {
        match self.place {
            Some(Place::Private) if self.is_connected() => own_mount::drain(&self.target, writes),
            Some(Place::Private) => Err(io::ErrorKind::NotConnected.into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn unmount(&mut self) -> Result<(), UnionError> {
        let connected = self.is_connected();
        let unmounted = match self.place.take() {
            // FORCE cuts the connection, so a copy of the mount in another namespace cannot keep it alive.
            // Older kernels refuse that in a user namespace.
            Some(Place::Private) => rustix::mount::unmount(&self.target, LAZILY | UnmountFlags::FORCE)
                .or_else(|_| rustix::mount::unmount(&self.target, LAZILY))
                .map_err(io::Error::from),
            Some(Place::Host(mut watcher)) if connected => match watcher.wait() {
                Ok(status) if !status.success() => {
                    Err(io::Error::other(format!("the attempt ended with {status}")))
                }
                other => other.map(drop),
            },
            // Someone else has unmounted it, and what is there now is not ours.
            Some(Place::Host(mut watcher)) => {
                dismiss(&mut watcher);
                Ok(())
            }
            None => Ok(()),
        };
        if connected { unmounted.map_err(UnionError::io("unmount", &self.target)) } else { Ok(()) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Err(error) = self.unmount() {
            tracing::warn!(%error, "a dropped connection stays mounted");
        }
    }
}

fn dismiss(watcher: &mut Child) {
    if let Err(error) = watcher.kill().and_then(|()| watcher.wait()) {
        tracing::warn!(%error, "cannot end the process that waits to unmount");
    }
}

fn mount(target: &Path, flags: MountFlags, more_options: &str) -> Result<OwnedFd, UnionError> {
    let device = File::options().read(true).write(true).open(DEVICE);
    let device = device.map_err(UnionError::io("open", Path::new(DEVICE)))?;
    let (fd, uid, gid) = (device.as_raw_fd(), geteuid().as_raw(), getegid().as_raw());
    let options =
        format!("fd={fd},rootmode=40000,user_id={uid},group_id={gid},default_permissions{more_options}");
    let attach = || -> io::Result<()> {
        let flags = flags | MountFlags::NOATIME;
        Ok(rustix::mount::mount("overply", target, "fuse.overply", flags, &*CString::new(options)?)?)
    };
    attach().map_err(UnionError::io("mount a FUSE filesystem on", target))?;
    Ok(device.into())
}

/// The set-uid program mounts, and sends the device back over the socket that `_FUSE_COMMFD` names.
fn mount_as_user(target: &Path) -> io::Result<OwnedFd> {
    let (ours, theirs) = UnixStream::pair()?;
    let output = Command::new("fusermount3")
        .args(["-o", "fsname=overply,subtype=overply,default_permissions,noatime", "--"])
        .arg(target)
        .env("_FUSE_COMMFD", "0")
        .stdin(OwnedFd::from(theirs))
        .output()
        .map_err(|error| {
            io::Error::other(format!("an ordinary user needs fusermount3, from the package fuse3: {error}"))
        })?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut messages = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut messages, RecvFlags::CMSG_CLOEXEC)?;
    let device = messages.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    device.ok_or_else(|| {
        io::Error::other(String::from_utf8_lossy(&output.stderr).trim().escape_debug().to_string())
    })
}
