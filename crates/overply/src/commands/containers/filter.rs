//! The conditions of `ps --filter`.

use std::collections::BTreeMap;

use overply_containers::{Container, Containers, Status};
use overply_images::Images;
use overply_store::Store;
use serde_json::json;

use crate::failure::Failure;

const HINT: &str = "the filters are id, name, label=KEY[=VALUE], status=created|running|exited, exited=CODE, \
                    health=starting|healthy|unhealthy|none, ancestor=IMAGE, volume, publish, expose, before and since";

type Test = Box<dyn Fn(&Container, &Status) -> bool>;

/// As in Docker, every label must match, and one condition of each other kind.
pub struct Filter(BTreeMap<String, Vec<Test>>);

impl Filter {
    pub fn parse(store: &Store, conditions: &[String]) -> Result<Self, Failure> {
        let mut kinds: BTreeMap<String, Vec<Test>> = BTreeMap::new();
        for condition in conditions {
            let (key, value) = condition.split_once('=').unwrap_or_default();
            let key = key.to_ascii_lowercase();
            let invalid = || Failure::new(format!("invalid filter {condition:?}")).hint(HINT);
            let test = test(store, &key, value.to_owned())?.ok_or_else(invalid)?;
            kinds.entry(if key == "label" { condition.clone() } else { key }).or_default().push(test);
        }
        Ok(Self(kinds))
    }

    /// Whether it asks for containers that are not running.
    pub fn implies_all(&self) -> bool {
        self.0.contains_key("status")
    }

    pub fn admits(&self, container: &Container, status: &Status) -> bool {
        self.0.values().all(|tests| tests.iter().any(|test| test(container, status)))
    }
}

fn test(store: &Store, key: &str, value: String) -> Result<Option<Test>, Failure> {
    let is_one_of = |words: &str| words.split(' ').any(|word| word == value);
    let port = if value.contains('/') { value.clone() } else { format!("{value}/tcp") };
    Ok(Some(match key {
        "id" => Box::new(move |container, _| container.id.starts_with(&value)),
        "name" => {
            let pattern = regex::Regex::new(&value)?;
            Box::new(move |container, _| {
                pattern.is_match(&container.name) || pattern.is_match(&format!("/{}", container.name))
            })
        }
        "label" => Box::new(move |container, _| match value.split_once('=') {
            Some((key, wanted)) => container.service.labels.get(key).is_some_and(|value| value == wanted),
            None => container.service.labels.contains_key(&value),
        }),
        "status" if is_one_of("created running exited paused restarting removing dead") => {
            Box::new(move |container, _| container.state_name() == value)
        }
        "exited" if let Ok(code) = value.parse() => {
            Box::new(move |container, _| container.started != 0 && container.state.exit_code() == Some(code))
        }
        "health" if is_one_of("starting healthy unhealthy none") => Box::new(move |_, status| {
            status.health.as_ref().map_or(json!("none"), |health| json!(health.status)) == value
        }),
        "ancestor" => {
            let images = Images::new(store).find(&value)?;
            Box::new(move |container, _| {
                container.image == value || images.iter().any(|image| image.id() == container.image_id)
            })
        }
        "volume" => Box::new(move |container, _| {
            container.uses_volume(&value) || container.mounts.iter().any(|mount| mount.target == value)
        }),
        "publish" => Box::new(move |_, status| {
            status.ports.iter().any(|it| format!("{}/{}", it.host.port(), it.protocol) == port)
        }),
        "expose" => Box::new(move |container, _| container.service.exposed.contains(&port)),
        "before" | "since" => {
            let containers = Containers::new(store);
            let (mark, mut ids) =
                (containers.find(&value)?.id, containers.list()?.into_iter().map(|it| it.id));
            let newer: Vec<String> = ids.by_ref().take_while(|id| *id != mark).collect();
            let wanted = if key == "since" { newer } else { ids.collect() };
            Box::new(move |container, _| wanted.contains(&container.id))
        }
        _ => return Ok(None),
    }))
}
