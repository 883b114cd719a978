//! Making plans, and finding the images and named contexts that they ask for.

use std::collections::HashMap;
use std::sync::Arc;

use overply_dockerfile::Dockerfile;
use overply_image::{Layout, Platform, Reference};
use overply_plan::{Plan, ResolveError, Resolved, Resolver, SourceId};
use overply_store::StoreImage;

use super::files::Files;
use crate::base_image::BaseImage;
use crate::services::Services;
use crate::state::State;
use crate::{BuildOptions, NamedContext, Result};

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
                image(BaseImage::find(self.services, reference, platform, self.options.pull)?)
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
