//! The entry point: connections, tokens and what is known of blobs, shared by all transfers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use overply_image::{Descriptor, Digest, Reference};
use parking_lot::Mutex;

use crate::auth::saved_credentials;
use crate::credentials::{self, Credentials, SavedIn};
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::http::Request;
use crate::progress::{Progress, Transfer};
use crate::settings::{Mirror, Settings, registry_name};

/// Keeps manifests and indexes, so that a client fetches each of them once.
pub trait ManifestCache: Send + Sync {
    fn get(&self, digest: Digest) -> Option<Vec<u8>>;
    fn put(&self, manifest: &[u8]);
}

/// Talks to any number of registries. Making one does no I/O; clones share their connections.
#[derive(Clone)]
pub struct Client {
    pub(crate) settings: Arc<Settings>,
    pub(crate) progress: Progress,
    pub(crate) manifests: Option<Arc<dyn ManifestCache>>,
    endpoints: Arc<Mutex<HashMap<String, Arc<Endpoint>>>>,
    /// The repositories in which each blob has been seen.
    origins: Arc<Mutex<HashMap<Digest, Vec<Reference>>>>,
}

impl Client {
    pub fn new(settings: Settings) -> Self {
        let (progress, endpoints, origins) = Default::default();
        Self { settings: Arc::new(settings), progress, manifests: None, endpoints, origins }
    }

    pub fn from_env() -> Result<Self> {
        Settings::from_env().map(Self::new)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A clone that tells `callback` about its pushes and about the layers of the images it resolves.
    pub fn with_progress(&self, callback: impl Fn(Transfer) + Send + Sync + 'static) -> Self {
        Self { progress: Progress(Some(Arc::new(callback))), ..self.clone() }
    }

    /// A clone for which the registry of `reference` is an insecure one. It shares no connection with this one.
    pub fn trusting(&self, reference: &Reference) -> Self {
        let mut settings = Settings::clone(&self.settings);
        settings.insecure.add(reference.registry());
        Self { settings: settings.into(), endpoints: Arc::default(), ..self.clone() }
    }

    /// A client that shares no connection or token with this one, and has only the logins that `find` gives:
    /// a registry's user and password, or without a user an identity token.
    pub fn with_logins(
        &self,
        find: impl Fn(&str) -> std::io::Result<Option<(String, String)>> + Send + Sync + 'static,
    ) -> Self {
        let mut settings = Settings::clone(&self.settings);
        settings.logins = Some(Arc::new(find));
        Self::new(settings)
    }

    pub fn with_manifest_cache(&self, cache: impl ManifestCache + 'static) -> Self {
        Self { manifests: Some(Arc::new(cache)), ..self.clone() }
    }

    /// Notes that `reference`'s repository probably holds `blobs`, so that a push to the same registry
    /// can mount them. Resolving and pushing do this by themselves.
    pub fn note_origin(&self, reference: &Reference, blobs: &[Descriptor]) {
        let mut origins = self.origins.lock();
        for blob in blobs {
            origins.entry(blob.digest).or_default().push(reference.clone());
        }
    }

    /// Another repository of `target`'s registry that may hold `blob`.
    pub(crate) fn origin_of(&self, blob: Digest, target: &Reference) -> Option<String> {
        let origins = self.origins.lock();
        let sibling = |origin: &&Reference| {
            origin.registry() == target.registry() && origin.repository() != target.repository()
        };
        origins.get(&blob)?.iter().rfind(sibling).map(|origin| origin.repository().to_owned())
    }

    /// Checks a password with `server`, then saves it, or the identity token given in its place.
    pub fn login(&self, server: &str, username: &str, password: &str) -> Result<SavedIn> {
        let name = registry_name(server);
        let typed = Credentials::Password { username: username.into(), password: password.into() };
        let offered = typed.clone();
        let endpoint =
            Endpoint::registry(&self.settings, &name, Box::new(move || Ok(Some(offered.clone()))))?;
        endpoint.http.retry().run(|| endpoint.send(&Request::get(endpoint.api()?), &[], &name)?.success())?;
        let kept = endpoint.authenticator().identity_token().map_or(typed, Credentials::IdentityToken);
        self.endpoints.lock().remove(&name);
        credentials::save(&self.settings, &name, username, &kept)
    }

    /// What registries have warned of, each text once and after its registry's name.
    pub fn warnings(&self) -> Vec<String> {
        let endpoints = self.endpoints.lock();
        let all: BTreeSet<String> =
            endpoints.values().flat_map(|endpoint| endpoint.warnings().clone()).collect();
        all.into_iter().collect()
    }

    /// Forgets the login to `server`. Returns whether there was one.
    pub fn logout(&self, server: &str) -> Result<bool> {
        let name = registry_name(server);
        self.endpoints.lock().remove(&name);
        credentials::erase(&self.settings, &name)
    }

    pub(crate) fn registry(&self, registry: &str) -> Result<Arc<Endpoint>> {
        let name = registry_name(registry);
        self.endpoint(name.clone(), || {
            Endpoint::registry(&self.settings, &name, saved_credentials(&self.settings, &name))
        })
    }

    pub(crate) fn mirror(&self, mirror: &Mirror) -> Result<Arc<Endpoint>> {
        let make =
            || Endpoint::mirror(&self.settings, mirror, saved_credentials(&self.settings, &mirror.name));
        self.endpoint(mirror.url.origin().ascii_serialization(), make)
    }

    fn endpoint(&self, key: String, make: impl FnOnce() -> Result<Endpoint>) -> Result<Arc<Endpoint>> {
        let mut endpoints = self.endpoints.lock();
        if let Some(endpoint) = endpoints.get(&key) {
            return Ok(endpoint.clone());
        }
        Ok(endpoints.entry(key).or_insert(Arc::new(make()?)).clone())
    }
}
