//! The manifests that registries have sent. They count each request for one against a quota.

use overply_image::Digest;
use overply_registry::{Client, ManifestCache};
use overply_store::{Held, Record, Store};
use serde::{Deserialize, Serialize};

use crate::Images;

#[derive(Serialize, Deserialize)]
struct Manifest {
    text: String,
}

impl Record for Manifest {
    const KIND: &'static str = "manifest";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

struct InStore(Store);

impl Images<'_> {
    /// A client that fetches no manifest that this store has seen.
    pub fn remembering(&self, client: &Client) -> Client {
        client.with_manifest_cache(InStore(self.store.clone()))
    }
}

impl ManifestCache for InStore {
    fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        let found = self.0.records().get::<Manifest>(&digest.to_string());
        let found = found.inspect_err(|error| tracing::debug!(%error, "cannot look for a manifest")).ok()?;
        found.map(|manifest| manifest.text.into())
    }

    fn put(&self, manifest: &[u8]) {
        let record = Manifest { text: String::from_utf8_lossy(manifest).into() };
        if let Err(error) = self.0.records().put_later(&Digest::of(manifest).to_string(), &record) {
            tracing::debug!(%error, "cannot remember a manifest");
        }
    }
}
