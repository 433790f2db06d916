use regatta_proto::{ListMissionsRequest, Mission, time};
use serde_json::json;

use crate::context::Context;
use crate::ui::{self, Table, text};
use regatta_client::error::{Exit, Result};

const TITLE_WIDTH: usize = 50;

/// List missions, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Show at most this many
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Show all of them
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Only those with each of these words in their id, title, repository or agents
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let limit = if args.all { usize::MAX } else { args.limit };
    let like = ListMissionsRequest {
        search: args.search.clone().unwrap_or_default(),
        ..Default::default()
    };
    let mut missions =
        context.connect().await?.missions_like(like, limit.saturating_add(1)).await?;
    let has_more = missions.len() > limit;
    missions.truncate(limit);
    let table = match missions.as_slice() {
        [] if args.search.is_some() => "No mission matches.".to_owned(),
        [] => "No missions yet. Start one with `regatta race`, or try `regatta demo`.".to_owned(),
        _ => Table::with_headings(
            &["mission", "state", "age", "repository", "winner", "assurance", "task"],
            missions.iter().map(row),
        )
        .render(""),
    };
    context.printer.result(&json!({ "missions": missions, "more": has_more }), &table);
    if has_more {
        context.printer.note("There are older ones; --all lists them.");
    }
    Ok(Exit::Success)
}

fn row(mission: &Mission) -> Vec<String> {
    let source = mission.spec.as_ref().map(|spec| spec.source().place()).unwrap_or_default();
    let age =
        match time::between(mission.create_time.unwrap_or_default(), time::now()).as_secs() / 60 {
            minutes @ 0..60 => format!("{minutes}m"),
            minutes @ 60..2880 => format!("{}h", minutes / 60),
            minutes => format!("{}d", minutes / 1440),
        };
    vec![
        mission.id.clone(),
        ui::mission_state(mission),
        age,
        text::safe(source.rsplit('/').next().unwrap_or_default()),
        mission.winner().map(|winner| winner.id.clone()).unwrap_or_default(),
        mission.winner().map(|_| mission.tasks[0].assurance.clone()).unwrap_or_default(),
        text::clipped(&mission.title, TITLE_WIDTH),
    ]
}
