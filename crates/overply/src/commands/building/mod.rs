//! `overply build`.

mod agents;
mod args;
pub mod cache_flags;
mod check;
mod input;
mod interrupt;
mod outputs;
mod progress;
mod results;
pub mod values;

use std::process::ExitCode;
use std::sync::Arc;

use overply_builder::{BuildError, BuildOptions, Cancel, Event, Output, Target};

pub use self::args::{Build, Extras};
use self::input::Input;
pub use self::interrupt::exit_until_watched;
use self::progress::{Mode, Progress};
pub use self::results::{ResultFile, cannot_write};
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
        let given: Vec<&str> = options.plan.build_args.keys().map(String::as_str).collect();
        let warn = |message: &str| progress.show(Event::Warning { message, span: None });
        let proxies = crate::docker_settings::proxies(&given, warn);
        options.plan.build_args.extend(proxies);
        let cancel = Cancel::default();
        let interrupt = interrupt::watch(cancel.clone(), &options.outputs)?;
        let session = crate::engine::session(store, app.registry()?.clone(), &self.extras.ignored)?;
        let Input { context, dockerfile, project } = Input::open(&self, store)?;
        let agents = agents::Agents::start(&self.ssh, store)?;
        let options =
            BuildOptions { context, dockerfile, project, agents: agents.sockets.clone(), ..options };
        // A push cannot be taken back. Without one, an output may still make the files' directory.
        let pushes = options.outputs.iter().any(|output| output.target == Target::Registry);
        let files = pushes.then(|| results::Files::reserve(&self)).transpose()?;
        let listener = progress.clone();
        let built = session.build(&options, cancel, move |event| listener.show(event));
        progress.end();
        let built = built.map_err(|error| {
            let code = error.exit_code().filter(|_| self.extras.passes_on_exit_code).unwrap_or(1);
            interrupt.failure().unwrap_or_else(|| failure(error, progress.source()).exit_code(code))
        })?;

        if self.checks_only() {
            return check::report(&self, &built.violations, &progress.source().unwrap_or_default());
        }
        files.map_or_else(|| results::Files::reserve(&self), Ok)?.write(&built)?;
        progress.summarize(&built);
        if self.quiet && !options.outputs.iter().any(Output::is_stdout) {
            results::image_id(&built).map_or(Ok(()), crate::output::line)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn failure(error: BuildError, source: Option<SourceFile>) -> Failure {
    let source = &source.unwrap_or_default();
    let (span, hint, last_output) = (error.span(), error.hint(), error.last_output().to_vec());
    let failure = match error {
        BuildError::Plan(error) if error.hint().is_some() || hint.is_none() => {
            return fault_in(source, error);
        }
        error => hint.into_iter().fold(Failure::from(error), Failure::hint).quoting(last_output),
    };
    span.into_iter().fold(failure, |failure, span| failure.at(source, span))
}
