//! The claims that a host holds. One stream keeps them all, and on it the scheduler says which jobs to stop.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::{Stream, stream};
use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::{AgentReport, HoldClaimsRequest, RenewClaimRequest, Ticket};
use regatta_runtime::Connection;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;

const BEAT_EVERY: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);
const LEAST_BETWEEN_REPORTS: Duration = Duration::from_millis(200);

/// By a job's id and generation: what stops it.
type Held = BTreeMap<(String, u32), CancellationToken>;

/// One host's.
#[derive(Clone)]
pub struct Claims {
    host: String,
    dispatch: DispatchServiceClient<Connection>,
    held: watch::Sender<Held>,
    report_every: watch::Sender<Duration>,
}

/// Gives a claim up when it is dropped.
struct Release<'a>(&'a Claims, (String, u32));

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.held.send_modify(|held| drop(held.remove(&self.1)));
    }
}

impl Claims {
    /// From now on, has a stream to the scheduler whenever the host of this name holds a claim.
    pub fn start(host: String, server: Connection) -> Self {
        let dispatch = DispatchServiceClient::new(server);
        let claims =
            Self { host, dispatch, held: Default::default(), report_every: Default::default() };
        tokio::spawn(claims.clone().keep());
        claims
    }

    /// Holds a claim until the future is dropped. Meanwhile it passes the job's `reports` on, and
    /// cancels `stop` if the job is to stop.
    pub async fn hold(
        &self,
        ticket: &Ticket,
        mut reports: watch::Receiver<AgentReport>,
        stop: &CancellationToken,
    ) -> Infallible {
        let key = (ticket.job_id.clone(), ticket.generation);
        self.held.send_modify(|held| drop(held.insert(key.clone(), stop.clone())));
        let (_release, mut pace) = (Release(self, key), self.report_every.subscribe());
        sleep(LEAST_BETWEEN_REPORTS).await;
        while reports.changed().await.is_ok() {
            let progress = Some(reports.borrow_and_update().clone());
            let report =
                RenewClaimRequest { ticket: Some(ticket.clone()), progress, ..Default::default() };
            if self.dispatch.clone().renew_claim(report).await.is_err() {
                reports.mark_changed();
            }
            let sent = Instant::now();
            loop {
                let next = sent + pace.borrow_and_update().max(LEAST_BETWEEN_REPORTS);
                tokio::select! {
                    () = sleep_until(next) => break,
                    _ = pace.changed() => {}
                }
            }
        }
        std::future::pending().await
    }

    async fn keep(self) {
        let mut held = self.held.subscribe();
        while held.wait_for(|held| !held.is_empty()).await.is_ok() {
            // A failure in the scheduler is no reason to throw an agent's work away.
            if let Err(status) = self.keep_on_one_stream().await {
                tracing::debug!("failed to renew the claims: {}", status.message());
                sleep(RETRY).await;
            }
        }
    }

    async fn keep_on_one_stream(&self) -> Result<(), Status> {
        let mut stream = self.dispatch.clone().hold_claims(self.beats()).await?.into_inner();
        while let Some(orders) = stream.message().await? {
            for Ticket { job_id, generation, .. } in orders.stop {
                self.held.borrow().get(&(job_id, generation)).inspect(|stop| stop.cancel());
            }
            let every =
                orders.report_every.and_then(|every| every.try_into().ok()).unwrap_or_default();
            self.report_every.send_if_modified(|known| std::mem::replace(known, every) != every);
        }
        Ok(())
    }

    /// All that is held, whenever that changes and else every second. It ends after a second with nothing.
    fn beats(&self) -> impl Stream<Item = HoldClaimsRequest> + use<> {
        let mut held = self.held.subscribe();
        held.mark_changed();
        stream::unfold((self.host.clone(), held), |(host, mut held)| async move {
            let has_changed = timeout(BEAT_EVERY, held.changed()).await.is_ok();
            let ticket = |(job_id, generation): &(String, u32)| Ticket {
                job_id: job_id.clone(),
                generation: *generation,
                ..Ticket::default()
            };
            let tickets = Vec::from_iter(held.borrow_and_update().keys().map(ticket));
            let goes_on = has_changed || !tickets.is_empty();
            goes_on.then(|| (HoldClaimsRequest { host: host.clone(), tickets }, (host, held)))
        })
    }
}
