use std::collections::BTreeMap;
use std::time::Duration;

use regatta_proto::{Attempt, AttemptSpec, AttemptState, Mission, Usage, time};
use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::ui::{Table, text};
use regatta_client::error::{Exit, Result};

const NAME_WIDTH: usize = 48;

/// Show how each agent and each approach has done in your races
#[derive(clap::Args)]
pub struct Args {
    /// Count only this many of the newest missions [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

/// One agent's or one approach's part in the races that were decided.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    name: String,
    attempts: usize,
    /// Its attempts that passed the checks and were eligible.
    passed: usize,
    wins: usize,
    median_seconds: Option<f64>,
    /// All its attempts' time and cost, over its wins. The cost is none if any attempt's is unknown.
    seconds_per_win: Option<f64>,
    cost_per_win_micro_usd: Option<u64>,
}

/// An agent's attempt, with the entry that it was or that it repairs.
struct Run<'a> {
    spec: &'a AttemptSpec,
    attempt: &'a Attempt,
    won: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mut missions = client.missions(args.limit.unwrap_or(usize::MAX)).await?;
    for mission in missions
        .iter_mut()
        .filter(|mission| mission.graph.as_ref().is_some_and(|graph| graph.partial))
    {
        *mission = client.mission(&mission.id).await?;
    }
    missions.retain(|mission| mission.tasks.iter().any(|task| task.verdict.is_some()));
    let runs: Vec<Run> = missions.iter().flat_map(runs).collect();
    let agents = records(&runs, AttemptSpec::label);
    let approaches = records(&runs, |spec| spec.approach.clone());
    let tasks = missions.iter().flat_map(|mission| &mission.tasks);
    let led = tasks.filter_map(|task| Some((task, &task.verdict.as_ref()?.leader)));
    let picks: Vec<bool> = led
        .filter(|(task, leader)| !leader.is_empty() && !task.winner.is_empty())
        .map(|(task, leader)| task.winner != *leader)
        .collect();
    let overruled = picks.iter().filter(|overruled| **overruled).count();

    let mut sections = vec![table("agent", &agents), table("approach", &approaches)];
    sections.push(match picks.len() {
        0 => "No race has had a winner yet.".to_owned(),
        all => format!(
            "A person overruled {overruled} of {} ({}%).",
            text::count(all, "pick"),
            100 * overruled / all
        ),
    });
    let document = json!({"agents": agents, "approaches": approaches, "picks": picks.len(), "overruled": overruled});
    context.printer.result(&document, &text::paragraphs(sections));
    Ok(Exit::Success)
}

fn runs(mission: &Mission) -> impl Iterator<Item = Run<'_>> {
    let tasks = mission.tasks.iter().zip(mission.spec.iter().flat_map(|spec| &spec.tasks));
    let raced = tasks.filter(|(task, spec)| task.verdict.is_some() && !spec.is_read_only());
    raced.flat_map(|(task, spec)| {
        task.attempts.iter().filter_map(|attempt| {
            let is_its = |entered: &&AttemptSpec| {
                entered.id == attempt.id.trim_end_matches("-repair") && entered.agent().is_some()
            };
            Some(Run {
                spec: spec.attempts.iter().find(is_its)?,
                attempt,
                won: task
                    .winning_attempt()
                    .is_some_and(|winner| [&winner.id, &winner.made_by].contains(&&attempt.id)),
            })
        })
    })
}

/// Most wins first.
fn records(runs: &[Run], name: fn(&AttemptSpec) -> String) -> Vec<Record> {
    let mut groups: BTreeMap<String, Vec<&Run>> = BTreeMap::new();
    runs.iter().for_each(|run| groups.entry(name(run.spec)).or_default().push(run));
    let record = |(name, runs): (String, Vec<&Run>)| {
        let wins = runs.iter().filter(|run| run.won).count();
        let mut times: Vec<Duration> = runs
            .iter()
            .filter_map(|run| run.attempt.duration)
            .map(|duration| time::to_std(Some(duration)))
            .collect();
        times.sort();
        let cost: Option<u64> =
            runs.iter().map(|run| run.attempt.report.as_ref()?.usage?.cost_micro_usd).sum();
        Record {
            name,
            attempts: runs.len(),
            passed: runs.iter().filter(|run| run.attempt.state() == AttemptState::Passed).count(),
            wins,
            median_seconds: times.get(times.len() / 2).map(Duration::as_secs_f64),
            seconds_per_win: times
                .iter()
                .sum::<Duration>()
                .checked_div(wins as u32)
                .map(|time| time.as_secs_f64()),
            cost_per_win_micro_usd: cost.and_then(|cost| cost.checked_div(wins as u64)),
        }
    };
    let mut records: Vec<Record> =
        groups.into_iter().filter(|(name, _)| !name.is_empty()).map(record).collect();
    records.sort_by_key(|record| std::cmp::Reverse(record.wins));
    records
}

fn table(subject: &str, records: &[Record]) -> String {
    let duration = |seconds: Option<f64>| {
        seconds.map(|seconds| text::duration(Duration::from_secs_f64(seconds))).unwrap_or_default()
    };
    let row = |record: &Record| {
        let cost =
            text::cost(Usage { cost_micro_usd: record.cost_per_win_micro_usd, ..Usage::default() });
        vec![
            text::clipped(&record.name, NAME_WIDTH),
            record.attempts.to_string(),
            record.wins.to_string(),
            format!("{}%", 100 * record.passed / record.attempts),
            duration(record.median_seconds),
            duration(record.seconds_per_win),
            if record.wins > 0 { cost } else { String::new() },
        ]
    };
    let headings =
        [subject, "attempts", "wins", "passed", "median time", "time per win", "cost per win"];
    if records.is_empty() {
        String::new()
    } else {
        Table::with_headings(&headings, records.iter().map(row)).render("")
    }
}
