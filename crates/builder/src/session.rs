//! The entry point: a store, a registry client and an executor, which serve any number of builds.

use std::sync::Arc;

use overply_dockerfile::Dockerfile;
use overply_images::Images;
use overply_plan::{Plan, PlanError, Violation, Warning};
use overply_registry::Client;
use overply_runtime::Cancel;
use overply_store::Store;

use crate::ahead::Ahead;
use crate::build::Build;
use crate::cache::{Cache, StepLocks};
use crate::events::Reporter;
use crate::export::export;
use crate::outline::Outlines;
use crate::provenance::Invocation;
use crate::reuse::Recorder;
use crate::services::{Credentials, Services};
use crate::shared_cache::{SharedCache, inline};
use crate::sources::{Browser, Files, Sources};
use crate::state::Finished;
use crate::{BuildOptions, Built, DockerfileSource, Event, Executor, LentImages, Result, output, stages};

/// Any number of threads may build at once. A step that several of their builds need runs only once.
pub struct Session {
    store: Store,
    registry: Client,
    executor: Box<dyn Executor>,
    locks: StepLocks,
}

impl Session {
    pub fn new(store: Store, registry: Client, executor: impl Executor + 'static) -> Self {
        Self { store, registry, executor: Box::new(executor), locks: StepLocks::default() }
    }

    /// Builds one target. When it returns, its steps are in the cache for all to see, even after a failure.
    ///
    /// `cancel` must be this build's alone: a step that fails uses it to stop the others. `listener` is
    /// called from several threads.
    pub fn build(
        &self,
        options: &BuildOptions,
        cancel: Cancel,
        listener: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Built> {
        output::check(options)?;
        let services = self.services(options, cancel, listener)?;
        let built = self.plan_and_build(&services, options).and_then(|built| {
            // The build's lease still protects what it used.
            options.cache_limit.map(|limit| services.store.collector().limit_cache(limit)).transpose()?;
            Ok(built)
        });
        let closed = services.store.clone().close();
        let built = built?;
        closed?;
        Ok(built)
    }

    /// Fetches the context of `options` for reading. With a `file_name`, a URL gives one file of that name.
    pub fn browse(
        &self,
        options: &BuildOptions,
        file_name: Option<&str>,
        cancel: Cancel,
        listener: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Browser> {
        Browser::open(self.services(options, cancel, listener)?, &options.context, file_name)
    }

    fn services(
        &self,
        options: &BuildOptions,
        cancel: Cancel,
        listener: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Arc<Services>> {
        let (listener, store, caller) = (Arc::new(listener), self.store.fork()?, options.caller.clone());
        let reporter = Reporter::new(listener.clone());
        let registry = match caller.clone() {
            Some(caller) => self.registry.with_logins(move |registry| caller.login(registry)),
            None => self.registry.clone(),
        };
        let registry = registry.with_progress(move |transfer| listener(Event::Transfer(transfer)));
        let registry = Images::new(&store).remembering(&registry);
        let given = Credentials { secrets: options.secrets.clone(), agents: options.agents.clone() };
        Ok(Arc::new(Services {
            store,
            registry,
            given,
            caller,
            cancel,
            reporter,
            fetched: Default::default(),
        }))
    }

    fn plan_and_build(&self, services: &Arc<Services>, options: &BuildOptions) -> Result<Built> {
        for (id, name) in &options.unset_secrets {
            services
                .reporter
                .warn(&format!("the secret {id:?} is empty, because the variable {name} is not set"), None);
        }
        inline::announce(services, options)?;
        let (started, context) = (jiff::Timestamp::now(), Files::at(services, &options.main_context())?);
        let (dockerfile, name, text) = parse(services, &context, &options.dockerfile)?;
        let mut sources = Sources::new(services, context, options);
        let plans = sources.plan(&dockerfile)?;
        if options.check_only {
            return check(services, options, &dockerfile, &plans);
        }
        if options.caller.is_some() {
            // BuildKit's clients expect the checks in every build.
            for Violation { span, rule, message } in violations(options, &dockerfile, &plans)?.0 {
                services.reporter.warn(&format!("{rule}: {message}"), Some(span));
            }
        }
        let (sources, plans) = (&sources, &plans[..]);
        let invocation =
            Invocation { options, sources, plans, dockerfile_name: &name, dockerfile_text: &text, started };
        let shared = SharedCache::import(services, options, plans, started);
        let (mut written, mut damaged) = (None, 0);
        let built = sources.receiving(plans, || {
            loop {
                let failure = match self.build_plans(services, &invocation, &shared, &mut written) {
                    Ok(built) => break Ok(built),
                    Err(failure) => failure,
                };
                // A damaged layer is a miss in the next attempt.
                damaged = Some(shared.find_damage(services)).filter(|now| *now > damaged).ok_or(failure)?;
            }
        })?;
        shared.sweep(services, &options.cache_to);
        Ok(built)
    }

    /// `written` keeps a later attempt from writing the outputs again.
    fn build_plans(
        &self,
        services: &Arc<Services>,
        invocation: &Invocation<'_>,
        shared: &SharedCache,
        written: &mut Option<Built>,
    ) -> Result<Built> {
        let Invocation { options, plans, sources, .. } = *invocation;
        let (cache, executor) = (Cache::new(services, shared, &self.locks), &*self.executor);
        let (emptied_mounts, originals) = Default::default();
        let recorder = Recorder::new(services, options, executor);
        let (outlines, ahead) =
            (Outlines::new(services, shared), Ahead::new(services, options, plans, sources));
        let build = Build {
            services,
            options,
            executor,
            cache,
            emptied_mounts,
            originals,
            outlines,
            ahead,
            recorder,
        };
        let finished = stages::run(&build, plans, sources);
        // Hashes are worth keeping after a failure too.
        let closed = sources.close();
        let finished = finished?;
        closed?;
        sources.remember(&finished)?;
        if let Some(caller) = &options.caller {
            caller.confirm_export(&|| lend(&build, &finished))?;
        }
        let (built, own_layers) = match written.clone() {
            Some(built) => (built, Vec::new()),
            None => output::write(&build, &finished, &invocation.predicates(services, &finished)?)?,
        };
        *written = Some(built.clone());
        let mut apart = options.cache_to.iter().filter(|to| !to.is_inline());
        apart.try_for_each(|to| shared.export(services, to, &finished, &own_layers))?;
        Ok(built)
    }
}

/// The images need nothing more from this build's caller, who may leave before they are used.
fn lend(build: &Build<'_>, finished: &[Finished]) -> Result<LentImages> {
    let (store, mut images) = (&build.services.store, Vec::new());
    for one in finished {
        one.target.state.snapshot(build.services)?;
        let image = export(build, one, None)?.image;
        image.layers.iter().try_for_each(|layer| store.layers().fetch(layer))?;
        images.push(image);
    }
    store.flush()?;
    Ok(LentImages { images, _lease: store.clone() })
}

fn check(
    services: &Services,
    options: &BuildOptions,
    dockerfile: &Dockerfile,
    plans: &[Plan],
) -> Result<Built> {
    let (violations, lacking) = violations(options, dockerfile, plans)?;
    // Where checks are fatal, the plan has said so already.
    if let Some(warning) = lacking.filter(|warning| !plans.iter().any(|plan| plan.warnings.contains(warning)))
    {
        services.reporter.warn(&warning.message, warning.span);
    }
    Ok(Built { violations, ..Built::default() })
}

fn violations(
    options: &BuildOptions,
    dockerfile: &Dockerfile,
    plans: &[Plan],
) -> Result<(Vec<Violation>, Option<Warning>)> {
    let stages = plans.first().map_or(&[][..], |plan| &plan.stages);
    Ok(overply_plan::check(dockerfile, &options.plan, stages).map_err(PlanError::from)?)
}

/// Also gives its name and its text.
fn parse(
    services: &Services,
    context: &Files,
    source: &DockerfileSource,
) -> Result<(Dockerfile, String, String)> {
    let (name, bytes) = match source {
        DockerfileSource::Given { name, bytes } => (name.clone(), bytes.clone()),
        DockerfileSource::InContext(path) => context.read_dockerfile(services, path.as_deref())?,
    };
    let decoded = overply_dockerfile::decode(&bytes);
    let text = decoded.clone().unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
    services.reporter.emit(Event::Dockerfile { name: &name, text: &text });
    let dockerfile = decoded.and_then(|text| overply_dockerfile::parse(&text)).map_err(PlanError::from)?;
    Ok((dockerfile, name, text.into_owned()))
}
