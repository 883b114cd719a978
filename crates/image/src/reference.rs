//! Image names, normalised as Docker does.

use std::str::FromStr;

use crate::{Digest, Error, Result};

const DOCKER_HUB: &str = "docker.io";
const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;

/// `registry/repository[:tag][@digest]`. A name with neither tag nor digest gets the tag `latest`.
/// `Display` gives the full form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{}{}", self.name(), self.suffix())]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self> {
        parse(text).map_err(|reason| Error::InvalidReference { name: text.to_owned(), reason })
    }

    /// The registry's name with its port, such as `docker.io`.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// The path within the registry, such as `library/debian`.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub fn digest(&self) -> Option<Digest> {
        self.digest
    }

    /// What to ask a registry for: the digest if there is one, or else the tag.
    pub fn tag_or_digest(&self) -> String {
        self.digest.map(|digest| digest.to_string()).or_else(|| self.tag.clone()).unwrap_or_default()
    }

    /// `docker.io/library/debian`, without tag or digest.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    /// `debian`, without tag or digest.
    pub fn familiar_name(&self) -> String {
        let short = self.repository.strip_prefix("library/").filter(|rest| !rest.contains('/'));
        let short = short.unwrap_or(&self.repository);
        if self.registry == DOCKER_HUB && split_registry(short).is_none() {
            short.to_owned()
        } else {
            self.name()
        }
    }

    /// `debian:latest`: the shortest text that parses to this reference with its tag shown.
    pub fn familiar(&self) -> String {
        self.familiar_name() + &self.suffix()
    }

    /// The same repository at `digest`, with no tag.
    pub fn with_digest(&self, digest: Digest) -> Self {
        Self { tag: None, digest: Some(digest), ..self.clone() }
    }

    /// The same repository at `tag`, with no digest.
    pub fn with_tag(&self, tag: &str) -> Result<Self> {
        check_tag(tag)
            .map_err(|reason| Error::InvalidReference { name: format!("{}:{tag}", self.name()), reason })?;
        Ok(Self { tag: Some(tag.to_owned()), digest: None, ..self.clone() })
    }

    fn suffix(&self) -> String {
        let tag = self.tag.as_ref().map(|tag| format!(":{tag}")).unwrap_or_default();
        tag + &self.digest.map(|digest| format!("@{digest}")).unwrap_or_default()
    }
}

fn parse(text: &str) -> Result<Reference, &'static str> {
    if Digest::from_hex(text).is_ok() {
        return Err("64 hex digits are an image ID, not a name");
    }
    let (rest, digest) = match text.split_once('@') {
        Some((rest, digest)) => {
            (rest, Some(digest.parse().map_err(|_| "a digest is sha256: and 64 lowercase hex digits")?))
        }
        None => (text, None),
    };
    let (name, tag) = match rest.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (rest, digest.is_none().then_some("latest")),
    };
    tag.map(check_tag).transpose()?;
    let (registry, path) = match split_registry(name) {
        Some(("index.docker.io", path)) => (DOCKER_HUB, path),
        Some(parts) => parts,
        None => (DOCKER_HUB, name),
    };
    if !is_registry(registry) {
        return Err("the registry is not a valid HOST[:PORT]");
    }
    if path.is_empty() {
        return Err("the repository name is empty");
    }
    if path.bytes().any(|b| b.is_ascii_uppercase()) {
        return Err("the repository name must be lowercase");
    }
    if !path.split('/').all(is_path_component) {
        return Err("a repository name is letters and digits, joined by '.', '_', '__', '-' or '/'");
    }
    let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
    let repository = format!("{library}{path}");
    if repository.len() > MAX_NAME {
        return Err("the repository name is longer than 255 characters");
    }
    Ok(Reference { registry: registry.to_owned(), repository, tag: tag.map(str::to_owned), digest })
}

fn split_registry(name: &str) -> Option<(&str, &str)> {
    name.split_once('/').filter(|(first, _)| {
        *first == "localhost" || first.bytes().any(|b| b == b'.' || b == b':' || b.is_ascii_uppercase())
    })
}

fn is_registry(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if !port.is_empty() && port.bytes().all(|b| b.is_ascii_digit()) => host,
        _ => text,
    };
    if let Some(address) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return !address.is_empty() && address.bytes().all(|b| b.is_ascii_hexdigit() || b == b':');
    }
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    host.len() <= MAX_NAME && host.split('.').all(is_label)
}

fn is_path_component(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let is_separator = |gap: &str| matches!(gap, "." | "_" | "__") || gap.bytes().all(|b| b == b'-');
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.split(alphanumeric).all(is_separator)
}

fn check_tag(tag: &str) -> Result<(), &'static str> {
    let valid = (1..=MAX_TAG).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b));
    valid
        .then_some(())
        .ok_or("a tag is 1 to 128 letters, digits, '_', '.' or '-', and starts with no '.' or '-'")
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

crate::as_string::as_string!(Reference);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_normalise_and_round_trip() {
        for (text, full, familiar) in [
            ("debian", "docker.io/library/debian:latest", "debian:latest"),
            ("index.docker.io/a/b:1.0", "docker.io/a/b:1.0", "a/b:1.0"),
            ("library/a/b", "docker.io/library/a/b:latest", "library/a/b:latest"),
            ("localhost:5000", "docker.io/library/localhost:5000", "localhost:5000"),
            ("localhost/a__b--c", "localhost/a__b--c:latest", "localhost/a__b--c:latest"),
            ("[::1]:5000/a:B", "[::1]:5000/a:B", "[::1]:5000/a:B"),
            ("Host/a", "Host/a:latest", "Host/a:latest"),
            ("docker.io/a.b/c:1", "docker.io/a.b/c:1", "docker.io/a.b/c:1"),
        ] {
            let reference = Reference::parse(text).unwrap();
            assert_eq!((reference.to_string(), reference.familiar()), (full.into(), familiar.into()));
            assert_eq!(Reference::parse(familiar).unwrap(), reference);
        }
    }

    #[test]
    fn a_digest_suppresses_the_default_tag() {
        let digest = Digest::of(b"");
        let reference = Reference::parse(&format!("a@{digest}")).unwrap();
        assert_eq!((reference.tag(), reference.tag_or_digest()), (None, digest.to_string()));
    }

    #[test]
    fn malformed_names_are_refused() {
        let id = Digest::of(b"").hex();
        for bad in ["", "A", "a:", "a:-x", "a//b", "../a", "a/../b", "a b", "a___b", "h:x/a", "a@x", "é", &id]
        {
            assert!(Reference::parse(bad).is_err(), "{bad}");
        }
    }
}
