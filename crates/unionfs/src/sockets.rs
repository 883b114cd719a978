//! The sockets that earlier steps left behind. Docker keeps them for the next step, though no image holds one.
//!
//! A sealed layer lists them all, if there are any, as pairs of journal records: the metadata, then the name.
//! A directory is given by its lasting inode number.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use overply_tree::{Meta, Xattrs};

use crate::UnionError;
use crate::record::Record;

/// Its name in a layer's directory.
pub const SOCKETS_FILE: &str = "sockets";

type Names = BTreeMap<Vec<u8>, Meta>;

#[derive(Default)]
pub(crate) struct Sockets {
    inherited: BTreeMap<u64, Names>,
    /// Those that are not in the table: all at first, and all that remain at the end.
    pending: BTreeMap<u64, Names>,
}

impl Sockets {
    pub fn left_in(layer: Option<&Path>) -> Result<Self, UnionError> {
        let mut sockets = Self::default();
        let Some(path) = layer.map(|layer| layer.join(SOCKETS_FILE)) else { return Ok(sockets) };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(sockets),
            other => other.map_err(UnionError::io("read", &path))?,
        };
        let mut rest = &bytes[..];
        while let Some(Record::Meta { mode, uid, gid, mtime, .. }) = Record::decode(&mut rest)
            && let Some(Record::Bind { directory, name, .. }) = Record::decode(&mut rest)
        {
            sockets.put(directory, name, Meta { mode, uid, gid, mtime, xattrs: Xattrs::new() });
        }
        sockets.inherited = sockets.pending.clone();
        Ok(sockets)
    }

    pub fn take(&mut self, directory: u64) -> Names {
        self.pending.remove(&directory).unwrap_or_default()
    }

    pub fn put(&mut self, directory: u64, name: &[u8], meta: Meta) {
        self.pending.entry(directory).or_default().insert(name.to_vec(), meta);
    }

    pub fn have_changed(&self) -> bool {
        self.pending != self.inherited
    }

    pub fn write(&self, layer: &Path) -> Result<(), UnionError> {
        let (path, mut bytes) = (layer.join(SOCKETS_FILE), Vec::new());
        for (&directory, names) in &self.pending {
            for (name, meta) in names {
                Record::meta(0, meta, meta.mtime).encode(&mut bytes);
                Record::Bind { directory, name, ino: 0 }.encode(&mut bytes);
            }
        }
        if bytes.is_empty() {
            Ok(())
        } else {
            fs::write(&path, bytes).map_err(UnionError::io("write", &path))
        }
    }
}
