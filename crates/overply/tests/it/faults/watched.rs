//! A command in a cgroup of its own, which shows everything that it leaves behind.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use overply_testkit::require_that;
use rustix::process::{Pid, Signal};

use crate::sandbox::Sandbox;

const PATIENCE: Duration = Duration::from_secs(120);

fn own_cgroup() -> Option<PathBuf> {
    let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let mount = mounts.into_iter().find(|mount| mount.join("cgroup.procs").exists())?;
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let cgroup = mount.join(memberships.lines().find_map(|line| line.strip_prefix("0::/"))?);
    rustix::fs::access(&cgroup, rustix::fs::Access::WRITE_OK).is_ok().then_some(cgroup)
}

pub fn can_watch() -> bool {
    require_that(own_cgroup().is_some(), "a writable cgroup v2 hierarchy")
}

/// `command`, after `script` has run in the same process.
pub fn after_script(script: &str, command: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-ec", &format!("{script}; exec \"$@\""), "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    shell.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(command.get_current_dir().unwrap()).stdin(Stdio::null());
    shell
}

#[track_caller]
pub fn wait_until(what: &str, is_done: impl Fn() -> bool) {
    assert!(comes_true(is_done), "gave up waiting until {what}");
}

fn comes_true(mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

pub struct Watched {
    child: Child,
    cgroup: PathBuf,
    home: PathBuf,
}

impl Watched {
    pub fn start(sandbox: &Sandbox, command: &Command) -> Self {
        let home = sandbox.path("");
        let cgroup = own_cgroup().unwrap().join(home.file_name().unwrap());
        fs::create_dir(&cgroup).unwrap();
        let script = format!("echo $$ > '{}/cgroup.procs'; echo; exec >&2", cgroup.display());
        let log = File::create(home.join("log")).unwrap();
        let mut shell = after_script(&script, command);
        let mut child = shell.process_group(0).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Self { child, cgroup, home }
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.home.join("log")).unwrap()).into_owned()
    }

    /// Whether it has a mount of this type.
    pub fn has_mounted(&self, kind: &str) -> bool {
        let mounts = fs::read_to_string(format!("/proc/{}/mountinfo", self.child.id()));
        mounts.unwrap_or_default().contains(&format!(" - {kind} "))
    }

    /// To the whole process group, as a terminal or a CI system sends it.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        assert!(self.ends(), "the command does not end: {}", self.log());
        self.child.wait().unwrap()
    }

    fn ends(&mut self) -> bool {
        comes_true(|| self.child.try_wait().unwrap().is_some())
    }

    #[track_caller]
    pub fn assert_nothing_is_left(self) {
        let mentions =
            |file: PathBuf, text: &str| fs::read_to_string(file).is_ok_and(|all| all.contains(text));
        wait_until("no process is left", || mentions(self.cgroup.join("cgroup.events"), "populated 0"));
        assert_eq!(self.inner_cgroups(), [] as [PathBuf; 0], "cgroups are left");
        let home = self.home.to_str().unwrap();
        assert!(!mentions("/proc/thread-self/mountinfo".into(), home), "a mount is left");
        wait_until("no loop device is left", || {
            let mut devices = fs::read_dir("/sys/block").unwrap().flatten();
            !devices.any(|device| mentions(device.path().join("loop/backing_file"), home))
        });
    }

    fn inner_cgroups(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.cgroup).unwrap().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = fs::write(self.cgroup.join("cgroup.kill"), "1");
        self.ends();
        for cgroup in self.inner_cgroups().iter().chain([&self.cgroup]) {
            let _ = fs::remove_dir(cgroup);
        }
    }
}
