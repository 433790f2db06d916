use regatta_proto::{Mission, time};
use serde_json::json;

use crate::context::Context;
use crate::error::{Exit, Result};
use crate::ui::{self, Table, text};

const TITLE_WIDTH: usize = 50;

/// List missions, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Show at most this many [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let missions = context.connect().await?.missions(args.limit.unwrap_or(usize::MAX)).await?;
    let table = match missions.as_slice() {
        [] => "No missions yet. Start one with `regatta race`, or try `regatta demo`.".to_owned(),
        _ => Table::with_headings(
            &["mission", "state", "age", "repository", "winner", "task"],
            missions.iter().map(row),
        )
        .render(""),
    };
    context.printer.result(&json!({ "missions": missions }), &table);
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
        text::clipped(&mission.title, TITLE_WIDTH),
    ]
}
