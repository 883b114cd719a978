//! Outputs and caches. Those that belong on the client's machine are sent there.

use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use overply_builder::{Attributes, CacheExport, Output};
use serde_json::json;
use tonic::Status;

use crate::client::Client;
use crate::failure::{failed, refused};
use crate::progress::Progress;
use crate::wire::control::SolveRequest;
use crate::wire::{Strings, Typed};

/// What buildx tells exporters for its own sake, or for those of older versions of BuildKit.
const CLIENT_KEYS: [&str; 6] =
    ["context", "prefer-image-digest", "buildinfo", "buildinfo-attrs", "dangling-name-prefix", "reset"];

pub struct Deliveries<'a> {
    client: &'a Arc<Client>,
    scratch: &'a Path,
    progress: &'a Arc<Progress>,
    pending: Vec<Delivery>,
}

enum Delivery {
    /// A tar, which is passed on as the build writes it.
    Stream(PipeWriter, JoinHandle<io::Result<()>>),
    Files {
        exporter: usize,
        directory: PathBuf,
    },
    Layout(PathBuf),
    Cache {
        store: String,
        directory: PathBuf,
        ignore_error: bool,
    },
}

impl<'a> Deliveries<'a> {
    pub fn new(client: &'a Arc<Client>, scratch: &'a Path, progress: &'a Arc<Progress>) -> Self {
        Self { client, scratch, progress, pending: Vec::new() }
    }

    pub fn outputs(&mut self, request: &SolveRequest) -> Result<Vec<Output>, Status> {
        let mut exporters = request.exporters.clone();
        if exporters.is_empty() && !request.exporter.is_empty() {
            exporters.push(Typed {
                kind: request.exporter.clone(),
                attributes: request.exporter_attributes.clone(),
            });
        }
        let outputs = exporters
            .into_iter()
            .enumerate()
            .filter_map(|(index, exporter)| self.output(index, exporter).transpose());
        outputs.collect()
    }

    fn output(
        &mut self,
        exporter: usize,
        Typed { kind, attributes }: Typed,
    ) -> Result<Option<Output>, Status> {
        let (mut attributes, fault) =
            (Attributes::from_iter(attributes), |reason| refused(format!("the output {kind}: {reason}")));
        let directory = self.scratch.join(format!("output{exporter}"));
        let is_layout = attributes.switch("tar").map_err(fault)? == Some(false);
        let (path, delivery) = match kind.as_str() {
            "local" => {
                // The client deletes what is not sent, if it is asked to.
                attributes.take("mode");
                (directory.clone(), Some(Delivery::Files { exporter, directory }))
            }
            "oci" | "docker" if is_layout => {
                attributes.insert("tar", "false");
                (directory.clone(), Some(Delivery::Layout(directory)))
            }
            "oci" | "docker" | "tar" => {
                let ((reader, writer), client) = (io::pipe()?, self.client.clone());
                let thread =
                    std::thread::Builder::new().spawn(move || client.send_stream(exporter, reader))?;
                (
                    format!("/proc/self/fd/{}", writer.as_raw_fd()).into(),
                    Some(Delivery::Stream(writer, thread)),
                )
            }
            _ => {
                // As with BuildKit's usual worker. An image in the store would lie outside the cache's limit.
                let is_stored = attributes.switch("store").map_err(fault)? == Some(true);
                attributes.insert("store", is_stored.to_string());
                (directory, None)
            }
        };
        if let Some(delivery) = delivery {
            attributes.insert("dest", path.to_string_lossy());
            self.progress.alias(&path, &format!("the {kind} output"));
            self.pending.push(delivery);
        }
        let output = Output::parse(&kind, &mut attributes).map_err(fault)?;
        finish(attributes, output).map_err(fault)
    }

    pub fn caches(&mut self, request: &SolveRequest) -> Result<Vec<CacheExport>, Status> {
        request
            .caches
            .iter()
            .flat_map(|caches| caches.exports.clone())
            .map(|cache| self.cache(cache))
            .collect()
    }

    fn cache(&mut self, Typed { kind, attributes }: Typed) -> Result<CacheExport, Status> {
        let (mut attributes, fault) =
            (Attributes::from_iter(attributes), |reason| refused(format!("the cache {kind}: {reason}")));
        let directory = self.scratch.join(format!("cache{}", self.pending.len()));
        let destination = (kind == "local").then(|| attributes.require("dest")).transpose().map_err(fault)?;
        if destination.is_some() {
            attributes.insert("dest", directory.to_string_lossy());
        }
        let export = CacheExport::parse(&kind, &mut attributes).map_err(fault)?;
        if let Some(destination) = destination {
            self.progress.alias(&directory, &destination);
            let (store, ignore_error) = (format!("local:{destination}"), export.ignore_error);
            self.pending.push(Delivery::Cache { store, directory, ignore_error });
        }
        finish(attributes, export).map_err(fault)
    }

    /// A build that cannot write a stream sees only a broken pipe, while the client has said why.
    pub fn explain(&mut self, failure: Status) -> Status {
        if !failure.message().contains(&io::Error::from(rustix::io::Errno::PIPE).to_string()) {
            return failure;
        }
        let streams = std::mem::take(&mut self.pending)
            .into_iter()
            .filter(|delivery| matches!(delivery, Delivery::Stream(..)));
        let error = streams.filter_map(|stream| self.deliver(stream, &mut Strings::new()).err()).next();
        error.map_or(failure, |error| refused(format!("the client cannot take the output: {error}")))
    }

    pub fn finish(mut self, metadata: &mut Strings) -> Result<(), Status> {
        for delivery in std::mem::take(&mut self.pending) {
            let text =
                if let Delivery::Cache { .. } = delivery { "send the cache" } else { "send the output" };
            self.progress.task(text, || self.deliver(delivery, metadata).map_err(failed))?;
        }
        Ok(())
    }

    fn deliver(&self, delivery: Delivery, metadata: &mut Strings) -> io::Result<()> {
        match delivery {
            Delivery::Stream(writer, thread) => {
                drop(writer);
                thread.join().map_err(|_| io::Error::other("the sending thread has failed"))?
            }
            Delivery::Files { exporter, directory } => self.client.send_directory(exporter, &directory),
            Delivery::Layout(directory) => self.client.send_layout("export", &directory).map(drop),
            Delivery::Cache { store, directory, ignore_error } => {
                match self.client.send_layout(&store, &directory) {
                    Ok(entry) => {
                        // The client writes the index.
                        metadata.insert("cache.manifest".into(), json!(entry).to_string());
                        Ok(())
                    }
                    Err(error) if ignore_error => {
                        self.progress.warn(&format!("cannot send the cache: {error}"));
                        Ok(())
                    }
                    Err(error) => Err(error),
                }
            }
        }
    }
}

fn finish<T>(mut attributes: Attributes, parsed: T) -> Result<T, String> {
    for key in CLIENT_KEYS {
        attributes.take(key);
    }
    attributes.finish(parsed)
}
