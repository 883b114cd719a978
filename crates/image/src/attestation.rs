//! An in-toto statement about an image, as a manifest beside the image's own in an index.

use serde_json::{Value, json};

use crate::{Descriptor, Image, MemoryBlobs, Platform, annotation, json, media_type};

const STATEMENT: &str = "application/vnd.in-toto+json";
const ARTIFACT: &str = "application/vnd.docker.attestation.manifest.v1+json";
const EMPTY: &str = "application/vnd.oci.empty.v1+json";

#[derive(Clone, derive_more::Debug)]
pub struct Attestation {
    /// Its manifest, as the index lists it.
    pub entry: Descriptor,
    /// What the manifest points to.
    pub blobs: [Descriptor; 2],
    /// Has all three.
    #[debug(skip)]
    pub source: MemoryBlobs,
}

impl Attestation {
    /// Unless it `is_artifact`, it has the form of an image, for registries that accept nothing else.
    pub fn new(
        image: &Image,
        names: &[String],
        predicate_type: &str,
        predicate: &Value,
        is_artifact: bool,
    ) -> Self {
        let subject = |name| json!({"name": name, "digest": {"sha256": image.digest().hex()}});
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": Vec::from_iter(names.iter().map(subject)),
            "predicateType": predicate_type,
            "predicate": predicate,
        });
        let mut source = MemoryBlobs::default();
        let mut layer = source.insert(STATEMENT, json::to_bytes(&statement));
        layer.annotations.insert(annotation::PREDICATE_TYPE.into(), predicate_type.into());
        let mut manifest =
            json!({"schemaVersion": 2, "mediaType": media_type::OCI_MANIFEST, "layers": [layer]});
        let config = if is_artifact {
            manifest["artifactType"] = ARTIFACT.into();
            manifest["subject"] = json!(Descriptor { platform: None, ..image.descriptor() });
            source.insert(EMPTY, *b"{}")
        } else {
            let rootfs = json!({"type": "layers", "diff_ids": [layer.digest]});
            let config = json!({"architecture": "unknown", "os": "unknown", "config": {}, "rootfs": rootfs});
            source.insert(media_type::OCI_CONFIG, json::to_bytes(&config))
        };
        manifest["config"] = json!(config);
        let mut entry = source.insert(media_type::OCI_MANIFEST, json::to_bytes(&manifest));
        entry.platform = Some(Platform::unknown());
        entry.annotations.insert(annotation::REFERENCE_TYPE.into(), "attestation-manifest".into());
        entry.annotations.insert(annotation::REFERENCE_DIGEST.into(), image.digest().to_string());
        Self { entry, blobs: [config, layer], source }
    }

    pub fn manifest_bytes(&self) -> &[u8] {
        self.source.get(self.entry.digest).unwrap_or_default()
    }
}
