//! What a race's landing and a graph's share: asking for a clearance, and carrying it out in a checkout.

use regatta_engine::delivery::Cleared;
use regatta_git::{Parcel, Repository};
use regatta_proto::finish_landing_request::Outcome;
use regatta_proto::{Failure, FailureKind, Landing, Mission, Upload};

use super::commits::{commit_as_user, commits_of};
use super::target::{self, Move};
use crate::client::Client;
use crate::error::Result;
use crate::origin;

/// What the user asks of a landing.
#[derive(Clone, Default)]
pub struct LandRequest {
    /// The default is the branch that the mission was last aimed at.
    pub target: Option<String>,
    /// For a race: the message, in place of the winner's own.
    pub message: String,
    /// Whether to skip the commit hooks.
    pub no_verify: bool,
    /// For a race: whether the winner's agent resolves any conflict.
    pub repair: bool,
}

impl LandRequest {
    /// Whether the result has to pass hooks in this repository.
    pub(crate) async fn runs_hooks(
        &self,
        mission: &Mission,
        repository: &Repository,
    ) -> Result<bool> {
        let is_waived = self.no_verify || mission.spec.as_ref().is_some_and(|spec| spec.no_verify);
        Ok(!is_waived && repository.git_settings().await?.has_hooks())
    }
}

/// The branch that a mission was last aimed at, or else the one that it began on.
pub fn aimed_at(mission: &Mission) -> Option<&str> {
    let last = mission.landing.iter().map(|landing| landing.target.as_str());
    let first = mission.spec.iter().map(|spec| spec.target.as_str());
    last.chain(first).find(|target| !target.is_empty())
}

/// Commits and moves the branch; none if the branch has moved meanwhile.
pub(crate) async fn carry_out(
    client: &Client,
    repository: &Repository,
    mission: &Mission,
    landing: &Landing,
) -> Result<Option<Outcome>> {
    let Some(cleared) = Cleared::for_landing(landing) else { return Ok(None) };
    let (git, candidate) = (repository.git(), cleared.candidate());
    let objects = client.objects_of(candidate).await?;
    let moved = async {
        // A linked worktree has repositories of its own for its submodules.
        let receiver = match repository.checkout_of(&landing.target).await? {
            Some(checkout) => Repository::discover(&checkout).await?,
            None => repository.clone(),
        };
        receiver.receive(Parcel { candidate, folder: objects.path() }).await?;
        if mission.result().is_none_or(|result| result.commit != candidate.commit) {
            receiver.keep_submodules(candidate, &format!("regatta/{}-merged", mission.id)).await?;
        }
        let commits = commits_of(&git, candidate).await?;
        let commit = commit_as_user(git, commits, &landing.onto).await?;
        let moved = target::advance(repository, &landing.target, &landing.onto, &commit).await?;
        Ok::<_, regatta_git::Error>((moved, commit))
    };
    Ok(match moved.await {
        Ok((Move::Done, commit)) => Some(Outcome::Commit(commit)),
        Ok((Move::Overtaken, _)) => None,
        Ok((Move::Held(hold), _)) => Some(Outcome::Hold(hold)),
        Err(error) => {
            let hold = Failure::new(
                FailureKind::Repository,
                format!("{} was left as it is: {error}", landing.target),
            );
            Some(Outcome::Hold(hold.with_hint("put that right, then land again")))
        }
    })
}

/// What hosts need in order to build on `commit`, if they cannot read the checkout.
pub(crate) async fn upload(
    client: &Client,
    repository: &Repository,
    mission: &Mission,
    commit: &str,
) -> Result<Option<Upload>> {
    match mission.spec.as_ref().filter(|spec| spec.source().upload().is_some()) {
        Some(spec) => origin::upload(client, repository, &[spec.base.clone(), commit.to_owned()])
            .await
            .map(Some),
        None => Ok(None),
    }
}
