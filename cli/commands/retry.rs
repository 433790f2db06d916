use regatta_client::error::{Exit, Result};
use regatta_client::{fanout, forms, origin};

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
    let mission =
        forms::retry_tasks(&client, follower.checkout.as_ref(), &mission, args.tasks).await?;
    follower.finish(mission).await
}
