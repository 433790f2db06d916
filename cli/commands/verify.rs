use std::path::Path;

use regatta_graph::proof::{self, Flaw};
use regatta_proto::{Assurance, VerifyMissionRequest, VerifyMissionResponse};
use serde_json::json;

use crate::context::Context;
use crate::ui::text;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::text_file;

const MAX_PROOF_BYTES: usize = 256 << 20;

/// Check the ledger for events that were edited, dropped or reordered and for damaged blobs; or check a proof
#[derive(clap::Args)]
pub struct Args {
    /// The mission, or a file from `regatta proof` [default: every mission]
    #[arg(value_name = "ID|FILE")]
    id: Option<String>,
    /// The public key that must have signed the proof
    #[arg(long, value_name = "HEX", requires = "id")]
    key: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let is_file =
        |given: &&str| args.key.is_some() || Path::new(given).is_file() || given.ends_with(".json");
    if let Some(file) = args.id.as_deref().filter(is_file) {
        return check_proof(context, Path::new(file), args.key.as_deref());
    }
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

/// Needs no home and no server.
fn check_proof(context: &Context, file: &Path, wanted: Option<&str>) -> Result<Exit> {
    let refuse = |why: &str| {
        Error::new(Exit::NoResult, format!("{} proves nothing: {why}", file.display()))
            .with_hint("export it again with `regatta proof`")
    };
    let (proof, key) =
        proof::check(&text_file::read_text(file, MAX_PROOF_BYTES)?).map_err(|flaw| match flaw {
            Flaw::NotAProof => Error::bad_input(format!("{} is not a proof", file.display()))
                .with_hint("`regatta proof ID` makes one"),
            Flaw::Signature => refuse("it was changed after it was signed"),
            Flaw::Inconsistent => refuse("its figures do not follow from its records"),
        })?;
    if wanted.is_some_and(|wanted| !wanted.trim().eq_ignore_ascii_case(&key)) {
        return Err(refuse(&format!("it was signed with another key, {key}")));
    }
    let (gate, reached) =
        (proof.gate.clone().unwrap_or_default(), proof.parallelism.unwrap_or_default());
    let mut lines = vec![
        match wanted {
            Some(_) => "The proof is as that key signed it.".to_owned(),
            None => format!(
                "The proof is as the key {key} signed it. Anyone can make a key: give --key to require yours."
            ),
        },
        super::gate::describe(&gate),
        format!(
            "{}, with {}: {} at once at the peak, and {:.1} on average.",
            text::count(proof.tasks.len(), "task"),
            text::count(proof.agent_runs.len(), "agent run"),
            reached.peak,
            reached.busy_ms as f64 / reached.elapsed_ms.max(1) as f64
        ),
    ];
    let winners = Assurance::ALL.into_iter().filter_map(|assurance| {
        let count = proof.tasks.iter().filter(|task| task.assurance == assurance.name()).count();
        (count > 0).then(|| format!("{count} {}", assurance.name()))
    });
    let winners = winners.collect::<Vec<_>>().join(", ");
    lines.extend((!winners.is_empty()).then(|| format!("Winners: {winners}.")));
    lines.extend(
        proof
            .ledger_problems
            .iter()
            .map(|problem| text::safe(&format!("Its ledger was damaged: {problem}"))),
    );
    let whole = proof.ledger_problems.is_empty();
    context.printer.result(
        &json!({"whole": whole, "publicKey": key, "gate": gate, "parallelism": reached}),
        &lines.join("\n"),
    );
    Ok(if whole && gate.passed { Exit::Success } else { Exit::NoResult })
}
