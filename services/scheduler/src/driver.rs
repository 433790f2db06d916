//! A mission's driver: carries out its effects until nothing more can happen without a caller.

use std::collections::BTreeSet;
use std::time::Duration;

use prost::Message;
use regatta_proto::{
    AppendEventsRequest, Delivery, Event, Head, MissionState, PlanEvidenceRequest,
    RankAttemptsRequest, RankHostsRequest, RankedHost,
};
use regatta_runtime::{FileLock, paging, trace};
use tracing::Instrument;

use crate::Scheduler;
use crate::core::{Action, Effect, Enqueue, Input, Place};
use crate::error::Error;
use crate::graph::Order;

const BATCH: usize = 64;
/// The waits after failures in a row. After the last, the mission is left for `resume`.
const BACKOFF_MS: [u64; 5] = [50, 200, 500, 1000, 2000];

impl Scheduler {
    /// Sees to it that the mission is driven, by this process if no other does. `lock` is the
    /// mission's, if the caller has held it since the mission was made.
    pub(crate) fn drive(&self, mission_id: &str, mut lock: Option<FileLock>) {
        self.start_notifying();
        if !self.attendance.enlist(mission_id) {
            return;
        }
        let (scheduler, id) = (self.clone(), mission_id.to_owned());
        let driver = async move {
            loop {
                let shared = scheduler.attendance.is_shared();
                let outcome = if shared {
                    scheduler.empty_outbox(&id).await
                } else {
                    scheduler.attend(&id, lock.take()).await
                };
                // In a cluster a sweeper takes the mission up again, so its watchers need not hear of this.
                let error = outcome
                    .err()
                    .inspect(|error| tracing::warn!(mission = id, %error, "leaving the mission"))
                    .filter(|_| !shared);
                if scheduler.attendance.leave(&id, error.map(Into::into)) {
                    return;
                }
            }
        };
        tokio::spawn(driver);
    }

    /// Several replicas may do this at once: they append the same events, and the rest is idempotent.
    async fn empty_outbox(&self, id: &str) -> Result<(), Error> {
        while self.deliver(id).await? {}
        Ok(())
    }

    /// Sees an event that was added from outside into the ledger, before a command that has nothing else to wait for ends.
    pub(crate) async fn flush(&self, id: &str) -> Result<(), Error> {
        match self.attendance.try_lock(id)? {
            Some(_lock) if self.status(id).await? != MissionState::Running => {
                self.empty_outbox(id).await
            }
            _ => {
                self.changed(id, true);
                Ok(())
            }
        }
    }

    async fn status(&self, id: &str) -> Result<MissionState, Error> {
        Ok(match self.store.graph(id).await? {
            Some(graph) => graph.state.status(),
            None => self.store.load(id, "").await?.race().status().0,
        })
    }

    /// Whether a mission is over or waiting for a caller, with nothing left to carry out.
    pub(crate) async fn is_at_rest(&self, id: &str) -> Result<bool, Error> {
        // In this order: the step that ends a mission also posts effects.
        Ok(self.status(id).await? != MissionState::Running
            && self.store.outbox(id, 1).await?.is_empty())
    }

    async fn attend(&self, id: &str, mut lock: Option<FileLock>) -> Result<(), Error> {
        let mut changes = self.attendance.subscribe(id);
        let mut backoff = BACKOFF_MS.iter();
        while !self.is_at_rest(id).await? {
            if lock.is_none() {
                lock = self.attendance.try_lock(id)?;
                match lock {
                    Some(_) => self.command(id, Input::Recover, Order::Recover, None).await?,
                    None => changes.next().await,
                }
                continue;
            }
            match self.deliver(id).await {
                Ok(true) => backoff = BACKOFF_MS.iter(),
                Ok(false) => {
                    changes.next().await;
                    // Another command frees its leases without a word.
                    if self.store.graph(id).await?.is_some_and(|graph| graph.state.waits) {
                        self.order(id, Order::Review(Vec::new()), None).await?;
                    }
                }
                Err(error) => {
                    tracing::info!(%error, "an effect failed");
                    tokio::time::sleep(Duration::from_millis(*backoff.next().ok_or(error)?)).await;
                }
            }
        }
        Ok(())
    }

    /// Carries out the oldest effects, and says whether there were any.
    async fn deliver(&self, id: &str) -> Result<bool, Error> {
        let mut batch = self.store.outbox(id, BATCH).await?;
        paging::cut(&mut batch, BATCH, |(_, effect)| effect.encoded_len());
        let Some(last) = batch.last().map(|(position, _)| *position) else { return Ok(false) };
        let journal = self.store.journal(id).await?;
        let span =
            trace::continuing(&journal.traceparent, tracing::info_span!("carry out", mission = id));
        let head = self.carry_out(id, batch, journal.head).instrument(span).await?;
        self.store.acknowledge(id, last, &head).await?;
        self.attendance.announce(id);
        Ok(true)
    }

    /// The events go first, so that nothing runs unrecorded. Returns the chain's new head.
    async fn carry_out(
        &self,
        id: &str,
        batch: Vec<(i64, Effect)>,
        head: Head,
    ) -> Result<Head, Error> {
        let (mut events, mut placements, mut offers) = (Vec::new(), Vec::new(), Vec::new());
        let (mut consultations, mut reviews) = (BTreeSet::new(), Vec::new());
        for action in batch.into_iter().filter_map(|(_, effect)| effect.action) {
            match action {
                Action::Record(event) => events.push(*event),
                Action::Place(place) => placements.push(place),
                Action::Enqueue(offer) => offers.push(offer),
                Action::Consult(about) => drop(consultations.insert(about.task_id)),
                Action::Review(about) => reviews.push(about.task_id),
            }
        }
        let head = self.append(id, head, events).await?;
        for offer in offers {
            self.offer(offer).await?;
        }
        for placement in placements {
            match self.attendance.is_shared() {
                // The sweeper places a cluster's jobs, in their turn.
                true => self.attendance.waiting_job.notify_one(),
                false => self.place(placement, true).await?.map_err(Error::NoHost)?,
            }
        }
        for task_id in consultations {
            self.consult(id, &task_id).await?;
        }
        if !reviews.is_empty() {
            self.order(id, Order::Review(reviews), None).await?;
        }
        Ok(head)
    }

    async fn append(&self, id: &str, after: Head, mut events: Vec<Event>) -> Result<Head, Error> {
        // Another replica may have got further since the outbox was read.
        events.retain(|event| event.sequence > after.sequence);
        if events.is_empty() {
            return Ok(after);
        }
        let request = AppendEventsRequest { mission_id: id.to_owned(), after: Some(after), events };
        Ok(self.ledger.clone().append_events(request).await?.into_inner().head.unwrap_or_default())
    }

    pub(crate) async fn offer(&self, Enqueue { host, ticket }: Enqueue) -> Result<(), Error> {
        let delivery = Delivery {
            ticket: Some(ticket),
            receipt: String::new(),
            traceparent: trace::current(),
        };
        Ok(self.queue.push(&host, delivery).await?)
    }

    pub(crate) async fn rank(&self, job: &Place, place: bool) -> Result<Vec<RankedHost>, Error> {
        let request =
            RankHostsRequest { key: job.key.clone(), needs: Some(job.needs.clone()), place };
        Ok(self.parent_host.clone().rank_hosts(request).await?.into_inner().ranking)
    }

    /// Gives a job a host, or says why none will do. `may_queue` lets it wait at a saturated one.
    pub(crate) async fn place(
        &self,
        job: Place,
        may_queue: bool,
    ) -> Result<Result<(), String>, Error> {
        // A job that asks for a host does not go to the first in the ranking, which it must not count against.
        let ranking = self.rank(&job, job.prefer.is_empty()).await?;
        let Some((chosen, reassigned)) = job.choose(&ranking, may_queue) else {
            let reasons: Vec<String> =
                ranking.iter().map(|host| format!("{}: {}", host.name, host.reason)).collect();
            return Ok(Err(reasons.join("; ")));
        };
        let (ticket, host) = (job.ticket.clone(), chosen.name.clone());
        let placed = Input::Placed { ticket: job.ticket, host, ranking, reassigned };
        self.apply(&ticket.mission_id, &ticket.task_id, placed).await.map(|_| Ok(()))
    }

    async fn consult(&self, id: &str, task_id: &str) -> Result<(), Error> {
        let record = self.store.load(id, task_id).await?;
        if !record.race().wants_advice() {
            return Ok(());
        }
        let (revision, evidence) = (record.race().revision(), Some(record.race().evidence()));
        let mut scoring = self.scoring.clone();
        let plan = scoring
            .plan_evidence(PlanEvidenceRequest { evidence: evidence.clone() })
            .await?
            .into_inner();
        let verdict = match plan.settled {
            true => {
                Some(scoring.rank_attempts(RankAttemptsRequest { evidence }).await?.into_inner())
            }
            false => None,
        };
        self.apply(id, task_id, Input::Advice { revision, plan: Box::new(plan), verdict })
            .await
            .map(drop)
    }
}
