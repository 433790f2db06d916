//! Landing from the client's side: get a tree cleared for the target as it stands, commit that
//! tree as the user, and move the branch.

mod commits;
mod files;
pub mod graph;
mod target;

use regatta_engine::delivery::{self, Cleared};
use regatta_git::{Parcel, Repository};
use regatta_proto::finish_landing_request::Outcome;
use regatta_proto::{
    BeginLandingRequest, Failure, FailureKind, FinishLandingRequest, Landing, LandingState,
    Mission, Upload,
};
use regatta_runtime::FileLock;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::fanout::retry;
use crate::follow::{Follower, Observer};
use crate::home::Home;
use crate::origin::{self, repository_for};
use commits::landed_unrecorded;
pub(crate) use commits::{Committer, commit_as_user, commit_of, winners_commit};
use target::Move;

/// The branch that a mission was last aimed at, or else the one that it began on.
pub fn aimed_at(mission: &Mission) -> Option<&str> {
    let last = mission.landing.iter().map(|landing| landing.target.as_str());
    let first = mission.spec.iter().map(|spec| spec.target.as_str());
    last.chain(first).find(|target| !target.is_empty())
}

/// Lands a mission's result on `target`, or else on the branch that it was last aimed at.
/// A landing that cannot be done comes back as a held mission.
pub async fn land(
    follower: &mut Follower<impl Observer>,
    mut mission: Mission,
    target: Option<String>,
) -> Result<Mission> {
    let client = follower.client.clone();
    if mission.graph.is_some() {
        // A fan-out's retry builds on the branch of the runs before it, which have to land first.
        for earlier in retry::unlanded_before(&client, &mission).await? {
            follower
                .observer
                .say(&format!("Landing {} first, which this one builds on.", earlier.id));
            let aimed =
                graph::aim(&client, follower.checkout.as_ref(), &earlier, target.clone()).await?;
            let earlier = follower.wait(aimed).await?;
            if earlier
                .landing
                .as_ref()
                .is_none_or(|landing| landing.state() != LandingState::Landed)
            {
                return Ok(earlier);
            }
        }
        let aimed = graph::aim(&client, follower.checkout.as_ref(), &mission, target).await?;
        return follower.wait(aimed).await;
    } else if mission.winner().is_none() {
        return Err(Error::no_winner(&mission));
    }
    if mission.winner().is_some_and(|winner| winner.candidate.is_none()) {
        follower.observer.say("No change was needed, so there is nothing to land.");
        return Ok(mission);
    }
    let spec = mission.spec.clone().unwrap_or_default();
    let target = target.or(aimed_at(&mission).map(str::to_owned));
    let target = target.filter(|target| !target.is_empty()).ok_or_else(|| {
        Error::bad_input("the race began on no branch, so there is no target to land on")
            .with_hint("name one with --target")
    })?;

    if spec.source().url().is_some() {
        if mission.landing.as_ref().is_some_and(|landing| {
            landing.state() == LandingState::Landed && landing.target == target
        }) {
            return Ok(mission);
        }
        let request = BeginLandingRequest {
            mission_id: mission.id,
            target,
            onto: spec.base,
            ..Default::default()
        };
        return follower.wait(client.scheduler().begin_landing(request).await?.into_inner()).await;
    }
    let repository = repository_for(follower.checkout.as_ref(), &mission).await?;
    origin::relocate(&client, &repository, &mission).await?;
    let git = repository.git();
    // Landings from this machine take turns, or each would keep moving the target under the others.
    let turn = Home::open()?.landing_lock(&repository.common_dir, &target)?;
    let Some(_turn) = follower.unless_interrupted(FileLock::exclusive(&turn)).await.transpose()?
    else {
        return Ok(mission);
    };

    let mut overtaken = 0;
    loop {
        if let Some(hold) = delivery::too_busy(&target, overtaken) {
            return finish(follower, &mission, Outcome::Hold(hold)).await;
        }
        overtaken += 1;
        let onto = target::tip(&git, &target).await?;
        mission = client.mission(&mission.id).await?;
        let latest = mission.landing.clone().unwrap_or_default();
        if latest.state() == LandingState::Landed {
            if latest.target != target {
                let message = format!("the winner has already landed on {}", latest.target);
                return Err(Error::bad_input(message)
                    .with_hint(format!("`git cherry-pick {}` copies it", latest.commit)));
            }
            return Ok(mission);
        }
        if let Some(commit) = landed_unrecorded(&git, &mission.id, &latest, &onto).await? {
            return finish(follower, &mission, Outcome::Commit(commit)).await;
        }

        let mut request = BeginLandingRequest {
            mission_id: mission.id.clone(),
            target: target.clone(),
            onto: onto.clone(),
            ..BeginLandingRequest::default()
        };
        if onto != spec.base {
            request.upload = upload(&client, &repository, &mission, &onto).await?;
            request.included_files = origin::included_files_for(&mission).await?;
        }
        mission = client.scheduler().begin_landing(request).await?.into_inner();
        if mission.landing.as_ref().is_some_and(|landing| landing.state() == LandingState::Checking)
        {
            follower.observer.say(&match onto == spec.snapshot_of {
                true => format!("Only the winner's change goes to {target}: checking it without your uncommitted ones."),
                false => format!("{target} has moved since the race began: merging, and checking again."),
            });
        }
        mission = follower.wait(mission).await?;
        let cleared = mission
            .landing
            .clone()
            .filter(|landing| landing.state() == LandingState::Cleared && !follower.interrupted);
        let Some(landing) = cleared else { return Ok(mission) };
        // Another command may have had it cleared for something else meanwhile.
        if (&landing.target, &landing.onto) != (&target, &onto) {
            continue;
        }
        if let Some(outcome) = carry_out(&client, &repository, &mission, &landing).await? {
            return finish(follower, &mission, outcome).await;
        }
    }
}

/// Commits and moves the branch; none if the branch has moved meanwhile.
async fn carry_out(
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
        let commits = match mission.graph {
            Some(_) => git.commits_between(&candidate.base, &candidate.commit).await?,
            None => vec![winners_commit(mission, candidate)],
        };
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
async fn upload(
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

async fn finish(
    follower: &mut Follower<impl Observer>,
    mission: &Mission,
    outcome: Outcome,
) -> Result<Mission> {
    let onto = mission.landing.as_ref().map(|landing| landing.onto.clone()).unwrap_or_default();
    let request = FinishLandingRequest {
        mission_id: mission.id.clone(),
        onto,
        outcome: Some(outcome),
        ..Default::default()
    };
    let mission = follower.client.scheduler().finish_landing(request).await?.into_inner();
    follower.wait(mission).await
}
