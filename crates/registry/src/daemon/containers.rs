//! A throwaway image and its containers.

use std::io::{self, Write};

use serde_json::Value;

use super::{Daemon, MAX_ANSWER_BYTES};
use crate::error::Result;
use crate::http::{Body, Request, Response};

/// The names must need no escaping in a URL.
impl Daemon {
    /// Makes the image `name` of the one layer that `write` produces, as `docker import` does.
    pub fn import(
        &self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<()> {
        let url = self.root.at("/images/create").with_parameter("fromSrc", "-").with_parameter("repo", name);
        self.post_archive(url, write).map(drop)
    }

    pub fn remove_image(&self, name: &str) -> Result<()> {
        self.send(&Request::delete(self.root.at(&format!("/images/{name}")))).map(Response::discard)
    }

    pub fn create_container(&self, name: &str, config: &Value) -> Result<()> {
        let (url, config) =
            (self.root.at("/containers/create").with_parameter("name", name), config.to_string());
        let request = Request::post(url, Body::Bytes(config.as_bytes()));
        self.send(&request.header("content-type", "application/json")).map(Response::discard)
    }

    /// Runs a container that has a terminal to its end. Gives whether it succeeded, and what it printed.
    pub fn run_container(&self, name: &str) -> Result<(bool, Vec<u8>)> {
        let url = |action| self.root.at(&format!("/containers/{name}/{action}"));
        self.send(&Request::post(url("start"), Body::Bytes(b"")))?.discard();
        let end: Value = self.send(&Request::post(url("wait"), Body::Bytes(b"")))?.json(MAX_ANSWER_BYTES)?;
        let printed =
            self.send(&Request::get(url("logs").with_parameter("stdout", "1")))?.bytes(MAX_ANSWER_BYTES)?;
        Ok((end["StatusCode"] == 0, printed))
    }

    /// With its anonymous volumes, even if it runs.
    pub fn remove_container(&self, name: &str) -> Result<()> {
        let url = self
            .root
            .at(&format!("/containers/{name}"))
            .with_parameter("force", "1")
            .with_parameter("v", "1");
        self.send(&Request::delete(url)).map(Response::discard)
    }
}
