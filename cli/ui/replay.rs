//! A replay's report, and what one would cost.

use std::collections::BTreeMap;
use std::time::Duration;

use regatta_client::replay::{AgentRate, Cost, Named, Rate, Report, Search, Skip};
use regatta_client::text;
use regatta_proto::dollars;

use super::Table;

const NAME_WIDTH: usize = 48;
const TITLE_WIDTH: usize = 80;

pub fn report(report: &Report) -> String {
    let unlabelled = (report.unlabelled > 0).then(|| {
        let commits = text::count(report.unlabelled, "more commit");
        format!("On {commits} some attempt could not run. `regatta replay` tries those again.")
    });
    let recommended = report.recommended.as_ref().map(|lineup| {
        let cost = lineup.micro_usd.map_or(format!("{:.1} attempts", lineup.attempts), dollars);
        format!(
            "The cheapest lineup that these cases cannot tell from the best is right in {} of {}, for {cost} a task. In regatta.toml:\n\n{}",
            lineup.rate.right,
            lineup.rate.cases,
            text::safe_lines(&report.settings)
        )
    });
    let notes = Vec::from_iter(report.notes.iter().map(|note| text::safe(note)));
    text::paragraphs([
        found("Replayed", report.cases.len(), &report.skipped),
        unlabelled.unwrap_or_default(),
        agents(report),
        rates("pick", &report.picks),
        rates("assurance", &report.assurances),
        notes.join("\n"),
        recommended.unwrap_or_default(),
    ])
}

/// For `regatta stats`.
pub fn agents_in(report: &Report) -> String {
    let cases = text::count(report.cases.len(), "replayed commit");
    format!("On {cases} of {}:\n\n{}", text::safe(&report.repository), agents(report))
}

pub fn dry_run(search: &Search, cost: &Cost) -> String {
    let mut cases = Table::default();
    for (commit, task) in search.cases() {
        cases.row([
            text::short(commit).to_owned(),
            text::clipped(task.lines().next().unwrap_or_default(), TITLE_WIDTH),
        ]);
    }
    text::paragraphs([
        found("Would replay", search.cases().len(), &search.skipped),
        cases.render("  "),
        likely(cost),
    ])
}

pub fn likely(cost: &Cost) -> String {
    let work = format!(
        "{} on {}",
        text::count(cost.new_attempts, "attempt"),
        text::count(cost.new_cases, "case")
    );
    match cost.likely_micro_usd {
        _ if cost.new_cases == 0 => {
            "Every case has its labels already, so there is nothing to pay.".to_owned()
        }
        None => {
            format!("It takes {work}. The likely cost is unknown, since some agents tell none.")
        }
        Some(likely) if cost.is_assumed => format!(
            "It takes {work}. The likely cost is {}, if an attempt uses about a million tokens, most of them cached.",
            dollars(likely)
        ),
        Some(likely) => format!(
            "It takes {work}. The likely cost is {}, going by earlier work here.",
            dollars(likely)
        ),
    }
}

fn found(verb: &str, cases: usize, skipped: &BTreeMap<Skip, usize>) -> String {
    let seen = text::count(cases + skipped.values().sum::<usize>(), "commit");
    let reasons =
        skipped.iter().map(|(reason, count)| format!("\n  {count:>5}  {}", reason.describe()));
    let heading = if skipped.is_empty() { "" } else { " Skipped, since the commit:" };
    format!("{verb} {cases} of the newest {seen}.{heading}{}", String::from_iter(reasons))
}

fn cells(name: &str, Rate { right, cases, rate, interval: [low, high] }: Rate) -> Vec<String> {
    let [rate, low, high] = [rate, low, high].map(|share| (100.0 * share).round());
    vec![
        text::clipped(name, NAME_WIDTH),
        format!("{right} of {cases}"),
        format!("{rate}%"),
        format!("{low}% to {high}%"),
    ]
}

fn agents(report: &Report) -> String {
    let row = |agent: &AgentRate| {
        let time =
            agent.seconds_per_right.map(|seconds| text::duration(Duration::from_secs_f64(seconds)));
        let cost =
            time.as_ref().map(|_| agent.micro_usd_per_right.map_or("unknown".to_owned(), dollars));
        [cells(&agent.name, agent.rate), vec![cost.unwrap_or_default(), time.unwrap_or_default()]]
            .concat()
    };
    let headings =
        ["agent", "right", "rate", "95% interval", "cost per right patch", "time per right patch"];
    if report.agents.is_empty() {
        String::new()
    } else {
        Table::with_headings(&headings, report.agents.iter().map(row)).render("")
    }
}

fn rates(subject: &str, rates: &[Named]) -> String {
    let rows = rates.iter().map(|named| cells(&named.name, named.rate));
    if rates.is_empty() {
        String::new()
    } else {
        Table::with_headings(&[subject, "right", "rate", "95% interval"], rows).render("")
    }
}
