//! A simulation of escalating: Regatta's own scoring on labelled patches, with a judge that is right
//! a set share of the time. `docs/internals/accuracy.md` has the method.

use std::collections::BTreeMap;
use std::path::Path;

use regatta_proto::{
    Agent, Attempt, Ballot, Evidence, ExamResult, Failure, Judge, Mark, Policy, Scorecard,
};

use super::cases::{self, Case};
use super::measure::ratio;
use super::{races, selectors};

const LINEUP: usize = 4;
/// How many lineups are drawn for each case.
const DRAWS: usize = 10;
const JUDGES: [f64; 3] = [0.7, 0.8, 0.9];
/// The judge's marks for a patch that it takes to be wrong, and right.
const MARKS: [u32; 2] = [15, 85];
/// Each policy's name, how many attempts it may start, and its `escalate`. The first is the one to match.
const POLICIES: [(&str, usize, u32); 5] = [
    ("race of 4", 4, 0),
    ("4, --escalate 2", 4, 2),
    ("4, --escalate 1", 4, 1),
    ("2, --escalate 1", 2, 1),
    ("1 attempt", 1, 0),
];

/// A patch in a lineup.
#[derive(Clone)]
struct Entrant {
    attempt: Attempt,
    is_right: bool,
    seems_right: bool,
}

/// Sums over the races of one case.
#[derive(Clone, Copy, Default)]
struct Totals {
    right: f64,
    wrong: f64,
    attempts: f64,
    readings: f64,
}

pub fn run(words: &[String]) -> crate::Result {
    let [file] = words else { return Err("give one file of cases, as `pick` takes it".into()) };
    let mut cases = cases::read::<Case>(Path::new(file)).map_err(|error| error.to_string())?;
    cases.retain(|case| case.candidates.len() >= LINEUP);
    if cases.is_empty() {
        return Err(format!("no case has {LINEUP} patches").into());
    }
    let read = Vec::from_iter(cases.iter().map(races::read));
    println!(
        "A simulation on {} cases, {DRAWS} lineups each. Intervals are 95 % bootstrap.",
        cases.len()
    );
    for accuracy in JUDGES {
        let mut random = fastrand::Rng::with_seed(1);
        let totals = cases.iter().zip(&read).map(|(case, read)| {
            let mut totals = [Totals::default(); POLICIES.len()];
            for _ in 0..DRAWS {
                let lineup = draw(case, read, accuracy, &mut random);
                for ((_, size, escalate), totals) in POLICIES.into_iter().zip(&mut totals) {
                    race(&lineup[..size], escalate, totals);
                }
            }
            totals
        });
        report(accuracy, &Vec::from_iter(totals));
    }
    Ok(())
}

/// The judge thinks the same of the same patch whenever it reads it, so a second reading mends no mistake.
fn draw(case: &Case, read: &Evidence, accuracy: f64, random: &mut fastrand::Rng) -> Vec<Entrant> {
    let mut positions = Vec::from_iter(0..case.candidates.len());
    random.shuffle(&mut positions);
    let mut is_mistaken = BTreeMap::new();
    let entrant = |position: &usize| {
        let (attempt, is_right) =
            (read.attempts[*position].clone(), case.candidates[*position].resolved);
        let change =
            attempt.inspection().fingerprint.as_ref().map(|fingerprint| fingerprint.digest);
        let is_mistaken = *is_mistaken.entry(change).or_insert_with(|| random.f64() >= accuracy);
        Entrant { attempt, is_right, seems_right: is_right != is_mistaken }
    };
    positions[..LINEUP].iter().map(entrant).collect()
}

/// Does what scoring's plan asks until it is settled, as the engine would. No code is run.
fn race(lineup: &[Entrant], escalate: u32, totals: &mut Totals) {
    let judge = Judge { agent: Some(Agent::default()), ..Judge::default() };
    let mut evidence = Evidence {
        checks: vec![String::new()],
        base_scorecard: Some(Scorecard {
            checks: vec![selectors::passed()],
            ..Scorecard::default()
        }),
        policy: Some(Policy { judge: Some(judge), escalate, ..Policy::default() }),
        ..Evidence::default()
    };
    let entrant = |id: &str| lineup.iter().find(|entrant| entrant.attempt.id == id);
    let at_a_time = if escalate == 0 { lineup.len() } else { escalate as usize };
    for next in lineup.chunks(at_a_time) {
        evidence.attempts.extend(next.iter().map(|entrant| entrant.attempt.clone()));
        evidence.can_escalate = evidence.attempts.len() < lineup.len();
        let mut plan = regatta_scoring::plan(&evidence);
        while !(plan.exams.is_empty() && plan.hearings.is_empty()) {
            evidence.exams.extend(plan.exams.into_iter().map(|exam| ExamResult {
                exam: Some(exam),
                failure: Some(Failure::default()),
                ..ExamResult::default()
            }));
            for hearing in plan.hearings {
                let marks = hearing.exhibits.into_iter().map(|exhibit| {
                    let seems_right =
                        entrant(&exhibit.attempt_id).is_some_and(|entrant| entrant.seems_right);
                    Mark {
                        attempt_id: exhibit.attempt_id,
                        score: MARKS[usize::from(seems_right)],
                        ..Mark::default()
                    }
                });
                evidence.ballots.push(Ballot {
                    vote: hearing.vote,
                    marks: marks.collect(),
                    ..Ballot::default()
                });
            }
            plan = regatta_scoring::plan(&evidence);
        }
        if plan.escalation.is_empty() {
            break;
        }
    }
    match entrant(&regatta_scoring::rank(&evidence).leader) {
        Some(winner) if winner.is_right => totals.right += 1.0,
        Some(_) => totals.wrong += 1.0,
        None => {}
    }
    totals.attempts += evidence.attempts.len() as f64;
    totals.readings += evidence.ballots.len() as f64;
}

fn report(accuracy: f64, cases: &[[Totals; POLICIES.len()]]) {
    println!(
        "\n{:18}{:8}{:8}{:24}{:10}{:10}attempts for a right winner",
        format!("judge at {:.0} %", 100.0 * accuracy),
        "right",
        "wrong",
        "points behind a race",
        "attempts",
        "readings"
    );
    let races = (cases.len() * DRAWS) as f64;
    for (index, (name, ..)) in POLICIES.into_iter().enumerate() {
        let mean =
            |of: fn(Totals) -> f64| cases.iter().map(|case| of(case[index])).sum::<f64>() / races;
        let (right, attempts) = (mean(|totals| totals.right), mean(|totals| totals.attempts));
        let behind = cases.iter().map(|case| [case[0].right - case[index].right, DRAWS as f64]);
        println!(
            "{name:18}{:<8.1}{:<8.1}{:24}{attempts:<10.2}{:<10.2}{:.2}",
            100.0 * right,
            100.0 * mean(|totals| totals.wrong),
            ratio(behind.collect()).show(1),
            mean(|totals| totals.readings),
            attempts / right
        );
    }
}
