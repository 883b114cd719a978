//! A context on the host.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use overply_context::{Context, ContextOptions, IgnoreFile};
use overply_store::Store;
use overply_tree::TreePath;
use parking_lot::Mutex;

use crate::Result;

pub(crate) struct HostDirectory {
    path: PathBuf,
    ignore: IgnoreFile,
    started: SystemTime,
    /// Shared by all steps, so that each directory is listed once.
    open: Mutex<Option<Arc<Context>>>,
}

impl HostDirectory {
    pub fn new(path: &Path, ignore: IgnoreFile) -> Result<Self> {
        overply_disk::open_directory(path)?;
        Ok(Self { path: path.to_owned(), ignore, started: SystemTime::now(), open: Mutex::default() })
    }

    pub fn context(&self, store: &Store) -> Result<Arc<Context>> {
        let mut open = self.open.lock();
        if let Some(context) = &*open {
            return Ok(context.clone());
        }
        let options = ContextOptions {
            ignore: self.ignore.rules.clone(),
            hash_file: Some(store.context_hash_file(&self.path)),
            leave_out: Some(store.root().to_owned()),
            started: Some(self.started),
        };
        Ok(open.insert(Arc::new(Context::open(&self.path, options)?)).clone())
    }

    /// Keeps the hashes of its files for the next build, and frees its tree.
    pub fn close(&self) -> Result<()> {
        let Some(context) = self.open.lock().take() else { return Ok(()) };
        context.save_hashes()?;
        // Freeing a large tree takes a while, and nothing needs to wait for it.
        rayon::spawn(|| {
            drop(context);
            overply_sys::memory::release_freed();
        });
        Ok(())
    }

    pub fn description(&self) -> String {
        format!("the build context {}", self.path.display())
    }

    pub fn why_ignored(&self, path: &TreePath) -> Option<String> {
        self.path.join(path.as_path()).symlink_metadata().ok()?;
        self.ignore.why_excluded(path.as_bytes())
    }
}
