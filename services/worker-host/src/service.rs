//! The worker-host's gRPC handlers.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use regatta_proto::worker_host_service_server::WorkerHostService;
use regatta_proto::{
    Chunk, CollectGarbageRequest, CollectGarbageResponse, LogPart, LogQuery, ReadAgentLogRequest,
};
use regatta_runtime::{Problem, auth};
use tonic::{Code, Request, Response, Result};

use crate::{WorkerHost, gc, jobs, queries};

#[tonic::async_trait]
impl WorkerHostService for WorkerHost {
    type ReadAgentLogStream = BoxStream<'static, Result<Chunk>>;

    async fn read_agent_log(
        &self,
        request: Request<ReadAgentLogRequest>,
    ) -> Result<Response<Self::ReadAgentLogStream>> {
        let for_owner = auth::caller(&request).local;
        let ReadAgentLogRequest { job_id, tail_bytes } = request.into_inner();
        let (mut query, mut chunks) =
            (LogQuery { job_id, tail_bytes, for_owner, ..LogQuery::default() }, Vec::new());
        loop {
            let read = queries::logs(&self.0, query.clone()).await.map_err(Problem::from)?;
            for LogPart { name, data, end } in read.parts {
                chunks.extend((name == jobs::AGENT_LOG).then_some(Ok(Chunk { data })));
                query.offsets.insert(name, end);
            }
            if !read.more {
                break;
            }
        }
        if chunks.is_empty() {
            let message = format!("no agent is at work in job {}", query.job_id);
            return Err(Problem::new(Code::NotFound, "NO_LOG", message).into());
        }
        Ok(Response::new(futures_util::stream::iter(chunks).boxed()))
    }

    async fn collect_garbage(
        &self,
        request: Request<CollectGarbageRequest>,
    ) -> Result<Response<CollectGarbageResponse>> {
        Ok(Response::new(gc::collect(&self.0, request.get_ref()).await.map_err(Problem::storage)?))
    }
}
