//! Sees a result through to its target, or to the point where a pull request can be opened for it.

use regatta_engine::delivery;
use regatta_git::Repository;
use regatta_proto::finish_landing_request::Outcome;
use regatta_proto::{
    BeginLandingRequest, FailureKind, FinishLandingRequest, LandingState, Mission, MissionState,
    PickWinnerRequest,
};
use regatta_runtime::FileLock;

use crate::error::{Error, Result};
use crate::fanout::retry;
use crate::follow::{Follower, Observer};
use crate::home::Home;
use crate::landing::{self, LandRequest, aimed_at, graph};
use crate::origin::{self, repository_for};

/// Lands a mission's result. A landing that cannot be done comes back as a held mission.
pub async fn land(
    follower: &mut Follower<impl Observer>,
    mission: Mission,
    asked: LandRequest,
) -> Result<Mission> {
    if mission.graph.is_some() {
        return Box::pin(land_graph(follower, mission, asked)).await;
    }
    let mission = Box::pin(with_winner(follower, mission, &asked)).await?;
    if mission.winner().is_some_and(|winner| winner.candidate.is_none()) {
        follower.observer.say("No change was needed, so there is nothing to land.");
        return Ok(mission);
    }
    let target = asked.target.clone().or(aimed_at(&mission).map(str::to_owned));
    let target = target.filter(|target| !target.is_empty()).ok_or_else(|| {
        Error::bad_input("the race began on no branch, so there is no target to land on")
            .with_hint("name one with --target")
    })?;
    let request = BeginLandingRequest {
        mission_id: mission.id.clone(),
        target,
        message: asked.message.clone(),
        repair: asked.repair,
        ..BeginLandingRequest::default()
    };
    let mission = Box::pin(land_race(follower, mission, &asked, request.clone())).await?;
    // As in a graph, `repair` among the settings covers conflicts too.
    let conflicts = mission.hold.as_ref().is_some_and(|hold| hold.kind() == FailureKind::Conflict);
    match conflicts
        && !asked.repair
        && mission.spec.as_ref().is_some_and(|spec| spec.policy().repair)
    {
        true => {
            Box::pin(land_race(
                follower,
                mission,
                &asked,
                BeginLandingRequest { repair: true, ..request },
            ))
            .await
        }
        false => Ok(mission),
    }
}

/// Has a result cleared for a pull request into `base`, if there are hooks to run or a message
/// to give. One that is refused comes back as a held mission.
pub async fn clear_for_pull_request(
    follower: &mut Follower<impl Observer>,
    mission: Mission,
    base: &str,
    asked: LandRequest,
) -> Result<Mission> {
    let spec = mission.spec.clone().unwrap_or_default();
    let has_landed = mission.landing.as_ref().is_some_and(|landing| !landing.commit.is_empty());
    let is_unfit = mission.graph.is_some() && delivery::Cleared::for_mission(&mission).is_err();
    if has_landed || is_unfit {
        return Ok(mission);
    }
    let mission = Box::pin(with_winner(follower, mission, &asked)).await?;
    let mut request = BeginLandingRequest {
        mission_id: mission.id.clone(),
        target: base.to_owned(),
        onto: spec.base.clone(),
        message: asked.message.clone(),
        for_pull_request: true,
        ..BeginLandingRequest::default()
    };
    if spec.source().url().is_none() {
        let repository = repository_for(follower.checkout.as_ref(), &mission).await?;
        request.run_hooks = asked.runs_hooks(&mission, &repository).await?;
        request.included_files = origin::included_files_for(&mission).await?;
    }
    let was_asked_before = mission.landing.as_ref().is_some_and(|landing| landing.for_pull_request)
        || is_held_by_hook(&mission);
    match request.run_hooks || !request.message.is_empty() || was_asked_before {
        true => begin(follower, request).await,
        false => Ok(mission),
    }
}

/// Whether a result was to be cleared for a pull request, and is not.
pub fn is_kept_from_pull_request(mission: &Mission) -> bool {
    let landing = mission.landing.as_ref().filter(|landing| landing.for_pull_request);
    is_held_by_hook(mission)
        || mission.state() == MissionState::Interrupted
        || landing.is_some_and(|landing| landing.state() != LandingState::Cleared)
}

fn is_held_by_hook(mission: &Mission) -> bool {
    mission.hold.as_ref().is_some_and(|hold| hold.kind() == FailureKind::Hook)
}

/// A race that has no winner only because of the hooks gets its best candidate, if they are waived.
async fn with_winner(
    follower: &mut Follower<impl Observer>,
    mission: Mission,
    asked: &LandRequest,
) -> Result<Mission> {
    let Some(task) =
        mission.tasks.first().filter(|_| mission.winner().is_none() && mission.graph.is_none())
    else {
        return Ok(mission);
    };
    let ranked = task.verdict.iter().flat_map(|verdict| &verdict.standings);
    let mut attempts = ranked.filter_map(|standing| {
        task.attempts.iter().find(|attempt| attempt.id == standing.attempt_id)
    });
    let best = attempts.find(|attempt| {
        attempt.is_refused_by_hook() && attempt.scorecard.iter().all(|card| card.passed())
    });
    let is_left_to_pick = task.verdict.as_ref().is_some_and(|verdict| !verdict.leader.is_empty());
    let Some(best) = best.filter(|_| !is_left_to_pick) else {
        return Err(Error::no_winner(&mission));
    };
    if !asked.no_verify {
        let hint = format!(
            "`regatta land {} --no-verify` lands {}, which only a commit hook refuses",
            mission.id, best.id
        );
        return Err(Error::no_winner(&mission).with_hint(hint));
    }
    let token = crate::decision::view(&follower.client, &mission.id, "", |_, id| id == best.id)
        .await?
        .token;
    let pick = PickWinnerRequest {
        mission_id: mission.id.clone(),
        attempt_id: best.id.clone(),
        token,
        ..Default::default()
    };
    let picked = follower.client.scheduler().pick_winner(pick).await?.into_inner();
    let picked = follower.wait(picked).await?;
    origin::leave_branch(&follower.client, follower.checkout.as_ref(), &picked)
        .await
        .map(|()| picked)
}

async fn land_graph(
    follower: &mut Follower<impl Observer>,
    mission: Mission,
    asked: LandRequest,
) -> Result<Mission> {
    if mission.state() == MissionState::Previewed {
        return Err(Error::bad_input(format!("{} is a preview, so nothing has run", mission.id))
            .with_hint("run the fan-out again with --execute"));
    }
    let fanout = mission.spec.as_ref().and_then(|spec| spec.fanout.as_ref());
    if fanout.is_some_and(|fanout| !fanout.recipe().keeps_changes()) {
        follower.observer.say(
            "This fan-out kept no changes, so there is nothing to land. `--recipe migrate` keeps them.",
        );
        return Ok(mission);
    }
    let client = follower.client.clone();
    // A fan-out's retry builds on the branch of the runs before it, which have to land first.
    for earlier in retry::unlanded_before(&client, &mission).await? {
        follower.observer.say(&format!("Landing {} first, which this one builds on.", earlier.id));
        let aimed = graph::aim(&client, follower.checkout.as_ref(), &earlier, &asked).await?;
        let earlier = follower.wait(aimed).await?;
        if earlier.landing.as_ref().is_none_or(|landing| landing.state() != LandingState::Landed) {
            return Ok(earlier);
        }
    }
    let aimed = graph::aim(&client, follower.checkout.as_ref(), &mission, &asked).await?;
    follower.wait(aimed).await
}

/// `request` lacks what depends on the repository.
async fn land_race(
    follower: &mut Follower<impl Observer>,
    mission: Mission,
    asked: &LandRequest,
    mut request: BeginLandingRequest,
) -> Result<Mission> {
    let spec = mission.spec.clone().unwrap_or_default();
    if spec.source().url().is_some() {
        let is_there = |landing: &regatta_proto::Landing| {
            landing.state() == LandingState::Landed && landing.target == request.target
        };
        return match mission.landing.as_ref().is_some_and(is_there) {
            true => Ok(mission),
            false => begin(follower, BeginLandingRequest { onto: spec.base, ..request }).await,
        };
    }
    let repository = repository_for(follower.checkout.as_ref(), &mission).await?;
    origin::relocate(&follower.client, &repository, &mission).await?;
    request.run_hooks = asked.runs_hooks(&mission, &repository).await?;
    request.included_files = origin::included_files_for(&mission).await?;
    // Landings from this machine take turns, or each would keep moving the target under the others.
    let turn = Home::open()?.landing_lock(&repository.common_dir, &request.target)?;
    let Some(_turn) = follower.unless_interrupted(FileLock::exclusive(&turn)).await.transpose()?
    else {
        return Ok(mission);
    };
    let mut overtaken = 0;
    loop {
        let mission = follower.client.mission_by_id(&mission.id).await?;
        if let Some(hold) = delivery::too_busy(&request.target, overtaken) {
            return finish(follower, &mission, Outcome::Hold(hold)).await;
        } else if let Some(ended) =
            Box::pin(try_once(follower, &repository, mission, request.clone())).await?
        {
            return Ok(ended);
        }
        overtaken += 1;
    }
}

/// Lands on the target as it is now. Gives nothing if that has moved meanwhile.
async fn try_once(
    follower: &mut Follower<impl Observer>,
    repository: &Repository,
    mission: Mission,
    mut request: BeginLandingRequest,
) -> Result<Option<Mission>> {
    let (client, git, target) = (follower.client.clone(), repository.git(), request.target.clone());
    let (spec, latest) =
        (mission.spec.clone().unwrap_or_default(), mission.landing.clone().unwrap_or_default());
    let onto = landing::tip(&git, &target).await?;
    if latest.state() == LandingState::Landed && latest.target != target {
        let message = format!("the winner has already landed on {}", latest.target);
        return Err(Error::bad_input(message)
            .with_hint(format!("`git cherry-pick {}` copies it", latest.commit)));
    } else if latest.state() == LandingState::Landed {
        return Ok(Some(mission));
    } else if let Some(commit) = landing::landed_unrecorded(&git, &latest, &onto).await? {
        return finish(follower, &mission, Outcome::Commit(commit)).await.map(Some);
    }
    if onto != spec.base {
        request.upload = landing::upload(&client, repository, &mission, &onto).await?;
        follower.observer.say(&match onto == spec.snapshot_of {
            true => format!("Only the winner's change goes to {target}: checking it without your uncommitted ones."),
            false => format!("{target} has moved since the race began: merging, and checking again."),
        });
    }
    let mission = begin(follower, BeginLandingRequest { onto: onto.clone(), ..request }).await?;
    let cleared = mission
        .landing
        .as_ref()
        .filter(|landing| landing.state() == LandingState::Cleared && !follower.interrupted);
    let Some(cleared) = cleared else { return Ok(Some(mission)) };
    // Another command may have had it cleared for something else meanwhile.
    if (&cleared.target, &cleared.onto, cleared.for_pull_request) != (&target, &onto, false) {
        return Ok(None);
    }
    match landing::carry_out(&client, repository, &mission, cleared).await? {
        Some(outcome) => finish(follower, &mission, outcome).await.map(Some),
        None => Ok(None),
    }
}

async fn begin(
    follower: &mut Follower<impl Observer>,
    request: BeginLandingRequest,
) -> Result<Mission> {
    let mission = follower.client.scheduler().begin_landing(request).await?.into_inner();
    follower.wait(mission).await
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
