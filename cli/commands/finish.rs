use regatta_proto::FinishRoundRequest;

use crate::context::Context;
use crate::follow::Follower;
use regatta_client::error::{Exit, Result};
use regatta_client::selection::Selection;

/// Stop waiting for the agents that are still at work, asking or parked, and score what there is
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// For a graph: the task
    #[arg(long)]
    task: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let task_id = Selection::task_of(&mission, args.task.as_deref())?.id.clone();
    let follower = Follower::new(context, client.clone())?;
    let called = client
        .scheduler()
        .finish_round(FinishRoundRequest { mission_id: mission.id.clone(), task_id })
        .await?
        .into_inner();
    match mission.graph {
        Some(_) => {
            follower.finish_if_woken(&mission, called, "The task is scored as it stands.").await
        }
        None => follower.finish(called).await,
    }
}
