//! Where things are in a store, its format version, and its reserve of disk space.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;
use overply_image::Digest;

use crate::{FORMAT_VERSION, Result, StoreError};

const FORMAT_FILE: &str = "format";

pub(crate) struct Layout {
    root: PathBuf,
    version: u32,
}

impl Layout {
    pub fn open(root: &Path) -> Result<Self> {
        if let Some(filesystem) = network_filesystem(root) {
            return Err(StoreError::OnNetwork { root: root.to_owned(), filesystem });
        }
        if let Some(parent) = root.parent() {
            fs::create_dir_all(parent).or_cannot("create", parent.display())?;
        }
        make_directory(root)?;
        let root = root.canonicalize().or_cannot("open the store", root.display())?;
        let mut layout = Self { root, version: FORMAT_VERSION };
        let format = layout.root.join(FORMAT_FILE);
        if !format.exists() {
            layout.create()?;
        }
        let found = fs::read_to_string(&format).or_cannot("read", format.display())?;
        layout.version = match found.trim().parse() {
            Ok(version @ 1..=FORMAT_VERSION) => version,
            _ => return Err(StoreError::NewerFormat { root: layout.root, found: found.trim().to_owned() }),
        };
        for directory in [layout.blobs(), layout.contexts(), layout.tmp(), layout.data()] {
            make_directory(&directory)?;
        }
        Ok(layout)
    }

    /// Comes before the first write. All that version 1 holds is valid as it is, so only the number changes, and
    /// keeps out the releases that would misread what is added.
    pub fn upgrade(&self) -> Result<()> {
        if self.version == FORMAT_VERSION {
            return Ok(());
        }
        let format = self.root.join(FORMAT_FILE);
        // In place: one byte cannot be half written, and a full disk has no room for another file.
        let write = || {
            let mut file = File::options().write(true).open(&format)?;
            file.write_all(format!("{FORMAT_VERSION}\n").as_bytes())?;
            file.sync_all()
        };
        Ok(write().or_cannot("upgrade the store", self.root.display())?)
    }

    /// The format file comes first, so that a directory with anything else in it is never taken over.
    fn create(&self) -> Result<()> {
        let (root, format) = (&self.root, self.root.join(FORMAT_FILE));
        let is_foreign = |entry: fs::DirEntry| {
            let name = entry.file_name();
            name != "lost+found" && !name.to_string_lossy().starts_with(".format")
        };
        if fs::read_dir(root).or_cannot("read", root.display())?.flatten().any(is_foreign) {
            // Another process may have created the store meanwhile.
            return if format.exists() { Ok(()) } else { Err(StoreError::NotAStore(root.clone())) };
        }
        let write = || {
            // Snapshots hold set-id programs and devices from strangers.
            fs::set_permissions(root, fs::Permissions::from_mode(0o700))?;
            // New files would inherit a default ACL. Mostly there is none to remove.
            let _ = rustix::fs::removexattr(root, "system.posix_acl_default");
            let mut file = tempfile::Builder::new().prefix(".format").tempfile_in(root)?;
            writeln!(file, "{FORMAT_VERSION}")?;
            file.as_file().sync_all()?;
            file.persist(&format)?;
            File::open(root)?.sync_all()
        };
        Ok(write().or_cannot("create the store", root.display())?)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn database(&self) -> PathBuf {
        self.root.join("overply.db")
    }

    pub fn leases(&self) -> PathBuf {
        self.root.join("leases")
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join("blobs/sha256")
    }

    pub fn blob(&self, digest: Digest) -> PathBuf {
        self.blobs().join(digest.hex())
    }

    pub fn contexts(&self) -> PathBuf {
        self.root.join("contexts")
    }

    pub fn context_hash_file(&self, directory: &Path) -> PathBuf {
        let absolute = directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
        self.contexts().join(&blake3::hash(absolute.as_os_str().as_encoded_bytes()).to_hex()[..32])
    }

    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn pool(&self) -> PathBuf {
        self.root.join("pool.xfs")
    }

    pub fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.data().join("snapshots")
    }

    /// Whether it has been decided where the snapshots lie.
    pub fn has_data(&self) -> bool {
        self.pool().exists() || self.snapshots().exists()
    }
}

/// Private to the store's owner. It may exist already.
pub(crate) fn make_directory(path: &Path) -> Result<()> {
    Ok(DirBuilder::new().recursive(true).mode(0o700).create(path).or_cannot("create", path.display())?)
}

/// It may be gone already.
pub fn remove_directory(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => Ok(result.or_cannot("remove", path.display())?),
    }
}

/// Removed when dropped, unless it is kept.
pub(crate) struct TemporaryDirectory {
    path: PathBuf,
    is_kept: bool,
}

impl TemporaryDirectory {
    pub fn create(path: PathBuf) -> Result<Self> {
        make_directory(&path).map(|()| Self { path, is_kept: false })
    }

    pub fn kept(path: PathBuf) -> Self {
        Self { path, is_kept: true }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        if !self.is_kept
            && let Err(error) = remove_directory(&self.path)
        {
            tracing::warn!(%error, "left for the next collection");
        }
    }
}

/// SQLite's log needs shared memory, and leases need locks that end with their process. These promise neither.
fn network_filesystem(root: &Path) -> Option<&'static str> {
    let root = std::path::absolute(root).ok()?;
    match root.ancestors().find_map(|existing| rustix::fs::statfs(existing).ok())?.f_type as u32 {
        0x6969 => Some("NFS"),
        0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        _ => None,
    }
}
