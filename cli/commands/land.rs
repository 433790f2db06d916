use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Follower;
use crate::landing;

/// Commit the result to the target branch, merging and checking again if that has moved
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
    /// The branch to move [default: the one that the mission started from]
    #[arg(long, value_name = "BRANCH")]
    target: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let mut follower = Follower::new(context, client.clone())?;
    if mission.graph.is_some() {
        return follower.finish(landing::graph::aim(&client, &mission, args.target).await?).await;
    }
    let mission = landing::land(&mut follower, mission, args.target).await?;
    Ok(follower.conclude(&mission))
}
