//! What the console, `watch` and MCP do with the user's checkouts and settings, as the commands would.

use clap::{Args, FromArgMatches};
use regatta_console::Drafted;
use regatta_proto::{Caller, ContinueMissionRequest, Mission};
use regatta_runtime::{Connection, Problem};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::client::Client;
use crate::commands::race;
use crate::context::{Context, GlobalArgs};
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::launch::Draft;
use crate::{landing, origin};

/// A race, as a form or a tool describes it.
#[derive(Deserialize, JsonSchema)]
pub struct RaceForm {
    /// What the agents are to do. They see the repository at its base commit, and none of your conversation.
    task: String,
    /// Each is NAME, NAME:MODEL or cmd:SHELL. The default is the user's own lineup.
    #[serde(default)]
    agents: Vec<String>,
    /// Attempts for each agent. The default is 1.
    attempts: Option<u32>,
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
    pub async fn draft(self, context: &mut Context) -> Result<Draft> {
        let budget = self.budget.map(|it| it.as_str().map_or(it.to_string(), str::to_owned));
        let single = [
            ("repo", self.repo),
            ("base", self.base),
            ("budget", budget),
            ("pick", self.pick),
            ("attempts", self.attempts.map(|it| it.to_string())),
        ];
        let flags = single
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, value?)))
            .chain(self.agents.into_iter().map(|it| ("agent", it)))
            .chain(self.checks.into_iter().map(|it| ("check", it)));
        let words = flags
            .map(|(flag, value)| format!("--{flag}={value}"))
            .chain(self.include_dirty.then(|| "--include-dirty".to_owned()));
        race::draft(context, parse(words.chain(["--".to_owned(), self.task]))?).await
    }
}

/// A command's arguments from words that no person typed.
pub fn parse<T: Args + FromArgMatches>(words: impl IntoIterator<Item = String>) -> Result<T> {
    let matches = T::augment_args(clap::Command::new("regatta").no_binary_name(true))
        .try_get_matches_from(words);
    matches.and_then(|it| T::from_arg_matches(&it)).map_err(|error| (&error).into())
}

/// Starts a round, with the checkout's included files if hosts need to be sent those.
pub async fn go_again(client: &Client, request: ContinueMissionRequest) -> Result<Mission> {
    let included_files =
        origin::included_files_for(&client.mission_by_id(&request.mission_id).await?).await?;
    Ok(client
        .scheduler()
        .continue_mission(ContinueMissionRequest { included_files, ..request })
        .await?
        .into_inner())
}

/// The commit of a mission's result, or nothing.
pub fn result_of(mission: &Mission) -> &str {
    mission.result().map_or("", |it| &it.commit)
}

/// Lands a mission's result without showing progress, if it is still the commit that was `shown`.
pub async fn land(context: &Context, client: &Client, id: &str, shown: &str) -> Result<Mission> {
    let mission = client.mission_by_id(id).await?;
    if result_of(&mission) != shown {
        return Err(Error::bad_input("the result has changed since it was shown")
            .with_hint("look again, and then decide"));
    }
    let mut follower = Follower::new(context, client.clone())?.quiet();
    let mission = match mission.graph {
        Some(_) => follower.wait(landing::graph::aim(client, &mission, None).await?).await?,
        None => landing::land(&mut follower, mission, None).await?,
    };
    origin::leave_branch(client, &mission).await.map(|()| mission)
}

/// Does a command's work for a server. It gets a thread, since that work cannot move between threads.
pub async fn on_the_side<T: Send + 'static>(
    args: &GlobalArgs,
    client: Client,
    work: impl AsyncFnOnce(&mut Context, Client) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (args, runtime) = (args.clone(), tokio::runtime::Handle::current());
    let run =
        move || runtime.block_on(work(&mut Context::with_client(&args, client.clone()), client));
    tokio::task::spawn_blocking(run).await.map_err(Error::failed)?
}

/// The console's, which serves one caller.
pub struct Desk {
    pub args: GlobalArgs,
    /// The name of their token.
    pub owner: String,
}

#[tonic::async_trait]
impl regatta_console::Desk for Desk {
    fn folder(&self, caller: &Caller) -> Option<String> {
        (caller.name == self.owner)
            .then(|| std::env::current_dir().unwrap_or_default().display().to_string())
    }

    async fn draft(&self, api: Connection, form: Value) -> Result<Drafted, Problem> {
        let form: RaceForm =
            serde_json::from_value(form).map_err(|error| Problem::invalid("form", error))?;
        let draft = async |context: &mut Context, _| {
            let Draft { request, warnings, .. } = form.draft(context).await?;
            Ok(Drafted { request, warnings })
        };
        on_the_side(&self.args, Client(api), draft).await.map_err(problem)
    }

    async fn go_again(
        &self,
        api: Connection,
        request: ContinueMissionRequest,
    ) -> Result<Mission, Problem> {
        let start = async |_: &mut Context, client| go_again(&client, request).await;
        on_the_side(&self.args, Client(api), start).await.map_err(problem)
    }

    async fn leave_branch(&self, api: Connection, mission_id: String) -> Result<(), Problem> {
        let leave = async move |_: &mut Context, client: Client| {
            origin::leave_branch(&client, &client.mission_by_id(&mission_id).await?).await
        };
        on_the_side(&self.args, Client(api), leave).await.map_err(problem)
    }

    async fn land(
        &self,
        api: Connection,
        mission_id: String,
        shown: String,
    ) -> Result<Mission, Problem> {
        let land = async move |context: &mut Context, client: Client| {
            land(context, &client, &mission_id, &shown).await
        };
        on_the_side(&self.args, Client(api), land).await.map_err(problem)
    }
}

fn problem(Error { exit, message, hint }: Error) -> Problem {
    let code =
        if exit == Exit::Failed { tonic::Code::Internal } else { tonic::Code::FailedPrecondition };
    Problem::new(code, "REFUSED", message).with_hint(hint)
}
