//! What every kind of mission is shown with: its heading, a task's attempts and verdict, and where the result is.

use console::{StyledObject, style};
use regatta_client::status::{self, has_landed};
use regatta_proto::{
    Assurance, Attempt, AttemptState, CheckResult, Mission, Outcome, Purpose, Spending, Standing,
    Task, TaskPhase, Topic, Usage, Verdict, time,
};

use super::{Table, directions, text};

const HEADINGS: [&str; 12] = [
    "", "attempt", "result", "checks", "tests", "cross", "agree", "judge", "change", "time",
    "tokens", "cost",
];
const COMMAND_WIDTH: usize = 60;
/// The rest are on the scorecard.
const MAX_FINDINGS: usize = 3;

pub fn heading(mission: &Mission) -> String {
    let round = mission.tasks.first().filter(|task| mission.graph.is_none() && task.round > 1);
    let round = round.map(|task| format!(", round {}", task.round)).unwrap_or_default();
    format!(
        "Mission {} ({}{round}): {}",
        mission.id,
        style(mission_state(mission)).bold(),
        text::safe(&mission.title)
    )
}

/// A task's attempts and its verdict, and nothing else.
pub fn scoreboard_of(task: &Task) -> String {
    text::paragraphs(
        [assurance(task)].into_iter().chain(attempts(task)).chain([verdict(task).join("\n")]),
    )
}

/// How sure the verdict is of its winner or leader, and why; or nothing if there is neither.
pub fn assurance(task: &Task) -> String {
    let Some((assurance, grounds)) = task.assured() else { return String::new() };
    let name = match assurance {
        Assurance::Tested | Assurance::Judged => style(assurance.name()).green(),
        Assurance::Unverified | Assurance::Disputed => style(assurance.name()).yellow(),
    };
    let grounds =
        if grounds.is_empty() { String::new() } else { format!(", since {}", text::safe(grounds)) };
    format!("Assurance: {}{grounds}.", name.bold())
}

/// For a task of a graph that waits for a pick: its assurance, and what else its verdict notes.
pub fn why_undecided(task: &Task) -> Vec<String> {
    let verdict = task.verdict.iter().filter(|_| task.phase() == TaskPhase::AwaitingPick);
    let lines = verdict.flat_map(|verdict| [assurance(task)].into_iter().chain(notes(verdict)));
    lines.filter(|line| !line.is_empty()).collect()
}

fn notes(verdict: &Verdict) -> impl Iterator<Item = String> {
    verdict.notes.iter().map(|note| format!("Note: {}.", text::safe(note)))
}

/// The question that would decide a task, with what each answer means.
pub fn question(task: &Task) -> Vec<String> {
    let lines = task.open_question().into_iter().flat_map(|question| {
        let choices = question.answers().map(|(answer, choice)| match answer == choice.behaviour {
            true => format!("  {answer}"),
            false => format!("  {answer}. {}", choice.behaviour),
        });
        [format!("The judge asks: {}", question.text)].into_iter().chain(choices)
    });
    lines.map(|line| text::safe(&line)).collect()
}

/// A task's attempts as a table, the remarks on them, and what they were told.
pub fn attempts(task: &Task) -> [String; 3] {
    let rows = in_ranked_order(task).map(|attempt| row(attempt, task));
    let remarks: Vec<String> =
        in_ranked_order(task).flat_map(|attempt| remarks(attempt, task)).collect();
    [
        Table::with_headings(&HEADINGS, rows).render("  "),
        remarks.join("\n"),
        directions::history(task),
    ]
}

pub fn mission_state(mission: &Mission) -> String {
    status::of_mission(mission).text
}

pub fn attempt_state(attempt: &Attempt) -> String {
    status::of_attempt(attempt).text
}

pub fn colour<D>(attempt: &Attempt, text: StyledObject<D>) -> StyledObject<D> {
    match attempt.state() {
        AttemptState::Passed => text.green(),
        AttemptState::Rejected | AttemptState::Ineligible | AttemptState::Failed => text.red(),
        AttemptState::Unverified
        | AttemptState::Unchanged
        | AttemptState::Stopped
        | AttemptState::Parked
        | AttemptState::Asking => text.yellow(),
        AttemptState::Skipped => text.dim(),
        _ => text.cyan(),
    }
}

pub fn in_ranked_order(task: &Task) -> impl Iterator<Item = &Attempt> {
    let standings =
        task.verdict.as_ref().map(|verdict| verdict.standings.as_slice()).unwrap_or_default();
    let mut attempts: Vec<&Attempt> = task.attempts.iter().collect();
    attempts.sort_by_key(|attempt| {
        let place = standings.iter().position(|standing| standing.attempt_id == attempt.id);
        place.unwrap_or(usize::MAX)
    });
    attempts.into_iter()
}

fn standing<'a>(attempt: &Attempt, task: &'a Task) -> Option<&'a Standing> {
    task.verdict.as_ref()?.standing(&attempt.id)
}

fn row(attempt: &Attempt, task: &Task) -> Vec<String> {
    let (won, standing) = (attempt.id == task.winner, standing(attempt, task));
    let tests = attempt
        .scorecard
        .iter()
        .flat_map(|card| &card.checks)
        .filter_map(|check| check.tests.as_ref());
    let tests =
        tests.map(|tests| (tests.passed, tests.ran())).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    // Two are always as like each other, so the figure says something only among more.
    let survivors = task
        .verdict
        .iter()
        .flat_map(|verdict| &verdict.standings)
        .filter(|standing| standing.survivor)
        .count();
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
        tests.map(|(passed, ran)| format!("{passed}/{ran}")),
        standing
            .filter(|standing| standing.examined > 0)
            .map(|standing| format!("{}/{}", standing.examined_passed, standing.examined)),
        standing
            .filter(|standing| standing.survivor && survivors > 2)
            .and_then(|standing| standing.agreement)
            .map(|percent| format!("{percent}%")),
        standing.and_then(|standing| standing.judge_score).map(|score| score.to_string()),
        attempt.candidate.as_ref().and_then(|candidate| candidate.stat).map(text::change),
        attempt.duration.map(|duration| text::duration(time::to_std(Some(duration)))),
        usage.map(text::tokens),
        cost([attempt]),
    ];
    cells.map(Option::unwrap_or_default).to_vec()
}

/// None where no agent has told of any, and no budget was charged.
pub fn cost<'a>(attempts: impl IntoIterator<Item = &'a Attempt> + Copy) -> Option<String> {
    let spending =
        attempts.into_iter().filter_map(|attempt| attempt.spending).reduce(Spending::plus);
    let usage = attempts
        .into_iter()
        .filter_map(|attempt| attempt.report.as_ref()?.usage)
        .reduce(Usage::plus);
    spending
        .filter(|spending| spending.assumed.is_some())
        .map(text::spent)
        .or(usage.map(text::cost))
}

fn remarks(attempt: &Attempt, task: &Task) -> Vec<String> {
    let mut lines = Vec::from_iter(fault_of(attempt).or(parked(attempt)));
    let reason = standing(attempt, task).map_or("", |standing| &standing.reason);
    if attempt.stopped_by_budget && !reason.contains("stopped by its budget") {
        lines.push("was stopped by its budget".to_owned());
    }
    if attempt.state() == AttemptState::Ineligible {
        lines.extend(
            standing(attempt, task)
                .map(|standing| standing.reason.trim_start_matches("is ineligible: ").to_owned()),
        );
    }
    let is_eligible = matches!(attempt.state(), AttemptState::Passed | AttemptState::Unverified);
    if is_eligible && attempt.purpose() != Purpose::Tests {
        let findings = attempt.inspection.iter().flat_map(|inspection| &inspection.findings);
        // That a test has changed is no fault unless it was bent, which the verdict tells.
        let findings = findings.filter(|finding| finding.topic() != Topic::ChangedTest);
        lines.extend(findings.take(MAX_FINDINGS).map(|finding| finding.message.clone()));
        let flaky =
            attempt.scorecard.iter().flat_map(|card| &card.checks).filter(|check| check.flaky);
        lines.extend(flaky.map(|check| {
            format!(
                "`{}` is flaky: it failed in one of two runs",
                text::clipped(&check.command, COMMAND_WIDTH)
            )
        }));
    }
    lines.extend(attempt.candidate.iter().flat_map(|candidate| candidate.notes.clone()));
    lines.extend(attempt.report.iter().flat_map(|report| &report.denials).map(|denial| {
        let calls = text::count(denial.count as usize, "call");
        format!("was denied {calls} of {} ({})", denial.tool, denial.hint)
    }));
    lines.iter().map(|words| format!("  {}: {}", attempt.id, text::safe(words))).collect()
}

/// Until when an attempt is parked, and why.
pub fn parked(attempt: &Attempt) -> Option<String> {
    let limit = attempt.retrying_after.as_ref()?;
    Some(format!("waits until {}: {}", text::local_time(limit.reset_time?), limit.message))
}

/// What went wrong for an attempt, if anything did.
pub fn fault_of(attempt: &Attempt) -> Option<String> {
    let scorecard = attempt.scorecard.as_ref();
    Some(match attempt.failure.as_ref().or_else(|| scorecard?.failure.as_ref()) {
        Some(failure) => text::failure(failure),
        None if !attempt.question.is_empty() => format!("asks: {}", attempt.question),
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
    let last_words = match check
        .tests
        .as_ref()
        .and_then(|tests| Some((tests.failures.first()?, tests.failed)))
    {
        Some((first, 1)) => format!(": {first}"),
        Some((first, failed)) => format!(": {first} and {} more", failed.saturating_sub(1)),
        None => text::last_words(&check.last_line),
    };
    format!("`{}` {how}{last_words}", text::clipped(&check.command, COMMAND_WIDTH))
}

pub fn verdict(task: &Task) -> Vec<String> {
    let Some(verdict) = &task.verdict else { return Vec::new() };
    let reason = text::safe(&verdict.reason);
    let mut choices = verdict.question.iter().flat_map(|question| &question.choices);
    let chosen = choices.find(|choice| choice.attempt_id == task.winner);
    let mut lines = vec![match (task.winner.as_str(), verdict.outcome()) {
        ("", Outcome::NoSurvivor) => format!("No winner: {reason}."),
        ("", _) => format!("Not picked yet; {reason}."),
        (winner, _)
            if task.picked_by_person
                && task.winning_attempt().is_some_and(|winner| winner.candidate.is_none()) =>
        {
            format!("Winner: {winner}, picked by hand; no change was needed.")
        }
        (winner, _)
            if task.picked_by_person
                && let Some(choice) = chosen =>
        {
            format!("Winner: {winner}, since you chose {}.", text::safe(&choice.behaviour))
        }
        (winner, _) if task.picked_by_person => {
            format!("Winner: {winner}, picked by hand; {reason}.")
        }
        (winner, _) if winner != verdict.leader => {
            format!("Winner: {winner}; by the evidence alone, {reason}.")
        }
        _ => format!("Winner: {reason}."),
    }];
    // A wide lead on evidence that shows nothing is no clear call.
    let call = match task.assured() {
        _ if verdict.outcome() != Outcome::BestOfSeveral || task.picked_by_person => None,
        _ if verdict.close => Some("close"),
        Some((Assurance::Tested | Assurance::Judged, _))
            if task.winner.is_empty() || task.winner == verdict.leader =>
        {
            Some("clear")
        }
        _ => None,
    };
    lines.extend(call.map(|call| format!("The call was {call}.")));
    lines.extend(notes(verdict));
    lines.extend(verdict.judge_usage.map(|used| {
        format!(
            "The judge's readings used {} tokens; cost {}.",
            text::tokens(used),
            text::cost(used)
        )
    }));
    lines
}

/// Where the result is.
pub fn whereabouts(mission: &Mission) -> Vec<String> {
    let mut lines = Vec::new();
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
    lines.extend(mission.pull.iter().filter(|pull| pull.number > 0).map(|pull| {
        format!(
            "Pull request: {} ({})",
            text::safe(&pull.url),
            text::words(pull.state().as_str_name())
        )
    }));
    let landed = mission.landing.as_ref().and_then(|landing| landing.candidate.as_ref());
    let result = landed.filter(|_| mission.graph.is_none()).or(mission.result());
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
