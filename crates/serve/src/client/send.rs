//! Sending a tar or a directory to one of the client's exporters.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;

use overply_context::{Context, ContextOptions};
use overply_tree::{Change, FileData, Tree};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::http::uri::PathAndQuery;
use tonic_prost::ProstCodec;

use super::session::{Client, to_io, with_headers};
use super::stat;
use crate::connection::CHUNK_BYTES;
use crate::wire::filesync::file_send_client::FileSendClient;
use crate::wire::{Chunk, Packet, packet};

const EXPORTER_HEADER: &str = "buildkit-attachable-exporter-id";
/// Says that all platforms come in one transfer, so that the client may delete what is not in it.
const ONE_TRANSFER_HEADER: &str = "buildkit-exporter-multi-platform";
const METHOD: &str = "/moby.filesync.v1.FileSend/DiffCopy";
const QUEUE: usize = 8;

/// `input` in chunks. It ends with an error or with the input.
pub(super) fn chunks(mut input: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let count = input.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
        count.map(|count| (count > 0).then_some(chunk)).transpose()
    })
}

impl Client {
    /// Sends `messages` as the stream of `call`, and waits for the client's verdict.
    pub(super) fn upload<M: Send + 'static, F: Future<Output = io::Result<()>> + Send + 'static>(
        &self,
        messages: impl Iterator<Item = io::Result<M>>,
        call: impl FnOnce(ReceiverStream<M>) -> F,
    ) -> io::Result<()> {
        let (queue, queued) = mpsc::channel(QUEUE);
        let answer = self.runtime.spawn(call(ReceiverStream::new(queued)));
        for message in messages {
            let message = message.inspect_err(|_| answer.abort())?;
            if answer.is_finished() || queue.blocking_send(message).is_err() {
                break;
            }
        }
        drop(queue);
        self.runtime.block_on(answer)?
    }

    /// Calls the client only once there is a first byte, because it then empties its file.
    pub fn send_stream(&self, exporter: usize, input: impl Read) -> io::Result<()> {
        let mut chunks = chunks(input).map(|data| Ok(Chunk { data: data?.into() })).peekable();
        if chunks.peek().is_none() {
            return Ok(());
        }
        let mut service = FileSendClient::new(self.channel.clone());
        self.upload(chunks, |chunks| async move {
            let request = with_headers(chunks, &[(EXPORTER_HEADER, &exporter.to_string())])?;
            let mut answer = service.diff_copy(request).await.map_err(to_io)?.into_inner();
            answer.message().await.map(drop).map_err(to_io)
        })
    }

    pub fn send_directory(&self, exporter: usize, directory: &Path) -> io::Result<()> {
        let files = Context::open(directory, ContextOptions::default()).map_err(io::Error::other)?;
        let listing = overply_tree::diff(&Tree::default(), files.tree()).map_err(io::Error::other)?;
        let (queue, queued) = mpsc::channel(QUEUE);
        let headers = [(EXPORTER_HEADER, &*exporter.to_string()), (ONE_TRANSFER_HEADER, "1")];
        let (request, channel) = (with_headers(ReceiverStream::new(queued), &headers)?, self.channel.clone());
        // The client's requests are read meanwhile, or both sides would wait.
        let (requests, mut requested) = mpsc::unbounded_channel::<Packet>();
        let answer = self.runtime.spawn(async move {
            let (path, codec) = (PathAndQuery::from_static(METHOD), ProstCodec::<Packet, Packet>::default());
            let mut packets =
                tonic::client::Grpc::new(channel).streaming(request, path, codec).await?.into_inner();
            while packets.message().await?.is_some_and(|packet| requests.send(packet).is_ok()) {}
            Ok(())
        });
        let send = |packet| {
            queue.blocking_send(packet).map_err(|_| io::Error::other("the client stopped receiving"))
        };
        let sent = list(&listing, &send).and_then(|()| {
            while let Some(packet) = requested.blocking_recv() {
                let file = listing.get(packet.id as usize).and_then(|change| change.entry()?.file());
                match (packet.kind(), file) {
                    (packet::Kind::Request, Some(file)) => send_file(packet.id, file, &files, &send)?,
                    (packet::Kind::End, _) => return send(packet),
                    _ => return Err(io::Error::other(String::from_utf8_lossy(&packet.data))),
                }
            }
            Err(io::Error::other("the client stopped receiving"))
        });
        drop(queue);
        self.runtime.block_on(answer)?.map_err(to_io).and(sent)
    }
}

fn list(listing: &[Change], send: &impl Fn(Packet) -> io::Result<()>) -> io::Result<()> {
    let mut first_names = HashMap::new();
    for (path, entry) in listing.iter().filter_map(|change| Some((change.path(), change.entry()?))) {
        let mut stat = stat::of_entry(path.as_bytes(), entry);
        let first = entry
            .link
            .filter(|_| entry.file().is_some())
            .map(|link| *first_names.entry(link).or_insert(path));
        if let Some(first) = first.filter(|&first| first != path) {
            (stat.link, stat.size) = (first.as_bytes().to_vec(), 0);
        }
        send(Packet { stat: Some(stat), ..Packet::default() })?;
    }
    send(Packet::default())
}

fn send_file(
    id: u32,
    file: &FileData,
    files: &Context,
    send: &impl Fn(Packet) -> io::Result<()>,
) -> io::Result<()> {
    let data = |bytes: &[u8]| Packet {
        kind: packet::Kind::Data.into(),
        id,
        data: bytes.to_vec().into(),
        stat: None,
    };
    file.for_each_chunk(files, |_, chunk| send(data(chunk)))?;
    send(data(&[]))
}
