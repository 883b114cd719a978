//! Builds a Dockerfile: runs the steps of its plan, or finds them in the cache, and exports the result.
//!
//! ```text
//! sources ─→ stages ─→ step ─→ copy, run ─→ state ─→ export ─→ output
//!                       ↕
//!                     cache ↔ shared_cache
//! ```
//!
//! It never prints: whatever a user should see is an [`Event`].

mod cache;
mod copy;
mod error;
mod events;
mod export;
mod options;
mod output;
mod owner;
mod reader;
mod run;
mod shared_cache;
mod sources;
mod stages;
mod state;
mod step;
mod workdir;

use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use overply_dockerfile::Dockerfile;
use overply_image::{Descriptor, Digest, Platform};
use overply_plan::Plan;
use overply_registry::Client;
use overply_runtime::Cancel;
use overply_store::Store;

pub use crate::error::{BuildError, Result};
use crate::events::Reporter;
pub use crate::events::{Event, Listener, StepPlace};
pub use crate::options::{BuildOptions, CacheExport, CacheLocation, Layering, Output, Target};
use crate::shared_cache::SharedCache;
use crate::sources::Sources;
pub use crate::sources::{BuildContext, ContextLocation, NamedContext};

/// What a build works with.
pub struct Builder<'a> {
    store: &'a Store,
    registry: Client,
    cancel: Cancel,
    reporter: Reporter<'a>,
}

/// What a build gave.
pub struct Built {
    /// One for each platform. Empty if no output is an image.
    pub images: Vec<BuiltImage>,
    /// The manifest or the index, if an output needed it.
    pub descriptor: Option<Descriptor>,
}

pub struct BuiltImage {
    pub id: Digest,
    pub platform: Platform,
    pub layers: usize,
    /// Of this build's layers, before compression.
    pub added_bytes: u64,
    /// What pruning or squashing left out of them.
    pub saved_bytes: u64,
}

/// One build under way.
struct Build<'a> {
    builder: &'a Builder<'a>,
    options: &'a BuildOptions,
    cache: cache::Cache<'a>,
    cache_mounts: run::CacheMounts,
    originals: export::Originals,
    /// The steps that have yet to read the context. After the last, its tree is freed.
    context_readers: AtomicUsize,
}

impl<'a> Builder<'a> {
    pub fn new(store: &'a Store, registry: Client, cancel: Cancel, listener: Listener<'a>) -> Self {
        Self { store, registry, cancel, reporter: Reporter::new(listener) }
    }

    pub fn build(
        &self,
        dockerfile: &Dockerfile,
        context: &BuildContext,
        options: &BuildOptions,
    ) -> Result<Built> {
        output::check(&options.outputs, options.platforms.len())?;
        let mut sources = Sources::new(self, context, options);
        let plans = sources.plan(dockerfile)?;
        let shared = SharedCache::import(self, &options.cache_from);
        let failure = match self.build_plans(&plans, &sources, options, &shared) {
            Err(failure) => failure,
            built => return built,
        };
        let damage = shared.damage(self).ok_or(failure)?;
        if options.outputs.iter().any(output::is_stream) {
            return Err(damage);
        }
        self.reporter.warn(&format!("{damage}; building without --cache-from"), None);
        self.build_plans(&plans, &sources, options, &SharedCache::default())
    }

    fn build_plans(
        &self,
        plans: &[Plan],
        sources: &Sources<'_>,
        options: &BuildOptions,
        shared: &SharedCache,
    ) -> Result<Built> {
        let cache = cache::Cache::new(self.store, shared);
        let build = Build {
            builder: self,
            options,
            cache,
            cache_mounts: Default::default(),
            originals: Default::default(),
            context_readers: plans.iter().map(stages::context_readers).sum::<usize>().into(),
        };
        let finished: Result<Vec<_>> = plans.iter().map(|plan| stages::run(&build, plan, sources)).collect();
        // Hashes are worth keeping after a failure too.
        let closed = sources.close();
        let finished = finished?;
        closed?;
        let (built, own_layers) = output::write(&build, &finished)?;
        for destination in &options.cache_to {
            shared_cache::export(self, destination, &finished, &own_layers)?;
        }
        Ok(built)
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(BuildError::Cancelled) } else { Ok(()) }
    }
}

/// Nothing here panics while it holds a lock, so poisoning carries no news.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names `parts` together, so that no other list of them has the same name.
fn digest_of(parts: &impl serde::Serialize) -> Digest {
    Digest::of(&serde_json::to_vec(parts).unwrap_or_default())
}
