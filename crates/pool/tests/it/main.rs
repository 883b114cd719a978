//! Real pools, each on a small ext4 filesystem in a mount namespace of the test's own.
#![cfg(test)]

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use overply_pool::{Error, Mounted, Pool, Unavailable, has_reflink};
use overply_sys::loop_device::LoopDevice;
use overply_testkit::{Need, require, stdout_of};
use rustix::mount::UnmountFlags;

const MIB: u64 = 1 << 20;

struct Host {
    dir: tempfile::TempDir,
    pool: Pool,
}

impl Host {
    fn new(mebibytes: u64) -> Option<Self> {
        let programs = [Need::Program("mkfs.xfs"), Need::Program("mkfs.ext4")];
        if !require(&[Need::Root, Need::Path("/dev/loop-control")]) || !require(&programs) {
            return None;
        }
        overply_sys::isolation::enter_mount_namespace().unwrap();
        let dir = tempfile::tempdir().unwrap();
        let (disk, host) = (dir.path().join("disk"), dir.path().join("host"));
        File::create(&disk).unwrap().set_len(mebibytes * MIB).unwrap();
        fs::create_dir(&host).unwrap();
        stdout_of(Command::new("mkfs.ext4").args(["-q", "-m0", "-b4096"]).arg(&disk));
        stdout_of(Command::new("mount").arg("-oloop").arg(&disk).arg(&host));
        Some(Self { pool: Pool::new(host.join("pool.xfs")), dir })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn mount(&self, name: &str) -> Mounted {
        fs::create_dir_all(self.path(name)).unwrap();
        self.pool.create().unwrap();
        self.pool.mount(&self.path(name)).unwrap()
    }

    fn unmount(&self, name: &str, mounted: Mounted) {
        drop(mounted);
        rustix::mount::unmount(self.path(name), UnmountFlags::DETACH).unwrap();
    }

    /// Another test's new mount namespace or child process may hold the pool for a moment.
    fn wait_until_detached(&self) {
        let image = File::open(self.path("host/pool.xfs")).unwrap();
        let detached = (0..3000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            LoopDevice::find(&image).unwrap().is_none()
        });
        assert!(detached, "the loop device stayed attached");
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for entry in fs::read_dir(self.dir.path()).unwrap() {
            let _ = rustix::mount::unmount(entry.unwrap().path(), UnmountFlags::DETACH);
        }
    }
}

fn write(path: &Path, mebibytes: u64) -> std::io::Result<()> {
    let mut file = File::create(path)?;
    (0..mebibytes).try_for_each(|_| file.write_all(&[7; MIB as usize]))
}

#[test]
fn mounts_share_one_device_that_detaches_itself() {
    let Some(host) = Host::new(400) else { return };
    let (first, second) = (host.mount("a"), host.mount("b"));
    assert!(has_reflink(&host.path("a")) && !has_reflink(&host.path("host")));
    fs::write(host.path("a/file"), "shared").unwrap();
    assert_eq!(fs::read_to_string(host.path("b/file")).unwrap(), "shared");
    host.unmount("a", first);
    host.unmount("b", second);
    host.wait_until_detached();
}

#[test]
fn racing_users_lose_nothing() {
    let Some(host) = Host::new(400) else { return };
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            let host = &host;
            scope.spawn(move || {
                for round in 0..8 {
                    let mounted = host.mount(name);
                    fs::write(host.path(&format!("{name}/{name}{round}")), name).unwrap();
                    host.unmount(name, mounted);
                }
            });
        }
    });
    let _mounted = host.mount("a");
    assert_eq!(fs::read_dir(host.path("a")).unwrap().count(), 32);
}

#[test]
fn freed_space_returns_to_the_host() {
    let Some(host) = Host::new(400) else { return };
    let mounted = host.mount("a");
    let empty = host.pool.disk_usage().unwrap();
    write(&host.path("a/big"), 32).unwrap();
    mounted.trim().unwrap();
    assert!(host.pool.disk_usage().unwrap() >= empty + 31 * MIB);
    fs::remove_file(host.path("a/big")).unwrap();
    host.unmount("a", mounted);
    host.wait_until_detached();
    assert!(host.pool.disk_usage().unwrap() < empty + MIB);
}

#[test]
fn a_writer_is_stopped_before_the_host_is_full() {
    let Some(host) = Host::new(320) else { return };
    let mounted = host.mount("a");
    assert_eq!(write(&host.path("a/big"), 320).unwrap_err().kind(), ErrorKind::StorageFull);
    mounted.watch().unwrap().sync().unwrap();
    write(&host.path("host/database"), 16).unwrap();
    fs::remove_file(host.path("a/big")).unwrap();
}

#[test]
fn a_host_filled_by_others_gives_a_clear_error_and_loses_nothing() {
    let Some(host) = Host::new(320) else { return };
    let mounted = host.mount("a");
    let watch = mounted.watch().unwrap();
    write(&host.path("a/kept"), 4).unwrap();
    watch.sync().unwrap();
    assert_eq!(write(&host.path("host/filler"), 320).unwrap_err().kind(), ErrorKind::StorageFull);
    let _ = write(&host.path("a/lost"), 32);
    for index in 0..500 {
        let _ = fs::create_dir(host.path(&format!("a/{index}")));
    }
    assert!(matches!(watch.sync(), Err(Error::HostFull(_))));
    assert!(matches!(watch.sync(), Err(Error::HostFull(_))), "the failure is not forgotten");
    drop(watch);
    host.unmount("a", mounted);
    host.wait_until_detached();

    fs::remove_file(host.path("host/filler")).unwrap();
    let mounted = host.mount("a");
    assert!(fs::read(host.path("a/kept")).unwrap() == vec![7; 4 * MIB as usize]);
    write(&host.path("a/new"), 4).unwrap();
    mounted.watch().unwrap().sync().unwrap();
    host.unmount("a", mounted);
    host.wait_until_detached();
    stdout_of(Command::new("xfs_repair").arg("-nf").arg(host.path("host/pool.xfs")));
}

#[test]
fn a_lost_write_fails_only_those_who_began_before_it() {
    let Some(host) = Host::new(320) else { return };
    let mounted = host.mount("a");
    let (first, second) = (mounted.watch().unwrap(), mounted.watch().unwrap());
    write(&host.path("host/filler"), 320).unwrap_err();
    write(&host.path("a/lost"), 8).unwrap();
    first.sync().unwrap_err();
    fs::remove_file(host.path("host/filler")).unwrap();
    let later = mounted.watch().unwrap();
    write(&host.path("a/new"), 4).unwrap();
    later.sync().unwrap();
    assert!(first.sync().is_err() && second.sync().is_err());
}

#[test]
fn a_host_that_cannot_have_a_pool_says_why_and_keeps_no_file() {
    let reason = |host: &Host| match host.pool.create() {
        Err(Error::Unavailable(reason)) if !host.pool.exists() && !host.path("host/pool.draft").exists() => {
            reason
        }
        other => panic!("{other:?}"),
    };
    let Some(small) = Host::new(64) else { return };
    assert_eq!(reason(&small), Unavailable::TooLittleSpace);
    let Some(host) = Host::new(400) else { return };
    rustix::mount::mount_bind("/dev/null", "/dev/loop-control").unwrap();
    assert!(matches!(reason(&host), Unavailable::NoLoopDevice(_)));
}
