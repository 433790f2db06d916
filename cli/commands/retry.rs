use regatta_client::error::{Exit, Result};
use regatta_client::{fanout, landing, origin};
use regatta_proto::RetryTasksRequest;

use crate::context::Context;
use crate::follow::Follower;
use crate::launch;

/// Run a graph's failed tasks again, and then what they blocked; or a fan-out's holds, as a new one
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// Failed or reverted tasks, or held items [default: all that have failed or are held]
    tasks: Vec<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mut mission = client.mission(&args.id).await?;
    if mission.tally.is_some() {
        let copy = origin::move_here(&client, &mut mission).await?;
        let request = fanout::retry::request(&client, copy, mission, &args.tasks).await?;
        return launch::submit(context, client, request, &Default::default(), false).await;
    }
    let follower = Follower::here(context, client.clone(), &mut mission).await?;
    landing::graph::refresh(&client, follower.checkout.as_ref(), &mission).await?;
    let included_files = origin::included_files_for(&mission).await?;
    let request =
        RetryTasksRequest { mission_id: mission.id, task_ids: args.tasks, included_files };
    follower.finish(client.scheduler().retry_tasks(request).await?.into_inner()).await
}
