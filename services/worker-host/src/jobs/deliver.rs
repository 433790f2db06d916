//! What a host writes to a source: the winner's branch, and for a URL the landing.

use regatta_proto::{Candidate, Deliver, Failure, FailureKind, Land};

use super::{Error, Run};
use crate::mirror::{Mirror, Origin, Remote};

impl Run<'_> {
    pub(super) async fn deliver(&mut self, work: &Deliver) -> Result<(), Error> {
        let Deliver { branch, previous, .. } = work;
        let candidate = work.candidate.clone().unwrap_or_default();
        let obstacle = if let Origin::Local(source) = self.origin().await? {
            source.deliver(branch, self.download(&candidate).await?, &[previous]).await?
        } else {
            let mirror = self.mirror().await?;
            let Some(remote) = self.remote(&mirror) else { return Ok(()) };
            self.fetch(&mirror, &candidate).await?;
            let pushed = async {
                self.push_parts(&mirror, &candidate).await?;
                Ok::<_, Error>(remote.leave_branch(branch, &candidate.commit, previous).await?)
            };
            pushed.await.err().map(|error| error.to_string())
        };
        let Some(cause) = obstacle else { return Ok(()) };
        Err(Failure::new(
            FailureKind::Repository,
            format!("the winner could not be left as the branch {branch}: {cause}"),
        )
        .with_hint(
            "put that right and run `regatta resume`; `regatta take` works without the branch",
        )
        .into())
    }

    pub(super) async fn land(&mut self, mirror: &Mirror, work: &Land) -> Result<(), Error> {
        let (target, candidate) = (&work.target, work.candidate.clone().unwrap_or_default());
        let held = |cause: &str| {
            Failure::new(FailureKind::Repository, format!("{target} was left as it is: {cause}"))
                .with_hint("put that right, then land again")
        };
        let remote =
            self.remote(mirror).ok_or_else(|| held("only a URL is landed on by a host"))?;
        self.fetch(mirror, &candidate).await?;
        self.push_parts(mirror, &candidate).await.map_err(|error| held(&error.to_string()))?;
        let Err(refusal) = remote.push(target, &candidate.base, &candidate.commit).await else {
            return Ok(());
        };

        let tip = remote
            .tip(target)
            .await
            .map_err(|error| {
                Failure::new(
                    FailureKind::Repository,
                    format!("it is not known whether the push to {target} arrived: {error}"),
                )
                .with_hint("land again, which finds out and never lands twice")
            })?
            .ok_or_else(|| held("there is no such branch"))?;
        if tip == candidate.base {
            let (cause, id) = (refusal.to_string(), &self.ticket.mission_id);
            // In the words of GitHub's branch protection and its rulesets, and of GitLab.
            let is_protected = ["protected branch", "rule violations"]
                .iter()
                .any(|phrase| cause.to_lowercase().contains(phrase));
            let way_round = format!(
                "the branch is protected; `regatta land {id} --pr` opens a pull request, as `--land pr` does"
            );
            return Err(if is_protected {
                held(&cause).with_hint(way_round)
            } else {
                held(&cause)
            }
            .into());
        }
        // An earlier claim of this job may have pushed, and others on top of that.
        self.require_commit(mirror, &tip).await?;
        if mirror
            .git()
            .command(["merge-base", "--is-ancestor", &candidate.commit, &tip])
            .answer()
            .await?
            .is_none()
        {
            self.result.target_moved_to = tip;
        }
        Ok(())
    }

    /// Pushes what a candidate's commit points to, without which it would break every clone: the
    /// content of its Git LFS files, and its submodules' commits, each to a branch of its own.
    async fn push_parts(&self, mirror: &Mirror, candidate: &Candidate) -> Result<(), Error> {
        let Origin::Url(source) = &mirror.origin else { return Ok(()) };
        let remote = |url| Remote::new(mirror, url, self.serves_owner());
        let submodules = self.submodule_urls(mirror, &candidate.commit, source).await?;
        let url_for = |path: &str| {
            let innermost = submodules
                .iter()
                .rfind(|submodule| std::path::Path::new(path).starts_with(&submodule.path));
            innermost.map_or(source, |submodule| &submodule.url)
        };
        for file in &candidate.lfs_files {
            if let Some(content) = &file.content {
                remote(url_for(&file.path)).push_lfs(&content.digest).await?;
            }
        }
        for change in &candidate.submodules {
            let branch = format!("regatta/{}-{:.10}", self.ticket.mission_id, change.commit);
            remote(url_for(&change.path)).leave_branch(&branch, &change.commit, "").await?;
        }
        Ok(())
    }
}
