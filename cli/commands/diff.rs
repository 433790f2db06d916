use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::sync::LazyLock;

use console::style;
use regatta_client::origin;
use regatta_git::Git;
use regatta_inspect::display;
use regatta_proto::{Attempt, Mission};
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
    let quotes_names = quotes_names(&mission).await;
    for attempt in attempts {
        let Some(diff) = attempt.candidate.as_ref().and_then(|candidate| candidate.diff.as_ref())
        else {
            context.printer.note(&format!("{} has no changes to show", attempt.id));
            continue;
        };
        // Fetched whole first, so that a damaged diff is never half printed into `git apply`.
        let file = client.download(diff).await?;
        let mut lines = lines(BufReader::new(file), quotes_names);
        if context.printer.json {
            let bytes = lines.collect::<std::io::Result<Vec<_>>>()?.concat();
            let (diff, exact) = (String::from_utf8_lossy(&bytes), str::from_utf8(&bytes).is_ok());
            documents.push(json!({"attemptId": attempt.id, "commit": attempt.commit, "diff": diff, "exact": exact}));
            continue;
        }
        let heading = if chosen.is_none() { format!("# {}\n", attempt.id) } else { String::new() };
        let printed = write!(out, "{}", style(heading).yellow().bold())
            .and_then(|()| lines.try_for_each(|line| print(&line?, &mut out)));
        ui::unless_reader_left(printed)?;
    }
    if context.printer.json {
        context.printer.result(&json!({"missionId": mission.id, "diffs": documents}), "");
    }
    Ok(Exit::Success)
}

/// Whether the user's git writes the bytes of a name that are not ASCII as octal escapes.
async fn quotes_names(mission: &Mission) -> bool {
    let git =
        origin::checkout_for(mission).await.map_or(Git::user("."), |repository| repository.git());
    let setting = git.command(["config", "--type=bool", "core.quotePath"]).answer().await;
    setting.ok().flatten().is_none_or(|value| value == "true")
}

/// A diff's lines with their ends. The ledger has the names in its headers as git writes them by default.
fn lines(
    mut diff: impl BufRead,
    quotes_names: bool,
) -> impl Iterator<Item = std::io::Result<Vec<u8>>> {
    let mut is_header = false;
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        if let Err(error) = diff.read_until(b'\n', &mut line) {
            return Some(Err(error));
        }
        is_header = line.starts_with(b"diff --git ") || (is_header && !line.starts_with(b"@@"));
        (!line.is_empty()).then(|| {
            Ok(if is_header && !quotes_names { display::unquote_names(&line) } else { line })
        })
    })
}

/// Exact bytes into a pipe; colours and no control characters into a terminal.
fn print(line: &[u8], out: &mut impl Write) -> std::io::Result<()> {
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stdout().is_terminal());
    if !*IS_TERMINAL {
        return out.write_all(line);
    }
    let line = text::safe_lines(&String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line)));
    let styled = match line.as_bytes() {
        [b'd', ..] | [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => {
            style(&line).bold()
        }
        [b'+', ..] => style(&line).green(),
        [b'-', ..] => style(&line).red(),
        [b'@', ..] => style(&line).cyan(),
        _ => style(&line),
    };
    writeln!(out, "{styled}")
}
