//! What this program does inside the throwaway container.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::exit;
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// The `argv[0]` that makes our binary the probe.
pub(super) const PROGRAM: &str = "/overply-probe";
pub(super) const DATA: &str = "/data";
pub(super) const LARGE: &str = "/data/large";
/// One is moved, and the other gets a new owner.
pub(super) const TREES: [&str; 2] = ["/data/to-move", "/data/to-own"];
pub const TREE_FILES: u64 = 1000;

/// In seconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Timings {
    /// Of the container, as its client sees it.
    pub create: f64,
    pub mv: f64,
    pub chown: f64,
    pub first_write: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Observed {
    pub timings: Timings,
    pub renames_directories: bool,
    pub has_metacopy: bool,
    pub has_reflink: bool,
}

/// Call this at the start of `main`. In the container of `examine`, it never returns.
pub fn enter_if_probe() {
    if std::env::args_os().next().is_none_or(|name| name != PROGRAM) {
        return;
    }
    let run = || io::stdout().write_all(format!("{}\n", serde_json::to_string(&observe()?)?).as_bytes());
    exit(run().inspect_err(|error| eprintln!("{error}")).is_err().into())
}

fn observe() -> io::Result<Observed> {
    // Or the first flush would pay for the whole import.
    rustix::fs::syncfs(File::open(DATA)?)?;
    let [moved, owned] = TREES.map(Path::new);
    let mut renames_directories = false;
    let timings = Timings {
        create: 0.0,
        mv: time(|| {
            move_tree(moved, &moved.with_extension("new")).map(|at_once| renames_directories = at_once)
        })?,
        chown: time(|| chown_tree(owned))?,
        first_write: time(|| File::options().append(true).open(LARGE)?.write_all(b"x"))?,
    };
    let has_reflink = overply_pool::has_reflink(Path::new(DATA));
    Ok(Observed { timings, renames_directories, has_metacopy: has_metacopy()?, has_reflink })
}

fn time(operation: impl FnOnce() -> io::Result<()>) -> io::Result<f64> {
    let start = Instant::now();
    operation().map(|()| start.elapsed().as_secs_f64())
}

/// As GNU `mv` does it. Gives whether one rename was enough.
fn move_tree(from: &Path, to: &Path) -> io::Result<bool> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => fs::create_dir(to)?,
        renamed => return renamed.map(|()| true),
    }
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        move_tree(&entry.path(), &to.join(entry.file_name()))?;
    }
    fs::remove_dir(from).map(|()| false)
}

fn chown_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| chown_tree(&entry?.path()))?;
    }
    std::os::unix::fs::chown(path, Some(1), Some(1))
}

/// A mount lists the option only where it differs from the module's default.
fn has_metacopy() -> io::Result<bool> {
    let mounts = fs::read_to_string("/proc/self/mounts")?;
    let root = mounts.lines().rfind(|line| line.split(' ').nth(1) == Some("/")).unwrap_or_default();
    let is_default =
        || fs::read("/sys/module/overlay/parameters/metacopy").is_ok_and(|value| value.starts_with(b"Y"));
    Ok(root.contains(",metacopy=on") || (!root.contains(",metacopy=off") && is_default()))
}
