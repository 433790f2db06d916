//! What `race`, `run` and `plan` share: their common flags, and the step from a request to a mission.

use regatta_git::Repository;
use regatta_proto::SubmitMissionRequest;

use crate::client::Client;
use crate::config::{BudgetArgs, Config, List, Timeout};
use crate::context::Context;
use crate::detect::Detected;
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::origin::{self, Origin};
use crate::submission::Submission;
use crate::ui;

/// Where and how a mission runs.
#[derive(clap::Args)]
pub struct MissionArgs {
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR|URL")]
    repo: Option<String>,
    /// The commit to start from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
    /// Also commit the result to the branch that the mission starts from
    #[arg(long)]
    pub land: bool,
    /// The time limit for each agent, such as 90s or 20m [default: 30m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Timeout>,
    /// Pass this variable on to agents, the setup and the checks
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Let them write to this path too
    #[arg(long, value_name = "PATH")]
    pub writable: Vec<String>,
    /// Print the mission's id and leave it to the server
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    budget: BudgetArgs,
}

/// Reading a mission's terms, and holding it to them.
#[derive(clap::Args, Default)]
pub struct TermsArgs {
    /// Only check the mission, and show its terms, its worst case and their digest
    #[arg(long)]
    pub dry_run: bool,
    /// Refuse to start unless the terms have this digest, or at least its first 16 characters
    #[arg(long, value_name = "DIGEST", conflicts_with = "dry_run")]
    pub terms: Option<String>,
}

/// What a mission starts from.
pub struct Start {
    pub origin: Origin,
    pub base: String,
    pub target: String,
    pub config: Config,
    /// The checkout, if the base is its HEAD.
    pub checkout: Option<Repository>,
}

impl MissionArgs {
    /// `layer` comes after these flags, and before all other settings.
    pub async fn start(&self, context: &Context, layer: Config) -> Result<Start> {
        if self.detach && context.server().is_none() {
            return Err(Error::bad_input("--detach needs a server to leave the mission to")
                .with_hint("start `regatta up`, and give its address as --server"));
        }
        let origin = Origin::open(self.repo.as_deref()).await?;
        let (base, target) = origin.starting_point(&self.base, self.land).await?;
        let (env, writable) = (List::given(self.env.clone()), List::given(self.writable.clone()));
        let flags = Config { timeout: self.timeout, env, writable, ..self.budget.layer() };
        let config =
            flags.over(layer).over(context.config(origin.checkout().map(|it| it.root.as_path()))?);
        let is_head = self.base == "HEAD" || origin.commit("HEAD").await.as_ref() == Some(&base);
        let checkout = origin.checkout().filter(|it| it.has_checkout && is_head).cloned();
        Ok(Start { origin, base, target: target.unwrap_or_default(), config, checkout })
    }
}

/// What the user has and the mission will lack. `remedy` follows the one about uncommitted changes.
pub async fn warnings(
    submission: &Submission,
    checkout: Option<&Repository>,
    remedy: &str,
) -> Result<Vec<String>> {
    let left_out = async {
        origin::is_dirty(checkout?).await.then(|| {
            format!("the mission starts from HEAD, without your uncommitted changes{remedy}")
        })
    };
    let (left_out, empty) =
        tokio::join!(left_out, submission.origin.empty_submodules(&submission.base));
    Ok(left_out.into_iter().chain(empty?).collect())
}

/// Submits a mission, says what it will do, and sees it through.
pub async fn submit(
    context: &Context,
    client: Client,
    request: SubmitMissionRequest,
    detected: Option<&Detected>,
    detach: bool,
) -> Result<Exit> {
    let hosts = client.hosts().await?;
    if hosts.iter().any(|host| !host.confined) {
        context.printer.warning(
            "writes are not confined on every host: there, checks and `cmd:` agents can write wherever you can, \
             and Claude Code and Codex keep their own permission checks on",
        );
    }
    let follower = Follower::new(context, client)?;
    let mission = follower.client.scheduler().submit_mission(request).await?.into_inner();
    ui::announce(context.printer, &mission, &hosts, detected);
    if detach {
        context.printer.note(&format!(
            "`regatta resume {}` follows it, and brings its result here.",
            mission.id
        ));
        context.printer.result(&mission, &mission.id);
        return Ok(Exit::Success);
    }
    follower.finish(mission).await
}
