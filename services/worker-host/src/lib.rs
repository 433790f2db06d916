//! The worker-host: runs jobs, each in a worktree from a pool, and reports what came of them.
//!
//! It never decides what happens next. Any job can be claimed again after a crash, and then picks
//! up what the last claim left: an agent that had finished is not run a second time.

mod claims;
mod cooldown;
mod disk;
mod files;
mod gc;
mod governor;
mod intake;
mod jobs;
mod live_log;
mod mirror;
mod pages;
mod panes;
mod pool;
mod queries;
mod sampler;
mod service;
mod surroundings;
pub mod trial;
mod worktree;

use regatta_launcher::sandbox;
use regatta_secrets::Secrets;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use regatta_agents::Environment;
use regatta_launcher::Launcher;
use regatta_proto::Access;
use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_runtime::Connection;
use regatta_runtime::blobs::Blobs;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use claims::Claims;
use governor::Governor;
pub use governor::{Governance, Mode};
pub use panes::{Multiplexer, Panes};
use pool::Pool;

/// How long a cluster's host holds on to a job's output while the ledger is out of reach.
const LEDGER_PATIENCE: Duration = Duration::from_secs(10 * 60);

/// How a host is set up.
pub struct Settings {
    /// Its name among the hosts. Jobs are bound to it, so it must not change between runs.
    pub name: String,
    /// Where it keeps its mirrors, worktrees and jobs.
    pub folder: PathBuf,
    /// How many jobs it runs at once.
    pub governance: Governance,
    /// The variables from which each job's are chosen.
    pub environment: Environment,
    /// Whether jobs run in a sandbox. Only where the system has one.
    pub confined: bool,
    /// Whether large worktrees are overlays on a shared checkout, or clones of it. Only where it can make them.
    pub copy_on_write: bool,
    /// What no job may read besides the usual credentials: all of Regatta's state and settings.
    pub private: Vec<PathBuf>,
    /// The URL of the PostgreSQL database that agents reach through `regatta sql`.
    pub project_database: Option<String>,
    /// What missions can ask for it by.
    pub labels: Vec<String>,
    /// Whom it works for.
    pub serves: Serves,
    /// What starts the jobs' processes.
    pub launcher: Launcher,
    /// What it holds itself to.
    pub limits: Limits,
    /// Where the user sees agents and types to them.
    pub panes: Option<Panes>,
}

/// What a host holds itself to.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes in its folder past which idle worktrees are deleted, least recently used first.
    pub disk_quota: u64,
    /// How long it keeps a worktree or a mirror that is not used.
    pub retention: Duration,
    /// How long jobs first keep away from a provider that is limiting them.
    pub cooldown: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            disk_quota: 20 << 30,
            retention: Duration::from_secs(14 * 24 * 3600),
            cooldown: Duration::from_secs(5),
        }
    }
}

/// Whom a host works for, and so how far it takes a mission's word.
pub enum Serves {
    /// The user of this machine, whose missions may name any path and variable.
    Owner,
    /// A cluster's callers, who get what the host offers and nothing else.
    Cluster(Box<Access>),
}

/// Why a host could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its manifest cannot be opened.
    #[error(transparent)]
    Store(#[from] regatta_store::Error),
    /// Its manifest cannot be written.
    #[error("the pool's manifest failed: {0}")]
    Pool(#[from] sqlx::Error),
    /// Its folder is out of reach.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The parent-host did not take it.
    #[error("{}", .0.message())]
    Join(#[from] tonic::Status),
}

/// The worker-host service.
#[derive(Clone)]
pub struct WorkerHost(Arc<Host>);

struct Host {
    settings: Settings,
    /// Those in its environment.
    secrets: Arc<Secrets>,
    /// By a running job's id: those, and the ones that it has been given besides.
    job_secrets: Mutex<HashMap<String, Arc<Secrets>>>,
    /// For a job whose mission names none.
    job_limits: sandbox::Limits,
    pool: Pool,
    knowledge: mirror::Knowledge,
    governor: Arc<Governor>,
    /// When it last held itself to its quota in the middle of a mission.
    tidied: Mutex<Instant>,
    claims: Claims,
    dispatch: DispatchServiceClient<Connection>,
    parent_host: ParentHostServiceClient<Connection>,
    blobs: Blobs,
    /// Cancelled once the host takes no more jobs.
    closing: CancellationToken,
    /// Cancelled to stop the jobs that are running.
    stopping: CancellationToken,
    running: TaskTracker,
}

impl WorkerHost {
    /// Opens the host, reports it to the parent-host, and starts taking jobs from its queue.
    /// `server` leads to the scheduler, the parent-host and the ledger.
    pub async fn start(settings: Settings, server: Connection) -> Result<Self, StartError> {
        let Self(host) = Self::open(settings, server).await?;
        sampler::start(host.clone()).await?;
        tokio::spawn(intake::take_jobs(host.clone()));
        Ok(Self(host))
    }

    /// Opens a host that takes no jobs, and only answers its own API.
    pub async fn open(settings: Settings, server: Connection) -> Result<Self, StartError> {
        let host = Arc::new(Host {
            secrets: surroundings::secrets(&settings).into(),
            job_secrets: Mutex::default(),
            job_limits: sandbox::Limits::default(),
            pool: Pool::open(&settings.folder.join("pool.db")).await?,
            governor: Governor::start(
                settings.governance.clone(),
                settings.folder.clone(),
                settings.launcher.clone(),
            )?,
            knowledge: mirror::Knowledge::default(),
            tidied: Instant::now().into(),
            claims: Claims::start(settings.name.clone(), server.clone()),
            dispatch: DispatchServiceClient::new(server.clone()),
            parent_host: ParentHostServiceClient::new(server.clone()),
            blobs: match settings.serves {
                Serves::Owner => Blobs::new(server.clone()),
                Serves::Cluster(_) => Blobs::new(server.clone()).with_patience(LEDGER_PATIENCE),
            },
            closing: CancellationToken::new(),
            stopping: CancellationToken::new(),
            running: TaskTracker::new(),
            settings,
        });
        fs_err::create_dir_all(host.mirrors_folder())?;
        fs_err::create_dir_all(host.jobs_folder())?;
        disk::reserve(&host.settings.folder);
        gc::start(&host.settings.folder);
        if let Serves::Cluster(_) = host.settings.serves {
            // Their missions have gone on elsewhere, and a job that does come back readies its worktree anew.
            host.pool.release_all().await?;
        }
        Ok(Self(host))
    }

    /// Takes no more jobs, and waits until those that were claimed have finished and tidied up.
    pub async fn drain(&self) {
        self.0.closing.cancel();
        self.0.running.close();
        self.0.running.wait().await;
    }

    /// Stops the jobs that are running. Their work is kept, and they go on at another host.
    pub fn stop_jobs(&self) {
        self.0.stopping.cancel();
    }

    /// Waits until the host is draining, which it does by itself when it is removed.
    pub async fn closing(&self) {
        self.0.closing.cancelled().await;
    }

    /// Tells the parent-host that this host is gone.
    pub async fn leave(&self) {
        sampler::leave(&self.0).await;
    }
}

impl Host {
    fn job_secrets(&self) -> MutexGuard<'_, HashMap<String, Arc<Secrets>>> {
        self.job_secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn mirrors_folder(&self) -> PathBuf {
        self.settings.folder.join("mirrors")
    }

    fn cooldowns_folder(&self) -> PathBuf {
        self.settings
            .folder
            .join("cooldowns")
            .join(surroundings::private::account(&self.settings.environment))
    }

    fn jobs_folder(&self) -> PathBuf {
        self.settings.folder.join("jobs")
    }
}
