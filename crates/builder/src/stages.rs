//! Running the stages of a plan side by side. A step waits only for the stages that it reads.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use overply_disk::OrDiskError;
use overply_dockerfile::Span;
use overply_plan::{Base, CopyOp, CopySource, Input, Op, Plan, Stage, Step};
use overply_store::Purpose;
use overply_tree::Costs;
use parking_lot::Mutex;

use crate::ahead::EarlyLayer;
use crate::build::Build;
use crate::deferred::Deferred;
use crate::job::Job;
use crate::mounted::{Fate, Mounted};
use crate::sources::{Files, Sources};
use crate::state::{Finished, StageResult, State};
use crate::{BuildError, Result, STACK_BYTES, StepPlace, copy, output, run, workdir};

struct Stages<'a> {
    build: &'a Build<'a>,
    plan: &'a Plan,
    sources: &'a Sources<'a>,
    deferred: Deferred<'a>,
    mounted: Mounted,
    early_layers: Sender<EarlyLayer>,
    /// The steps that have yet to read the context. After the last, its tree is freed.
    context_readers: &'a AtomicUsize,
    /// `None` once the stage has failed.
    results: Vec<OnceLock<Option<Arc<StageResult>>>>,
    /// The first of the gravest.
    failure: Mutex<Option<BuildError>>,
}

#[derive(PartialEq, PartialOrd)]
enum Gravity {
    Stopped,
    SharedCache,
    Fatal,
}

impl Gravity {
    fn of(error: &BuildError) -> Self {
        match error {
            BuildError::Step { cause, .. } => Self::of(cause),
            BuildError::Cancelled => Self::Stopped,
            BuildError::CachedLayer(_) => Self::SharedCache,
            _ => Self::Fatal,
        }
    }
}

/// The platforms are built one after the other.
pub(crate) fn run(build: &Build<'_>, plans: &[Plan], sources: &Sources<'_>) -> Result<Vec<Finished>> {
    let steps = plans.iter().flat_map(|plan| &plan.stages).flat_map(|stage| &stage.steps);
    let context_readers = steps.filter(|step| reads_context(step)).count().into();
    build.ahead.compressing(|early_layers| {
        plans
            .iter()
            .map(|plan| run_plan(build, plan, sources, &context_readers, early_layers.clone()))
            .collect()
    })
}

fn run_plan(
    build: &Build<'_>,
    plan: &Plan,
    sources: &Sources<'_>,
    context_readers: &AtomicUsize,
    early_layers: Sender<EarlyLayer>,
) -> Result<Finished> {
    // The engine that observes reads packed files as they are.
    let mounted = if build.options.reuse_steps { Mounted::default() } else { Mounted::of(plan) };
    for input in mounted.inputs() {
        if let Input::Source(id) = input
            && let Files::Built(State { base: Some(base), .. }) = sources.named(id)
        {
            *base.purpose.lock() = Purpose::Mounting;
        }
    }
    let results = plan.stages.iter().map(|_| OnceLock::new()).collect();
    let deferred = Deferred::find(build, plan, sources);
    let stages = Stages {
        build,
        plan,
        sources,
        deferred,
        mounted,
        early_layers,
        context_readers,
        results,
        failure: Mutex::default(),
    };
    // Stages are taken in order, and each needs only earlier ones, so no worker waits for one that has none.
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indices.take_while(|&index| index < plan.stages.len()) {
            if !stages.deferred.contains(index) {
                stages.run_once(index);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..plan.stages.len().min(most_at_once(build)) {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            if let Err(error) = thread.or_cannot("start", "a thread") {
                stages.fail(error.into());
            }
        }
    });
    if let Some(error) = stages.failure.lock().take() {
        return Err(error);
    }
    for (stage, _) in plan.stages.iter().zip(&stages.results).filter(|(_, slot)| slot.get().is_none()) {
        stages.report_spared(stage);
    }
    let fingerprints = stages.deferred.found.into_inner();
    let results: Vec<_> = stages.results.into_iter().filter_map(|slot| slot.into_inner()?).collect();
    let (target, last) = results.last().zip(plan.stages.last()).ok_or(BuildError::Cancelled)?;
    Ok(Finished {
        target: target.clone(),
        config: last.config.clone(),
        epoch: plan.epoch,
        stages: results,
        fingerprints,
    })
}

/// Each running stage holds a mount, its threads and a container. Many wait for the network, not a core.
fn most_at_once(build: &Build<'_>) -> usize {
    if build.executor.takes_over_the_root() {
        return 1;
    }
    (2 * std::thread::available_parallelism().map_or(1, usize::from)).max(8)
}

fn reads_context(step: &Step) -> bool {
    step.op.inputs().contains(&Input::Context)
}

impl Stages<'_> {
    fn fail(&self, error: BuildError) {
        let mut kept = self.failure.lock();
        // Cancelling is for good, and a build whose shared cache is damaged starts again without it.
        if Gravity::of(&error) == Gravity::Fatal {
            self.build.services.cancel.cancel();
        }
        // A stage that was only stopped may get here before the one that stopped it.
        if kept.as_ref().is_none_or(|kept| Gravity::of(kept) < Gravity::of(&error)) {
            *kept = Some(error);
        }
    }

    fn run_once(&self, index: usize) -> &Option<Arc<StageResult>> {
        self.results[index].get_or_init(|| self.run_stage(index).map_err(|error| self.fail(error)).ok())
    }

    fn wait_for(&self, index: usize) -> Result<Arc<StageResult>> {
        let result =
            if self.deferred.contains(index) { self.run_once(index) } else { self.results[index].wait() };
        result.clone().ok_or(BuildError::Cancelled)
    }

    fn label(&self, stage: &Stage) -> String {
        match self.build.options.target_platforms().len() {
            1 => stage.name.clone(),
            _ => format!("{} {}", stage.platform, stage.name),
        }
    }

    /// A deferred stage that nothing has needed counts as cached.
    fn report_spared(&self, stage: &Stage) {
        let (label, steps) = (self.label(stage), stage.steps.iter().filter(|step| step.op != Op::Config));
        let count = steps.clone().count();
        for (number, step) in (1..).zip(steps) {
            let place = StepPlace { stage: &label, number, count };
            self.build.services.reporter.start(Some(place), &step.text).finish(true, Costs::default());
        }
    }

    fn files(&self, input: Input) -> Result<Files> {
        Ok(match input {
            Input::Context => self.sources.context(),
            Input::Scratch => Files::Built(State::default()),
            Input::Stage(index) => Files::Built(self.wait_for(index)?.state.clone()),
            Input::Source(id) => self.sources.named(id),
        })
    }

    fn run_stage(&self, index: usize) -> Result<Arc<StageResult>> {
        let stage = &self.plan.stages[index];
        let (mut result, import) = match (stage.base, self.files(stage.base.into())?) {
            (Base::Stage(index), _) => ((*self.wait_for(index)?).clone(), None),
            (_, Files::Built(state)) => (StageResult { state, ..StageResult::default() }, None),
            _ => (StageResult::default(), Some(import_step(stage))),
        };
        let steps = || import.iter().chain(&stage.steps);
        let count = steps().filter(|step| step.op != Op::Config).count();
        let label = self.label(stage);
        let mut place = StepPlace { stage: &label, number: 0, count };
        let mounted_steps = self.mounted.steps(self.plan, index);
        let unmounted = if index + 1 == self.plan.stages.len() { Fate::Exported } else { Fate::Read };
        for (position, step) in steps().enumerate() {
            let changes_files = step.op != Op::Config;
            if changes_files {
                place.number += 1;
                let is_mounted = position.saturating_sub(import.iter().len()) < mounted_steps;
                let fate = match is_mounted {
                    true if self.build.options.reuse_steps => Fate::Read,
                    true => Fate::Mounted,
                    false => unmounted,
                };
                let has_run = self
                    .run_step(stage, step, place, fate, &mut result)
                    .map_err(|cause| self.blame(step.span, cause))?;
                result.has_run |= has_run;
                result.unmounted_steps =
                    if matches!(step.op, Op::Run(_)) { 0 } else { result.unmounted_steps + 1 };
                if has_run {
                    self.compress_early(index, &result.state);
                }
            }
            result.history.extend(step.created_by.clone().map(|text| (text, changes_files)));
        }
        Ok(Arc::new(result))
    }

    /// Offers the layer of the last step of `state`, if an output or a cache is going to want it.
    fn compress_early(&self, stage: usize, state: &State) {
        let options = self.build.options;
        let (epoch, compression) = match options.cache_to.iter().find(|to| to.all_stages) {
            _ if self.deferred.is_in_image[stage] && output::has_image(options) => {
                (self.plan.epoch, output::compression(options))
            }
            Some(cache) => (None, Some(cache.compression)),
            None => return,
        };
        if let Some(snapshots) = state.steps.last().and_then(|step| *step.snapshots.lock()) {
            // Nobody listens once the work ahead has failed.
            let _ =
                self.early_layers.send(EarlyLayer { snapshots, epoch, compression, sent: Instant::now() });
        }
    }

    /// Gives whether the step had to run.
    fn run_step(
        &self,
        stage: &Stage,
        step: &Step,
        place: StepPlace<'_>,
        fate: Fate,
        result: &mut StageResult,
    ) -> Result<bool> {
        if let Some((found, fingerprint)) = self.deferred.look_up(stage, step, result)? {
            self.build.services.reporter.start(Some(place), &step.text).finish(true, found.execution.costs());
            result.state.steps.push(found);
            result.fingerprint = Some(fingerprint);
            return Ok(false);
        }
        let (services, reads_stage) = (self.build.services, |input: &Input| matches!(input, Input::Stage(_)));
        // No cache can have the first step on an image that the store lacks, so the pull need not wait for a stage.
        if step.op.inputs().iter().any(reads_stage)
            && result.state.steps.is_empty()
            && self.build.cache.shared.is_empty()
            && !result.state.is_at_hand(services)?
        {
            result.state.snapshot(services)?;
        }
        let (mut inputs, mut stages_read) = (HashMap::new(), HashMap::new());
        for input in step.op.inputs() {
            inputs.insert(input, self.files(input)?);
            if let Input::Stage(index) = input {
                let read = self.wait_for(index)?;
                stages_read.insert(read.state.id(), read.fingerprint());
            }
        }
        self.build.services.check_cancelled()?;
        let mut job = Job::start(self.build, stage, step, Some(place), &result.state, inputs, result.has_run);
        job.fate = fate;
        let fingerprint = Cell::new(None);
        let (finished, has_run) = job.finish(|job| {
            let finished = match &step.op {
                Op::Copy(op) => copy::perform(job, op),
                Op::Run(op) => run::perform(job, op),
                Op::Workdir { path, user } => workdir::perform(job, path, user),
                Op::Config => workdir::perform(job, "/", ""),
            }?;
            fingerprint.set(Some(self.deferred.note(job, &finished, result.fingerprint(), &stages_read)));
            Ok(finished)
        })?;
        result.fingerprint = fingerprint.get();
        if reads_context(step) && self.context_readers.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.sources.context().close()?;
        }
        result.state.steps.push(finished);
        Ok(has_run)
    }

    /// Whatever goes wrong once the build has been stopped is only a result of that.
    fn blame(&self, span: Span, cause: BuildError) -> BuildError {
        if self.build.services.cancel.is_cancelled() && !matches!(cause, BuildError::Exit { .. }) {
            return BuildError::Cancelled;
        }
        BuildError::Step { span, cause: cause.into() }
    }
}

/// A stage that starts from plain files begins by copying them.
fn import_step(stage: &Stage) -> Step {
    let copy = CopyOp {
        from: stage.base.into(),
        sources: vec![CopySource::Path { path: "/".into(), parents_from: None, unpack: false }],
        dest: "/".into(),
        dest_is_dir: true,
        chown: None,
        chmod: None,
        link: false,
        excludes: Vec::new(),
        is_add: false,
    };
    Step {
        span: stage.span,
        text: stage.text.clone(),
        created_by: Some(stage.text.clone()),
        op: Op::Copy(copy),
    }
}
