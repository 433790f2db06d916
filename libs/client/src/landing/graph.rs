//! A graph's landings. Its merge queue clears them; the client only says where the target is, and moves it.

use regatta_git::{Repository, TASK_TRAILER};
use regatta_proto::finish_landing_request::Outcome;
use regatta_proto::{
    BeginLandingRequest, FinishLandingRequest, Landing, LandingState, Mission, MissionState,
    RevertTaskRequest,
};
use regatta_runtime::FileLock;

use super::commits::landed_unrecorded;
use super::sink::{LandRequest, aimed_at, carry_out, upload};
use super::target;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::origin::{self, Origin, repository_for};

/// The landing that a graph waits for its client to carry out.
pub(crate) fn cleared(mission: &Mission) -> Option<&Landing> {
    let by_client = mission
        .spec
        .as_ref()
        .is_some_and(|spec| spec.graph.is_some() && spec.source().url().is_none());
    let goes_on = matches!(mission.state(), MissionState::Running | MissionState::AwaitingLanding);
    mission
        .landing
        .as_ref()
        .filter(|landing| by_client && goes_on && landing.state() == LandingState::Cleared)
}

/// Carries a cleared landing out, or else says where the target has gone.
pub(crate) async fn land(
    client: &Client,
    checkout: Option<&Repository>,
    mission: &Mission,
    landing: &Landing,
) -> Result<()> {
    let repository = repository_for(checkout, mission).await?;
    let _turn =
        FileLock::exclusive(&Home::open()?.landing_lock(&repository.common_dir, &landing.target)?)
            .await?;
    let is_in_place = target::tip(&repository.git(), &landing.target).await? == landing.onto;
    if is_in_place && let Some(outcome) = carry_out(client, &repository, mission, landing).await? {
        return finish(client, &repository, mission, landing, outcome).await;
    }
    // What was cleared has met the hooks already.
    let asked = LandRequest { no_verify: true, ..LandRequest::default() };
    aim(client, checkout, mission, &asked).await.map(drop)
}

/// Tells a graph that lands where its target is now, before it starts anything more.
pub async fn refresh(
    client: &Client,
    checkout: Option<&Repository>,
    mission: &Mission,
) -> Result<()> {
    let is_over = matches!(mission.state(), MissionState::Cancelled | MissionState::Refused);
    match mission.graph.is_some() && mission.landing.is_some() && !is_over {
        true => aim(client, checkout, mission, &LandRequest::default()).await.map(drop),
        false => Ok(()),
    }
}

/// The request to back a task out of the result, or of the target as that is now.
pub async fn revert_request(
    client: &Client,
    checkout: Option<&Repository>,
    mission: &Mission,
    task_id: String,
) -> Result<RevertTaskRequest> {
    let (mission_id, included_files) =
        (mission.id.clone(), origin::included_files_for(mission).await?);
    let mut request =
        RevertTaskRequest { mission_id, task_id, included_files, ..Default::default() };
    let Some(Landing { target, .. }) = mission.landing.as_ref().filter(|_| mission.graph.is_some())
    else {
        return Ok(request);
    };
    if let Some(url) = mission.spec.as_ref().and_then(|spec| spec.source().url()) {
        request.onto = tip_at(url, target).await?;
    } else {
        let repository = repository_for(checkout, mission).await?;
        request.onto = target::tip(&repository.git(), target).await?;
        request.upload = upload(client, &repository, mission, &request.onto).await?;
    }
    Ok(request)
}

async fn tip_at(url: &str, branch: &str) -> Result<String> {
    Origin::open(Some(url)).await?.base(&format!("refs/heads/{branch}")).await
}

/// Has the result land.
pub(crate) async fn aim(
    client: &Client,
    checkout: Option<&Repository>,
    mission: &Mission,
    asked: &LandRequest,
) -> Result<Mission> {
    let (spec, landing) =
        (mission.spec.clone().unwrap_or_default(), mission.landing.clone().unwrap_or_default());
    let given = asked.target.clone().filter(|target| !target.is_empty());
    let target = given.or(aimed_at(mission).map(str::to_owned)).ok_or_else(|| {
        Error::bad_input("the mission began on no branch, so there is no target to land on")
            .with_hint("name one with --target")
    })?;
    let mut request = BeginLandingRequest {
        mission_id: mission.id.clone(),
        target,
        message: asked.message.clone(),
        repair: asked.repair,
        ..BeginLandingRequest::default()
    };
    if let Some(url) = spec.source().url() {
        request.onto = tip_at(url, &request.target).await?;
    } else {
        let repository = repository_for(checkout, mission).await?;
        origin::relocate(client, &repository, mission).await?;
        request.onto = target::tip(&repository.git(), &request.target).await?;
        if landing.commit.is_empty()
            && let Some(commit) =
                landed_unrecorded(&repository.git(), &landing, &request.onto).await?
        {
            finish(client, &repository, mission, &landing, Outcome::Commit(commit)).await?;
        }
        request.upload = upload(client, &repository, mission, &request.onto).await?;
        request.run_hooks = asked.runs_hooks(mission, &repository).await?;
        request.included_files = origin::included_files_for(mission).await?;
    }
    Ok(client.scheduler().begin_landing(request).await?.into_inner())
}

async fn finish(
    client: &Client,
    repository: &Repository,
    mission: &Mission,
    landing: &Landing,
    outcome: Outcome,
) -> Result<()> {
    let mut request = FinishLandingRequest {
        mission_id: mission.id.clone(),
        onto: landing.onto.clone(),
        ..Default::default()
    };
    if let Outcome::Commit(tip) = &outcome {
        let commits = repository.git().commits_between(&landing.onto, tip).await?;
        request.task_commits = commits
            .iter()
            .filter_map(|commit| {
                Some((commit.trailer(TASK_TRAILER)?.to_owned(), commit.id.clone()))
            })
            .collect();
        request.upload = upload(client, repository, mission, tip).await?;
    }
    request.outcome = Some(outcome);
    match client.scheduler().finish_landing(request).await.map_err(regatta_runtime::Problem::from) {
        // Another command that follows the mission has got further.
        Err(problem) if problem.reason != "NOT_CLEARED" => Err(problem.into()),
        _ => Ok(()),
    }
}
