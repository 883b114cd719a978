//! Reading single files of a remote context, outside a build.

use std::io::Read;
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_tree::{Entry, TreePath};

use super::fetched::{DOWNLOAD, Fetched};
use super::files::Files;
use crate::services::Services;
use crate::{ContextLocation, Result};

pub struct Browser {
    services: Arc<Services>,
    files: Files,
    /// What a download's one file is called.
    download_name: Option<TreePath>,
}

impl Browser {
    /// With a `file_name`, a URL gives one file of that name, even if it is an archive.
    pub(crate) fn open(
        services: Arc<Services>,
        location: &ContextLocation,
        file_name: Option<&str>,
    ) -> Result<Self> {
        let files = match (location, file_name) {
            (ContextLocation::Url(url), Some(_)) => {
                Files::Fetched(Fetched::url(&services, url, None)?.into())
            }
            _ => Files::at(&services, location)?,
        };
        files.snapshot(&services)?;
        // The build that follows finds the files in the cache.
        services.store.flush()?;
        Ok(Self { services, files, download_name: file_name.map(TreePath::new) })
    }

    /// What `path` leads to, and up to `limit` of its bytes from `offset` on.
    pub fn read(&self, path: &str, offset: u64, limit: u64) -> Result<Option<(Entry, Vec<u8>)>> {
        let (tree, reader) = self.files.open(&self.services, Arc::default())?;
        let path = match (TreePath::new(path), &self.download_name) {
            (path, None) => path,
            (path, Some(name)) if path == *name => TreePath::new(DOWNLOAD),
            _ => return Ok(None),
        };
        let Some(node) = tree.get(&tree.resolve(&path)?)? else { return Ok(None) };
        let mut bytes = Vec::new();
        if let Some(file) = node.entry.file() {
            let mut stream = reader.stream(file);
            std::io::copy(&mut stream.by_ref().take(offset), &mut std::io::sink())
                .and_then(|_| stream.take(limit).read_to_end(&mut bytes))
                .or_cannot("read", &path)?;
        }
        Ok(Some((node.entry.clone(), bytes)))
    }
}
