//! A mission's driver: carries out its effects until nothing more can happen without a caller.

use std::collections::BTreeSet;
use std::time::Duration;

use prost::Message;
use regatta_proto::{
    AppendEventsRequest, Delivery, Event, Head, MissionState, PlanEvidenceRequest,
    RankAttemptsRequest,
};
use regatta_runtime::{FileLock, paging, trace};
use tracing::Instrument;

use crate::Scheduler;
use crate::error::Error;
use crate::store::{Extras, Outbox};
use regatta_engine::mission;
use regatta_engine::task::{Action, Enqueue, Input, Place};

const BATCH: usize = 64;
/// The waits after failures in a row. After the last, the mission is left for `resume`.
const BACKOFF_MS: [u64; 5] = [50, 200, 500, 1000, 2000];

/// An outbox's effects by their kind.
#[derive(Default)]
struct Batch {
    /// The position of the last.
    last: i64,
    events: Vec<Event>,
    offers: Vec<Enqueue>,
    placements: Vec<Place>,
    consultations: BTreeSet<String>,
    reviews: Vec<String>,
}

impl Batch {
    /// Leaves out the placements and consultations up to the position `decided`.
    fn of(outbox: &Outbox, decided: i64) -> Self {
        let mut batch = Self::default();
        for (position, effect) in &outbox.effects {
            batch.last = *position;
            match effect.action.clone() {
                Some(Action::Place(_) | Action::Consult(_)) if *position <= decided => {}
                Some(Action::Record(event)) => batch.events.push(*event),
                Some(Action::Place(place)) => batch.placements.push(place),
                Some(Action::Enqueue(offer)) => batch.offers.push(offer),
                Some(Action::Consult(about)) => drop(batch.consultations.insert(about.task_id)),
                Some(Action::Review(about)) => batch.reviews.push(about.task_id),
                None => {}
            }
        }
        batch
    }
}

impl Scheduler {
    /// Sees to it that the mission is driven, by this process if no other does. `lock` is the
    /// mission's, if the caller has held it since the mission was made.
    pub(crate) fn drive(&self, mission_id: &str, mut lock: Option<FileLock>) {
        self.start_notifying();
        if !self.drivers.register(mission_id) {
            return;
        }
        let (scheduler, id) = (self.clone(), mission_id.to_owned());
        let driver = async move {
            loop {
                let shared = scheduler.drivers.is_shared();
                let outcome = if shared {
                    scheduler.empty_outbox(&id).await
                } else {
                    scheduler.drive_with_lock(&id, lock.take()).await
                };
                // In a cluster a sweeper takes the mission up again, so its watchers need not hear of this.
                let error = outcome
                    .err()
                    .inspect(|error| tracing::warn!(mission = id, %error, "leaving the mission"))
                    .filter(|_| !shared);
                if scheduler.drivers.leave(&id, error.map(Into::into)) {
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
        match self.drivers.try_lock(id)? {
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
            Some(graph) => graph.status().0,
            None => self.store.load(id, "").await?.facts().status().0,
        })
    }

    /// Whether a mission is over or waiting for a caller, with nothing left to carry out.
    pub(crate) async fn is_at_rest(&self, id: &str) -> Result<bool, Error> {
        // In this order: the step that ends a mission also posts effects.
        Ok(self.status(id).await? != MissionState::Running
            && self.store.outbox(id, 1).await?.is_none())
    }

    async fn drive_with_lock(&self, id: &str, mut lock: Option<FileLock>) -> Result<(), Error> {
        let mut changes = self.drivers.subscribe(id);
        while lock.is_none() {
            if self.is_at_rest(id).await? {
                return Ok(());
            }
            lock = self.drivers.try_lock(id)?;
            match lock {
                Some(_) => {
                    drop(self.command(id, mission::Input::Recover, Extras::default()).await?)
                }
                None => changes.next().await,
            }
        }
        let mut backoff = BACKOFF_MS.iter();
        loop {
            changes.catch_up();
            match self.deliver(id).await {
                Ok(true) => backoff = BACKOFF_MS.iter(),
                Ok(false) if self.is_at_rest(id).await? => return Ok(()),
                Ok(false) => {
                    changes.next().await;
                    // Another command frees its leases without a word.
                    if self.store.graph(id).await?.is_some_and(|graph| graph.state.waits) {
                        self.command(id, mission::Input::Review(Vec::new()), Extras::default())
                            .await?;
                    }
                }
                Err(error) => {
                    tracing::info!(%error, "an effect failed");
                    tokio::time::sleep(Duration::from_millis(*backoff.next().ok_or(error)?)).await;
                }
            }
        }
    }

    /// Carries out the oldest effects, and says whether there were any.
    async fn deliver(&self, id: &str) -> Result<bool, Error> {
        let Some(outbox) = self.oldest_effects(id).await? else { return Ok(false) };
        let span = tracing::info_span!("carry out", mission = id);
        let span = trace::continuing(&outbox.journal.traceparent, span);
        self.carry_out(id, outbox).instrument(span).await?;
        self.drivers.announce(id);
        Ok(true)
    }

    async fn oldest_effects(&self, id: &str) -> Result<Option<Outbox>, Error> {
        let mut outbox = self.store.outbox(id, BATCH).await?;
        if let Some(Outbox { effects, .. }) = &mut outbox {
            paging::cut(effects, BATCH, |(_, effect)| effect.encoded_len());
        }
        Ok(outbox)
    }

    /// No job is offered before the events that led to it are in the ledger. Placing and consulting
    /// run nothing, so they may go first, and what they add to the outbox shares the same append.
    async fn carry_out(&self, id: &str, mut outbox: Outbox) -> Result<(), Error> {
        let mut batch = Batch::of(&outbox, 0);
        let is_shared = self.drivers.is_shared();
        let adds_more =
            !batch.consultations.is_empty() || !(is_shared || batch.placements.is_empty());
        // If that fails it is tried again below, once the events are safe.
        if adds_more && batch.offers.is_empty() && self.decide_on(id, &batch).await.is_ok() {
            let Some(longer) = self.oldest_effects(id).await? else { return Ok(()) };
            (batch, outbox) = (Batch::of(&longer, batch.last), longer);
        }
        let head = self.append(id, outbox.journal.head, std::mem::take(&mut batch.events)).await?;
        for offer in std::mem::take(&mut batch.offers) {
            self.offer(offer).await?;
        }
        self.decide_on(id, &batch).await?;
        if !batch.reviews.is_empty() {
            self.command(id, mission::Input::Review(batch.reviews), Extras::default()).await?;
        }
        self.store.acknowledge(id, batch.last, &head).await
    }

    async fn decide_on(&self, id: &str, batch: &Batch) -> Result<(), Error> {
        for placement in &batch.placements {
            match self.drivers.is_shared() {
                // The sweeper places a cluster's jobs, in their turn.
                true => self.drivers.waiting_job.notify_one(),
                false => self.place(placement.clone(), true).await?.map_err(Error::NoHost)?,
            }
        }
        for task_id in &batch.consultations {
            self.consult(id, task_id).await?;
        }
        Ok(())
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
        let delivery =
            Delivery { ticket: Some(ticket), traceparent: trace::current(), ..Delivery::default() };
        Ok(self.queue.push(&host, delivery).await?)
    }

    async fn consult(&self, id: &str, task_id: &str) -> Result<(), Error> {
        let record = self.store.load(id, task_id).await?;
        if !record.facts().wants_advice() {
            return Ok(());
        }
        let (revision, evidence) = (record.facts().revision(), Some(record.facts().evidence()));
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
