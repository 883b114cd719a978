//! Everything that one RUN has mounted, and what keeps it there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use overply_plan::{Mount, MountOwner, RunOp, SecretMount, SshMount};
use overply_runtime::Mount::{Bind, Tmpfs};
use overply_store::{Durability, Mounted, Writable};

use super::bind::{self, Stored};
use super::cache_mount::{self, OpenCache};
use super::secrets::{MemoryDirectory, hand_over};
use super::ssh::AgentRelay;
use crate::step::Job;
use crate::{BuildError, Result};

#[derive(Default)]
pub(super) struct Mounts {
    pub list: Vec<overply_runtime::Mount>,
    /// `NAME=VALUE`.
    pub secret_variables: Vec<String>,
    /// What is written to a bind mount is thrown away with its layer.
    layers: Vec<(Mounted, Writable)>,
    caches: BTreeMap<String, OpenCache>,
    relays: Vec<AgentRelay>,
    memory: Option<MemoryDirectory>,
}

impl Mounts {
    /// `shown` has the files of each mount that has an origin.
    pub fn prepare(job: &Job<'_>, op: &RunOp, shown: &[Stored], scratch: &Path) -> Result<Self> {
        let (mut mounts, mut shown) = (Self::default(), shown.iter());
        let with_files: Vec<_> =
            op.mounts.iter().map(|mount| (mount, bind::origin(mount).and_then(|_| shown.next()))).collect();
        mounts.open_caches(job, &with_files)?;
        for (mount, files) in with_files {
            match mount {
                Mount::Bind(bind) => {
                    let Some(stored) = files else { continue };
                    let layer = job.build.builder.store.writables().create(&stored.snapshot)?;
                    let mounted = layer.mount(Durability::Volatile)?;
                    mounts.bind(mounted.root().join(stored.path.as_path()), &bind.target, bind.read_only);
                    mounts.layers.push((mounted, layer));
                }
                Mount::Cache(cache) => {
                    let Some(open) = mounts.caches.get(&cache_mount::name(cache, files)) else { continue };
                    mounts.bind(open.directory(), &cache.target, cache.read_only);
                }
                Mount::Tmpfs(tmpfs) => {
                    let mut options = vec!["exec".to_owned()];
                    options.extend(tmpfs.size.map(|size| format!("size={size}")));
                    options.extend(tmpfs.read_only.then(|| "ro".to_owned()));
                    mounts.list.push(Tmpfs { target: tmpfs.target.clone().into(), options });
                }
                Mount::Secret(secret) => mounts.add_secret(job, secret, scratch)?,
                Mount::Ssh(ssh) => mounts.add_agent(job, ssh, scratch)?,
            }
        }
        if let Some(script) = &op.script {
            let owner = MountOwner { uid: 0, gid: 0, mode: 0o755 };
            let source = mounts.memory(scratch)?.add(script.content.as_bytes(), owner)?;
            mounts.bind(source, &script.path, true);
        }
        Ok(mounts)
    }

    pub fn has_target(&self, path: &str) -> bool {
        self.list.iter().any(|(Bind { target, .. } | Tmpfs { target, .. })| target == Path::new(path))
    }

    /// Fails if the command may have seen a bind mount vanish.
    pub fn release(self) -> Result<()> {
        if self.layers.iter().all(|(mounted, _)| mounted.is_alive()) {
            Ok(())
        } else {
            Err(BuildError::FilesystemLost)
        }
    }

    /// In the order of their names, so that two steps never wait for each other's locks.
    fn open_caches(&mut self, job: &Job<'_>, mounts: &[(&Mount, Option<&Stored>)]) -> Result<()> {
        let mut wanted = BTreeMap::new();
        for &(mount, seed) in mounts {
            if let Mount::Cache(cache) = mount {
                wanted.entry(cache_mount::name(cache, seed)).or_insert((cache, seed));
            }
        }
        for (name, (cache, seed)) in wanted {
            self.caches.insert(name, OpenCache::open(job, cache, seed)?);
        }
        Ok(())
    }

    fn add_secret(&mut self, job: &Job<'_>, mount: &SecretMount, scratch: &Path) -> Result<()> {
        let secret = given(&job.build.options.secrets, "secret", &mount.id, mount.required)?;
        if let (Some(secret), Some(target)) = (secret, &mount.target) {
            let source = self.memory(scratch)?.add(secret, mount.owner)?;
            self.bind(source, target, true);
        }
        if let Some(name) = &mount.env {
            // As in BuildKit, a secret that was not given makes an empty variable.
            let text = secret
                .map_or(Ok(""), |secret| str::from_utf8(secret))
                .ok()
                .filter(|text| !text.contains('\0'));
            let text = text.ok_or_else(|| BuildError::SecretNotText(mount.id.clone()))?;
            self.secret_variables.push(format!("{name}={text}"));
        }
        Ok(())
    }

    fn add_agent(&mut self, job: &Job<'_>, mount: &SshMount, scratch: &Path) -> Result<()> {
        let Some(agent) = given(&job.build.options.agents, "SSH agent", &mount.id, mount.required)? else {
            return Ok(());
        };
        let socket = self.memory(scratch)?.new_path();
        self.relays.push(AgentRelay::start(&socket, agent.clone())?);
        hand_over(&socket, mount.owner)?;
        self.bind(socket, &mount.target, false);
        Ok(())
    }

    fn bind(&mut self, source: PathBuf, target: &str, read_only: bool) {
        self.list.push(Bind { source, target: target.into(), read_only });
    }

    fn memory(&mut self, scratch: &Path) -> Result<&mut MemoryDirectory> {
        let memory = self.memory.take().map_or_else(|| MemoryDirectory::mount(scratch.join("memory")), Ok)?;
        Ok(self.memory.insert(memory))
    }
}

fn given<'a, T>(
    all: &'a BTreeMap<String, T>,
    kind: &'static str,
    id: &str,
    required: bool,
) -> Result<Option<&'a T>> {
    match all.get(id) {
        None if required => Err(BuildError::Missing { kind, id: id.to_owned() }),
        found => Ok(found),
    }
}
