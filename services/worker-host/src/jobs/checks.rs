//! Readying a worktree, and running checks in one.

use regatta_launcher::Ending;
use regatta_proto::{CheckResult, Failure, FailureKind, Prepare, RunChecks, time};

use super::process::Finished;
use super::{Error, Run};
use crate::mirror::Mirror;
use crate::pool::State;
use crate::worktree::Worktree;

impl Run<'_> {
    pub(super) async fn prepare(&mut self, mirror: &Mirror, work: &Prepare) -> Result<(), Error> {
        let (worktree, _) = self.worktree(mirror).await?;
        let base = &self.job.base;
        self.set_up(&worktree, base).await?;
        if !work.probe_checks.is_empty() {
            self.probe(&worktree, &work.probe_checks).await?;
            self.result.checked_tree = mirror.git().tree(base).await?;
            worktree.restore(base).await?;
            worktree.clean().await?;
        }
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
        self.set_up(&worktree, commit).await?;
        for (index, command) in work.checks.iter().enumerate() {
            if index > 0 {
                worktree.restore(commit).await?;
            }
            let finished = self
                .shell(&worktree, &log_name(index), command, time::to_std(self.job.check_timeout))
                .await?;
            self.result.checks.push(check_result(command, &finished));
        }
        Ok(())
    }

    /// Leaves exactly `commit` in the worktree, and then what the setup makes of it.
    pub(super) async fn set_up(
        &mut self,
        worktree: &Worktree<'_>,
        commit: &str,
    ) -> Result<(), Error> {
        self.mark(State::Used).await?;
        worktree.reset(commit).await?;
        let setup = &self.job.setup;
        if setup.is_empty() {
            return Ok(());
        }
        let finished =
            self.shell(worktree, "setup", setup, time::to_std(self.job.check_timeout)).await?;
        if !finished.succeeded() {
            let hint = "the setup runs in a clean worktree and writes only there; `regatta logs` shows its output";
            return Err(Failure::new(
                FailureKind::Setup,
                format!("the setup {}", finished.describe()),
            )
            .with_hint(hint)
            .into());
        }
        Ok(worktree.note_setup().await?)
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
