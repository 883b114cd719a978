//! The connection inside a session's stream.

use std::io;
use std::task::{Context, Poll};

use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::TokioIo;
use tokio::runtime::Handle;
use tokio_stream::StreamExt;
use tokio_util::io::{ReaderStream, StreamReader};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, BoxStream, Service};
use tonic::metadata::MetadataValue;
use tonic::{Code, Request, Status, Streaming};

use crate::connection::{self, CHUNK_BYTES};
use crate::failure::failed;
use crate::wire::Chunk;

pub struct Client {
    /// The name of the context's directory and an id of the client's installation.
    pub shared_key: String,
    pub(super) channel: Channel,
    pub(super) runtime: Handle,
}

#[derive(Clone)]
pub(super) struct Channel(SendRequest<Body>);

impl Client {
    /// Also gives the connection, which runs until the client closes its side, and what we send on it.
    pub async fn connect(
        request: Request<Streaming<Chunk>>,
    ) -> Result<(Self, impl Future<Output = ()>, BoxStream<Chunk>), Status> {
        let shared_key = request.metadata().get("x-docker-expose-session-sharedkey");
        let shared_key =
            shared_key.map(|key| String::from_utf8_lossy(key.as_encoded_bytes()).into()).unwrap_or_default();
        let incoming =
            request.into_inner().map(|chunk| chunk.map(|chunk| chunk.data).map_err(io::Error::other));
        let (written, outgoing) = tokio::io::duplex(CHUNK_BYTES);
        let pipe = TokioIo::new(tokio::io::join(StreamReader::new(incoming), written));
        let (sender, connection) = connection::as_client().handshake(pipe).await.map_err(failed)?;
        let connection = async {
            if let Err(error) = connection.await {
                tracing::debug!(?error, "a session broke");
            }
        };
        let outgoing =
            ReaderStream::with_capacity(outgoing, CHUNK_BYTES).map(|data| Ok(Chunk { data: data? }));
        let client = Self { shared_key, channel: Channel(sender), runtime: Handle::current() };
        Ok((client, connection, Box::pin(outgoing)))
    }

    pub(super) fn wait<T>(&self, call: impl Future<Output = Result<T, Status>>) -> io::Result<T> {
        self.runtime.block_on(call).map_err(to_io)
    }

    /// `None` if the client has no such thing, or not even the service.
    pub(super) fn ask<T>(
        &self,
        call: impl Future<Output = Result<tonic::Response<T>, Status>>,
    ) -> io::Result<Option<T>> {
        match self.runtime.block_on(call) {
            Ok(answer) => Ok(Some(answer.into_inner())),
            Err(status) if matches!(status.code(), Code::NotFound | Code::Unimplemented) => Ok(None),
            Err(status) => Err(to_io(status)),
        }
    }
}

pub(super) fn to_io(status: Status) -> io::Error {
    io::Error::other(status.message())
}

pub(super) fn with_headers<T>(message: T, headers: &[(&'static str, &str)]) -> io::Result<Request<T>> {
    let mut request = Request::new(message);
    for &(name, value) in headers {
        let value = MetadataValue::try_from(value.as_bytes())
            .map_err(|_| io::Error::other(format!("{value:?} cannot be sent")))?;
        request.metadata_mut().append(name, value);
    }
    Ok(request)
}

impl Service<hyper::Request<Body>> for Channel {
    type Response = hyper::Response<Incoming>;
    type Error = tonic::codegen::StdError;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, mut request: hyper::Request<Body>) -> Self::Future {
        let mut sender = self.0.clone();
        Box::pin(async move {
            *request.uri_mut() = format!("http://localhost{}", request.uri().path()).parse()?;
            Ok(sender.send_request(request).await?)
        })
    }
}
