//! From a RUN to the process that an executor runs: secrets, agents and caches are looked up here.

use std::collections::BTreeMap;

use overply_plan::{Mount as Wanted, MountOwner, RunOp};

use super::bind::{self, Stored};
use super::cache_mount::OpenCache;
use crate::executor::DEFAULT_HOSTNAME;
use crate::job::Job;
use crate::key::CacheKey;
use crate::services::Credentials;
use crate::{BuildError, Mount, MountSource, Process, Result};

/// `shown` has the files of each mount that has an origin. The caches must stay open while the process runs.
pub(super) fn prepare<'a>(
    job: &Job<'a>,
    op: &'a RunOp,
    shown: &'a [Stored],
    credentials: &'a Credentials,
) -> Result<(Process<'a>, BTreeMap<CacheKey, OpenCache>)> {
    let (options, mut shown) = (job.build.options, shown.iter());
    let wanted: Vec<_> =
        op.mounts.iter().map(|mount| (mount, bind::origin(mount).and_then(|_| shown.next()))).collect();
    let caches = open_caches(job, &wanted)?;
    let (mut env, mut mounts) = ([&op.proxy_env[..], &op.env].concat(), Vec::new());
    let mut add = |source: Option<_>, target, read_only| {
        mounts.extend(source.map(|source| Mount { source, target, read_only }));
    };
    for (mount, files) in wanted {
        match mount {
            Wanted::Bind(bind) => {
                let source = files.map(|Stored { snapshot, path }| MountSource::Snapshot { snapshot, path });
                add(source, &bind.target, bind.read_only);
            }
            Wanted::Cache(cache) => {
                let open = caches.get(&CacheKey::cache_mount(cache, seed_id(files)));
                add(open.map(|open| MountSource::Cache(open.directory())), &cache.target, cache.read_only);
            }
            Wanted::Tmpfs(tmpfs) => {
                add(Some(MountSource::Tmpfs { size: tmpfs.size }), &tmpfs.target, tmpfs.read_only)
            }
            Wanted::Secret(mount) => {
                let secret = given(&credentials.secrets, "secret", &mount.id, mount.required)?;
                if let Some(target) = &mount.target {
                    add(
                        secret.map(|content| MountSource::File { content, owner: mount.owner }),
                        target,
                        true,
                    );
                }
                if let Some(name) = &mount.env {
                    // As in BuildKit, a secret that was not given makes an empty variable.
                    let text = str::from_utf8(secret.map_or(&[], Vec::as_slice))
                        .ok()
                        .filter(|text| !text.contains('\0'));
                    let text = text.ok_or_else(|| BuildError::SecretNotText(mount.id.clone()))?;
                    env.push(format!("{name}={text}"));
                }
            }
            Wanted::Ssh(ssh) => {
                let agent = given(&credentials.agents, "SSH agent", &ssh.id, ssh.required)?;
                add(agent.map(|socket| MountSource::Agent { socket, owner: ssh.owner }), &ssh.target, false);
            }
        }
    }
    if let Some(script) = &op.script {
        let owner = MountOwner { uid: 0, gid: 0, mode: 0o755 };
        add(Some(MountSource::File { content: script.content.as_bytes(), owner }), &script.path, true);
    }
    let RunOp { argv, cwd, user, network, hostname, .. } = op;
    let hostname = hostname.as_deref().unwrap_or(DEFAULT_HOSTNAME);
    Ok((
        Process {
            argv,
            env,
            cwd,
            user,
            network: *network,
            hostname,
            extra_hosts: &options.extra_hosts,
            limits: &options.limits,
            mounts,
            is_observed: job.build.recorder.is_on()?,
        },
        caches,
    ))
}

pub(super) fn credentials(job: &Job<'_>, op: &RunOp) -> Result<Credentials> {
    let (mut secrets, mut agents) = (Vec::new(), Vec::new());
    for mount in &op.mounts {
        match mount {
            Wanted::Secret(secret) => secrets.push(secret.id.as_str()),
            Wanted::Ssh(ssh) => agents.push(ssh.id.as_str()),
            _ => {}
        }
    }
    job.build.services.credentials(&secrets, &agents)
}

/// Whoever named a variable meant to pass it, so this fails even where the cache has the step.
pub(super) fn check_secrets(job: &Job<'_>, op: &RunOp) -> Result<()> {
    for mount in &op.mounts {
        if let Wanted::Secret(secret) = mount
            && let Some(variable) =
                job.build.options.unset_secrets.get(&secret.id).filter(|_| secret.required)
        {
            return Err(BuildError::UnsetSecret { id: secret.id.clone(), variable: variable.clone() });
        }
    }
    Ok(())
}

/// In the order of their keys, so that two steps never wait for each other's locks.
fn open_caches(
    job: &Job<'_>,
    mounts: &[(&Wanted, Option<&Stored>)],
) -> Result<BTreeMap<CacheKey, OpenCache>> {
    let mut wanted = BTreeMap::new();
    for &(mount, seed) in mounts {
        if let Wanted::Cache(cache) = mount {
            wanted.entry(CacheKey::cache_mount(cache, seed_id(seed))).or_insert((cache, seed));
        }
    }
    wanted
        .into_iter()
        .map(|(key, (cache, seed))| Ok((key, OpenCache::open(job, key, cache, seed)?)))
        .collect()
}

fn seed_id(seed: Option<&Stored>) -> Option<overply_store::SnapshotId> {
    seed?.snapshot.id()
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
