use futures_util::future::join_all;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::preview::Preview;
use regatta_client::selection::Selection;
use regatta_proto::{Attempt, Mission, Task};
use serde_json::json;

use crate::context::Context;
use crate::interrupts::Interrupts;

const BASE: &str = "base";

/// Run a candidate with the project's `preview` command, in the sandbox, and print its address
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The attempt, by id or number, or `base`; for a graph, TASK or TASK/ATTEMPT [default: the winner, or else every candidate and the base]
    attempt: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let (task, attempts) = choose(&mission, args.attempt.as_deref())?;
    let names =
        Vec::from_iter(attempts.iter().map(|attempt| attempt.map_or(BASE, |attempt| &attempt.id)));
    let (host, options, mut interrupts) =
        (context.own_host(&client).await?, context.options(), Interrupts::catch()?);
    context.printer.note(&format!("Starting the preview of {}…", names.join(", ")));

    let serve = async {
        let started = join_all(
            attempts
                .iter()
                .map(|attempt| Preview::start(&host, &options, &mission, task, *attempt)),
        )
        .await;
        let warn = |name: &str, error: Error| {
            context.printer.warning(&format!("{name}: {}", error.in_one_line()))
        };
        if started.iter().all(Result::is_err) {
            return started.into_iter().try_for_each(|failed| failed.map(drop));
        }
        let running = names.iter().zip(started).filter_map(|(name, preview)| {
            Some((*name, preview.map_err(|error| warn(name, error)).ok()?))
        });
        let running = Vec::from_iter(running);
        let line = |(name, preview): &(&str, Preview)| {
            if names.len() == 1 { preview.url.clone() } else { format!("{}  {name}", preview.url) }
        };
        let each = Vec::from_iter(
            running.iter().map(|(name, preview)| json!({"attemptId": name, "url": preview.url})),
        );
        let document = json!({"missionId": mission.id, "url": each[0]["url"], "previews": each});
        context.printer.result(&document, &Vec::from_iter(running.iter().map(line)).join("\n"));
        context.printer.note("Serving until Ctrl-C, or until nobody has used it for a while.");
        let until_stopped = async |(name, preview): (&str, Preview)| {
            preview.stopped().await.map(|()| {
                context.printer.note(&format!("The preview of {name} was idle, and has stopped."))
            })
        };
        join_all(running.into_iter().map(until_stopped)).await.into_iter().collect()
    };
    tokio::select! {
        served = serve => served.map(|()| Exit::Success),
        () = interrupts.next() => Ok(Exit::Success),
    }
}

/// The task, and its attempts to serve, where none stands for the base.
fn choose<'m>(
    mission: &'m Mission,
    given: Option<&str>,
) -> Result<(&'m Task, Vec<Option<&'m Attempt>>)> {
    let selection =
        match (Selection::of(mission, given), given.and_then(|given| given.strip_suffix(BASE))) {
            (Err(_), Some(task)) if task.is_empty() || task.ends_with('/') => {
                return Ok((Selection::task_of(mission, task.strip_suffix('/'))?, vec![None]));
            }
            (selection, _) => selection?,
        };
    let task = selection.task.ok_or_else(|| {
        Error::bad_input(format!(
            "mission {} is a graph, and a preview is of one of its tasks",
            mission.id
        ))
        .with_hint("name the task after the mission")
    })?;
    let every_candidate = || {
        task.attempts
            .iter()
            .filter(|attempt| attempt.candidate.is_some())
            .map(Some)
            .chain([None])
            .collect()
    };
    Ok((task, selection.or_winner().map_or_else(every_candidate, |attempt| vec![Some(attempt)])))
}
