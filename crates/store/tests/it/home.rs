//! A temporary directory for a store, seen from a mount namespace of the test's own.

use std::path::{Path, PathBuf};

use overply_store::{Engine, EngineChoice, Store, StoreOptions};
use overply_testkit::{Need, require};

pub const ENGINES: [Engine; 3] = [Engine::Overlay, Engine::Classic, Engine::Fuse];

pub struct Home<'a> {
    directory: &'a Path,
    with_pool: bool,
    isolation: overply_sys::isolation::Isolation,
}

impl Home<'_> {
    pub fn without_pool(test: impl FnOnce(&Home) + Send) {
        Self::enter(false, test);
    }

    pub fn with_pool(test: impl FnOnce(&Home) + Send) {
        if require(&[Need::Program("mkfs.xfs"), Need::Path("/dev/loop-control")]) {
            Self::enter(true, test);
        }
    }

    fn enter(with_pool: bool, test: impl FnOnce(&Home) + Send) {
        if !require(&[Need::Umoci, Need::Path(overply_unionfs::DEVICE)]) {
            return;
        }
        // Not /tmp, which is often in memory.
        let directory = tempfile::Builder::new().prefix("overply-test.").tempdir_in("/var/tmp").unwrap();
        let isolated = || {
            let isolation = overply_sys::isolation::enter_mount_namespace().unwrap();
            // The global workers may belong to another test's namespace.
            let workers = rayon::ThreadPoolBuilder::new().stack_size(16 << 20).build().unwrap();
            workers.install(|| test(&Home { directory: directory.path(), with_pool, isolation }));
        };
        std::thread::scope(|scope| drop(scope.spawn(isolated)));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Each call stands for another process.
    pub fn open(&self, engine: Engine) -> Store {
        // Another process would have a namespace of its own, in which to mount the pool.
        let _ = rustix::mount::unmount(self.path("store/data"), rustix::mount::UnmountFlags::DETACH);
        let options = StoreOptions {
            engine: EngineChoice::Only(engine),
            without_pool: !self.with_pool,
            is_disposable: false,
        };
        Store::open(&self.path("store"), options, self.isolation.clone()).unwrap()
    }
}
