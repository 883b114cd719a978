//! The image configuration, with Docker's extensions. Unknown fields are kept, and maps are sorted,
//! so that equal values give equal bytes.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::json::{self, is_default};
use crate::loose::Shape::{self, Command, List, Object, Plain, Strings};
use crate::{Digest, Platform, Result, limits};

// Every field of the types below, for `ImageConfig::parse`.
const IMAGE: Shape = Object(&[
    ("created", Plain),
    ("author", Plain),
    ("architecture", Plain),
    ("os", Plain),
    ("os.version", Plain),
    ("os.features", Strings),
    ("variant", Plain),
    ("config", CONTAINER),
    ("rootfs", ROOTFS),
    ("history", List(&HISTORY)),
]);
const CONTAINER: Shape = Object(&[
    ("User", Plain),
    ("ExposedPorts", Plain),
    ("Env", Strings),
    ("Entrypoint", Command),
    ("Cmd", Command),
    ("Volumes", Plain),
    ("WorkingDir", Plain),
    ("Labels", Strings),
    ("StopSignal", Plain),
    ("ArgsEscaped", Plain),
    ("Healthcheck", HEALTHCHECK),
    ("OnBuild", Strings),
    ("Shell", Command),
]);
const HEALTHCHECK: Shape = Object(&[
    ("Test", Strings),
    ("Interval", Plain),
    ("Timeout", Plain),
    ("StartPeriod", Plain),
    ("StartInterval", Plain),
    ("Retries", Plain),
]);
const HISTORY: Shape = Object(&[
    ("created", Plain),
    ("created_by", Plain),
    ("author", Plain),
    ("comment", Plain),
    ("empty_layer", Plain),
]);
const ROOTFS: Shape = Object(&[("type", Plain), ("diff_ids", Plain)]);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageConfig {
    /// An RFC 3339 time.
    #[serde(skip_serializing_if = "is_default")]
    pub created: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub author: String,
    pub architecture: String,
    pub os: String,
    #[serde(rename = "os.version", skip_serializing_if = "is_default")]
    pub os_version: Option<String>,
    #[serde(rename = "os.features", skip_serializing_if = "is_default")]
    pub os_features: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub variant: Option<String>,
    pub config: ContainerConfig,
    pub rootfs: RootFs,
    #[serde(skip_serializing_if = "is_default")]
    pub history: Vec<History>,
    /// Fields that we do not interpret.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Value>,
}

/// The defaults of a container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ContainerConfig {
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exposed_ports: BTreeMap<String, Empty>,
    /// `NAME=value`, in order.
    #[serde(skip_serializing_if = "is_default")]
    pub env: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub entrypoint: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub cmd: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: BTreeMap<String, Empty>,
    #[serde(skip_serializing_if = "is_default")]
    pub working_dir: String,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop_signal: String,
    #[serde(skip_serializing_if = "is_default")]
    pub args_escaped: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub healthcheck: Option<Healthcheck>,
    #[serde(skip_serializing_if = "is_default")]
    pub on_build: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub shell: Vec<String>,
    /// Fields that we do not interpret.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Value>,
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
    #[serde(skip_serializing_if = "is_default")]
    pub test: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub interval: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub start_period: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub start_interval: i64,
    #[serde(skip_serializing_if = "is_default")]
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
    #[serde(skip_serializing_if = "is_default")]
    pub created_by: String,
    #[serde(skip_serializing_if = "is_default")]
    pub author: String,
    #[serde(skip_serializing_if = "is_default")]
    pub comment: String,
    #[serde(skip_serializing_if = "is_default")]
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
        json::parse_as(IMAGE, "image configuration", bytes, limits::CONFIG_BYTES)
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

    #[test]
    fn whatever_go_reads_is_read_alike() {
        let parse = |text: &[u8]| ImageConfig::parse(text).map_err(|error| error.to_string());
        for (loose, usual) in [
            (
                r#"{"config":{"Entrypoint":"a b","Cmd":"","Shell":"sh"}}"#,
                r#"{"config":{"Entrypoint":["a b"],"Cmd":[""],"Shell":["sh"]}}"#,
            ),
            (
                r#"{"OS":"linux","Config":{"User":"a"},"RootFS":{"Type":"layers"}}"#,
                r#"{"os":"linux","config":{"User":"a"}}"#,
            ),
            (
                r#"{"os":"a","os":"b","config":{"cmd":["a"],"Cmd":["b"]}}"#,
                r#"{"os":"b","config":{"Cmd":["b"]}}"#,
            ),
            (r#"{"os":null,"config":null,"rootfs":{"type":null,"diff_ids":null}}"#, "{}"),
            (
                r#"{"config":{"Cmd":[null],"Labels":{"a":null}}}"#,
                r#"{"config":{"Cmd":[""],"Labels":{"a":""}}}"#,
            ),
            (r#"{"History":[null,{"Empty_Layer":true}]}"#, r#"{"history":[{},{"empty_layer":true}]}"#),
            (
                r#"{"author":"\udc80 \ud83d\ude00 \\ud800 \ud800\n"}"#,
                r#"{"author":"\ufffd 😀 \\ud800 \ufffd\n"}"#,
            ),
        ] {
            assert_eq!(parse(loose.as_bytes()).unwrap(), parse(usual.as_bytes()).unwrap(), "{loose}");
        }
        assert_eq!(parse(b"{\"author\":\"caf\xe9 \\\\ud800\"}").unwrap().author, "caf\u{fffd} \\ud800");
        for bad in
            [r#"{"config":{"Env":"A=1"}}"#, r#"{"config":[]}"#, r#"{"history":{}}"#, "{} {}", "{\"a\":\"\\"]
        {
            assert!(parse(bad.as_bytes()).unwrap_err().starts_with("invalid image configuration"), "{bad}");
        }
    }
}
