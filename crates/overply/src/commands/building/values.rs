//! The values of flags that have a syntax of their own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use overply_builder::{CacheExport, CacheLocation, ContextLocation, NamedContext};
use overply_image::{Compression, MediaTypes, Reference};
use overply_plan::GitUrl;

use crate::failure::Failure;

/// BuildKit's limit.
const MAX_SECRET_BYTES: u64 = 500 << 10;

pub type Parsed<T> = Result<T, String>;

/// `key=value,key=value`, where a field in double quotes may hold commas. Keys ignore case.
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    pub fn parse(value: &str) -> Parsed<Self> {
        // An argument can hold line ends, but no NUL.
        let mut format = csv::ReaderBuilder::new();
        let mut reader = format.terminator(csv::Terminator::Any(0)).from_reader(value.as_bytes());
        let field = |field: &str| {
            let field = field.replace('"', "");
            let (key, value) =
                field.split_once('=').ok_or(format!("expected KEY=VALUE in place of {field:?}"))?;
            Ok((key.trim().to_lowercase(), value.to_owned()))
        };
        reader.headers().map_err(text)?.iter().map(field).collect::<Parsed<_>>().map(Self)
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    pub fn require(&mut self, key: &str) -> Parsed<String> {
        self.take(key).filter(|value| !value.is_empty()).ok_or(format!("it needs {key}=…"))
    }

    pub fn switch(&mut self, key: &str) -> Parsed<Option<bool>> {
        self.take(key).map(|value| boolean(&value).ok_or(format!("{key} must be true or false"))).transpose()
    }

    pub fn compression(&mut self) -> Parsed<Compression> {
        self.take("compression").map_or(Ok(Compression::default()), |name| name.parse().map_err(text))
    }

    /// Accepts a switch only at the one value that describes what we do.
    pub fn fixed(&mut self, key: &str, value: bool) -> Parsed<()> {
        match self.switch(key)? {
            Some(given) if given != value => Err(format!("{key}={given} is not supported")),
            _ => Ok(()),
        }
    }

    /// Refuses whatever has not been taken.
    pub fn finish<T>(self, value: T) -> Parsed<T> {
        self.0.into_keys().next().map_or(Ok(value), |key| Err(format!("the option {key:?} is not supported")))
    }
}

pub fn text(error: impl ToString) -> String {
    error.to_string()
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}

pub fn no_attestation(value: &str) -> Parsed<bool> {
    boolean(value)
        .filter(|wanted| !wanted)
        .ok_or("attestations are not supported; only false is accepted".into())
}

/// A git repository or a download, if `value` is the address of one.
pub fn remote_context(value: &str) -> Parsed<Option<ContextLocation>> {
    let is_url = value.starts_with("http://") || value.starts_with("https://");
    let git = GitUrl::parse(value).map_err(text)?.map(ContextLocation::Git);
    Ok(git.or(is_url.then(|| ContextLocation::Url(value.to_owned()))))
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

pub fn host(value: &str) -> Parsed<(String, Option<IpAddr>)> {
    let (name, address) = value.split_once('=').or(value.split_once(':')).ok_or("expected HOST:IP")?;
    if name.is_empty() || name.contains(|character: char| !character.is_ascii_graphic() || character == '#') {
        return Err(format!("{name:?} is not a host name"));
    }
    if address == "host-gateway" {
        return Ok((name.to_owned(), None));
    }
    let address = address.trim_matches(['[', ']']);
    Ok((name.to_owned(), Some(address.parse().map_err(|_| format!("{address:?} is not an IP address"))?)))
}

#[derive(Clone)]
pub struct SecretFlag {
    id: String,
    file: Option<PathBuf>,
    variable: Option<String>,
}

pub fn secret(value: &str) -> Parsed<SecretFlag> {
    let mut fields = Fields::parse(value)?;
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
    let mut fields = cache_fields(value)?;
    let location = cache_location(&mut fields, "src")?;
    fields.finish(location)
}

pub fn cache_to(value: &str) -> Parsed<CacheExport> {
    let mut fields = cache_fields(value)?;
    let location = cache_location(&mut fields, "dest")?;
    let all_stages = match fields.take("mode").as_deref() {
        None | Some("min") => false,
        Some("max") => true,
        Some(_) => return Err("mode must be min or max".into()),
    };
    // The cache has one format, which is what this asks for.
    fields.fixed("image-manifest", true)?;
    let (compression, ignore_error) =
        (fields.compression()?, fields.switch("ignore-error")?.unwrap_or_default());
    let media_types = match (fields.switch("oci-mediatypes")?, compression) {
        (Some(false), Compression::Zstd) => return Err("Docker's media types have no zstd".into()),
        (Some(false), _) => MediaTypes::Docker,
        _ => MediaTypes::Oci,
    };
    let mounts = fields.switch("mounts")?.unwrap_or_default();
    fields.finish(CacheExport { location, all_stages, mounts, compression, media_types, ignore_error })
}

/// A bare name is in a registry.
fn cache_fields(value: &str) -> Parsed<Fields> {
    if value.contains('=') {
        Fields::parse(value)
    } else {
        Fields::parse(&format!("type=registry,ref={value}"))
    }
}

fn cache_location(fields: &mut Fields, path_key: &str) -> Parsed<CacheLocation> {
    match fields.require("type")?.as_str() {
        "registry" => Ok(CacheLocation::Registry(Reference::parse(&fields.require("ref")?).map_err(text)?)),
        "local" => {
            let tag = fields.take("tag").unwrap_or_else(|| "latest".into());
            Ok(CacheLocation::Directory { path: fields.require(path_key)?.into(), tag })
        }
        other => Err(format!("the cache type {other:?} is not supported; use registry or local")),
    }
}
