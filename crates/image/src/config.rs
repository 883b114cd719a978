//! The image configuration, with Docker's extensions. Unknown fields are kept, and maps are sorted,
//! so that equal values give equal bytes.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::json::{self, is_default, nullable};
use crate::{Digest, Platform, Result, limits};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageConfig {
    /// An RFC 3339 time.
    #[serde(skip_serializing_if = "is_default")]
    pub created: Option<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub author: String,
    pub architecture: String,
    pub os: String,
    #[serde(rename = "os.version", skip_serializing_if = "is_default")]
    pub os_version: Option<String>,
    #[serde(rename = "os.features", deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub os_features: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub variant: Option<String>,
    #[serde(deserialize_with = "container_config")]
    pub config: ContainerConfig,
    pub rootfs: RootFs,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub history: Vec<History>,
    /// Fields that we do not interpret.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Value>,
}

/// The defaults of a container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ContainerConfig {
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub user: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub exposed_ports: BTreeMap<String, Empty>,
    /// `NAME=value`, in order.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub cmd: Vec<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub volumes: BTreeMap<String, Empty>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub working_dir: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub stop_signal: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub args_escaped: bool,
    #[serde(deserialize_with = "healthcheck", skip_serializing_if = "is_default")]
    pub healthcheck: Option<Healthcheck>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub on_build: Vec<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub shell: Vec<String>,
    /// Fields that we do not interpret.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Value>,
}

fn container_config<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ContainerConfig, D::Error> {
    const FIELDS: [&str; 13] = [
        "User",
        "ExposedPorts",
        "Env",
        "Entrypoint",
        "Cmd",
        "Volumes",
        "WorkingDir",
        "Labels",
        "StopSignal",
        "ArgsEscaped",
        "Healthcheck",
        "OnBuild",
        "Shell",
    ];
    Ok(json::in_any_case(deserializer, &FIELDS)?.unwrap_or_default())
}

fn healthcheck<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Healthcheck>, D::Error> {
    json::in_any_case(
        deserializer,
        &["Test", "Interval", "Timeout", "StartPeriod", "StartInterval", "Retries"],
    )
}

/// The `{}` with which Go writes a set as a map. Other tools write `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Empty {}

impl<'de> Deserialize<'de> for Empty {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self {})
    }
}

/// Durations are in nanoseconds; zero means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Healthcheck {
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub test: Vec<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub interval: i64,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub timeout: i64,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub start_period: i64,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub start_interval: i64,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub retries: i64,
    /// Fields that we do not interpret.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Value>,
}

/// One instruction that made the image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    #[serde(skip_serializing_if = "is_default")]
    pub created: Option<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub created_by: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub author: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub comment: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub empty_layer: bool,
    /// Fields that we do not interpret.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RootFs {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub diff_ids: Vec<Digest>,
}

impl Default for RootFs {
    fn default() -> Self {
        Self { kind: "layers".to_owned(), diff_ids: Vec::new() }
    }
}

impl ImageConfig {
    /// The configuration of `scratch`.
    pub fn new(platform: &Platform) -> Self {
        let mut config = Self::default();
        config.set_platform(platform);
        config
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        json::parse("image configuration", bytes, limits::CONFIG_BYTES)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        json::to_bytes(self)
    }

    pub fn platform(&self) -> Platform {
        let (os_version, os_features) = (self.os_version.clone(), self.os_features.clone());
        Platform {
            os_version,
            os_features,
            ..Platform::new(&self.os, &self.architecture, self.variant.as_deref())
        }
    }

    pub fn set_platform(&mut self, platform: &Platform) {
        Platform {
            architecture: self.architecture,
            os: self.os,
            os_version: self.os_version,
            os_features: self.os_features,
            variant: self.variant,
        } = platform.clone();
    }

    /// The history entries that made a layer, in the order of the layers.
    pub fn layer_history(&self) -> impl Iterator<Item = &History> {
        self.history.iter().filter(|entry| !entry.empty_layer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nulls_are_empty_and_unknown_fields_survive() {
        let text = r#"{"z":1,"os":"linux","architecture":"amd64","history":null,"config":{"Cmd":null,
            "Volumes":{"/b":{},"/a":{}},"Healthcheck":{"Test":["NONE"]},"Shell":["sh"],"Tty":false}}"#;
        let bytes = ImageConfig::parse(text.as_bytes()).unwrap().to_bytes();
        let expected = concat!(
            r#"{"architecture":"amd64","os":"linux","config":{"Volumes":{"/a":{},"/b":{}},"#,
            r#""Healthcheck":{"Test":["NONE"]},"Shell":["sh"],"Tty":false},"#,
            r#""rootfs":{"type":"layers","diff_ids":[]},"z":1}"#
        );
        assert_eq!(String::from_utf8(bytes).unwrap(), expected);
    }

    #[test]
    fn settings_are_read_as_loosely_as_docker_reads_them() {
        let text = r#"{"config":{"cmd":["a"],"ENV":["A=1"],"exposedPorts":{"80/tcp":null},
            "healthCheck":{"test":["NONE"]},"labels":{"cmd":"kept"}}}"#;
        let config = ImageConfig::parse(text.as_bytes()).unwrap().config;
        let expected = concat!(
            r#"{"ExposedPorts":{"80/tcp":{}},"Env":["A=1"],"Cmd":["a"],"Labels":{"cmd":"kept"},"#,
            r#""Healthcheck":{"Test":["NONE"]}}"#
        );
        assert_eq!(serde_json::to_string(&config).unwrap(), expected);
    }
}
