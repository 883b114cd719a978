//! Layers that borrow their files' bytes from other layers, so that a shared cache can restore a step
//! without holding a second copy of what the folded image ships.
//!
//! Such a layer is an ordinary tar. A file that borrows is empty in it, and has an xattr with the
//! lender's position, a space, and the path in the lender.

use std::collections::HashMap;

use overply_image::Compression;
use overply_tree::{
    Change, ContentReader, Entry, FileData, Kind, KnownFile, Origins, Placement, Tree, TreeError, TreePath,
};
use serde::{Deserialize, Serialize};

use crate::{Layer, LayerForm, Layers, Result, Snapshot, StoreError};

const POINTER: &[u8] = b"user.overply.lender";

/// What one step changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct StepLayer {
    pub layer: Layer,
    /// With none, `layer` is the step's own, as an image may hold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lenders: Vec<Layer>,
    /// Gives the step's tree without its bytes: see [`Layers::build_outline`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<Layer>,
}

impl From<Layer> for StepLayer {
    fn from(layer: Layer) -> Self {
        Self { layer, lenders: Vec::new(), outline: None }
    }
}

/// The files that an image's layers ship.
pub struct Shipped<'a> {
    layers: &'a [Layer],
    files: Vec<KnownFile>,
}

impl Layers {
    /// Only layers that were built here lend: the files of the others are not listed.
    pub fn shipped<'a>(&self, layers: &'a [Layer]) -> Result<Shipped<'a>> {
        let mut files = Vec::new();
        for (position, layer) in layers.iter().enumerate() {
            let LayerForm::Deferred { changes, .. } = layer.form else { continue };
            for change in overply_tree::decode_changes(&self.blobs.read(changes)?)? {
                if let Change::Put {
                    path,
                    entry: Entry { meta, kind: Kind::File(file @ FileData { size: 1.., .. }), .. },
                } = change
                {
                    files.push(KnownFile { layer: position, path, file, time: meta.mtime.seconds });
                }
            }
        }
        Ok(Shipped { layers, files })
    }

    /// The layer with `changes`, which lead to `after`, without the bytes that are shipped already.
    pub fn build_borrowing(
        &self,
        mut changes: Vec<Change>,
        after: &Snapshot,
        shipped: &Shipped<'_>,
        reader: &dyn ContentReader,
        compression: Compression,
    ) -> Result<StepLayer> {
        let is_ambiguous =
            changes.iter().filter_map(Change::entry).any(|entry| entry.meta.xattrs.contains_key(POINTER));
        let mut origins = Origins::new(if is_ambiguous { &[] } else { &shipped.files }, reader);
        let (mut lenders, mut by_link) = (Vec::new(), HashMap::new());
        for change in &mut changes {
            let Change::Put { path, entry: Entry { meta, kind: Kind::File(file), link } } = change else {
                continue;
            };
            let found = origins
                .of(path, file, meta.mtime.seconds)
                .map_err(|error| TreeError::Unreadable(error.into()))?;
            // The first name of an inode has the bytes for all.
            let Some(origin) = link.map_or(found, |link| *by_link.entry(link).or_insert(found)) else {
                continue;
            };
            let number = lenders.iter().position(|&known| known == origin.layer).unwrap_or(lenders.len());
            lenders.extend((number == lenders.len()).then_some(origin.layer));
            meta.xattrs
                .insert(POINTER.into(), [format!("{number} ").as_bytes(), origin.path.as_bytes()].concat());
            *file = FileData { size: 0, placement: Placement::zeros(), id: None };
        }
        let layer = self.build(&changes, after, reader, None, Some(compression))?;
        let lenders = lenders.into_iter().map(|position| shipped.layers[position].clone()).collect();
        Ok(StepLayer { lenders, ..layer.into() })
    }
}

/// Gives `entry` its bytes, if it borrows them from one of the trees of `lenders`.
pub(crate) fn redeem(path: &TreePath, entry: &mut Entry, lenders: &[Tree]) -> Result<()> {
    let Some(pointer) = entry.meta.xattrs.remove(POINTER) else { return Ok(()) };
    let find = || {
        let (number, path) = pointer.split_at(pointer.iter().position(|&byte| byte == b' ')?);
        let lender: &Tree = lenders.get(str::from_utf8(number).ok()?.parse::<usize>().ok()?)?;
        lender.get(&TreePath::new(&path[1..])).ok()??.entry.file().cloned()
    };
    entry.kind = Kind::File(find().ok_or_else(|| StoreError::MissingLender(path.clone()))?);
    Ok(())
}
