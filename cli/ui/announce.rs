//! What a mission is about to do, shown before anything is spent.

use regatta_proto::{Agent, Mission, Policy, time};

use super::{Printer, Table, text};
use crate::detect::Detected;

const LABEL_WIDTH: usize = 40;
/// The columns before a section's lines.
const INDENT: usize = 11;
const APPROACH_WIDTH: usize = 48;

pub fn announce(printer: Printer, mission: &Mission, detected: Option<&Detected>) {
    let Some(spec) = &mission.spec else { return };
    let mut lineup = Table::default();
    for attempt in
        spec.tasks.iter().filter(|_| spec.graph.is_none()).flat_map(|task| &task.attempts)
    {
        lineup.row([
            attempt.id.clone(),
            text::clipped(&attempt.label(), LABEL_WIDTH),
            text::clipped(&attempt.approach, APPROACH_WIDTH),
        ]);
    }
    let source = spec.source().place();
    let chosen = |command: &str| match detected
        .filter(|found| found.check == command || found.setup == Some(command))
    {
        Some(found) => format!("{command}  (chosen from {})", found.from),
        None => command.to_owned(),
    };
    let limit = |timeout| humantime::format_duration(time::to_std(timeout));
    let checks = match spec.checks.as_slice() {
        [] if spec.graph.is_some() => vec!["only each task's own".to_owned()],
        [] => vec!["none: nothing will count as verified, and the pick will be yours".to_owned()],
        checks => checks.iter().map(|check| chosen(check)).collect(),
    };

    printer.note(&format!("Mission {}: {}", mission.id, mission.title));
    let section = |name: &str, lines: Vec<String>| {
        for (index, line) in lines.iter().enumerate() {
            printer.note(&format!("  {:9}{line}", if index == 0 { name } else { "" }));
        }
    };
    let base = match spec.snapshot_of.as_str() {
        "" => text::short(&spec.base).to_owned(),
        head => format!("{} with your uncommitted changes,", text::short(head)),
    };
    section("base", vec![format!("{base} in {source}")]);
    let width = console::Term::stderr()
        .size_checked()
        .map_or(usize::MAX, |(_, columns)| usize::from(columns).saturating_sub(INDENT));
    section("lineup", lineup.render("").lines().map(|line| text::clipped(line, width)).collect());
    if let Some(graph) = &spec.graph {
        let attempts = spec.tasks.iter().map(|task| task.attempts.len()).sum();
        let (tasks, more) = (spec.tasks.len(), graph.max_follow_ups());
        section(
            "tasks",
            vec![format!(
                "{tasks}, with {}; their agents may add {more}",
                text::count(attempts, "attempt")
            )],
        );
        section(
            "reviewer",
            graph.reviewer.iter().map(|agent| text::clipped(&agent.label(), LABEL_WIDTH)).collect(),
        );
    }
    section("setup", (!spec.setup.is_empty()).then(|| chosen(&spec.setup)).into_iter().collect());
    section("checks", checks);
    section(
        "timeout",
        vec![format!(
            "{} for each agent, {} for each check",
            limit(spec.agent_timeout),
            limit(spec.check_timeout)
        )],
    );
    section("policy", policy(spec.policy()));
    section("landing", spec.land.then(|| format!("on {}", spec.target)).into_iter().collect());
    printer.note("");
}

/// What the policy may spend beyond the lineup, or leave undone.
fn policy(policy: &Policy) -> Vec<String> {
    let label = |agent: &Agent| text::clipped(&agent.label(), LABEL_WIDTH);
    let judge = policy.judge.as_ref().map(|judge| {
        let (name, votes) = (
            judge.agent.as_ref().map(label).unwrap_or_default(),
            text::count(judge.votes as usize, "vote"),
        );
        format!("{name} judges, with {votes}{}", if judge.rewrite { " and a rewrite" } else { "" })
    });
    let lines = [
        policy.test_writer.as_ref().map(|writer| format!("{} writes tests", label(writer))),
        judge,
        policy.repair.then(|| "if none survives, each agent gets one more try".to_owned()),
        policy.first.then(|| "the first survivor ends the race".to_owned()),
    ];
    lines.into_iter().flatten().collect()
}
