//! The value of `RUN --mount`.

use overply_dockerfile::{Error, Flag, Span, Word, path};
use overply_text::Bytes;

use crate::scope::Scope;
use crate::{BindMount, CacheMount, Input, Mount, MountOwner, SecretMount, Sharing, SshMount, TmpfsMount};

const TYPES: [&str; 5] = ["bind", "cache", "tmpfs", "secret", "ssh"];

/// Each option, under its main name, and the types that take it.
const OPTIONS: [(&str, &[&str]); 14] = [
    ("type", &TYPES),
    ("target", &TYPES),
    ("source", &TYPES),
    ("id", &TYPES),
    ("ro", &TYPES),
    ("rw", &TYPES),
    ("from", &["bind", "cache"]),
    ("sharing", &["cache"]),
    ("size", &["tmpfs"]),
    ("env", &["secret"]),
    ("required", &["secret", "ssh"]),
    ("mode", &["cache", "secret", "ssh"]),
    ("uid", &["cache", "secret", "ssh"]),
    ("gid", &["cache", "secret", "ssh"]),
];

/// What a mount depends on besides its own flag.
pub(crate) struct Surroundings<'a> {
    pub cwd: &'a str,
    pub scope: Scope<'a>,
    pub cache_namespace: Option<&'a str>,
    pub from: Option<Input>,
    pub earlier_ssh_mounts: usize,
}

/// The stage, context or image that a mount names.
pub(crate) fn from(flag: &Flag) -> Result<Option<Word>, Error> {
    let options = MountOptions::read(flag)?;
    Ok(options.get("from").map(|text| Word { text: text.to_owned(), span: flag.span }))
}

pub(crate) fn lower(flag: &Flag, surroundings: &Surroundings<'_>) -> Result<Mount, Error> {
    let mut options = MountOptions::read(flag)?;
    for (_, value) in &mut options.pairs {
        *value = surroundings.scope.text(value, flag.span)?;
    }
    let kind = options.choice("type", &TYPES)?;
    for (name, types) in OPTIONS {
        if options.get(name).is_some() && !types.contains(&kind) {
            return Err(options.error(format!("a {kind} mount takes no `{name}`")));
        }
    }
    let target = options.get("target").map(|target| path::absolute(surroundings.cwd, target));
    if target.as_deref() == Some("/") {
        let error = options.error("a mount cannot replace the root directory".to_owned());
        return Err(error.with_hint("a relative target is taken from WORKDIR"));
    }
    let needed = || target.clone().ok_or_else(|| options.error(format!("a {kind} mount needs a `target`")));
    let source = path::absolute("/", options.get("source").unwrap_or_default());
    let read_only = options.read_only()?.unwrap_or(kind == "bind");
    let required = options.switch("required")?;
    Ok(match kind {
        "bind" => {
            let from = surroundings.from.unwrap_or(Input::Context);
            Mount::Bind(BindMount { target: needed()?, from, source, read_only })
        }
        "cache" => {
            let default_id = path::clean(options.get("target").unwrap_or_default());
            let id = options.get("id").unwrap_or(&default_id);
            Mount::Cache(CacheMount {
                target: needed()?,
                id: surroundings
                    .cache_namespace
                    .map_or(id.to_owned(), |namespace| format!("{namespace}/{id}")),
                sharing: match options.choice("sharing", &["shared", "private", "locked"])? {
                    "shared" => Sharing::Shared,
                    "private" => Sharing::Private,
                    _ => Sharing::Locked,
                },
                read_only,
                from: surroundings.from.filter(|from| *from != Input::Scratch),
                source,
                owner: options.owner(0o755)?,
            })
        }
        "tmpfs" => Mount::Tmpfs(TmpfsMount { target: needed()?, size: options.size()?, read_only }),
        "secret" => Mount::Secret(secret(&options, target, required)?),
        _ => Mount::Ssh(SshMount {
            id: options.get("id").unwrap_or("default").to_owned(),
            target: target.unwrap_or(format!("/run/buildkit/ssh_agent.{}", surroundings.earlier_ssh_mounts)),
            required,
            owner: options.owner(0o600)?,
        }),
    })
}

fn secret(options: &MountOptions, target: Option<String>, required: bool) -> Result<SecretMount, Error> {
    let id = match (options.get("id"), options.get("source"), &target) {
        (Some(_), Some(_), _) => {
            let error = options.error("a secret mount takes `id` or `source`, not both".to_owned());
            return Err(error.with_hint("the secret's file is named on the command line, with `--secret`"));
        }
        (Some(id), ..) | (_, Some(id), _) => id.to_owned(),
        (_, _, Some(target)) => path::file_name(target).to_owned(),
        _ => return Err(options.error("a secret mount needs an `id` or a `target`".to_owned())),
    };
    let env = options.get("env").map(str::to_owned);
    let target =
        target.or_else(|| env.is_none().then(|| path::absolute("/run/secrets", path::file_name(&id))));
    Ok(SecretMount { id, target, env, required, owner: options.owner(0o400)? })
}

struct MountOptions {
    pairs: Vec<(&'static str, String)>,
    span: Span,
}

impl MountOptions {
    fn read(flag: &Flag) -> Result<Self, Error> {
        let mut options = Self { pairs: Vec::new(), span: flag.span };
        // An instruction holds no NUL.
        let mut reader =
            csv::ReaderBuilder::new().terminator(csv::Terminator::Any(0)).from_reader(flag.value.as_bytes());
        for field in reader.headers().map_err(|error| options.error(error.to_string()))? {
            let (written, value) =
                field.split_once('=').map_or((field, None), |(key, value)| (key, Some(value)));
            let written = written.to_ascii_lowercase();
            let main = match written.as_str() {
                "dst" | "destination" => "target",
                "src" => "source",
                "readonly" => "ro",
                "readwrite" => "rw",
                other => other,
            };
            let names = OPTIONS.map(|(name, _)| name);
            let Some(name) = names.into_iter().find(|name| *name == main) else {
                return Err(options
                    .error(format!("unknown mount option `{written}`"))
                    .suggesting(main, names));
            };
            let value = value.or(matches!(name, "ro" | "rw" | "required").then_some("true"));
            let value =
                value.ok_or_else(|| options.error(format!("the mount option `{written}` needs a value")))?;
            options.pairs.push((name, value.to_owned()));
        }
        Ok(options)
    }

    fn error(&self, message: String) -> Error {
        Error::new(self.span, message)
    }

    fn invalid(&self, name: &str, value: &str, expected: &str) -> Error {
        self.error(format!("the mount option `{name}` takes {expected}, not `{value}`"))
    }

    /// The last value of an option, unless it is empty.
    fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.pairs.iter().rfind(|(key, _)| *key == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// One of `choices`, by default the first.
    fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str, Error> {
        let value = self.get(name);
        let found =
            choices.iter().find(|choice| value.is_none_or(|value| value.eq_ignore_ascii_case(choice)));
        let expected = || format!("one of {}", choices.join(", "));
        found.copied().ok_or_else(|| self.invalid(name, value.unwrap_or_default(), &expected()))
    }

    fn switch(&self, name: &str) -> Result<bool, Error> {
        match self.get(name).map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "t" | "1") => Ok(true),
            Some("false" | "f" | "0") | None => Ok(false),
            Some(value) => Err(self.invalid(name, value, "true or false")),
        }
    }

    fn read_only(&self) -> Result<Option<bool>, Error> {
        let last = self.pairs.iter().rfind(|(name, _)| matches!(*name, "ro" | "rw"));
        last.map(|(name, _)| Ok(self.switch(name)? == (*name == "ro"))).transpose()
    }

    fn owner(&self, default_mode: u32) -> Result<MountOwner, Error> {
        let id = |name| {
            self.get(name)
                .map_or(Ok(0), |value| value.parse().map_err(|_| self.invalid(name, value, "a number")))
        };
        let mode = self.get("mode").map_or(Ok(default_mode), |value| {
            let mode = u32::from_str_radix(value, 8).ok().filter(|mode| *mode <= 0o7777);
            mode.ok_or_else(|| self.invalid("mode", value, "an octal mode"))
        });
        Ok(MountOwner { uid: id("uid")?, gid: id("gid")?, mode: mode? })
    }

    fn size(&self) -> Result<Option<u64>, Error> {
        let Some(value) = self.get("size") else { return Ok(None) };
        let Bytes(bytes) =
            Bytes::parse_binary(value).ok_or_else(|| self.invalid("size", value, "a size such as 64m"))?;
        Ok((bytes > 0).then_some(bytes))
    }
}
