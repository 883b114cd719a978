//! What the instructions of one stage read and change.

use std::cell::RefCell;
use std::collections::BTreeSet;

use overply_dockerfile::{CommandLine, Error, Span, Variables, path};
use overply_image::ImageConfig;

use crate::Options;
use crate::environment::Environment;
use crate::scope::{Expansion, Scope};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What all stages have in common.
pub(crate) struct Shared<'a> {
    pub options: &'a Options,
    pub expansion: Expansion,
    pub globals: Environment,
    pub proxies: Environment,
    /// The name and the value of each ARG that the history shows.
    pub assigned: RefCell<BTreeSet<(String, String)>>,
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
}
