//! A mission as it stands: the attempts, why it came out so, and what to type next.

use console::{StyledObject, style};
use regatta_proto::{
    Attempt, AttemptState, CheckResult, LandingState, Mission, MissionState, Outcome, Task, time,
};

use super::{Table, text};

const HEADINGS: [&str; 8] = ["", "attempt", "result", "checks", "change", "time", "tokens", "cost"];
const COMMAND_WIDTH: usize = 60;

pub fn render(mission: &Mission) -> String {
    let heading = format!(
        "Mission {} ({}): {}",
        mission.id,
        style(mission_state(mission)).bold(),
        text::safe(&mission.title)
    );
    let mut sections = vec![heading];
    for task in &mission.tasks {
        let rows = in_ranked_order(task).map(|attempt| row(attempt, attempt.id == task.winner));
        sections.push(Table::with_headings(&HEADINGS, rows).render("  "));
        sections.push(in_ranked_order(task).flat_map(remarks).collect::<Vec<_>>().join("\n"));
        sections.push(outcome(mission, task).join("\n"));
    }
    sections.push(next_steps(mission).render("  "));
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

pub fn mission_state(mission: &Mission) -> String {
    if has_landed(mission) {
        "landed".to_owned()
    } else {
        text::words(mission.state().as_str_name())
    }
}

pub fn attempt_state(attempt: &Attempt) -> String {
    text::words(attempt.state().as_str_name())
}

pub fn colour<D>(attempt: &Attempt, text: StyledObject<D>) -> StyledObject<D> {
    match attempt.state() {
        AttemptState::Passed => text.green(),
        AttemptState::Rejected | AttemptState::Failed => text.red(),
        AttemptState::Unverified | AttemptState::Unchanged | AttemptState::Stopped => text.yellow(),
        _ => text.cyan(),
    }
}

fn has_landed(mission: &Mission) -> bool {
    mission.landing.as_ref().is_some_and(|landing| landing.state() == LandingState::Landed)
}

fn in_ranked_order(task: &Task) -> impl Iterator<Item = &Attempt> {
    let standings =
        task.verdict.as_ref().map(|verdict| verdict.standings.as_slice()).unwrap_or_default();
    let mut attempts: Vec<&Attempt> = task.attempts.iter().collect();
    attempts.sort_by_key(|attempt| {
        standings.iter().position(|standing| standing.attempt_id == attempt.id)
    });
    attempts.into_iter()
}

fn row(attempt: &Attempt, won: bool) -> Vec<String> {
    let checks =
        attempt.scorecard.as_ref().map(|card| &card.checks).filter(|checks| !checks.is_empty());
    let usage = attempt.report.as_ref().and_then(|report| report.usage);
    let cells = [
        won.then(|| style("*").green().bold().to_string()),
        Some(attempt.id.clone()),
        Some(colour(attempt, style(attempt_state(attempt))).to_string()),
        checks.map(|checks| {
            format!("{}/{}", checks.iter().filter(|check| check.passed).count(), checks.len())
        }),
        attempt.candidate.as_ref().and_then(|candidate| candidate.stat).map(text::change),
        attempt.duration.map(|duration| text::duration(time::to_std(Some(duration)))),
        usage.map(text::tokens),
        usage.map(text::cost),
    ];
    cells.map(Option::unwrap_or_default).to_vec()
}

fn remarks(attempt: &Attempt) -> impl Iterator<Item = String> {
    let notes = attempt.candidate.iter().flat_map(|candidate| candidate.notes.clone());
    trouble(attempt)
        .into_iter()
        .chain(notes)
        .map(|words| format!("  {}: {}", attempt.id, text::safe(&words)))
}

/// What went wrong for an attempt, if anything did.
fn trouble(attempt: &Attempt) -> Option<String> {
    let scorecard = attempt.scorecard.as_ref();
    Some(match attempt.failure.as_ref().or_else(|| scorecard?.failure.as_ref()) {
        Some(failure) if failure.hint.is_empty() => failure.message.clone(),
        Some(failure) => format!("{} ({})", failure.message, failure.hint),
        None if attempt.state() == AttemptState::Unchanged => {
            format!(
                "changed nothing; last: {}",
                attempt
                    .report
                    .as_ref()
                    .map(|report| &report.last_action)
                    .filter(|last| !last.is_empty())?
            )
        }
        None => failed_check(scorecard?.first_failed()?),
    })
}

fn failed_check(check: &CheckResult) -> String {
    let how = if check.timed_out { "timed out" } else { "failed" };
    let last_words =
        if check.last_line.is_empty() { String::new() } else { format!(": {}", check.last_line) };
    format!("`{}` {how}{last_words}", text::clipped(&check.command, COMMAND_WIDTH))
}

fn outcome(mission: &Mission, task: &Task) -> Vec<String> {
    let Some(verdict) = &task.verdict else { return Vec::new() };
    let reason = text::safe(&verdict.reason);
    let mut lines = vec![match (task.winner.as_str(), verdict.outcome()) {
        ("", Outcome::NoSurvivor) => format!("No winner: {reason}."),
        ("", _) => format!("Not picked yet; {reason}."),
        (winner, _) if task.picked_by_person => {
            format!("Winner: {winner}, picked by hand; {reason}.")
        }
        _ => format!("Winner: {reason}."),
    }];
    if !mission.branch.is_empty() {
        lines.push(format!("Branch: {}", mission.branch));
    }
    if let Some(landing) = mission.landing.as_ref().filter(|_| has_landed(mission)) {
        let how = if landing.candidate.is_none() { "Already on" } else { "Landed on" };
        let again = if landing.scorecard.is_some() { ", merged and checked again" } else { "" };
        lines.push(format!(
            "{how} {}: {}{again}",
            text::safe(&landing.target),
            text::short(&landing.commit)
        ));
    }
    let landed = mission.landing.as_ref().and_then(|landing| landing.candidate.as_ref());
    let result = landed.or_else(|| mission.winner()?.candidate.as_ref());
    if mission.spec.as_ref().is_some_and(|spec| spec.source().url().is_none()) {
        lines.extend(result.iter().flat_map(|candidate| &candidate.submodules).map(|submodule| {
            let (path, commit) = (text::safe(&submodule.path), text::short(&submodule.commit));
            format!(
                "Submodule: {path} moves to {commit}; push that before you push this repository"
            )
        }));
    }
    lines
}

fn next_steps(mission: &Mission) -> Table {
    let verdict = mission.tasks.first().and_then(|task| task.verdict.as_ref());
    let with_work = || {
        mission.tasks.iter().flat_map(in_ranked_order).find(|attempt| attempt.candidate.is_some())
    };
    let leader =
        verdict.and_then(|_| with_work()).map(|attempt| attempt.id.as_str()).unwrap_or_default();
    let may_land = mission.winner().is_some_and(|winner| winner.state() != AttemptState::Rejected);
    let target = mission
        .landing
        .as_ref()
        .map(|landing| &landing.target)
        .or(mission.spec.as_ref().map(|spec| &spec.target));
    let land = match target.filter(|target| !target.is_empty()) {
        Some(target) => ("land", "", format!("commit it to {}", text::safe(target))),
        None => ("land", "--target BRANCH", "commit it to a branch".to_owned()),
    };
    let step = |command, argument, purpose: &str| Some((command, argument, purpose.to_owned()));
    let logs = step("logs", "", "see what the agents and checks printed");
    let diffs = step("diff", "", "read the candidates").filter(|_| with_work().is_some());

    let steps = match mission.state() {
        MissionState::Running => vec![logs, step("cancel", "", "stop it")],
        MissionState::Interrupted => {
            vec![step("resume", "", "carry on"), diffs, step("cancel", "", "give it up")]
        }
        MissionState::Failed | MissionState::Held if mission.winner().is_none() => {
            vec![logs, step("resume", "", "try again")]
        }
        MissionState::AwaitingPick => {
            vec![diffs, step("pick", leader, "choose this one, or name another")]
        }
        MissionState::Complete if has_landed(mission) => {
            vec![step("diff", "", "read the winning change")]
        }
        MissionState::Complete
            if mission.spec.as_ref().is_some_and(|spec| !spec.snapshot_of.is_empty()) =>
        {
            vec![
                step("diff", "", "read the winning change"),
                step("take", "", "apply it on top of your uncommitted changes"),
            ]
        }
        MissionState::Complete | MissionState::AwaitingLanding | MissionState::Held => vec![
            step("diff", "", "read the winning change"),
            may_land.then_some(land),
            step("take", "", "apply it as uncommitted changes instead"),
        ],
        _ => vec![logs, diffs],
    };
    let mut table = Table::default();
    for (command, argument, purpose) in steps.into_iter().flatten() {
        table.row([
            format!("regatta {command} {} {argument}", mission.id),
            style(format!("# {purpose}")).dim().to_string(),
        ]);
    }
    table
}
