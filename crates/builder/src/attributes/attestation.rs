//! The attributes of an attestation.

use super::{Attributes, Parsed};
use crate::Provenance;

impl Provenance {
    /// `None` for an attestation of any kind that is disabled. Only provenance can be asked for.
    pub fn parse(kind: &str, attributes: &mut Attributes) -> Parsed<Option<Self>> {
        if attributes.is_on("disabled")? {
            attributes.0.clear();
            return Ok(None);
        }
        match kind {
            "provenance" => attributes.take("type"),
            "sbom" => {
                return Err("SBOM attestations are not supported; scan the finished image instead".into());
            }
            other => return Err(format!("the attestation type {other:?} is not supported")),
        };
        if let Some(version) = attributes.take("version").filter(|version| version != "v1") {
            return Err(format!("SLSA {version} is not supported, only v1"));
        }
        Ok(Some(Self {
            is_detailed: match attributes.take("mode").as_deref() {
                None | Some("min") => false,
                Some("max" | "full") => true,
                Some(_) => return Err("mode must be min or max".into()),
            },
            is_inline_only: attributes.is_on("inline-only")?,
            is_reproducible: attributes.is_on("reproducible")?,
            builder_id: attributes.take("builder-id").unwrap_or_default(),
            vcs: Default::default(),
        }))
    }
}
