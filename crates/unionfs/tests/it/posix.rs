//! Behaviour that programs rely on and that pjdfstest does not reach, on files of an earlier layer.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;

use overply_testkit::{Need, require};
use overply_unionfs::Durability;
use rustix::fs::{AtFlags, CWD, FlockOperation, Mode, OFlags, SeekFrom};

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
fn a_listing_shows_each_name_once_while_files_are_replaced_and_added() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("touch $(seq 400)");
    let mount = stack.mount(Durability::Volatile);
    stack.shell("touch $(seq 401 800)");
    let replace = |number: u32| {
        fs::write(stack.root.join("draft"), "new").unwrap();
        fs::rename(stack.root.join("draft"), stack.root.join(number.to_string())).unwrap();
    };
    let mut seen = Vec::new();
    for entry in fs::read_dir(&stack.root).unwrap().take(2000) {
        let number: u32 = entry.unwrap().file_name().to_str().unwrap().parse().unwrap();
        // One that was listed, one that may not have been yet, and a new one.
        [number, number % 800 + 1, number + 800].into_iter().for_each(replace);
        seen.push(number);
    }
    seen.sort_unstable();
    assert_eq!(seen, (1..=800).collect::<Vec<_>>());
    assert_eq!(stack.seal(mount).tree.root().contents.totals().bytes, 1600 * 3);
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
fn record_locks_exclude_another_process() {
    let Some(mut stack) = Stack::new().filter(|_| require(&[Need::Program("sqlite3")])) else { return };
    stack.step("sqlite3 db 'create table t (c)'");
    let _mount = stack.mount(Durability::Volatile);
    let holder = File::options().write(true).open(stack.root.join("db")).unwrap();
    rustix::fs::fcntl_lock(&holder, FlockOperation::LockExclusive).unwrap();
    assert!(stack.shell("sqlite3 db 'select * from t' 2>&1 || true").contains("locked"));
}

#[test]
fn pages_of_a_shared_mapping_reach_the_layer_without_a_sync() {
    const PROGRAM: &str = r#"
        #include <fcntl.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            int file = open("file", O_RDWR);
            char *bytes = mmap(0, 8 << 20, PROT_WRITE, MAP_SHARED, file, 0);
            close(file);
            memset(bytes, 'x', 8 << 20);
        }"#;
    let Some(mut stack) = Stack::new().filter(|_| require(&[Need::Program("gcc")])) else { return };
    fs::write(stack.home.join("fill.c"), PROGRAM).unwrap();
    stack.step("gcc -o fill ../fill.c; echo old >file; truncate -s 8M file");
    stack.step("./fill");
    stack.step("test $(tr -dc x <file | wc -c) = $((8 << 20))");
}

#[test]
fn privileges_go_when_a_file_is_written_or_given_away() {
    let Some(mut stack) = Stack::new().filter(|_| require(&[Need::Program("setcap")])) else { return };
    stack.step(
        "for f in kept written cut given foreign plain idle; do echo text >$f; chmod 6777 $f; done
         for f in kept written cut given foreign; do PATH=$PATH:/sbin setcap cap_net_raw+ep $f; done",
    );
    let outcome = stack.step(
        "echo more >>written; truncate -s 1 cut; chown 7 given; mv kept moved; chown : idle
         setpriv --reuid 9 --regid 9 --clear-groups sh -c 'echo more >>foreign; echo more >>plain'
         test $(stat -c %a foreign) = 777; test $(stat -c %a written) = 6777",
    );
    let kept = [("moved", 0o6777, 1), ("written", 0o6777, 0), ("cut", 0o6777, 0)];
    let lost = ["given", "foreign", "plain", "idle"].map(|path| (path, 0o777, 0));
    for (path, mode, capabilities) in kept.into_iter().chain(lost) {
        let meta = &entry(&outcome.tree, path).unwrap().meta;
        assert_eq!((meta.mode, meta.xattrs.len()), (mode, capabilities), "{path}");
    }
}
