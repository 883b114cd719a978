//! Kept, pruned and squashed layers.

use std::collections::{BTreeMap, HashMap, HashSet};

use overply_testkit::{Random, seeds};
use overply_tree::{Change, Entry, PRUNE_THRESHOLD_BYTES, Pruner, Tree, TreePath, diff, squash};

use crate::history::{edit, entries, file};

/// Each path's entry, and the first name of its inode.
type Unpacked = BTreeMap<TreePath, (Entry, TreePath)>;

/// The rules of the OCI layer format on a flat map, with those that [`Change`] adds.
fn unpack(layers: &[Vec<Change>]) -> Unpacked {
    let mut files: BTreeMap<TreePath, (Entry, usize)> = BTreeMap::new();
    for (position, layer) in layers.iter().enumerate() {
        let (mut seen, mut open) = (HashSet::new(), vec![(TreePath::root(), false)]);
        for change in layer {
            let (path, is_directory) = (change.path(), change.entry().is_some_and(Entry::is_directory));
            assert!(seen.insert(path), "{path} occurs twice");
            open.truncate(path.components().count());
            let (parent, has_puts) = open.last_mut().unwrap();
            assert_eq!(Some(&*parent), path.parent().as_ref(), "{path} does not follow its parent");
            assert!(change.entry().is_some() || !*has_puts, "{path} is deleted too late");
            *has_puts = change.entry().is_some();
            if is_directory {
                open.push((path.clone(), false));
            } else {
                files.retain(|other, _| !other.starts_with(path));
            }
            files.extend(change.entry().map(|entry| (path.clone(), (entry.clone(), position))));
        }
    }
    let mut first_names = HashMap::new();
    let name_inode = |(path, (mut entry, layer)): (TreePath, (Entry, usize))| {
        let first =
            entry.link.take().map(|link| first_names.entry((layer, link)).or_insert(path.clone()).clone());
        (path.clone(), (entry, first.unwrap_or(path)))
    };
    files.into_iter().map(name_inode).collect()
}

/// The pruned layers that lead from each of `trees` to the next.
fn pruned(trees: &[Tree], threshold: u64) -> Vec<Vec<Change>> {
    let steps: Vec<_> = trees.windows(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect();
    let pruner = Pruner::new(&steps, threshold).unwrap();
    let layers = steps.iter().map(|(before, after)| diff(before, after).unwrap());
    layers.enumerate().map(|(position, layer)| pruner.prune(position, layer).unwrap()).collect()
}

#[test]
fn all_three_forms_give_the_same_tree() {
    for seed in seeds(500) {
        let (mut random, mut tree) = (Random(seed), Tree::default());
        let (mut kept, mut below) = (Vec::new(), Vec::new());
        for _ in 0..2 + random.below(6) {
            below.push(tree.clone());
            edit(&mut tree, &mut random);
            kept.push(diff(below.last().unwrap(), &tree).unwrap());
        }
        let expected = unpack(&kept);
        let unlinked = entries(&tree).into_iter().map(|(path, entry)| (path, Entry { link: None, ..entry }));
        assert!(
            unlinked.eq(expected.iter().map(|(path, (entry, _))| (path.clone(), entry.clone()))),
            "seed {seed}"
        );

        let squashed = [kept[0].clone(), squash(&below[1], kept[1..].to_vec()).unwrap()];
        assert_eq!(unpack(&squashed), expected, "squashed, seed {seed}");
        below.push(tree);
        let own = pruned(&below[1..], 0);
        let files: Vec<_> = own
            .iter()
            .flatten()
            .filter(|change| change.entry().is_some_and(|entry| !entry.is_directory()))
            .map(Change::path)
            .collect();
        assert_eq!(
            files.len(),
            files.iter().collect::<HashSet<_>>().len(),
            "a file is there twice, seed {seed}"
        );
        assert!(files.iter().all(|path| expected.contains_key(path)), "a deleted file is there, seed {seed}");
        assert_eq!(unpack(&[&kept[..1], &own[..]].concat()), expected, "pruned, seed {seed}");
    }
}

#[test]
fn a_layer_with_little_dead_weight_is_left_alone() {
    let is_pruned = |dead: u64, live: u64| {
        let mut last = Tree::default();
        last.put(&TreePath::new("live"), file(1, live)).unwrap();
        let mut between = last.clone();
        between.put(&TreePath::new("dead"), file(2, dead)).unwrap();
        pruned(&[Tree::default(), between, last], PRUNE_THRESHOLD_BYTES)[0].len() == 1
    };
    assert!(is_pruned(2 << 20, 10 << 20));
    assert!(!is_pruned(500 << 10, 1));
    assert!(!is_pruned(2 << 20, 100 << 20));
}
