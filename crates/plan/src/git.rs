//! Addresses of git repositories, as ADD and the command line take them.

use overply_dockerfile::path;
use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GitUrlError {
    #[error("unsupported option `{0}` in a git URL")]
    Option(String),
    #[error("the option `{0}` of a git URL needs a value")]
    NoValue(String),
    #[error("a git URL gives two different values for its {0}")]
    Conflict(&'static str),
    #[error("`{0}` is not a valid git reference")]
    Reference(String),
    #[error("`{0}` is not a commit hash or the start of one")]
    Checksum(String),
}

/// `REMOTE#REFERENCE:SUBDIR`, or `REMOTE?branch=…&subdir=…`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitUrl {
    /// What to give to `git fetch`. It never starts with a dash.
    pub remote: String,
    /// A branch, tag or commit; `None` is the remote's HEAD. It never starts with a dash.
    pub reference: Option<String>,
    /// Clean, relative and inside the repository.
    pub subdir: Option<String>,
    /// Lower-case hex digits that the commit's hash must start with.
    pub checksum: Option<String>,
    pub keep_git_dir: bool,
    pub submodules: bool,
}

impl GitUrl {
    /// Recognises `git://`, `ssh://`, `user@host:path`, and HTTP(S) paths that end in `.git`.
    pub fn parse(text: &str) -> Result<Option<Self>, GitUrlError> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (remote, query) = rest.split_once('?').unwrap_or((rest, ""));
        if !is_remote(remote) {
            return Ok(None);
        }
        let mut url = Self {
            remote: remote.to_owned(),
            reference: None,
            subdir: None,
            checksum: None,
            keep_git_dir: false,
            submodules: true,
        };
        let (reference, subdir) = fragment.split_once(':').unwrap_or((fragment, ""));
        url.set_reference(reference)?;
        url.set_subdir(subdir)?;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            match (key, &*percent_decode_str(value).decode_utf8_lossy()) {
                ("ref" | "branch" | "tag" | "subdir", "") => {
                    return Err(GitUrlError::NoValue(key.to_owned()));
                }
                ("ref", value) => url.set_reference(value)?,
                ("branch", value) => url.set_reference(&in_namespace("refs/heads/", value))?,
                ("tag", value) => url.set_reference(&in_namespace("refs/tags/", value))?,
                ("subdir", value) => url.set_subdir(value)?,
                ("checksum" | "commit", value) => url.set_checksum(value)?,
                ("keep-git-dir", value @ ("" | "true" | "false")) => url.keep_git_dir = value != "false",
                ("submodules", value @ ("" | "true" | "false")) => url.submodules = value != "false",
                ("keep-git-dir" | "submodules", _) => return Err(GitUrlError::Option(option.to_owned())),
                // The value may be a token.
                _ => return Err(GitUrlError::Option(key.to_owned())),
            }
        }
        Ok(Some(url))
    }

    fn set_reference(&mut self, reference: &str) -> Result<(), GitUrlError> {
        let forbidden = |c: char| c.is_control() || " :~^?*[\\".contains(c);
        if reference.starts_with(['-', '+']) || reference.contains(forbidden) {
            return Err(GitUrlError::Reference(reference.to_owned()));
        }
        set_once(&mut self.reference, reference, "reference")
    }

    fn set_subdir(&mut self, subdir: &str) -> Result<(), GitUrlError> {
        set_once(&mut self.subdir, path::absolute("/", subdir).trim_start_matches('/'), "directory")
    }

    pub(crate) fn set_checksum(&mut self, checksum: &str) -> Result<(), GitUrlError> {
        if checksum.is_empty() || !checksum.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(GitUrlError::Checksum(checksum.to_owned()));
        }
        set_once(&mut self.checksum, &checksum.to_ascii_lowercase(), "checksum")
    }
}

fn in_namespace(namespace: &str, name: &str) -> String {
    [namespace, name.strip_prefix(namespace).unwrap_or(name)].concat()
}

fn set_once(slot: &mut Option<String>, value: &str, what: &'static str) -> Result<(), GitUrlError> {
    if !value.is_empty() && slot.get_or_insert_with(|| value.to_owned()) != value {
        return Err(GitUrlError::Conflict(what));
    }
    Ok(())
}

fn is_remote(text: &str) -> bool {
    let is_name = |name: &str, extra: &str| {
        !name.is_empty()
            && !name.starts_with('-')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    match text.split_once("://") {
        Some(("git" | "ssh", rest)) => !rest.is_empty() && !rest.starts_with('-'),
        Some(("http" | "https", rest)) => {
            rest.split_once('/').is_some_and(|(_, path)| path.ends_with(".git"))
        }
        Some(_) => false,
        None => text
            .split_once(':')
            .and_then(|(login, _)| login.split_once('@'))
            .is_some_and(|(user, host)| is_name(user, "-_") && is_name(host, "-.")),
    }
}
