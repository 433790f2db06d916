//! The five services, wired together inside this process.

use regatta_launcher::Launcher;
use regatta_ledger::{BlobStore, Ledger};
use regatta_parent_host::ParentHost;
use regatta_proto::dispatch_service_server::DispatchServiceServer;
use regatta_proto::ledger_service_server::LedgerServiceServer;
use regatta_proto::parent_host_service_server::ParentHostServiceServer;
use regatta_proto::scheduler_service_server::SchedulerServiceServer;
use regatta_proto::scoring_service_server::ScoringServiceServer;
use regatta_proto::token_service_server::TokenServiceServer;
use regatta_proto::worker_host_service_server::WorkerHostServiceServer;
use regatta_queue::Queue;
use regatta_runtime::Connection;
use regatta_scheduler::{Mode, Periods, Rules, Scheduler};
use regatta_scoring::Scoring;
use regatta_store::Location;
use regatta_worker_host::{Governance, Limits, Panes, Serves, Settings, StartError, WorkerHost};
use tonic::service::Routes;

use crate::channels;
use crate::serving::StorageArgs;
use regatta_client::config::{Config, Governor, Holder, List, amount, user_config_path};
use regatta_client::error::{Error, Result};
use regatta_client::home::Home;

/// Not the machine's name, which a laptop changes with its network.
const HOST_NAME: &str = "local";
const MAX_CAPACITY: u32 = 256;

pub struct Services {
    pub routes: Routes,
    pub scheduler: Scheduler,
    pub worker_host: WorkerHost,
}

impl Services {
    /// Starts them on SQLite in the home, unless `storage` names a cluster's stores.
    pub async fn start(
        home: &Home,
        config: Config,
        storage: &StorageArgs,
        panes: Option<Panes>,
    ) -> Result<Self> {
        let folder = home.path();
        let (mode, queue, events, hosts) = if storage.is_shared() {
            (storage.scheduler_mode()?, storage.queue()?, storage.database()?, storage.database()?)
        } else {
            (
                Mode::Local(folder.join("scheduler")),
                Queue::in_memory(),
                Location::File(folder.join("ledger/ledger.db")),
                Location::Memory,
            )
        };
        let blobs =
            storage.blobs()?.map_or_else(|| BlobStore::folder(folder.join("ledger/blobs")), Ok)?;
        let routes = Routes::new(LedgerServiceServer::new(
            Ledger::open(&events, blobs).await.map_err(store_error)?,
        ))
        .add_service(ParentHostServiceServer::new(
            ParentHost::open(&hosts).await.map_err(store_error)?,
        ))
        .add_service(ScoringServiceServer::new(Scoring));

        let leaves = Connection::in_process(routes.clone());
        let peers = regatta_scheduler::Peers {
            ledger: leaves.clone(),
            parent_host: leaves.clone(),
            scoring: leaves,
            queue,
        };
        let scheduler =
            Scheduler::open(mode, peers, rules(&config, Some(home))?).await.map_err(store_error)?;
        let routes = with_scheduler(routes, &scheduler);

        let settings = Settings { panes, ..own_host_settings(home, config)? };
        let worker_host = WorkerHost::start(settings, Connection::in_process(routes.clone()))
            .await
            .map_err(host_error)?;
        Ok(Self {
            routes: routes.add_service(WorkerHostServiceServer::new(worker_host.clone())),
            scheduler,
            worker_host,
        })
    }
}

pub fn rules(config: &Config, home: Option<&Home>) -> Result<Rules> {
    let periods = |own: Holder| Periods {
        day: amount(
            own.daily_budget.or(config.daily_budget),
            own.daily_tokens.or(config.daily_tokens),
        ),
        month: amount(
            own.monthly_budget.or(config.monthly_budget),
            own.monthly_tokens.or(config.monthly_tokens),
        ),
    };
    let holders = config.holders.iter().flatten();
    Ok(Rules {
        prices: regatta_money::extended(&config.prices.clone().unwrap_or_default()),
        requires_budget: config.require_budget == Some(true),
        periods: periods(Holder::default()),
        holders: holders.map(|(name, own)| (name.clone(), periods(*own))).collect(),
        approve_above: config.approve_above.map(|dollars| dollars.0),
        grants: config.grants.iter().flatten().cloned().map(Into::into).collect(),
        channels: channels::of(config, home)?,
        remind_after: config.remind_after.map_or(Rules::REMIND_AFTER, |timeout| timeout.0),
    })
}

/// Adds the three gRPC services that a scheduler is.
pub fn with_scheduler(routes: Routes, scheduler: &Scheduler) -> Routes {
    routes
        .add_service(SchedulerServiceServer::new(scheduler.clone()))
        .add_service(DispatchServiceServer::new(scheduler.clone()))
        .add_service(TokenServiceServer::new(scheduler.clone()))
}

/// Those of the host that works for the user of this machine.
pub fn own_host_settings(home: &Home, config: Config) -> Result<Settings> {
    host_settings(home, config, HOST_NAME.to_owned(), Serves::Owner)
}

pub fn host_settings(
    home: &Home,
    config: Config,
    name: String,
    serves: Serves,
) -> Result<Settings> {
    let governance = Governance {
        mode: match config.governor {
            Some(Governor::Safe) => regatta_worker_host::Mode::Safe,
            Some(Governor::Extreme) => regatta_worker_host::Mode::Extreme,
            Some(Governor::Balanced) | None => regatta_worker_host::Mode::Balanced,
        },
        cap: config.capacity.map(|cap| cap.get().min(MAX_CAPACITY)),
        providers: config.provider_limits.clone().map(|limits| limits.0).unwrap_or_default(),
    };
    Ok(Settings {
        name,
        folder: home.path().join("host"),
        governance,
        environment: regatta_client::home::environment(),
        limits: limits(&config),
        confined: config.confine.unwrap_or(true) && regatta_launcher::sandbox::is_available(),
        copy_on_write: config.copy_on_write.unwrap_or(true),
        private: [home.path().to_owned()]
            .into_iter()
            .chain(user_config_path().map(|config| config.with_file_name("")))
            .collect(),
        project_database: config.project_database,
        labels: List::words(config.labels),
        serves,
        launcher: Launcher::current()?,
        panes: None,
    })
}

pub fn limits(config: &Config) -> Limits {
    let usual = Limits::default();
    Limits {
        disk_quota: config.disk_quota.map_or(usual.disk_quota, |size| size.0),
        retention: config.retention.map_or(usual.retention, |period| period.0),
        cooldown: config.cooldown.map_or(usual.cooldown, |period| period.0),
    }
}

pub fn store_error(error: regatta_store::Error) -> Error {
    Error::failed(error)
        .with_hint("check the space and permissions of REGATTA_HOME, or a cluster's --database-url")
}

pub fn host_error(error: StartError) -> Error {
    match error {
        StartError::Join(status) => status.into(),
        StartError::Store(error) => store_error(error),
        error => Error::failed(error),
    }
}
