//! Cache keys. They are a format: stores and shared caches outlive the program that wrote them.
//!
//! Each is the SHA-256 of compact JSON, all of which is spelled out in this module. Tests pin the results.

mod definition;
#[cfg(test)]
mod tests;

use std::fmt;

use overply_image::layer::ENCODING_VERSION;
use overply_image::{Digest, Platform};
use overply_plan::{CacheMount, GitUrl, MountOwner};
use overply_store::SnapshotId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::definition::{RunSettings, define, define_bind};
use crate::options::Layering;

/// Raised when steps give other files than they did, so that older results are not served.
const KEY_VERSION: u32 = 2;

/// What a record is filed under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct CacheKey(pub Digest);

/// A step on one parent, whatever it reads.
pub(crate) struct StepKey {
    pub id: CacheKey,
    pub definition: Value,
    /// Otherwise only what this build executed counts, or one like it that runs at the same time.
    pub may_reuse: bool,
    /// Each key that was made of it, with its inputs.
    readings: Mutex<Vec<(CacheKey, Vec<Digest>)>>,
}

/// Files from outside, named without reading them.
pub(crate) enum Origin<'a> {
    Checksum(&'a str),
    Git {
        url: &'a GitUrl,
        commit: &'a str,
    },
    /// The files in the archive with this digest.
    Archive(Digest),
    /// A context with nothing but the Dockerfile with this digest.
    Dockerfile(Digest),
}

impl StepKey {
    pub fn new(parent: Digest, definition: Value, may_reuse: bool) -> Self {
        Self {
            id: CacheKey(hash(json!([KEY_VERSION, parent.to_string(), definition]))),
            definition,
            may_reuse,
            readings: Mutex::default(),
        }
    }

    /// The key of the step's result, when it reads `inputs`.
    pub fn reading(&self, inputs: &[Digest]) -> CacheKey {
        let key = CacheKey(hash(json!([self.id.to_string(), inputs])));
        self.readings.lock().push((key, inputs.to_vec()));
        key
    }

    /// The key of a result that only the in-place engine gives: see [`crate::Ran::is_peculiar`].
    pub fn peculiar(&self, inputs: &[Digest], volumes: &[std::path::PathBuf]) -> CacheKey {
        let volumes = Vec::from_iter(volumes.iter().map(|path| path.to_string_lossy()));
        self.reading(&[inputs, &[hash(json!(["in-place", volumes]))]].concat())
    }

    /// The key of a result that was replayed from a trace, which only a build that reuses steps asks for.
    pub fn reused(&self, inputs: &[Digest]) -> CacheKey {
        self.reading(&Self::as_reused(inputs))
    }

    /// What such a result counts as having read.
    pub fn as_reused(inputs: &[Digest]) -> Vec<Digest> {
        [inputs, &[hash(json!("reused"))]].concat()
    }

    /// The key of the step's traces, on whatever parent: see [`crate::reuse`].
    pub fn traces(&self) -> CacheKey {
        CacheKey(hash(json!(["traces", KEY_VERSION, self.definition])))
    }

    /// The inputs of the first of its keys that is among `keys`.
    pub fn inputs_of(&self, keys: &[CacheKey]) -> Option<Vec<Digest>> {
        self.readings.lock().iter().find(|(key, _)| keys.contains(key)).map(|(_, inputs)| inputs.clone())
    }

    /// The fingerprint of a stage after this step: see [`crate::deferred`].
    pub fn fingerprint(&self, before: Digest, inputs: &[Digest]) -> Digest {
        hash(json!(["fingerprint", KEY_VERSION, before, self.definition, inputs]))
    }
}

impl CacheKey {
    /// A place in a Dockerfile, whatever instruction stands there.
    pub fn place(project: &str, platform: &Platform, stage: &str, number: usize) -> Self {
        Self(hash(json!([project, platform.to_string(), stage, number])))
    }

    /// The layers that are made of the steps up to `state`.
    pub fn export(state: Digest, layering: Layering, epoch: Option<i64>) -> Self {
        let layering = match layering {
            Layering::Prune => "prune",
            Layering::Keep => "keep",
            Layering::Squash => "squash",
        };
        Self(hash(json!([state.to_string(), layering, epoch, ENCODING_VERSION])))
    }

    pub fn download(url: &str, checksum: Option<&str>) -> Self {
        Self(hash(json!(["url", url, checksum])))
    }

    /// Mounts with one key share a directory. `seed` has the files of `from=`.
    pub fn cache_mount(mount: &CacheMount, seed: Option<SnapshotId>) -> Self {
        let MountOwner { uid, gid, mode } = mount.owner;
        let owner = in_order(&[("uid", uid.into()), ("gid", gid.into()), ("mode", mode.into())]);
        let (id, seed, source) =
            (json!(mount.id), json!(seed.map(|seed| seed.layer().0)), json!(mount.source));
        Self(Digest::of(format!("[{id},{owner},{seed},{source}]").as_bytes()))
    }
}

impl fmt::Display for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Origin<'_> {
    pub fn id(self) -> Digest {
        match self {
            Self::Checksum(checksum) => hash(json!(["checksum", checksum])),
            Self::Archive(digest) => hash(json!(["archive", digest.to_string()])),
            Self::Dockerfile(digest) => hash(json!(["dockerfile", digest.to_string()])),
            Self::Git { url, commit } => {
                let (url, commit) = (in_order(&definition::git_fields(url)), json!(commit));
                Digest::of(format!(r#"["git",{url},{commit}]"#).as_bytes())
            }
        }
    }
}

/// Fields are sorted by name, whichever features of `serde_json` are on.
fn hash(mut value: Value) -> Digest {
    value.sort_all_objects();
    Digest::of(value.to_string().as_bytes())
}

/// An object whose fields are not sorted.
fn in_order(fields: &[(&str, Value)]) -> String {
    let fields: Vec<String> = fields.iter().map(|(name, value)| format!(r#""{name}":{value}"#)).collect();
    format!("{{{}}}", fields.join(","))
}
