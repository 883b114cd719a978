//! The part of a key that says what a step does.
//!
//! Every struct is taken apart in full, so a new field does not compile until it is put in or left out.
//! The numbers of stages and sources are left out: a key adds what the step reads from them.
//! So are the credentials in a URL: they may be new in every build, and a definition is stored as text.

use std::collections::BTreeSet;

use overply_dockerfile::{Chmod, ChmodAction};
use overply_image::Platform;
use overply_plan::{
    BindMount, CacheMount, CopyOp, CopySource, GitUrl, Input, Mount, MountOwner, Network, Op, RunOp, Script,
    SecretMount, Sharing, SshMount, TmpfsMount,
};
use overply_runtime::{Limits, Ulimit};
use overply_text::redact_url;
use overply_tree::TreePath;
use serde_json::{Value, json};

/// What decides the result of a RUN besides the instruction.
pub(crate) struct RunSettings<'a> {
    pub platform: &'a Platform,
    /// As in BuildKit, the names of added hosts count and their addresses do not.
    pub hosts: BTreeSet<&'a str>,
    pub engine: Option<&'a str>,
    /// As in BuildKit, ulimits and the size of /dev/shm count, and memory and processors do not.
    pub limits: &'a Limits,
}

pub(crate) fn define<'a>(op: &Op, settings: impl FnOnce(&RunOp) -> RunSettings<'a>) -> Value {
    match op {
        Op::Config => json!("config"),
        Op::Workdir { path, user } => json!({"workdir": {"path": path, "user": user}}),
        Op::Copy(op) => json!({"copy": copy(op)}),
        Op::Run(op) => {
            let RunSettings { platform, hosts, engine, limits } = settings(op);
            let mut definition = json!({"run": run(op), "platform": platform.to_string()});
            if !hosts.is_empty() {
                definition["hosts"] = json!(hosts);
            }
            if let Some(engine) = engine {
                definition["engine"] = json!(engine);
            }
            for Ulimit { name, soft, hard } in &limits.ulimits {
                definition["ulimits"][name] = json!([soft, hard]);
            }
            if let Some(size) = limits.shm_size {
                definition["shm_size"] = json!(size);
            }
            definition
        }
    }
}

/// The copy of a context's files that a bind mount shows.
pub(crate) fn define_bind(project: &str, source: &TreePath) -> Value {
    json!({"bind": [project, source.to_string()]})
}

fn run(RunOp { argv, env, proxy_env: _, user, cwd, network, hostname, mounts, script }: &RunOp) -> Value {
    let network = match network {
        Network::Default => "default",
        Network::None => "none",
        Network::Host => "host",
    };
    let mounts: Value = mounts.iter().map(mount).collect();
    let script = script.as_ref().map(|Script { path, content }| json!({"path": path, "content": content}));
    let mut run = json!({"argv": argv, "env": env, "user": user, "cwd": cwd, "network": network, "mounts": mounts, "script": script});
    if let Some(hostname) = hostname {
        run["hostname"] = json!(hostname);
    }
    run
}

fn mount(mount: &Mount) -> Value {
    let owned = |MountOwner { uid, gid, mode }: &MountOwner| json!({"uid": uid, "gid": gid, "mode": mode});
    match mount {
        Mount::Bind(BindMount { target, from, source, read_only }) => {
            json!({"type": "bind", "target": target, "from": input(*from), "source": source, "read_only": read_only})
        }
        Mount::Cache(CacheMount { target, id, sharing, read_only, from, source, owner }) => {
            let sharing = match sharing {
                Sharing::Shared => "shared",
                Sharing::Private => "private",
                Sharing::Locked => "locked",
            };
            json!({
                "type": "cache", "target": target, "id": id, "sharing": sharing, "read_only": read_only,
                "from": from.map(input), "source": source, "owner": owned(owner),
            })
        }
        Mount::Tmpfs(TmpfsMount { target, size, read_only }) => {
            json!({"type": "tmpfs", "target": target, "size": size, "read_only": read_only})
        }
        Mount::Secret(SecretMount { id, target, env, required, owner }) => json!({
            "type": "secret", "id": id, "target": target, "env": env, "required": required, "owner": owned(owner),
        }),
        Mount::Ssh(SshMount { id, target, required, owner }) => {
            json!({"type": "ssh", "id": id, "target": target, "required": required, "owner": owned(owner)})
        }
    }
}

fn copy(CopyOp { from, sources, dest, dest_is_dir, chown, chmod, link, excludes, is_add }: &CopyOp) -> Value {
    let sources: Value = sources.iter().map(source).collect();
    json!({
        "from": input(*from), "sources": sources, "dest": dest, "dest_is_dir": dest_is_dir, "chown": chown,
        "chmod": chmod.as_ref().map(mode), "link": link, "excludes": excludes, "is_add": is_add,
    })
}

fn source(source: &CopySource) -> Value {
    match source {
        CopySource::Path { path, parents_from, unpack } => {
            json!({"type": "path", "path": path, "parents_from": parents_from, "unpack": unpack})
        }
        CopySource::Heredoc { name, content } => json!({"type": "heredoc", "name": name, "content": content}),
        CopySource::Url { url, name, checksum, unpack } => {
            json!({"type": "url", "url": redact_url(url), "name": name, "checksum": checksum, "unpack": unpack})
        }
        CopySource::Git(url) => git_fields(url).into_iter().chain([("type", json!("git"))]).collect(),
    }
}

pub(super) fn git_fields(url: &GitUrl) -> [(&'static str, Value); 6] {
    let GitUrl { remote, reference, subdir, checksum, keep_git_dir, submodules } = url;
    [
        ("remote", json!(redact_url(remote))),
        ("reference", json!(reference)),
        ("subdir", json!(subdir)),
        ("checksum", json!(checksum)),
        ("keep_git_dir", json!(keep_git_dir)),
        ("submodules", json!(submodules)),
    ]
}

fn mode(chmod: &Chmod) -> Value {
    let action = |ChmodAction { who, operator, bits, search, copy_from }: &ChmodAction| json!({"who": who, "operator": operator, "bits": bits, "search": search, "copy_from": copy_from});
    match chmod {
        Chmod::Octal(mode) => json!({"Octal": mode}),
        Chmod::Symbolic(actions) => json!({"Symbolic": actions.iter().map(action).collect::<Value>()}),
    }
}

fn input(input: Input) -> &'static str {
    match input {
        Input::Context => "context",
        Input::Scratch => "scratch",
        Input::Stage(_) => "stage",
        Input::Source(_) => "source",
    }
}
