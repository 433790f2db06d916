use regatta_proto::{Gate, GetGateRequest};

use crate::context::Context;
use crate::ui::text;
use regatta_client::error::{Exit, Result};

/// The rest are in the JSON.
const MAX_SHOWN: usize = 50;

/// Exit 0 if a mission is complete, and otherwise 1, with what blocks it
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let request = GetGateRequest { mission_id: client.mission(&args.id).await?.id };
    let gate = client.scheduler().get_gate(request).await?.into_inner();
    context.printer.result(&gate, &describe(&gate));
    Ok(if gate.passed { Exit::Success } else { Exit::NoResult })
}

pub fn describe(gate: &Gate) -> String {
    let id = text::safe(&gate.mission_id);
    if gate.passed {
        return format!("Mission {id} is complete at {}.", text::safe(text::short(&gate.commit)));
    }
    let shown = gate
        .blockers
        .iter()
        .take(MAX_SHOWN)
        .map(|blocker| format!("\n  {}", text::safe(&blocker.message)));
    let more = gate
        .blockers
        .len()
        .checked_sub(MAX_SHOWN + 1)
        .map(|more| format!("\n  and {} more", more + 1));
    format!("Mission {id} is not complete:{}", shown.chain(more).collect::<String>())
}
