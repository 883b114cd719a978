//! Making plans, and finding the images and named contexts that they ask for.

use std::collections::HashMap;
use std::sync::Arc;

use overply_disk::OrDiskError;
use overply_dockerfile::Dockerfile;
use overply_image::{Image, Layout, Platform, Reference};
use overply_images::Images;
use overply_plan::{Input, Plan, ResolveError, Resolved, Resolver, SourceId};
use overply_store::StoreImage;

use super::files::Files;
use super::received::{Received, remember_stages};
use crate::base_image::BaseImage;
use crate::services::Services;
use crate::state::{Finished, State};
use crate::{BuildError, BuildOptions, NamedContext, Result, STACK_BYTES};

pub(crate) struct Sources<'a> {
    services: &'a Services,
    options: &'a BuildOptions,
    context: Files,
    named: Vec<(NamedContext, Files)>,
    /// By name and platform.
    known: HashMap<(String, Option<Platform>), Resolved>,
}

impl<'a> Sources<'a> {
    pub fn new(services: &'a Services, context: Files, options: &'a BuildOptions) -> Self {
        Self { services, options, context, named: Vec::new(), known: HashMap::new() }
    }

    /// One plan for each platform.
    pub fn plan(&mut self, dockerfile: &Dockerfile) -> Result<Vec<Plan>> {
        let mut plans: Vec<Plan> = Vec::new();
        for platform in self.options.target_platforms() {
            let options =
                overply_plan::Options { target_platform: platform.cloned(), ..self.options.plan.clone() };
            let plan = overply_plan::plan(dockerfile, &options, self)?;
            for warning in &plan.warnings {
                if !plans.iter().any(|earlier| earlier.warnings.contains(warning)) {
                    self.services.reporter.warn(&warning.message, warning.span);
                }
            }
            plans.push(plan);
        }
        Ok(plans)
    }

    /// Does `work` while a caller sends the directories that `plans` read.
    pub fn receiving<T>(&self, plans: &[Plan], work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::thread::scope(|scope| {
            for (input, received) in self.received() {
                if received.expect(input, plans, &self.options.project) {
                    // A step that needs the files reports a failure.
                    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                    thread
                        .spawn_scoped(scope, || received.open(self.services))
                        .or_cannot("start", "a thread")?;
                }
            }
            work().inspect_err(|_| self.services.cancel.cancel())
        })
    }

    /// Lets the next build of this project find the bytes that it is sent.
    pub fn remember(&self, finished: &[Finished]) -> Result<()> {
        match self.received().next() {
            Some(_) => remember_stages(&self.services.store, &self.options.project, finished),
            None => Ok(()),
        }
    }

    fn received(&self) -> impl Iterator<Item = (Input, &Received)> {
        let named =
            self.named.iter().enumerate().map(|(id, (_, files))| (Input::Source(SourceId(id)), files));
        named.chain([(Input::Context, &self.context)]).filter_map(|(input, files)| match files {
            Files::Received(received) => Some((input, &**received)),
            _ => None,
        })
    }

    pub fn context(&self) -> Files {
        self.context.clone()
    }

    pub fn named(&self, id: SourceId) -> Files {
        self.named[id.0].1.clone()
    }

    pub fn origin(&self, id: SourceId) -> &NamedContext {
        &self.named[id.0].0
    }

    pub fn close(&self) -> Result<()> {
        self.named.iter().map(|(_, files)| files).chain([&self.context]).try_for_each(Files::close)
    }

    fn find(&mut self, name: String, source: &NamedContext, platform: &Platform) -> Result<Resolved> {
        let key = (name, (!matches!(source, NamedContext::Files(_))).then(|| platform.clone()));
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let image = |image: BaseImage| {
            (
                Some(image.image.config.clone()),
                Files::Built(State { base: Some(Arc::new(image)), steps: Vec::new() }),
            )
        };
        let (config, files) = match source {
            NamedContext::Files(location) => (None, Files::at(self.services, location)?),
            NamedContext::Image(reference) => {
                // What one caller's login has pulled is another's only if the registry agrees.
                let pull = self.options.pull
                    || self.options.caller.is_some()
                        && Images::new(&self.services.store).is_in_a_registry(reference)?;
                image(BaseImage::find(self.services, reference, platform, pull)?)
            }
            NamedContext::SentLayout(layout) => {
                let found = Image::load(layout.blobs.clone(), &layout.entry, platform)?;
                image(BaseImage::new(StoreImage::from(&found), key.0.clone()))
            }
            NamedContext::Lent(lent) => {
                let found = match &lent.images[..] {
                    [only] => Some(only.clone()),
                    several => StoreImage::select(several.to_vec(), platform),
                };
                let missing = || BuildError::Refused(format!("its target is not built for {platform}"));
                image(BaseImage::new(found.ok_or_else(missing)?, key.0.clone()))
            }
            NamedContext::Layout { directory, wanted } => {
                let found = Layout::open_directory(directory)?.image(wanted.as_deref(), platform)?;
                image(BaseImage::new(StoreImage::from(&found), key.0.clone()))
            }
        };
        let resolved = Resolved { id: SourceId(self.named.len()), config };
        self.named.push((source.clone(), files));
        self.known.insert(key, resolved.clone());
        Ok(resolved)
    }
}

impl Resolver for Sources<'_> {
    fn context(&mut self, name: &str, platform: &Platform) -> Result<Option<Resolved>, ResolveError> {
        let options = self.options;
        // `docker.io/library/debian:latest=…` replaces `FROM debian`.
        let same_image = || {
            let wanted = Reference::parse(name).ok()?;
            options
                .contexts
                .iter()
                .find(|(given, _)| Reference::parse(given).is_ok_and(|given| given == wanted))
        };
        let Some((name, source)) = options.contexts.get_key_value(name).or_else(same_image) else {
            return Ok(None);
        };
        Ok(Some(self.find(name.clone(), source, platform)?))
    }

    fn context_time(&mut self) -> Result<Option<i64>, ResolveError> {
        let Files::Fetched(fetched) = &self.context else { return Ok(None) };
        Ok(fetched.time(self.services)?)
    }

    fn image(&mut self, reference: &Reference, platform: &Platform) -> Result<Resolved, ResolveError> {
        let name = format!("docker-image://{reference}");
        Ok(self.find(name, &NamedContext::Image(reference.clone()), platform)?)
    }
}
