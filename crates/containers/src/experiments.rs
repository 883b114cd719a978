//! The file operations that `measure` times. They run in a child process, because this one may be serving
//! the mount: see `overply_sys::own_mount`.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, exit};
use std::time::{Duration, Instant};

use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

/// The `argv[0]` that makes our binary such a child.
const CHILD_NAME: &str = "overply-experiment";
const CHUNK_BYTES: usize = 1 << 20;
/// Quick operations are repeated on this many files, and the median counts.
const SAMPLES: usize = 5;
const FILES_PER_DIRECTORY: u64 = 10;
const TREE_FILE_BYTES: usize = 6000;

/// Every operation but the last four is on files that the image holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timings {
    pub read_byte: Duration,
    pub first_append: Duration,
    pub later_append: Duration,
    pub chmod: Duration,
    pub small_append: Duration,
    /// `None` where the call fails with EXDEV.
    pub rename_directory: Option<Duration>,
    pub move_tree: Duration,
    pub copy_tree: Duration,
    pub new_file_fsync: Duration,
    /// Of a new large file, with one fsync.
    pub sequential_write: Duration,
    /// Of that file, from the cache.
    pub sequential_read: Duration,
}

/// The size of the tree that is moved and copied. It shrinks with the large files, for a quick look.
pub fn tree_files(size: u64) -> u64 {
    (size >> 18).min(500) * FILES_PER_DIRECTORY
}

pub(crate) fn prepare(root: &Path, size: u64) -> io::Result<()> {
    in_child("prepare", root, size).map(drop)
}

pub(crate) fn take_timings(root: &Path, size: u64) -> io::Result<Timings> {
    Ok(serde_json::from_slice(&in_child("time", root, size)?)?)
}

fn in_child(task: &str, root: &Path, size: u64) -> io::Result<Vec<u8>> {
    output_of(Command::new("/proc/self/exe").arg0(CHILD_NAME).arg(task).arg(root).arg(size.to_string()))
}

/// Call this at the start of `main`. If `measure` started this process, it never returns.
pub fn enter_if_experiment() {
    let arguments: Vec<_> = std::env::args_os().collect();
    let [name, task, root, size] = &*arguments else { return };
    let run = || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        let (root, size) = (Path::new(root), size.to_string_lossy().parse().map_err(io::Error::other)?);
        if task == "prepare" {
            return write_files(root, size);
        }
        io::stdout().write_all(format!("{}\n", serde_json::to_string(&experiments(root, size)?)?).as_bytes())
    };
    if name == CHILD_NAME {
        exit(run().inspect_err(|error| eprintln!("{error}")).is_err().into())
    }
}

fn output_of(command: &mut Command) -> io::Result<Vec<u8>> {
    let output = command.output()?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(output.stdout),
        "" => Err(io::Error::other(output.status.to_string())),
        complaint => Err(io::Error::other(complaint)),
    }
}

fn write_files(root: &Path, size: u64) -> io::Result<()> {
    write_large(&root.join("appended"), size)?;
    write_large(&root.join("chmodded"), size)?;
    for sample in 0..SAMPLES {
        fs::write(root.join(format!("small{sample}")), [b'x'; 1024])?;
        fs::create_dir(root.join(format!("directory{sample}")))?;
    }
    for directory in
        (0..tree_files(size) / FILES_PER_DIRECTORY).map(|number| root.join(format!("tree/{number}")))
    {
        fs::create_dir_all(&directory)?;
        for file in 0..FILES_PER_DIRECTORY {
            fs::write(directory.join(file.to_string()), [b'x'; TREE_FILE_BYTES])?;
        }
    }
    Ok(rustix::fs::syncfs(File::open(root)?)?)
}

fn write_large(path: &Path, size: u64) -> io::Result<()> {
    // Random, so that a filesystem that compresses gains nothing.
    let mut chunk = vec![0; CHUNK_BYTES];
    File::open("/dev/urandom")?.read_exact(&mut chunk)?;
    let mut file = File::create(path)?;
    for offset in (0..size).step_by(CHUNK_BYTES) {
        file.write_all(&chunk[..(size - offset).min(CHUNK_BYTES as u64) as usize])?;
    }
    file.sync_all()
}

fn experiments(root: &Path, size: u64) -> io::Result<Timings> {
    let at = |name: &str, sample: usize| root.join(format!("{name}{sample}"));
    let append = |path: &Path| File::options().append(true).open(path)?.write_all(b"x");
    let large = root.join("appended");
    // The host's tools, as in a Dockerfile. With busybox's, `mv` looks cheaper than it is with GNU's.
    let tool = |program, arguments: &[&str]| {
        output_of(Command::new(program).args(arguments).current_dir(root)).map(drop)
    };
    Ok(Timings {
        read_byte: median(|_| File::open(&large)?.read_exact(&mut [0]))?,
        first_append: time(|| append(&large))?,
        later_append: median(|_| append(&large))?,
        chmod: time(|| fs::set_permissions(root.join("chmodded"), Permissions::from_mode(0o600)))?,
        small_append: median(|sample| append(&at("small", sample)))?,
        new_file_fsync: median(|sample| {
            let mut file = File::create(at("new", sample))?;
            file.write_all(&[b'x'; 1024]).and_then(|()| file.sync_all())
        })?,
        rename_directory: match median(|sample| fs::rename(at("directory", sample), at("renamed", sample))) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => None,
            timed => Some(timed?),
        },
        sequential_write: time(|| write_large(&root.join("written"), size))?,
        sequential_read: time(|| {
            let (mut file, mut chunk) = (File::open(root.join("written"))?, vec![0; CHUNK_BYTES]);
            while file.read(&mut chunk)? > 0 {}
            Ok(())
        })?,
        copy_tree: time(|| tool("cp", &["-R", "tree", "copied"]))?,
        move_tree: time(|| tool("mv", &["tree", "moved"]))?,
    })
}

fn time(operation: impl FnOnce() -> io::Result<()>) -> io::Result<Duration> {
    let start = Instant::now();
    operation().map(|()| start.elapsed())
}

fn median(operation: impl Fn(usize) -> io::Result<()>) -> io::Result<Duration> {
    let mut times = (0..SAMPLES).map(|sample| time(|| operation(sample))).collect::<io::Result<Vec<_>>>()?;
    times.sort();
    Ok(times[SAMPLES / 2])
}
