//! The values of `-v`, `--tmpfs` and `--mount`.

use std::path::PathBuf;

use overply_tree::TreePath;
use serde::{Deserialize, Serialize};

use crate::names::check_name;
use crate::{Error, Result};

/// Something mounted in a container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    #[serde(flatten)]
    pub source: Source,
    /// Absolute and clean.
    pub target: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Source {
    Bind {
        source: PathBuf,
    },
    Volume {
        name: String,
        anonymous: bool,
        /// Whether the volume, while empty, is filled from the image.
        copy: bool,
    },
    Tmpfs {
        options: Vec<String>,
    },
}

impl Mount {
    /// Parses `[SOURCE:]TARGET[:OPTIONS]`. A source that starts with `/` or `.` is a host path.
    pub fn parse_volume(text: &str) -> Result<Self> {
        let bad = |reason: &str| Error::BadMount { given: text.to_owned(), reason: reason.to_owned() };
        let (source, target, options) = match text.split(':').collect::<Vec<_>>()[..] {
            [target] => return Self::anonymous_volume(clean_target(target).map_err(bad)?),
            [source, target] => (source, target, "rw"),
            [source, target, options] => (source, target, options),
            _ => return Err(bad("it has too many colons")),
        };
        let target = clean_target(target).map_err(bad)?;
        let options: Vec<String> = options.split(',').map(str::to_ascii_lowercase).collect();
        let has = |wanted: &str| options.iter().any(|option| option == wanted);
        // The last five change nothing here, as under Docker on Linux without SELinux.
        let known = ["ro", "rw", "nocopy", "z", "rprivate", "cached", "delegated", "consistent"];
        if let Some(unknown) = options.iter().find(|option| !known.contains(&option.as_str())) {
            return Err(bad(&format!("the option {unknown:?} is not one of ro, rw and nocopy")));
        }
        if has("ro") && has("rw") {
            return Err(bad("it is both ro and rw"));
        }
        let source = if source.starts_with(['/', '.']) {
            let absolute = std::path::absolute(source).map_err(|error| bad(&error.to_string()))?;
            Source::Bind { source: absolute.components().collect() }
        } else {
            check_name("volume", source)
                .map_err(|error| bad(&format!("{error}; a host path starts with / or .")))?;
            Source::Volume { name: source.to_owned(), anonymous: false, copy: !has("nocopy") }
        };
        Ok(Self { source, target, read_only: has("ro") })
    }

    /// Parses `TARGET[:OPTIONS]`. The kernel judges the options.
    pub fn parse_tmpfs(text: &str) -> Result<Self> {
        let (target, options) = text.split_once(':').unwrap_or((text, ""));
        let target = clean_target(target)
            .map_err(|reason| Error::BadMount { given: text.to_owned(), reason: reason.to_owned() })?;
        let options: Vec<String> =
            options.split(',').filter(|word| !word.is_empty()).map(String::from).collect();
        let known = |option: &&String| {
            let keys = "defaults ro rw exec noexec suid nosuid dev nodev sync async dirsync atime noatime \
                        diratime nodiratime relatime norelatime strictatime nostrictatime private rprivate \
                        size mode uid gid nr_inodes nr_blocks mpol";
            keys.split(' ').any(|key| option.split('=').next() == Some(key))
        };
        if let Some(unknown) = options.iter().find(|option| !known(option)) {
            return Err(Error::BadMount {
                given: text.to_owned(),
                reason: format!("tmpfs has no option {unknown:?}"),
            });
        }
        let read_only = options.iter().any(|option| option == "ro");
        Ok(Self { source: Source::Tmpfs { options }, target, read_only })
    }

    /// Parses the fields of `--mount`, each `KEY=VALUE` or a bare switch. `text` is the whole value.
    pub fn parse_fields(text: &str, fields: &[String]) -> Result<Self> {
        let bad = |reason: &str| Error::BadMount { given: text.to_owned(), reason: reason.to_owned() };
        let (mut kind, mut source, mut target) = ("volume".to_owned(), "", None);
        let (mut read_only, mut copy, mut options, mut needs) = (false, true, Vec::new(), Vec::new());
        for field in fields {
            let (key, value) = field.split_once('=').unwrap_or((field, ""));
            let switch = || match value.to_ascii_lowercase().as_str() {
                "" | "1" | "true" => Ok(true),
                "0" | "false" => Ok(false),
                _ => Err(bad(&format!("{key} must be true or false"))),
            };
            let key = key.trim().to_ascii_lowercase();
            match key.as_str() {
                "type" => kind = value.to_ascii_lowercase(),
                "source" | "src" => source = value,
                "target" | "destination" | "dst" => target = Some(clean_target(value).map_err(bad)?),
                "readonly" | "ro" => read_only = switch()?,
                "volume-nocopy" => copy = !switch()?,
                "tmpfs-size" => {
                    let size = overply_text::Bytes::parse_binary(value)
                        .ok_or_else(|| bad("tmpfs-size is not a size"))?;
                    options.push(format!("size={}", size.0));
                }
                "tmpfs-mode" if u32::from_str_radix(value, 8).is_ok() => {
                    options.push(format!("mode={value}"))
                }
                // These change nothing here.
                "consistency" => {}
                "bind-propagation" if value.ends_with("private") => {}
                "volume-driver" if value == "local" => {}
                _ => return Err(bad(&format!("{field:?} is not supported"))),
            }
            needs.extend(key.split_once('-').map(|(kind, _)| kind.to_owned()));
        }
        let target = target.ok_or_else(|| bad("it has no target"))?;
        if let Some(other) = needs.iter().find(|needed| **needed != kind) {
            return Err(bad(&format!("it has an option of the type {other}")));
        }
        let source = match (kind.as_str(), source) {
            ("volume", "") => Source::Volume { name: crate::names::random_id()?, anonymous: true, copy },
            ("volume", name) => {
                check_name("volume", name).map_err(|error| bad(&error.to_string()))?;
                Source::Volume { name: name.to_owned(), anonymous: false, copy }
            }
            // Unlike -v, this creates nothing.
            ("bind", path) => match std::fs::metadata(path).and_then(|_| std::path::absolute(path)) {
                Ok(absolute) => Source::Bind { source: absolute.components().collect() },
                Err(error) => return Err(bad(&format!("its source {path:?} cannot be used: {error}"))),
            },
            ("tmpfs", "") => {
                Source::Tmpfs { options: options.into_iter().chain(read_only.then(|| "ro".into())).collect() }
            }
            ("tmpfs", _) => return Err(bad("a tmpfs has no source")),
            _ => return Err(bad("the types are volume, bind and tmpfs")),
        };
        Ok(Self { source, target, read_only })
    }

    pub(crate) fn anonymous_volume(target: String) -> Result<Self> {
        let source = Source::Volume { name: crate::names::random_id()?, anonymous: true, copy: true };
        Ok(Self { source, target, read_only: false })
    }

    pub fn volume_name(&self) -> Option<&str> {
        match &self.source {
            Source::Volume { name, .. } => Some(name),
            _ => None,
        }
    }
}

/// `path` from the root, without `.`, `..` or doubled slashes.
pub(crate) fn absolute(path: &str) -> String {
    format!("/{}", String::from_utf8_lossy(TreePath::new(path).as_bytes()))
}

fn clean_target(target: &str) -> std::result::Result<String, &'static str> {
    match absolute(target) {
        _ if !target.starts_with('/') => Err("the path in the container must be absolute"),
        root if root == "/" => Err("the path in the container cannot be /"),
        clean => Ok(clean),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Mount> {
        Mount::parse_volume(text)
    }

    #[test]
    fn reads_the_three_kinds_of_volume() {
        let bind = Source::Bind { source: std::env::current_dir().unwrap().join("src") };
        assert_eq!(
            parse("./src:/app/:RO,z").unwrap(),
            Mount { source: bind, target: "/app".into(), read_only: true }
        );
        let named = Source::Volume { name: "db".into(), anonymous: false, copy: false };
        assert_eq!(
            parse("db:/a/../b:nocopy").unwrap(),
            Mount { source: named, target: "/b".into(), read_only: false }
        );
        assert!(matches!(parse("/data").unwrap().source, Source::Volume { anonymous: true, .. }));
    }

    #[test]
    fn refuses_the_rest_by_name() {
        for text in
            ["", "data", "a:b", ":/a", "a/b:/c", "/a:/", "/a:ro", "a:/b:ro,rw", "a:/b:shared", "a:/b:ro:x"]
        {
            assert!(parse(text).unwrap_err().to_string().contains(&format!("{text:?}")), "{text}");
        }
        assert!(Mount::parse_tmpfs("/run:size=1m,exec").is_ok());
        assert!(Mount::parse_tmpfs("run").is_err() && Mount::parse_tmpfs("/run:rbind").is_err());
    }
}
