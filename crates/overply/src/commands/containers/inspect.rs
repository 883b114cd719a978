//! `overply inspect`. Its fields have Docker's names, so that scripts written for Docker can read them.

use std::collections::HashMap;
use std::process::ExitCode;

use overply_containers::{Container, Containers, Error, Mount, Source, State};
use overply_image::{Digest, Reference};
use overply_images::Images;
use overply_store::{Layer, Store, StoreImage};
use serde_json::{Value, json};

use crate::app::App;
use crate::commands::times::rfc_3339;
use crate::failure::Failure;
use crate::output;

/// Print all that is known of containers and images, as JSON
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply inspect app | jq '.[0].Config.Env'")]
pub struct Inspect {
    /// Look only for this kind [default: a container, or else an image]
    #[arg(long = "type", value_enum, ignore_case = true, value_name = "TYPE")]
    kind: Option<Kind>,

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
        output::json(&Value::from(found))?;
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
    let argv = container.argv();
    json!({
        "Id": container.id,
        "Name": format!("/{}", container.name),
        "Created": rfc_3339(container.created),
        "Path": argv.first(),
        "Args": argv.get(1..),
        "Image": container.image_id,
        "State": {
            "Status": container.state.name(),
            "Running": container.state == State::Running,
            "ExitCode": container.state.exit_code().unwrap_or(0),
            "StartedAt": rfc_3339(container.started),
            "FinishedAt": container.state.finished().map(rfc_3339),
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
        },
        "HostConfig": {
            "NetworkMode": container.network,
            "ReadonlyRootfs": container.read_only,
            "AutoRemove": container.auto_remove,
        },
        "Mounts": container.mounts.iter().map(|mount| describe_mount(containers, mount)).collect::<Value>(),
    })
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
        "Config": config.config,
        "RootFS": { "Type": "layers", "Layers": config.rootfs.diff_ids },
    })
}
