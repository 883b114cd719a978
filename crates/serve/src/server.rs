//! Accepting connections until a signal comes.

use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use overply_builder::STACK_BYTES;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::{Code, Status};

use crate::address::listen_unix;
use crate::connection::{self, MAX_MESSAGE_BYTES};
use crate::control::Control;
use crate::gateway::Gateway;
use crate::solve::Solves;
use crate::wire::control::control_server::ControlServer;
use crate::wire::gateway::llb_bridge_server::{self, LlbBridgeServer};
use crate::{Address, ServeError, TlsFiles, Worker};

/// What waits for a server or a lock does not notice that it is cancelled.
const PATIENCE: Duration = Duration::from_secs(2);
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
/// After a failure to accept, such as a lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Calls `listening` once clients can connect. SIGINT and SIGTERM stop all builds, and then this returns.
pub fn serve(
    worker: Worker,
    addresses: &[Address],
    tls: Option<&TlsFiles>,
    listening: impl FnOnce(),
) -> Result<(), ServeError> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let (solves, tls) = (Arc::new(Solves::new(worker)?), tls.map(TlsFiles::acceptor).transpose()?);
    let mut sockets = Vec::new();
    let outcome = runtime.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        for address in addresses {
            let failure = |cause| ServeError::Listen { address: address.clone(), cause };
            match address {
                Address::Unix(path) => {
                    tokio::spawn(accept_unix(listen_unix(path).map_err(failure)?, solves.clone()));
                    sockets.push(path);
                }
                Address::Tcp(host) => {
                    let tls = tls.clone().ok_or_else(|| ServeError::NoTls(address.clone()))?;
                    tokio::spawn(accept_tls(
                        TcpListener::bind(host).await.map_err(failure)?,
                        tls,
                        solves.clone(),
                    ));
                }
            }
        }
        listening();
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        Ok(())
    });
    for path in sockets {
        if let Err(error) = std::fs::remove_file(path) {
            tracing::debug!(%error, "cannot remove {}", path.display());
        }
    }
    if runtime.block_on(async { tokio::time::timeout(PATIENCE, solves.stop_all()).await }).is_err() {
        tracing::debug!("some builds end with the process");
    }
    runtime.shutdown_background();
    outcome
}

async fn accept_unix(listener: UnixListener, solves: Arc<Solves>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(answer(stream, solves.clone()))),
            Err(error) => pause(&error).await,
        }
    }
}

async fn accept_tls(listener: TcpListener, tls: TlsAcceptor, solves: Arc<Solves>) {
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                pause(&error).await;
                continue;
            }
        };
        let (tls, solves) = (tls.clone(), solves.clone());
        tokio::spawn(async move {
            let handshake = async {
                stream.set_nodelay(true)?;
                tokio::time::timeout(HANDSHAKE_TIME, tls.accept(stream)).await?
            };
            match handshake.await {
                Ok(stream) => answer(stream, solves).await,
                Err(error) => tracing::warn!(%error, "refused {peer}"),
            }
        });
    }
}

async fn pause(error: &std::io::Error) {
    tracing::warn!(%error, "cannot accept a connection");
    tokio::time::sleep(ACCEPT_PAUSE).await;
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, solves: Arc<Solves>) {
    let control = ControlServer::new(Control(solves.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let gateway = LlbBridgeServer::new(Gateway(solves)).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let route = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        let uri = request.uri().clone();
        tracing::debug!("{}", uri.path());
        let answer = match uri.path().split('/').nth(1) {
            Some(llb_bridge_server::SERVICE_NAME) => gateway.clone().call(request),
            _ => control.clone().call(request),
        };
        async move { answer.await.map(|answer| naming_refusal(answer, uri.path())) }
    });
    if let Err(error) = connection::as_server().serve_connection(TokioIo::new(stream), route).await {
        tracing::debug!(?error, "a connection broke");
    }
}

/// tonic refuses a method that our definitions lack without a word.
fn naming_refusal(answer: hyper::Response<Body>, method: &str) -> hyper::Response<Body> {
    match Status::from_header_map(answer.headers()) {
        Some(status) if status.code() == Code::Unimplemented && status.message().is_empty() => {
            Status::unimplemented(format!("Overply does not support {method}")).into_http()
        }
        _ => answer,
    }
}
