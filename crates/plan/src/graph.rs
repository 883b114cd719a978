//! Which stages the target needs, and in which order.

use std::collections::BTreeSet;

use overply_dockerfile::{self as syntax, Dockerfile, Error, Instruction, Span, parse_trigger};
use overply_image::{ImageConfig, Platform};

use crate::credentials::hide_arguments;
use crate::lower::{Arguments, Lowering, Shared};
use crate::names::{Names, Referent};
use crate::scope::Expansion;
use crate::{Base, Input, Options, Plan, PlanError, Resolved, Resolver, Stage, Step, args, checks};

/// Lowers the target stage and every stage that it needs.
pub fn plan(
    dockerfile: &Dockerfile,
    options: &Options,
    resolver: &mut dyn Resolver,
) -> Result<Plan, PlanError> {
    args::check_frontend(dockerfile, options)?;
    let expansion = Expansion::new(dockerfile.escape);
    let mut globals = args::globals(dockerfile, options, &expansion)?;
    let options = &args::with_context_time(options, &mut globals, resolver)?;
    let epoch = args::epoch(options, &globals)?;
    let proxies = args::proxies(&options.build_args);
    let shared = Shared { options, expansion, globals, proxies, assigned: Default::default() };
    let mut planner = Planner {
        dockerfile,
        shared: &shared,
        names: Names::new(dockerfile, resolver),
        outcomes: vec![None; dockerfile.stages.len()],
        stages: Vec::new(),
        arguments: Vec::new(),
        trigger_args: BTreeSet::new(),
    };

    let target = planner.names.target(options.target.as_deref())?;
    // Stages need only earlier ones, so this ends. It is a loop because chains may be very long.
    let first = if options.with_unused_stages { 0 } else { target };
    let mut pending = Vec::from_iter((first..=target).rev());
    while let Some(&index) = pending.last() {
        let missing =
            if planner.outcomes[index].is_some() { Vec::new() } else { planner.visit(index, target)? };
        if missing.is_empty() {
            pending.pop();
        }
        pending.extend(missing.into_iter().rev());
    }

    let mut stages = planner.stages;
    hide_arguments(&mut stages, &shared.assigned.borrow());
    if let Some(last) = stages.last_mut() {
        last.config.config.labels.extend(options.labels.clone());
        settle_platform(&mut last.config, options.target_platform.as_ref());
    }
    let mut warnings = args::warnings(dockerfile, options, &shared.globals, &planner.trigger_args);
    warnings.extend(checks::run(dockerfile, options, &stages)?);
    Ok(Plan { stages, epoch, warnings })
}

/// As in BuildKit, `--platform` relabels the result, but what it leaves open stays as the base has it.
fn settle_platform(config: &mut ImageConfig, target: Option<&Platform>) {
    let mut platform = config.platform();
    if let Some(target) = target {
        if (&target.os, &target.architecture) != (&platform.os, &platform.architecture) {
            platform = Platform { os_features: platform.os_features, ..target.clone() };
        }
        platform.variant = target.variant.clone().or(platform.variant);
    }
    config.set_platform(&platform);
}

/// What became of a stage of the Dockerfile.
#[derive(Clone)]
enum Outcome {
    /// An index into the plan.
    Lowered(usize),
    /// A named context took its place.
    Replaced(Box<Resolved>),
}

struct Start {
    base: Base,
    config: ImageConfig,
    arguments: Arguments,
}

struct Planner<'a> {
    dockerfile: &'a Dockerfile,
    shared: &'a Shared<'a>,
    names: Names<'a>,
    outcomes: Vec<Option<Outcome>>,
    stages: Vec<Stage>,
    /// One for each of `stages`.
    arguments: Vec<Arguments>,
    trigger_args: BTreeSet<String>,
}

impl Planner<'_> {
    /// Lowers a stage, or returns the stages that must be lowered first.
    fn visit(&mut self, index: usize, target: usize) -> Result<Vec<usize>, PlanError> {
        let stage = &self.dockerfile.stages[index];
        let platform = self.platform(stage)?;
        if let Some(resolved) = self.names.replacement(stage, &platform)? {
            self.outcomes[index] = Some(Outcome::Replaced(Box::new(resolved.clone())));
            if index == target {
                let Start { base, config, arguments } = start_from(resolved, &platform);
                self.push(
                    index,
                    format!("FROM {}", stage_name(stage, index)),
                    base,
                    Vec::new(),
                    (config, arguments),
                );
            }
            return Ok(Vec::new());
        }

        let image = self.shared.expansion.scope(&self.shared.globals).word(&stage.image)?;
        let start = match self.names.base(&image, stage.image.span, index, &platform)? {
            Referent::Scratch => Start {
                base: Base::Scratch,
                config: ImageConfig::new(&platform),
                arguments: Arguments::default(),
            },
            Referent::Source(resolved) => start_from(*resolved, &platform),
            Referent::Stage(parent) => match &self.outcomes[parent] {
                None => return Ok(vec![parent]),
                Some(Outcome::Replaced(resolved)) => start_from((**resolved).clone(), &platform),
                Some(Outcome::Lowered(parent)) => Start {
                    base: Base::Stage(*parent),
                    config: self.stages[*parent].config.clone(),
                    arguments: self.arguments[*parent].clone(),
                },
            },
        };

        let from = stage.from.span;
        let triggers = start
            .config
            .config
            .on_build
            .iter()
            .map(|text| parse_trigger(text).map_err(|error| in_trigger(error.into(), text, from)));
        let triggers: Vec<Instruction> = triggers.collect::<Result<_, _>>()?;
        self.trigger_args.extend(triggers.iter().flat_map(args::declared_by).map(str::to_owned));
        let instructions = || triggers.iter().chain(&stage.instructions).enumerate();
        let locate = |position: usize, error| match triggers.get(position) {
            Some(trigger) => in_trigger(error, trigger.text(), from),
            None => error,
        };

        let (mut inputs, mut missing) = (Vec::new(), BTreeSet::new());
        for (position, instruction) in instructions() {
            inputs.push(
                self.inputs(instruction, index, &mut missing).map_err(|error| locate(position, error))?,
            );
        }
        if !missing.is_empty() {
            return Ok(missing.into_iter().collect());
        }

        let mut lowering = Lowering::new(self.shared, start.config, start.arguments);
        let mut steps = Vec::new();
        for ((position, instruction), inputs) in instructions().zip(&inputs) {
            let mut step =
                lowering.step(instruction, inputs).map_err(|error| locate(position, error.into()))?;
            if position < triggers.len() {
                step.span = from;
                step.text.insert_str(0, "ONBUILD ");
            }
            steps.push(step);
        }
        self.outcomes[index] = Some(Outcome::Lowered(self.stages.len()));
        self.push(index, format!("FROM {image}"), start.base, steps, lowering.finish(from)?);
        Ok(Vec::new())
    }

    fn push(
        &mut self,
        index: usize,
        text: String,
        base: Base,
        steps: Vec<Step>,
        end: (ImageConfig, Arguments),
    ) {
        let (stage, (config, arguments)) = (&self.dockerfile.stages[index], end);
        let (name, span, platform) = (stage_name(stage, index), stage.from.span, config.platform());
        self.stages.push(Stage { name, span, text, platform, base, steps, config });
        self.arguments.push(arguments);
    }

    fn platform(&self, stage: &syntax::Stage) -> Result<Platform, Error> {
        let Some(flag) = stage.from.flag("platform") else {
            return Ok(self.shared.options.platform().clone());
        };
        let text = self.shared.expansion.scope(&self.shared.globals).text(&flag.value, flag.span)?;
        Platform::parse(&text).map_err(|error| Error::new(flag.span, error.to_string()))
    }

    /// What an instruction's `--from` or mounts name. Stages that are not lowered yet go into `missing`.
    fn inputs(
        &mut self,
        instruction: &Instruction,
        index: usize,
        missing: &mut BTreeSet<usize>,
    ) -> Result<Vec<Option<Input>>, PlanError> {
        let referents = self.names.sources(instruction, index, self.shared.options.platform())?;
        let mut input = |referent| match referent {
            Referent::Scratch => Some(Input::Scratch),
            Referent::Source(resolved) => Some(Input::Source(resolved.id)),
            Referent::Stage(stage) => match &self.outcomes[stage] {
                Some(Outcome::Lowered(lowered)) => Some(Input::Stage(*lowered)),
                Some(Outcome::Replaced(resolved)) => Some(Input::Source(resolved.id)),
                None => {
                    missing.insert(stage);
                    None
                }
            },
        };
        Ok(referents.into_iter().map(|referent| referent.and_then(&mut input)).collect())
    }
}

fn start_from(resolved: Resolved, platform: &Platform) -> Start {
    let mut config = resolved.config.unwrap_or_default();
    if config.os.is_empty() || config.architecture.is_empty() {
        config.set_platform(platform);
    }
    Start { base: Base::Source(resolved.id), config, arguments: Arguments::default() }
}

fn stage_name(stage: &syntax::Stage, index: usize) -> String {
    stage.name.as_ref().map_or_else(|| format!("stage-{index}"), |name| name.text.clone())
}

/// A trigger is not in the Dockerfile, so its faults are shown at the FROM that set it off.
fn in_trigger(error: PlanError, trigger: &str, from: Span) -> PlanError {
    match error {
        PlanError::Dockerfile(error) => {
            let shown = overply_text::shortened(trigger.lines().next().unwrap_or_default(), 200);
            let message = format!("in the trigger `ONBUILD {shown}`: {}", error.message);
            Error { message, span: from, hint: error.hint }.into()
        }
        PlanError::Resolve { name, hint, source, .. } => {
            PlanError::Resolve { name, span: from, hint, source }
        }
        PlanError::Options { .. } => error,
    }
}
