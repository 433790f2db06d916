use indicatif::HumanBytes;
use regatta_proto::{CollectGarbageRequest, KeptWorktree};
use tonic::Code;

use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::ui::text;

/// Delete idle worktrees; missions, diffs, logs and branches stay
#[derive(clap::Args)]
pub struct Args {
    /// Only say what would be freed
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(context: &mut Context, Args { dry_run }: Args) -> Result<Exit> {
    let freed = match context
        .connect()
        .await?
        .worker_host()
        .collect_garbage(CollectGarbageRequest { dry_run })
        .await
    {
        Err(status) if status.code() == Code::Unimplemented => {
            return Err(Error::bad_input("a cluster's worktrees are on its hosts")
                .with_hint("run `regatta gc` on a host, without --server"));
        }
        freed => freed?.into_inner(),
    };
    let mut lines = vec![format!(
        "{} {}: {} and {}.",
        if dry_run { "Would free" } else { "Freed" },
        HumanBytes(freed.bytes),
        text::count(freed.worktrees as usize, "idle worktree"),
        text::count(freed.mirrors as usize, "mirror"),
    )];
    for KeptWorktree { path, mission_id, uncaptured } in &freed.kept {
        let why = if *uncaptured {
            "it holds work that is in no commit"
        } else {
            "it is in use until the mission ends or is cancelled"
        };
        lines.push(text::safe(&format!("Kept {path} for mission {mission_id}: {why}.")));
    }
    context.printer.result(&freed, &lines.join("\n"));
    Ok(Exit::Success)
}
