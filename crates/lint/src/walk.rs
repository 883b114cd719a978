//! The walk over a Dockerfile's stages and steps.

use std::cell::Cell;
use std::collections::HashMap;

use overply_context::Context;
use overply_dockerfile::{Command, CommandLine, Dockerfile, Instruction, Keyword, Span, parse, path};
use overply_plan::{
    Base, CopyOp, CopySource, EmptyImages, Input, Op, Options, Plan, PlanError, RunOp, Step, plan,
};
use overply_tree::TreeError;

use crate::checks::{self, Archives, Caches, Installed, Installs, ShippedRun};
use crate::fix::{self, Site};
use crate::follow::{self, ContextFiles, File, Files, Kind, Place, Script, Session, Surroundings, Trace};
use crate::{Finding, LintError, suppress};

/// The entries and shell statements that one walk may handle.
pub(crate) const MAX_WORK: usize = 5_000_000;

/// What stays the same between walks over versions of one Dockerfile.
pub(crate) struct Project<'a> {
    context: &'a Context,
    options: &'a Options,
    files: ContextFiles<'a>,
}

pub(crate) struct Walked {
    /// In order of position. Their rewrites have not been tried yet.
    pub findings: Vec<Finding>,
    /// The span of each step.
    pub steps: Vec<Span>,
}

impl<'a> Project<'a> {
    pub fn new(context: &'a Context, options: &'a Options) -> Self {
        Self { context, options, files: ContextFiles::new(context.tree()) }
    }

    pub fn walk(&mut self, source: &str, work_left: &Cell<usize>) -> Result<Walked, LintError> {
        let dockerfile = parse(source).map_err(PlanError::from)?;
        let plan = plan(&dockerfile, self.options, &mut EmptyImages)?;
        let instructions = dockerfile.stages.iter().flat_map(|stage| &stage.instructions);
        let config = plan.stages.last().map(|stage| &stage.config.config);
        let mut walk = Walk {
            source,
            dockerfile: &dockerfile,
            instructions: instructions.map(|instruction| (instruction.span, instruction)).collect(),
            context: self.context,
            context_files: &mut self.files,
            start: config
                .map(|config| [config.entrypoint.as_slice(), &config.cmd].concat())
                .unwrap_or_default(),
            finished: Vec::new(),
            spans: Vec::new(),
            work_left,
            findings: Vec::new(),
        };
        walk.stages(&plan)?;
        if work_left.get() == 0 {
            walk.findings.extend(walk.spans.last().copied().map(too_much_work));
        }
        let mut findings = suppress::apply(source, &dockerfile, walk.findings);
        findings.sort_by_key(|finding| finding.span);
        Ok(Walked { findings, steps: walk.spans })
    }
}

/// What a stage hands to those derived from it.
#[derive(Clone, Default)]
struct State<'a> {
    files: Files,
    installs: Installs,
    installed: Installed,
    caches: Caches,
    archives: Archives,
    /// The number of the last RUN.
    last_run: Option<usize>,
    /// Whether a note says that the shell is not read.
    has_other_shell: bool,
    /// Whether the working directory depends on neither the base image nor a variable.
    has_literal_cwd: bool,
    /// The last ENTRYPOINT, or else the last CMD.
    start: Option<&'a Instruction>,
}

struct Walk<'a, 'c> {
    source: &'a str,
    dockerfile: &'a Dockerfile,
    instructions: HashMap<Span, &'a Instruction>,
    context: &'a Context,
    context_files: &'a mut ContextFiles<'c>,
    /// The image's entrypoint and command.
    start: Vec<String>,
    finished: Vec<State<'a>>,
    /// Of every step so far. Files refer to steps by their index here.
    spans: Vec<Span>,
    work_left: &'a Cell<usize>,
    findings: Vec<Finding>,
}

impl<'a> Walk<'a, '_> {
    fn stages(&mut self, plan: &Plan) -> Result<(), LintError> {
        let parent = |index: &usize| {
            if let Base::Stage(parent) = plan.stages[*index].base { Some(parent) } else { None }
        };
        let shipped: Vec<usize> = std::iter::successors(plan.stages.len().checked_sub(1), parent).collect();
        for (index, stage) in plan.stages.iter().enumerate() {
            let mut state = parent(&index).map(|parent| self.finished[parent].clone()).unwrap_or_default();
            self.spend(state.files.count());
            // The COPY instructions directly before the current step.
            let mut copies = Vec::new();
            for step in &stage.steps {
                if self.work_left.get() == 0 {
                    return Ok(());
                }
                self.spans.push(step.span);
                let instruction = self.instructions.get(&step.span).copied();
                match &step.op {
                    Op::Copy(copy) => {
                        copies.push((instruction, copy, self.spans.len() - 1));
                        self.copy(copy, step.span, &mut state, shipped.contains(&index))?;
                        continue;
                    }
                    Op::Run(run) => self.run(run, step, &copies, &mut state, shipped.contains(&index)),
                    Op::Workdir { path, .. } => state.files.make_directories(path, self.spans.len() - 1),
                    Op::Config => {}
                }
                copies.clear();
                instruction.into_iter().for_each(|instruction| state.note(instruction));
            }
            self.finished.push(state);
        }
        self.start_container(plan);
        Ok(())
    }

    fn spend(&self, work: usize) {
        self.work_left.set(self.work_left.get().saturating_sub(work));
    }

    fn copy(
        &mut self,
        copy: &CopyOp,
        span: Span,
        state: &mut State<'a>,
        shipped: bool,
    ) -> Result<(), TreeError> {
        let step = self.spans.len() - 1;
        for source in copy.sources.iter().filter(|_| copy.from == Input::Context) {
            if let CopySource::Path { path, .. } = source {
                self.context_files.load(path)?;
                self.findings.extend(checks::missing_source(path, span, self.context.tree())?);
            }
        }
        let from = match copy.from {
            Input::Context => Some(&self.context_files.files),
            Input::Stage(stage) => Some(&self.finished[stage].files),
            Input::Scratch | Input::Source(_) => None,
        };
        let taken = follow::copy(copy, from, &mut state.files, step);
        self.spend(taken.len());
        if copy.from == Input::Context {
            self.findings.extend(checks::clutter(copy, span, &taken, &self.context_files.files, shipped));
            state.installs.note_copy(copy, span, step, &taken, &self.context_files.files);
        }
        match copy.from {
            Input::Stage(stage) => {
                let from = &self.finished[stage];
                follow::copy_built(copy, Some((&from.files, from.last_run)), &mut state.files, step);
            }
            Input::Source(_) => follow::copy_built(copy, None, &mut state.files, step),
            Input::Context | Input::Scratch => {}
        }
        Ok(())
    }

    fn run(
        &mut self,
        run: &RunOp,
        step: &Step,
        copies: &[fix::EarlierCopy<'_>],
        state: &mut State<'a>,
        shipped: bool,
    ) {
        let number = self.spans.len() - 1;
        let instruction = self.instructions.get(&step.span).copied();
        let site = instruction.map(|instruction| Site {
            source: self.source,
            dockerfile: self.dockerfile,
            instruction,
            run,
            copies,
            files: &state.files,
            context: &self.context_files.files,
            has_literal_cwd: state.has_literal_cwd,
        });
        let mut rewrite = site.and_then(|site| site.rewrite());

        let argv = follow::argv_to_follow(run, instruction, self.source);
        let is_shell_form =
            instruction.is_some_and(|own| matches!(own.command, Command::Run(CommandLine::Shell(_))));
        if is_shell_form && !argv.iter().any(|word| follow::is_shell(word)) && !state.has_other_shell {
            self.findings.extend(argv.first().map(|shell| checks::other_shell(shell, step.span)));
            state.has_other_shell = !argv.is_empty();
        }
        let mut session = Session::new(&mut state.files, self.context, number, self.work_left);
        session.covered = run.mounts.iter().filter_map(follow::mount_target).map(str::to_owned).collect();
        session.user = run.user.clone();
        let trace = self.play(session, &argv, &run.env, &run.cwd, step.span);

        for mut finding in checks::layers(&trace, shipped) {
            if let Some((_, edits)) = rewrite.take_if(|(rule, _)| *rule == finding.rule) {
                finding.fix = edits;
            }
            self.findings.push(finding);
        }
        self.findings.extend(checks::unparsed(&trace));
        let around = Surroundings { variables: &trace.variables, files: &state.files };
        self.findings.extend(state.installs.check(&trace, run, around, self.source));
        state.last_run = Some(number);
        if shipped {
            let step = ShippedRun { trace: &trace, run, around, source: self.source, start: &self.start };
            self.findings.extend(state.caches.check(&step).into_iter().chain(state.installed.check(&step)));
            state.archives.note(&trace);
            self.findings.extend(checks::huge_uids(&trace));
        }
    }

    fn play(&self, session: Session<'_>, argv: &[String], env: &[String], cwd: &str, span: Span) -> Trace {
        let place = Place::at(span);
        let script = match self.instructions.get(&span) {
            Some(instruction) => Script::Written { instruction, source: self.source },
            None => Script::Argument(&place),
        };
        session.run(argv, env, cwd, script, place.clone())
    }

    fn start_container(&mut self, plan: &Plan) {
        let (Some(stage), Some(mut state)) = (plan.stages.last(), self.finished.pop()) else { return };
        let config = &stage.config.config;
        let volumes: Vec<String> = config.volumes.keys().map(|volume| path::absolute("/", volume)).collect();
        let is_mutable = |(path, file): &(&str, &File)| {
            file.kind == Kind::File && !volumes.iter().any(|volume| follow::is_within(path, volume))
        };
        let files = state.files.beneath("/").filter(is_mutable);
        self.findings.extend(checks::databases(files, self.context, &self.spans));

        self.findings.extend(state.archives.kept(&state.files));

        let Some(start) = state.start.filter(|_| self.work_left.get() > 0) else { return };
        self.spans.push(start.span);
        let mut session = Session::new(&mut state.files, self.context, self.spans.len() - 1, self.work_left);
        session.covered = volumes;
        let trace = self.play(
            session,
            &self.start,
            &config.env,
            &path::absolute("/", &config.working_dir),
            start.span,
        );
        self.findings.extend(checks::container_start(&trace).into_iter().chain(checks::unparsed(&trace)));
    }
}

impl<'a> State<'a> {
    fn note(&mut self, instruction: &'a Instruction) {
        let has_entrypoint = self.start.is_some_and(|start| start.keyword == Keyword::Entrypoint);
        match &instruction.command {
            Command::Workdir(word) => {
                self.has_literal_cwd =
                    (self.has_literal_cwd || word.text.starts_with('/')) && !word.text.contains('$');
            }
            Command::Entrypoint(_) => self.start = Some(instruction),
            Command::Cmd(_) if !has_entrypoint => self.start = Some(instruction),
            _ => {}
        }
    }
}

fn too_much_work(span: Span) -> Finding {
    let message =
        format!("the steps from here on were not checked: lint follows at most {MAX_WORK} file operations");
    Finding::not_checked(span, message, "`overply context` shows what makes the context large")
}
