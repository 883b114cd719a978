//! A real unprivileged user, who exists only in the mount namespace of the test's thread.

use std::fs;
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::Command;

use overply_testkit::{Need, require};

use crate::sandbox::{Outcome, Sandbox};

const ID: u32 = 64_124;

/// What the machine offers its user.
#[derive(Clone, Copy)]
pub struct Host {
    pub subordinate_ids: bool,
    pub fuse: bool,
}

pub const USUAL: Host = Host { subordinate_ids: true, fuse: true };

pub struct Account {
    pub sandbox: Sandbox,
    /// The words that come before a command.
    prefix: Vec<String>,
}

impl Account {
    pub fn root() -> Option<Self> {
        let needs = [
            Need::Root,
            Need::BaseImage,
            Need::Path("/dev/fuse"),
            Need::Path("/dev/net/tun"),
            Need::Path("/etc/subuid"),
        ];
        let programs = ["newuidmap", "fusermount3", "setpriv"].map(Need::Program);
        (require(&needs) && require(&programs)).then(|| {
            overply_sys::isolation::enter_mount_namespace().unwrap();
            let sandbox = Sandbox::new();
            // The target directory may be in a home that others cannot enter.
            fs::copy((sandbox.base)().archive(), sandbox.path("base.tar")).unwrap();
            fs::create_dir(sandbox.path("home")).unwrap();
            let binary = env!("CARGO_BIN_EXE_overply");
            sandbox.shell(&format!(
                "cd ..; chmod 755 .; mkdir host; mount -t tmpfs -o mode=755 tmpfs host
                 touch host/overply; mount --bind '{binary}' host/overply"
            ));
            Self { sandbox, prefix: vec!["env".to_owned()] }
        })
    }

    pub fn ordinary(host: Host) -> Option<Self> {
        let mut account = Self::root()?;
        let home = account.sandbox.path("home");
        chown(&home, Some(ID), Some(ID)).unwrap();
        let range = if host.subordinate_ids { "tester:300000:65536" } else { "" };
        let mode = if host.fuse { 666 } else { 600 };
        account.sandbox.shell(&format!(
            "cd ../host; cp /etc/passwd .; echo tester:x:{ID}:{ID}::{}:/bin/sh >>passwd
             echo {range} | tee subuid >subgid; mknod -m {mode} fuse c 10 229; mknod -m 666 tun c 10 200
             for file in /etc/passwd /etc/subuid /etc/subgid /dev/fuse /dev/net/tun; do mount --bind ${{file##*/}} $file; done",
            home.display()
        ));
        account.then(&format!("setpriv --reuid {ID} --regid {ID} --clear-groups"));
        Some(account)
    }

    /// Puts more words before every later command.
    pub fn then(&mut self, words: &str) {
        self.prefix.extend(words.split(' ').map(str::to_owned));
    }

    /// A script of this user's, run in their home with `overply` on its PATH and no other set-up.
    pub fn command(&self, script: &str) -> Command {
        let (home, host) = (self.sandbox.path("home"), self.sandbox.path("host"));
        let mut command = Command::new(&self.prefix[0]);
        command.args(&self.prefix[1..]).args(["sh", "-ec", script]).env_clear().current_dir(&home);
        command.env("PATH", format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", host.display())).env("HOME", &home);
        if self.prefix.len() == 1 {
            command.env("OVERPLY_STORE", home.join(".local/share/overply"));
        }
        command.stdin(std::process::Stdio::null());
        command
    }

    pub fn run(&self, script: &str) -> Outcome {
        Outcome::of(&mut self.command(script))
    }

    /// What a script that must succeed prints.
    #[track_caller]
    pub fn output(&self, script: &str) -> String {
        self.run(script).succeeds().stdout.trim().to_owned()
    }

    /// Adds the image `base` to the user's store.
    pub fn with_base(self) -> Self {
        self.output("overply load -i ../base.tar");
        self
    }

    /// Builds the image `app`.
    pub fn build(&self, dockerfile: &str, flags: &str) -> Outcome {
        self.sandbox.write("Dockerfile", dockerfile);
        self.run(&format!("overply build -t app {flags} ../context"))
    }

    pub fn has_mount(&self, path: &Path) -> bool {
        fs::read_to_string("/proc/thread-self/mountinfo").unwrap().contains(path.to_str().unwrap())
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(self.sandbox.path("host"), rustix::mount::UnmountFlags::DETACH);
    }
}
