//! Readying a worktree: the commit's files, the included ones, the setup's, and warm build folders.

use std::collections::HashSet;

use regatta_proto::job::Work;
use regatta_proto::{Failure, FailureKind};
use regatta_runtime::ids;

use super::{Error, Run};
use crate::mirror::Origin;
use crate::pool::State;
use crate::worktree::{Builder, Contents, Included, Worktree};
use crate::{files, surroundings};

impl Run<'_> {
    /// Leaves exactly `commit` in the worktree, and then what the setup makes of it. Returns the
    /// commit flattened.
    pub(super) async fn set_up(
        &mut self,
        worktree: &Worktree<'_>,
        commit: &str,
        builder: Builder,
    ) -> Result<String, Error> {
        match self.try_to_set_up(worktree, commit, builder).await {
            Err(Error::Failed(failure))
                if failure.kind() == FailureKind::Setup
                    && self.job.setup_is_optional
                    && commit == self.job.base =>
            {
                files::replace(&self.failed_setup_file(), failure.message.as_bytes())?;
                self.try_to_set_up(worktree, commit, builder).await
            }
            outcome => outcome,
        }
    }

    /// How an optional setup failed, if the mission goes on without that.
    pub(super) fn failed_setup(&self) -> Option<String> {
        self.job.setup_is_optional.then(|| files::small_text(&self.failed_setup_file())).flatten()
    }

    async fn try_to_set_up(
        &mut self,
        worktree: &Worktree<'_>,
        commit: &str,
        builder: Builder,
    ) -> Result<String, Error> {
        self.mark(State::Used).await?;
        let (job, mirror) = (self.job, worktree.mirror);
        let (files, included) =
            (mirror.flatten(commit).await?, self.included(&mirror.origin).await?);
        self.learn_secrets_in(&included);
        let key = self.setup_key(&included);
        let last = worktree.last_setup(&key)?;
        let builds = last.as_ref().is_some_and(|record| record.builds() && !record.backdates());
        let mut reused = match last {
            Some(record) => {
                worktree.reusable(record, &files, &job.setup, &job.setup_inputs).await?
            }
            None => None,
        };
        let checks = job.standards.iter().flat_map(|standards| &standards.checks);
        let commands =
            Vec::from_iter(checks.chain([&job.setup, &job.format, &job.branch]).cloned()).join(" ");
        let nothing = HashSet::new();
        let fresh = Contents {
            commit,
            base: &job.base,
            commands: &commands,
            is_in_source: job.link.is_none(),
            files: &files,
            keep: &nothing,
            build_folders: &job.build_folders,
            copy_on_write: self.host.settings.copy_on_write && worktree.is_pooled(),
        };
        let contents = match &reused {
            Some(setup) => Contents { files: &setup.files, keep: &setup.made, ..fresh },
            None => worktree.forget_setup().map(|()| Contents { ..fresh })?,
        };
        if let Err(error) = self.reset(worktree, &contents).await {
            if let Error::Failed(_) | Error::Stopped = error {
                return Err(error);
            }
            tracing::info!(%error, "starting the worktree afresh");
            worktree.empty().await?;
            self.reset(worktree, &fresh).await?;
            reused = None;
        }

        worktree.link_siblings(&self.siblings(worktree))?;
        self.warm_caches(worktree).await?;
        worktree.hand_to(builder)?;
        if reused.is_none() && !(job.setup.is_empty() && included.is_empty()) {
            // Otherwise they wait until after it, so that it shows whether it makes one.
            if builds {
                worktree.unshelve(builder, &job.build_folders)?;
            }
            worktree.include(included).await?;
            let recording = worktree.record_setup(key, &files).await?;
            self.run_setup(worktree).await?;
            worktree.note_setup(recording, &job.build_folders).await?;
        }
        worktree.unshelve(builder, &job.build_folders)?;
        // An agent gets its copy when it starts, by when the checks have run on the base.
        if builder == Builder::Checks {
            self.copy_seed(worktree).await?;
        }
        Ok(files)
    }

    /// Whether it shares the build of the base. In a replay that could be of a later commit.
    fn shares_builds(&self) -> bool {
        self.job.access.iter().all(|access| access.withheld.is_none())
    }

    pub(super) async fn copy_seed(&self, worktree: &Worktree<'_>) -> Result<(), Error> {
        if self.shares_builds() {
            if matches!(&self.job.work, Some(Work::RunChecks(work)) if work.candidate.is_some()) {
                worktree.await_seed().await?;
            }
            worktree.copy_seed().await?;
        }
        Ok(())
    }

    /// After the checks on a base. Without the copy, other worktrees only take longer.
    pub(super) async fn save_seed(&self, worktree: &Worktree<'_>) {
        let has_finished = !self.result.checks.is_empty()
            && self.result.checks.iter().all(|check| !check.timed_out);
        if self.shares_builds()
            && self.job.link.is_none()
            && let Err(error) = worktree.save_seed(has_finished).await
        {
            tracing::info!(%error, "failed to keep the build of the base");
        }
    }

    /// Git LFS content is looked for only once it is missed, which spares other repositories the search.
    async fn reset(&self, worktree: &Worktree<'_>, contents: &Contents<'_>) -> Result<(), Error> {
        match worktree.reset(contents).await {
            Err(_) if worktree.mirror.git().uses_lfs(contents.files).await? => {
                self.supply_lfs(worktree.mirror, contents.commit).await?;
                Ok(worktree.reset(contents).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    async fn run_setup(&mut self, worktree: &Worktree<'_>) -> Result<(), Error> {
        let job = self.job;
        if job.setup.is_empty() || self.failed_setup().is_some() {
            return Ok(());
        }
        let finished = self.shell(worktree, "setup", &job.setup, self.patience()).await?;
        if finished.succeeded() {
            return Ok(());
        }
        let hint = "the setup runs in a clean worktree and writes only there; `regatta logs` shows its output, and --setup replaces it";
        Err(Failure::new(FailureKind::Setup, format!("the setup {}", finished.describe()))
            .with_hint(hint)
            .into())
    }

    pub(super) async fn included(&self, origin: &Origin) -> Result<Included, Error> {
        Ok(match origin {
            Origin::Local(source) => {
                Included::InCheckout(source.root.clone(), source.included_files().await?)
            }
            _ => Included::Sent(self.job.included_files.clone().unwrap_or_default().files),
        })
    }

    /// Stands for the setup, and all that it is given besides the tracked files.
    pub(super) fn setup_key(&self, included: &Included) -> String {
        let (job, host) = (self.job, &self.host.settings.environment);
        let variables =
            surroundings::variables(host, job.access.iter().flat_map(|access| &access.env));
        // What it downloaded is in the caches of one kind of sandbox.
        let kind = self.containment();
        let setup = Some(&job.setup).filter(|_| self.failed_setup().is_none());
        let given =
            format!("{:?}", (setup, &job.setup_inputs, &job.build_folders, variables, kind));
        ids::sha256([given.as_bytes(), &included.fingerprint()].concat())
    }
}
