//! Real pools, each on a small ext4 filesystem in a mount namespace of the test's own.
#![cfg(test)]

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use overply_pool::{Error, Mounted, Pool, Unavailable, has_reflink};
use overply_sys::loop_device::LoopDevice;
use overply_testkit::{Need, find_program, require, stdout_of};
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

    /// As udev would, this opens the device on which the new pool is tried, which so stays attached.
    fn create_while_probing(&self) -> Option<LoopDevice> {
        let probe = || LoopDevice::find(&File::open(self.path("host/pool.draft")).ok()?).unwrap().newest;
        std::thread::scope(|scope| {
            let creating = scope.spawn(|| self.pool.create().unwrap());
            std::iter::from_fn(|| (!creating.is_finished()).then(probe)).flatten().next()
        })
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
            LoopDevice::find(&image).unwrap().newest.is_none()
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
fn a_loss_that_nobody_asked_about_fails_no_later_user() {
    let Some(host) = Host::new(320) else { return };
    let _keeper = host.mount("a");
    write(&host.path("host/filler"), 320).unwrap_err();
    write(&host.path("a/lost"), 8).unwrap();
    File::open(host.path("a/lost")).unwrap().sync_all().unwrap_err();
    fs::remove_file(host.path("host/filler")).unwrap();
    let later = host.mount("b").watch().unwrap();
    later.begin();
    write(&host.path("b/new"), 4).unwrap();
    later.sync().unwrap();
}

#[test]
fn a_pool_that_has_shut_down_works_again_while_its_old_users_stay() {
    let Some(host) = Host::new(400) else { return };
    let shut_down =
        |name| stdout_of(Command::new("xfs_io").args(["-x", "-c", "shutdown"]).arg(host.path(name)));
    let save = |mounted: &Mounted, path| {
        fs::write(host.path(path), path).unwrap();
        mounted.watch().unwrap().sync().unwrap();
    };
    let probed = host.create_while_probing();
    let keeper = host.mount("a");
    drop(probed);
    save(&keeper, "a/first");
    shut_down("a");
    assert!(keeper.has_shut_down());
    let second = host.mount("b");
    save(&second, "b/second");
    // Whoever comes next shares the successor, also once the first device has gone.
    host.unmount("a", keeper);
    let third = host.mount("c");
    fs::write(host.path("c/unsynced"), "").unwrap();
    assert!(host.path("b/unsynced").exists());
    host.unmount("c", third);

    shut_down("b");
    let again = host.pool.mount(&host.path("b")).unwrap();
    save(&again, "b/third");
    for (name, text) in [("b/first", "a/first"), ("b/second", "b/second")] {
        assert_eq!(fs::read_to_string(host.path(name)).unwrap(), text);
    }
    drop(second);
    host.unmount("b", again);
    host.wait_until_detached();
    stdout_of(Command::new("xfs_repair").arg("-nf").arg(host.path("host/pool.xfs")));
}

#[test]
fn a_newer_mkfs_makes_a_pool_for_the_oldest_kernel() {
    let Some(host) = Host::new(400) else { return };
    let (mkfs, real) = (find_program("mkfs.xfs").unwrap(), host.path("mkfs.xfs"));
    fs::copy(&mkfs, &real).unwrap();
    // The default since xfsprogs 6.5, which needs Linux 5.19.
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in *nrext64*) ;; *) set -- -i nrext64=1 \"$@\" ;; esac\nexec {} \"$@\"",
        real.display()
    );
    let install = "printf %s \"$1\" >\"$0\"; chmod +x \"$0\"";
    stdout_of(Command::new("sh").args(["-c", install]).arg(host.path("newer")).arg(script));
    rustix::mount::mount_bind(host.path("newer"), &mkfs).unwrap();
    host.pool.create().unwrap();
    let features =
        stdout_of(Command::new("xfs_db").args(["-r", "-c", "version"]).arg(host.path("host/pool.xfs")));
    assert!(features.contains("REFLINK") && !features.contains("NREXT64"), "{features}");
}

#[test]
fn a_dev_without_loop_nodes_is_enough_and_stays_as_it_is() {
    let Some(host) = Host::new(400) else { return };
    let static_dev = "mkdir \"$0\"; mount -t tmpfs dev \"$0\"; cp -a /dev/null /dev/loop-control \"$0\"; mount --bind \"$0\" /dev";
    stdout_of(Command::new("sh").args(["-ec", static_dev]).arg(host.path("dev")));
    let (_first, _second) = (host.mount("a"), host.mount("b"));
    fs::write(host.path("a/file"), "shared").unwrap();
    assert_eq!(fs::read_to_string(host.path("b/file")).unwrap(), "shared");
    assert_eq!(fs::read_dir("/dev").unwrap().count(), 2);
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
