//! The five services, wired together inside this process.

use std::num::NonZeroU32;

use regatta_launcher::Launcher;
use regatta_ledger::Ledger;
use regatta_parent_host::ParentHost;
use regatta_proto::dispatch_service_server::DispatchServiceServer;
use regatta_proto::ledger_service_server::LedgerServiceServer;
use regatta_proto::parent_host_service_server::ParentHostServiceServer;
use regatta_proto::scheduler_service_server::SchedulerServiceServer;
use regatta_proto::scoring_service_server::ScoringServiceServer;
use regatta_proto::worker_host_service_server::WorkerHostServiceServer;
use regatta_queue::Queue;
use regatta_runtime::Connection;
use regatta_scheduler::Scheduler;
use regatta_scoring::Scoring;
use regatta_worker_host::{Settings, WorkerHost};
use tonic::service::Routes;

use crate::config::Config;
use crate::error::Result;
use crate::home::Home;

/// Not the machine's name, which a laptop changes with its network.
const HOST_NAME: &str = "local";
/// Agents mostly wait for their model, so even a small machine runs several.
const MIN_CAPACITY: u32 = 8;
const MAX_CAPACITY: u32 = 256;

pub struct Services {
    pub routes: Routes,
    pub scheduler: Scheduler,
    pub worker_host: WorkerHost,
}

impl Services {
    pub async fn start(home: &Home, config: &Config) -> Result<Self> {
        let (queue, folder) = (Queue::default(), home.path());
        let routes =
            Routes::new(LedgerServiceServer::new(Ledger::open(&folder.join("ledger")).await?))
                .add_service(ParentHostServiceServer::new(ParentHost::default()))
                .add_service(ScoringServiceServer::new(Scoring));

        let leaves = Connection::in_process(routes.clone());
        let peers = regatta_scheduler::Peers {
            ledger: leaves.clone(),
            parent_host: leaves.clone(),
            scoring: leaves.clone(),
            queue: queue.clone(),
        };
        let scheduler = Scheduler::open(&folder.join("scheduler"), peers).await?;
        let routes = routes
            .add_service(SchedulerServiceServer::new(scheduler.clone()))
            .add_service(DispatchServiceServer::new(scheduler.clone()));

        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let settings = Settings {
            name: HOST_NAME.to_owned(),
            folder: folder.join("host"),
            capacity: config
                .capacity
                .map_or(MIN_CAPACITY.max(2 * cores), NonZeroU32::get)
                .min(MAX_CAPACITY),
            environment: std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
                .collect(),
            confined: config.confine.unwrap_or(true) && regatta_launcher::can_confine(),
            launcher: Launcher::current()?,
        };
        let peers = regatta_worker_host::Peers {
            scheduler: Connection::in_process(routes.clone()),
            ledger: leaves.clone(),
            parent_host: leaves,
            queue,
        };
        let worker_host = WorkerHost::start(settings, peers).await?;
        Ok(Self {
            routes: routes.add_service(WorkerHostServiceServer::new(worker_host.clone())),
            scheduler,
            worker_host,
        })
    }
}
