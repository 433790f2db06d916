//! What a cluster needs that no call sets off: placing jobs that waited for room, taking jobs
//! from hosts that are silent or busy, refilling the queue, and finishing a dead replica's effects.
//!
//! Every replica sweeps. There is no leader, because each step names the generation that it saw,
//! and so of two replicas that take the same step, one changes nothing.

use std::time::Duration;

use regatta_proto::{Fit, JobState, RankedHost, time};
use regatta_runtime::{metrics, trace};
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use crate::Scheduler;
use crate::error::Error;
use crate::store::{Extras, LiveJob};
use regatta_engine::mission;
use regatta_engine::task::{Enqueue, Input};

/// How often waiting jobs are tried, unless a step of this replica's asks for it sooner.
const PLACE_EVERY: Duration = Duration::from_millis(100);
const SWEEP_EVERY: Duration = Duration::from_millis(250);
/// The metrics of jobs are never older than this.
const COUNT_WITHIN: Duration = Duration::from_secs(10);
/// How long a job waits for the host that has its worktree, while another host has room.
const PATIENCE: Duration = Duration::from_millis(300);
/// A job that has not been claimed this long after it was offered may have been lost by the queue.
const OFFER_AGAIN: Duration = Duration::from_secs(3);

impl Scheduler {
    /// Runs for as long as the process does.
    pub(crate) async fn sweep(self, claim_timeout: Duration) {
        let (mut awake_since, mut swept, mut outboxes) =
            (Instant::now(), Instant::now(), Vec::new());
        let mut count_at = swept;
        loop {
            let _ = timeout(PLACE_EVERY, self.drivers.waiting_job.notified()).await;
            let round = async {
                self.place_waiting().await?;
                if swept.elapsed() < SWEEP_EVERY {
                    return Ok(());
                }
                // While this replica was down, cut off or suspended, hosts may not have been able to renew.
                if swept.elapsed() > claim_timeout / 2 {
                    awake_since = Instant::now();
                }
                if awake_since.elapsed() > claim_timeout {
                    self.void_silent(claim_timeout).await?;
                }
                swept = Instant::now();
                outboxes = self.adopt_stalled(&outboxes).await?;
                self.tend_queued().await?;
                for mission_id in self.store.waiting_graphs().await? {
                    self.command(
                        &mission_id,
                        mission::Input::Review(Vec::new()),
                        Extras::default(),
                    )
                    .await?;
                }
                if swept >= count_at {
                    count_at = self.count_jobs().await?;
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = round.await {
                tracing::warn!(%error, "a sweep failed");
                tokio::time::sleep(SWEEP_EVERY * 2).await;
            }
        }
    }

    /// Returns when to do so again. Counting reads every waiting job, so it gets a hundredth of the time.
    async fn count_jobs(&self) -> Result<Instant, Error> {
        let began = Instant::now();
        for (state, name) in [
            (JobState::Pending, "pending"),
            (JobState::Queued, "queued"),
            (JobState::Running, "running"),
        ] {
            metrics::set_jobs(name, self.store.count_jobs(state).await?);
        }
        Ok(began + (began.elapsed() * 100).min(COUNT_WITHIN))
    }

    async fn void_silent(&self, claim_timeout: Duration) -> Result<(), Error> {
        for job in self.store.jobs_in(JobState::Running, claim_timeout).await? {
            tracing::warn!(
                job = job.place.ticket.job_id,
                host = job.host,
                "a host has gone silent"
            );
            self.take_back(&job, JobState::Running, "silent").await?;
        }
        Ok(())
    }

    async fn tend_queued(&self) -> Result<(), Error> {
        let mut to_offer = Vec::new();
        let is_parked = |job: &LiveJob| {
            job.place
                .ticket
                .not_before
                .is_some_and(|reset| time::to_micros(reset) > time::now_micros())
        };
        let queued = self.store.jobs_in(JobState::Queued, Duration::ZERO).await?.into_iter();
        for job in queued.filter(|job| job.age > PATIENCE && !is_parked(job)) {
            match reason_to_move(&job, &self.rank(&job.place, &job.host, false).await?) {
                Some(cause) => {
                    self.take_back(&job, JobState::Queued, cause).await?;
                    // At once, so that the next job's ranking counts this one.
                    self.place_waiting().await?;
                }
                None if job.silence > OFFER_AGAIN => to_offer.push(job),
                None => {}
            }
        }
        for LiveJob { place, host, .. } in to_offer {
            let journal = self.store.journal(&place.ticket.mission_id).await?;
            // While events are still on their way to the ledger, so is the job's first offer.
            if journal.head.sequence == journal.events {
                let span =
                    trace::continuing(&journal.traceparent, tracing::info_span!("offer again"));
                self.store.touch(&place.ticket.job_id).await?;
                self.offer(Enqueue { ticket: place.ticket, host }).instrument(span).await?;
            }
        }
        Ok(())
    }

    async fn take_back(&self, job: &LiveJob, state: JobState, cause: &str) -> Result<(), Error> {
        metrics::count_taken_back(cause);
        let ticket = &job.place.ticket;
        self.apply(
            &ticket.mission_id,
            &ticket.task_id,
            Input::TakeBack { ticket: ticket.clone(), state },
        )
        .await
        .map(drop)
    }

    /// Drives the missions whose outbox has not moved since the last sweep.
    async fn adopt_stalled(&self, before: &[(String, i64)]) -> Result<Vec<(String, i64)>, Error> {
        let now = self.store.outboxes().await?;
        now.iter()
            .filter(|outbox| before.contains(outbox))
            .for_each(|(mission_id, _)| self.drive(mission_id, None));
        Ok(now)
    }
}

fn reason_to_move(job: &LiveJob, ranking: &[RankedHost]) -> Option<&'static str> {
    let others_have_room =
        ranking.iter().any(|host| host.name != job.host && host.fit() == Fit::Now);
    match ranking.iter().find(|host| host.name == job.host).map(RankedHost::fit) {
        Some(Fit::Later)
            if others_have_room && !job.place.ticket.light && job.host != job.place.prefer =>
        {
            Some("busy")
        }
        Some(Fit::Now | Fit::Later) => None,
        // A draining host still runs what takes no slot, such as its own cleanup.
        Some(Fit::Closed) if job.place.ticket.light && job.age < OFFER_AGAIN => None,
        _ => Some("gone"),
    }
}
