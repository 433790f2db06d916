//! Finding a host for a job, and in a cluster for the jobs that wait in line.

use std::time::Duration;

use futures_util::future::try_join_all;
use regatta_proto::{Fit, RankHostsRequest, RankedHost};
use regatta_runtime::trace;
use tracing::Instrument;

use crate::Scheduler;
use crate::error::Error;
use regatta_engine::task::{Input, Place};

/// How many hosts of each fit a ranking has. The ledger keeps it with each placement.
const SHORTLIST: u32 = 16;
const LINE_LENGTH: usize = 16;
/// How long a replica has to place a job before another tries.
const LEASE: Duration = Duration::from_millis(250);

impl Scheduler {
    /// The best hosts for a job, with the one that it asks for and `present`. If `place` is set,
    /// the job counts against the first.
    pub(crate) async fn rank(
        &self,
        job: &Place,
        present: &str,
        place: bool,
    ) -> Result<Vec<RankedHost>, Error> {
        let request = RankHostsRequest {
            key: job.key.clone(),
            needs: Some(job.needs.clone()),
            place,
            limit: SHORTLIST,
            also: vec![job.prefer.clone(), present.to_owned()],
            provider: String::new(),
        };
        Ok(self.parent_host.clone().rank_hosts(request).await?.into_inner().ranking)
    }

    /// Gives a job a host, or says why none will do. `may_queue` lets it wait at a saturated one.
    pub(crate) async fn place(
        &self,
        job: Place,
        may_queue: bool,
    ) -> Result<Result<(), String>, Error> {
        // A job that asks for a host does not go to the first in the ranking, which it must not count against.
        let ranking = self.rank(&job, "", job.prefer.is_empty()).await?;
        let Some((chosen, reassigned)) = job.choose(&ranking, may_queue) else {
            let reasons: Vec<String> =
                ranking.iter().map(|host| format!("{}: {}", host.name, host.reason)).collect();
            return Ok(Err(reasons.join("; ")));
        };
        let (ticket, host) = (job.ticket.clone(), chosen.name.clone());
        let placed = Input::Placed { ticket: job.ticket, host, ranking, reassigned };
        self.apply(&ticket.mission_id, &ticket.task_id, placed).await.map(|_| Ok(()))
    }

    pub(crate) async fn place_waiting(&self) -> Result<(), Error> {
        for mut line in self.store.lines(LINE_LENGTH).await? {
            let mut placed = 0;
            while let Some(first) = line.first() {
                // Asked outside the trace first, or a long wait would fill it with tries.
                let ranking = self.rank(first, "", false).await?;
                // As many at once as are sure to find room, so that none overtakes an older one.
                let room = ranking.iter().filter(|host| host.fit() == Fit::Now).count().max(1);
                let fits = |job: &&Place| job.choose(&ranking, false).is_some();
                let count = line.iter().take(room).take_while(fits).count();
                if count == 0 {
                    break;
                }
                let done = try_join_all(line.drain(..count).map(|job| self.place_in_turn(job)));
                placed += done.await?.into_iter().filter(|is_placed| *is_placed).count();
            }
            if placed == LINE_LENGTH {
                self.drivers.waiting_job.notify_one();
            }
        }
        Ok(())
    }

    async fn place_in_turn(&self, job: Place) -> Result<bool, Error> {
        // Two replicas that placed one job would each count it against a host, and one of those
        // would then stand idle until its next sample.
        if !self.store.begin_placing(&job.ticket.job_id, LEASE).await? {
            return Ok(false);
        }
        let traceparent = self.store.journal(&job.ticket.mission_id).await?.traceparent;
        let span = tracing::info_span!("place", job = job.ticket.job_id);
        Ok(self.place(job, false).instrument(trace::continuing(&traceparent, span)).await?.is_ok())
    }
}
