//! Work that a build does before it is asked for, while it waits for something else.
//!
//! None of it changes a result, and none sends a byte of this build's files anywhere: a later step may fail,
//! or delete a secret. Its failures are left for the work proper to meet.

use std::io;
use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread::Scope;
use std::time::{Duration, Instant};

use overply_dockerfile::Ignore;
use overply_image::Compression;
use overply_plan::{CopySource, Input, Op, Plan};
use overply_tree::{ContentReader, FileData, Node, OpenContent};
use parking_lot::{Condvar, Mutex};

use crate::copy::Selector;
use crate::reader::Reader;
use crate::records::Snapshots;
use crate::services::Services;
use crate::sources::{Files, Sources};
use crate::{BuildError, BuildOptions, Result, output};

/// Low enough to leave the cores to a step, and high enough to stop promptly on a busy machine.
const NICENESS: i32 = 10;
/// Steps that are over sooner, such as a `mv` that will rewrite the layer, are not worth overlapping.
const QUICK_STEPS: Duration = Duration::from_millis(150);

pub(crate) struct Ahead<'a> {
    services: &'a Services,
    options: &'a BuildOptions,
    plans: &'a [Plan],
    sources: &'a Sources<'a>,
    pushes_prepared: Once,
    has_hashed: AtomicBool,
}

impl<'a> Ahead<'a> {
    pub fn new(
        services: &'a Services,
        options: &'a BuildOptions,
        plans: &'a [Plan],
        sources: &'a Sources<'a>,
    ) -> Self {
        Self { services, options, plans, sources, pushes_prepared: Once::new(), has_hashed: false.into() }
    }

    /// Logs in to where the image will go, and mounts its base's layers there.
    pub fn prepare_pushes(&self) {
        self.pushes_prepared.call_once(|| {
            let base = |plan: &Plan| match self.sources.named(plan.base_of_target()?) {
                Files::Built(state) => state.base,
                _ => None,
            };
            let bases = Vec::from_iter(self.plans.iter().filter_map(base));
            output::prepare(self.services, self.options, bases.iter().flat_map(|base| &base.image.layers));
        });
    }

    /// Hashes what the steps copy from the context, for as long as `fetch` takes.
    pub fn hashing_context<T>(&self, fetch: impl FnOnce() -> T) -> T {
        if self.has_hashed.swap(true, Ordering::Relaxed) {
            return fetch();
        }
        let stop = Stop::default();
        std::thread::scope(|scope| {
            in_background(scope, || self.hash_context(&stop));
            let fetched = fetch();
            stop.set();
            fetched
        })
    }

    fn hash_context(&self, stop: &Stop) -> Result<()> {
        fn hash(node: &Node, reader: &Reader<'_>, stop: &Stop) -> Result<()> {
            stop.check()?;
            if let Some(file) = node.entry.file().filter(|file| reader.known_hash(file).is_none())
                && let Ok(id) = file.hash(&Stoppable { reader, stop })
            {
                reader.confirm(file, id)?;
            }
            node.contents.children()?.iter().try_for_each(|child| hash(child, reader, stop))
        }
        let files @ Files::Directory(_) = self.sources.context() else { return Ok(()) };
        for step in self.plans.iter().take(1).flat_map(|plan| &plan.stages).flat_map(|stage| &stage.steps) {
            let Op::Copy(op) = &step.op else { continue };
            for source in op.sources.iter().filter(|_| op.from == Input::Context) {
                let CopySource::Path { path, parents_from: None, .. } = source else { continue };
                let (tree, reader) = files.open(self.services, Default::default())?;
                let excludes = &Ignore::from_patterns(&op.excludes)?;
                for item in (Selector { files: &files, tree: &tree, excludes }).select(path)? {
                    hash(&item.node, &reader, stop)?;
                }
            }
        }
        Ok(())
    }

    /// While `run_steps` works, hashes and compresses the layer of each step that it sends.
    pub fn compressing<T>(&self, run_steps: impl FnOnce(Sender<EarlyLayer>) -> T) -> T {
        let ((sender, finished), stop) = (channel(), &Stop::default());
        std::thread::scope(|scope| {
            in_background(scope, move || {
                for EarlyLayer { snapshots: Snapshots { before, after }, epoch, compression, sent } in
                    finished
                {
                    stop.wait(QUICK_STEPS.saturating_sub(sent.elapsed()))?;
                    let (store, reader) = (&self.services.store, &Reader::new(self.services));
                    let (before, after) = (store.snapshots().open(before)?, store.snapshots().open(after)?);
                    let changes = overply_tree::diff(before.tree(), after.tree())?;
                    store.layers().build_early(&changes, &Stoppable { reader, stop }, epoch, compression)?;
                }
                Ok(())
            });
            let outcome = run_steps(sender);
            stop.set();
            outcome
        })
    }
}

pub(crate) struct EarlyLayer {
    pub snapshots: Snapshots,
    pub epoch: Option<i64>,
    pub compression: Option<Compression>,
    pub sent: Instant,
}

fn in_background<'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> Result<()> + Send + 'scope,
) {
    let at_low_priority = || {
        // On Linux this is the thread's own, and the threads that it starts inherit it.
        let lowered = rustix::process::nice(NICENESS);
        let outcome = work().map_err(|error| error.to_string());
        tracing::debug!(?lowered, ?outcome, "worked ahead");
    };
    let thread = std::thread::Builder::new().name("ahead".into()).stack_size(crate::STACK_BYTES);
    if let Err(error) = thread.spawn_scoped(scope, at_low_priority) {
        tracing::debug!(%error, "nothing is done ahead");
    }
}

#[derive(Default)]
struct Stop(Mutex<bool>, Condvar);

impl Stop {
    fn set(&self) {
        *self.0.lock() = true;
        self.1.notify_all();
    }

    fn check(&self) -> Result<()> {
        if *self.0.lock() { Err(BuildError::Cancelled) } else { Ok(()) }
    }

    fn wait(&self, time: Duration) -> Result<()> {
        self.1.wait_while_for(&mut self.0.lock(), |is_set| !*is_set, time);
        self.check()
    }
}

struct Stoppable<'a> {
    reader: &'a Reader<'a>,
    stop: &'a Stop,
}

impl ContentReader for Stoppable<'_> {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.stop.check().map_err(io::Error::other)?;
        self.reader.read_at(file, offset, buffer)
    }

    fn data_ranges(&self, file: &FileData) -> Option<Vec<Range<u64>>> {
        self.reader.data_ranges(file)
    }

    fn open_whole(&self, file: &FileData) -> io::Result<Option<OpenContent>> {
        self.reader.open_whole(file)
    }
}
