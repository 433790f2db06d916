use indicatif::HumanBytes;
use regatta_proto::{
    CollectGarbageRequest, CollectGarbageResponse, ExpireBlobsRequest, FreedFolder, KeptWorktree,
    time,
};
use serde_json::json;
use tonic::Code;

use crate::context::Context;
use crate::ui::{Table, text};
use regatta_client::config::Timeout;
use regatta_client::decision;
use regatta_client::error::{Error, Exit, Result};

/// Delete idle worktrees; missions, diffs, logs and branches stay
#[derive(clap::Args)]
pub struct Args {
    /// Only say what would be freed
    #[arg(long)]
    dry_run: bool,
    /// Also delete this mission's worktrees that hold work which is in no commit
    #[arg(long, value_name = "ID")]
    discard: Vec<String>,
    /// Also delete the logs and diffs of missions that ended longer ago than this, such as 90d
    #[arg(long, value_name = "DURATION")]
    ledger_retention: Option<Timeout>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (client, dry_run) = (context.connect().await?, args.dry_run);
    let retention = args.ledger_retention.or(context.config(None)?.ledger_retention);
    let mut discard_missions = Vec::new();
    for given in &args.discard {
        discard_missions.push(client.mission(given).await?.id);
    }
    let request = CollectGarbageRequest { dry_run, discard_missions };
    let freed = match client.worker_host().collect_garbage(request).await {
        Err(status) if status.code() == Code::Unimplemented && retention.is_some() => {
            CollectGarbageResponse::default()
        }
        Err(status) if status.code() == Code::Unimplemented => {
            return Err(Error::bad_input("a cluster's worktrees are on its hosts")
                .with_hint("run `regatta gc` on a host, without --server"));
        }
        freed => freed?.into_inner(),
    };
    if !dry_run {
        decision::forget_old()?;
    }
    let verb = if dry_run { "Would free" } else { "Freed" };
    let mut table = Table::default();
    for FreedFolder { kind, bytes, source, path } in &freed.freed {
        let of = if source.is_empty() { path } else { source };
        table.row([HumanBytes(*bytes).to_string(), kind.clone(), text::safe(of)]);
    }
    let mut lines: Vec<String> = table.render("  ").lines().map(str::to_owned).collect();
    lines.push(format!(
        "{verb} {}: {} and {}.",
        HumanBytes(freed.bytes),
        text::count(freed.worktrees as usize, "idle worktree"),
        text::count(freed.mirrors as usize, "mirror"),
    ));
    let mut document = json!(freed);
    if let Some(Timeout(retention)) = retention {
        let micros = i64::try_from(retention.as_micros()).unwrap_or(i64::MAX);
        let before = Some(time::from_micros(time::now_micros().saturating_sub(micros).max(0)));
        let expired = client
            .ledger()
            .expire_blobs(ExpireBlobsRequest { before, dry_run })
            .await?
            .into_inner();
        lines.push(format!(
            "{verb} {} in the ledger: {} of missions that ended more than {} ago.",
            HumanBytes(expired.bytes),
            text::count(expired.blobs as usize, "blob"),
            humantime::format_duration(retention)
        ));
        document["expired"] = json!(expired);
    }
    for KeptWorktree { path, mission_id, uncaptured } in &freed.kept {
        let why = match uncaptured {
            true => format!(
                "it holds work that is in no commit. `regatta gc --discard {mission_id}` deletes it"
            ),
            false => "it is in use until the mission ends or is cancelled".to_owned(),
        };
        let whose = if mission_id.is_empty() {
            String::new()
        } else {
            format!(" for mission {mission_id}")
        };
        lines.push(text::safe(&format!("Kept {path}{whose}: {why}.")));
    }
    context.printer.result(&document, &lines.join("\n"));
    Ok(Exit::Success)
}
