use bytesize::ByteSize;
use regatta_proto::event::Detail;
use regatta_proto::{
    DrainHostRequest, ExplainPlacementRequest, ExplainPlacementResponse, Host, RankedHost,
    RemoveHostRequest,
};
use serde_json::json;

use crate::context::Context;
use crate::ui::{Table, text};
use regatta_client::client::Client;
use regatta_client::error::{Exit, Result};

/// List, drain and remove hosts, and explain where jobs went
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Show the weights, scores and reasons behind a job's placement, or all of a mission's
    #[arg(long, value_name = "JOB")]
    explain: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the hosts (the default)
    List,
    /// Place no more jobs on a host; those that it runs go on
    Drain {
        /// The host
        name: String,
        /// Place jobs on it again
        #[arg(long)]
        undo: bool,
    },
    /// Forget a host; if it still runs, it finishes its jobs and exits
    Remove {
        /// The host
        name: String,
    },
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    if let Some(id) = args.explain {
        return explain(context, &client, id).await;
    }
    match args.action.unwrap_or(Action::List) {
        Action::List => {}
        Action::Drain { name, undo } => {
            drop(client.parent_host().drain_host(DrainHostRequest { name, undo }).await?)
        }
        Action::Remove { name } => {
            drop(client.parent_host().remove_host(RemoveHostRequest { name }).await?)
        }
    }
    let hosts = client.hosts().await?;
    let table = match hosts.as_slice() {
        [] => "No hosts. Add one with `regatta serve worker-host`.".to_owned(),
        _ => Table::with_headings(
            &["host", "state", "jobs", "waiting", "limits", "load", "memory", "agents", "labels"],
            hosts.iter().map(row),
        )
        .render(""),
    };
    context.printer.result(&json!({ "hosts": hosts }), &table);
    Ok(Exit::Success)
}

fn row(host: &Host) -> Vec<String> {
    let reason = host
        .standing
        .as_ref()
        .map(|standing| standing.reason.clone())
        .filter(|reason| !reason.is_empty());
    let cells = [
        Some(host.name.clone()),
        Some(reason.unwrap_or_else(|| "ready".to_owned())),
        host.sample.map(|sample| format!("{}/{}", sample.active, sample.capacity)),
        host.sample.map(|sample| sample.waiting.to_string()),
        Some(
            host.allowances
                .iter()
                .map(|allowance| {
                    format!("{} {} ({})", allowance.limit, allowance.jobs, allowance.binding)
                })
                .collect::<Vec<_>>()
                .join(", "),
        ),
        host.sample.map(|sample| format!("{:.0}%", sample.load * 100.0)),
        host.memory.map(|memory| ByteSize(memory).to_string()),
        Some(host.agents.join(",")),
        Some(host.labels.join(",")),
    ];
    cells.map(|cell| text::safe(cell.as_deref().unwrap_or("unknown"))).to_vec()
}

async fn explain(context: &Context, client: &Client, id: String) -> Result<Exit> {
    // A job's id is its mission's and more.
    let job_ids = if id.contains('-') {
        vec![id]
    } else {
        client.jobs(&client.mission(&id).await?.id).await?.into_iter().map(|job| job.id).collect()
    };
    let mut explained = Vec::new();
    for job_id in job_ids {
        explained.push(
            client
                .scheduler()
                .explain_placement(ExplainPlacementRequest { job_id })
                .await?
                .into_inner(),
        );
    }
    let described: Vec<String> = explained.iter().map(describe).collect();
    context.printer.result(&json!({ "jobs": explained }), &described.join("\n\n"));
    Ok(Exit::Success)
}

fn describe(explanation: &ExplainPlacementResponse) -> String {
    let job = explanation.job.clone().unwrap_or_default();
    let what = format!("{} {}", text::words(job.kind().as_str_name()), job.attempt_id);
    let place =
        if job.host.is_empty() { "has no host".to_owned() } else { format!("is on {}", job.host) };
    let mut lines = vec![text::safe(&format!("Job {} ({}) {place}.", job.id, what.trim_end()))];
    for event in &explanation.placements {
        if let Some(Detail::JobPlaced(placed)) = &event.detail {
            let whose = if event.job_id == job.id {
                String::new()
            } else {
                format!(" of {}, whose worktree it follows", event.job_id)
            };
            lines.extend(
                (!placed.reassigned.is_empty())
                    .then(|| text::safe(&format!("  It was {}.", placed.reassigned))),
            );
            lines.extend([
                text::safe(&format!("  Event {} is the placement{whose}:", event.sequence)),
                ranking(&placed.ranking),
            ]);
        }
    }
    if !explanation.ranking.is_empty() {
        lines
            .extend(["  The hosts stand like this now:".to_owned(), ranking(&explanation.ranking)]);
    }
    lines.join("\n")
}

fn ranking(hosts: &[RankedHost]) -> String {
    let row = |host: &RankedHost| {
        let score = host.score.map(|score| format!("{score:.4}")).unwrap_or_default();
        vec![text::safe(&host.name), format!("{:.2}", host.weight), score, text::safe(&host.reason)]
    };
    Table::with_headings(&["host", "weight", "score", "reason"], hosts.iter().map(row))
        .render("    ")
}
