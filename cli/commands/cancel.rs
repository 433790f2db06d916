use std::time::Duration;

use regatta_proto::watch_mission_response::Update;
use regatta_proto::{CancelMissionRequest, WatchMissionRequest};

use crate::context::Context;
use crate::error::{Error, Exit, Result};

const PATIENCE: Duration = Duration::from_secs(60);

/// Stop a mission for good; its work so far stays readable
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = crate::latest::WORD)]
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission_id = client.mission(&args.id).await?.id;
    let mut scheduler = client.scheduler();
    let mut mission = scheduler
        .cancel_mission(CancelMissionRequest { mission_id: mission_id.clone() })
        .await?
        .into_inner();
    let request = WatchMissionRequest { mission_id, skip_events: true, after_sequence: 0 };
    let mut updates = scheduler.watch_mission(request).await?.into_inner();
    let ended = async {
        while let Some(response) = updates.message().await? {
            if let Some(Update::Mission(latest)) = response.update {
                mission = latest;
            }
        }
        Ok::<_, Error>(())
    };
    tokio::time::timeout(PATIENCE, ended).await.map_err(|_| {
        Error::failed("the cancellation is recorded, but the mission's jobs have not ended yet")
            .with_hint("if the command that runs it is suspended, bring it back with `fg`; it then stops them")
    })??;
    context.printer.mission(&mission);
    Ok(Exit::Success)
}
