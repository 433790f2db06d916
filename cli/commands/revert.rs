use regatta_proto::RevertTaskRequest;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Follower;
use crate::origin;

/// Back a graph's task out through the merge queue, with the tasks that need it
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = crate::latest::WORD)]
    id: String,
    /// The task
    task: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let follower = Follower::new(context, client.clone())?;
    let included_files = origin::included_files_for(&mission).await?;
    let request = RevertTaskRequest { mission_id: mission.id, task_id: args.task, included_files };
    follower.finish(client.scheduler().revert_task(request).await?.into_inner()).await
}
