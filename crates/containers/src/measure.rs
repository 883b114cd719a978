//! The first-write and move experiments, run on this host.

use std::fs;
use std::path::Path;

use overply_disk::OrDiskError;
use overply_store::{Durability, Engine, EngineChoice, Held, Store, StoreOptions, remove_directory};

use crate::error::{Error, Result};
pub use crate::experiments::{Timings, enter_if_experiment, tree_files};
use crate::experiments::{prepare, take_timings};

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

/// Runs the experiments with large files of `size` bytes, and leaves nothing behind.
pub fn measure(store: &Store, subject: Subject, size: u64) -> Result<Timings> {
    let directory = store.scratch()?.join("measure");
    fs::create_dir(&directory).or_cannot("create", directory.display())?;
    let timings = check_space(&directory, size).and_then(|()| match subject {
        Subject::Classic => {
            let options = StoreOptions {
                engine: EngineChoice::Only(Engine::Classic),
                without_pool: true,
                is_disposable: false,
            };
            over_image(&Store::open(&directory, options, store.isolation().clone())?, size)
        }
        Subject::Store => over_image(store, size),
        Subject::Volume => {
            let timings = prepare(&directory, size).and_then(|()| take_timings(&directory, size));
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
    let base = store.writables().create(&Default::default())?;
    let mounted = base.mount(Durability::Volatile)?;
    prepare(mounted.root(), size).or_cannot("write to", mounted.root().display())?;
    let (image, _) = base.seal(mounted)?;
    store.flush()?;
    let timings = store.writables().create(&image).map_err(Error::from).and_then(|container| {
        let mounted = container.mount(Durability::Durable)?;
        Ok(take_timings(mounted.root(), size).or_cannot("measure in", mounted.root().display())?)
    });
    store.collector().delete(image.id().map(Held::Snapshot).as_slice())?;
    timings
}
