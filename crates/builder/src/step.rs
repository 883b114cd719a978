//! One instruction that changes files: found in the cache, or executed and recorded there.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use overply_image::Digest;
use overply_plan::{Input, Op, Stage, Step};
use overply_store::{Engine, EngineChoice, Snapshot};
use serde_json::json;

use crate::cache::{LastBuild, Recipe};
use crate::events::Task;
use crate::sources::Files;
use crate::state::{State, StepResult};
use crate::{Build, Result, StepPlace, copy, digest_of, locked, run, workdir};

pub(crate) struct Job<'a> {
    pub build: &'a Build<'a>,
    pub task: Task<'a>,
    pub recipe: Recipe,
    step: &'a Step,
    state: &'a State,
    inputs: HashMap<Input, Files>,
    /// Names this place in this Dockerfile, whatever instruction stands there.
    place: Digest,
    /// Whether there is nothing to explain: a step before this one ran, or the reason has been given.
    is_explained: Cell<bool>,
    has_run: Cell<bool>,
}

impl<'a> Job<'a> {
    pub fn start(
        build: &'a Build<'a>,
        stage: &'a Stage,
        step: &'a Step,
        place: StepPlace<'_>,
        state: &'a State,
        inputs: HashMap<Input, Files>,
        follows_a_miss: bool,
    ) -> Self {
        let options = build.options;
        let mut definition = json!(step.op);
        if let Op::Run(_) = step.op {
            definition["platform"] = stage.platform.to_string().into();
            // As in BuildKit, the names count and their addresses do not.
            let hosts: BTreeSet<&String> = options.extra_hosts.iter().map(|(name, _)| name).collect();
            if !hosts.is_empty() {
                definition["hosts"] = json!(hosts);
            }
            // Whoever asks for Docker's behaviour wants to see it, not the cached result of another engine.
            if build.builder.store.engines().choice() == EngineChoice::Only(Engine::Classic) {
                definition["engine"] = Engine::Classic.name().into();
            }
        }
        let may_reuse = !options.no_cache && !options.no_cache_stages.contains(&stage.name);
        Self {
            build,
            task: build.builder.reporter.start(Some(place), &step.text),
            recipe: Recipe::new(state.id(), definition, may_reuse),
            step,
            state,
            inputs,
            place: digest_of(&(&options.project, stage.platform.to_string(), &stage.name, place.number)),
            is_explained: follows_a_miss.into(),
            has_run: false.into(),
        }
    }

    /// Gives the result, and whether the step had to run.
    pub fn finish(self) -> Result<(Arc<StepResult>, bool)> {
        // Stages often begin alike. One does the work, and the others then find it in the cache.
        let turn = self.build.cache.turn(&self.recipe);
        let _turn = self.task.aside(|| locked(&turn));
        let result = match &self.step.op {
            Op::Copy(op) => copy::perform(&self, op),
            Op::Run(op) => run::perform(&self, op),
            Op::Workdir { path, user } => workdir::perform(&self, path, user),
            Op::Config => workdir::perform(&self, "/", ""),
        }?;
        self.this_build().save(self.build.builder.store, self.place)?;
        let has_run = self.has_run.get();
        self.task.finish(!has_run, result.execution.costs());
        Ok((result, has_run))
    }

    pub fn input(&self, input: Input) -> Files {
        self.inputs.get(&input).cloned().unwrap_or_else(|| Files::Built(State::default()))
    }

    pub fn warn(&self, message: &str) {
        self.build.builder.reporter.warn(message, Some(self.step.span));
    }

    /// The filesystem that the step changes. Asking for it means that the cache did not have the step.
    pub fn parent(&self) -> Result<Snapshot> {
        self.has_run.set(true);
        self.task.aside(|| self.state.snapshot(self.build.builder))
    }

    /// Says why the step runs. `changed_files` tells how its inputs differ from those of its last execution.
    pub fn explain_miss(&self, changed_files: impl FnOnce() -> Result<Option<String>>) -> Result<()> {
        if self.is_explained.replace(true) {
            return Ok(());
        }
        let reason = match self.recipe.may_reuse {
            false => "the cache is turned off".to_owned(),
            true => match changed_files()? {
                Some(files) => files,
                None => self.this_build().difference(self.build.builder.store, self.place)?,
            },
        };
        self.task.missed(&reason);
        Ok(())
    }

    fn this_build(&self) -> LastBuild {
        let base = || self.state.base.as_ref().map_or_else(|| "scratch".into(), |base| base.description());
        LastBuild {
            parent: self.state.id(),
            base: self.state.steps.is_empty().then(base),
            definition: self.recipe.definition.clone(),
            text: self.step.text.clone(),
        }
    }
}
