//! The scheduler: Regatta's public API, and the storing and carrying out of what the engine decides.
//!
//! It never runs a process or touches git. Every change goes the same way: load the rows, call the
//! engine's pure step, and store what that changes, with its effects, in one transaction. A
//! mission's driver then carries the effects out, at least once each.

mod api;
mod driver;
mod drivers;
mod error;
mod notifier;
mod placing;
mod rules;
mod store;
mod sweeper;
mod terms;

use regatta_runtime::blobs::Blobs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regatta_engine::{mission, task};
use regatta_proto::ItemRow;
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scoring_service_client::ScoringServiceClient;
use regatta_queue::Queue;
use regatta_runtime::Connection;
use regatta_runtime::auth::Remembered;
use regatta_store::Location;

pub use api::Gatekeeper;
use drivers::Drivers;
use error::Error;
use notifier::Notifier;
use regatta_admission::MAX_PROMPT_BYTES;
pub use rules::{Channel, Periods, Rules};
use store::{Extras, Store, StoredTask};

/// On one machine no claim runs out, and this only sets how often a host's claims are compared with the stored ones.
const LOCAL_CLAIM_TIMEOUT: Duration = Duration::from_secs(6);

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
    drivers: Arc<Drivers>,
    notifier: Arc<Notifier>,
    ledger: LedgerServiceClient<Connection>,
    blobs: Blobs,
    parent_host: ParentHostServiceClient<Connection>,
    scoring: ScoringServiceClient<Connection>,
    queue: Queue,
    claim_timeout: Duration,
    bulletin: tokio::sync::watch::Sender<api::Bulletin>,
    known_hosts: Remembered,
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
            notifier: Arc::default(),
            drivers: Arc::new(Drivers::new(locks)?),
            blobs: Blobs::new(peers.ledger.clone()),
            // An entry holds its event twice, and an event may hold the longest prompt.
            ledger: LedgerServiceClient::new(peers.ledger)
                .max_decoding_message_size(16 * MAX_PROMPT_BYTES),
            parent_host: ParentHostServiceClient::new(peers.parent_host),
            scoring: ScoringServiceClient::new(peers.scoring),
            queue: peers.queue,
            claim_timeout: match mode {
                Mode::Cluster { claim_timeout, .. } => claim_timeout,
                Mode::Local(_) => LOCAL_CLAIM_TIMEOUT,
            },
            bulletin: Default::default(),
            known_hosts: Remembered::default(),
        };
        tokio::spawn(scheduler.clone().publish_bulletins());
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
        for mission_id in self.drivers.driven().into_iter().filter(|_| !self.drivers.is_shared()) {
            let mut changes = self.drivers.subscribe(&mission_id);
            if let Err(error) =
                self.command(&mission_id, mission::Input::Interrupt, Extras::default()).await
            {
                tracing::warn!(mission_id, %error, "failed to interrupt a mission");
                continue;
            }
            while self.drivers.is_driven_here(&mission_id) {
                changes.next().await;
            }
        }
    }

    /// Takes one step of a task, and returns its record as it then stands. A race's only task needs no id.
    async fn apply(
        &self,
        mission_id: &str,
        task_id: &str,
        input: task::Input,
    ) -> Result<StoredTask, Error> {
        self.apply_with(mission_id, task_id, input, Extras::default()).await
    }

    async fn apply_with(
        &self,
        mission_id: &str,
        task_id: &str,
        input: task::Input,
        extras: Extras<'_>,
    ) -> Result<StoredTask, Error> {
        let (record, has_effects) = self.store.update(mission_id, task_id, &input, extras).await?;
        self.changed(mission_id, has_effects);
        Ok(record)
    }

    /// Takes a step of a whole mission. A lane that asks for an item is given it.
    async fn command(
        &self,
        id: &str,
        input: mission::Input,
        extras: Extras<'_>,
    ) -> Result<ItemRow, Error> {
        if !self.store.is_graph(id).await? {
            self.store.journal(id).await?;
            return self
                .apply_with(id, "", input.for_race()?, extras)
                .await
                .map(|_| ItemRow::default());
        }
        let stepped = self.store.step_graph(id, &input, extras, &self.drivers).await?;
        if stepped.has_changed {
            self.changed(id, true);
            // In a cluster the sweeper reviews the graphs that wait.
            if stepped.is_blocked_by_landing && !self.drivers.is_shared() {
                self.review_after_grace(id);
            }
        }
        Ok(stepped.next_item)
    }

    /// Has a graph go on without its landing, if no client has carried that out in time.
    fn review_after_grace(&self, id: &str) {
        let (scheduler, id) = (self.clone(), id.to_owned());
        let wait = async move {
            tokio::time::sleep(mission::LANDING_GRACE + std::time::Duration::from_secs(1)).await;
            let graph = scheduler.store.graph(&id).await?;
            if graph.is_some_and(|graph| graph.is_blocked_by_landing()) {
                scheduler
                    .command(&id, mission::Input::Review(Vec::new()), Extras::default())
                    .await?;
                scheduler.drive(&id, None);
            }
            Ok::<_, Error>(())
        };
        tokio::spawn(async {
            wait.await
                .inspect_err(|error| tracing::warn!(%error, "a graph still waits for its client"))
        });
    }

    fn changed(&self, mission_id: &str, has_effects: bool) {
        self.drivers.announce(mission_id);
        if has_effects && self.drivers.is_shared() {
            self.drive(mission_id, None);
        }
    }
}
