//! A cache in GitHub Actions' service. Each blob is an entry, and so is each version of the manifest.

use std::sync::Arc;

use overply_image::{BlobSource, Descriptor, Digest};
use overply_registry::ActionsCache;
use rayon::prelude::*;

use super::catalogue::Catalogue;
use crate::services::Services;
use crate::{BuildError, GitHubCache, Result};

const UNREACHABLE: &str = "it needs ACTIONS_RUNTIME_TOKEN and ACTIONS_RESULTS_URL, which GitHub gives to \
                           actions, but not to `run` steps";

impl GitHubCache {
    /// The newest catalogue of each git ref that the run may read, its own first.
    pub(super) fn read(&self, services: &Services) -> Result<(Vec<Catalogue>, Arc<dyn BlobSource>)> {
        let (service, mut catalogues) = (self.connect(services)?, Vec::new());
        for git_ref in service.refs() {
            let Some(manifest) = service.read(&self.prefix(&git_ref))? else { continue };
            match Catalogue::read(&manifest, &service) {
                Ok(catalogue) => catalogues.push(catalogue),
                Err(error) => {
                    services.reporter.warn(&format!("cannot use GitHub's cache of {git_ref}: {error}"), None)
                }
            }
        }
        Ok((catalogues, Arc::new(service)))
    }

    /// An entry is written once, so each manifest gets a new key, and readers ask for the newest.
    pub(super) fn write(
        &self,
        services: &Services,
        manifest: &[u8],
        blobs: &[(&Descriptor, &dyn BlobSource)],
    ) -> Result<()> {
        let service = self.connect(services)?;
        blobs.par_iter().try_for_each(|(blob, source)| {
            services.check_cancelled()?;
            Ok::<_, BuildError>(service.add_blob(blob, *source)?)
        })?;
        let prefix = self.prefix(service.refs().first().map_or("", String::as_str));
        if service.read(&prefix)?.is_none_or(|newest| newest != manifest) {
            let now = jiff::Timestamp::now().as_millisecond();
            service.write(&format!("{prefix}{now}-{}", Digest::of(manifest).short()), manifest)?;
        }
        Ok(())
    }

    fn connect(&self, services: &Services) -> Result<ActionsCache> {
        if !self.is_reachable() {
            return Err(BuildError::Refused(UNREACHABLE.into()));
        }
        Ok(services.registry.actions_cache(&self.url, &self.token)?)
    }

    /// A hash, because a key is short, holds no comma, and must not start with that of another scope.
    fn prefix(&self, git_ref: &str) -> String {
        format!("overply-index-{}#", Digest::of(format!("{}\0{git_ref}", self.scope).as_bytes()).hex())
    }
}
