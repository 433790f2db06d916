//! The scheduler: Regatta's public API, and the decisions about what runs next.
//!
//! It never runs a process or touches git. Every change goes the same way: load a task, call the
//! pure [`core::step`], and store the new state and its effects in one transaction. A mission's
//! driver then carries the effects out, at least once each. A [`graph`] adds the steps between
//! its tasks.

mod admission;
mod api;
mod approaches;
mod attendance;
mod core;
mod courier;
mod driver;
mod error;
mod graph;
mod placing;
mod rules;
mod source;
mod store;
mod sweeper;

use regatta_runtime::blobs::Blobs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regatta_proto::IncludedFiles;
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scoring_service_client::ScoringServiceClient;
use regatta_queue::Queue;
use regatta_runtime::Connection;
use regatta_store::Location;

pub use admission::{MAX_ATTEMPTS, MAX_PROMPT_BYTES, admit};
pub use api::Gatekeeper;
use attendance::Attendance;
use courier::Courier;
use error::Error;
pub use rules::{Channel, Periods, Rules};
pub use source::MAX_INCLUDED_BYTES;
use store::{Extras, Record, Store};

/// Where the scheduler keeps its state, and so how it shares it.
pub enum Mode {
    /// SQLite in this folder, shared by the commands of one machine, which all have the same host.
    Local(PathBuf),
    /// PostgreSQL, shared by any number of replicas.
    Cluster {
        /// The database's URL.
        database_url: String,
        /// How long a host may be silent before its jobs are given to others.
        claim_timeout: Duration,
    },
}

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
    courier: Arc<Courier>,
    ledger: LedgerServiceClient<Connection>,
    blobs: Blobs,
    parent_host: ParentHostServiceClient<Connection>,
    scoring: ScoringServiceClient<Connection>,
    queue: Queue,
}

impl Scheduler {
    /// Opens the scheduler. A local one runs no mission until a call asks it to; a cluster's
    /// replica takes its share of all of them at once.
    pub async fn open(
        mode: Mode,
        peers: Peers,
        rules: Rules,
    ) -> Result<Self, regatta_store::Error> {
        let (database, locks) = match &mode {
            Mode::Local(folder) => {
                (Location::File(folder.join("scheduler.db")), Some(folder.join("locks")))
            }
            Mode::Cluster { database_url, .. } => (Location::Postgres(database_url.clone()), None),
        };
        let scheduler = Self {
            store: Store::open(&database, rules).await?,
            courier: Arc::default(),
            attendance: Arc::new(Attendance::new(locks)?),
            blobs: Blobs::new(peers.ledger.clone()),
            // An entry holds its event twice, and an event may hold the longest prompt.
            ledger: LedgerServiceClient::new(peers.ledger)
                .max_decoding_message_size(16 * MAX_PROMPT_BYTES),
            parent_host: ParentHostServiceClient::new(peers.parent_host),
            scoring: ScoringServiceClient::new(peers.scoring),
            queue: peers.queue,
        };
        if let Mode::Cluster { claim_timeout, .. } = mode {
            tokio::spawn(scheduler.clone().sweep(claim_timeout));
            scheduler.start_notifying();
        }
        Ok(scheduler)
    }

    /// Whether it can do its work now.
    pub async fn is_ready(&self) -> bool {
        self.store.is_reachable().await
    }

    /// Interrupts the missions that this process runs, and waits until their work is kept.
    /// In a cluster they go on without it.
    pub async fn shut_down(&self) {
        for mission_id in
            self.attendance.driven().into_iter().filter(|_| !self.attendance.is_shared())
        {
            let mut changes = self.attendance.subscribe(&mission_id);
            if let Err(error) = self
                .command(&mission_id, core::Input::Interrupt, graph::Order::Interrupt, None)
                .await
            {
                tracing::warn!(mission_id, %error, "failed to interrupt a mission");
                continue;
            }
            while self.attendance.is_driven(&mission_id) {
                changes.next().await;
            }
        }
    }

    /// Takes one step of a task, and returns its record as it then stands. A race's only task needs no id.
    async fn apply(
        &self,
        mission_id: &str,
        task_id: &str,
        input: core::Input,
    ) -> Result<Record, Error> {
        self.apply_with(mission_id, task_id, input, Extras::default()).await
    }

    async fn apply_with(
        &self,
        mission_id: &str,
        task_id: &str,
        input: core::Input,
        extras: Extras<'_>,
    ) -> Result<Record, Error> {
        let (record, has_effects) = self.store.update(mission_id, task_id, &input, extras).await?;
        self.changed(mission_id, has_effects);
        Ok(record)
    }

    /// Takes a step of a whole mission: `input` if it is a race, and `order` if it is a graph.
    async fn command(
        &self,
        mission_id: &str,
        input: core::Input,
        order: graph::Order,
        files: Option<&IncludedFiles>,
    ) -> Result<(), Error> {
        match self.store.graph(mission_id).await? {
            Some(_) => self.order(mission_id, order, files).await,
            None => self
                .apply_with(mission_id, "", input, Extras { files, admission: None })
                .await
                .map(drop),
        }
    }

    fn changed(&self, mission_id: &str, has_effects: bool) {
        self.attendance.announce(mission_id);
        if has_effects && self.attendance.is_shared() {
            self.drive(mission_id, None);
        }
    }
}
