//! Kaniko's forms of a context. Each becomes a directory, so that its `.dockerignore` counts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use overply_builder::{
    BuildOptions, Cancel, ContainerExecutor, ContextLocation, DockerfileSource, Output, Session, Target,
};
use overply_registry::{GitSecret, GitSource, basic_authorization};

use super::flags::{Flags, boolean, variable};
use crate::app::App;
use crate::failure::Failure;
use crate::output;

pub fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// What has to be fetched goes into `work`.
pub fn directory(flags: &Flags, app: &App, work: &Path) -> Result<PathBuf, Failure> {
    let Some((scheme, rest)) = flags.context.split_once("://") else {
        if !flags.context_sub_path.is_empty() {
            output::status(
                "warning: --context-sub-path counts only for a context that is a URL, such as dir://",
            );
        }
        return Ok(flags.context.clone().into());
    };
    let (fetched, archive) = (work.join("context"), work.join("context.tar"));
    let whole = if scheme == "dir" { Path::new(rest) } else { &fetched };
    match (scheme, rest) {
        ("dir", _) => {}
        ("git", _) => check_out(flags, rest, whole)?,
        ("tar", "stdin") if io::stdin().is_terminal() => {
            return Err(Failure::new("tar://stdin needs a tar on standard input, which is a terminal"));
        }
        ("tar", "stdin") => {
            let saved =
                File::create(&archive).and_then(|mut file| io::copy(&mut io::stdin().lock(), &mut file));
            saved.map_err(|error| Failure::from(error).context("cannot save standard input"))?;
            unpack(app, &archive, whole)?;
        }
        ("tar", _) => unpack(app, rest.as_ref(), whole)?,
        ("https" | "http", _) => unpack(app, download(app, &flags.context, &archive)?, whole)?,
        _ => {
            return Err(Failure::new(format!("a context at {scheme}:// is not supported"))
                .hint("give a pre-signed https:// URL, or fetch the archive first and give tar://PATH"));
        }
    }
    if flags.context_sub_path.is_empty() {
        return Ok(whole.to_owned());
    }
    // A link in a fetched context must not lead to this container's files.
    let part = whole.join(flags.context_sub_path.trim_start_matches('/')).canonicalize().ok();
    let is_inside =
        |part: &PathBuf| part.is_dir() && whole.canonicalize().is_ok_and(|whole| part.starts_with(whole));
    let missing = || format!("--context-sub-path: the context has no directory {:?}", flags.context_sub_path);
    part.filter(is_inside).ok_or_else(|| Failure::new(missing()))
}

pub fn dockerfile(flags: &Flags, app: &App, context: &Path, work: &Path) -> Result<PathBuf, Failure> {
    let given = flags.dockerfile.as_str();
    if is_url(given) {
        return Ok(download(app, given, &work.join("Dockerfile"))?.to_owned());
    }
    let places = [Path::new(".").join(given), context.join(given.trim_start_matches('/'))];
    places.into_iter().find(|path| path.exists()).ok_or_else(|| {
        Failure::new(format!("there is no {given:?} in the working directory or in the context"))
            .hint("name the Dockerfile with --dockerfile")
    })
}

fn download<'a>(app: &App, url: &str, to: &'a Path) -> Result<&'a Path, Failure> {
    app.registry()?.download(url, None, None, &mut File::create(to)?)?;
    Ok(to)
}

/// A build reads an archive safely, and runs nothing to copy it.
fn unpack(app: &App, archive: &Path, to: &Path) -> Result<(), Failure> {
    let options = BuildOptions {
        context: ContextLocation::Archive(archive.into()),
        dockerfile: DockerfileSource::Given { name: "unpack".into(), bytes: "FROM scratch\nCOPY / /".into() },
        outputs: vec![Output::new(Target::Files(to.into()), Vec::new())],
        ..BuildOptions::default()
    };
    let session = Session::new(app.store()?.clone(), app.registry()?.clone(), ContainerExecutor::default());
    session.build(&options, Cancel::default(), |_| {})?;
    Ok(())
}

/// `address` is `REPOSITORY[#REF[#COMMIT]]`.
fn check_out(flags: &Flags, address: &str, to: &Path) -> Result<(), Failure> {
    let mut parts = address.split('#');
    let is_plain = variable("GIT_PULL_METHOD").is_some_and(|method| method == "http");
    let remote =
        format!("{}://{}", if is_plain { "http" } else { "https" }, parts.next().unwrap_or_default());
    let (mut reference, commit, mut submodules) = (parts.next(), parts.next(), false);
    for (key, value) in &flags.git {
        let is_on = || boolean(value).map_err(|error| Failure::new(error).context(format!("--git {key}")));
        match key.as_str() {
            "branch" => reference = Some(value),
            "recurse-submodules" => submodules = is_on()?,
            "insecure-skip-tls" if is_on()? => {
                return Err(
                    Failure::new("--git insecure-skip-tls is not supported").hint("set GIT_SSL_NO_VERIFY=1")
                );
            }
            "insecure-skip-tls" | "single-branch" => {}
            _ => return Err(Failure::new(format!("--git {key} is not supported"))),
        }
    }
    let login = match (variable("GIT_TOKEN"), variable("GIT_USERNAME"), variable("GIT_PASSWORD")) {
        (Some(token), ..) => Some(basic_authorization(&token, "")),
        (None, None, None) => None,
        (None, user, password) => {
            Some(basic_authorization(&user.unwrap_or_default(), &password.unwrap_or_default()))
        }
    };
    let secrets =
        BTreeMap::from_iter(login.map(|header| ("GIT_AUTH_HEADER".to_owned(), header.into_bytes())));
    let reference = [commit, reference].into_iter().flatten().find(|name| !name.is_empty());
    let secret = GitSecret::choose(&remote, &secrets);
    fs::create_dir(to)?;
    GitSource { remote: &remote, reference, keep_git_dir: true, submodules, secret, ..GitSource::default() }
        .checkout(to)?;
    Ok(())
}
