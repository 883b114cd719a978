//! `overply inspect`. Its fields have Docker's names, so that scripts written for Docker can read them.

use std::collections::HashMap;
use std::process::ExitCode;

use overply_containers::{Container, Containers, Error, Mount, Source};
use overply_image::{Digest, Reference};
use overply_images::Images;
use overply_runtime::Limits;
use overply_store::{Layer, Store, StoreImage};
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::commands::times::rfc_3339;
use crate::failure::Failure;
use crate::output;
use crate::template::Template;

/// Print all that is known of containers and images, as JSON
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  overply inspect app | jq '.[0].Config.Env'\n  overply inspect -f '{{.State.Health.Status}}' db"
)]
pub struct Inspect {
    /// Look only for this kind [default: a container, or else an image]
    #[arg(long = "type", value_enum, ignore_case = true, value_name = "TYPE")]
    kind: Option<Kind>,

    /// Print each with a Go template
    #[arg(short, long, value_name = "TEMPLATE", value_parser = Template::parse, conflicts_with = "json")]
    format: Option<Template>,

    /// Print JSON, as without it
    #[arg(long)]
    json: bool,

    /// Names, IDs or the starts of IDs
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Container,
    Image,
}

impl Inspect {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let store = app.store()?;
        let (names, mut found) = (app.images()?.names()?, Vec::new());
        let code = output::for_each(&self.names, |name| {
            self.find(store, name, &names).map(|more| found.extend(more))
        });
        match &self.format {
            Some(template) => template.print_rows(&found, &[])?,
            None => output::json(&Value::from(found))?,
        }
        Ok(code)
    }

    /// A name with several platforms gives an image for each.
    fn find(
        &self,
        store: &Store,
        name: &str,
        names: &HashMap<Digest, Vec<Reference>>,
    ) -> Result<Vec<Value>, Failure> {
        let containers = Containers::new(store);
        if self.kind != Some(Kind::Image) {
            match containers.find(name) {
                Err(Error::NoSuchContainer(_) | Error::AmbiguousContainer(_)) if self.kind.is_none() => {}
                found => return Ok(vec![describe_container(containers, &found?)]),
            }
        }
        let images = Images::new(store).find(name)?;
        if images.is_empty() {
            let kinds = if self.kind.is_some() { "image" } else { "container or image" };
            return Err(Failure::new(format!("there is no {kinds} {name:?}")));
        }
        let names_of = |image: &StoreImage| names.get(&image.id()).map_or(&[][..], Vec::as_slice);
        Ok(images.iter().map(|image| describe_image(image, names_of(image))).collect())
    }
}

fn describe_container(containers: Containers<'_>, container: &Container) -> Value {
    let (argv, status, service) = (container.argv(), containers.status(container), &container.service);
    let exposed = || service.exposed.iter().cloned();
    let published = status
        .ports
        .iter()
        .map(|port| (port.name(), port.host.ip().to_string(), port.host.port().to_string()));
    let mut ports: Map<_, _> =
        exposed().filter(|_| container.is_running()).map(|name| (name, Value::Null)).collect();
    ports.extend(bindings(published));
    json!({
        "Id": container.id,
        "Name": format!("/{}", container.name),
        "Created": rfc_3339(container.created),
        "Path": argv.first(),
        "Args": argv.get(1..),
        "Image": container.image_id,
        "RestartCount": 0,
        "State": {
            "Status": container.state_name(),
            "Running": container.is_running(),
            "Paused": false,
            "Restarting": false,
            "Dead": false,
            "Pid": status.pid,
            "ExitCode": container.state.exit_code().unwrap_or(0),
            "StartedAt": (container.started != 0).then(|| rfc_3339(container.started)),
            "FinishedAt": container.state.finished().map(rfc_3339),
            "Health": status.health,
        },
        "Config": {
            "Image": container.image,
            "Hostname": container.hostname,
            "User": container.user,
            "Env": container.env,
            "Entrypoint": container.entrypoint,
            "Cmd": container.cmd,
            "WorkingDir": container.working_dir,
            "Tty": container.terminal,
            "OpenStdin": container.interactive,
            "Labels": service.labels,
            "ExposedPorts": exposed().map(|name| (name, json!({}))).collect::<Value>(),
            "StopSignal": service.stop_signal,
            "StopTimeout": service.stop_timeout,
            "Healthcheck": service.health,
        },
        "HostConfig": describe_host_config(container),
        "NetworkSettings": { "Ports": ports },
        "Mounts": container.mounts.iter().map(|mount| describe_mount(containers, mount)).collect::<Value>(),
    })
}

fn describe_host_config(container: &Container) -> Value {
    let (service, limits) = (&container.service, &container.limits);
    let asked = service.ports.iter().map(|port| {
        let host = match (*port.host.start(), *port.host.end()) {
            (0, 0) => String::new(),
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        (port.name(), port.address.map(|address| address.to_string()).unwrap_or_default(), host)
    });
    let number = |limit: Option<u64>| limit.map_or(json!(-1), Value::from);
    let ulimits = limits
        .ulimits
        .iter()
        .map(|it| json!({ "Name": it.name, "Soft": number(it.soft), "Hard": number(it.hard) }));
    let period = limits.cpu_period.unwrap_or(Limits::DEFAULT_CPU_PERIOD);
    json!({
        "NetworkMode": container.network,
        "ReadonlyRootfs": container.read_only,
        "AutoRemove": container.auto_remove,
        "Init": service.init,
        "PortBindings": bindings(asked),
        "PublishAllPorts": service.publish_all,
        "Memory": limits.memory.unwrap_or(0),
        "NanoCpus": limits.cpu_quota.unwrap_or(0).saturating_mul(1_000_000_000) / period,
        "CpuShares": limits.cpu_shares.unwrap_or(0),
        "PidsLimit": limits.pids,
        "ShmSize": limits.shm_size.unwrap_or(Limits::DEFAULT_SHM_SIZE),
        "Ulimits": ulimits.collect::<Value>(),
    })
}

/// For each port of the container, a list of the host's addresses and ports.
fn bindings(ports: impl Iterator<Item = (String, String, String)>) -> Map<String, Value> {
    let mut bindings = Map::new();
    for (name, address, port) in ports {
        if let Value::Array(list) = bindings.entry(name).or_insert(json!([])) {
            list.push(json!({ "HostIp": address, "HostPort": port }));
        }
    }
    bindings
}

fn describe_mount(containers: Containers<'_>, mount: &Mount) -> Value {
    let (kind, source) = match &mount.source {
        Source::Bind { source } => ("bind", source.clone()),
        Source::Volume { name, .. } => ("volume", containers.volume_path(name)),
        Source::Tmpfs { .. } => ("tmpfs", Default::default()),
    };
    json!({
        "Type": kind,
        "Name": mount.volume_name(),
        "Source": source.to_string_lossy(),
        "Destination": mount.target,
        "RW": !mount.read_only,
    })
}

fn describe_image(image: &StoreImage, names: &[Reference]) -> Value {
    let (digests, tags): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.digest().is_some());
    let config = &image.config;
    // Docker prints these even when they are empty, and templates ask for them.
    let mut settings = json!({ "User": "", "WorkingDir": "", "Env": null, "Entrypoint": null, "Cmd": null, "Labels": null, "ExposedPorts": null, "Volumes": null });
    for (key, value) in json!(config.config).as_object().into_iter().flatten() {
        settings[key] = value.clone();
    }
    json!({
        "Id": image.id(),
        "RepoTags": tags.iter().map(|name| name.familiar()).collect::<Value>(),
        "RepoDigests": digests.iter().map(|name| name.familiar()).collect::<Value>(),
        "Created": config.created,
        "Author": config.author,
        "Comment": config.history.last().map_or("", |entry| &entry.comment),
        "Architecture": config.architecture,
        "Variant": config.variant,
        "Os": config.os,
        "Size": image.layers.iter().map(Layer::size).sum::<u64>(),
        "Config": settings,
        "RootFS": { "Type": "layers", "Layers": config.rootfs.diff_ids },
    })
}
