//! Tidying up after a task, and bringing idle worktrees up to what has been merged.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use regatta_proto::{Candidate, Cleanup, Ticket};
use regatta_runtime::FileLock;

use super::{Error, Run, discard};
use crate::worktree::Worktree;
use crate::{disk, files, gc};

/// How often a host looks to its quota while a graph goes on. A look reads every worktree's notes.
const TIDY_EVERY: Duration = Duration::from_secs(60);
/// How many idle worktrees follow while a graph goes on. The rest would be out of date again before they are used.
const FOLLOWERS: usize = 4;

impl Run<'_> {
    pub(super) async fn clean_up(&self, work: &Cleanup) -> Result<(), Error> {
        // A crash may have come between a job's result and its tidying up.
        let task = |job_id: &str| job_id.rsplit_once('-').map(|(task, _)| task.to_owned());
        for folder in files::children(&self.host.jobs_folder())
            .iter()
            .filter(|folder| **folder != self.folder)
        {
            let job_id = folder.file_name().unwrap_or_default().to_string_lossy();
            if task(&job_id) == task(&self.ticket.job_id)
                && !FileLock::is_held(&folder.join("lock")).unwrap_or(true)
            {
                discard(self.host, &job_id);
            }
        }
        // Nothing comes after this job to do the same for it.
        discard(self.host, &self.ticket.job_id);
        self.host.pool.release(self.ticket).await?;
        // Lanes that still read it keep others out by its lock.
        self.host
            .pool
            .release(&Ticket { task_id: super::items::SHARED.to_owned(), ..self.ticket.clone() })
            .await?;
        if let Some(candidate) = &work.follow
            && let Err(error) = self
                .follow(candidate, if work.mission_goes_on { FOLLOWERS } else { usize::MAX })
                .await
        {
            tracing::info!(%error, "idle worktrees were left as they are");
        }
        if !work.mission_goes_on {
            self.host.knowledge.forget(&self.ticket.mission_id);
            files::remove(&self.byproducts_file())?;
            files::remove(&self.failed_setup_file())?;
        } else if !self.is_time_to_tidy() {
            return Ok(());
        }
        // A full disk may have taken it.
        disk::reserve(&self.host.settings.folder);
        gc::keep_within_limits(self.host).await
    }

    fn is_time_to_tidy(&self) -> bool {
        let mut last = self.host.tidied.lock().unwrap_or_else(PoisonError::into_inner);
        let is_time = last.elapsed() > TIDY_EVERY;
        if is_time {
            *last = Instant::now();
        }
        is_time
    }

    async fn follow(&self, candidate: &Candidate, count: usize) -> Result<(), Error> {
        let (mirror, pool) = (self.mirror().await?, &self.host.pool);
        if !mirror.has_link(&candidate.commit) {
            self.fetch(&mirror, candidate).await?;
        }
        let files = mirror.flatten(&candidate.commit).await?;
        for number in pool.idle(&mirror.key).await?.into_iter().take(count) {
            // A job that takes it from now on waits for its lock, and then resets it.
            if let Some(worktree) = Worktree::try_enter(&mirror, number)?
                && pool.idle(&mirror.key).await?.contains(&number)
            {
                worktree.check_out(&files).await?;
            }
        }
        Ok(())
    }
}
