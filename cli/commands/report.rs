use std::path::PathBuf;

use regatta_console::compare::Comparison;
use regatta_proto::Mission;
use serde_json::json;

use crate::context::Context;
use crate::ui;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::selection::Selection;

const MAX_TASKS: usize = 50;

/// Write the compare page as one HTML file that needs nothing else
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// For a graph: the task [default: all that have attempts]
    task: Option<String>,
    /// The file to write [default: regatta-ID.html]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let named = Selection::of(&mission, args.task.as_deref())?.task;
    let tasks: Vec<_> = named
        .map_or(mission.tasks.iter().filter(|task| !task.attempts.is_empty()).collect(), |task| {
            vec![task]
        });
    if !(1..=MAX_TASKS).contains(&tasks.len()) {
        return Err(Error::bad_input(format!(
            "a report compares the attempts of 1 to {MAX_TASKS} tasks, and this mission has {}",
            tasks.len()
        ))
        .with_hint("name a task; for a fan-out, `regatta rows` gives a table"));
    }
    let mut compared = Vec::new();
    for task in tasks {
        compared.push(Comparison::of(&client, Mission::clone(&mission), &task.id).await?);
    }
    let page =
        regatta_console::report::page(&client, &mission.title, &compared, &ui::plain(&mission))
            .await?;
    let file = args.output.unwrap_or(format!("regatta-{}.html", mission.id).into());
    fs_err::write(&file, page)
        .map_err(|error| Error::bad_input(error).with_hint("name another file with --output"))?;
    let file = file.display().to_string();
    context.printer.result(&json!({"missionId": mission.id, "file": file}), &ui::text::safe(&file));
    Ok(Exit::Success)
}
