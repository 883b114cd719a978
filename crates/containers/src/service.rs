//! The settings that matter to a container that runs for long: labels, ports, how it stops, its check and its log.

use std::collections::{BTreeMap, BTreeSet};

use overply_image::{ContainerConfig, Healthcheck};
use serde::{Deserialize, Serialize};

use crate::{Publication, Result, parse_signal};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    pub labels: BTreeMap<String, String>,
    pub ports: Vec<Publication>,
    /// As in `5432/tcp`.
    pub exposed: BTreeSet<String>,
    /// Whether each exposed port gets a free one of the host's.
    pub publish_all: bool,
    pub init: bool,
    pub stop_signal: Option<String>,
    /// In seconds. A negative one never ends.
    pub stop_timeout: Option<i64>,
    pub health: Option<Healthcheck>,
    /// The most that its log takes on disk. With 0 it has none.
    pub log_bytes: Option<u64>,
}

impl Service {
    pub const DEFAULT_LOG_BYTES: u64 = 20 << 20;

    /// Takes from the image whatever has been left out.
    pub(crate) fn with_defaults(mut self, image: &ContainerConfig) -> Result<Self> {
        self.labels = image.labels.clone().into_iter().chain(self.labels).collect();
        self.exposed.extend(image.exposed_ports.keys().cloned());
        // An image may name ports that cannot be published, such as those of SCTP.
        let exposed = self
            .exposed
            .iter()
            .filter(|_| self.publish_all)
            .flat_map(|port| Publication::parse(port))
            .flatten();
        for publication in exposed {
            if !self.ports.iter().any(|given| given.name() == publication.name()) {
                self.ports.push(publication);
            }
        }
        self.exposed.extend(self.ports.iter().map(Publication::name));
        self.stop_signal.as_deref().map(parse_signal).transpose()?;
        self.stop_signal =
            self.stop_signal.or(Some(image.stop_signal.clone()).filter(|name| !name.is_empty()));
        self.health = match (self.health, image.healthcheck.clone()) {
            (Some(given), Some(default)) => Some(merge(given, default)),
            (given, default) => given.or(default),
        };
        Ok(self)
    }

    /// The command of its health check, if it has one.
    pub fn health_command(&self) -> Option<Vec<String>> {
        let (kind, words) =
            self.health.as_ref()?.test.split_first().filter(|(_, words)| !words.is_empty())?;
        match kind.as_str() {
            "CMD" => Some(words.to_vec()),
            "CMD-SHELL" => Some([&["/bin/sh".into(), "-c".into()], words].concat()),
            _ => None,
        }
    }
}

fn merge(given: Healthcheck, default: Healthcheck) -> Healthcheck {
    let or = |given: i64, default: i64| if given == 0 { default } else { given };
    Healthcheck {
        test: if given.test.is_empty() { default.test } else { given.test },
        interval: or(given.interval, default.interval),
        timeout: or(given.timeout, default.timeout),
        start_period: or(given.start_period, default.start_period),
        start_interval: or(given.start_interval, default.start_interval),
        retries: or(given.retries, default.retries),
        extra: default.extra,
    }
}
