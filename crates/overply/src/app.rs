//! What the commands share, opened when one first asks for it.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use overply_images::Images;
use overply_registry::Client;
use overply_store::{Engine, EngineChoice, EngineDecision, Filesystem, Store, StoreOptions};
use overply_sys::isolation::{self, Isolation};
use overply_sys::user_namespace::{self, Ids, SINGLE_ID_LIMITS};
use rustix::process::{Resource, Rlimit};

use crate::failure::Failure;
use crate::globals::{Globals, PoolChoice};
use crate::output;

/// Trees are walked by recursion, up to the limit on their depth.
const WORKER_STACK_BYTES: usize = 16 << 20;
/// Workers beyond one per core, which keep the cores busy while others wait for the disk.
const SPARE_WORKERS: usize = 6;

pub struct App {
    /// From `main`, for the commands that use the store.
    pub isolation: Option<Isolation>,
    options: StoreOptions,
    /// Decided at the start: in a user namespace, everyone looks like root.
    store_path: Option<PathBuf>,
    may_use_reserve: bool,
    debug: bool,
    store: OnceCell<Store>,
    registry: OnceCell<Client>,
}

impl App {
    pub fn new(globals: &Globals, may_use_reserve: bool) -> Self {
        Self {
            isolation: None,
            options: StoreOptions {
                engine: globals.engine,
                without_pool: globals.pool == PoolChoice::Off,
                is_disposable: false,
            },
            store_path: globals.store.clone().or_else(default_store),
            may_use_reserve,
            debug: globals.debug,
            store: OnceCell::new(),
            registry: OnceCell::new(),
        }
    }

    /// Does `work`, reports its failure, and gives the code to exit with.
    pub fn run(mut self, work: impl FnOnce(&mut Self) -> Result<ExitCode, Failure>) -> ExitCode {
        let outcome = crate::logging::start(self.debug).and_then(|()| work(&mut self));
        // Finished steps stay cached, even when a later one failed.
        let closed = self.close();
        outcome.and_then(|code| closed.map(|()| code)).unwrap_or_else(output::report)
    }

    /// For a store that nobody opens again. It must come before [`App::store`].
    pub fn use_disposable_store(&mut self, path: PathBuf) {
        self.store_path = Some(path);
        self.options = StoreOptions { is_disposable: true, without_pool: true, ..self.options };
    }

    pub fn use_registry(&mut self, client: Client) {
        self.registry = client.into();
    }

    /// Enters the namespaces that mounting needs. It must come before the first thread.
    pub fn isolate(&mut self) -> Result<(), Failure> {
        let isolation = match self.options.engine {
            // A user namespace would only take devices away. An existing pool is still mounted in private.
            EngineChoice::InPlace => isolation::enter_mount_namespace()
                .unwrap_or_else(|error| Isolation::refused(error.to_string())),
            _ => isolation::enter()
                .map_err(|error| Failure::from(error).context("cannot enter a private mount namespace"))?,
        };
        self.options.without_pool |=
            self.options.engine == EngineChoice::InPlace || isolation.refusal().is_some();
        self.isolation = Some(isolation);
        Ok(())
    }

    pub fn store_path(&self) -> Result<&PathBuf, Failure> {
        let homeless =
            || Failure::new("there is no home directory for the store").hint("choose one with --store");
        self.store_path.as_ref().ok_or_else(homeless)
    }

    pub fn images(&self) -> Result<Images<'_>, Failure> {
        self.store().map(Images::new)
    }

    pub fn store(&self) -> Result<&Store, Failure> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let path = self.store_path()?;
        let isolation =
            self.isolation.clone().unwrap_or_else(|| Isolation::refused("no namespace was entered"));
        raise_descriptor_limit();
        start_workers()?;
        if self.may_use_reserve {
            overply_store::draw_on_reserve(path)?;
        }
        let store = Store::open(path, self.options, isolation)?;
        tracing::debug!(path = %store.root().display(), refusal = store.isolation().refusal(), "opened the store");
        if !self.may_use_reserve {
            store.fill_reserve();
        }
        Ok(self.store.get_or_init(|| store))
    }

    pub fn registry(&self) -> Result<&Client, Failure> {
        if let Some(client) = self.registry.get() {
            return Ok(client);
        }
        let client = Client::from_env()?;
        Ok(self.registry.get_or_init(|| client))
    }

    /// Publishes what was added to the store.
    fn close(self) -> Result<(), Failure> {
        for warning in self.registry.get().map(Client::warnings).unwrap_or_default() {
            output::status(format_args!("warning: {}", overply_text::Printable(&warning)));
        }
        let Some(store) = self.store.into_inner() else { return Ok(()) };
        if let Some(Filesystem::Host { missing_pool: Some(reason) }) = store.snapshots().filesystem_in_use() {
            output::hint(format_args!("first writes to large files will be slow in this store: {reason}"));
        }
        if let Some(decision) = store.engines().in_use() {
            state_rootless_limits(&decision);
        }
        Ok(store.close()?)
    }
}

fn state_rootless_limits(decision: &EngineDecision) {
    if let Some((_, reason)) = decision.passed_over.iter().find(|(engine, _)| *engine == Engine::Fuse) {
        output::hint(format_args!(
            "the classic engine copies as Docker does; fuse does not work here: {reason}"
        ));
    }
    if let ids @ Ids::Single { .. } = user_namespace::current() {
        output::hint(format_args!("Overply is in {ids}. {SINGLE_ID_LIMITS}"));
    }
}

/// Starts the threads that walk trees, unless they are running. [`App::store`] does so too.
pub fn start_workers() -> Result<(), Failure> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    overply_sys::memory::limit_heaps(cores);
    let count = cores + SPARE_WORKERS;
    match rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(WORKER_STACK_BYTES).build_global() {
        // Only the system's refusal has a source.
        Err(error) if std::error::Error::source(&error).is_some() => Err(Failure::from(error)
            .context("cannot start threads")
            .hint("there is too little memory, or a limit on processes")),
        _ => Ok(()),
    }
}

fn default_store() -> Option<PathBuf> {
    if crate::engine::is_in_our_image() {
        return Some(Path::new(overply_builder::IMAGE_DIRECTORY).join("store"));
    }
    let is_host_root = rustix::process::geteuid().is_root() && user_namespace::current() == Ids::Host;
    if is_host_root {
        return Some("/var/lib/overply".into());
    }
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(data.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("overply"))
}

/// Every layer of a mount and every level of a tree takes a descriptor.
fn raise_descriptor_limit() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    if let Err(error) =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })
    {
        tracing::debug!(%error, "the limit on open files stays");
    }
}
