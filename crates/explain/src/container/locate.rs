//! Asks Docker, containerd or Podman where a container's directories are.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use overply_registry::Daemon;
use serde::Serialize;
use serde_json::Value;

use crate::{Error, Result};

/// Where a container's files are.
#[derive(Clone, Debug)]
pub struct Container {
    pub name: String,
    pub engine: Engine,
    pub upper: PathBuf,
    /// Topmost first.
    pub lowers: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Overply,
    Docker,
    Podman,
}

/// Finds `docker:NAME` or `podman:NAME`. A bare name or ID is looked up in Docker, then in Podman.
pub fn locate(wanted: &str) -> Result<Container> {
    let (only, name) = match wanted.split_once(':') {
        Some((engine, name)) if engine.eq_ignore_ascii_case("docker") => (Some(Engine::Docker), name),
        Some((engine, name)) if engine.eq_ignore_ascii_case("podman") => (Some(Engine::Podman), name),
        _ => (None, wanted),
    };
    let mut attempts = Vec::new();
    if only != Some(Engine::Podman) {
        match Daemon::from_env().and_then(|daemon| Ok((daemon.inspect_container(name)?, daemon))) {
            Ok((details, daemon)) => return from_docker(&daemon, &details),
            Err(error) => attempts.push(error.to_string()),
        }
    }
    if only != Some(Engine::Docker) {
        match ask_podman(name) {
            Ok(details) => return from_graph_driver(Engine::Podman, &details[0]),
            Err(error) => attempts.push(error.to_string()),
        }
    }
    Err(Error::NoContainer { name: name.to_owned(), attempts })
}

fn from_docker(daemon: &Daemon, details: &Value) -> Result<Container> {
    // The containerd store names its snapshotter here, and tells no directories.
    if details["Driver"] != "overlayfs" {
        return from_graph_driver(Engine::Docker, details);
    }
    let containerd = &daemon.info()?["Containerd"];
    let mut arguments = Vec::new();
    if let Some(address) = containerd["Address"].as_str() {
        arguments.extend(["--address", address]);
    }
    let namespace = containerd["Namespaces"]["Containers"].as_str().unwrap_or("moby");
    arguments.extend(["--namespace", namespace, "snapshots", "--snapshotter", "overlayfs"]);
    // Prints the command that would mount the snapshot, and mounts nothing.
    arguments.extend(["mounts", "/", text(&details["Id"])]);
    let mount = run("ctr", &arguments)?;
    let option = |name: &str| {
        let options = mount.split_once(" -o ").map_or("", |parts| parts.1.trim_end());
        let value = options.split(',').find_map(|option| option.strip_prefix(name)?.strip_prefix('='));
        value.ok_or_else(|| Error::Program { program: "ctr", problem: format!("no {name} in {mount:?}") })
    };
    Ok(container(Engine::Docker, details, option("upperdir")?, option("lowerdir")?))
}

fn from_graph_driver(engine: Engine, details: &Value) -> Result<Container> {
    let directories = &details["GraphDriver"]["Data"];
    match directories["UpperDir"].as_str() {
        Some(upper) => Ok(container(engine, details, upper, text(&directories["LowerDir"]))),
        None => Err(Error::UnsupportedDriver(text(&details["Driver"]).to_owned())),
    }
}

fn container(engine: Engine, details: &Value, upper: &str, lowers: &str) -> Container {
    Container {
        name: text(&details["Name"]).trim_start_matches('/').to_owned(),
        engine,
        upper: Path::new(upper).to_owned(),
        lowers: lowers.split(':').filter(|lower| !lower.is_empty()).map(PathBuf::from).collect(),
    }
}

fn ask_podman(name: &str) -> Result<Value> {
    serde_json::from_str(&run("podman", &["container", "inspect", "--", name])?)
        .map_err(|error| Error::Program { program: "podman", problem: format!("unreadable answer: {error}") })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn run(program: &'static str, arguments: &[&str]) -> Result<String> {
    let failed = |problem| Error::Program { program, problem };
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| failed(format!("cannot run it: {error}")))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
