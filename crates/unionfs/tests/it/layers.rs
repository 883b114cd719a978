//! What a finished layer holds, and what it cost.

use std::fs;

use overply_tree::{Cause, LayerId, Placement, TreePath, diff};
use overply_unionfs::{Durability, Outcome, UnionError};
use rustix::mount::UnmountFlags;

use crate::stack::{Stack, entry};

fn effects(outcome: &Outcome) -> Vec<(String, Cause, u64)> {
    outcome
        .effects
        .iter()
        .map(|effect| (effect.path.to_string(), effect.cause.clone(), effect.entries))
        .collect()
}

#[test]
fn moving_changing_owners_and_deleting_copy_no_data() {
    let Some(mut stack) = Stack::new() else { return };
    let before = stack.step(
        "mkdir -p src/deep gone idle; for f in src/deep/a src/b gone/c idle/d e; do seq 9999 >$f; done",
    );
    let after = stack.step("mv src app; chown 5:6 e; rm -r gone; cat idle/d app/deep/a >/dev/null");
    assert_eq!(stack.disk_bytes(2), 0);
    let expected = [
        ("/app".to_owned(), Cause::Moved { from: TreePath::new("src") }, 4),
        ("/e".to_owned(), Cause::MetadataOnly, 1),
        ("/gone".to_owned(), Cause::Deleted { was: TreePath::new("gone") }, 2),
    ];
    assert_eq!(effects(&after), expected);
    let contents =
        |outcome: &Outcome, path| outcome.tree.get(&TreePath::new(path)).unwrap().unwrap().contents.clone();
    assert!(contents(&after, "app").is_shared_with(&contents(&before, "src")));
    assert!(contents(&after, "idle").is_shared_with(&contents(&before, "idle")));
}

#[test]
fn a_write_stores_only_its_own_bytes_in_every_layer() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("head -c 8M /dev/urandom | tee big >../copy");
    let edit = |script| format!("for f in big ../copy; do {script}; done");
    stack.step(&edit("echo tail >>$f"));
    let last = stack.step(&edit("printf middle | dd of=$f bs=1 seek=5000 conv=notrunc status=none"));
    assert!(stack.disk_bytes(2) <= 4096 && stack.disk_bytes(3) <= 4096);
    assert_eq!((&last.effects[0].cause, last.effects[0].bytes), (&Cause::CopiedUp, 6));
    let Placement::Extents(extents) = &entry(&last.tree, "big").unwrap().file().unwrap().placement else {
        panic!("the file was copied");
    };
    assert_eq!(extents.iter().map(|extent| extent.location.layer.0).collect::<Vec<_>>(), [1, 3, 1, 2]);
    stack.step("cmp big ../copy");
}

#[test]
fn opening_for_writing_changes_nothing() {
    let Some(mut stack) = Stack::new() else { return };
    let before = stack.step("echo text >file");
    let after = stack.step(": >>file");
    assert_eq!(diff(&before.tree, &after.tree).unwrap(), []);
    assert_eq!(after.effects, []);
}

#[test]
fn deleted_data_gives_its_space_back() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("for i in 1 2 3 4 5; do head -c 9M /dev/zero >scratch; seq 999 >keep$i; rm scratch; done");
    assert!(stack.disk_bytes(1) < 100_000, "{}", stack.disk_bytes(1));
    stack.step("for i in 1 2 3 4 5; do seq 999 | cmp - keep$i; done");
}

#[test]
fn changing_one_name_of_an_earlier_link_separates_it() {
    let Some(mut stack) = Stack::new() else { return };
    let first = stack.step("mkdir d; echo one >a; ln a b; ln a d/c; echo two >>b; test $(wc -l <a) = 2");
    let link = |outcome: &Outcome, path| entry(&outcome.tree, path).unwrap().link;
    assert!(link(&first, "a").is_some() && link(&first, "a") == link(&first, "d/c"));
    let second = stack.step(
        "test a -ef d/c; test $(stat -c %h b) = 3
         echo three >>a; test $(wc -l <b) = 2; test ! a -ef b; test $(stat -c %h a) = 1
         ln b e; test b -ef e; test ! b -ef d/c",
    );
    assert_eq!((link(&second, "a"), link(&second, "d/c")), (None, link(&first, "a")));
    assert_eq!(link(&second, "b"), link(&second, "e"));
    assert!(link(&second, "b").is_some() && link(&second, "b") != link(&first, "b"));
}

#[test]
fn a_failed_read_fails_the_layer() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("echo text >file");
    fs::remove_dir_all(stack.home.join(LayerId(1).to_string())).unwrap();
    let mount = stack.mount(Durability::Volatile);
    stack.shell("cat file 2>/dev/null || true");
    assert!(matches!(mount.finish(), Err(UnionError::LowerContent(_))));
}

#[test]
fn a_full_disk_is_reported_and_fails_the_layer() {
    let Some(stack) = Stack::new() else { return };
    let directory = &stack.layer.directory;
    rustix::mount::mount("tmpfs", directory, "tmpfs", rustix::mount::MountFlags::empty(), c"size=1m")
        .unwrap();
    let mount = stack.mount(Durability::Volatile);
    let error = fs::write(stack.root.join("big"), vec![1; 2 << 20]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    assert!(mount.finish().unwrap_err().to_string().contains("No space left"));
    rustix::mount::unmount(directory, UnmountFlags::DETACH).unwrap();
}

#[test]
fn a_cut_connection_fails_the_layer() {
    let Some(stack) = Stack::new() else { return };
    let mount = stack.mount(Durability::Volatile);
    let busy = fs::File::create(stack.root.join("file")).unwrap();
    rustix::mount::unmount(&stack.root, UnmountFlags::FORCE).unwrap_err();
    drop(busy);
    assert!(matches!(mount.finish(), Err(UnionError::Stopped)));
}
