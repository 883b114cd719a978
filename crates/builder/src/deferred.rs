//! Stages that need not run, although the shared cache has none of their files.
//!
//! A stage's *fingerprint* is a digest of its instructions and of what they read. Unlike a cache key, it
//! holds no execution, so it can be worked out without running anything. A `mode=min` cache lists the
//! fingerprints of its build, and gives each step that read another stage one more key, which names that
//! stage by its fingerprint. A stage with a listed fingerprint runs only once a step that reads it misses.

use std::collections::HashMap;
use std::sync::Arc;

use overply_image::Digest;
use overply_plan::{Input, Op, Plan, Stage, Step};
use parking_lot::Mutex;

use crate::build::Build;
use crate::job::Job;
use crate::key::StepKey;
use crate::records::StepResult;
use crate::sources::{Files, Sources};
use crate::state::{Fingerprints, StageResult, State};
use crate::{Result, copy, run};

pub(crate) struct Deferred<'a> {
    build: &'a Build<'a>,
    sources: &'a Sources<'a>,
    /// For each stage, its fingerprint if the shared cache lists that.
    listed: Vec<Option<Digest>>,
    /// Whether each stage's layers are part of the image.
    pub is_in_image: Vec<bool>,
    /// What this build's own export is to list.
    pub found: Mutex<Fingerprints>,
}

impl<'a> Deferred<'a> {
    pub fn find(build: &'a Build<'a>, plan: &Plan, sources: &'a Sources<'a>) -> Self {
        let mut is_in_image = vec![false; plan.stages.len()];
        plan.stages_of_target().for_each(|index| is_in_image[index] = true);
        let options = build.options;
        let may_defer = !(build.cache.shared.fingerprints.is_empty()
            || options.no_cache
            || options.cache_to.iter().any(|to| to.all_stages));
        let mut deferred = Self { build, sources, listed: Vec::new(), is_in_image, found: Mutex::default() };
        for (index, stage) in plan.stages.iter().enumerate() {
            let is_read = index + 1 < plan.stages.len();
            let listed = (may_defer && is_read).then(|| deferred.listed_fingerprint(stage)).flatten();
            deferred.listed.push(listed);
        }
        deferred
    }

    pub fn contains(&self, stage: usize) -> bool {
        self.listed[stage].is_some() && !self.is_in_image[stage]
    }

    /// The result of a step that reads a deferred stage, if the cache has it, and the fingerprint after it.
    pub fn look_up(
        &self,
        stage: &Stage,
        step: &Step,
        before: &StageResult,
    ) -> Result<Option<(Arc<StepResult>, Digest)>> {
        let is_deferred = |input| matches!(input, Input::Stage(index) if self.contains(index));
        if !step.op.inputs().into_iter().any(is_deferred) {
            return Ok(None);
        }
        let Some((job, inputs)) = self.describe(stage, step, &before.state) else { return Ok(None) };
        let found = self.build.cache.find(&job.key, &[job.key.reading(&inputs)])?;
        Ok(found.map(|found| (found.clone(), self.note(&job, &found, before.fingerprint(), &HashMap::new()))))
    }

    /// Gives the fingerprint after a step that has its result. `stages` maps the ids of the stages that
    /// it read to their fingerprints.
    pub fn note(
        &self,
        job: &Job<'_>,
        result: &StepResult,
        before: Digest,
        stages: &HashMap<Digest, Digest>,
    ) -> Digest {
        // Without its inputs, a step gets a fingerprint that no other build has.
        let Some(inputs) = job.key.inputs_of(&result.keys) else { return result.execution.id };
        let inputs: Vec<_> = inputs.iter().map(|id| *stages.get(id).unwrap_or(id)).collect();
        let (after, mut found) = (job.key.fingerprint(before, &inputs), self.found.lock());
        found.all.insert(after);
        if !stages.is_empty() {
            found.keys.insert(result.execution.id, job.key.reading(&inputs));
        }
        after
    }

    /// Stops at the first step that the cache does not list, which spares reading the others' inputs.
    fn listed_fingerprint(&self, stage: &Stage) -> Option<Digest> {
        let (mut fingerprint, empty) = (self.files(stage.base.into())?.id()?, State::default());
        for step in stage.steps.iter().filter(|step| step.op != Op::Config) {
            let (job, inputs) = self.describe(stage, step, &empty)?;
            let reused = self.build.options.reuse_steps.then(|| StepKey::as_reused(&inputs));
            let mut after = [Some(inputs), reused]
                .into_iter()
                .flatten()
                .map(|read| job.key.fingerprint(fingerprint, &read));
            let listed =
                after.find(|after| job.key.may_reuse && self.build.cache.shared.fingerprints.contains(after));
            fingerprint = listed?;
            self.found.lock().all.insert(fingerprint);
        }
        Some(fingerprint)
    }

    /// A job that reports nothing, and what it reads. An error is left for the step's run to meet.
    fn describe<'b>(
        &'b self,
        stage: &'b Stage,
        step: &'b Step,
        parent: &'b State,
    ) -> Option<(Job<'b>, Vec<Digest>)> {
        let files = step.op.inputs().into_iter().map(|input| Some((input, self.files(input)?)));
        let job = Job::start(self.build, stage, step, None, parent, files.collect::<Option<_>>()?, true);
        let inputs = match &step.op {
            Op::Copy(op) => copy::inputs(&job, op),
            Op::Run(op) => run::inputs(&job, op),
            Op::Workdir { .. } | Op::Config => Ok(Vec::new()),
        };
        let inputs = inputs.inspect_err(|error| tracing::debug!("no fingerprint for {}: {error}", step.text));
        Some((job, inputs.ok()?))
    }

    fn files(&self, input: Input) -> Option<Files> {
        Some(match input {
            Input::Context => self.sources.context(),
            Input::Scratch => Files::Built(State::default()),
            Input::Stage(index) => Files::Deferred(self.listed[index]?),
            Input::Source(id) => self.sources.named(id),
        })
    }
}
