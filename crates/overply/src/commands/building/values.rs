//! The values of flags that have a syntax of their own.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use overply_builder::{
    Attributes, CacheExport, CacheLocation, ContextLocation, NamedContext, Parsed, Provenance, boolean,
    remote_context,
};
use overply_image::Annotation;

use crate::failure::Failure;

/// BuildKit's limit.
const MAX_SECRET_BYTES: u64 = 500 << 10;

fn text(error: impl ToString) -> String {
    error.to_string()
}

/// Gives `parse` the type and the other attributes, and refuses those that it leaves.
pub fn typed<T>(mut attributes: Attributes, parse: fn(&str, &mut Attributes) -> Parsed<T>) -> Parsed<T> {
    let parsed = parse(&attributes.require("type")?, &mut attributes)?;
    attributes.finish(parsed)
}

#[derive(Clone)]
pub struct AnnotationFlag(pub Vec<Annotation>);

pub fn annotation(value: &str) -> Parsed<AnnotationFlag> {
    if value.is_empty() { Ok(Vec::new()) } else { Annotation::parse(value).map_err(text) }.map(AnnotationFlag)
}

#[derive(Clone)]
pub struct AttestFlag(pub Option<Provenance>);

pub fn attest(value: &str) -> Parsed<AttestFlag> {
    typed(Attributes::parse(value)?, Provenance::parse).map(AttestFlag)
}

/// `--provenance` and `--sbom` take a boolean, or attributes.
pub fn attest_as(kind: &str, value: &str) -> Parsed<AttestFlag> {
    match boolean(value) {
        Some(is_wanted) => attest(&format!("type={kind},disabled={}", !is_wanted)),
        None => attest(&format!("type={kind},{value}")),
    }
}

pub fn named_context(value: &str) -> Parsed<(String, NamedContext)> {
    let halves = value.split_once('=').filter(|(name, source)| !name.is_empty() && !source.is_empty());
    let (name, source) = halves.ok_or("expected NAME=SOURCE")?;
    let context = if let Some(image) = source.strip_prefix("docker-image://") {
        NamedContext::Image(image.parse().map_err(text)?)
    } else if let Some(layout) = source.strip_prefix("oci-layout://") {
        let split = |text: &'_ str, mark| {
            let (before, after) = text.rsplit_once(mark).filter(|(_, after)| !after.contains('/'))?;
            Some((before.to_owned(), Some(after.to_owned())))
        };
        let (layout, digest) = split(layout, '@').unwrap_or((layout.to_owned(), None));
        let (directory, tag) = split(&layout, ':').unwrap_or((layout, None));
        NamedContext::Layout { directory: directory.into(), wanted: digest.or(tag) }
    } else if let Some(remote) = remote_context(source)? {
        NamedContext::Files(remote)
    } else if let Some((scheme, _)) = source.split_once("://") {
        return Err(format!("{scheme}:// is not supported"));
    } else if std::path::Path::new(source).is_file() {
        NamedContext::Files(ContextLocation::Archive(source.into()))
    } else {
        NamedContext::Files(ContextLocation::Directory { path: source.into(), dockerfile: None })
    };
    Ok((name.to_owned(), context))
}

#[derive(Clone)]
pub struct SecretFlag {
    id: String,
    file: Option<PathBuf>,
    variable: Option<String>,
}

pub fn secret(value: &str) -> Parsed<SecretFlag> {
    let mut fields = Attributes::parse(value)?;
    let (id, source) = (fields.require("id")?, fields.take("src").or(fields.take("source")));
    let (file, variable) = match (fields.take("type").as_deref(), fields.take("env")) {
        (None | Some("env"), Some(variable)) => (None, Some(variable)),
        (Some("env"), None) => (None, source.or(Some(id.clone()))),
        (None, None) if source.is_none() && std::env::var_os(&id).is_some() => (None, Some(id.clone())),
        (None | Some("file"), None) => (source.map(PathBuf::from), None),
        _ => return Err("expected id=NAME with src=FILE or env=VARIABLE".into()),
    };
    fields.finish(SecretFlag { id, file, variable })
}

impl SecretFlag {
    /// Its id and its variable, if that is not set. As in BuildKit, the secret is then empty.
    pub fn unset(&self) -> Option<(String, String)> {
        Some((self.id.clone(), self.variable.clone().filter(|name| std::env::var_os(name).is_none())?))
    }

    pub fn read(&self) -> Result<(String, Vec<u8>), Failure> {
        let failure = |problem: String| Failure::new(format!("the secret {:?}: {problem}", self.id));
        let mut bytes = Vec::new();
        if let Some(name) = &self.variable {
            bytes = std::env::var_os(name).unwrap_or_default().into_vec();
        } else {
            let path = self.file.clone().unwrap_or_else(|| self.id.clone().into());
            let read =
                File::open(&path).and_then(|file| file.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes));
            read.map_err(|error| failure(format!("cannot read {}: {error}", path.display())))?;
        }
        if bytes.len() as u64 > MAX_SECRET_BYTES {
            return Err(failure(format!("it is past the limit of {} KiB", MAX_SECRET_BYTES >> 10)));
        }
        Ok((self.id.clone(), bytes))
    }
}

#[derive(Clone)]
pub struct SshFlag {
    pub id: String,
    /// One socket, or keys.
    pub paths: Vec<PathBuf>,
}

pub fn ssh(value: &str) -> Parsed<SshFlag> {
    let (id, paths) = match value.split_once('=') {
        Some((id, paths)) => (id, paths.split(',').map(PathBuf::from).collect()),
        None => (value, vec![std::env::var_os("SSH_AUTH_SOCK").ok_or("SSH_AUTH_SOCK is not set")?.into()]),
    };
    Ok(SshFlag { id: id.to_owned(), paths })
}

pub fn cache_from(value: &str) -> Parsed<CacheLocation> {
    typed(cache_attributes(value)?, CacheLocation::parse)
}

pub fn cache_to(value: &str) -> Parsed<CacheExport> {
    typed(cache_attributes(value)?, CacheExport::parse)
}

/// A bare name is in a registry. What GitHub tells an action fills in what `type=gha` leaves out.
fn cache_attributes(value: &str) -> Parsed<Attributes> {
    if !value.contains('=') {
        return Attributes::parse(&format!("type=registry,ref={value}"));
    }
    let mut attributes = Attributes::parse(value)?;
    if attributes.clone().take("type").as_deref() == Some("gha") {
        for (key, variable) in [("token", "ACTIONS_RUNTIME_TOKEN"), ("url", "ACTIONS_RESULTS_URL")] {
            if let Some(value) = attributes.take(key).or_else(|| std::env::var(variable).ok()) {
                attributes.insert(key, value);
            }
        }
    }
    Ok(attributes)
}
