//! Behaviour that programs rely on and that pjdfstest does not reach, on files of an earlier layer.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;

use overply_testkit::{Need, require};
use overply_unionfs::Durability;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, SeekFrom};

use crate::stack::{Stack, entry};

#[test]
fn an_open_file_sees_later_writes_and_outlives_its_name() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("printf old >file");
    let mount = stack.mount(Durability::Volatile);
    let mut reader = File::open(stack.root.join("file")).unwrap();
    reader.read_exact_at(&mut [0; 3], 0).unwrap();
    stack.shell("exec 3>>file; printf ' new' >&3; rm file; printf er >&3");
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert_eq!(text, "old newer");
    assert!(entry(&stack.seal(mount).tree, "file").is_none());
}

#[test]
fn a_listing_survives_changes_made_while_it_is_read() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("touch $(seq 700)");
    let _mount = stack.mount(Durability::Volatile);
    stack.shell("touch $(seq 701 1400)");
    let removed =
        fs::read_dir(&stack.root).unwrap().map(|entry| fs::remove_file(entry.unwrap().path()).unwrap());
    assert_eq!(removed.count(), 1400);
    assert_eq!(stack.shell("ls -a | xargs"), ". ..");
}

#[test]
fn inode_numbers_survive_changes_moves_and_remounts() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("mkdir d; echo text >d/file");
    let mount = stack.mount(Durability::Durable);
    let before = stack.shell("stat -c %i d d/file; echo more >>d/file; chmod 600 d/file; mv d e");
    drop(mount);
    let _mount = stack.mount(Durability::Durable);
    assert_eq!(stack.shell("stat -c %i e e/file"), before);
}

#[test]
fn holes_stay_holes() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("truncate -s 1T sparse; printf x | dd of=sparse bs=1M seek=1 conv=notrunc status=none");
    let _mount = stack.mount(Durability::Volatile);
    let file = File::open(stack.root.join("sparse")).unwrap();
    assert_eq!(rustix::fs::seek(&file, SeekFrom::Data(0)), Ok(1 << 20));
    assert_eq!(rustix::fs::seek(&file, SeekFrom::Hole(1 << 20)), Ok((1 << 20) + 1));
    assert_eq!(rustix::fs::seek(&file, SeekFrom::Data(2 << 20)), Err(rustix::io::Errno::NXIO));
    assert_eq!(stack.shell("stat -c %b sparse"), "8");
}

#[test]
fn a_temporary_file_can_be_given_a_name() {
    let Some(mut stack) = Stack::new() else { return };
    let mount = stack.mount(Durability::Volatile);
    let file = File::from(rustix::fs::open(&stack.root, OFlags::TMPFILE | OFlags::RDWR, Mode::RUSR).unwrap());
    file.write_all_at(b"text", 0).unwrap();
    rustix::fs::linkat(&file, "", CWD, stack.root.join("named"), AtFlags::EMPTY_PATH).unwrap();
    assert_eq!(
        entry(&stack.seal(mount).tree, "named").map(|entry| (entry.size(), entry.link)),
        Some((4, None))
    );
}

#[test]
fn locks_exclude_each_other() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("touch lock");
    let _mount = stack.mount(Durability::Volatile);
    let holder = File::open(stack.root.join("lock")).unwrap();
    holder.lock().unwrap();
    assert_eq!(stack.shell("flock -n lock true || echo busy"), "busy");
}

#[test]
fn privileges_go_when_a_file_is_written_or_given_away() {
    let Some(mut stack) = Stack::new().filter(|_| require(&[Need::Program("setcap")])) else { return };
    stack.step(
        "for f in kept written given foreign; do echo text >$f; chmod 6777 $f; done
         for f in kept written given; do PATH=$PATH:/sbin setcap cap_net_raw+ep $f; done",
    );
    let outcome = stack.step(
        "echo more >>written; chown 7 given; mv kept moved
         setpriv --reuid 9 --regid 9 --clear-groups sh -c 'echo more >>foreign'
         test $(stat -c %a foreign) = 777",
    );
    let meta = |path| &entry(&outcome.tree, path).unwrap().meta;
    assert_eq!(["moved", "written", "given"].map(|path| meta(path).xattrs.len()), [1, 0, 0]);
    assert_eq!(["moved", "given", "foreign"].map(|path| meta(path).mode), [0o6777, 0o777, 0o777]);
}
