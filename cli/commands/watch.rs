use std::io::IsTerminal;

use regatta_proto::MissionState;

use crate::context::Context;
use crate::follow::Follower;
use crate::ui;
use crate::watch;
use regatta_client::error::{Error, Exit, Result};

/// Follow a mission on the full screen, with keys to continue, finish, pick and land
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    if !std::io::stdout().is_terminal() || context.printer.json {
        return Err(Error::bad_input("`regatta watch` needs a terminal")
            .with_hint("`regatta resume` follows a mission without one"));
    }
    let client = context.connect().await?;
    let (mission, has_woken_it) =
        watch::run(context, &client, client.mission(&args.id).await?).await?;
    let has_more_to_do = match mission.state() {
        // Without a server, what was set going from here runs in this process.
        MissionState::Running => context.server().is_none(),
        // Its terms may ask for a landing or a pull request.
        MissionState::AwaitingLanding | MissionState::Complete => !ui::has_landed(&mission),
        _ => false,
    };
    if has_woken_it && has_more_to_do {
        return Follower::new(context, client)?.finish(mission).await;
    }
    regatta_client::decision::remember(&mission);
    context.printer.mission(&mission);
    Ok(Exit::Success)
}
