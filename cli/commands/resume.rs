use regatta_proto::ResumeMissionRequest;

use crate::context::Context;
use crate::follow::Follower;
use regatta_client::error::{Exit, Result};
use regatta_client::landing;

/// Finish a mission that was interrupted or killed, or follow one that is running
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mut mission = client.mission(&args.id).await?;
    let follower = Follower::here(context, client, &mut mission).await?;
    landing::graph::refresh(&follower.client, follower.checkout.as_ref(), &mission).await?;
    let mission = follower
        .client
        .scheduler()
        .resume_mission(ResumeMissionRequest { mission_id: mission.id })
        .await?
        .into_inner();
    follower.finish(mission).await
}
