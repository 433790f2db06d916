//! What the console, `watch` and MCP ask for, who have a form or a key where a command has flags.

use std::num::NonZeroU32;

use regatta_engine::task::MAX_ATTEMPTS;
use regatta_git::Repository;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::source::Location;
use regatta_proto::{
    AttemptSpec, ContinueMissionRequest, Mission, MissionSpec, PickMode, RetryTasksRequest, Source,
    SubmitMissionRequest, TaskSpec,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::client::Client;
use crate::config::{Config, List, Pick, choice};
use crate::draft::{MissionRequest, Options, Prompt, RaceRequest};
use crate::error::{Error, Result};
use crate::follow::{Follower, Observer};
use crate::landing::{self, LandRequest};
use crate::lineup::Entry;
use crate::{deliver, origin};

/// A race, as a form or a tool describes it.
#[derive(Deserialize, JsonSchema)]
pub struct RaceForm {
    /// What the agents are to do. They see the repository at its base commit, and none of your conversation.
    task: String,
    /// Each is NAME, NAME:MODEL or cmd:SHELL. The default is the user's own lineup.
    #[serde(default)]
    agents: Vec<String>,
    /// Attempts for each agent. The default is 1.
    attempts: Option<NonZeroU32>,
    /// Shell commands that a candidate must pass. The default is the project's own tests.
    #[serde(default)]
    checks: Vec<String>,
    /// The commit to start from. The default is HEAD.
    base: Option<String>,
    /// Whether to start from the checkout's uncommitted changes too.
    #[serde(default)]
    include_dirty: bool,
    /// The most that the race may spend, in US dollars, such as "20".
    #[schemars(with = "Option<String>")]
    budget: Option<Value>,
    /// "auto", or "manual" for the user to choose the winner.
    pick: Option<String>,
    /// The repository's folder. The default is the one that Regatta was started in.
    pub repo: Option<String>,
}

impl RaceForm {
    /// The race that it asks for on a repository's URL, for a host to fill in.
    pub fn partial(self) -> Result<SubmitMissionRequest> {
        let RaceRequest { mission, prompt, entries, .. } = self.request(Options::default())?;
        let url =
            mission.repo.filter(|repo| repo.contains(':')).ok_or_else(|| {
                Error::bad_input("the repository has to be given by its URL").with_hint(
                "for a checkout of your own, run `regatta open --server URL` on your machine",
            ).in_field("repo")
            })?;
        let settings = mission.settings;
        let (each, mut task) = (settings.attempts.map_or(0, NonZeroU32::get), TaskSpec::default());
        if let Some(Prompt::Text(text)) = prompt {
            task.prompt = text;
        }
        for entry in entries {
            let Entry::Agent(name) = entry else { continue };
            let attempt = AttemptSpec {
                entrant: Some(Entrant::Agent(
                    settings.agent(&name).map_err(|error| error.in_field("agents"))?,
                )),
                ..AttemptSpec::default()
            };
            task.attempts
                .extend(std::iter::repeat_n(attempt, (each as usize).clamp(1, MAX_ATTEMPTS + 1)));
        }
        let pick = match settings.pick {
            Some(Pick::Manual) => PickMode::Manual,
            Some(_) => PickMode::Auto,
            None => PickMode::Unspecified,
        };
        let spec = MissionSpec {
            source: Some(Source { location: Some(Location::Url(url)) }),
            base: mission.base.unwrap_or_default(),
            tasks: vec![task],
            budget: settings.budget(),
            checks: List::values(settings.checks),
            pick: pick.into(),
            ..MissionSpec::default()
        };
        Ok(SubmitMissionRequest {
            spec: Some(spec),
            attempts_per_agent: each,
            ..SubmitMissionRequest::default()
        })
    }

    /// The race that it asks for.
    pub fn request(self, options: Options) -> Result<RaceRequest> {
        let invalid = |field: &'static str| {
            move |cause: String| Error::bad_input(format!("{field}: {cause}")).in_field(field)
        };
        let budget = self.budget.map(|sum| sum.as_str().map_or(sum.to_string(), str::to_owned));
        let settings = Config {
            attempts: self.attempts,
            checks: List::given(self.checks),
            budget: budget.map(|sum| sum.parse()).transpose().map_err(invalid("budget"))?,
            pick: self.pick.as_deref().map(choice).transpose().map_err(invalid("pick"))?,
            ..Config::default()
        };
        Ok(RaceRequest {
            mission: MissionRequest {
                repo: self.repo,
                base: self.base,
                settings,
                options,
                ..MissionRequest::default()
            },
            prompt: Some(Prompt::Text(self.task)),
            entries: self.agents.into_iter().map(Entry::Agent).collect(),
            include_dirty: self.include_dirty,
            ..RaceRequest::default()
        })
    }
}

/// Starts a round, with the checkout's included files if hosts need to be sent those.
pub async fn go_again(client: &Client, request: ContinueMissionRequest) -> Result<Mission> {
    let mission = client.mission_by_id(&request.mission_id).await?;
    if mission.spec.as_ref().is_some_and(|spec| spec.source().path().is_some()) {
        origin::relocate(client, &origin::checkout_for(&mission).await?, &mission).await?;
    }
    let included_files = origin::included_files_for(&mission).await?;
    Ok(client
        .scheduler()
        .continue_mission(ContinueMissionRequest { included_files, ..request })
        .await?
        .into_inner())
}

/// Runs a graph's failed tasks again, or those of them that are named.
pub async fn retry_tasks(
    client: &Client,
    checkout: Option<&Repository>,
    mission: &Mission,
    task_ids: Vec<String>,
) -> Result<Mission> {
    landing::graph::refresh(client, checkout, mission).await?;
    let included_files = origin::included_files_for(mission).await?;
    let request = RetryTasksRequest { mission_id: mission.id.clone(), task_ids, included_files };
    Ok(client.scheduler().retry_tasks(request).await?.into_inner())
}

/// The commit of a mission's result, or nothing.
pub fn result_of(mission: &Mission) -> &str {
    mission.result().map_or("", |result| &result.commit)
}

/// Lands a mission's result, if it is still the commit that was `shown`. An empty `message` stands for its own.
pub async fn land(
    follower: &mut Follower<impl Observer>,
    id: &str,
    shown: &str,
    message: String,
) -> Result<Mission> {
    let mission = follower.client.mission_by_id(id).await?;
    if result_of(&mission) != shown {
        return Err(Error::bad_input("the result has changed since it was shown")
            .with_hint("look again, and then decide"));
    }
    let mission =
        deliver::land(follower, mission, LandRequest { message, ..LandRequest::default() }).await?;
    origin::leave_branch(&follower.client, None, &mission).await.map(|()| mission)
}

/// Does a client's work for a server. It gets a thread, since that work cannot move between threads.
pub async fn on_own_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work())).await.map_err(Error::failed)?
}
