//! One instruction that changes files: found in the cache, or executed and recorded there.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use overply_plan::{Input, Stage, Step};
use overply_store::{Purpose, Snapshot, is_hollow};
use overply_tree::{Costs, Tree, TreeError};

use crate::build::Build;
use crate::cache::LastBuild;
use crate::events::Task;
use crate::key::{self, CacheKey, RunSettings, StepKey};
use crate::mounted::Fate;
use crate::reader::Reader;
use crate::records::StepResult;
use crate::sources::Files;
use crate::state::State;
use crate::{BuildError, Layering, Result, StepPlace};

/// How often a context is listed before a file that keeps changing fails the build.
const ATTEMPTS: usize = 3;

pub(crate) struct Job<'a> {
    pub build: &'a Build<'a>,
    pub task: Task<'a>,
    pub key: StepKey,
    pub step: &'a Step,
    pub fate: Fate,
    pub state: &'a State,
    inputs: HashMap<Input, Files>,
    /// Names this place in this Dockerfile, whatever instruction stands there.
    place: CacheKey,
    /// Whether there is nothing to explain: a step before this one ran, or the reason has been given.
    is_explained: Cell<bool>,
    has_run: Cell<bool>,
    context_changed: Arc<AtomicBool>,
}

impl<'a> Job<'a> {
    /// Without a `place`, it reports nothing.
    pub fn start(
        build: &'a Build<'a>,
        stage: &'a Stage,
        step: &'a Step,
        place: Option<StepPlace<'_>>,
        state: &'a State,
        inputs: HashMap<Input, Files>,
        follows_a_miss: bool,
    ) -> Self {
        let options = build.options;
        let mut definition = key::define(&step.op, |op| RunSettings {
            platform: &stage.platform,
            hosts: options.extra_hosts.iter().map(|(name, _)| name.as_str()).collect(),
            engine: build.executor.key_part(&build.services.store, op),
            limits: &options.limits,
        });
        if !options.ignored.is_empty()
            && matches!(step.op, overply_plan::Op::Copy(_) | overply_plan::Op::Run(_))
        {
            definition["ignored"] = options.ignored.clone().into();
        }
        let is_uncached = options.no_cache_stages.iter().any(|name| name.eq_ignore_ascii_case(&stage.name));
        Self {
            build,
            task: place.map_or_else(Task::unreported, |_| build.services.reporter.start(place, &step.text)),
            key: StepKey::new(state.id(), definition, !options.no_cache && !is_uncached),
            step,
            fate: Fate::Mounted,
            state,
            inputs,
            place: CacheKey::place(
                &options.project,
                &stage.platform,
                &stage.name,
                place.map_or(0, |place| place.number),
            ),
            is_explained: follows_a_miss.into(),
            has_run: false.into(),
            context_changed: Arc::default(),
        }
    }

    /// Gives the result, and whether the step had to run.
    pub fn finish(
        self,
        perform: impl Fn(&Self) -> Result<Arc<StepResult>>,
    ) -> Result<(Arc<StepResult>, bool)> {
        let mut retries = 1..ATTEMPTS;
        let result = self.build.cache.alone_at(&self.key, || {
            self.task.restart_clock();
            loop {
                let result = perform(&self);
                // A directory that has vanished fails its listing, which no reader sees.
                let has_changed = self.context_changed.swap(false, Ordering::Relaxed)
                    || matches!(result, Err(BuildError::Tree(TreeError::Unreadable(_))));
                if result.is_ok() || !has_changed || retries.next().is_none() {
                    return result;
                }
                self.inputs.values().try_for_each(Files::close)?;
            }
        })?;
        self.this_build().save(&self.build.services.store, self.place)?;
        let has_run = self.has_run.get();
        self.task.finish(!has_run, result.execution.costs());
        Ok((result, has_run))
    }

    pub fn input(&self, input: Input) -> Files {
        self.inputs.get(&input).cloned().unwrap_or_else(|| Files::Built(State::default()))
    }

    pub fn open(&self, files: &Files) -> Result<(Tree, Reader<'a>)> {
        self.task.aside(|| files.open(self.build.services, self.context_changed.clone()))
    }

    pub fn warn(&self, message: &str) {
        self.build.services.reporter.warn(message, Some(self.step.span));
    }

    /// The filesystem that the step changes. Asking for it means that the cache did not have the step.
    pub fn parent(&self) -> Result<Snapshot> {
        self.has_run.set(true);
        let Build { services, ahead, .. } = self.build;
        // Its thread reads certificates and credentials, which would not be in their places during a command.
        if !self.build.executor.takes_over_the_root() {
            ahead.prepare_pushes();
        }
        let snapshot = || self.state.snapshot_for(services, self.fate.purpose());
        self.task.aside(|| {
            if self.state.is_at_hand(services)? { snapshot() } else { ahead.hashing_context(snapshot) }
        })
    }

    /// Executes a step that only edits the tree without fetching its parent's files, if that is possible and
    /// spares a download. `edit` gives the new tree, and whatever holds its files.
    pub fn execute_alone<Holder>(
        &self,
        reader: &Reader<'_>,
        edit: impl FnOnce(&Tree) -> Result<(Tree, Holder)>,
        keys: impl FnOnce() -> Result<Vec<CacheKey>>,
    ) -> Result<Option<Arc<StepResult>>> {
        let Build { services, options, outlines, cache, .. } = self.build;
        if self.fate != Fate::Exported
            || options.layering() == Layering::Squash
            || self.state.is_at_hand(services)?
        {
            return Ok(None);
        }
        let Some(before) = self.task.aside(|| outlines.with_accounts(self.state))? else { return Ok(None) };
        let (after, _holder) = edit(&before)?;
        let changes = overply_tree::diff(&before, &after)?;
        // An archive can link to a file that was there before.
        if changes.iter().any(|change| change.entry().is_none_or(is_hollow)) {
            return Ok(None);
        }
        self.has_run.set(true);
        self.explain_miss(|| Ok(None))?;
        let snapshots = services.store.snapshots().for_purpose(Purpose::Reading);
        let written = snapshots.write_changes(&Snapshot::default(), changes, reader, true)?;
        reader.confirm_all(&written)?;
        let costs = Costs { added: written.added_to(&before)?, ..Costs::default() };
        cache.save_alone(&keys()?, &written.snapshot, costs).map(Some)
    }

    /// Says why the step runs. `changed_files` tells how its inputs differ from those of its last execution.
    pub fn explain_miss(&self, changed_files: impl FnOnce() -> Result<Option<String>>) -> Result<()> {
        if self.is_explained.replace(true) {
            return Ok(());
        }
        let reason = match self.key.may_reuse {
            false => Some("the cache is turned off".to_owned()),
            true => match changed_files()? {
                Some(files) => Some(files),
                None => self.this_build().difference(&self.build.services.store, self.place)?,
            },
        };
        reason.inspect(|reason| self.task.missed(reason));
        Ok(())
    }

    /// Says why a step that was recorded runs again, even if one before it ran.
    pub fn explain_rerun(&self, reason: &str) {
        self.is_explained.set(true);
        self.task.missed(reason);
    }

    /// Says why the step need not run after all.
    pub fn explain_reuse(&self, reason: &str) {
        self.has_run.set(false);
        self.task.reused(reason);
    }

    fn this_build(&self) -> LastBuild {
        let base = || self.state.base.as_ref().map_or_else(|| "scratch".into(), |base| base.description());
        LastBuild {
            parent: self.state.id(),
            base: self.state.steps.is_empty().then(base),
            definition: LastBuild::without_values(&self.key.definition),
            text: self.step.text.clone(),
        }
    }
}
