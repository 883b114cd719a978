//! The `LLBBridge` service, through which a client steers its open `Control.Solve`.

use std::sync::Arc;

use tonic::{Request, Status};

use crate::client::stat;
use crate::connection::MAX_MESSAGE_BYTES;
use crate::control::{Answer, header};
use crate::failure::{failed, refused};
use crate::options::Frontend;
use crate::solve::{Solve, Solves, blocking};
use crate::wire::gateway::{self, FileRange, FileRequest, llb_bridge_server};
use crate::wire::{Chunk, Nothing};

const SOLVE_HEADER: &str = "buildkit-controlapi-buildid";

const BRIDGE_CAPABILITIES: &str =
    "solve.base readfile statfile return returnmap proto.refarray reference.output gateway.evaluate";
/// A client drops the caches that are not listed without a word, so `cache.s3` is here to be refused.
const LLB_CAPABILITIES: &str = "cache.gha cache.s3 exporter.multiple exporter.image.attestations \
    gc.freespacefilter constraints platform meta.description file.base source.http source.git source.git.keepgitdir \
    source.git.fullurl source.git.httpauth source.git.knownsshhosts source.git.mountsshsock \
    source.git.subdir source.git.checksum source.git.skipsubmodules source.git.mtime";

pub struct Gateway(pub Arc<Solves>);

impl Gateway {
    async fn solve_of<T>(&self, request: Request<T>) -> Result<(Arc<Solve>, T), Status> {
        let id = header(&request, SOLVE_HEADER)?;
        Ok((self.0.open.wait_for(&id).await?, request.into_inner()))
    }

    async fn read(
        &self,
        request: Request<FileRequest>,
        range: FileRange,
    ) -> Result<(gateway::StatResponse, Vec<u8>), Status> {
        let (solve, FileRequest { handle, path, .. }) = self.solve_of(request).await?;
        let browser = solve.browser(&handle)?;
        let length = range.length.cast_unsigned().min(MAX_MESSAGE_BYTES as u64);
        blocking(move || match browser.read(&path, range.offset.cast_unsigned(), length).map_err(failed)? {
            None => Err(Status::not_found(format!("{path}: not found"))),
            // Finding its policy, buildx would go on to build as if we enforced it.
            Some(_) if path.ends_with(".rego") => {
                Err(refused(format!("{path}: source policies are not supported")))
            }
            Some((entry, bytes)) => {
                Ok((gateway::StatResponse { stat: Some(stat::of_entry(path.as_bytes(), &entry)) }, bytes))
            }
        })
        .await
    }
}

#[tonic::async_trait]
impl llb_bridge_server::LlbBridge for Gateway {
    async fn ping(&self, _: Request<Nothing>) -> Answer<gateway::Pong> {
        let list = |ids: &str| {
            ids.split(' ').map(|id| gateway::Capability { id: id.into(), enabled: true }).collect()
        };
        Ok(gateway::Pong { bridge: list(BRIDGE_CAPABILITIES), llb: list(LLB_CAPABILITIES) }.into())
    }

    async fn solve(&self, request: Request<gateway::SolveRequest>) -> Answer<gateway::SolveResponse> {
        let (solve, gateway::SolveRequest { graph, frontend, options, inputs }) =
            self.solve_of(request).await?;
        let outcome = match graph {
            Some(graph) if frontend.is_empty() => self.0.fetch(&solve, graph).await?,
            _ => self.0.build(&solve, Frontend { name: frontend, options, inputs }).await?,
        };
        Ok(gateway::SolveResponse { outcome: Some(outcome) }.into())
    }

    /// `Solve` leaves nothing to evaluate.
    async fn evaluate(&self, _: Request<Nothing>) -> Answer<Nothing> {
        Ok(Nothing {}.into())
    }

    async fn stat_file(&self, request: Request<FileRequest>) -> Answer<gateway::StatResponse> {
        Ok(self.read(request, FileRange::default()).await?.0.into())
    }

    async fn read_file(&self, request: Request<FileRequest>) -> Answer<Chunk> {
        let range = request.get_ref().range.unwrap_or(FileRange { offset: 0, length: i64::MAX });
        Ok(Chunk { data: self.read(request, range).await?.1.into() }.into())
    }

    async fn r#return(&self, request: Request<gateway::ReturnRequest>) -> Answer<Nothing> {
        let (solve, returned) = self.solve_of(request).await?;
        solve.take_return(returned);
        Ok(Nothing {}.into())
    }
}
