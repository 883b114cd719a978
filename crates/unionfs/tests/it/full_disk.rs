//! Durable layers on a disk that fills up.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::process::Command;

use overply_testkit::{Need, require, stdout_of};
use overply_unionfs::Durability;

use crate::stack::Stack;

/// Runs `script` outside the mount, with the layer's directory in `$layer`.
fn on_host(stack: &Stack, script: &str) {
    stdout_of(
        Command::new("sh")
            .args(["-euc", script])
            .env("layer", &stack.layer.directory)
            .current_dir(&stack.home),
    );
}

#[test]
fn a_full_layer_can_be_read_and_emptied() {
    let Some(stack) = Stack::new() else { return };
    on_host(&stack, "mount -t tmpfs -o size=2m small $layer");
    let mount = stack.mount(Durability::Durable);
    stack.shell("seq 999 >kept; ! cat /dev/zero 2>/dev/null >big");
    let refusal = (0..).find_map(|number| fs::create_dir(stack.root.join(format!("d{number}"))).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::StorageFull);
    stack.shell("ls >/dev/null; seq 999 | cmp - kept; rm big; stat -f . >/dev/null");
    // The kernel lets go of a removed file a moment later.
    stack.shell("sync .; seq 9999 >new; sync new");
    drop(mount);
    let mount = stack.mount(Durability::Durable);
    stack.shell("seq 9999 | cmp - new; test ! -e big");
    drop(mount);
    on_host(&stack, "umount -l $layer");
}

#[test]
fn reads_go_on_while_the_journal_cannot_be_written() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("mkdir d; seq 999 >d/kept");
    on_host(&stack, "mount -t tmpfs -o size=64k small $layer");
    let mount = stack.mount(Durability::Volatile);
    stack.shell("while mkdir new$((i = ${i:-0} + 1)) 2>/dev/null; do :; done; test ! -e new$i; seq 999 | cmp - d/kept");
    assert!(mount.finish().unwrap_err().to_string().contains("No space left"));
    on_host(&stack, "umount -l $layer");
}

/// As in the pool, writes succeed at first and fail on their way to the disk.
#[test]
fn what_is_synced_after_lost_writes_stays() {
    let needs = [Need::Program("mkfs.xfs"), Need::Path("/dev/loop-control")];
    let Some(stack) = Stack::new().filter(|_| require(&needs)) else { return };
    on_host(
        &stack,
        "mkdir host; mount -t tmpfs -o size=100m host host; truncate -s 400M host/disk
         mkfs.xfs -q host/disk; mount -o loop host/disk $layer",
    );
    let mount = stack.mount(Durability::Durable);
    stack.shell("seq 99999 >before; sync before");
    on_host(&stack, "! cat /dev/zero 2>/dev/null >host/filler");
    stack.shell("seq 99999 | tee lost >also-lost; touch $(seq 300)");
    let fsync = |name| File::open(stack.root.join(name)).unwrap().sync_all();
    fsync("lost").unwrap_err();
    on_host(&stack, "rm host/filler");
    // Each file hears of its own loss, and no other file does.
    fsync("before").unwrap();
    fsync("also-lost").unwrap_err();
    stack.shell("seq 99999 >after; rm lost; sync after");
    drop(mount);
    // A copy holds what has reached the disk, and nothing of the host's cache.
    on_host(&stack, "cp host/disk copy; umount -l $layer; mount -o loop,nouuid copy $layer");
    let mount = stack.mount(Durability::Durable);
    stack.shell("for f in before after; do seq 99999 | cmp - $f; done; test -e 300");
    drop(mount);
    on_host(&stack, "umount -l $layer host");
}
