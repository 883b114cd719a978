//! The filesystem of a built image as its tars give it, without unpacking them.
//!
//! A step's snapshot has more than a layer can say: the root's mode, ACLs, fractions of a second, times
//! past `SOURCE_DATE_EPOCH`, and hard links between layers. One more snapshot on top, which holds no
//! data, takes those away.

use std::os::fd::AsFd;

use overply_disk::WriteOptions;
use overply_image::layer::exported_meta;
use overply_tree::{Change, Entry, Tree};

use crate::format::{BYTES_PER_ENTRY, plain_bytes};
use crate::mount::mounter;
use crate::row::SnapshotRow;
use crate::{Engines, Format, Layer, LayerForm, Layers, Result, Snapshot};

/// `built` is what the steps that gave `layers` left. `None` if it has a socket, which no tree knows of.
pub(crate) fn as_exported(store: &Layers, layers: &[Layer], built: Snapshot) -> Result<Option<Snapshot>> {
    let (snapshots, data) = (&store.snapshots, store.snapshots.0.data()?);
    if snapshots.has_sockets(&built)? {
        return Ok(None);
    }
    let mut tree = Tree::new(Tree::default().root().entry.meta.clone(), built.tree().root().contents.clone());
    // A blob, and all beneath it, was unpacked.
    let unpacked = layers.iter().rposition(|layer| matches!(layer.form, LayerForm::Blob(_)));
    for (position, layer) in layers.iter().enumerate().skip(unpacked.map_or(0, |last| last + 1)) {
        let LayerForm::Deferred { changes, clamp_mtime, .. } = layer.form else { continue };
        for change in overply_tree::decode_changes(&store.blobs.read(changes)?)? {
            let (Change::Put { path, entry }, Some(node)) = (&change, built.tree().get(change.path())?)
            else {
                continue;
            };
            let link = entry.link.map(|link| link.within(position as u64));
            tree.put(
                path,
                Entry { meta: exported_meta(&node.entry, clamp_mtime), kind: node.entry.kind.clone(), link },
            )?;
        }
    }
    let changes = overply_tree::diff(built.tree(), &tree)?;
    if changes.is_empty() && tree.root().entry == built.tree().root().entry {
        return Ok(Some(built));
    }

    let engine = Engines(snapshots.0.clone()).decide();
    let (format, pending) =
        (engine.map_or(Format::Packed, |it| mounter(it.engine).format()), snapshots.0.pending_snapshot()?);
    let bytes = match format {
        Format::Packed => 0,
        Format::Redirect => changes.len() as u64 * BYTES_PER_ENTRY,
        Format::Plain => plain_bytes(&changes, &*data.layers),
    };
    if format != Format::Packed {
        let options = WriteOptions {
            keep_owners: true,
            as_metacopy: format == Format::Redirect,
            ..WriteOptions::default()
        };
        let root = overply_disk::open_directory(&pending.files())?;
        overply_disk::write_changes(root.as_fd(), &changes, &*data.layers, options)?;
    }
    let row = SnapshotRow::new(pending.id, built.id(), format, bytes);
    snapshots.finish(pending, row, &tree, []).map(Some)
}
