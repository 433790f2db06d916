use regatta_proto::CancelMissionRequest;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Follower;

/// Stop a mission for good; its work so far stays readable
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission_id = client.mission(&args.id).await?.id;
    let mut follower = Follower::new(context, client)?;
    let mission = follower
        .client
        .scheduler()
        .cancel_mission(CancelMissionRequest { mission_id })
        .await?
        .into_inner();
    context.printer.mission(&follower.wait(mission).await?);
    Ok(Exit::Success)
}
