//! Reading manifests and blobs, from a registry's mirrors first.

use std::io::{self, Cursor, Read};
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
            place.manifest(&reference.tag_or_digest(), reference.digest(), reference)
        })?;
        repository.mirrors.drain(..failed);
        Ok(Fetched { bytes, source: Arc::new(repository) })
    }

    /// The blobs of `reference`'s repository. No request is made before one is opened.
    pub fn blobs(&self, reference: &Reference) -> Result<Arc<dyn BlobSource>> {
        Ok(Arc::new(self.repository(reference)?))
    }

    fn repository(&self, reference: &Reference) -> Result<Repository> {
        let mirror = |mirror: &Mirror| {
            let prefix =
                mirror.url.path().split('/').filter(|part| !part.is_empty()).skip_while(|part| *part == "v2");
            let path = prefix.chain([reference.repository()]).collect::<Vec<_>>().join("/");
            Ok(Place { endpoint: self.mirror(mirror)?, path, mirror_of: Some(reference.registry().into()) })
        };
        let endpoint = self.registry(reference.registry())?;
        Ok(Repository {
            client: self.clone(),
            reference: reference.clone(),
            mirrors: self.settings.mirrors_of(reference.registry()).map(mirror).collect::<Result<_>>()?,
            home: Place { endpoint, path: reference.repository().into(), mirror_of: None },
        })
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
            let (_, bytes) =
                self.first_success(|p| p.manifest(&digest.to_string(), Some(digest), &reference))?;
            return Ok(Box::new(Cursor::new(bytes)));
        }
        let (_, (place, first)) =
            self.first_success(|p| Ok((p.clone(), p.blob(digest, None, &reference)?)))?;
        let retry = place.endpoint.http.retry();
        let body = ResumingBody::new(first, Some(blob.size), retry, move |range| {
            place.blob(digest, range, &reference)
        });
        Ok(Box::new(self.client.progress.meter(blob, Body(body), Some(TransferState::Downloaded))))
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
    fn get(&self, tail: &str, header: Option<(&'static str, String)>, what: &Reference) -> Result<Response> {
        let mut url = self.endpoint.api()?.at(&format!("/v2/{}/{tail}", self.path));
        if let Some(registry) = &self.mirror_of {
            url = url.with_parameter("ns", registry);
        }
        let request = Request::get(url).optional_header(header);
        let scope = format!("repository:{}:pull", self.path);
        match self.endpoint.send(&request, &[scope], &what.familiar_name())? {
            response if response.status() == 404 => Err(Error::NotFound { reference: what.familiar() }),
            response => response.success(),
        }
    }

    fn manifest(&self, name: &str, expected: Option<Digest>, what: &Reference) -> Result<Vec<u8>> {
        let accept = ("accept", media_type::DOCUMENTS.join(", "));
        let mut response = self.get(&format!("manifests/{name}"), Some(accept), what)?;
        let bytes = response.bytes(limits::MANIFEST_BYTES)?;
        Document::parse(&bytes).map_err(unusable(what))?;
        check_content_type(&response, &bytes)?;
        let actual = Digest::of(&bytes);
        match expected.or_else(|| response.header("docker-content-digest")?.parse().ok()) {
            Some(expected) if expected != actual => Err(Error::Mismatch {
                what: what.familiar(),
                expected: expected.to_string(),
                actual: actual.to_string(),
            }),
            _ => Ok(bytes),
        }
    }

    fn blob(&self, digest: Digest, range: Option<String>, what: &Reference) -> Result<Response> {
        self.get(&format!("blobs/{digest}"), range.map(|range| ("range", range)), what)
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

struct Body<F>(ResumingBody<F>);

impl<F: FnMut(Option<String>) -> Result<Response>> Read for Body<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(io::Error::other)
    }
}
