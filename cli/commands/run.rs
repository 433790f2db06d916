use std::path::PathBuf;

use regatta_client::client::Client;
use regatta_client::config::Config;
use regatta_client::draft::Draft;
use regatta_client::error::{Exit, Result};
use regatta_client::mission_file::MissionFile;
use regatta_proto::Amount;

use crate::context::Context;
use crate::flags::{MissionArgs, TermsArgs};
use crate::{launch, ui};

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
        args.request(context, Config::default())?.draft_graph(client, file, spent).await?;
    request.terms_digest = terms.terms.unwrap_or_default();
    warnings.iter().for_each(|warning| context.printer.warning(warning));
    if terms.dry_run {
        let terms = client.scheduler().preview_mission(request).await?.into_inner();
        ui::rehearse(context.printer, &terms, &client.hosts().await?);
        return Ok(Exit::Success);
    }
    launch::submit(context, client, request, &detected, args.detach).await
}
