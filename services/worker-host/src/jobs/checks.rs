//! Running checks, on the base or on a candidate.

use regatta_launcher::Ending;
use regatta_proto::{CheckResult, Prepare, RunChecks, time};

use super::process::Finished;
use super::{Error, Run};
use crate::files;
use crate::mirror::Mirror;
use crate::pool::State;
use crate::worktree::{Builder, Worktree};

impl Run<'_> {
    pub(super) async fn prepare(&mut self, mirror: &Mirror, work: &Prepare) -> Result<(), Error> {
        let (worktree, _) = self.worktree(mirror).await?;
        let base = &self.job.base;
        if !work.probe_checks.is_empty() {
            self.set_up(&worktree, base, Builder::Checks).await?;
            self.probe(&worktree, &work.probe_checks).await?;
            self.result.checked_tree = mirror.git().tree(base).await?;
            self.note_litter(&worktree).await?;
        }
        self.set_up(&worktree, base, Builder::Agent).await?;
        self.mark(State::Ready).await
    }

    /// The checks share one job because a later one may need what an earlier one built.
    pub(super) async fn run_checks(
        &mut self,
        mirror: &Mirror,
        work: &RunChecks,
    ) -> Result<(), Error> {
        let commit = match &work.candidate {
            Some(candidate) => self.fetch(mirror, candidate).await.map(|()| &candidate.commit)?,
            None => &self.job.base,
        };
        self.result.checked_tree = mirror.git().tree(commit).await?;
        let (worktree, _) = self.worktree(mirror).await?;
        let files = self.set_up(&worktree, commit, Builder::Checks).await?;
        for (index, command) in work.checks.iter().enumerate() {
            if index > 0 {
                worktree.restore(&files).await?;
            }
            let finished = self
                .shell(&worktree, &log_name(index), command, time::to_std(self.job.check_timeout))
                .await?;
            self.result.checks.push(check_result(command, &finished));
        }
        if work.candidate.is_none() {
            self.note_litter(&worktree).await?;
        }
        Ok(())
    }

    async fn note_litter(&self, worktree: &Worktree<'_>) -> Result<(), Error> {
        let litter = worktree.litter().await?;
        if !litter.is_empty() {
            files::replace(&self.litter_file(), &litter)?;
        }
        Ok(())
    }
}

pub fn log_name(index: usize) -> String {
    format!("check-{}", index + 1)
}

pub fn check_result(command: &str, finished: &Finished) -> CheckResult {
    CheckResult {
        command: command.to_owned(),
        passed: finished.succeeded(),
        exit_code: if let Ending::Exited(code) = finished.exit.ending { Some(code) } else { None },
        timed_out: finished.exit.ending == Ending::TimedOut,
        duration: Some(finished.exit.duration.into()),
        last_line: finished.last_line(),
    }
}
