//! Where the Dockerfile, the context and the named contexts are.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use overply_builder::{ContextLocation, DockerfileSource, NamedContext, SentDirectory};
use overply_context::IgnoreFile;
use overply_dockerfile::Ignore;
use overply_image::Reference;
use tonic::Status;

use super::{Frontend, Supplies};
use crate::client::ClientDirectory;
use crate::failure::{failed, refused};
use crate::llb::{self, Source};

const UPLOAD: &str = "http://buildkit-session/";
const IGNORE_FILE: &str = ".dockerignore";

pub struct Contexts<'a> {
    pub frontend: &'a Frontend,
    pub supplies: &'a Supplies,
    pub scratch: &'a Path,
}

impl Contexts<'_> {
    pub fn main(&self) -> Result<(ContextLocation, DockerfileSource), Status> {
        let frontend = self.frontend;
        let (key, name) = (
            frontend.get("contextkey").unwrap_or("context"),
            frontend.get("filename").unwrap_or("Dockerfile"),
        );
        let mut remote = match frontend.get(key) {
            Some(address) => Some(self.remote(address)?),
            None if frontend.inputs.contains_key("context") => match self.input("context")? {
                NamedContext::Files(location) => Some(location),
                _ => return Err(refused("another target can only be a named context")),
            },
            None => None,
        };
        match (&mut remote, frontend.get("contextsubdir")) {
            (Some(ContextLocation::Git(url)), Some(directory)) => llb::enter(url, directory),
            (Some(_), Some(_)) => return Err(refused("contextsubdir is supported only for git")),
            _ => {}
        }
        let is_in_context = frontend.get("dockerfilekey").is_none()
            && (frontend.get(key).is_some() || frontend.inputs.contains_key("dockerfile"));
        if let Some(remote) = remote.take_if(|_| is_in_context) {
            // A URL that is no archive is the Dockerfile, whatever the client takes its name to be.
            return Ok((
                remote,
                DockerfileSource::InContext((name != "Dockerfile").then(|| name.to_owned())),
            ));
        }
        let (own_ignore, lower_case) =
            (format!("{name}{IGNORE_FILE}"), name.replace("Dockerfile", "dockerfile"));
        let directory = self.directory(frontend.get("dockerfilekey").unwrap_or("dockerfile"));
        let [bytes, own_rules, in_lower_case] =
            directory.read([name, &own_ignore, &lower_case], self.scratch).map_err(failed)?;
        let bytes = bytes.or(in_lower_case.filter(|_| name.rsplit('/').next() == Some("Dockerfile")));
        let bytes =
            bytes.ok_or_else(|| refused(format!("cannot read the Dockerfile {name}: no such file")))?;
        let context =
            remote.map_or_else(|| self.local(key, own_rules.map(|rules| (own_ignore, rules))), Ok)?;
        Ok((context, DockerfileSource::Given { name: name.to_owned(), bytes }))
    }

    pub fn named(&self) -> Result<BTreeMap<String, NamedContext>, Status> {
        let named = |(name, source): (String, String)| {
            let context = self.source(&name, &source);
            let context =
                context.map_err(|status| refused(format!("the context {name}: {}", status.message())))?;
            Ok((name, context))
        };
        self.frontend.with_prefix("context:").into_iter().map(named).collect()
    }

    fn source(&self, name: &str, source: &str) -> Result<NamedContext, Status> {
        if name.contains("::") {
            return Err(refused("a context for one platform is not supported"));
        }
        Ok(match source.split_once(':').map(|(scheme, rest)| (scheme, rest.trim_start_matches("//"))) {
            // A target stays one only where nothing is built, as under --check.
            Some(("docker-image", "scratch") | ("target", _)) => NamedContext::Files(ContextLocation::Empty),
            Some(("docker-image", image)) => NamedContext::Image(Reference::parse(image).map_err(failed)?),
            Some(("local", directory)) => NamedContext::Files(self.local(directory, None)?),
            Some(("input", key)) => self.input(key)?,
            Some(("oci-layout", image)) => {
                let (store, digest) = image.split_once('@').ok_or_else(|| refused("it needs a digest"))?;
                let store = format!("oci:{}", store.split_once(':').map_or(store, |(store, _tag)| store));
                NamedContext::SentLayout(self.supplies.client.layout(&store, name, digest).map_err(failed)?)
            }
            _ => NamedContext::Files(self.remote(source)?),
        })
    }

    fn input(&self, key: &str) -> Result<NamedContext, Status> {
        let missing = || refused(format!("the input {key:?} is missing"));
        Ok(match llb::read(self.frontend.inputs.get(key).ok_or_else(missing)?)? {
            Source::Files { location, .. } => NamedContext::Files(location),
            Source::Build(id) => {
                NamedContext::Lent(self.supplies.targets.get(&id).ok_or_else(missing)?.clone())
            }
        })
    }

    fn remote(&self, address: &str) -> Result<ContextLocation, Status> {
        if let Some(id) = address.strip_prefix(UPLOAD) {
            let path = self.scratch.join(overply_image::Digest::of(id.as_bytes()).hex());
            self.supplies.client.receive_upload(id, &path).map_err(failed)?;
            return Ok(ContextLocation::Archive(path));
        }
        overply_builder::remote_context(address).map_err(refused)?.ok_or_else(|| {
            refused(format!("the source {} is not supported", overply_text::redact_urls(address)))
        })
    }

    /// `own_rules` are the name and the contents of the Dockerfile's own ignore file.
    fn local(&self, name: &str, own_rules: Option<(String, Vec<u8>)>) -> Result<ContextLocation, Status> {
        let directory = self.directory(name);
        let rules = match own_rules {
            Some(own) => Some(own),
            None => {
                let [rules] = directory.read([IGNORE_FILE], self.scratch).map_err(failed)?;
                rules.map(|rules| (IGNORE_FILE.to_owned(), rules))
            }
        };
        let parse = |(file, rules): (String, Vec<u8>)| match Ignore::parse(&rules) {
            Ok(rules) => Ok(IgnoreFile { path: Some(file.into()), rules }),
            Err(error) => Err(refused(format!("{file}: {error}"))),
        };
        let ignore = rules.map(parse).transpose()?.unwrap_or_default();
        Ok(ContextLocation::Sent(SentDirectory {
            name: name.to_owned(),
            ignore,
            sender: Arc::new(directory),
        }))
    }

    fn directory(&self, name: &str) -> ClientDirectory {
        let client = self.supplies.directory_clients.get(name).unwrap_or(&self.supplies.client);
        ClientDirectory { client: client.clone(), name: name.to_owned() }
    }
}
