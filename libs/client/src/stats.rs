//! How each agent has done, in races and in replays. `regatta stats` and the console both show this.

use std::collections::BTreeMap;
use std::time::Duration;

use regatta_proto::{Attempt, AttemptSpec, AttemptState, Mission, time};
use serde::Serialize;

use crate::client::Client;
use crate::error::Result;
use crate::replay::{self, Report};

/// What the races that were decided come to.
#[derive(Serialize)]
pub struct Stats {
    /// Most wins first.
    pub agents: Vec<Record>,
    /// Likewise.
    pub approaches: Vec<Record>,
    /// How many tasks had both a leader and a winner.
    pub picks: usize,
    /// In how many of those a person chose another.
    pub overruled: usize,
    /// For each repository that has been replayed. A win says who was picked, and these who was right.
    pub replays: Vec<Report>,
}

/// One agent's or one approach's part in the races that were decided.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Its label, or its text.
    pub name: String,
    /// How many it had.
    pub attempts: usize,
    /// Its attempts that passed the checks and were eligible.
    pub passed: usize,
    /// How many of them won.
    pub wins: usize,
    /// Of one attempt.
    pub median_seconds: Option<f64>,
    /// All its attempts' time, over its wins.
    pub seconds_per_win: Option<f64>,
    /// The same for their cost. None if any attempt's is unknown.
    pub cost_per_win_micro_usd: Option<u64>,
}

/// An agent's attempt, with the entry that it was or that it repairs.
struct Run<'a> {
    spec: &'a AttemptSpec,
    attempt: &'a Attempt,
    won: bool,
}

/// Of up to `limit` of the newest missions.
pub async fn of(client: &Client, limit: usize) -> Result<Stats> {
    let mut missions = client.missions(limit).await?;
    missions.retain(|mission| mission.spec.as_ref().is_some_and(|spec| spec.replay().is_none()));
    for mission in missions
        .iter_mut()
        .filter(|mission| mission.graph.as_ref().is_some_and(|graph| graph.partial))
    {
        *mission = client.mission_by_id(&mission.id).await?;
    }
    let runs: Vec<Run> = missions.iter().flat_map(runs).collect();
    let tasks = missions.iter().flat_map(|mission| &mission.tasks);
    let led = tasks.filter_map(|task| Some((&task.winner, &task.verdict.as_ref()?.leader)));
    let picks = led.filter(|(winner, leader)| !leader.is_empty() && !winner.is_empty());
    Ok(Stats {
        agents: records(&runs, AttemptSpec::label),
        approaches: records(&runs, |spec| spec.approach.clone()),
        overruled: picks.clone().filter(|(winner, leader)| winner != leader).count(),
        picks: picks.count(),
        replays: replay::latest_reports(client).await?,
    })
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
