//! The first-write and move experiments, run on this host.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use overply_disk::OrDiskError;
use overply_store::{Durability, Engine, EngineChoice, Held, Store, StoreOptions, remove_directory};

use crate::{Error, Result};

const CHUNK_BYTES: usize = 1 << 20;
/// Quick operations are repeated on this many files, and the median counts.
const SAMPLES: usize = 5;
const FILES_PER_DIRECTORY: u64 = 10;
const TREE_FILE_BYTES: usize = 6000;
/// Two large files, a copy of each, and the one that is written.
const LARGE_FILES_AT_ONCE: u64 = 5;

/// Where the experiments run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// As Docker: the `classic` engine on the host's filesystem.
    Classic,
    /// The store's own engine and filesystem.
    Store,
    Volume,
}

/// Every operation but the last four is on files that the image holds.
#[derive(Clone, Copy, Debug)]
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

/// Runs the experiments with large files of `size` bytes, and leaves nothing behind.
pub fn measure(store: &Store, subject: Subject, size: u64) -> Result<Timings> {
    let directory = store.scratch()?.join("measure");
    fs::create_dir(&directory).or_cannot("create", directory.display())?;
    let timings = check_space(&directory, size).and_then(|()| match subject {
        Subject::Classic => {
            let options = StoreOptions { engine: EngineChoice::Only(Engine::Classic), without_pool: true };
            over_image(&Store::open(&directory, options)?, size)
        }
        Subject::Store => over_image(store, size),
        Subject::Volume => {
            let timings = write_files(&directory, size).and_then(|()| experiments(&directory, size));
            Ok(timings.or_cannot("measure in", directory.display())?)
        }
    });
    remove_directory(&directory)?;
    timings
}

fn check_space(directory: &Path, size: u64) -> Result<()> {
    let host = rustix::fs::statvfs(directory).or_cannot("read", directory.display())?;
    let needed = size.saturating_mul(LARGE_FILES_AT_ONCE).saturating_add(256 << 20);
    if host.f_bavail * host.f_frsize < needed { Err(Error::NoSpaceToMeasure(needed)) } else { Ok(()) }
}

fn over_image(store: &Store, size: u64) -> Result<Timings> {
    let base = store.create_writable(&Default::default())?;
    let mounted = base.mount(Durability::Volatile)?;
    mounted.visit(|root| write_files(root, size)).or_cannot("write to", mounted.root().display())?;
    let (image, _) = base.seal(mounted)?;
    store.flush()?;
    let timings = store.create_writable(&image).map_err(Error::from).and_then(|container| {
        let mounted = container.mount(Durability::Durable)?;
        Ok(mounted.visit(|root| experiments(root, size)).or_cannot("measure in", mounted.root().display())?)
    });
    store.delete(image.id().map(Held::Snapshot).as_slice())?;
    timings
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
    let tool = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).current_dir(root).output()?;
        let complaint = || io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned());
        output.status.success().then_some(()).ok_or_else(complaint)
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
