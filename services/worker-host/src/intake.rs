//! A ticket's way through the host: wait for its provider and a slot, claim, run, finish.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use regatta_proto::{
    AgentReport, ClaimJobRequest, Delivery, FinishJobRequest, ReadQueueRequest, Ticket, time,
};
use regatta_runtime::{Problem, trace};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::{Code, Status};
use tracing::Instrument;

use crate::Host;
use crate::cooldown::Turn;
use crate::jobs::Run;

const PAUSE: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

pub async fn take_jobs(host: Arc<Host>) {
    let (mut in_hand, mut served) = (HashSet::new(), JoinSet::new());
    let request = ReadQueueRequest { host: host.settings.name.clone() };
    let read = || async { host.dispatch.clone().read_queue(request.clone()).await };
    while let Some(reply) = host.closing.run_until_cancelled(insist("read the queue", read)).await {
        while let Some(done) = served.try_join_next() {
            if let Ok(key) = done {
                in_hand.remove(&key);
            }
        }
        let Some(reply) = reply else {
            tokio::time::sleep(MAX_BACKOFF).await;
            continue;
        };
        let mut deliveries = reply.into_inner().deliveries;
        deliveries.sort_by_key(|delivery| {
            Reverse(delivery.ticket.as_ref().map(|ticket| ticket.priority))
        });
        for delivery in deliveries {
            if let Some(query) = delivery.query {
                tokio::spawn(crate::queries::answer(host.clone(), query));
                continue;
            }
            // The queue repeats a ticket for as long as it waits here for a slot.
            let ticket = delivery.ticket.clone().unwrap_or_default();
            let key = (ticket.job_id.clone(), ticket.generation, ticket.light);
            if in_hand.insert(key.clone()) {
                let span = trace::continuing(
                    &delivery.traceparent,
                    tracing::info_span!("job", id = ticket.job_id),
                );
                let host = host.clone();
                let mut job = Box::pin(async move {
                    wait_and_serve(&host, ticket, delivery).instrument(span).await;
                    key
                });
                // Its first step, which joins the governor's line, is taken here so that they join in order.
                match job.as_mut().now_or_never() {
                    Some(key) => drop(in_hand.remove(&key)),
                    None => drop(served.spawn(job)),
                }
            }
        }
    }
    served.detach_all();
}

async fn wait_and_serve(host: &Host, ticket: Ticket, delivery: Delivery) {
    let acquire = || async { Ok(host.governor.acquire(&ticket).await.map_err(Problem::storage)?) };
    let admitted = async {
        let (folder, limits) = (host.cooldowns_folder(), host.settings.limits);
        // By the wall clock, since a timer stands still while a laptop sleeps.
        while ticket.not_before.is_some_and(|reset| !time::between(time::now(), reset).is_zero()) {
            tokio::time::sleep(PAUSE).await;
        }
        loop {
            let turn = Turn::wait(&folder, &ticket.provider, limits.cooldown).await;
            let slot = if ticket.light { None } else { insist("take a slot", acquire).await };
            if turn.still_holds() {
                return (turn, slot);
            }
        }
    };
    // What a closing host has not claimed, the scheduler gives to another.
    if let Some((turn, _slot)) = host.closing.run_until_cancelled(admitted).await {
        host.running.track_future(serve(host, ticket, turn, delivery.receipt)).await;
    }
}

async fn serve(host: &Host, ticket: Ticket, turn: Turn, receipt: String) {
    let claim =
        ClaimJobRequest { ticket: Some(ticket.clone()), host: host.settings.name.clone(), receipt };
    let Some(job) =
        insist("claim a job", || async { host.dispatch.clone().claim_job(claim.clone()).await })
            .await
    else {
        return;
    };
    let (job, stop) = (job.into_inner(), host.stopping.child_token());
    let (progress, reports) = watch::channel(AgentReport::default());
    let mut run = Run::new(host, &job, &ticket, &stop, progress, turn);
    let result = tokio::select! {
        result = run.execute() => result,
        never = host.claims.hold(&ticket, reports, &stop) => match never {},
    };

    let finish =
        FinishJobRequest { ticket: Some(ticket.clone()), result: Some(result), host: claim.host };
    let hand_in = || async { host.dispatch.clone().finish_job(finish.clone()).await };
    match insist("hand in a result", hand_in).await {
        Some(_) => run.discard(),
        None => run.abandon().await,
    }
}

/// Tries until the call succeeds or is refused for good, so that a full disk delays a job and
/// does not lose it.
pub async fn insist<T, F: Future<Output = Result<T, Status>>>(
    what: &str,
    call: impl Fn() -> F,
) -> Option<T> {
    let mut backoff = PAUSE;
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
