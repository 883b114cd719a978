//! The context and the Dockerfile that the command line names.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use overply_builder::{ContextLocation, DockerfileSource, remote_context};
use overply_store::Store;

use super::args::Build;
use crate::dockerfile::Dockerfile;
use crate::failure::Failure;
use crate::snippet::SourceFile;

pub struct Input {
    pub context: ContextLocation,
    pub dockerfile: DockerfileSource,
    /// The same in every build of this Dockerfile.
    pub project: String,
}

impl Input {
    pub fn open(args: &Build, store: &Store) -> Result<Self, Failure> {
        let (path, file) = (&args.context, args.file.as_deref());
        let is_stdin = |path: &Path| path == Path::new("-");
        let remote =
            path.to_str().filter(|_| !path.exists()).map(remote_context).transpose().map_err(Failure::new)?;
        let (location, dockerfile) = match remote.flatten() {
            Some(remote) => (remote, None),
            None if is_stdin(path) && file.is_some_and(is_stdin) => {
                return Err(Failure::new(
                    "the context and the Dockerfile cannot both come from standard input",
                ));
            }
            None if is_stdin(path) => read_stdin(store, file)?,
            None if path.is_dir() => {
                let dockerfile = Dockerfile::read(file, path)?;
                (
                    ContextLocation::Directory { path: path.clone(), dockerfile: dockerfile.path },
                    Some(dockerfile.source),
                )
            }
            None => match File::open(path).map(overply_image::is_archive) {
                Ok(true) => (ContextLocation::Archive(path.clone()), None),
                Ok(false) => {
                    let message = format!("the context {} is neither a directory nor a tar", path.display());
                    return Err(Failure::new(message).hint("a Dockerfile is named with -f"));
                }
                Err(error) => {
                    let name = overply_text::redact_urls(&path.to_string_lossy());
                    return Err(Failure::new(format!("cannot open the context {name}: {error}")));
                }
            },
        };
        let dockerfile = match dockerfile {
            None if file.is_some_and(is_stdin) => Some(Dockerfile::read(file, path)?.source),
            other => other,
        };
        let name = dockerfile.as_ref().map(|given| Path::new(&given.name)).or(file);
        let absolute = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let project = format!("{:?} {:?}", absolute(path), absolute(name.unwrap_or(Path::new("Dockerfile"))));
        let dockerfile = match dockerfile {
            Some(SourceFile { name, text }) => {
                DockerfileSource::Given { name, bytes: text.as_bytes().into() }
            }
            None => DockerfileSource::InContext(file.map(|file| file.to_string_lossy().into())),
        };
        // A URL may hold a password.
        Ok(Self {
            context: location,
            dockerfile,
            project: overply_image::Digest::of(project.as_bytes()).hex(),
        })
    }
}

/// A tar is the context. Anything else is a Dockerfile, which then has no context.
fn read_stdin(store: &Store, file: Option<&Path>) -> Result<(ContextLocation, Option<SourceFile>), Failure> {
    let path: PathBuf = store.scratch()?.join("stdin");
    let saved = File::create(&path).and_then(|mut saved| io::copy(&mut io::stdin().lock(), &mut saved));
    let saved = saved.and_then(|_| File::open(&path));
    if overply_image::is_archive(
        saved.map_err(|error| Failure::from(error).context("cannot read standard input"))?,
    ) {
        return Ok((ContextLocation::Archive(path), None));
    }
    if file.is_some() {
        return Err(Failure::new(
            "standard input is not a tar, so it would be a second Dockerfile beside -f",
        ));
    }
    let source = Dockerfile::read(Some(&path), &path)?.source;
    Ok((ContextLocation::Empty, Some(SourceFile { name: "<stdin>".into(), ..source })))
}
