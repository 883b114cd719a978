//! The record of a name, and the rules for what users type.

use overply_image::{Digest, Reference};
use overply_store::{Held, Record};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Keyed by a full reference, with a tag or a digest. It names one image per platform.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tag {
    pub images: Vec<Digest>,
}

impl Record for Tag {
    const KIND: &'static str = "tag";
    const KEPT: bool = true;

    fn holds(&self) -> Vec<Held> {
        Vec::new()
    }
}

/// The key of a name's [`Tag`]. A digest makes the tag beside it meaningless.
pub(crate) fn tag_key(name: &Reference) -> String {
    name.digest().map_or_else(|| name.to_string(), |digest| name.with_digest(digest).to_string())
}

/// A name that a user gives to an image.
pub fn parse_tag(text: &str) -> Result<Reference> {
    Some(Reference::parse(text)?)
        .filter(|name| name.digest().is_none())
        .ok_or(Error::TagWithDigest(text.into()))
}

/// The repository that `text` is. It must have neither a tag nor a digest.
pub(crate) fn parse_repository(text: &str) -> Result<Reference> {
    let is_bare = text.rsplit('/').next().is_some_and(|last| !last.contains([':', '@']));
    Some(Reference::parse(text)?).filter(|_| is_bare).ok_or(Error::NotARepository(text.into()))
}
