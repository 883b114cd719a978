//! Outlines: layers without their files' bytes, from which a build learns a tree that it need not mount.
//!
//! An outline is an ordinary tar. A file is empty in it, and has an xattr with its size and, after a space,
//! its content id if that was known. In the tree that it gives, such a file is *hollow*: reading it fails.

use overply_image::Compression;
use overply_tree::{
    Change, ContentId, ContentReader, Entry, FileData, Kind, LayerId, Location, Placement, Tree, TreePath,
};

use crate::{Layer, Layers, Result, Snapshot, StagingFile, staged};

const LEFT_OUT: &[u8] = b"user.overply.content";
/// No snapshot has this id.
const NOWHERE: LayerId = LayerId(0);
/// These keep their bytes, because `--chown` and USER look names up in them.
pub const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];

/// One more layer of a tree.
#[derive(Clone, Copy)]
pub enum TreeLayer<'a> {
    Whole(&'a Layer),
    Outline(&'a Layer),
}

impl Layers {
    /// The outline of the layer with `changes`, whose files lie in `snapshot` or beneath it.
    pub fn build_outline(
        &self,
        mut changes: Vec<Change>,
        snapshot: &Snapshot,
        reader: &dyn ContentReader,
        compression: Compression,
    ) -> Result<Layer> {
        let accounts = ACCOUNT_FILES.map(TreePath::new);
        for change in &mut changes {
            let Change::Put { path, entry: Entry { meta, kind: Kind::File(file), .. } } = change else {
                continue;
            };
            meta.xattrs.remove(LEFT_OUT);
            if file.size > 0 && !accounts.contains(path) {
                let id = file.id.map(|id| hex::encode(id.0)).unwrap_or_default();
                meta.xattrs.insert(LEFT_OUT.into(), format!("{} {id}", file.size).into());
                *file = FileData { size: 0, placement: Placement::zeros(), id: None };
            }
        }
        self.build(&changes, snapshot, reader, None, Some(compression))
    }

    /// The tree after each of `layers`, on top of `base`. Their files are in the staging files.
    pub fn read_trees(&self, base: &Tree, layers: &[TreeLayer<'_>]) -> Result<Vec<(Tree, StagingFile)>> {
        let blobs = layers.iter().map(|&(TreeLayer::Whole(layer) | TreeLayer::Outline(layer))| layer);
        staged::with_staged(self, &Vec::from_iter(blobs), |incoming| {
            let (mut trees, mut tree) = (Vec::new(), base.clone());
            for layer in layers {
                let mut staged = incoming.take()?;
                if let TreeLayer::Outline(_) = layer {
                    let scope = crate::id::fresh_id()?;
                    staged.archive.entries_mut().for_each(|(path, entry)| make_hollow(path, entry, scope));
                }
                tree = staged.applied_to(&tree)?;
                trees.push((tree.clone(), staged.file));
            }
            Ok(trees)
        })?
    }
}

/// `scope` keeps the file's placement apart from that of a file with its path in another outline.
fn make_hollow(path: &TreePath, entry: &mut Entry, scope: u64) {
    let (Some(left_out), Kind::File(file)) = (entry.meta.xattrs.remove(LEFT_OUT), &mut entry.kind) else {
        return;
    };
    let text = String::from_utf8_lossy(&left_out);
    let ((size, hex_id), mut id) = (text.split_once(' ').unwrap_or_default(), ContentId([0; 32]));
    *file = FileData {
        size: size.parse().unwrap_or(1),
        placement: Placement::Whole(Location { layer: NOWHERE, path: path.clone(), offset: scope >> 1 }),
        id: hex::decode_to_slice(hex_id, &mut id.0).ok().map(|()| id),
    };
}

pub fn is_hollow(entry: &Entry) -> bool {
    entry.file().is_some_and(|file| matches!(&file.placement, Placement::Whole(at) if at.layer == NOWHERE))
}
