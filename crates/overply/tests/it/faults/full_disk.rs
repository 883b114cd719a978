//! A disk that fills up, and getting its space back.

use std::fs::{self, File};

use rustix::fs::FallocateFlags;

use super::{disk, workload};
use crate::sandbox::Sandbox;

const ROOM: u64 = 12 << 20;

#[test]
fn the_pool_survives_a_full_disk() {
    disk::with_own_mounts("overlay", "auto", fill_up);
}

#[test]
fn a_store_without_the_pool_survives_a_full_disk() {
    disk::with_own_mounts("fuse", "off", fill_up);
}

#[test]
fn space_is_freed_on_a_full_disk_with_the_pool() {
    disk::with_own_mounts("overlay", "auto", free_space);
}

#[test]
fn space_is_freed_on_a_full_disk_without_the_pool() {
    disk::with_own_mounts("overlay", "off", free_space);
}

#[test]
fn space_is_freed_with_no_free_inodes() {
    for pool in ["auto", "off"] {
        disk::with_own_mounts("overlay", pool, |sandbox| {
            free_space_after(sandbox, "cd ../disk; while true > filler.$$.$((n += 1)); do :; done");
        });
    }
}

fn free_space(sandbox: &Sandbox) {
    let allocate = "while fallocate -l $size $(mktemp ../disk/filler.XXXXXX); do :; done";
    free_space_after(sandbox, &format!("for size in 10M 1M 64K 4K; do sync -f ../disk; {allocate}; done"));
}

fn free_space_after(sandbox: &Sandbox, filling: &str) {
    disk::format(&sandbox.path("disk.ext4"), "ext4", 400);
    disk::mount(&sandbox.path("disk.ext4"), &sandbox.path("disk"));
    let run = |words: &str| sandbox.run(&words.split(' ').collect::<Vec<_>>());
    sandbox.build("FROM base\nRUN head -c 4m /dev/urandom > /large", &["-t", "app"]).succeeds();
    run("run --name old -v data:/data app cp /large /copy").succeeds();
    // What one command frees is taken again before the next.
    let fill = || sandbox.shell(filling);
    fill();
    run("volume create more").fails_with(&["space left"]);
    for words in ["ps -a", "rm old", "volume rm data", "rmi app", "prune -f"] {
        fill();
        run(words).succeeds();
    }
    let space = run("df --json").succeeds().json();
    for kind in ["images", "containers", "volumes", "cache"] {
        assert_eq!(space[kind]["bytes"], 0, "{space}");
    }

    sandbox.shell("find ../disk -maxdepth 1 -name 'filler.*' -delete");
    workload::write_edition(sandbox, 1);
    workload::assert_sound(sandbox);
    assert_eq!(sandbox.path("disk/store/reserve").metadata().unwrap().len(), 8 << 20);
}

fn fill_up(sandbox: &Sandbox) {
    disk::format(&sandbox.path("disk.ext4"), "ext4", 600);
    disk::mount(&sandbox.path("disk.ext4"), &sandbox.path("disk"));
    sandbox.build("FROM base\nRUN echo whole > /file", &["-t", "earlier"]).succeeds();
    let ballast = sandbox.path("disk/ballast");
    let leave = |room: u64| {
        let file = File::create(&ballast).unwrap();
        rustix::fs::syncfs(&file).unwrap();
        let free = rustix::fs::fstatvfs(&file).map(|disk| disk.f_bavail * disk.f_frsize).unwrap();
        let filled = rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, free - room);
        assert!(filled.is_ok() || room == 0);
    };

    leave(ROOM);
    let large = sandbox.write("large", vec![b'x'; 2 * ROOM as usize]);
    sandbox.build("FROM base\nCOPY large /", &[]).fails_with(&["No space left", "hint:"]);
    fs::remove_file(large).unwrap();
    let endless = "FROM base\nRUN dd if=/dev/urandom of=/large bs=1M count=100";
    sandbox.build(endless, &[]).fails_with(&["No space left"]);
    sandbox.run(&["check"]).succeeds();

    leave(0);
    workload::write_edition(sandbox, 1);
    sandbox.build("FROM base\nCOPY . /src", &["-t", "earlier"]).fails_with(&["error:"]);

    fs::remove_file(&ballast).unwrap();
    assert_eq!(sandbox.run(&["run", "--rm", "earlier", "cat", "/file"]).succeeds().stdout, "whole\n");
    workload::assert_sound(sandbox);
}
