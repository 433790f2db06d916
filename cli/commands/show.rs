use regatta_proto::GetEvidenceRequest;

use crate::context::Context;
use crate::ui::{self, Printer};
use regatta_client::decision;
use regatta_client::error::{Exit, Result};
use regatta_client::selection::Selection;

/// Show a mission's scoreboard, and each candidate's scorecard
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The attempt whose scorecard to show, by id or number; for a graph, TASK or TASK/ATTEMPT [default: all of them]
    attempt: Option<String>,
    /// Print what scoring was shown, as JSON, and nothing else
    #[arg(long)]
    evidence: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    decision::remember(&mission);
    let Selection { task, attempt } = Selection::of(&mission, args.attempt.as_deref())?;
    match task {
        _ if args.evidence => {
            let task_id = task.map(|task| task.id.clone()).unwrap_or_default();
            let evidence = client
                .scheduler()
                .get_evidence(GetEvidenceRequest { mission_id: mission.id, task_id })
                .await?;
            Printer::new(true).result(evidence.get_ref(), "");
        }
        Some(task) if mission.graph.is_some() => {
            context.printer.result(&mission, &ui::task(&mission, task, attempt))
        }
        None if mission.tally.is_some() => {
            crate::ui::rows::print(&client, context.printer, &mission).await?
        }
        _ => context.printer.mission_with(
            &mission,
            &task.map(|task| ui::scorecards(task, attempt)).unwrap_or_default(),
        ),
    }
    Ok(Exit::Success)
}
