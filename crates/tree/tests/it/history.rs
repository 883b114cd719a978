//! Trees that follow from each other by random edits.

use std::collections::BTreeMap;
use std::sync::Arc;

use overply_testkit::Random;
use overply_tree::{
    ContentReader, Directory, Entry, FileData, Kind, LayerId, LinkId, Location, Meta, Node, Placement, Tree,
    TreeError, TreePath,
};

pub fn file(id: u64, size: u64) -> Entry {
    let placement = Placement::Whole(Location { layer: LayerId(id), path: TreePath::new("data"), offset: 0 });
    Entry::new(Meta::with_mode(0o644), Kind::File(FileData { size, placement, id: None }))
}

/// An edit that needs a directory where there is a file fails, and changes nothing that matters.
pub fn edit(tree: &mut Tree, random: &mut Random) {
    for _ in 0..random.below(25) {
        let _ = edit_once(tree, random);
    }
}

fn edit_once(tree: &mut Tree, random: &mut Random) -> Result<(), TreeError> {
    let (path, other) = (TreePath::new(random.path()), TreePath::new(random.path()));
    let id = random.below(1 << 30);
    match (random.below(10), tree.get(&path)?.cloned()) {
        (0, _) => tree.remove(&path).map(drop),
        (1, _) => tree.put(&path, Entry::directory(Meta::with_mode(0o700 + id as u32 % 8))),
        (2, _) => tree.put(&path, Entry::new(Meta::with_mode(0o777), Kind::Symlink(other.as_bytes().into()))),
        (3 | 4, Some(node)) if !node.entry.is_directory() => {
            let linked = Entry { link: Some(LinkId(id)), ..node.entry.clone() };
            tree.put(&path, linked.clone())?;
            tree.put(&other, linked)
        }
        (3 | 4, Some(node)) => {
            tree.remove(&path)?;
            let parent = tree.make_directories(&other.parent().unwrap(), &Meta::with_mode(0o755))?;
            parent.contents.insert(Arc::new(Node { name: other.name().into(), ..Node::clone(&node) }))
        }
        (5, Some(node)) => tree
            .make_directories(&path.parent().unwrap(), &Meta::default())?
            .contents
            .insert(owned_by(&node, id as u32)),
        _ => tree.put(&path, file(id, id % 3000)),
    }
}

/// As after `chown -R`.
pub fn owned_by(node: &Node, uid: u32) -> Arc<Node> {
    let children = node.contents.children().unwrap().iter().map(|child| owned_by(child, uid));
    let mut node = Node { contents: Directory::new(children.collect()), ..node.clone() };
    node.entry.meta.uid = uid;
    Arc::new(node)
}

/// A file's bytes repeat the number that [`file`] was given, whatever lies above its lowest 32 bits.
pub struct Numbered;

impl ContentReader for Numbered {
    fn read_at(&self, file: &FileData, _: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        let Placement::Whole(location) = &file.placement else { panic!("not from `file`") };
        let number = (location.layer.0 as u32).to_le_bytes();
        buffer.iter_mut().zip(number.iter().cycle()).for_each(|(byte, value)| *byte = *value);
        Ok(())
    }
}

pub fn entries(tree: &Tree) -> BTreeMap<TreePath, Entry> {
    let mut entries = BTreeMap::new();
    let mut pending = vec![(TreePath::root(), tree.root())];
    while let Some((directory, node)) = pending.pop() {
        for child in node.contents.children().unwrap() {
            entries.insert(directory.join(&child.name), child.entry.clone());
            pending.push((directory.join(&child.name), child));
        }
    }
    entries
}
