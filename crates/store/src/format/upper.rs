//! A writable layer as it lies on disk.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use overply_disk::OrDiskError;
use rustix::fs::XattrFlags;

use crate::content::OpenLayers;
use crate::data::PendingSnapshot;
use crate::{Result, Snapshot};

/// An empty file beside `fs`, in a layer that has a socket.
const SOCKETS: &str = "sockets";

pub(crate) fn has_sockets(snapshot: &Path) -> bool {
    snapshot.join(SOCKETS).exists()
}

pub(crate) struct Upper {
    pub pending: PendingSnapshot,
    pub parent: Snapshot,
    pub content: Arc<OpenLayers>,
}

/// Where OverlayFS keeps its own attributes. A user namespace cannot use the trusted ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum XattrPrefix {
    Trusted,
    User,
}

impl XattrPrefix {
    pub fn bytes(self) -> &'static [u8] {
        match self {
            Self::Trusted => b"trusted.overlay.",
            Self::User => b"user.overlay.",
        }
    }
}

impl Upper {
    /// Asked of the kernel's permission check alone: replacing an attribute that is not there writes nothing.
    pub fn xattr_prefix(&self) -> XattrPrefix {
        match rustix::fs::setxattr(self.pending.directory(), "trusted.overply", b"", XattrFlags::REPLACE) {
            Err(rustix::io::Errno::PERM) => XattrPrefix::User,
            _ => XattrPrefix::Trusted,
        }
    }

    /// Later steps see a socket, although the tree and the image lack it.
    pub fn mark_sockets(&self) -> Result<()> {
        let path = self.pending.directory().join(SOCKETS);
        Ok(std::fs::write(&path, "").or_cannot("create", path.display())?)
    }

    /// The owner and mode of OverlayFS's upper directory become the root's.
    pub(super) fn inherit_root(&self) -> Result<()> {
        let (files, meta) = (self.pending.files(), &self.parent.tree().root().entry.meta);
        std::os::unix::fs::chown(&files, Some(meta.uid), Some(meta.gid))
            .and_then(|()| std::fs::set_permissions(&files, std::fs::Permissions::from_mode(meta.mode)))
            .or_cannot("prepare", files.display())?;
        Ok(())
    }

    /// A tree keeps every directory that was looked into, so this layer gets its own, which is freed with it.
    pub fn journaled(&self) -> Result<overply_unionfs::Layer> {
        let parent = Snapshot::read(&self.content, self.parent.id())?.tree().clone();
        Ok(overply_unionfs::Layer {
            parent,
            id: self.pending.id.layer(),
            directory: self.pending.files(),
            below: Vec::new(),
        })
    }
}
