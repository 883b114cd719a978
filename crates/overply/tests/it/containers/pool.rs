//! The pool, on a small ext4 filesystem of the test's own.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use overply_sys::loop_device::LoopDevice;

use super::*;

const MIB: u64 = 1 << 20;

/// A sandbox whose store is a filesystem, mounted for this thread and its children alone.
struct SmallDisk(Sandbox);

impl SmallDisk {
    fn new(mebibytes: u64) -> Option<Self> {
        let programs = [Need::Program("mkfs.xfs"), Need::Program("mkfs.ext4")];
        if !require(&[Need::Root, Need::Path("/dev/loop-control")]) || !require(&programs) {
            return None;
        }
        overply_sys::isolation::enter_mount_namespace().unwrap();
        let sandbox = Sandbox::new();
        sandbox.shell(&format!(
            "mkdir ../store; mkfs.ext4 -q -m0 -b4096 disk {mebibytes}M; mount -o loop disk ../store"
        ));
        loaded(sandbox).map(Self)
    }

    fn pool_size(&self) -> u64 {
        self.0.store().join("pool.xfs").metadata().unwrap().blocks() * 512
    }

    fn fill(&self) {
        let allocate = "while fallocate -l $size $(mktemp ../store/filler.XXXXXX); do :; done";
        self.0.shell(&format!("for size in 10M 1M 64K 4K; do {allocate}; done"));
    }

    fn wait_until_detached(&self) {
        let pool = File::open(self.0.store().join("pool.xfs")).unwrap();
        eventually("the loop device's release", || LoopDevice::find(&pool).unwrap().newest.is_none());
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(self.0.store(), rustix::mount::UnmountFlags::DETACH);
    }
}

#[test]
fn several_processes_share_the_pool_and_leave_nothing_attached() {
    let Some(disk) = SmallDisk::new(400) else { return };
    let sandbox = &disk.0;
    std::thread::scope(|scope| {
        for worker in 0..4 {
            scope.spawn(move || {
                sh(
                    sandbox,
                    &format!("--name c{worker} -v shared:/shared base"),
                    "echo x | tee -a /own >>/shared/all",
                );
                stdout(sandbox, "run --rm base true");
                stdout(sandbox, &format!("start -a c{worker}"));
                stdout(sandbox, &format!("commit c{worker} i{worker}"));
                assert_eq!(stdout(sandbox, &format!("run --rm i{worker} cat /own")), "x\nx\n");
            });
        }
    });
    assert_eq!(sh(sandbox, "--rm -v shared:/shared base", "wc -l </shared/all"), "8\n");
    disk.wait_until_detached();
    assert_eq!(fs::read_dir(sandbox.store().join("data")).unwrap().count(), 0);
    sandbox.shell("xfs_repair -nf ../store/pool.xfs");
}

#[test]
fn freed_space_returns_to_the_host() {
    let Some(disk) = SmallDisk::new(400) else { return };
    let (sandbox, empty) = (&disk.0, disk.pool_size());
    sh(sandbox, "--name big base", "head -c 32m /dev/zero >/big");
    assert!(disk.pool_size() > empty + 31 * MIB);
    stdout(sandbox, "rm big");
    sh(sandbox, "--rm base", "head -c 32m /dev/zero >/big; sync /big");
    disk.wait_until_detached();
    assert!(disk.pool_size() < empty + 2 * MIB, "{empty} became {}", disk.pool_size());
}

#[test]
fn a_full_disk_is_named_and_damages_nothing() {
    let Some(disk) = SmallDisk::new(310) else { return };
    let sandbox = &disk.0;
    bake(sandbox, "app", "head -c 4m /dev/urandom >/kept", &[]);
    let sums = "md5sum /kept /data/kept";
    let expected = sh(sandbox, "--name old -v data:/data app", &format!("cp -n /kept /data; {sums}"));
    let is_named = |outcome: Outcome| {
        let message = outcome.fails_with(&[]).stderr;
        assert!(message.to_lowercase().contains("no space left"), "{message}");
    };

    // A container that fills the disk is stopped while the store still works.
    is_named(Outcome::of(&mut script(sandbox, "--name hog app", "cat /dev/zero >/fill")));
    stdout(sandbox, "rm hog");

    // Something else fills it beneath a container that then writes.
    let fill = || disk.fill();
    let text = "echo ready; read go; head -c 32m /dev/zero >/lost; sync /lost";
    let mut command = script(sandbox, "-i --name victim app", text);
    let mut victim = Background::start(command.stdin(Stdio::piped()).stderr(Stdio::piped()));
    fill();
    std::io::Write::write_all(victim.child.stdin.as_mut().unwrap(), b"\n").unwrap();
    let stderr = std::io::read_to_string(victim.child.stderr.take().unwrap()).unwrap();
    is_named(Outcome { code: victim.exit_code(), stdout: String::new(), stderr });
    for words in ["run --name more app true", "commit old more", "volume create more"] {
        disk.wait_until_detached();
        fill();
        is_named(overply(sandbox, words));
    }

    sandbox.shell("rm ../store/filler.*");
    assert_eq!(stdout(sandbox, "start -a old"), expected);
    assert_eq!(sh(sandbox, "--rm -v data:/data app", sums), expected);
    stdout(sandbox, "save -o ../saved.tar app");
    stdout(sandbox, "prune -f");
    disk.wait_until_detached();
    sandbox.shell("xfs_repair -nf ../store/pool.xfs");
}

#[test]
fn a_past_full_disk_fails_no_later_build() {
    let Some(disk) = SmallDisk::new(400) else { return };
    let sandbox = &disk.0;
    let text = "echo ready; while read go; do until head -c 8m /dev/zero >>/lost; do sleep 0.1; done
        echo written; read go; sync /lost && echo kept || echo lost; done 2>/dev/null";
    let mut keeper = Background::start(script(sandbox, "-i --name keeper base", text).stdin(Stdio::piped()));
    let build = |engine: &str, text: &str| {
        let dockerfile = format!("FROM base\nRUN echo {text} >/file");
        sandbox.build(&dockerfile, &["--engine", engine, "-t", "app"]).succeeds();
        assert_eq!(stdout(sandbox, "run --rm app cat /file").trim(), text);
    };
    let mut lose_a_write = || {
        let mut proceed = || {
            std::io::Write::write_all(keeper.child.stdin.as_mut().unwrap(), b"\n").unwrap();
            keeper.line()
        };
        // The write is not lost if it is flushed early, or goes to blocks that the host still backs.
        let mut attempt = || {
            assert_eq!(proceed(), "written");
            disk.fill();
            let fate = proceed();
            sandbox.shell("rm ../store/filler.*");
            fate
        };
        assert!((0..10).any(|_| attempt() == "lost"));
    };
    for engine in ["overlay", "fuse"] {
        lose_a_write();
        build(engine, engine);
    }
    lose_a_write();
    stdout(sandbox, "--engine overlay run --rm base true");

    let pool = format!("/proc/{}/root{}/data", keeper.child.id(), sandbox.store().display());
    sandbox.shell(&format!("xfs_io -x -c shutdown {pool}"));
    build("overlay", "after-shutdown");
}

#[test]
fn a_running_container_gets_its_space_back_after_a_full_disk() {
    let Some(disk) = SmallDisk::new(400) else { return };
    let text = "echo ready; until [ $(stat -fc %a /) -lt 100 ]; do sleep 0.1; done; echo full
        for try in $(seq 300); do head -c 8m /dev/zero 2>/dev/null >/file && exec echo written; sleep 0.1; done";
    let mut container = Background::start(&mut script(&disk.0, "--rm base", text));
    disk.fill();
    assert_eq!(container.line(), "full");
    disk.0.shell("rm ../store/filler.*");
    assert_eq!(container.line(), "written");
}

#[test]
fn a_container_on_fuse_is_on_the_disk_once_it_has_synced_its_filesystem() {
    let Some(disk) = SmallDisk::new(400) else { return };
    let sandbox = &disk.0;
    for (name, sync) in [("syncfs", "sync -f /"), ("sync", "sync")] {
        // The first run puts the container itself on the disk.
        let text = format!(
            "[ ! -e /file ] || exec cat /file; [ -e /ran ] || exec touch /ran; echo kept >/file; {sync}; {IDLE}"
        );
        sh(sandbox, &format!("--engine fuse --name {name} base"), &text);
        let _running = Background::start(&mut command(sandbox, &format!("start -a {name}")));
        sandbox.shell("cp disk after-power-cut; mkdir -p copy; mount -o loop after-power-cut copy");
        let found = overply(sandbox, &format!("--store copy start -a {name}"));
        sandbox.shell("umount -l copy; rm after-power-cut");
        assert_eq!(found.succeeds().stdout, "kept\n");
    }
}

#[test]
fn a_store_on_nfs_is_refused_before_anything_is_written() {
    if !require(&[Need::Program("strace")]) {
        return;
    }
    // No test may count on an NFS server, so `statfs` is made to give its type.
    let sandbox = Sandbox::new();
    let mut command = Command::new("strace");
    command.args([
        "-o/dev/null",
        "-einject=statfs:poke_exit=@arg2=69690000",
        env!("CARGO_BIN_EXE_overply"),
        "images",
    ]);
    let store = sandbox.path("new/store");
    Outcome::of(command.arg("--store").arg(&store)).fails_with(&["is on NFS", "local disk"]);
    assert!(!sandbox.path("new").exists());
}

#[test]
fn a_host_without_mkfs_gets_a_hint_and_its_own_filesystem() {
    let Some(disk) = SmallDisk::new(400) else { return };
    let sandbox = &disk.0;
    sandbox.shell("mount --bind /dev/null $(command -v mkfs.xfs)");
    let outcome =
        Outcome::of(command(sandbox, "--store ../store/other load -i").arg((sandbox.base)().archive()));
    assert_eq!(outcome.succeeds().stderr.lines().filter(|line| line.contains("install xfsprogs")).count(), 1);
    assert_eq!(overply(sandbox, "--store ../store/other run --rm base true").succeeds().stderr, "");
    let filesystem = &json(sandbox, "--store ../store/other doctor --json")["filesystem"];
    assert!(
        filesystem["name"] == "host" && filesystem["fixes"].to_string().contains("xfsprogs"),
        "{filesystem}"
    );
}
