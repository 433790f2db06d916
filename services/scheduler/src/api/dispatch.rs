//! `DispatchService`: hosts claim, renew and finish jobs.

use regatta_proto::dispatch_service_server::DispatchService;
use regatta_proto::{
    ClaimJobRequest, FinishJobRequest, FinishJobResponse, Job, JobRecord, JobState,
    RenewClaimRequest, RenewClaimResponse, Ticket,
};
use regatta_runtime::Problem;
use tonic::{Request, Response, Result};

use crate::Scheduler;
use crate::core::Input;
use crate::error::Error;
use crate::store::Record;

#[tonic::async_trait]
impl DispatchService for Scheduler {
    async fn claim_job(&self, request: Request<ClaimJobRequest>) -> Result<Response<Job>> {
        let ClaimJobRequest { ticket, host } = request.into_inner();
        let ticket = ticket.unwrap_or_default();
        let record =
            self.apply(&ticket.mission_id, Input::Claim { ticket: ticket.clone(), host }).await?;
        Ok(Response::new(record.race().orders(job(&record, &ticket, JobState::Running)?)))
    }

    async fn renew_claim(
        &self,
        request: Request<RenewClaimRequest>,
    ) -> Result<Response<RenewClaimResponse>> {
        let RenewClaimRequest { ticket, progress } = request.into_inner();
        let ticket = ticket.unwrap_or_default();
        let record = match progress {
            Some(report) => {
                self.apply(&ticket.mission_id, Input::Progress { ticket: ticket.clone(), report })
                    .await?
            }
            None => self.store.load(&ticket.mission_id).await?,
        };
        Ok(Response::new(RenewClaimResponse {
            stop: job(&record, &ticket, JobState::Running)?.stop,
        }))
    }

    async fn finish_job(
        &self,
        request: Request<FinishJobRequest>,
    ) -> Result<Response<FinishJobResponse>> {
        let FinishJobRequest { ticket, host, result } = request.into_inner();
        let ticket = ticket.unwrap_or_default();
        let result =
            Box::new(result.ok_or_else(|| Problem::invalid("result", "a job needs a result"))?);
        let record = self
            .apply(&ticket.mission_id, Input::Finish { ticket: ticket.clone(), host, result })
            .await?;
        job(&record, &ticket, JobState::Finished)?;
        Ok(Response::new(FinishJobResponse {}))
    }
}

fn job<'a>(record: &'a Record, ticket: &Ticket, state: JobState) -> Result<&'a JobRecord, Error> {
    Ok(&record.race().state.jobs[record.race().claimed(ticket, state)?])
}
