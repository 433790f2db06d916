//! A ticket's way through the host: wait for a slot, claim, run while renewing, finish.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use regatta_proto::{AgentReport, ClaimJobRequest, FinishJobRequest, RenewClaimRequest, Ticket};
use regatta_runtime::Problem;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use tracing::Instrument;

use crate::Host;
use crate::jobs::Run;

/// Also how soon a job learns that it is to stop.
const HEARTBEAT: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(10);

pub async fn take_jobs(host: Arc<Host>) {
    loop {
        let ticket = host.queue.pop(&host.settings.name).await;
        let (span, host) = (tracing::info_span!("job", id = ticket.job_id), host.clone());
        let job = async move {
            let acquire = || async { Ok(host.capacity.acquire().await.map_err(Problem::storage)?) };
            let _slot = if ticket.light { None } else { insist("take a slot", acquire).await };
            host.running.track_future(serve(&host, ticket)).await;
        };
        tokio::spawn(job.instrument(span));
    }
}

async fn serve(host: &Host, ticket: Ticket) {
    let claim = ClaimJobRequest { ticket: Some(ticket.clone()), host: host.settings.name.clone() };
    let Some(job) =
        insist("claim a job", || async { host.dispatch.clone().claim_job(claim.clone()).await })
            .await
    else {
        return;
    };
    let (job, stop) = (job.into_inner(), CancellationToken::new());
    let (progress, reports) = watch::channel(AgentReport::default());
    let mut run = Run::new(host, &job, &ticket, &stop, progress);
    let result = tokio::select! {
        result = run.execute() => result,
        never = renew(host, &ticket, reports, &stop) => match never {},
    };

    let finish =
        FinishJobRequest { ticket: Some(ticket.clone()), result: Some(result), host: claim.host };
    // Until the result is accepted, a later claim needs what this one left.
    if insist("hand in a result", || async {
        host.dispatch.clone().finish_job(finish.clone()).await
    })
    .await
    .is_some()
    {
        run.discard();
    }
}

async fn renew(
    host: &Host,
    ticket: &Ticket,
    mut reports: watch::Receiver<AgentReport>,
    stop: &CancellationToken,
) -> Infallible {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let progress =
            reports.has_changed().unwrap_or(false).then(|| reports.borrow_and_update().clone());
        match host
            .dispatch
            .clone()
            .renew_claim(RenewClaimRequest { ticket: Some(ticket.clone()), progress })
            .await
        {
            Ok(reply) if reply.get_ref().stop => stop.cancel(),
            Err(status) if is_final(&status) => stop.cancel(),
            // Trouble in the scheduler is no reason to throw an agent's work away.
            Ok(_) | Err(_) => {}
        }
    }
}

/// Tries until the call succeeds or is refused for good, so that a full disk delays a job and
/// does not lose it.
async fn insist<T, F: Future<Output = Result<T, Status>>>(
    what: &str,
    call: impl Fn() -> F,
) -> Option<T> {
    let mut backoff = HEARTBEAT;
    loop {
        match call().await {
            Ok(value) => return Some(value),
            Err(status) if is_final(&status) => {
                tracing::debug!("not allowed to {what}: {}", status.message());
                return None;
            }
            Err(status) => {
                tracing::warn!("failed to {what}, and will try again: {}", status.message())
            }
        }
        tokio::time::sleep(backoff).await;
        backoff = MAX_BACKOFF.min(backoff * 2);
    }
}

fn is_final(status: &Status) -> bool {
    matches!(status.code(), Code::Aborted | Code::NotFound | Code::InvalidArgument)
}
