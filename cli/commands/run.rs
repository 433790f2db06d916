use std::path::PathBuf;

use prost::Message;
use regatta_proto::{Amount, MissionSpec};

use crate::client::Client;
use crate::config::List;
use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::launch::{self, Draft, MissionArgs, Start, TermsArgs};
use crate::mission_file::{MissionFile, Tasks};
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
    #[command(flatten)]
    terms: TermsArgs,
    #[command(flatten)]
    mission: MissionArgs,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let file = MissionFile::read(&args.file)?;
    let client = context.connect().await?;
    run_file(context, client, &file, args.mission, args.terms, Amount::default()).await
}

/// `spent` comes out of the budget first.
pub async fn run_file(
    context: &Context,
    client: Client,
    file: &MissionFile,
    args: MissionArgs,
    terms: TermsArgs,
    spent: Amount,
) -> Result<Exit> {
    let Draft { client, mut request, detected, warnings } =
        draft(context, client, file, &args, spent).await?;
    request.terms_digest = terms.terms.unwrap_or_default();
    warnings.iter().for_each(|warning| context.printer.warning(warning));
    if terms.dry_run {
        let terms = client.scheduler().preview_mission(request).await?.into_inner();
        ui::rehearse(context.printer, &terms, &client.hosts().await?);
        return Ok(Exit::Success);
    }
    launch::submit(context, client, request, detected.as_ref(), args.detach).await
}

pub async fn draft(
    context: &Context,
    client: Client,
    file: &MissionFile,
    args: &MissionArgs,
    spent: Amount,
) -> Result<Draft> {
    let Start { origin, base, aim, config, checkout } = args.start(context, file.layer()).await?;
    let mut submission = Submission::new(origin, base, config).await?;
    let Tasks { graph, mut tasks, mut inputs } = tasks(&client, file, &mut submission).await?;
    let mut stored = std::collections::BTreeMap::new();
    while let Some((digest, file)) = inputs.pop_first() {
        stored.insert(digest, client.blobs().upload(&file).await?);
    }
    for blob in
        tasks.iter_mut().flat_map(|task| &mut task.inputs).flat_map(|input| &mut input.content)
    {
        *blob = stored[&blob.digest].clone();
    }
    let mut request = submission
        .request(&client, tasks, &args.access.layer(), context.server().is_some())
        .await?;
    let spec = request.spec.get_or_insert_default();
    aim.set(spec);
    spec.graph = Some(graph);
    spec.budget
        .iter_mut()
        .flat_map(|it| &mut it.total)
        .for_each(|total| *total = total.minus(spent));
    if request.encoded_len() > MAX_REQUEST_BYTES {
        return Err(Error::bad_input(
            "the mission's tasks have more than the 4 MiB that can be submitted",
        )
        .with_hint("put what they share in the objective or an input, or split the mission"));
    }
    let warnings = launch::warnings(&submission, checkout.as_ref(), "").await?;
    Ok(Draft { client, request, detected: submission.detected, warnings })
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
