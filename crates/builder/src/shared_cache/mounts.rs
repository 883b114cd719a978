//! Cache mounts as layers of a shared cache. Each export adds a layer with what has changed since the last
//! one, or since the mount was restored, so that nothing else is uploaded again.

use overply_image::{Compression, Digest};
use overply_store::{Held, Layer, LayerForm, Record, Snapshot, Store, Writable};
use overply_tree::{Change, Entry, Kind, Placement, Tree, TreeError};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Past this, or once half of their bytes are dead, the layers are written afresh.
const MAX_LAYERS: usize = 16;

/// What the shared cache has of a mount, under the id of the mount's writable layer.
#[derive(Serialize, Deserialize)]
struct SharedMount {
    layers: Vec<Layer>,
    /// The blob that lists what they unpack to, with each file's id.
    listing: Digest,
    /// Of the files in all the layers.
    bytes: u64,
}

impl Record for SharedMount {
    const KIND: &'static str = "shared-mount";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.layers.iter().flat_map(Layer::holds).chain([Held::Blob(self.listing)]).collect()
    }
}

/// Notes that `mount` has just been filled from `layers`.
pub(crate) fn note_restored(store: &Store, mount: &Writable, layers: &[Layer]) -> Result<()> {
    layers.iter().try_for_each(|layer| store.layers().fetch(layer))?;
    let files = list(store, mount)?;
    let bytes = file_bytes(&files);
    save(store, mount, layers.to_vec(), files, bytes)
}

/// The layers that unpack to `mount` as it is now.
pub(super) fn layers_of(store: &Store, mount: &Writable, compression: Compression) -> Result<Vec<Layer>> {
    let files = list(store, mount)?;
    let (mut layers, mut bytes, mut changes) = (Vec::new(), 0, files.clone());
    if let Some(last) = store.records().get::<SharedMount>(&mount.id().to_string())? {
        let before = tree(&overply_tree::decode_changes(&store.blobs().read(last.listing)?)?)?;
        let delta = overply_tree::diff(&before, &tree(&files)?)?;
        if delta.is_empty() {
            return Ok(last.layers);
        }
        if last.layers.len() < MAX_LAYERS && last.bytes + file_bytes(&delta) <= 2 * file_bytes(&files) {
            (layers, bytes, changes) = (last.layers, last.bytes, delta);
        }
    }
    // The mount goes on changing, so its layer cannot be written again later: only the blob is kept.
    let built = store.layers().build(
        &changes,
        &Snapshot::default(),
        &*store.snapshots().content()?,
        None,
        Some(compression),
    )?;
    layers.push(Layer { form: LayerForm::Blob(store.layers().encode(&built, compression)?.into()), ..built });
    save(store, mount, layers.clone(), files, bytes + file_bytes(&changes))?;
    Ok(layers)
}

/// Every file is hashed, because tools restore times and keep sizes.
fn list(store: &Store, mount: &Writable) -> Result<Vec<Change>> {
    let (mut files, content) =
        (overply_tree::diff(&Tree::default(), &mount.changes()?.0)?, store.snapshots().content()?);
    files.par_iter_mut().try_for_each(|change| {
        if let Change::Put { entry: Entry { kind: Kind::File(file), .. }, .. } = change {
            file.id = Some(file.hash(&*content).map_err(|error| TreeError::Unreadable(error.into()))?);
        }
        Ok::<_, TreeError>(())
    })?;
    Ok(files)
}

fn save(
    store: &Store,
    mount: &Writable,
    layers: Vec<Layer>,
    mut files: Vec<Change>,
    bytes: u64,
) -> Result<()> {
    // Files in one place would pass for the same, although the mount rewrites them there.
    for change in &mut files {
        if let Change::Put { entry: Entry { kind: Kind::File(file), .. }, .. } = change {
            file.placement = Placement::zeros();
        }
    }
    let listing = store.blobs().add_in_parts(overply_tree::encode_changes(&files))?;
    Ok(store.records().put_later(&mount.id().to_string(), &SharedMount { layers, listing, bytes })?)
}

fn tree(files: &[Change]) -> Result<Tree> {
    let mut tree = Tree::default();
    tree.apply(files)?;
    Ok(tree)
}

fn file_bytes(changes: &[Change]) -> u64 {
    changes.iter().filter_map(Change::entry).map(Entry::size).sum()
}
