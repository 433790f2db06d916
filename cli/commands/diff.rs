use std::io::{BufRead, BufReader, IsTerminal, Write};

use console::style;
use regatta_proto::Attempt;
use serde_json::json;

use crate::context::Context;
use crate::ui::{self, text};
use regatta_client::decision;
use regatta_client::error::{Exit, Result};
use regatta_client::selection::Selection;

/// Print a candidate's change, in the form that `git apply` takes
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The attempt, by id or number; for a graph, TASK or TASK/ATTEMPT [default: the result, or else every attempt]
    attempt: Option<String>,
    /// Print to the terminal, and not through $REGATTA_PAGER, $PAGER or less
    #[arg(long)]
    no_pager: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    decision::remember(&mission);
    let selection = Selection::of(&mission, args.attempt.as_deref())?;
    let whole = selection.task.is_none().then(|| Attempt {
        id: mission.id.clone(),
        commit: mission.result().map(|result| result.commit.clone()).unwrap_or_default(),
        candidate: mission.result().cloned(),
        ..Attempt::default()
    });
    let chosen = selection.or_winner().or(whole.as_ref());
    let attempts: Vec<&Attempt> = chosen.map_or_else(
        || selection.task.iter().flat_map(|task| &task.attempts).collect(),
        |attempt| vec![attempt],
    );

    let (mut out, mut documents) =
        (ui::Pager::open(!args.no_pager && !context.printer.json), Vec::new());
    for attempt in attempts {
        let Some(diff) = attempt.candidate.as_ref().and_then(|candidate| candidate.diff.as_ref())
        else {
            context.printer.note(&format!("{} has no changes to show", attempt.id));
            continue;
        };
        // Fetched whole first, so that a damaged diff is never half printed into `git apply`.
        let file = client.download(diff).await?;
        if context.printer.json {
            let bytes = fs_err::read(file.path())?;
            let (diff, exact) = (String::from_utf8_lossy(&bytes), str::from_utf8(&bytes).is_ok());
            documents.push(json!({"attemptId": attempt.id, "commit": attempt.commit, "diff": diff, "exact": exact}));
            continue;
        }
        let heading = if chosen.is_none() { format!("# {}\n", attempt.id) } else { String::new() };
        let printed = write!(out, "{}", style(heading).yellow().bold())
            .and_then(|()| print(BufReader::new(file), &mut out));
        ui::unless_reader_left(printed)?;
    }
    if context.printer.json {
        context.printer.result(&json!({"missionId": mission.id, "diffs": documents}), "");
    }
    Ok(Exit::Success)
}

/// Exact bytes into a pipe; colours and no control characters into a terminal.
fn print(mut diff: impl BufRead, out: &mut impl Write) -> std::io::Result<()> {
    if !std::io::stdout().is_terminal() {
        return std::io::copy(&mut diff, out).map(drop);
    }
    for line in diff.split(b'\n') {
        let line = text::safe_lines(&String::from_utf8_lossy(&line?));
        let styled = match line.as_bytes() {
            [b'd', ..] | [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => {
                style(&line).bold()
            }
            [b'+', ..] => style(&line).green(),
            [b'-', ..] => style(&line).red(),
            [b'@', ..] => style(&line).cyan(),
            _ => style(&line),
        };
        writeln!(out, "{styled}")?;
    }
    Ok(())
}
