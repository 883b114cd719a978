//! `overply build`.

mod agents;
mod args;
mod input;
mod interrupt;
mod outputs;
mod progress;
mod results;
mod values;

use std::process::ExitCode;
use std::sync::Arc;

use overply_builder::{BuildError, Builder, Event};
use overply_runtime::Cancel;

pub use self::args::Build;
use self::input::Input;
use self::progress::{Mode, Progress};
use crate::app::App;
use crate::dockerfile::fault_in;
use crate::failure::Failure;
use crate::snippet::SourceFile;

impl Build {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let mut options = self.options()?;
        let store = app.store()?;
        let progress = Arc::new(Progress::new(if self.quiet { Mode::Quiet } else { self.progress }));
        let _ticker = progress.keep_drawing();
        let listener = |event: Event<'_>| progress.show(event);
        for message in self.secret.iter().filter_map(values::SecretFlag::warning) {
            listener(Event::Warning { message: &message, span: None });
        }
        let watcher = progress.clone();
        let registry = app.registry()?.with_progress(move |transfer| watcher.show_transfer(transfer));
        let cancel = Cancel::default();
        let builder = Builder::new(store, registry, cancel.clone(), &listener);

        let input = Input::open(&self, &builder, store)?;
        let interrupt = interrupt::watch(cancel, &options.outputs)?;
        let agents = agents::Agents::start(&self.ssh, store)?;
        (options.project, options.agents) = (input.project, agents.sockets.clone());
        let source = input.dockerfile;
        progress.set_source(source.clone());
        let dockerfile =
            overply_dockerfile::parse(&source.text).map_err(|error| fault_in(&source, error.into()))?;
        let built = builder.build(&dockerfile, &input.context, &options);
        progress.end();
        let built = built.map_err(|error| interrupt.failure().unwrap_or_else(|| failure(error, &source)))?;

        results::write_files(&self, &options, &built)?;
        progress.summarize(&built);
        if self.quiet && !outputs::uses_stdout(&options.outputs) {
            results::image_id(&built).map_or(Ok(()), crate::output::line)?;
        }
        store.collector().limit_cache(self.cache_limit.0)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn failure(error: BuildError, source: &SourceFile) -> Failure {
    let (span, hint, last_output) = (error.span(), error.hint(), error.last_output().to_vec());
    let failure = match error {
        BuildError::Plan(error) if error.hint().is_some() || hint.is_none() => {
            return fault_in(source, error);
        }
        error => hint.into_iter().fold(Failure::from(error), Failure::hint).quoting(last_output),
    };
    span.into_iter().fold(failure, |failure, span| failure.at(source, span))
}
