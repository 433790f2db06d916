//! What a host writes to a source: the winner's branch, and for a URL the landing.

use regatta_proto::{Deliver, Failure, FailureKind, Land};

use super::{Error, Run};
use crate::mirror::{Mirror, Origin};

impl Run<'_> {
    pub(super) async fn deliver(&mut self, work: &Deliver) -> Result<(), Error> {
        let Deliver { branch, previous, .. } = work;
        let candidate = work.candidate.clone().unwrap_or_default();
        let obstacle = if let Origin::Local(source) = self.origin().await? {
            source
                .leave_branch(
                    branch,
                    &candidate.commit,
                    &self.download_pack(&candidate).await?,
                    &[previous],
                )
                .await?
        } else {
            let mirror = self.mirror().await?;
            let Some(remote) = self.remote(&mirror) else { return Ok(()) };
            self.fetch(&mirror, &candidate).await?;
            let pushed = async {
                match remote.tip(branch).await? {
                    Some(tip) if tip == candidate.commit => Ok(()),
                    Some(_) => remote.push(branch, previous, &candidate.commit).await,
                    None => remote.push(branch, "", &candidate.commit).await,
                }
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
            return Err(held(&refusal.to_string()).into());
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
}
