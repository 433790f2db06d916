//! `SchedulerService`.

use regatta_proto::finish_landing_request::Outcome;
use regatta_proto::scheduler_service_server::SchedulerService;
use regatta_proto::{
    AbandonMissionRequest, AnswerQuestionRequest, ApproveTermsRequest, ApproveTermsResponse,
    BeginLandingRequest, CancelMissionRequest, ContinueMissionRequest, Decision, Direction,
    DirectionKind, Evidence, ExplainPlacementRequest, ExplainPlacementResponse, ExportProofRequest,
    FinishLandingRequest, FinishRoundRequest, Gate, GetEvidenceRequest, GetGateRequest,
    GetMissionRequest, GetPricesRequest, GetSessionRequest, GetSpendingRequest,
    GetSpendingResponse, GetUploadRequest, IncludedFiles, InterruptMissionRequest, ListJobsRequest,
    ListJobsResponse, ListMissionsRequest, ListMissionsResponse, ListProposalsRequest,
    ListProposalsResponse, Mission, PickWinnerRequest, PriceTable, ReadJobLogRequest,
    RejectTermsRequest, RelocateMissionRequest, ResumeMissionRequest, RetryTasksRequest,
    RevertTaskRequest, SendNoteRequest, Session, SignedProof, SubmitMissionRequest, Terms, Upload,
    VerifyMissionRequest, VerifyMissionResponse, ViewDecisionRequest, WatchMissionRequest,
    WithdrawNoteRequest,
};
use regatta_proto::{
    CreateGrantRequest, DatabaseGrant, ListGrantsRequest, ListGrantsResponse, RevokeGrantRequest,
};
use regatta_proto::{
    File, GetFileRequest, ListPullsRequest, ListPullsResponse, ListRowsRequest, ListRowsResponse,
    Pull, RecordAppliedRequest, RowApplied, WatchChangesRequest,
};
use regatta_runtime::{Problem, auth};
use tonic::{Request, Response, Result};

use super::directions::{direction, review};
use super::{Extent, logs, uncancellable, watch};

use crate::Scheduler;
use crate::store::{Extras, owner};
use regatta_admission::{self as admission, source};
use regatta_engine::mission::{self, Landed};
use regatta_engine::task::Input;

#[tonic::async_trait]
impl SchedulerService for Scheduler {
    async fn submit_mission(
        &self,
        request: Request<SubmitMissionRequest>,
    ) -> Result<Response<Mission>> {
        let (scheduler, caller) = (self.clone(), auth::caller(&request));
        uncancellable(async move {
            scheduler.submit(&caller, request.into_inner(), None).await.map(Response::new)
        })
        .await
    }

    async fn preview_mission(
        &self,
        request: Request<SubmitMissionRequest>,
    ) -> Result<Response<Terms>> {
        let (caller, mut request) = (auth::caller(&request), request.into_inner());
        let warnings = self.complete(&caller, &mut request).await?;
        let terms = self.terms(&caller, &request).await?;
        let estimate = self.store.estimate(&terms.spec.clone().unwrap_or_default()).await?;
        Ok(Response::new(Terms { estimate, warnings, ..terms }))
    }

    async fn list_proposals(
        &self,
        request: Request<ListProposalsRequest>,
    ) -> Result<Response<ListProposalsResponse>> {
        self.proposals(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn approve_terms(
        &self,
        request: Request<ApproveTermsRequest>,
    ) -> Result<Response<ApproveTermsResponse>> {
        let (scheduler, caller) = (self.clone(), auth::caller(&request));
        uncancellable(async move {
            scheduler.approve(&caller, request.into_inner()).await.map(Response::new)
        })
        .await
    }

    async fn reject_terms(&self, request: Request<RejectTermsRequest>) -> Result<Response<Terms>> {
        self.reject(&auth::caller(&request), &request.get_ref().digest).await.map(Response::new)
    }

    async fn get_mission(&self, request: Request<GetMissionRequest>) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let (caller, mission_id) = (auth::caller(&request), request.into_inner().mission_id);
        let mut mission = self.mission(&mission_id, Extent::All).await?;
        if mission.tally.is_some() {
            let page = self
                .rows(ListRowsRequest { mission_id, page_size: i32::MAX, ..Default::default() })
                .await?;
            mission.rows = page.entries.into_iter().filter_map(|entry| entry.row).collect();
        }
        let pulls = self
            .pulls(
                &caller,
                ListPullsRequest { mission_id: mission.id.clone(), ..Default::default() },
            )
            .await?
            .pulls;
        mission.pull = pulls.into_iter().find(|pull| pull.branch.ends_with(&mission.id));
        Ok(Response::new(mission))
    }

    async fn list_rows(
        &self,
        request: Request<ListRowsRequest>,
    ) -> Result<Response<ListRowsResponse>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.rows(request.into_inner()).await.map(Response::new)
    }

    async fn record_applied(
        &self,
        request: Request<RecordAppliedRequest>,
    ) -> Result<Response<RowApplied>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.applied(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn create_grant(
        &self,
        request: Request<CreateGrantRequest>,
    ) -> Result<Response<DatabaseGrant>> {
        self.give_grant(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn list_grants(
        &self,
        request: Request<ListGrantsRequest>,
    ) -> Result<Response<ListGrantsResponse>> {
        let id = request.into_inner().mission_id;
        if !id.is_empty() {
            self.store.journal(&id).await?;
        }
        Ok(Response::new(ListGrantsResponse { grants: self.store.grants(&id).await? }))
    }

    async fn revoke_grant(
        &self,
        request: Request<RevokeGrantRequest>,
    ) -> Result<Response<DatabaseGrant>> {
        self.end_grant(&auth::caller(&request), &request.get_ref().id).await.map(Response::new)
    }

    async fn put_pull(&self, request: Request<Pull>) -> Result<Response<Pull>> {
        self.keep_pull(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn list_pulls(
        &self,
        request: Request<ListPullsRequest>,
    ) -> Result<Response<ListPullsResponse>> {
        self.pulls(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn list_trials(
        &self,
        request: Request<regatta_proto::ListTrialsRequest>,
    ) -> Result<Response<regatta_proto::ListTrialsResponse>> {
        self.trials(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn list_missions(
        &self,
        request: Request<ListMissionsRequest>,
    ) -> Result<Response<ListMissionsResponse>> {
        self.missions(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn list_jobs(
        &self,
        request: Request<ListJobsRequest>,
    ) -> Result<Response<ListJobsResponse>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.jobs(request.into_inner()).await.map(Response::new)
    }

    type ReadJobLogStream = logs::Parts;

    async fn read_job_log(
        &self,
        request: Request<ReadJobLogRequest>,
    ) -> Result<Response<logs::Parts>> {
        self.guard_call(&request, owner(&request.get_ref().job_id).0).await?;
        self.job_log(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    type WatchMissionStream = watch::Updates;

    async fn watch_mission(
        &self,
        request: Request<WatchMissionRequest>,
    ) -> Result<Response<watch::Updates>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.watch(request.into_inner()).await.map(Response::new)
    }

    type WatchChangesStream = watch::Changes;

    async fn watch_changes(
        &self,
        request: Request<WatchChangesRequest>,
    ) -> Result<Response<watch::Changes>> {
        if !request.get_ref().mission_id.is_empty() {
            self.guard_call(&request, &request.get_ref().mission_id).await?;
        }
        self.changes(request.into_inner().mission_id).await.map(Response::new)
    }

    async fn get_file(&self, request: Request<GetFileRequest>) -> Result<Response<File>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.file(request.into_inner()).await.map(Response::new)
    }

    async fn view_decision(
        &self,
        request: Request<ViewDecisionRequest>,
    ) -> Result<Response<Decision>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        Ok(Response::new(self.view(&auth::caller(&request), request.into_inner()).await?))
    }

    async fn pick_winner(&self, request: Request<PickWinnerRequest>) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let (caller, request) = (auth::caller(&request), request.into_inner());
        self.steer(request.mission_id.clone(), async move |scheduler, _| {
            scheduler.pick(&caller, request).await
        })
        .await
    }

    async fn abandon_mission(
        &self,
        request: Request<AbandonMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let (caller, request) = (auth::caller(&request), request.into_inner());
        self.steer(request.mission_id.clone(), async move |scheduler, _| {
            scheduler.abandon(&caller, request).await
        })
        .await
    }

    async fn answer_question(
        &self,
        request: Request<AnswerQuestionRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let caller = auth::caller(&request);
        let AnswerQuestionRequest { mission_id, task_id, attempt_id, text } = request.into_inner();
        let answer = Direction {
            attempt_ids: vec![attempt_id],
            ..direction(DirectionKind::Answer, &caller, "answer", text)?
        };
        self.direct(&caller, mission_id, task_id, Input::Answer(answer)).await
    }

    async fn continue_mission(
        &self,
        request: Request<ContinueMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.go_again(&auth::caller(&request), request.into_inner()).await
    }

    async fn send_note(&self, request: Request<SendNoteRequest>) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let caller = auth::caller(&request);
        let SendNoteRequest { mission_id, task_id, text, patient, comments } = request.into_inner();
        let note =
            Direction { patient, ..review(DirectionKind::Note, &caller, "note", text, comments)? };
        self.direct(&caller, mission_id, task_id, Input::Note(note)).await
    }

    async fn withdraw_note(
        &self,
        request: Request<WithdrawNoteRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let (caller, WithdrawNoteRequest { mission_id, task_id }) =
            (auth::caller(&request), request.into_inner());
        self.direct(&caller, mission_id, task_id, Input::WithdrawNote(caller.name.clone())).await
    }

    async fn finish_round(
        &self,
        request: Request<FinishRoundRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let (caller, FinishRoundRequest { mission_id, task_id }) =
            (auth::caller(&request), request.into_inner());
        self.direct(&caller, mission_id, task_id, Input::CallRound(caller.name.clone())).await
    }

    async fn get_session(&self, request: Request<GetSessionRequest>) -> Result<Response<Session>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.session(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn get_spending(
        &self,
        request: Request<GetSpendingRequest>,
    ) -> Result<Response<GetSpendingResponse>> {
        self.spending(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn get_prices(&self, _: Request<GetPricesRequest>) -> Result<Response<PriceTable>> {
        Ok(Response::new(self.store.rules.prices.clone()))
    }

    async fn interrupt_mission(
        &self,
        request: Request<InterruptMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.steer_mission(request.into_inner().mission_id, mission::Input::Interrupt, None).await
    }

    async fn resume_mission(
        &self,
        request: Request<ResumeMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.steer_mission(request.into_inner().mission_id, mission::Input::Resume, None).await
    }

    async fn cancel_mission(
        &self,
        request: Request<CancelMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.steer_mission(request.into_inner().mission_id, mission::Input::Cancel, None).await
    }

    async fn begin_landing(
        &self,
        request: Request<BeginLandingRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.ask_to_land(&auth::caller(&request), request.into_inner()).await
    }

    async fn relocate_mission(
        &self,
        request: Request<RelocateMissionRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let (caller, request) = (auth::caller(&request), request.into_inner());
        self.relocate(&caller, &request.mission_id, request.path).await?;
        Ok(Response::new(self.mission(&request.mission_id, Extent::IfSmall).await?))
    }

    async fn finish_landing(
        &self,
        request: Request<FinishLandingRequest>,
    ) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let FinishLandingRequest { mission_id, onto, outcome, task_commits, upload } =
            request.into_inner();
        task_commits
            .values()
            .try_for_each(|commit| admission::commit_id("task_commits", commit))?;
        upload.iter().try_for_each(|upload| source::check_upload("upload", upload))?;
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
        let outcome = outcome.map(|commit| Landed { commit, upload, task_commits });
        self.steer_mission(mission_id, mission::Input::FinishLanding { onto, outcome }, None).await
    }

    async fn retry_tasks(&self, request: Request<RetryTasksRequest>) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let RetryTasksRequest { mission_id, task_ids, included_files } = request.into_inner();
        self.steer_mission(mission_id, mission::Input::Retry(task_ids), included_files).await
    }

    async fn revert_task(&self, request: Request<RevertTaskRequest>) -> Result<Response<Mission>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let RevertTaskRequest { mission_id, task_id, included_files, onto, upload } =
            request.into_inner();
        let onto = Some(onto).filter(|onto| !onto.is_empty());
        onto.iter().try_for_each(|onto| admission::commit_id("onto", onto))?;
        upload.iter().try_for_each(|upload| source::check_upload("upload", upload))?;
        self.steer_mission(
            mission_id,
            mission::Input::Revert { task_id, onto, upload },
            included_files,
        )
        .await
    }

    async fn get_gate(&self, request: Request<GetGateRequest>) -> Result<Response<Gate>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let (mission, jobs) = self.with_jobs(&request.into_inner().mission_id, Extent::All).await?;
        Ok(Response::new(self.gate(&mission, &jobs).await?))
    }

    async fn export_proof(
        &self,
        request: Request<ExportProofRequest>,
    ) -> Result<Response<SignedProof>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.prove(&request.into_inner().mission_id).await.map(Response::new)
    }

    async fn explain_placement(
        &self,
        request: Request<ExplainPlacementRequest>,
    ) -> Result<Response<ExplainPlacementResponse>> {
        self.guard_call(&request, owner(&request.get_ref().job_id).0).await?;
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
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        let GetEvidenceRequest { mission_id, task_id } = request.into_inner();
        Ok(Response::new(self.store.load(&mission_id, &task_id).await?.facts().evidence()))
    }

    async fn verify_mission(
        &self,
        request: Request<VerifyMissionRequest>,
    ) -> Result<Response<VerifyMissionResponse>> {
        self.guard_call(&request, &request.get_ref().mission_id).await?;
        self.audit(request.into_inner().mission_id).await.map(Response::new)
    }
}

impl Scheduler {
    async fn guard_call<T: Sync>(&self, request: &Request<T>, mission_id: &str) -> Result<()> {
        Ok(self.guard(&auth::caller(request), mission_id).await?)
    }

    pub(super) async fn steer_mission(
        &self,
        mission_id: String,
        input: mission::Input,
        files: Option<IncludedFiles>,
    ) -> Result<Response<Mission>> {
        source::check_included(files.as_ref())?;
        self.steer(mission_id, async move |scheduler, id| {
            let extras = Extras { files: files.as_ref(), ..Extras::default() };
            scheduler.command(&id, input, extras).await.map(drop)
        })
        .await
    }
}
