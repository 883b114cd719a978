//! The `Control` service.

use std::sync::Arc;

use overply_image::Platform;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use crate::client::Client;
use crate::solve::{Solves, blocking};
use crate::space;
use crate::wire::control::{self, control_server};
use crate::wire::{Chunk, Nothing};

const SESSION_HEADER: &str = "x-docker-expose-session-uuid";

pub struct Control(pub Arc<Solves>);

pub type Answer<T> = Result<Response<T>, Status>;

pub fn header<T>(request: &Request<T>, name: &str) -> Result<String, Status> {
    let value = request.metadata().get(name).and_then(|value| value.to_str().ok());
    value.map(str::to_owned).ok_or_else(|| Status::invalid_argument(format!("the header {name} is missing")))
}

fn version() -> Option<control::Version> {
    Some(control::Version {
        package: "overply".into(),
        version: concat!("v", env!("CARGO_PKG_VERSION")).into(),
    })
}

#[tonic::async_trait]
impl control_server::Control for Control {
    type StatusStream = BoxStream<control::Update>;
    type SessionStream = BoxStream<Chunk>;
    type PruneStream = BoxStream<control::Usage>;

    async fn solve(&self, request: Request<control::SolveRequest>) -> Answer<control::SolveResponse> {
        Ok(control::SolveResponse { metadata: self.0.run(request.into_inner()).await? }.into())
    }

    async fn status(&self, request: Request<control::StatusRequest>) -> Answer<Self::StatusStream> {
        let updates = self.0.updates.wait_for(&request.get_ref().id).await?.lock().take();
        let updates = updates.ok_or_else(|| Status::unimplemented("only one client can watch a build"))?;
        Ok(Response::new(Box::pin(ReceiverStream::new(updates).map(Ok))))
    }

    async fn session(&self, request: Request<Streaming<Chunk>>) -> Answer<Self::SessionStream> {
        let id = header(&request, SESSION_HEADER)?;
        let (client, connection, outgoing) = Client::connect(request).await?;
        let listed = self.0.clients.add(&id, Arc::new(client))?;
        tokio::spawn(async move {
            connection.await;
            drop(listed);
        });
        Ok(Response::new(outgoing))
    }

    async fn list_workers(&self, _: Request<Nothing>) -> Answer<control::Workers> {
        let Platform { os, architecture, variant, .. } = Platform::host();
        let max_used_bytes = self.0.worker.cache_limit.try_into().unwrap_or(i64::MAX);
        let worker = control::Worker {
            id: "overply".into(),
            platforms: vec![control::Platform { os, architecture, variant: variant.unwrap_or_default() }],
            policies: vec![control::CollectionPolicy { all: true, max_used_bytes }],
            version: version(),
        };
        Ok(control::Workers { workers: vec![worker] }.into())
    }

    async fn info(&self, _: Request<Nothing>) -> Answer<control::InfoResponse> {
        Ok(control::InfoResponse { version: version() }.into())
    }

    async fn disk_usage(&self, request: Request<control::UsageRequest>) -> Answer<control::UsageResponse> {
        let worker = self.0.worker.clone();
        let records = blocking(move || space::usage(&worker.store, request.get_ref())).await?;
        Ok(control::UsageResponse { records }.into())
    }

    async fn prune(&self, request: Request<control::PruneRequest>) -> Answer<Self::PruneStream> {
        let worker = self.0.worker.clone();
        let freed = blocking(move || space::prune(&worker.store, request.get_ref())).await?;
        Ok(Response::new(Box::pin(tokio_stream::iter(freed.map(Ok)))))
    }
}
