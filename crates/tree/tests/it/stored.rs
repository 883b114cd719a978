//! Indexes and lists of changes, written and read again.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use overply_testkit::{Random, seeds};
use overply_tree::{
    Change, IndexBytes, IndexSource, LayerId, Tree, TreeError, TreePath, decode_changes, diff,
    encode_changes, read_index, write_index,
};

use crate::history::{edit, entries, file};

#[derive(Default)]
struct Indexes(Mutex<HashMap<LayerId, IndexBytes>>);

impl Indexes {
    fn add(self: &Arc<Self>, layer: u64, bytes: Vec<u8>) -> Result<Tree, TreeError> {
        self.0.lock().unwrap().insert(LayerId(layer), Arc::new(bytes));
        read_index(self.clone(), LayerId(layer))
    }
}

impl IndexSource for Indexes {
    fn index(&self, layer: LayerId) -> io::Result<IndexBytes> {
        self.0.lock().unwrap().get(&layer).cloned().ok_or(io::ErrorKind::NotFound.into())
    }
}

fn index_of(tree: &Tree, changes: impl IntoIterator<Item = Change>, layer: LayerId) -> Vec<u8> {
    let mut bytes = Vec::new();
    let length = write_index(tree, changes, layer, &mut bytes).unwrap();
    assert_eq!(length, bytes.len() as u64);
    bytes
}

#[test]
fn a_large_index_and_a_large_list_read_back() {
    let mut tree = Tree::default();
    for number in 0..20_000 {
        tree.put(&TreePath::new(format!("{}/file-{number}", number / 100)), file(0, number)).unwrap();
    }
    let changes = diff(&Tree::default(), &tree).unwrap();
    assert_eq!(decode_changes(&encode_changes(&changes).flatten().collect::<Vec<_>>()).unwrap(), changes);
    let index = index_of(&Tree::default(), changes.clone(), LayerId(0));
    let stored = Arc::new(Indexes::default()).add(0, index).unwrap();
    assert_eq!(diff(&Tree::default(), &stored).unwrap(), changes);
}

#[test]
fn what_is_stored_reads_back() {
    for seed in seeds(100) {
        let (mut random, mut stored, indexes) = (Random(seed), Tree::default(), Arc::new(Indexes::default()));
        for layer in 0..5 {
            let mut tree = stored.clone();
            edit(&mut tree, &mut random);
            let changes = diff(&stored, &tree).unwrap();
            assert_eq!(
                decode_changes(&encode_changes(&changes).flatten().collect::<Vec<_>>()).unwrap(),
                changes,
                "seed {seed}"
            );
            let index = match random.below(2) {
                0 => index_of(&tree, [], LayerId(layer)),
                _ => index_of(&stored, changes, LayerId(layer)),
            };
            stored = indexes.add(layer, index).unwrap();
            assert_eq!(stored.root().totals(), tree.root().totals(), "seed {seed}");
            assert_eq!(entries(&stored), entries(&tree), "seed {seed}");
            assert_eq!(stored.root().contents.totals().entries, entries(&tree).len() as u64, "seed {seed}");
        }
    }
}

#[test]
fn an_index_holds_only_the_directories_that_changed() {
    let mut tree = Tree::default();
    for number in 0..5000 {
        tree.put(&TreePath::new(format!("large/{number}")), file(0, number)).unwrap();
    }
    let mut tree = Arc::new(Indexes::default()).add(0, index_of(&tree, [], LayerId(0))).unwrap();
    tree.put(&TreePath::new("small/file"), file(1, 1)).unwrap();
    assert!(index_of(&tree, [], LayerId(1)).len() < 200);
}

#[test]
fn a_truncated_list_of_changes_is_refused() {
    let mut tree = Tree::default();
    tree.put(&TreePath::new("a/b"), file(1, 1)).unwrap();
    let bytes: Vec<u8> = encode_changes(&diff(&Tree::default(), &tree).unwrap()).flatten().collect();
    assert!((0..bytes.len()).all(|length| decode_changes(&bytes[..length]).is_err()));
}
