//! Reading manifests and blobs, from a registry's mirrors first.

use std::io::{self, Cursor};
use std::sync::Arc;

use overply_image::{
    BlobReader, BlobSource, Descriptor, Digest, Document, Image, Platform, Reference, limits, media_type,
};

use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::http::{Request, Response, ResumingBody};
use crate::progress::TransferState;
use crate::settings::Mirror;
use crate::url::Url;

/// An image whose layers are fetched only when they are opened. `Image::open_layer` verifies them.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub image: Image,
    /// What the reference pointed at: the index if there is one, or else the image's manifest.
    pub digest: Digest,
}

/// A manifest or an index of any kind, with the source of whatever it points at.
pub struct Fetched {
    pub bytes: Vec<u8>,
    pub source: Arc<dyn BlobSource>,
}

impl Client {
    /// Fetches the manifest and the configuration that suit `platform`.
    pub fn resolve(&self, reference: &Reference, platform: &Platform) -> Result<Resolved> {
        let Fetched { bytes, source } = self.fetch(reference)?;
        let digest = Digest::of(&bytes);
        let image = Image::resolve(source, bytes, platform).map_err(unusable(reference))?;
        self.note_origin(reference, image.layers());
        Ok(Resolved { image, digest })
    }

    /// Fetches the document that `reference` points at.
    pub fn fetch(&self, reference: &Reference) -> Result<Fetched> {
        let mut repository = self.repository(reference)?;
        let (failed, bytes) = repository.first_success(|place| {
            // Registries count each GET of a manifest against a quota, but no HEAD.
            let current = if self.manifests.is_some() { place.current_digest(reference)? } else { None };
            self.cached_manifest(current, || {
                place.manifest(&reference.tag_or_digest(), reference.digest(), reference)
            })
        })?;
        repository.mirrors.drain(..failed);
        Ok(Fetched { bytes, source: Arc::new(repository) })
    }

    /// The blobs of `reference`'s repository. No request is made before one is opened.
    pub fn blobs(&self, reference: &Reference) -> Result<Arc<dyn BlobSource>> {
        Ok(Arc::new(self.repository(reference)?))
    }

    fn cached_manifest(
        &self,
        digest: Option<Digest>,
        get: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let Some(cache) = &self.manifests else { return get() };
        match digest.and_then(|digest| cache.get(digest).filter(|bytes| Digest::of(bytes) == digest)) {
            Some(bytes) => Ok(bytes),
            None => get().inspect(|bytes| cache.put(bytes)),
        }
    }

    fn repository(&self, reference: &Reference) -> Result<Repository> {
        let mirror = |mirror: &Mirror| {
            let prefix =
                mirror.url.path().split('/').filter(|part| !part.is_empty()).skip_while(|part| *part == "v2");
            let path = prefix.chain([reference.repository()]).collect::<Vec<_>>().join("/");
            Ok(Place { endpoint: self.mirror(mirror)?, path, mirror_of: Some(reference.registry().into()) })
        };
        let endpoint = self.registry(reference.registry())?;
        let mut mirrors =
            self.settings.mirrors_of(reference.registry()).map(mirror).collect::<Result<Vec<_>>>()?;
        let last_mirror = mirrors.pop_if(|_| self.settings.mirrors_only);
        let home =
            last_mirror.unwrap_or(Place { endpoint, path: reference.repository().into(), mirror_of: None });
        Ok(Repository { client: self.clone(), reference: reference.clone(), mirrors, home })
    }
}

fn unusable(reference: &Reference) -> impl FnOnce(overply_image::Error) -> Error {
    |error| Error::Unusable { reference: reference.familiar(), problem: error.to_string() }
}

struct Repository {
    client: Client,
    reference: Reference,
    mirrors: Vec<Place>,
    home: Place,
}

impl Repository {
    /// Gives each mirror one try and the registry all its retries. Also counts the mirrors that failed.
    fn first_success<T>(&self, attempt: impl Fn(&Place) -> Result<T>) -> Result<(usize, T)> {
        for (failed, place) in self.mirrors.iter().enumerate() {
            match attempt(place) {
                Ok(found) => return Ok((failed, found)),
                Err(error) => tracing::debug!("skipping the mirror {}: {error}", place.endpoint.name),
            }
        }
        Ok((self.mirrors.len(), self.home.endpoint.http.retry().run(|| attempt(&self.home))?))
    }

    fn open_blob(&self, blob: &Descriptor) -> Result<BlobReader> {
        let (digest, reference) = (blob.digest, self.reference.with_digest(blob.digest));
        if media_type::DOCUMENTS.contains(&blob.media_type.as_str()) {
            let bytes = self.client.cached_manifest(Some(digest), || {
                Ok(self.first_success(|p| p.manifest(&digest.to_string(), Some(digest), &reference))?.1)
            })?;
            return Ok(Box::new(Cursor::new(bytes)));
        }
        let (_, (place, first)) =
            self.first_success(|p| Ok((p.clone(), p.blob(digest, None, &reference)?)))?;
        let retry = place.endpoint.http.retry();
        let body = ResumingBody::new(first, Some(blob.size), retry, move |range| {
            place.blob(digest, range, &reference)
        });
        Ok(Box::new(self.client.progress.meter(blob, body, Some(TransferState::Downloaded))))
    }
}

impl BlobSource for Repository {
    fn open(&self, descriptor: &Descriptor) -> io::Result<BlobReader> {
        self.open_blob(descriptor).map_err(io::Error::other)
    }

    fn parallel_reads(&self) -> usize {
        self.client.settings.parallel_transfers()
    }
}

/// A repository on one server.
#[derive(Clone)]
struct Place {
    endpoint: Arc<Endpoint>,
    path: String,
    mirror_of: Option<String>,
}

impl Place {
    fn url(&self, tail: &str) -> Result<Url> {
        let url = self.endpoint.api()?.at(&format!("/v2/{}/{tail}", self.path));
        Ok(self.mirror_of.iter().fold(url, |url, registry| url.with_parameter("ns", registry)))
    }

    fn send(&self, request: &Request, what: &Reference) -> Result<Response> {
        let scope = format!("repository:{}:pull", self.path);
        match self.endpoint.send(request, &[scope], &what.familiar_name())? {
            response if response.status() == 404 => Err(response.not_found(what.familiar())),
            response => response.success(),
        }
    }

    /// What `reference` points at, if a HEAD tells. A refusal is left to the GET, whose body explains it.
    fn current_digest(&self, reference: &Reference) -> Result<Option<Digest>> {
        let request = Request::head(self.url(&format!("manifests/{}", reference.tag_or_digest()))?);
        match self.send(&request.header("accept", media_type::DOCUMENTS.join(", ")), reference) {
            Ok(response) => Ok(reference.digest().or(response.content_digest())),
            Err(Error::Status { .. } | Error::Denied { .. } | Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn manifest(&self, name: &str, expected: Option<Digest>, what: &Reference) -> Result<Vec<u8>> {
        let request = Request::get(self.url(&format!("manifests/{name}"))?);
        let mut response = self.send(&request.header("accept", media_type::DOCUMENTS.join(", ")), what)?;
        let bytes = response.bytes(limits::MANIFEST_BYTES)?;
        Document::parse(&bytes).map_err(unusable(what))?;
        check_content_type(&response, &bytes)?;
        let actual = Digest::of(&bytes);
        match expected.or(response.content_digest()) {
            Some(expected) if expected != actual => Err(Error::Mismatch {
                what: what.familiar(),
                expected: expected.to_string(),
                actual: actual.to_string(),
            }),
            _ => Ok(bytes),
        }
    }

    fn blob(&self, digest: Digest, range: Option<String>, what: &Reference) -> Result<Response> {
        let request = Request::get(self.url(&format!("blobs/{digest}"))?);
        self.send(&request.optional_header(range.map(|range| ("range", range))), what)
    }
}

/// Clients that believe the header and those that believe the document must not see two images.
fn check_content_type(response: &Response, document: &[u8]) -> Result<()> {
    let header =
        response.header("content-type").and_then(|value| value.split(';').next()).unwrap_or_default();
    // Static file servers know none of these types, and so contradict nothing.
    let sent = media_type::DOCUMENTS.iter().find(|known| known.eq_ignore_ascii_case(header.trim()));
    let document: serde_json::Value = serde_json::from_slice(document).unwrap_or_default();
    match (sent, document["mediaType"].as_str()) {
        (Some(sent), Some(stated)) if !stated.is_empty() && *sent != stated => {
            Err(response.bad(format!("it is sent as {sent}, and calls itself {stated:?}")))
        }
        _ => Ok(()),
    }
}
