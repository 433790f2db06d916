use crate::context::Context;
use crate::error::{Exit, Result};

/// Show a mission's scoreboard
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let mission = context.connect().await?.mission(&args.id).await?;
    context.printer.mission(&mission);
    Ok(Exit::Success)
}
