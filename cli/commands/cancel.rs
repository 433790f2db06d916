use std::time::Duration;

use regatta_proto::CancelMissionRequest;

use crate::context::Context;
use regatta_client::error::{Error, Exit, Result};

const PATIENCE: Duration = Duration::from_secs(60);

/// Stop a mission for good; its work so far stays readable
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let request = CancelMissionRequest { mission_id: client.mission(&args.id).await?.id };
    let cancelled = client.scheduler().cancel_mission(request).await?.into_inner();
    let ended = tokio::time::timeout(PATIENCE, client.until_at_rest(&cancelled.id)).await;
    let ended = ended.map_err(|_| {
        Error::failed("the cancellation is recorded, but the mission's jobs have not ended yet")
            .with_hint("if the command that runs it is suspended, bring it back with `fg`; it then stops them")
    })??;
    context.printer.mission(&ended.unwrap_or(cancelled));
    Ok(Exit::Success)
}
