use regatta_proto::{MissionState, TaskPhase};

use crate::context::Context;
use crate::follow::Follower;
use regatta_client::error::{Exit, Result};
use regatta_client::landing;

/// Back a graph's task out through the merge queue, with the tasks that need it
#[derive(clap::Args)]
#[command(override_usage = "regatta revert [OPTIONS] [ID] <TASK>")]
pub struct Args {
    /// The mission, by its id or the start of that [default: latest]
    id: String,
    /// The task
    task: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (mission_id, task_id) = regatta_client::latest::unless_given(args.id, args.task);
    let client = context.connect().await?;
    let mut mission = client.mission(&mission_id).await?;
    let mut follower = Follower::here(context, client.clone(), &mut mission).await?;
    let request = landing::graph::revert_request(
        &client,
        follower.checkout.as_ref(),
        &mission,
        task_id.clone(),
    )
    .await?;
    let mission =
        follower.wait(client.scheduler().revert_task(request).await?.into_inner()).await?;
    let is_reverted =
        mission.tasks.iter().any(|task| task.id == task_id && task.phase() == TaskPhase::Reverted);
    // A mission that was given up stays so, which is no failure of this command's.
    let was_given_up = matches!(mission.state(), MissionState::Abandoned | MissionState::Cancelled);
    let exit = follower.deliver(mission).await?;
    Ok(if is_reverted && was_given_up { Exit::Success } else { exit })
}
