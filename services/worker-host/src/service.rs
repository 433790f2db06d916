//! The worker-host's gRPC handlers.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use regatta_proto::worker_host_service_server::WorkerHostService;
use regatta_proto::{
    Chunk, CollectGarbageRequest, CollectGarbageResponse, Failure, FailureKind, LogPart, LogQuery,
    ReadAgentLogRequest, RunPreviewRequest, RunPreviewResponse, SetUpFolderRequest,
    SetUpFolderResponse,
};
use regatta_runtime::{Problem, auth};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Result};

use crate::jobs::on_request;
use crate::{Serves, WorkerHost, gc, jobs, queries};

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

    type RunPreviewStream = ReceiverStream<Result<RunPreviewResponse>>;

    async fn run_preview(
        &self,
        request: Request<RunPreviewRequest>,
    ) -> Result<Response<Self::RunPreviewStream>> {
        self.require_owner(&request)?;
        let (host, (sender, receiver)) = (self.0.clone(), mpsc::channel(2));
        self.0.running.spawn(async move {
            let stop = host.closing.child_token();
            let announce = |url| drop(sender.try_send(Ok(RunPreviewResponse { url })));
            let hang_up = async {
                sender.closed().await;
                stop.cancel();
                std::future::pending().await
            };
            let outcome = tokio::select! {
                outcome = on_request::preview(&host, request.into_inner(), &stop, announce) => outcome,
                never = hang_up => never,
            };
            if let Err(failure) = outcome {
                let _ = sender.try_send(Err(problem(failure).into()));
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn set_up_folder(
        &self,
        request: Request<SetUpFolderRequest>,
    ) -> Result<Response<SetUpFolderResponse>> {
        self.require_owner(&request)?;
        let (host, stop) = (self.0.clone(), self.0.closing.child_token());
        let _stop_on_hang_up = stop.clone().drop_guard();
        let work = self.0.running.spawn(async move {
            on_request::set_up_folder(&host, request.into_inner(), &stop).await
        });
        Ok(Response::new(work.await.map_err(Problem::storage)?.map_err(problem)?))
    }

    async fn collect_garbage(
        &self,
        request: Request<CollectGarbageRequest>,
    ) -> Result<Response<CollectGarbageResponse>> {
        Ok(Response::new(gc::collect(&self.0, request.get_ref()).await.map_err(Problem::storage)?))
    }
}

impl WorkerHost {
    /// Such a request names any command and any path, and no admission has looked at it.
    fn require_owner<T>(&self, request: &Request<T>) -> Result<(), Problem> {
        let caller = auth::caller(request);
        let is_owner =
            caller.root && caller.local && matches!(self.0.settings.serves, Serves::Owner);
        let message = "only the user of the host's own machine can try a candidate there";
        let hint = "run `regatta preview` or `regatta open` on your machine, with --server";
        is_owner.then_some(()).ok_or_else(|| {
            Problem::new(Code::PermissionDenied, "NOT_LOCAL", message).with_hint(hint)
        })
    }
}

fn problem(failure: Failure) -> Problem {
    let code =
        if failure.kind() == FailureKind::Host { Code::Internal } else { Code::FailedPrecondition };
    Problem::new(code, "NOT_RUN", failure.message).with_hint(failure.hint)
}
