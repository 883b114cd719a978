//! Mounting, serving and unmounting.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use overply_tree::ContentReader;
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::process::{getegid, geteuid};

use crate::server::Server;
use crate::{Durability, Layer, Outcome, UnionError, adapter};

pub const DEVICE: &str = "/dev/fuse";

/// A layer that threads of this process serve. Dropping it unmounts.
pub struct Mount {
    layer: Layer,
    server: Arc<Server>,
    target: PathBuf,
    mounted: bool,
    session: Option<JoinHandle<io::Result<()>>>,
}

impl Mount {
    /// Mounts `layer` on the directory `target`, in the calling thread's mount namespace.
    /// `reader` gives the content of the parent's files.
    pub fn new(
        layer: Layer,
        reader: Arc<dyn ContentReader + Send>,
        target: &Path,
        durability: Durability,
    ) -> Result<Self, UnionError> {
        let server = Arc::new(Server::new(&layer, reader, durability)?);
        let device = File::options().read(true).write(true).open(DEVICE);
        let device = device.map_err(UnionError::io("open", Path::new(DEVICE)))?;
        attach(&device, target).map_err(UnionError::io("mount a FUSE filesystem on", target))?;
        let mut mount = Self { layer, server, target: target.to_owned(), mounted: true, session: None };
        let session = adapter::connect(mount.server.clone(), device.into())
            .and_then(|session| thread::Builder::new().name("unionfs".to_owned()).spawn(|| session.run()));
        mount.session = Some(session.map_err(UnionError::io("serve", target))?);
        Ok(mount)
    }

    /// False once someone else has unmounted the filesystem or cut its connection.
    pub fn is_serving(&self) -> bool {
        self.session.as_ref().is_some_and(|session| !session.is_finished())
    }

    /// Unmounts and gives what the layer holds. Fails if the filesystem itself ever did, because then
    /// a process may have gone on without something that it wrote or read. Syncs nothing.
    pub fn finish(mut self) -> Result<Outcome, UnionError> {
        // Pages of a shared mapping may still be dirty. This also finds a connection that was cut.
        let flushed = File::open(&self.target).and_then(|root| {
            rustix::fs::syncfs(&root)?;
            Ok(rustix::fs::fstatfs(&root)?)
        });
        if flushed.is_err() || !self.is_serving() {
            self.server.fail(UnionError::Stopped);
        }
        self.unmount()?;
        self.server.finish(&self.layer)
    }

    fn unmount(&mut self) -> Result<(), UnionError> {
        if !std::mem::take(&mut self.mounted) {
            return Ok(());
        }
        // FORCE cuts the connection, so a copy of the mount in another namespace cannot keep us waiting.
        let lazily = UnmountFlags::DETACH | UnmountFlags::NOFOLLOW;
        if rustix::mount::unmount(&self.target, lazily | UnmountFlags::FORCE).is_err() {
            // Older kernels do not let a user namespace force. The threads then end with the last copy.
            return match rustix::mount::unmount(&self.target, lazily) {
                Err(_) if !self.is_serving() => Ok(()),
                other => other.map_err(UnionError::io("unmount", &self.target)),
            };
        }
        match self.session.take().map(JoinHandle::join) {
            Some(Ok(result)) => result.map_err(UnionError::io("serve", &self.target)),
            Some(Err(_)) => Err(UnionError::Stopped),
            None => Ok(()),
        }
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if self.mounted {
            let _ = self.unmount();
            let _ = self.server.serve(|state| Ok(state.close()?));
        }
    }
}

fn attach(device: &File, target: &Path) -> io::Result<()> {
    let (fd, uid, gid) = (device.as_raw_fd(), geteuid().as_raw(), getegid().as_raw());
    let options =
        format!("fd={fd},rootmode=40000,user_id={uid},group_id={gid},allow_other,default_permissions");
    Ok(rustix::mount::mount(
        "overply",
        target,
        "fuse.overply",
        MountFlags::NOATIME,
        &*CString::new(options)?,
    )?)
}
