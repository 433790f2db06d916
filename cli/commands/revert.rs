use regatta_proto::RevertTaskRequest;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Follower;
use crate::origin;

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
    let (mission_id, task_id) = crate::latest::unless_given(args.id, args.task);
    let client = context.connect().await?;
    let mission = client.mission(&mission_id).await?;
    let follower = Follower::new(context, client.clone())?;
    let included_files = origin::included_files_for(&mission).await?;
    let request = RevertTaskRequest { mission_id: mission.id, task_id, included_files };
    follower.finish(client.scheduler().revert_task(request).await?.into_inner()).await
}
