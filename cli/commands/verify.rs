use regatta_proto::{VerifyMissionRequest, VerifyMissionResponse};
use serde_json::json;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::ui::text;

/// Check the ledger for events that were edited, dropped or reordered, and for damaged blobs
#[derive(clap::Args)]
pub struct Args {
    /// The mission [default: all of them]
    id: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let missions = match args.id {
        Some(id) => vec![client.mission(&id).await?],
        None => client.missions(usize::MAX).await?,
    };
    let mut reports = Vec::new();
    for mission in missions {
        reports.push(
            client
                .scheduler()
                .verify_mission(VerifyMissionRequest { mission_id: mission.id })
                .await?
                .into_inner(),
        );
    }

    let damaged = reports.iter().filter(|report| !report.problems.is_empty()).count();
    let total = |of: fn(&VerifyMissionResponse) -> u32| {
        reports.iter().map(|report| of(report) as usize).sum()
    };
    let mut lines: Vec<String> = reports
        .iter()
        .flat_map(|report| {
            report
                .problems
                .iter()
                .map(|problem| text::safe(&format!("{}: {problem}", report.mission_id)))
        })
        .collect();
    let missions = text::count(reports.len(), "mission");
    lines.push(match damaged {
        0 => format!("The ledger is whole: {missions}, {}, {}.", text::count(total(|r| r.events), "event"), text::count(total(|r| r.blobs), "blob")),
        _ => format!("The record of {damaged} of {missions} is damaged and proves nothing. Restore Regatta's home from a backup."),
    });
    context.printer.result(&json!({"whole": damaged == 0, "missions": reports}), &lines.join("\n"));
    Ok(if damaged == 0 { Exit::Success } else { Exit::NoResult })
}
