use regatta_proto::AbandonMissionRequest;

use crate::context::Context;
use crate::follow::Follower;
use regatta_client::decision;
use regatta_client::error::{Exit, Result};

/// Give a mission up once you have seen it: all of it stays readable, and nothing more is published
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission_id = client.mission(&args.id).await?.id;
    let token = decision::view(&client, &mission_id, "", |_, _| true).await?.token;
    let mut follower = Follower::new(context, client.clone())?.quiet();
    let mission =
        client.scheduler().abandon_mission(AbandonMissionRequest { mission_id, token }).await?;
    context.printer.mission(&follower.wait(mission.into_inner()).await?);
    Ok(Exit::Success)
}
