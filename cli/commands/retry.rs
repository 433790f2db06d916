use regatta_proto::RetryTasksRequest;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Follower;
use crate::{landing, origin};

/// Run a graph's failed tasks again, and then what they blocked
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
    /// Failed or reverted tasks [default: all that have failed]
    tasks: Vec<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let follower = Follower::new(context, client.clone())?;
    landing::graph::refresh(&client, &mission).await?;
    let included_files = origin::included_files_for(&mission).await?;
    let request =
        RetryTasksRequest { mission_id: mission.id, task_ids: args.tasks, included_files };
    follower.finish(client.scheduler().retry_tasks(request).await?.into_inner()).await
}
