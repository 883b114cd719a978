//! The little that we ask of a running Docker.

mod address;
mod containers;

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::Agent;

use self::address::Address;
use crate::error::{Error, Result, quote_foreign};
use crate::http::{Body, Request, Response, tcp_agent, unix_agent};
use crate::url::Url;

const MAX_ANSWER_BYTES: u64 = 16 << 20;

/// A Docker daemon. Making one opens no connection. There is no timeout: Docker is silent while it works.
pub struct Daemon {
    address: String,
    agent: Agent,
    root: Url,
}

impl Daemon {
    /// The daemon that DOCKER_HOST or Docker's current context names, or the default one.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// Reads Docker's variables from `lookup`.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let Address { host: address, tls, setting } =
            Address::find(|name| lookup(name).filter(|value| !value.is_empty()))?;
        let (agent, root) = match (address.split_once("://").unwrap_or(("tcp", &address)), tls) {
            (("unix", socket), _) => (unix_agent(Path::new(socket)), "http://docker".into()),
            (("tcp", host), Some(trust)) => {
                (tcp_agent(Some(&trust), None, None)?, format!("https://{}", with_port(host, 2376)))
            }
            (("tcp", host), None) => {
                (tcp_agent(None, None, None)?, format!("http://{}", with_port(host, 2375)))
            }
            _ => {
                let problem = format!("{address:?} is not supported; use unix://PATH or tcp://HOST:PORT");
                return Err(Error::Setting { name: setting, problem });
            }
        };
        Ok(Self { root: Url::parse(&root)?, agent, address })
    }

    /// Fails unless the daemon answers: worth knowing before a long build.
    pub fn ping(&self) -> Result<()> {
        self.send(&Request::get(self.root.at("/_ping"))).map(Response::discard)
    }

    /// Loads the archive that `write` produces, as it is produced. Returns Docker's messages.
    pub fn load(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send) -> Result<Vec<String>> {
        self.post_archive(self.root.at("/images/load").with_parameter("quiet", "1"), write)
    }

    fn post_archive(
        &self,
        url: Url,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<Vec<String>> {
        let (reader, mut writer) = io::pipe().map_err(Error::Source)?;
        std::thread::scope(|scope| {
            let producer = std::thread::Builder::new().spawn_scoped(scope, move || write(&mut writer));
            let producer = producer.map_err(Error::Source)?;
            let reader = Cell::new(Some(reader));
            let open = || -> Result<Box<dyn Read>> {
                Ok(Box::new(reader.take().ok_or_else(|| self.failure("the archive was read twice"))?))
            };
            let request = Request::post(url, Body::Stream { size: None, open: &open });
            let answer = self.send(&request.header("content-type", "application/x-tar"));
            drop(reader.take());
            match producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                // A closed pipe is only the echo of the daemon's failure.
                Err(error) if answer.is_ok() || error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(Error::Source(error))
                }
                _ => self.messages(answer?),
            }
        })
    }

    /// The archive that `docker save` would write for `image`.
    pub fn save(&self, image: &str) -> Result<impl Read + Send + use<>> {
        let url = self.root.at("/images/get").with_parameter("names", image);
        Ok(self.send(&Request::get(url))?.into_reader())
    }

    /// What `docker inspect` shows of a container.
    pub fn inspect_container(&self, name: &str) -> Result<Value> {
        let url = self.root.at(&format!("/containers/{}/json", utf8_percent_encode(name, NON_ALPHANUMERIC)));
        self.send(&Request::get(url))?.json(MAX_ANSWER_BYTES)
    }

    /// What `docker info` shows.
    pub fn info(&self) -> Result<Value> {
        self.send(&Request::get(self.root.at("/info")))?.json(MAX_ANSWER_BYTES)
    }

    fn send(&self, request: &Request) -> Result<Response> {
        request.run(&self.agent, None).and_then(Response::success).map_err(|error| match error {
            Error::Unreachable { cause, .. } | Error::UnknownHost { cause, .. } => {
                self.failure(&format!("cannot connect: {cause}"))
            }
            Error::Interrupted { cause, .. } | Error::Tls { cause, .. } => self.failure(&cause),
            Error::Status { message, .. } => self.failure(&message),
            other => other,
        })
    }

    /// Docker reports a failure that comes after its status line within the body.
    fn messages(&self, mut response: Response) -> Result<Vec<String>> {
        let body = response.bytes(MAX_ANSWER_BYTES)?;
        let mut messages = Vec::new();
        for event in serde_json::Deserializer::from_slice(&body).into_iter::<Value>() {
            let event = event.map_err(|_| self.failure("its answer is not JSON"))?;
            // With containerd's store, this is a message like any other, after "Loaded image".
            let unpacking = event["stream"].as_str().filter(|text| text.contains("Error unpacking image"));
            if let Some(error) =
                event["errorDetail"]["message"].as_str().or(event["error"].as_str()).or(unpacking)
            {
                return Err(self.failure(error));
            }
            messages.extend(event["stream"].as_str().map(quote_foreign));
        }
        Ok(messages)
    }

    fn failure(&self, problem: &str) -> Error {
        Error::Daemon { address: quote_foreign(&self.address), problem: quote_foreign(problem) }
    }
}

fn with_port(host: &str, default: u16) -> String {
    match url::Url::parse(&format!("tcp://{host}")) {
        Ok(url) if url.port().is_none() => format!("{}:{default}", url.authority()),
        _ => host.into(),
    }
}
