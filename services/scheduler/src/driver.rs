//! A mission's driver: carries out its effects until nothing more can happen without a caller.

use std::time::Duration;

use prost::Message;
use regatta_proto::{
    AppendEventsRequest, Event, Fit, Head, MissionState, PlanEvidenceRequest, RankAttemptsRequest,
    RankHostsRequest,
};
use regatta_runtime::{FileLock, paging};
use tracing::Instrument;

use crate::Scheduler;
use crate::core::{Action, Enqueue, Input, Place};
use crate::error::Error;

const BATCH: usize = 64;
/// The waits after failures in a row. After the last, the mission is left for `resume`.
const BACKOFF_MS: [u64; 5] = [50, 200, 500, 1000, 2000];

impl Scheduler {
    /// Sees to it that the mission is driven, by this process if no other does. `lock` is the
    /// mission's, if the caller has held it since the mission was made.
    pub(crate) fn drive(&self, mission_id: &str, mut lock: Option<FileLock>) {
        if !self.attendance.enlist(mission_id) {
            return;
        }
        let (scheduler, id) = (self.clone(), mission_id.to_owned());
        let driver = async move {
            loop {
                let error = scheduler.attend(&id, lock.take()).await.err();
                let error = error.inspect(|error| tracing::warn!(%error, "leaving the mission"));
                if scheduler.attendance.leave(&id, error.map(Into::into)) {
                    return;
                }
            }
        };
        tokio::spawn(driver.instrument(tracing::info_span!("mission", id = mission_id)));
    }

    async fn attend(&self, id: &str, mut lock: Option<FileLock>) -> Result<(), Error> {
        let mut changes = self.attendance.subscribe(id);
        let mut backoff = BACKOFF_MS.iter();
        loop {
            // In this order: the step that ends a mission also posts effects.
            let running = self.store.load(id).await?.race().status().0 == MissionState::Running;
            let pending = !self.store.outbox(id, 1).await?.is_empty();
            if !running && !pending {
                return Ok(());
            }
            if lock.is_none() {
                lock = self.attendance.try_lock(id)?;
                if lock.is_some() {
                    self.apply(id, Input::Recover).await?;
                    continue;
                }
            }
            if lock.is_none() || !pending {
                changes.next().await;
                continue;
            }
            match self.deliver(id).await {
                Ok(()) => backoff = BACKOFF_MS.iter(),
                Err(error) => {
                    tracing::info!(%error, "an effect failed");
                    tokio::time::sleep(Duration::from_millis(*backoff.next().ok_or(error)?)).await;
                }
            }
        }
    }

    /// Carries out the oldest effects. The events go first, so that nothing runs unrecorded.
    async fn deliver(&self, id: &str) -> Result<(), Error> {
        let mut batch = self.store.outbox(id, BATCH).await?;
        paging::cut(&mut batch, BATCH, |(_, effect)| effect.encoded_len());
        let Some(last) = batch.last().map(|(position, _)| *position) else { return Ok(()) };

        let (mut events, mut placements, mut offers, mut consult) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for action in batch.into_iter().filter_map(|(_, effect)| effect.action) {
            match action {
                Action::Record(event) => events.push(*event),
                Action::Place(place) => placements.push(place),
                Action::Enqueue(offer) => offers.push(offer),
                Action::Consult(()) => consult = true,
            }
        }
        let head = self.append(id, events).await?;
        for Enqueue { host, ticket } in offers {
            self.queue.push(&host, ticket);
        }
        for placement in placements {
            self.place(id, placement).await?;
        }
        if consult {
            self.consult(id).await?;
        }
        self.store.acknowledge(id, last, &head).await?;
        self.attendance.announce(id);
        Ok(())
    }

    async fn append(&self, id: &str, events: Vec<Event>) -> Result<Head, Error> {
        let after = self.store.journal(id).await?.head;
        if events.is_empty() {
            return Ok(after);
        }
        let request = AppendEventsRequest { mission_id: id.to_owned(), after: Some(after), events };
        Ok(self.ledger.clone().append_events(request).await?.into_inner().head.unwrap_or_default())
    }

    async fn place(&self, id: &str, Place { ticket, key, needs }: Place) -> Result<(), Error> {
        let request = RankHostsRequest { key, needs: Some(needs) };
        let ranking = self.parent_host.clone().rank_hosts(request).await?.into_inner().ranking;
        // With every host busy, the job waits in the queue of one that will have room.
        let Some(chosen) = ranking.iter().find(|host| matches!(host.fit(), Fit::Now | Fit::Later))
        else {
            let reasons: Vec<String> =
                ranking.iter().map(|host| format!("{}: {}", host.name, host.reason)).collect();
            return Err(Error::NoHost(reasons.join("; ")));
        };
        self.apply(id, Input::Placed { ticket, host: chosen.name.clone(), ranking }).await.map(drop)
    }

    async fn consult(&self, id: &str) -> Result<(), Error> {
        let record = self.store.load(id).await?;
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
        self.apply(id, Input::Advice { revision, plan, verdict }).await.map(drop)
    }
}
