//! One stream for each host keeps its claims, and tells it which jobs to stop.
//!
//! What that costs the database grows with the hosts, and not with their jobs. A replica reads the
//! jobs to stop once for all its streams, and renews all of one host's claims in one statement.

use std::collections::HashSet;
use std::time::Duration;

use regatta_proto::{Caller, HoldClaimsRequest, HoldClaimsResponse, JobState, Ticket};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Result, Status, Streaming};

use crate::Scheduler;
use crate::error::Error;

const LOOK_EVERY: Duration = Duration::from_millis(200);
const COUNT_EVERY: Duration = Duration::from_secs(5);
const RENEWALS_PER_TIMEOUT: u32 = 6;
/// Each report of progress is a step of its task, so all running jobs together get only so many.
const REPORTS_PER_SECOND: u32 = 40;

pub type Orders = ReceiverStream<Result<HoldClaimsResponse>>;

/// A job's id and generation.
type Claim = (String, u32);

/// What a replica has last read for its streams.
#[derive(Default, PartialEq)]
pub struct Bulletin {
    stop: HashSet<Claim>,
    report_every: Duration,
}

fn claim_of(ticket: &Ticket) -> Claim {
    (ticket.job_id.clone(), ticket.generation)
}

impl Scheduler {
    /// Keeps the bulletin current while any host has a stream. Runs for as long as the process does.
    pub(crate) async fn publish_bulletins(self) {
        let (mut count_at, mut running) = (Instant::now(), 0);
        loop {
            sleep(LOOK_EVERY).await;
            if self.bulletin.is_closed() {
                continue;
            }
            let look = async {
                if Instant::now() >= count_at {
                    running = self.store.count_jobs(JobState::Running).await? as u32;
                    count_at = Instant::now() + COUNT_EVERY;
                }
                let stop = self.store.claims_to_stop().await?.iter().map(claim_of).collect();
                let report_every = Duration::from_secs(running.into()) / REPORTS_PER_SECOND;
                Ok::<_, Error>(Bulletin { stop, report_every })
            };
            match look.await {
                Ok(latest) if latest != *self.bulletin.borrow() => {
                    drop(self.bulletin.send_replace(latest))
                }
                Ok(_) => {}
                Err(error) => tracing::debug!(%error, "failed to look for jobs to stop"),
            }
        }
    }

    pub(super) async fn hold(
        &self,
        caller: Caller,
        mut beats: Streaming<HoldClaimsRequest>,
    ) -> Result<Orders> {
        let first = beats.message().await?.unwrap_or_default();
        self.require_host(&caller, &first.host).await?;
        let (scheduler, (sender, receiver)) = (self.clone(), mpsc::channel(1));
        tokio::spawn(async move {
            // The host then opens another, which checks its token again and may go to another replica.
            let serving =
                timeout(scheduler.claim_timeout, scheduler.serve_host(first, beats, &sender));
            if let Ok(Err(status)) = serving.await {
                let _ = sender.send(Err(status)).await;
            }
        });
        Ok(ReceiverStream::new(receiver))
    }

    async fn serve_host(
        &self,
        HoldClaimsRequest { host, mut tickets }: HoldClaimsRequest,
        mut beats: Streaming<HoldClaimsRequest>,
        sender: &mpsc::Sender<Result<HoldClaimsResponse>>,
    ) -> Result<()> {
        let mut bulletin: watch::Receiver<Bulletin> = self.bulletin.subscribe();
        let (mut renew_at, mut has_beaten) = (Instant::now(), true);
        let mut sent = HoldClaimsResponse::default();
        loop {
            let mut lost = HashSet::new();
            if has_beaten && Instant::now() >= renew_at {
                lost = self.renew(&host, &tickets).await?;
                renew_at = Instant::now() + self.claim_timeout / RENEWALS_PER_TIMEOUT;
            }
            let orders = {
                let Bulletin { stop, report_every } = &*bulletin.borrow_and_update();
                let is_to_stop = |ticket: &&Ticket| {
                    [stop, &lost].iter().any(|set| set.contains(&claim_of(ticket)))
                };
                let stop = tickets.iter().filter(is_to_stop).cloned().collect();
                HoldClaimsResponse { stop, report_every: Some((*report_every).into()) }
            };
            if orders != sent {
                sender.send(Ok(orders.clone())).await.map_err(|_| Status::cancelled(""))?;
                sent = orders;
            }
            has_beaten = tokio::select! {
                beat = beats.message() => {
                    let Some(beat) = beat? else { return Ok(()) };
                    tickets = beat.tickets;
                    true
                }
                _ = bulletin.changed() => false,
            };
        }
    }

    /// Renews those of a host's claims that still hold, and returns the others.
    async fn renew(&self, host: &str, tickets: &[Ticket]) -> Result<HashSet<Claim>, Error> {
        let stored =
            HashSet::<Claim>::from_iter(self.store.claims_of(host).await?.iter().map(claim_of));
        let (held, lost): (HashSet<_>, _) =
            tickets.iter().map(claim_of).partition(|claim| stored.contains(claim));
        if self.drivers.is_shared() && !held.is_empty() {
            self.store.renew(&Vec::from_iter(held.iter().map(|(id, _)| id.as_str()))).await?;
        }
        Ok(lost)
    }
}
