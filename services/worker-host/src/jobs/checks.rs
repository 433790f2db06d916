//! Running checks, on the base or on a candidate.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use prost::Message;
use regatta_launcher::Ending;
use regatta_proto::job::Work;
use regatta_proto::{
    AgentReport, CheckResult, Failure, Image, JobResult, Prepare, RunChecks, time,
};
use regatta_runtime::ids;
use tokio::sync::watch;

use super::process::{Finished, Patience};
use super::{Error, Run, log_path};
use crate::files;
use crate::mirror::Mirror;
use crate::pool::State;
use crate::worktree::{Builder, Worktree, Written};

const REPORT_EVERY: Duration = Duration::from_secs(3);

impl Run<'_> {
    pub(super) async fn prepare(&mut self, mirror: &Mirror, work: &Prepare) -> Result<(), Error> {
        let (worktree, _) = self.worktree(mirror).await?;
        let base = &self.job.base;
        self.result.checked_tree = mirror.tree(base).await?;
        if !work.probe_checks.is_empty() {
            self.set_up(&worktree, base, Builder::Checks).await?;
            match (self.probe(&worktree, &work.probe_checks).await, self.failed_setup()) {
                (Err(Error::Failed(failure)), Some(cause)) => {
                    let message = format!("{}; before that, {cause}", failure.message);
                    return Err(Failure { message, ..failure }.into());
                }
                (probed, _) => probed?,
            }
            self.note_byproducts(&worktree).await?;
            self.save_seed(&worktree).await;
            // Candidates are excused these failures and credited with mending them, so they must be real.
            if self.result.checks.iter().any(|check| !check.passed && check.tests.is_some()) {
                self.confirm_failures(&worktree, base).await?;
            }
            self.probe_commit(&worktree).await?;
        }
        self.set_up(&worktree, base, Builder::Agent).await?;
        self.mark(State::Ready).await
    }

    pub(super) async fn run_checks(
        &mut self,
        mirror: &Mirror,
        work: &RunChecks,
    ) -> Result<(), Error> {
        let commit = match &work.candidate {
            Some(candidate) => self.fetch(mirror, candidate).await.map(|()| &candidate.commit)?,
            None => &self.job.base,
        };
        self.result.checked_tree = mirror.tree(commit).await?;
        let remembered = self.place_of_result(mirror, &work.checks).await?;
        if let Some(earlier) = remembered.as_deref().and_then(|file| self.recall(file)) {
            self.result.checks = earlier
                .checks
                .into_iter()
                // The ledger may have let its pictures expire.
                .map(|check| CheckResult { reused: true, images: Vec::new(), ..check })
                .collect();
            return Ok(());
        }
        let (worktree, _) = self.worktree(mirror).await?;
        let promise = match work.candidate {
            None => Some(worktree.promise_seed().await?),
            Some(_) => None,
        };
        let progress = self.progress.clone();
        self.result.checks = tokio::select! {
            checked = self.check(&worktree, commit, &work.checks, "") => checked?,
            never = keep_reporting(progress), if work.candidate.is_none() => match never {},
        };
        if work.candidate.is_none() {
            self.note_byproducts(&worktree).await?;
            self.save_seed(&worktree).await;
        }
        drop(promise);
        self.confirm_failures(&worktree, commit).await?;
        if let Some(file) = remembered
            .filter(|_| self.result.checks.iter().all(|check| check.passed && !check.flaky))
        {
            files::replace(&file, &self.result.encode_to_vec())?;
        }
        Ok(())
    }

    /// Runs checks on `commit`. They share one job because a later one may need what an earlier one
    /// built. `suffix` ends the names of their logs.
    pub(super) async fn check(
        &mut self,
        worktree: &Worktree<'_>,
        commit: &str,
        checks: &[String],
        suffix: &str,
    ) -> Result<Vec<CheckResult>, Error> {
        let (files, mut results) =
            (self.set_up(worktree, commit, Builder::Checks).await?, Vec::new());
        for (index, command) in checks.iter().enumerate() {
            if index > 0 {
                worktree.restore(&files).await?;
            }
            let name = log_name(index) + suffix;
            results.push(self.run_check(worktree, &name, command, self.patience()).await?.0);
        }
        Ok(results)
    }

    /// Runs the checks again from a clean start, as far as the last one that failed. One that ran
    /// out of time gets no second try.
    pub(super) async fn confirm_failures(
        &mut self,
        worktree: &Worktree<'_>,
        commit: &str,
    ) -> Result<(), Error> {
        let first = &self.result.checks;
        let Some(last) = first
            .iter()
            .rposition(|check| !check.passed)
            .filter(|_| !first.iter().any(|check| check.timed_out))
        else {
            return Ok(());
        };
        let commands: Vec<String> =
            first[..=last].iter().map(|check| check.command.clone()).collect();
        let again = self.check(worktree, commit, &commands, "-again").await?;
        for (check, again) in self.result.checks.iter_mut().zip(again) {
            match check.passed {
                true => check.flaky = !again.passed,
                false => *check = std::mem::take(check).confirmed_by(again),
            }
        }
        Ok(())
    }

    pub(super) async fn run_check(
        &mut self,
        worktree: &Worktree<'_>,
        name: &str,
        command: &str,
        patience: Patience,
    ) -> Result<(CheckResult, Finished), Error> {
        // By the clock that dates files, which may be behind the system's.
        let mark = self.folder.join("started");
        fs_err::write(&mark, name)?;
        let started = fs_err::metadata(mark)?.modified()?;
        let finished = self.shell(worktree, name, command, patience).await?;
        let (places, log) =
            (worktree.report_places(self.temporary_folder()).await?, log_path(&self.folder, name));
        let read = move || {
            let (output, written) = (fs_err::read(log)?, Written::find(&places, started));
            let is_silent = written.junit.is_empty() && output.is_empty();
            let tests = (!is_silent).then(|| {
                regatta_inspect::reports::read(&written.junit, &String::from_utf8_lossy(&output))
            });
            Ok::<_, std::io::Error>((tests.flatten(), written.images))
        };
        let (tests, files) =
            tokio::task::spawn_blocking(read).await.map_err(std::io::Error::from)??;
        let mut images = Vec::new();
        // Only a candidate's own checks and the base's are shown to anyone.
        for file in files
            .iter()
            .filter(|_| matches!(self.job.work, Some(Work::RunChecks(_) | Work::Prepare(_))))
        {
            let path = file
                .strip_prefix(worktree.root())
                .or(file.strip_prefix(self.temporary_folder()))
                .unwrap_or(file);
            images.extend(
                self.host
                    .blobs
                    .upload(file)
                    .await
                    .ok()
                    .map(|blob| Image { path: path.display().to_string(), content: Some(blob) }),
            );
        }
        let result = CheckResult {
            command: command.to_owned(),
            passed: finished.succeeded(),
            exit_code: if let Ending::Exited(code) = finished.exit.ending {
                Some(code)
            } else {
                None
            },
            timed_out: matches!(finished.exit.ending, Ending::TimedOut | Ending::Silent(_)),
            duration: Some(finished.exit.duration.into()),
            last_line: finished.last_line(),
            last_lines: if finished.succeeded() { String::new() } else { finished.last_lines() },
            tests,
            images,
            ..CheckResult::default()
        };
        Ok((result, finished))
    }

    /// Where a pass of these checks on the checked tree is kept for later missions, if they may use it.
    async fn place_of_result(
        &self,
        mirror: &Mirror,
        checks: &[String],
    ) -> Result<Option<std::path::PathBuf>, Error> {
        if self.job.reuse_results.is_none() {
            return Ok(None);
        }
        let setup = self.setup_key(&self.included(&mirror.origin).await?);
        let folder = mirror.folder.join("results");
        fs_err::create_dir_all(&folder)?;
        Ok(Some(
            folder.join(ids::sha256(format!("{} {setup} {checks:?}", self.result.checked_tree))),
        ))
    }

    fn recall(&self, file: &std::path::Path) -> Option<JobResult> {
        let age =
            SystemTime::now().duration_since(fs_err::metadata(file).ok()?.modified().ok()?).ok()?;
        JobResult::decode(&*fs_err::read(file).ok()?)
            .ok()
            .filter(|_| age < time::to_std(self.job.reuse_results))
    }

    async fn note_byproducts(&self, worktree: &Worktree<'_>) -> Result<(), Error> {
        let byproducts = worktree.byproducts().await?;
        if !byproducts.is_empty() {
            files::replace(&self.byproducts_file(), &byproducts)?;
        }
        Ok(())
    }
}

/// The scheduler has no clock but its inputs, and must notice if a check hangs on the base.
async fn keep_reporting(progress: watch::Sender<AgentReport>) -> Infallible {
    loop {
        tokio::time::sleep(REPORT_EVERY).await;
        progress.send_replace(AgentReport::default());
    }
}

pub fn log_name(index: usize) -> String {
    format!("check-{}", index + 1)
}
