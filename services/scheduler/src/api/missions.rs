//! `SchedulerService`.

use prost::Message;
use regatta_proto::finish_landing_request::Outcome;
use regatta_proto::scheduler_service_server::SchedulerService;
use regatta_proto::{
    BeginLandingRequest, CancelMissionRequest, Evidence, ExplainPlacementRequest,
    ExplainPlacementResponse, FinishLandingRequest, GetEvidenceRequest, GetMissionRequest,
    GetUploadRequest, InterruptMissionRequest, ListJobsRequest, ListJobsResponse,
    ListMissionsRequest, ListMissionsResponse, Mission, PickWinnerRequest, ResumeMissionRequest,
    SubmitMissionRequest, Upload, VerifyChainRequest, VerifyMissionRequest, VerifyMissionResponse,
    WatchMissionRequest,
};
use regatta_runtime::{Problem, auth, paging};
use tonic::{Request, Response, Result};

use super::{uncancellable, watch};
use crate::core::Input;
use crate::{Scheduler, admission, source};

#[tonic::async_trait]
impl SchedulerService for Scheduler {
    async fn submit_mission(
        &self,
        request: Request<SubmitMissionRequest>,
    ) -> Result<Response<Mission>> {
        let (scheduler, caller) = (self.clone(), auth::caller(&request));
        uncancellable(async move {
            scheduler.submit(&caller, request.into_inner()).await.map(Response::new)
        })
        .await
    }

    async fn get_mission(&self, request: Request<GetMissionRequest>) -> Result<Response<Mission>> {
        Ok(Response::new(self.mission(&request.into_inner().mission_id).await?))
    }

    async fn list_missions(
        &self,
        request: Request<ListMissionsRequest>,
    ) -> Result<Response<ListMissionsResponse>> {
        let request = request.into_inner();
        let size = paging::size(request.page_size)?;
        let mut page = Vec::new();
        for (position, id) in
            self.store.list(paging::position(&request.page_token)?, size + 1).await?
        {
            let mut mission = self.mission(&id).await?;
            for task in mission.spec.iter_mut().flat_map(|spec| &mut spec.tasks) {
                task.prompt = String::new();
            }
            page.push((position, mission));
        }
        let more = paging::cut(&mut page, size, |(_, mission)| mission.encoded_len());
        let next_page_token = page
            .last()
            .filter(|_| more)
            .map(|(position, _)| position.to_string())
            .unwrap_or_default();
        let missions = page.into_iter().map(|(_, mission)| mission).collect();
        Ok(Response::new(ListMissionsResponse { missions, next_page_token }))
    }

    async fn list_jobs(
        &self,
        request: Request<ListJobsRequest>,
    ) -> Result<Response<ListJobsResponse>> {
        let request = request.into_inner();
        let (size, first) =
            (paging::size(request.page_size)?, paging::position(&request.page_token)?.unwrap_or(0));
        let record = self.store.load(&request.mission_id).await?;
        let mut jobs: Vec<_> = record.race().state.jobs.iter().skip(first).cloned().collect();
        let more = paging::cut(&mut jobs, size, Message::encoded_len);
        let next_page_token = if more { (first + jobs.len()).to_string() } else { String::new() };
        Ok(Response::new(ListJobsResponse { jobs, next_page_token }))
    }

    type WatchMissionStream = watch::Updates;

    async fn watch_mission(
        &self,
        request: Request<WatchMissionRequest>,
    ) -> Result<Response<watch::Updates>> {
        self.watch(request.into_inner()).await.map(Response::new)
    }

    async fn pick_winner(&self, request: Request<PickWinnerRequest>) -> Result<Response<Mission>> {
        let PickWinnerRequest { mission_id, attempt_id } = request.into_inner();
        self.steer(mission_id, Input::Pick { attempt_id }).await
    }

    async fn interrupt_mission(
        &self,
        request: Request<InterruptMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.steer(request.into_inner().mission_id, Input::Interrupt).await
    }

    async fn resume_mission(
        &self,
        request: Request<ResumeMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.steer(request.into_inner().mission_id, Input::Resume).await
    }

    async fn cancel_mission(
        &self,
        request: Request<CancelMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.steer(request.into_inner().mission_id, Input::Cancel).await
    }

    async fn begin_landing(
        &self,
        request: Request<BeginLandingRequest>,
    ) -> Result<Response<Mission>> {
        let BeginLandingRequest { mission_id, target, onto, upload, included_files: files } =
            request.into_inner();
        admission::commit_id("onto", &onto)?;
        admission::branch_name("target", &target)?;
        upload.iter().try_for_each(|upload| source::check_upload("upload", upload))?;
        source::check_included(files.as_ref())?;
        self.steer(mission_id, Input::BeginLanding { target, onto, upload, files }).await
    }

    async fn finish_landing(
        &self,
        request: Request<FinishLandingRequest>,
    ) -> Result<Response<Mission>> {
        let FinishLandingRequest { mission_id, onto, outcome } = request.into_inner();
        let outcome = match outcome {
            Some(Outcome::Commit(commit)) => {
                admission::commit_id("commit", &commit).map(|()| Ok(commit))?
            }
            Some(Outcome::Hold(hold)) => Err(hold.of_known_kind()),
            None => {
                return Err(
                    Problem::invalid("commit", "give the commit that landed, or a hold").into()
                );
            }
        };
        self.steer(mission_id, Input::FinishLanding { onto, outcome }).await
    }

    async fn explain_placement(
        &self,
        request: Request<ExplainPlacementRequest>,
    ) -> Result<Response<ExplainPlacementResponse>> {
        self.explain(&request.into_inner().job_id).await.map(Response::new)
    }

    async fn get_upload(&self, request: Request<GetUploadRequest>) -> Result<Response<Upload>> {
        let upload =
            self.store.upload(&auth::caller(&request).name, &request.get_ref().repository).await?;
        Ok(Response::new(upload.unwrap_or_default()))
    }

    async fn get_evidence(
        &self,
        request: Request<GetEvidenceRequest>,
    ) -> Result<Response<Evidence>> {
        Ok(Response::new(
            self.store.load(&request.into_inner().mission_id).await?.race().evidence(),
        ))
    }

    async fn verify_mission(
        &self,
        request: Request<VerifyMissionRequest>,
    ) -> Result<Response<VerifyMissionResponse>> {
        let mission_id = request.into_inner().mission_id;
        let head = Some(self.store.journal(&mission_id).await?.head);
        let request = VerifyChainRequest { mission_id: mission_id.clone(), head };
        let mut chain = self.ledger.clone().verify_chain(request).await?.into_inner();
        // Read again, since the mission may have moved on during the audit.
        let issued = self.store.journal(&mission_id).await?.events;
        if chain.events > issued {
            chain.problems.push(format!(
                "the ledger has {} events, but only {issued} were issued",
                chain.events
            ));
        }
        Ok(Response::new(VerifyMissionResponse {
            mission_id,
            events: chain.events,
            blobs: chain.blobs,
            problems: chain.problems,
        }))
    }
}
