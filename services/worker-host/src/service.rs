//! The worker-host's gRPC handlers.

use std::io::{Seek, SeekFrom};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use regatta_proto::worker_host_service_server::WorkerHostService;
use regatta_proto::{Chunk, CollectGarbageRequest, CollectGarbageResponse, ReadAgentLogRequest};
use regatta_runtime::{Problem, blobs, ids};
use tonic::{Code, Request, Response, Result};

use crate::{WorkerHost, gc, jobs};

/// Read before a log's tail and then dropped, so that no secret is cut too short to be known.
const LEAD_IN: u64 = 64 << 10;

#[tonic::async_trait]
impl WorkerHostService for WorkerHost {
    type ReadAgentLogStream = BoxStream<'static, Result<Chunk>>;

    async fn read_agent_log(
        &self,
        request: Request<ReadAgentLogRequest>,
    ) -> Result<Response<Self::ReadAgentLogStream>> {
        let ReadAgentLogRequest { job_id, tail_bytes } = request.into_inner();
        if !ids::is_name(&job_id) {
            return Err(Problem::invalid("job_id", format!("`{job_id}` is not a job's id")).into());
        }
        let log = fs_err::tokio::File::open(jobs::log_path(
            &self.0.jobs_folder().join(&job_id),
            jobs::AGENT_LOG,
        ))
        .await;
        let log = log.map_err(|_| {
            Problem::new(Code::NotFound, "NO_LOG", format!("no agent is at work in job {job_id}"))
        })?;
        let (secrets, mut log) = (self.0.secrets.clone(), log.into_std().await);
        let copy = move || {
            let wanted = if tail_bytes == 0 { u64::MAX } else { tail_bytes };
            let start = log.metadata()?.len().saturating_sub(wanted.saturating_add(LEAD_IN));
            let mut clean = tempfile::tempfile()?;
            log.seek(SeekFrom::Start(start))?;
            secrets.copy(log, &mut clean)?;
            clean.seek(SeekFrom::Start(if start == 0 { 0 } else { LEAD_IN })).map(|_| clean)
        };
        let clean = tokio::task::spawn_blocking(copy)
            .await
            .map_err(Problem::storage)?
            .map_err(Problem::storage)?;
        Ok(Response::new(blobs::chunks(tokio::fs::File::from_std(clean)).boxed()))
    }

    async fn collect_garbage(
        &self,
        request: Request<CollectGarbageRequest>,
    ) -> Result<Response<CollectGarbageResponse>> {
        Ok(Response::new(gc::collect(&self.0, request.get_ref()).await.map_err(Problem::storage)?))
    }
}
