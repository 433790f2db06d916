use std::path::PathBuf;

use prost::Message;
use regatta_proto::MissionSpec;

use super::race;
use crate::client::Client;
use crate::config::{Config, List, Timeout};
use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::mission_file::{MissionFile, Tasks};
use crate::origin::{self, Origin};
use crate::submission::Submission;
use crate::{lineup, ui};

/// What a server takes in one message, less room for the rest of the request.
const MAX_REQUEST_BYTES: usize = (4 << 20) - (64 << 10);

/// Run a mission file's graph of tasks, and leave all their winners as one tested branch
#[derive(clap::Args)]
pub struct Args {
    /// The mission file, in TOML
    #[arg(value_name = "MISSION")]
    file: PathBuf,
    /// Only check the file, and show its order, parallelism and conflicts
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    terms: Terms,
}

/// Where and how a graph runs.
#[derive(clap::Args)]
pub struct Terms {
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR|URL")]
    pub repo: Option<String>,
    /// The commit to start from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    pub base: String,
    /// Also land the winners on the branch that the mission starts from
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
    detach: bool,
    /// Refused, so that a script which counts on a cap does not run without one
    #[arg(long, value_name = "USD", hide = true)]
    budget: Option<String>,
}

impl Terms {
    /// The mission but for its tasks, and its target. `layer` comes after the flags.
    pub async fn settle(&self, context: &Context, layer: Config) -> Result<(Submission, String)> {
        race::refuse_what_cannot_be(context, self.budget.is_some(), self.detach)?;
        let origin = Origin::open(self.repo.as_deref()).await?;
        let (base, target) = origin.starting_point(&self.base, self.land).await?;
        let (env, writable) = (List::given(self.env.clone()), List::given(self.writable.clone()));
        let flags = Config { timeout: self.timeout, env, writable, ..Config::default() };
        let config =
            flags.over(layer).over(context.config(origin.checkout().map(|it| it.root.as_path()))?);
        Ok((Submission::new(origin, base, config).await?, target.unwrap_or_default()))
    }
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let file = MissionFile::read(&args.file)?;
    let client = context.connect().await?;
    run_file(context, client, &file, args.terms, args.dry_run).await
}

pub async fn run_file(
    context: &Context,
    client: Client,
    file: &MissionFile,
    terms: Terms,
    dry_run: bool,
) -> Result<Exit> {
    let (mut submission, target) = terms.settle(context, file.layer()).await?;
    let Tasks { graph, mut tasks, mut inputs } = tasks(&client, file, &mut submission).await?;
    if dry_run {
        ui::rehearse(context.printer, &graph, &tasks);
        return Ok(Exit::Success);
    }
    let mut stored = std::collections::BTreeMap::new();
    while let Some((digest, file)) = inputs.pop_first() {
        stored.insert(digest, client.blobs().upload(&file).await?);
    }
    for blob in
        tasks.iter_mut().flat_map(|task| &mut task.inputs).flat_map(|input| &mut input.content)
    {
        *blob = stored[&blob.digest].clone();
    }
    let mut request =
        submission.request(&client, tasks, terms.writable, context.server().is_some()).await?;
    let spec = request.spec.get_or_insert_default();
    (spec.target, spec.land, spec.graph) = (target, terms.land, Some(graph));
    if request.encoded_len() > MAX_REQUEST_BYTES {
        return Err(Error::bad_input(
            "the mission's tasks have more than the 4 MiB that can be submitted",
        )
        .with_hint("put what they share in the objective or an input, or split the mission"));
    }
    if let Some(repository) =
        submission.origin.checkout().filter(|it| it.has_checkout && terms.base == "HEAD")
        && origin::is_dirty(repository).await
    {
        context.printer.warning("the mission starts from HEAD, without your uncommitted changes");
    }
    if let Some(warning) = submission.origin.empty_submodules(&submission.base).await? {
        context.printer.warning(&warning);
    }
    race::start(context, client, request, submission.detected.as_ref(), terms.detach).await
}

/// The file's tasks. One that names no agent gets the configured ones, or else the first that is installed.
pub async fn tasks(
    client: &Client,
    file: &MissionFile,
    submission: &mut Submission,
) -> Result<Tasks> {
    if submission.config.agents.is_none() && file.needs_default_agents() {
        submission.config.agents = Some(List::One(lineup::installed(client).await?.swap_remove(0)));
    }
    let terms = MissionSpec {
        base: submission.base.clone(),
        checks: submission.checks(),
        ..MissionSpec::default()
    };
    file.tasks(&submission.config, terms, submission.origin.checkout().map(|it| it.root.as_path()))
}
