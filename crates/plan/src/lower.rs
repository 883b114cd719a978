//! The instructions of one stage, in order.

use overply_dockerfile::{Command, CommandLine, Error, Instruction, Span, Variables, Word, path};
use overply_image::ImageConfig;

use crate::environment::Environment;
use crate::scope::{Expansion, Scope};
use crate::{Input, Op, Options, Step, copy, healthcheck};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What all stages have in common.
pub(crate) struct Shared<'a> {
    pub options: &'a Options,
    pub expansion: Expansion,
    pub globals: Environment,
    pub proxies: Environment,
}

/// What a stage passes on to the stages derived from it, besides its configuration.
#[derive(Clone, Default)]
pub(crate) struct Arguments {
    /// ENV and ARG together.
    pub variables: Environment,
    /// The names of every ARG, with or without a value.
    pub declared: Environment,
}

pub(crate) struct Lowering<'a> {
    pub shared: &'a Shared<'a>,
    /// Its `env` is kept in `image_env` until the stage ends.
    pub image: ImageConfig,
    pub image_env: Environment,
    pub arguments: Arguments,
    pub has_own_cmd: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(shared: &'a Shared<'a>, mut image: ImageConfig, mut arguments: Arguments) -> Self {
        let mut image_env = Environment::default();
        image_env.assign(&image.config.env);
        if image_env.value("PATH").is_none() {
            image_env.set("PATH", DEFAULT_PATH);
        }
        arguments.variables.assign(&image_env.assignments());
        image.config.on_build.clear();
        Self { shared, image, image_env, arguments, has_own_cmd: false }
    }

    /// `span` is the stage's FROM.
    pub fn finish(mut self, span: Span) -> Result<(ImageConfig, Arguments), Error> {
        self.image.config.env = self.image_env.assignments();
        let expansion = &self.shared.expansion;
        expansion.charge(span, [String::from_utf8_lossy(&self.image.to_bytes())])?;
        expansion
            .charge(span, self.image.config.exposed_ports.keys().chain(self.image.config.labels.keys()))?;
        let pairs = self.arguments.variables.pairs().chain(self.arguments.declared.pairs());
        expansion.charge(span, pairs.flat_map(|(name, value)| [name, value]))?;
        Ok((self.image, self.arguments))
    }

    /// `inputs` has what `--from`, or each `--mount`, names.
    pub fn step(&mut self, instruction: &Instruction, inputs: &[Option<Input>]) -> Result<Step, Error> {
        let mut op = Op::Config;
        let created_by = match &instruction.command {
            Command::Add(args) | Command::Copy(args) => {
                let from = inputs.first().copied().flatten().unwrap_or(Input::Context);
                let (copy, history) = copy::lower(instruction, args, from, &self.cwd(), self.scope())?;
                self.shared.expansion.charge(instruction.span, [&copy.dest])?;
                op = Op::Copy(copy);
                Some(history)
            }
            Command::Run(command) => {
                let (run, history) = self.run(instruction, command, inputs)?;
                op = Op::Run(run);
                Some(history)
            }
            Command::Workdir(word) => {
                op = self.workdir(word)?;
                Some(format!("WORKDIR {}", self.image.config.working_dir))
            }
            Command::Healthcheck(command) => {
                let (check, history) = healthcheck::lower(instruction, command.as_ref())?;
                self.image.config.healthcheck = Some(check);
                Some(history)
            }
            Command::Onbuild(trigger) => {
                self.image.config.on_build.push(trigger.text_with_heredocs());
                None
            }
            Command::From { .. } => None,
            Command::Arg(args) => Some(self.arg(args)?),
            Command::Cmd(command) => Some(self.cmd(command)),
            Command::Entrypoint(command) => Some(self.entrypoint(command)),
            Command::Env(pairs) => Some(self.env(pairs)?),
            Command::Expose(words) => Some(self.expose(words)?),
            Command::Label(pairs) => Some(self.label(pairs)?),
            Command::Maintainer(word) => Some(self.maintainer(word)),
            Command::Shell(words) => Some(self.shell(words)),
            Command::StopSignal(word) => Some(self.stop_signal(word)?),
            Command::User(word) => Some(self.user(word)?),
            Command::Volume(words) => Some(self.volume(words)?),
        };
        let text = summary(instruction);
        self.shared.expansion.charge(instruction.span, created_by.iter().chain([&text]))?;
        Ok(Step { span: instruction.span, text, created_by, op })
    }

    pub fn scope(&self) -> Scope<'_> {
        self.shared.expansion.scope(&self.arguments.variables)
    }

    pub fn cwd(&self) -> String {
        path::absolute("/", &self.image.config.working_dir)
    }

    pub fn argv(&self, command: &CommandLine) -> Vec<String> {
        match command {
            CommandLine::Shell(word) => self.with_shell(word.text.clone()),
            CommandLine::Exec(words) => words.iter().map(|word| word.text.clone()).collect(),
        }
    }

    pub fn with_shell(&self, command: String) -> Vec<String> {
        match self.image.config.shell.as_slice() {
            [] => vec!["/bin/sh".to_owned(), "-c".to_owned(), command],
            shell => shell.iter().cloned().chain([command]).collect(),
        }
    }

    fn workdir(&mut self, word: &Word) -> Result<Op, Error> {
        let written = self.scope().word(word)?;
        let path = path::absolute(&self.cwd(), &written);
        // BuildKit stores an absolute path as it was written, trailing slash included.
        self.image.config.working_dir = if written.starts_with('/') { written } else { path.clone() };
        let user = self.image.config.user.clone();
        self.shared.expansion.charge(word.span, [&user])?;
        Ok(if path == "/" { Op::Config } else { Op::Workdir { path, user } })
    }
}

fn summary(instruction: &Instruction) -> String {
    let mut text = instruction.keyword.to_string();
    for word in instruction.text().split_whitespace().skip(1) {
        text.extend([" ", word]);
    }
    if let (Command::Run(_), [heredoc]) = (&instruction.command, instruction.heredocs.as_slice()) {
        let mut lines = heredoc.body.trim().lines();
        let first = lines.next().unwrap_or_default();
        text.extend([" (", first, if lines.next().is_some() { "...)" } else { ")" }]);
    }
    text
}
