//! Filesystems in files, mounted in a namespace of the test's own.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use overply_testkit::{Need, find_program, require, stdout_of};

use crate::sandbox::{Sandbox, can_build};

/// The store is at `disk/store` in the sandbox, and the test mounts something on `disk`.
pub fn with_own_mounts(engine: &str, pool: &str, test: impl FnOnce(&Sandbox) + Send) {
    let programs = ["mkfs.ext4", "mkfs.xfs", "mount"].map(Need::Program);
    if !can_build() || !require(&programs) || !require(&[Need::Path("/dev/loop-control")]) {
        return;
    }
    let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine).with_env("OVERPLY_POOL", pool);
    let store = sandbox.path("disk/store");
    let sandbox = sandbox.with_env("OVERPLY_STORE", store.to_str().unwrap());
    let isolated = || {
        overply_sys::isolation::enter_mount_namespace().unwrap();
        test(&sandbox);
    };
    // Joined by hand, which waits until the thread, and so its namespace, is gone.
    assert!(std::thread::scope(|scope| scope.spawn(isolated).join()).is_ok());
}

/// `kind` is `ext4` or `xfs`.
pub fn format(image: &Path, kind: &str, megabytes: u64) {
    File::create(image).unwrap().set_len(megabytes << 20).unwrap();
    let options: &[&str] = if kind == "ext4" { &["-b", "4096", "-m", "0", "-N", "4096"] } else { &[] };
    stdout_of(
        Command::new(find_program(&format!("mkfs.{kind}")).unwrap()).arg("-q").args(options).arg(image),
    );
}

/// In place of what was mounted there. The loop device clears itself.
pub fn mount(image: &Path, directory: &Path) {
    let _ = rustix::mount::unmount(directory, rustix::mount::UnmountFlags::DETACH);
    fs::create_dir_all(directory).unwrap();
    stdout_of(Command::new("mount").args(["-n", "-o", "loop"]).arg(image).arg(directory));
}
