//! A disk that fills up during a build.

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
