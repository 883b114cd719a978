//! Kept, folded and squashed layers.

use std::collections::{BTreeMap, HashMap, HashSet};

use overply_testkit::{Random, seeds};
use overply_tree::{
    Change, Entry, FOLD_THRESHOLD_BYTES, Folder, Meta, Node, Tree, TreePath, diff, squash, waypoints,
};

use crate::history::{Numbered, edit, entries, file, owned_by};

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

/// The folded layers that lead from each of `trees` to the next.
fn folded(trees: &[Tree], threshold: u64) -> Vec<Vec<Change>> {
    let mut folder = Folder::new(&Numbered, threshold, None);
    trees.windows(2).for_each(|pair| folder.add(&pair[0], &pair[1], |_| {}).unwrap());
    let check = |((layer, is_folded), pair): ((Vec<Change>, bool), &[Tree])| {
        assert!(is_folded || layer == diff(&pair[0], &pair[1]).unwrap());
        layer
    };
    folder.finish().into_iter().zip(trees.windows(2)).map(check).collect()
}

#[test]
fn all_three_forms_give_the_same_tree() {
    for seed in seeds(1500) {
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
        let own = folded(&below[1..], 0);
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
        for own in [folded(&below[1..], 4000), own] {
            assert_eq!(unpack(&[&kept[..1], &own[..]].concat()), expected, "folded, seed {seed}");
        }
    }
}

const LARGE: u64 = 600 << 10;

/// Each step's tree, after the empty one.
fn history(steps: &[&dyn Fn(&mut Tree)]) -> Vec<Tree> {
    let mut trees = vec![Tree::default()];
    for step in steps {
        let mut tree = trees.last().unwrap().clone();
        step(&mut tree);
        trees.push(tree);
    }
    trees
}

fn put(tree: &mut Tree, files: &[(&str, u64, u64)]) {
    files.iter().for_each(|&(path, id, size)| tree.put(&TreePath::new(path), file(id, size)).unwrap());
}

fn remove(tree: &mut Tree, path: &str) -> Node {
    Node::clone(&tree.remove(&TreePath::new(path)).unwrap().unwrap())
}

/// Moves an entry of the root, and gives it to `uid`.
fn move_and_chown(tree: &mut Tree, from: &str, to: &str, uid: u32) {
    let node = Node { name: to.as_bytes().into(), ..remove(tree, from) };
    tree.make_directories(&TreePath::root(), &Meta::default())
        .unwrap()
        .contents
        .insert(owned_by(&node, uid))
        .unwrap();
}

/// The files of each layer, with their owners.
fn files(layers: &[Vec<Change>]) -> Vec<String> {
    let name = |change: &Change| {
        change.entry()?.file().map(|_| format!("{}:{}", change.path(), change.entry().unwrap().meta.uid))
    };
    layers.iter().map(|layer| Vec::from_iter(layer.iter().filter_map(name)).join(" ")).collect()
}

fn dependencies(tree: &mut Tree) {
    put(tree, &[("app/lib/a", 1, LARGE), ("app/lib/b", 2, LARGE), ("app/note", 3, 10)]);
}

#[test]
fn a_large_layer_is_the_same_whatever_the_source_before_a_move_and_a_chown() {
    let build = |source| {
        let steps: [&dyn Fn(&mut Tree); 4] = [
            &dependencies,
            &|tree| put(tree, &[("app/main", source, 10)]),
            &|tree| move_and_chown(tree, "app", "srv", 0),
            &|tree| move_and_chown(tree, "srv", "srv", 7),
        ];
        folded(&history(&steps), FOLD_THRESHOLD_BYTES)
    };
    assert_eq!(
        files(&build(4)),
        ["/srv/lib/a:7 /srv/lib/b:7 /srv/note:7", "/app/main:0", "/srv/main:0", "/srv/main:7"]
    );
    assert_eq!(build(4)[0], build(5)[0]);
}

#[test]
fn a_move_that_copied_the_bytes_folds_alike() {
    let copy = |tree: &mut Tree| {
        remove(tree, "app");
        put(tree, &[("srv/a", 1 | 1 << 32, LARGE), ("srv/b", 2 | 1 << 32, LARGE), ("srv/other", 9, LARGE)]);
    };
    assert_eq!(
        files(&folded(&history(&[&dependencies, &copy]), FOLD_THRESHOLD_BYTES)),
        ["/srv/a:0 /srv/b:0", "/srv/other:0"]
    );
}

#[test]
fn a_small_change_stays_in_its_own_layer_even_beside_a_large_one() {
    let first_layer = |removed: &[&str]| {
        let removal = |tree: &mut Tree| removed.iter().for_each(|path| drop(remove(tree, path)));
        let keep = |tree: &mut Tree| put(tree, &[("app/kept", 4, 1)]);
        let both = |tree: &mut Tree| {
            dependencies(tree);
            keep(tree);
        };
        files(&folded(&history(&[&both, &removal]), FOLD_THRESHOLD_BYTES)).remove(0)
    };
    assert_eq!(first_layer(&["app/lib/a", "app/note"]), "/app/kept:0 /app/lib/a:0 /app/lib/b:0 /app/note:0");
    assert_eq!(first_layer(&["app/lib"]), "/app/kept:0 /app/note:0");
    assert_eq!(first_layer(&["app/lib", "app/note"]), "/app/kept:0 /app/note:0");
    assert_eq!(first_layer(&["app"]), "");
}

#[test]
fn nothing_folds_under_a_later_whiteout() {
    let steps: [&dyn Fn(&mut Tree); 4] = [
        &|tree| put(tree, &[("srv/old", 9, 1)]),
        &dependencies,
        &|tree| drop(remove(tree, "srv")),
        &|tree| move_and_chown(tree, "app", "srv", 0),
    ];
    let layers = folded(&history(&steps), FOLD_THRESHOLD_BYTES);
    assert_eq!(files(&layers), ["/srv/old:0", "", "", "/srv/lib/a:0 /srv/lib/b:0 /srv/note:0"]);
}

#[test]
fn a_time_that_moves_on_stays_out_of_the_large_layer() {
    let touch = |tree: &mut Tree| {
        move_and_chown(tree, "app", "app", 7);
        let mut note = remove(tree, "app/note").entry;
        note.meta.mtime.seconds += 1;
        tree.put(&TreePath::new("app/note"), note).unwrap();
    };
    let layers = folded(&history(&[&dependencies, &touch]), FOLD_THRESHOLD_BYTES);
    assert_eq!(files(&layers), ["/app/lib/a:7 /app/lib/b:7", "/app/note:7"]);
}

#[test]
fn the_parts_of_a_change_add_up_to_it_and_keep_hard_links_together() {
    let mut parts = 0;
    for seed in seeds(200) {
        let (mut random, mut before) = (Random(seed), Tree::default());
        (0..3).for_each(|_| edit(&mut before, &mut random));
        let mut target = before.clone();
        (0..5).for_each(|_| edit(&mut target, &mut random));
        let trees = waypoints(&before, target.clone(), 2).unwrap();
        let (mut reached, mut applied) = (&before, before.clone());
        for (number, tree) in (1..).zip(&trees) {
            let changes = diff(reached, tree).unwrap();
            let has_links = changes.iter().filter_map(Change::entry).any(|entry| entry.link.is_some());
            assert!(!has_links || number == trees.len(), "seed {seed}");
            applied.apply(&changes).unwrap();
            (reached, parts) = (tree, parts + 1);
        }
        assert_eq!(entries(&applied), entries(&target), "seed {seed}");
    }
    assert!(parts > 400, "{parts}");
}
