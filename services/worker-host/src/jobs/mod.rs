//! Running one job. Each kind of work has its file; this one holds what they share.

mod agent;
mod ballot;
mod candidate;
mod checks;
mod cleanup;
mod commit;
mod conversation;
mod database;
mod deliver;
mod evidence;
mod examine;
mod filters;
mod hooks;
mod import;
mod index;
mod integrate;
mod items;
mod label;
pub(crate) mod login;
mod merge;
mod message;
mod metering;
pub mod on_request;
mod patch;
mod preview;
mod probe;
pub(crate) mod process;
mod question;
mod ready;
pub(crate) mod sandbox;
mod screenshots;
mod secrets;
mod session;
mod source;
mod structured;

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use regatta_proto::job::Work;
use regatta_proto::{AgentReport, Failure, FailureKind, Job, JobResult, Ticket};
use regatta_runtime::{FileLock, ids};
use regatta_secrets::Secrets;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::cooldown::Turn;
use crate::mirror::Mirror;
use crate::pool::State;
use crate::surroundings::ports::Ports;
use crate::surroundings::temporary;
use crate::worktree::Worktree;
use crate::{Host, disk, files};
pub use sandbox::Containment;

pub const AGENT_LOG: &str = "agent";
/// Long enough for the supervisor of an earlier claim to end its processes and write its record.
const PATIENCE: Duration = Duration::from_secs(4);

/// Why a job ended without doing its work.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it was told to stop")]
    Stopped,
    /// Through no fault of the host's.
    #[error("{}", .0.message)]
    Failed(Failure),
    #[error(transparent)]
    Git(regatta_git::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the pool's manifest failed: {0}")]
    Pool(#[from] sqlx::Error),
    #[error("{}", .0.message())]
    Ledger(#[from] tonic::Status),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<regatta_git::Error> for Error {
    fn from(error: regatta_git::Error) -> Self {
        match error {
            regatta_git::Error::Incomplete { cause, remedy } => {
                Failure::new(FailureKind::Source, cause).with_hint(remedy).into()
            }
            error => Self::Git(error),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed(failure) => failure,
            error => Self::new(FailureKind::Host, error.to_string()),
        }
    }
}

/// One claim of one job.
pub struct Run<'a> {
    host: &'a Host,
    job: &'a Job,
    ticket: &'a Ticket,
    stop: &'a CancellationToken,
    progress: watch::Sender<AgentReport>,
    turn: Turn,
    /// Taken when its first process starts.
    ports: Option<Ports>,
    /// Holds the job's logs and records, and outlives a crash.
    folder: PathBuf,
    /// Keeps a later claim out of the folder while this one lives.
    lock: Option<FileLock>,
    /// The host's, and those that this job has been given besides.
    secrets: Arc<Secrets>,
    /// Filled in as the job goes, so that a failure keeps the logs that led to it.
    result: JobResult,
    /// Whether a ledger will refer to its logs. Nothing would ever delete any others.
    keeps_logs: bool,
}

pub fn log_path(job_folder: &Path, name: &str) -> PathBuf {
    job_folder.join(format!("{name}.log"))
}

impl<'a> Run<'a> {
    pub fn new(
        host: &'a Host,
        job: &'a Job,
        ticket: &'a Ticket,
        stop: &'a CancellationToken,
        progress: watch::Sender<AgentReport>,
        turn: Turn,
    ) -> Self {
        if job.stop {
            stop.cancel();
        }
        let confined = Containment::of(host, job) != Containment::None;
        let result = JobResult { confined, ..JobResult::default() };
        Self {
            host,
            job,
            ticket,
            stop,
            progress,
            turn,
            ports: None,
            folder: host.jobs_folder().join(&ticket.job_id),
            lock: None,
            secrets: host.secrets.clone(),
            result,
            keeps_logs: true,
        }
    }

    pub async fn execute(&mut self) -> JobResult {
        self.host.job_secrets().insert(self.ticket.job_id.clone(), self.secrets.clone());
        // A job that never handed in a result would keep its mission waiting for ever.
        let panicked = |_| Err(std::io::Error::other("the job hit a fault in Regatta").into());
        match AssertUnwindSafe(self.work()).catch_unwind().await.unwrap_or_else(panicked) {
            Ok(()) => {}
            Err(Error::Stopped) => self.result.stopped = true,
            Err(error) => self.result.failure = Some(error.into()),
        }
        self.host.job_secrets().remove(&self.ticket.job_id);
        disk::blame_if_full(&self.host.settings.folder, &mut self.result);
        self.secrets.scrub(std::mem::take(&mut self.result))
    }

    /// The same claim, for a part of its work that has orders of its own.
    fn part<'p>(&self, job: &'p Job, ticket: &'p Ticket) -> Run<'p>
    where
        'a: 'p,
    {
        let progress = self.progress.clone();
        Run {
            folder: self.folder.clone(),
            secrets: self.secrets.clone(),
            ..Run::new(self.host, job, ticket, self.stop, progress, Turn::default())
        }
    }

    /// Removes what the job kept for a later claim.
    pub fn discard(self) {
        discard(self.host, &self.ticket.job_id);
    }

    /// Gives the worktree up after the result was refused: the job has gone on without this host.
    pub async fn abandon(self) {
        if let Err(error) = self.host.pool.release_one(&self.job.worktree_key).await {
            tracing::warn!(%error, "failed to release a worktree");
        }
    }

    /// Makes and takes the job's folders.
    async fn begin(&mut self) -> Result<(), Error> {
        if !ids::is_name(&self.ticket.job_id) {
            return Err(Failure::new(FailureKind::Host, "the job's id cannot name a folder").into());
        }
        fs_err::create_dir_all(&self.folder)?;
        self.lock = Some(FileLock::exclusive(&self.folder.join("lock")).await?);
        if self.ticket.generation > 1 {
            regatta_launcher::sweep(&self.ticket.job_id, PATIENCE).await;
        }
        Ok(temporary::make(&self.temporary_folder())?)
    }

    async fn work(&mut self) -> Result<(), Error> {
        self.begin().await?;
        let job = self.job;
        match &job.work {
            Some(Work::Cleanup(work)) => self.clean_up(work).await,
            Some(Work::RunAgent(work)) => self.run_agent(&self.mirror().await?, work).await,
            _ if job.stop => Err(Error::Stopped),
            Some(Work::Prepare(work)) => self.prepare(&self.mirror().await?, work).await,
            Some(Work::RunChecks(work)) => self.run_checks(&self.mirror().await?, work).await,
            Some(Work::ApplyPatch(work)) => self.apply_patch(&self.mirror().await?, work).await,
            Some(Work::ImportBranch(work)) => self.import_branch(&self.mirror().await?, work).await,
            Some(Work::Examine(work)) => self.examine(&self.mirror().await?, work).await,
            Some(Work::TakeScreenshots(work)) => {
                self.take_screenshots(&self.mirror().await?, work).await
            }
            Some(Work::Label(work)) => self.label(&self.mirror().await?, work).await,
            Some(Work::Vote(work)) => self.vote(&self.mirror().await?, work).await,
            Some(Work::Merge(work)) => self.merge(&self.mirror().await?, work).await,
            Some(Work::Integrate(work)) => self.integrate(&self.mirror().await?, work).await,
            Some(Work::Gather(work)) => self.gather(&self.mirror().await?, work).await,
            Some(Work::RunItems(work)) => self.run_items(work).await,
            Some(Work::Deliver(work)) => self.deliver(work).await,
            Some(Work::Land(work)) => self.land(&self.mirror().await?, work).await,
            None => {
                Err(Failure::new(FailureKind::Host, "the host does not know this kind of job")
                    .into())
            }
        }
    }

    /// The worktree that this job's key holds.
    async fn worktree<'m>(&self, mirror: &'m Mirror) -> Result<(Worktree<'m>, State), Error> {
        let acquire = || self.host.pool.acquire(&mirror.key, &self.job.worktree_key, self.ticket);
        loop {
            let number = acquire().await?.number;
            let worktree = Worktree::enter(mirror, number).await?;
            // Garbage collection may have ended the hold before the worktree was entered.
            let hold = acquire().await?;
            if hold.number == number {
                // Any other that cannot be mounted has no root, and so is made anew.
                if let (Err(error), State::Working) = (worktree.mount(), hold.state) {
                    return Err(error.into());
                }
                // A capture reads only the changes, so an agent's work is whole even on a damaged layer.
                let is_as_left = worktree.root().exists()
                    && (hold.state == State::Working || !worktree.has_damaged_layer().await);
                return Ok((worktree, if is_as_left { hold.state } else { State::Used }));
            }
        }
    }

    async fn mark(&self, state: State) -> Result<(), Error> {
        Ok(self.host.pool.mark(&self.job.worktree_key, state).await?)
    }

    fn temporary_folder(&self) -> PathBuf {
        temporary::folder_of(&self.folder)
    }

    /// The private home of its agent. It outlives a crash, as the job's folder does.
    fn agent_home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Says how the mission's optional setup failed on the base, if it did.
    fn failed_setup_file(&self) -> PathBuf {
        self.byproducts_file().with_extension("setup")
    }

    /// Holds patterns for what the mission's checks leave on the base, which is no agent's work.
    fn byproducts_file(&self) -> PathBuf {
        self.host.jobs_folder().join(format!("{}.byproducts", ids::sha256(&self.ticket.mission_id)))
    }
}

pub fn discard(host: &Host, job_id: &str) {
    for folder in
        [temporary::folder_of(&host.jobs_folder().join(job_id)), host.jobs_folder().join(job_id)]
    {
        if let Err(error) = files::remove(&folder) {
            tracing::info!(%error, "failed to remove a job's files");
        }
    }
}
