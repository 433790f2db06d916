//! The worker-host: runs jobs, each in a worktree from a pool, and reports what came of them.
//!
//! It never decides what happens next. Any job can be claimed again after a crash, and then picks
//! up what the last claim left: an agent that had finished is not run a second time.

mod capacity;
mod capture;
mod files;
mod gc;
mod intake;
mod jobs;
mod mirror;
mod pool;
mod sampler;
mod service;
mod surroundings;
mod worktree;

use std::path::PathBuf;
use std::sync::Arc;

use regatta_agents::Environment;
use regatta_launcher::Launcher;
use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_queue::Queue;
use regatta_runtime::Connection;
use regatta_runtime::blobs::Blobs;
use tokio_util::task::TaskTracker;

use capacity::Capacity;
use pool::Pool;

/// How a host is set up.
pub struct Settings {
    /// Its name among the hosts. Jobs are bound to it, so it must not change between runs.
    pub name: String,
    /// Where it keeps its mirrors, worktrees and jobs.
    pub folder: PathBuf,
    /// How many jobs run at once, among all processes that share the folder.
    pub capacity: u32,
    /// The variables from which each job's are chosen.
    pub environment: Environment,
    /// Whether to confine the writes of jobs. Only where the system can.
    pub confined: bool,
    /// What starts the jobs' processes.
    pub launcher: Launcher,
}

/// The services that a host calls.
pub struct Peers {
    /// Where it claims and finishes jobs.
    pub scheduler: Connection,
    /// Where its logs and candidates go.
    pub ledger: Connection,
    /// Where its samples go.
    pub parent_host: Connection,
    /// Where its tickets come from.
    pub queue: Queue,
}

/// The worker-host service.
#[derive(Clone)]
pub struct WorkerHost(Arc<Host>);

struct Host {
    settings: Settings,
    pool: Pool,
    capacity: Capacity,
    dispatch: DispatchServiceClient<Connection>,
    parent_host: ParentHostServiceClient<Connection>,
    blobs: Blobs,
    queue: Queue,
    running: TaskTracker,
}

impl WorkerHost {
    /// Opens the host, reports it to the parent-host, and starts taking jobs from its queue.
    pub async fn start(settings: Settings, peers: Peers) -> Result<Self, regatta_store::Error> {
        let host = Arc::new(Host {
            pool: Pool::open(&settings.folder.join("pool.db")).await?,
            capacity: Capacity::open(settings.folder.join("slots"), settings.capacity)?,
            dispatch: DispatchServiceClient::new(peers.scheduler),
            parent_host: ParentHostServiceClient::new(peers.parent_host),
            blobs: Blobs::new(peers.ledger),
            queue: peers.queue,
            running: TaskTracker::new(),
            settings,
        });
        fs_err::create_dir_all(host.mirrors_folder())?;
        fs_err::create_dir_all(host.jobs_folder())?;
        sampler::start(host.clone()).await;
        tokio::spawn(intake::take_jobs(host.clone()));
        Ok(Self(host))
    }

    /// Waits until the jobs that were claimed have finished and tidied up.
    pub async fn drain(&self) {
        self.0.running.close();
        self.0.running.wait().await;
    }
}

impl Host {
    fn mirrors_folder(&self) -> PathBuf {
        self.settings.folder.join("mirrors")
    }

    fn jobs_folder(&self) -> PathBuf {
        self.settings.folder.join("jobs")
    }
}
