//! What a build gave.

use overply_image::Descriptor;
use overply_plan::Violation;
use serde_json::{Value, json};

use crate::export::BuiltImage;

#[derive(Clone, Default)]
pub struct Built {
    /// One for each platform. Empty if no output is an image.
    pub images: Vec<BuiltImage>,
    /// The manifest or the index, if an output needed it. What was pushed comes before all else.
    pub descriptor: Option<Descriptor>,
    /// Those of the first output that has any.
    pub names: Vec<String>,
    /// What a build that only checks has found.
    pub violations: Vec<Violation>,
}

impl Built {
    /// What buildx writes to its `--metadata-file`.
    pub fn metadata(&self) -> Value {
        let mut metadata = json!({});
        if let Some(descriptor) = &self.descriptor {
            metadata["containerimage.digest"] = json!(descriptor.digest);
            metadata["containerimage.descriptor"] = json!(descriptor);
        }
        if let [image] = &self.images[..] {
            metadata["containerimage.config.digest"] = json!(image.id);
        }
        if !self.names.is_empty() {
            metadata["image.name"] = self.names.join(",").into();
        }
        metadata
    }
}
