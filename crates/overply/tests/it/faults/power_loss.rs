//! Power loss, as copies of the store's disk that are taken while a build writes to it.

use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use overply_testkit::{Random, seeds};

use super::{disk, workload};
use crate::sandbox::{Outcome, Sandbox};

#[test]
fn no_half_written_snapshot_is_served_from_the_pool() {
    disk::with_own_mounts("overlay", "auto", cut_the_power);
}

#[test]
fn no_half_written_snapshot_is_served_without_the_pool() {
    disk::with_own_mounts("overlay", "off", cut_the_power);
}

#[test]
fn no_half_written_snapshot_is_served_by_fuse() {
    disk::with_own_mounts("fuse", "off", cut_the_power);
}

fn cut_the_power(sandbox: &Sandbox) {
    // On XFS a copy is a reflink, which stops all writes for its one moment.
    disk::format(&sandbox.path("shelf.xfs"), "xfs", 8000);
    disk::mount(&sandbox.path("shelf.xfs"), &sandbox.path("shelf"));
    let live = sandbox.path("shelf/live");
    disk::format(&live, "ext4", 1000);
    disk::mount(&live, &sandbox.path("disk"));
    let mut copies: Vec<PathBuf> = Vec::new();
    let mut copy = || {
        let path = sandbox.path(&format!("shelf/{}", copies.len()));
        rustix::fs::ioctl_ficlone(File::create(&path).unwrap(), File::open(&live).unwrap()).unwrap();
        copies.push(path);
    };

    workload::write_edition(sandbox, 1);
    // The pause lets the steps before it be published while the disk is still mounted and written to.
    let mut command = workload::command(sandbox, "RUN sleep 0.5", &sandbox.path("out.tar"));
    let mut build =
        command.args(["-t", "built"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut random = Random(0);
    while build.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(random.below(40)));
        copy();
    }
    Outcome::from(build.wait_with_output().unwrap()).succeeds();
    copy();

    // A build that has ended is on disk.
    disk::mount(&copies.pop().unwrap(), &sandbox.path("disk"));
    assert_eq!(sandbox.run(&["run", "--rm", "built", "cat", "/app/edition"]).succeeds().stdout, "1");
    workload::assert_sound(sandbox);
    for seed in seeds(2).take(copies.len()) {
        let copy = copies.swap_remove(Random(!seed).below(copies.len() as u64) as usize);
        println!("{}", copy.display());
        disk::mount(&copy, &sandbox.path("disk"));
        workload::assert_sound(sandbox);
    }
}
