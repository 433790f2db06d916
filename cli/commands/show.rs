use regatta_proto::GetEvidenceRequest;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::ui::Printer;
use crate::{client, ui};

/// Show a mission's scoreboard, and each candidate's scorecard
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
    /// The attempt whose scorecard to show, by id or number [default: all of them]
    attempt: Option<String>,
    /// Print what scoring was shown, as JSON, and nothing else
    #[arg(long, conflicts_with = "attempt")]
    evidence: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    if args.evidence {
        let evidence =
            client.scheduler().get_evidence(GetEvidenceRequest { mission_id: mission.id }).await?;
        Printer::new(true).result(evidence.get_ref(), "");
        return Ok(Exit::Success);
    }
    let only = args.attempt.map(|given| client::attempt(&mission, &given)).transpose()?;
    context.printer.mission_with(&mission, &ui::scorecards(&mission, only));
    Ok(Exit::Success)
}
