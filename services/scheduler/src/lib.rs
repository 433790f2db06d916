//! The scheduler: Regatta's public API, and the decisions about what runs next.
//!
//! It never runs a process or touches git. Every change goes the same way: load a task, call the
//! pure [`core::step`], and store the new state and its effects in one transaction. A mission's
//! driver then carries the effects out, at least once each.

mod admission;
mod api;
mod approaches;
mod attendance;
mod core;
mod driver;
mod error;
mod store;

use std::path::Path;
use std::sync::Arc;

use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scoring_service_client::ScoringServiceClient;
use regatta_proto::time;
use regatta_queue::Queue;
use regatta_runtime::Connection;

pub use admission::{MAX_ATTEMPTS, MAX_PROMPT_BYTES};
use attendance::Attendance;
use error::Error;
use store::{Record, Store};

/// The services that the scheduler calls.
pub struct Peers {
    /// Where events go.
    pub ledger: Connection,
    /// Who ranks hosts.
    pub parent_host: Connection,
    /// Who ranks candidates.
    pub scoring: Connection,
    /// What carries tickets to hosts.
    pub queue: Queue,
}

/// The scheduler and dispatch services.
#[derive(Clone)]
pub struct Scheduler {
    store: Store,
    attendance: Arc<Attendance>,
    ledger: LedgerServiceClient<Connection>,
    parent_host: ParentHostServiceClient<Connection>,
    scoring: ScoringServiceClient<Connection>,
    queue: Queue,
}

impl Scheduler {
    /// Opens the scheduler that is kept in `folder`. It runs no mission until a call asks it to.
    pub async fn open(folder: &Path, peers: Peers) -> Result<Self, regatta_store::Error> {
        Ok(Self {
            store: Store::open(&folder.join("scheduler.db")).await?,
            attendance: Arc::new(Attendance::new(folder.join("locks"))?),
            // An entry holds its event twice, and an event may hold the longest prompt.
            ledger: LedgerServiceClient::new(peers.ledger)
                .max_decoding_message_size(16 * MAX_PROMPT_BYTES),
            parent_host: ParentHostServiceClient::new(peers.parent_host),
            scoring: ScoringServiceClient::new(peers.scoring),
            queue: peers.queue,
        })
    }

    /// Interrupts the missions that this process runs, and waits until their work is kept.
    pub async fn shut_down(&self) {
        for mission_id in self.attendance.driven() {
            let mut changes = self.attendance.subscribe(&mission_id);
            if let Err(error) = self.apply(&mission_id, core::Input::Interrupt).await {
                tracing::warn!(mission_id, %error, "failed to interrupt a mission");
                continue;
            }
            while self.attendance.is_driven(&mission_id) {
                changes.next().await;
            }
        }
    }

    /// Takes one step, and returns the record as it then stands.
    async fn apply(&self, mission_id: &str, input: core::Input) -> Result<Record, Error> {
        let (record, changed) =
            self.store.update(mission_id, |race| core::step(race, &input, time::now())).await?;
        if changed {
            self.attendance.announce(mission_id);
        }
        Ok(record)
    }
}
