//! The stored form of observations. Part of the formats of the store and of shared caches.
//!
//! Where the observed tree will not be at hand, an *excerpt* of it follows: the entries that were looked up, with
//! their contents' ids, and the bare names that a listing or a count of hard links depends on.

use std::collections::{BTreeMap, HashSet};

use super::{LinkNames, Looks, Observations};
use crate::codec::{Decoder, Encoder};
use crate::{ContentReader, Entry, FileData, Kind, Meta, Placement, Tree, TreeError, TreePath};

const MAGIC: &[u8] = b"overply observations 1\n";

impl Observations {
    pub fn encode(&self) -> Vec<u8> {
        let mut encoder = Encoder(MAGIC.to_vec());
        encoder.number(self.directories.len() as u64);
        for (path, Looks { names, is_listed }) in &self.directories {
            encoder.bytes(path.as_bytes());
            encoder.number(u64::from(*is_listed));
            encoder.number(names.len() as u64);
            names.iter().for_each(|name| encoder.bytes(name));
        }
        encoder.number(self.moves.len() as u64);
        self.moves.iter().flat_map(|(from, to)| [from, to]).for_each(|path| encoder.bytes(path.as_bytes()));
        encoder.0
    }

    /// With an excerpt of `observed`, whose files `reader` reads.
    pub fn encode_with_excerpt(
        &self,
        observed: &Tree,
        reader: &dyn ContentReader,
    ) -> Result<Vec<u8>, TreeError> {
        let mut encoder = Encoder(self.encode());
        for (path, mut entry) in self.excerpt(observed)? {
            if let Kind::File(file) = &mut entry.kind {
                let id = file.identify(reader).map_err(|error| TreeError::Unreadable(error.into()))?;
                (file.id, file.placement) = (Some(id), Placement::zeros());
            }
            encoder.bytes(path.as_bytes());
            encoder.entry(&entry);
        }
        Ok(encoder.0)
    }

    fn excerpt(&self, tree: &Tree) -> Result<BTreeMap<TreePath, Entry>, TreeError> {
        let mut entries = BTreeMap::from([(TreePath::root(), tree.root().entry.clone())]);
        let mut links = HashSet::new();
        for (path, Looks { names, is_listed }) in &self.directories {
            let Some(directory) = tree.get(path)? else { continue };
            for child in directory.contents.children()? {
                if names.contains(&child.name) {
                    entries.insert(path.join(&child.name), child.entry.clone());
                    links.extend(child.entry.link);
                } else if *is_listed {
                    entries.insert(path.join(&child.name), bare(&child.entry));
                }
            }
        }
        let mut link_names = LinkNames::of(tree);
        for link in links {
            for path in link_names.get(link)? {
                if let Some(node) = tree.get(path)? {
                    entries.entry(path.clone()).or_insert_with(|| bare(&node.entry));
                }
            }
        }
        Ok(entries)
    }

    /// Also gives the excerpt, whose files cannot be read. `None` if the form is damaged or unknown.
    pub fn decode(bytes: &[u8]) -> Option<(Self, Tree)> {
        let (mut decoder, mut found) = (Decoder(bytes.strip_prefix(MAGIC)?), Self::default());
        let path = |decoder: &mut Decoder<'_>| decoder.bytes().map(TreePath::new);
        for _ in 0..decoder.number()? {
            let (directory, is_listed) = (path(&mut decoder)?, decoder.number()? != 0);
            let names =
                (0..decoder.number()?).map(|_| decoder.bytes().map(Box::from)).collect::<Option<_>>()?;
            found.directories.insert(directory, Looks { names, is_listed });
        }
        for _ in 0..decoder.number()? {
            found.moves.insert(path(&mut decoder)?, path(&mut decoder)?);
        }
        let mut excerpt = Tree::default();
        while !decoder.0.is_empty() {
            let (path, mut entry) = (path(&mut decoder)?, decoder.entry()?);
            if let Kind::File(file) = &mut entry.kind {
                // No file of a snapshot lies there, so only the id can show that one is the same.
                file.placement = Placement::Host { path: path.clone(), stamp: Default::default() };
            }
            excerpt.put(&path, entry).ok()?;
        }
        Some((found, excerpt))
    }
}

/// Only the type, and which hard link it is.
fn bare(entry: &Entry) -> Entry {
    let kind = match &entry.kind {
        Kind::File(_) => Kind::File(FileData { size: 0, placement: Placement::zeros(), id: None }),
        Kind::Symlink(_) => Kind::Symlink(Box::default()),
        other => other.clone(),
    };
    Entry { meta: Meta::default(), kind, link: entry.link }
}
