use regatta_proto::ResumeMissionRequest;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Follower;

/// Finish a mission that was interrupted or killed, or follow one that is running
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission_id = client.mission(&args.id).await?.id;
    let follower = Follower::new(context, client)?;
    let mission = follower
        .client
        .scheduler()
        .resume_mission(ResumeMissionRequest { mission_id })
        .await?
        .into_inner();
    follower.finish(mission).await
}
