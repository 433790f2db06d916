//! `DispatchService`: hosts claim, renew and finish jobs.

use regatta_proto::{ConfirmSqlRequest, DecideSqlRequest, SqlDecision, SqlOutcome};
use std::time::Duration;

use regatta_proto::dispatch_service_server::DispatchService;
use regatta_proto::{
    Amount, AnswerQueryRequest, AnswerQueryResponse, Caller, ClaimJobRequest, ExchangeItemRequest,
    Failure, FinishJobRequest, FinishJobResponse, HoldClaimsRequest, ItemRow, Job, JobKind,
    JobRecord, JobState, ReadQueueRequest, ReadQueueResponse, RenewClaimRequest,
    RenewClaimResponse, Ticket,
};
use regatta_runtime::{Problem, auth};
use tonic::{Request, Response, Result, Streaming};

use super::{claims, queries};
use crate::Scheduler;
use crate::error::Error;
use crate::store::{Extras, LiveJob, StoredTask};
use regatta_engine::task::Input;
use regatta_engine::{Refusal, mission};

const READ_WAIT: Duration = Duration::from_secs(1);
/// A job may report more often than this, and the database need not hear of each time.
const TOUCH_EVERY: Duration = Duration::from_secs(1);

#[tonic::async_trait]
impl DispatchService for Scheduler {
    async fn read_queue(
        &self,
        request: Request<ReadQueueRequest>,
    ) -> Result<Response<ReadQueueResponse>> {
        let host = &request.get_ref().host;
        self.require_host(&auth::caller(&request), host).await?;
        let read = self.queue.read(host, READ_WAIT).await.map_err(Error::from);
        let deliveries =
            read.inspect_err(|error| tracing::warn!(host, %error, "failed to read a queue"))?;
        for query in deliveries.iter().filter(|delivery| delivery.query.is_some()) {
            // If this fails the query comes again, which does no harm.
            let _ = self.queue.acknowledge(host, &query.receipt).await;
        }
        Ok(Response::new(ReadQueueResponse { deliveries }))
    }

    async fn claim_job(&self, request: Request<ClaimJobRequest>) -> Result<Response<Job>> {
        self.require_host(&auth::caller(&request), &request.get_ref().host).await?;
        let ClaimJobRequest { ticket, host, receipt } = request.into_inner();
        let ticket = ticket.unwrap_or_default();
        let claimed = self
            .apply(
                &ticket.mission_id,
                &ticket.task_id,
                Input::Claim { ticket: ticket.clone(), host: host.clone() },
            )
            .await;
        if matches!(claimed, Ok(_) | Err(Error::Refused(_) | Error::NoMission(_))) {
            // If this fails the ticket comes again, and is refused then.
            let _ = self.queue.acknowledge(&host, &receipt).await;
        }
        let record = claimed?;
        let (facts, job) = (record.facts(), job(&record, &ticket, JobState::Running)?);
        let mut orders = facts.orders(job);
        if facts.agent_of(job).is_some() && !facts.spec.price_version.is_empty() {
            orders.prices = Some(self.store.prices(&facts.spec.price_version).await?);
        }
        // A merge takes no slot, but needs the user's git settings.
        let needs_files = !ticket.light || job.kind() == JobKind::Integrate;
        if facts.spec.source().upload().is_some()
            && (facts.task().elsewhere().is_none() || facts.task().case().is_some())
            && needs_files
        {
            orders.included_files = self.store.included_files(&ticket.mission_id).await?;
        }
        Ok(Response::new(orders))
    }

    type HoldClaimsStream = claims::Orders;

    async fn hold_claims(
        &self,
        request: Request<Streaming<HoldClaimsRequest>>,
    ) -> Result<Response<claims::Orders>> {
        self.hold(auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn answer_query(
        &self,
        request: Request<AnswerQueryRequest>,
    ) -> Result<Response<AnswerQueryResponse>> {
        self.require_host(&auth::caller(&request), &request.get_ref().host).await?;
        let AnswerQueryRequest { host, query_id, reply } = request.into_inner();
        let key = queries::reply_key(&host, &query_id);
        self.queue.reply(&key, reply.unwrap_or_default()).await.map_err(Error::from)?;
        Ok(Response::new(AnswerQueryResponse {}))
    }

    async fn renew_claim(
        &self,
        request: Request<RenewClaimRequest>,
    ) -> Result<Response<RenewClaimResponse>> {
        let caller = auth::caller(&request);
        let RenewClaimRequest { ticket, progress, spending, wanted } = request.into_inner();
        let ticket = ticket.unwrap_or_default();
        let job = self.held(&caller, &ticket).await?;
        if self.drivers.is_shared() && job.silence > TOUCH_EVERY {
            self.store.touch(&ticket.job_id).await?;
        }
        if progress.is_some() || spending {
            self.apply(
                &ticket.mission_id,
                &ticket.task_id,
                Input::Progress {
                    ticket: ticket.clone(),
                    report: progress.map(Box::new),
                    spending,
                },
            )
            .await?;
        }
        let granted = match wanted {
            Some(wanted) => self.grant(&ticket, wanted).await?,
            None => None,
        };
        Ok(Response::new(RenewClaimResponse { stop: job.stop, granted }))
    }

    async fn exchange_item(
        &self,
        request: Request<ExchangeItemRequest>,
    ) -> Result<Response<ItemRow>> {
        let caller = auth::caller(&request);
        let ExchangeItemRequest { ticket, row } = request.into_inner();
        let ticket = ticket.unwrap_or_default();
        let job = self.held(&caller, &ticket).await?;
        if job.place.ticket.mission_id != ticket.mission_id {
            return Err(Error::Refused(Refusal::StaleTicket).into());
        }
        let id = ticket.mission_id.clone();
        let input = mission::Input::ExchangeItem { ticket, host: job.host, row: row.map(Box::new) };
        Ok(Response::new(self.command(&id, input, Extras::default()).await?))
    }

    async fn decide_sql(
        &self,
        request: Request<DecideSqlRequest>,
    ) -> Result<Response<SqlDecision>> {
        self.decide(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn confirm_sql(
        &self,
        request: Request<ConfirmSqlRequest>,
    ) -> Result<Response<SqlOutcome>> {
        self.confirm(&auth::caller(&request), request.into_inner()).await.map(Response::new)
    }

    async fn finish_job(
        &self,
        request: Request<FinishJobRequest>,
    ) -> Result<Response<FinishJobResponse>> {
        self.require_host(&auth::caller(&request), &request.get_ref().host).await?;
        let FinishJobRequest { ticket, host, result } = request.into_inner();
        let ticket = ticket.unwrap_or_default();
        let mut result =
            Box::new(result.ok_or_else(|| Problem::invalid("result", "a job needs a result"))?);
        result.failure = result.failure.take().map(Failure::of_known_kind);
        let record = self
            .apply(
                &ticket.mission_id,
                &ticket.task_id,
                Input::Finish { ticket: ticket.clone(), host, result },
            )
            .await?;
        job(&record, &ticket, JobState::Finished)?;
        Ok(Response::new(FinishJobResponse {}))
    }
}

impl Scheduler {
    /// Raises what a claim may spend towards `wanted`: from its own task's money, and then its graph's.
    async fn grant(&self, ticket: &Ticket, wanted: Amount) -> Result<Option<Amount>, Error> {
        let (id, task_id) = (&ticket.mission_id, &ticket.task_id);
        let ask = async || {
            let input = Input::AskForMoney { ticket: ticket.clone(), wanted };
            let record = self.apply(id, task_id, input).await?;
            let granted = job(&record, ticket, JobState::Running)?.granted;
            Ok::<_, Error>((granted, record.facts().member().is_some()))
        };
        match ask().await? {
            (Some(granted), true) if !wanted.fits(granted) => {
                let lend = mission::Input::Lend {
                    task_id: task_id.clone(),
                    wanted: wanted.minus(granted),
                };
                self.command(id, lend, Extras::default()).await?;
                Ok(ask().await?.0)
            }
            (granted, _) => Ok(granted),
        }
    }

    /// The running job that a ticket holds, if the caller is its host.
    pub(super) async fn held(&self, caller: &Caller, ticket: &Ticket) -> Result<LiveJob> {
        let running = self.store.running_job(&ticket.job_id).await?;
        let job = running.filter(|job| job.place.ticket.generation == ticket.generation);
        let job = job.ok_or(Error::Refused(Refusal::StaleTicket))?;
        self.require_host(caller, &job.host).await?;
        Ok(job)
    }
}

fn job<'a>(
    record: &'a StoredTask,
    ticket: &Ticket,
    state: JobState,
) -> Result<&'a JobRecord, Error> {
    Ok(&record.facts().state.jobs[record.facts().claimed(ticket, state)?])
}
