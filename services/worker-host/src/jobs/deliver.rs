//! Leaving the winner as a branch: the one thing that a host writes to a user's repository.

use regatta_git::Repository;
use regatta_proto::{Deliver, Failure, FailureKind};

use super::{Error, Run};

impl Run<'_> {
    pub(super) async fn deliver(
        &mut self,
        source: &Repository,
        work: &Deliver,
    ) -> Result<(), Error> {
        let Deliver { branch, previous, .. } = work;
        let (git, candidate) = (source.git(), work.candidate.clone().unwrap_or_default());
        let held = |cause: &str| {
            Failure::new(
                FailureKind::Repository,
                format!("the winner could not be left as the branch {branch}: {cause}"),
            )
            .with_hint(
                "put that right and run `regatta resume`; `regatta take` works without the branch",
            )
        };
        let name = format!("refs/heads/{branch}");
        let present = git.commit(&name).await?.unwrap_or_default();
        if present == candidate.commit {
            return Ok(());
        }
        if !present.is_empty() {
            if present != *previous {
                return Err(held("it has commits that Regatta did not put there").into());
            }
            if let Some(checkout) = source.checkout_of(branch).await? {
                return Err(held(&format!("it is checked out in {}", checkout.display())).into());
            }
        }
        self.fetch(&git, &candidate).await?;
        let update = git.command([
            "update-ref",
            "-m",
            "regatta: winner",
            &name,
            &candidate.commit,
            &present,
        ]);
        Ok(update.run().await.map(drop).map_err(|error| held(&error.to_string()))?)
    }
}
