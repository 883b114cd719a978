//! Uploading blobs, then the manifests that name them.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use overply_image::{Attestation, BlobSource, Descriptor, Document, Export, Image, MemoryBlobs, Reference};
use parking_lot::Mutex;

use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::http::{Body, Request, Response};
use crate::progress::TransferState;
use crate::url::Url;

/// Before it answers a blob's last byte, a registry may hash the blob and copy it within its storage.
const COMMIT_TIMEOUTS: u32 = 15;
const COMMIT_BYTES_PER_SECOND: u64 = 10_000_000;
/// The protocol has no code for it. These are the words of Google's registry and of Amazon's.
const IMMUTABLE_TAG: [&str; 2] = ["has enabled tag immutability", "because the repository is immutable"];

impl Client {
    /// Pushes one image and returns its manifest's descriptor.
    pub fn push(&self, reference: &Reference, image: &Image) -> Result<Descriptor> {
        self.push_contents(reference, std::slice::from_ref(image), &[])?;
        self.push_document(reference, image.manifest_bytes())
    }

    /// Pushes the images of `export`, and its index if it has one. Returns what `reference` then points at.
    pub fn push_all(&self, reference: &Reference, export: &Export) -> Result<Descriptor> {
        let Some(index) = export.index() else { return self.push(reference, &export.images[0]) };
        self.push_contents(reference, &export.images, &export.attestations)?;
        for image in &export.images {
            self.push_document(&reference.with_digest(image.digest()), image.manifest_bytes())?;
        }
        for attestation in &export.attestations {
            self.push_document(
                &reference.with_digest(attestation.entry.digest),
                attestation.manifest_bytes(),
            )?;
        }
        self.push_document(reference, &index.to_bytes())
    }

    fn push_contents(
        &self,
        reference: &Reference,
        images: &[Image],
        attestations: &[Attestation],
    ) -> Result<()> {
        let mut configs = MemoryBlobs::default();
        for image in images {
            configs.insert(&image.manifest().config.media_type, image.config_bytes());
        }
        let mut blobs: Vec<(&Descriptor, &dyn BlobSource)> = Vec::new();
        for image in images {
            blobs.push((&image.manifest().config, &configs));
            blobs.extend(image.layers().iter().map(|layer| (layer, &**image.source())));
        }
        for Attestation { blobs: own, source, .. } in attestations {
            blobs.extend(own.iter().map(|blob| (blob, source as &dyn BlobSource)));
        }
        self.push_blobs(reference, &blobs)
    }

    /// Makes sure that `reference`'s repository holds `blobs`. Only those that it lacks are opened.
    pub fn push_blobs(&self, reference: &Reference, blobs: &[(&Descriptor, &dyn BlobSource)]) -> Result<()> {
        let target = self.target(reference)?;
        let mut seen = HashSet::new();
        let mut queue: Vec<_> = blobs.iter().filter(|(blob, _)| seen.insert(blob.digest)).collect();
        // Workers take from the end, so the largest starts first.
        queue.sort_by_key(|(blob, _)| blob.size);
        let workers = self.settings.parallel_transfers().min(queue.len());
        let state = Mutex::new((queue, Ok(())));
        let next = || state.lock().0.pop();
        let work = || {
            while let Some((blob, source)) = next() {
                if let Err(error) = target.push_blob(blob, *source) {
                    let mut state = state.lock();
                    if state.1.is_ok() {
                        *state = (Vec::new(), Err(error));
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..workers {
                if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, work) {
                    tracing::debug!("fewer uploads run at once: {error}");
                }
            }
            work();
        });
        state.into_inner().1
    }

    /// Logs in to `reference`'s repository, and mounts those of `blobs` that its registry has elsewhere.
    /// Nothing is uploaded.
    pub fn mount_blobs(&self, reference: &Reference, blobs: &[Descriptor]) -> Result<()> {
        let target = self.target(reference)?;
        // Without a base image, asking for any blob gets the token.
        let any = [Descriptor::of("", &[])];
        for blob in if blobs.is_empty() { &any } else { blobs } {
            if !target.has(blob)?
                && let Some(answer) = target.try_mount(blob, &target.url("blobs/uploads/")?)
            {
                if answer.status() == 201 {
                    self.progress.report(blob, TransferState::Mounted);
                } else {
                    target.cancel(upload_place(answer)?);
                }
            }
        }
        Ok(())
    }

    /// Puts a manifest or an index at `reference`. Whatever it points at must be there already.
    pub fn push_document(&self, reference: &Reference, bytes: &[u8]) -> Result<Descriptor> {
        let descriptor = Descriptor::of(Document::parse(bytes)?.media_type(), bytes);
        if let Some(expected) = reference.digest().filter(|expected| *expected != descriptor.digest) {
            let (expected, actual) = (expected.to_string(), descriptor.digest.to_string());
            return Err(Error::Mismatch { what: reference.familiar(), expected, actual });
        }
        let name = reference.tag().map_or_else(|| descriptor.digest.to_string(), str::to_owned);
        let target = self.target(reference)?;
        // Storing a manifest is a registry's slowest answer, and most of a build in which nothing changed.
        if reference.tag().is_some_and(|tag| target.points_at(tag, &descriptor).unwrap_or(false)) {
            return Ok(descriptor);
        }
        let stored = target.endpoint.http.retry().run(|| {
            let request = Request::put(target.url(&format!("manifests/{name}"))?, Body::Bytes(bytes));
            target.store(&request.header("content-type", &descriptor.media_type), &descriptor)
        });
        let is_immutable =
            |error: &Error| IMMUTABLE_TAG.iter().any(|words| error.to_string().contains(words));
        match stored {
            Err(error) if self.settings.tolerates_immutable_tags && is_immutable(&error) => {
                target
                    .endpoint
                    .warnings()
                    .insert(format!("{} is immutable, and stays as it was", reference.familiar()));
            }
            stored => stored?,
        }
        Ok(descriptor)
    }

    /// Fails unless `reference`'s repository would take an upload.
    pub fn check_push(&self, reference: &Reference) -> Result<()> {
        let target = self.target(reference)?;
        let open =
            || target.send(&Request::post(target.url("blobs/uploads/")?, Body::Bytes(&[])), None)?.success();
        target.cancel(upload_place(target.endpoint.http.retry().run(open)?)?);
        Ok(())
    }

    fn target<'a>(&'a self, reference: &'a Reference) -> Result<Target<'a>> {
        Ok(Target { client: self, reference, endpoint: self.registry(reference.registry())? })
    }
}

/// The repository that is pushed to.
struct Target<'a> {
    client: &'a Client,
    reference: &'a Reference,
    endpoint: Arc<Endpoint>,
}

impl Target<'_> {
    fn url(&self, tail: &str) -> Result<Url> {
        Ok(self.endpoint.api()?.at(&format!("/v2/{}/{tail}", self.reference.repository())))
    }

    /// A mount needs a token for both repositories.
    fn send(&self, request: &Request, mount_from: Option<&str>) -> Result<Response> {
        let mut scopes = vec![format!("repository:{}:pull,push", self.reference.repository())];
        scopes.extend(mount_from.map(|repository| format!("repository:{repository}:pull")));
        self.endpoint.send(request, &scopes, &self.reference.familiar_name())
    }

    fn push_blob(&self, blob: &Descriptor, source: &dyn BlobSource) -> Result<()> {
        let outcome = self.endpoint.http.retry().run(|| self.try_push_blob(blob, source))?;
        self.client.note_origin(self.reference, std::slice::from_ref(blob));
        self.client.progress.report(blob, outcome);
        Ok(())
    }

    fn has(&self, blob: &Descriptor) -> Result<bool> {
        match self.send(&Request::head(self.url(&format!("blobs/{}", blob.digest))?), None) {
            Ok(found) if found.status() == 200 => return Ok(true),
            Ok(missing) if missing.status() == 404 => missing.discard(),
            // The answer to a HEAD has no body; the POST that follows will be told the reason.
            Err(Error::Denied { .. }) => {}
            other => return Err(other?.into_error()),
        }
        Ok(false)
    }

    fn points_at(&self, tag: &str, document: &Descriptor) -> Result<bool> {
        let request = Request::head(self.url(&format!("manifests/{tag}"))?);
        let response = self.send(&request.header("accept", &document.media_type), None)?;
        let is_same = response.status() == 200 && response.content_digest() == Some(document.digest);
        response.discard();
        Ok(is_same)
    }

    fn try_push_blob(&self, blob: &Descriptor, source: &dyn BlobSource) -> Result<TransferState> {
        if self.has(blob)? {
            return Ok(TransferState::Exists);
        }
        let uploads = self.url("blobs/uploads/")?;
        let session = match self.try_mount(blob, &uploads) {
            Some(mounted) if mounted.status() == 201 => return Ok(TransferState::Mounted),
            Some(session) => session,
            None => self.send(&Request::post(uploads, Body::Bytes(&[])), None)?.success()?,
        };
        let place = upload_place(session)?;
        self.upload(blob, source, &place).inspect_err(|error| {
            // A registry that has fallen silent would only hold us up.
            if !matches!(error, Error::Interrupted { .. }) {
                self.cancel(place.clone());
            }
        })?;
        Ok(TransferState::Uploaded)
    }

    /// Lets the registry free what it has received.
    fn cancel(&self, upload: Url) {
        if let Err(error) = self.send(&Request::delete(upload), None) {
            tracing::debug!("cannot cancel the upload: {error}");
        }
    }

    fn upload(&self, blob: &Descriptor, source: &dyn BlobSource, place: &Url) -> Result<()> {
        let url = place.clone().with_parameter("digest", &blob.digest.to_string());
        let open = || -> Result<Box<dyn Read>> {
            let reader = source.open(blob).map_err(Error::Source)?;
            Ok(Box::new(self.client.progress.meter(blob, reader.take(blob.size), None)))
        };
        let patience = self.client.settings.timeout * COMMIT_TIMEOUTS
            + Duration::from_secs(blob.size / COMMIT_BYTES_PER_SECOND);
        let request =
            Request::put(url, Body::Stream { size: Some(blob.size), open: &open }).patience(patience);
        self.store(&request.header("content-type", "application/octet-stream"), blob)
    }

    /// Sends the request that completes a blob or a manifest, which the registry must keep as it is.
    fn store(&self, request: &Request, sent: &Descriptor) -> Result<()> {
        let response = self.send(request, None)?.success()?;
        if let Some(kept) = response.content_digest().filter(|kept| *kept != sent.digest) {
            return Err(response.bad(format!("it has stored {} as {kept}", sent.digest)));
        }
        response.discard();
        Ok(())
    }

    /// A registry that will not mount opens an ordinary upload, or refuses; then we open one.
    fn try_mount(&self, blob: &Descriptor, uploads: &Url) -> Option<Response> {
        let from = self.client.origin_of(blob.digest, self.reference)?;
        let url =
            uploads.clone().with_parameter("mount", &blob.digest.to_string()).with_parameter("from", &from);
        let answer =
            self.send(&Request::post(url, Body::Bytes(&[])), Some(&from)).and_then(Response::success);
        answer.inspect_err(|error| tracing::debug!("cannot mount {} from {from}: {error}", blob.digest)).ok()
    }
}

fn upload_place(session: Response) -> Result<Url> {
    let location = session.header("location").ok_or_else(|| session.bad("it names no place to upload to"))?;
    let place = session.url.join(location)?;
    session.discard();
    Ok(place)
}
