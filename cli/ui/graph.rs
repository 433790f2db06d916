//! A graph as it stands: a row for each task, what they found or why they failed, and what to type next.

use console::{StyledObject, style};
use regatta_proto::{
    AgentResult, Attempt, Mission, MissionState, Task, TaskPhase, TaskSpec, Usage, time,
};

use super::steps::{commands, step, to_answer};
use super::{Table, budget, scoreboard, scorecards, text};

/// Past this many, tasks that are done give way to the others.
const MAX_ROWS: usize = 40;
const MAX_FINDINGS: usize = 5;
const HEADINGS: [&str; 9] =
    ["task", "state", "winner", "assurance", "change", "time", "tokens", "cost", "commit"];

/// A line for each of its tasks.
pub fn tasks_of(mission: &Mission) -> String {
    Table::with_headings(&HEADINGS, mission.tasks.iter().map(row)).render("")
}

pub fn render(mission: &Mission) -> String {
    let mut shown: Vec<(usize, &Task)> = mission.tasks.iter().enumerate().collect();
    shown.sort_by_key(|(_, task)| {
        (task.phase() != TaskPhase::Failed, task.phase() == TaskPhase::Done)
    });
    shown.truncate(MAX_ROWS);
    shown.sort_by_key(|(position, _)| *position);
    let mut table =
        Table::with_headings(&HEADINGS, shown.iter().map(|(_, task)| row(task))).render("  ");
    if mission.tasks.len() > shown.len() {
        table += &format!("\n  and {} more", mission.tasks.len() - shown.len());
    }
    let remarks = shown.iter().flat_map(|(_, task)| {
        remarks(task, MAX_FINDINGS).into_iter().map(|remark| format!("  {}: {remark}", task.id))
    });
    let summary = [vec![summary(mission)], scoreboard::whereabouts(mission)].concat();
    text::paragraphs([
        scoreboard::heading(mission),
        table,
        remarks.collect::<Vec<_>>().join("\n"),
        summary.join("\n"),
        next_steps(mission).render("  "),
    ])
}

/// One task of a graph, with all the evidence on its attempts or on `only` one.
pub fn task(mission: &Mission, task: &Task, only: Option<&Attempt>) -> String {
    let round = if task.round > 1 { format!(", round {}", task.round) } else { String::new() };
    let base = if task.base.is_empty() {
        String::new()
    } else {
        format!(", from {}", text::short(&task.base))
    };
    let heading = format!(
        "Task {} of mission {} ({}{round}{base})",
        task.id,
        mission.id,
        style(phase(task)).bold()
    );
    let said = result(task)
        .into_iter()
        .flat_map(|said| [("Summary", &said.summary), ("To roll back", &said.rollback)]);
    let said = said
        .filter(|(_, words)| !words.is_empty())
        .map(|(what, words)| format!("{what}: {}", text::safe(words)));
    let [table, notes, told] = scoreboard::attempts(task);
    let outcome: Vec<String> = scoreboard::verdict(task)
        .into_iter()
        .chain(said)
        .chain(remarks(task, usize::MAX))
        .collect();
    let heading = format!("{heading}\n{}", scoreboard::assurance(task)).trim_end().to_owned();
    text::paragraphs([heading, table, notes, told, scorecards(task, only), outcome.join("\n")])
}

pub fn phase(task: &Task) -> String {
    text::words(task.phase().as_str_name())
}

pub fn colour<D>(task: &Task, text: StyledObject<D>) -> StyledObject<D> {
    match task.phase() {
        TaskPhase::Done => text.green(),
        TaskPhase::Failed => text.red(),
        TaskPhase::Blocked
        | TaskPhase::Reverted
        | TaskPhase::AwaitingPick
        | TaskPhase::AwaitingAnswer => text.yellow(),
        _ => text.cyan(),
    }
}

fn usage<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Option<Usage> {
    attempts.into_iter().filter_map(|attempt| attempt.report.as_ref()?.usage).reduce(Usage::plus)
}

fn row(task: &Task) -> Vec<String> {
    let (winner, usage) = (task.winning_attempt(), usage(&task.attempts));
    let longest = task
        .attempts
        .iter()
        .filter_map(|attempt| attempt.duration)
        .map(|duration| time::to_std(Some(duration)))
        .max();
    let cells = [
        Some(task.id.clone()),
        Some(colour(task, style(phase(task))).to_string()),
        Some(task.winner.clone()),
        Some(task.assurance.clone())
            .filter(|_| winner.is_none_or(|winner| winner.candidate.is_some())),
        winner.and_then(|winner| winner.candidate.as_ref()?.stat).map(text::change),
        longest.map(text::duration),
        usage.map(text::tokens),
        scoreboard::cost(&task.attempts),
        Some(text::short(&task.commit).to_owned()),
    ];
    cells.map(Option::unwrap_or_default).to_vec()
}

/// The winner's, or else the first that an attempt gave.
fn result(task: &Task) -> Option<&AgentResult> {
    task.winning_attempt()
        .into_iter()
        .chain(&task.attempts)
        .find_map(|attempt| attempt.report.as_ref()?.result.as_ref())
}

/// Why it failed, its notes, and up to `most` of what it found.
fn remarks(task: &Task, most: usize) -> Vec<String> {
    let asking =
        task.attempts.iter().filter(|attempt| !attempt.question.is_empty() && most == MAX_FINDINGS);
    let failure = task
        .failure
        .iter()
        .map(text::failure)
        .chain(asking.map(|attempt| format!("{} asks: {}", attempt.id, attempt.question)));
    let last_words = task.attempts.iter().filter(|attempt| {
        task.winner.is_empty() && attempt.failure.is_none() && most == MAX_FINDINGS
    });
    let last_words = last_words
        .filter_map(|attempt| Some(format!("{}: {}", attempt.id, scoreboard::fault_of(attempt)?)))
        .filter(|_| task.phase() == TaskPhase::Failed);
    let found = result(task).map_or(&[][..], |result| &result.findings);
    // A review that gave no structured result has still said something.
    let report = task
        .winning_attempt()
        .filter(|attempt| attempt.candidate.is_none() && found.is_empty())
        .and_then(|attempt| attempt.report.as_ref());
    let said = report.and_then(|report| {
        [
            result(task).map_or("", |structured| &structured.summary),
            &report.summary,
            &report.last_action,
        ]
        .into_iter()
        .find(|text| !text.is_empty())
    });
    let more = found
        .len()
        .checked_sub(most)
        .filter(|more| *more > 0)
        .map(|more| format!("and {}", text::count(more, "more finding")));
    let lines = failure
        .chain(last_words)
        .chain(scoreboard::question(task))
        .chain(task.notes.clone())
        .chain(said.map(str::to_owned))
        .chain(found.iter().take(most).cloned())
        .chain(more);
    let doubts = scoreboard::why_undecided(task).into_iter().filter(|_| most == MAX_FINDINGS);
    doubts.chain(lines.map(|line| text::safe(&line))).collect()
}

/// How many tasks are in each phase.
pub fn tally(phases: impl IntoIterator<Item = (TaskPhase, usize)>) -> String {
    let mut counts = std::collections::BTreeMap::<TaskPhase, usize>::new();
    phases.into_iter().for_each(|(phase, count)| *counts.entry(phase).or_default() += count);
    counts
        .iter()
        .map(|(phase, count)| format!("{count} {}", text::words(phase.as_str_name())))
        .collect::<Vec<_>>()
        .join(", ")
}

fn summary(mission: &Mission) -> String {
    let graph = mission.graph.clone().unwrap_or_default();
    let mut sentences =
        vec![format!("Tasks: {}.", tally(mission.tasks.iter().map(|task| (task.phase(), 1))))];
    // A mission that was given up gathers nothing more, even after a revert.
    let is_current = !matches!(mission.state(), MissionState::Abandoned | MissionState::Cancelled);
    let stat =
        graph.result.and_then(|result| result.stat).filter(|stat| is_current && stat.files > 0);
    sentences.extend(stat.map(|stat| format!("Together: {}.", text::change(stat))));
    sentences.extend(budget::outcome(mission));
    sentences.extend(graph.accepted.then(|| "The reviewer has accepted it.".to_owned()));
    sentences.join(" ")
}

fn next_steps(mission: &Mission) -> Table {
    let first = |phase| mission.tasks.iter().find(|task| task.phase() == phase);
    let (failed, undecided) = (first(TaskPhase::Failed), first(TaskPhase::AwaitingPick));
    let choice = undecided
        .map(|task| {
            format!(
                "{}/{}",
                task.id,
                task.verdict.as_ref().map_or("ATTEMPT", |verdict| &verdict.leader)
            )
        })
        .unwrap_or_default();
    let has_change =
        mission.result().is_some_and(|result| result.stat.is_some_and(|stat| stat.files > 0));
    let diff = step("diff", "", "read the whole change").filter(|_| has_change);
    let look = |task: Option<&'_ Task>| task.map(|task| task.id.clone());
    let subject = look(failed).or(look(undecided)).unwrap_or("TASK".to_owned());
    let show = step("show", subject.as_str(), "see a task's attempts and their evidence");
    let asked = to_answer(mission);
    let answer = asked.as_ref().and_then(|(arguments, purpose)| step("answer", arguments, purpose));
    let steps = match mission.state() {
        MissionState::AwaitingAnswer => {
            vec![answer, step("finish", "--task TASK", "score a task without the answer")]
        }
        MissionState::Running => vec![answer, show, step("cancel", "", "stop it")],
        MissionState::Interrupted => {
            vec![step("resume", "", "carry on"), step("cancel", "", "give it up")]
        }
        MissionState::AwaitingPick => {
            vec![answer, show, step("pick", choice.as_str(), "choose this one, or name another")]
        }
        MissionState::AwaitingLanding => vec![step("land", "", "land what has passed, and go on")],
        MissionState::Complete => {
            let land = step("land", "", "land it, a commit for each task")
                .filter(|_| has_change && !super::has_landed(mission));
            vec![show, diff, land, step("proof", "", "export the signed evidence")]
        }
        MissionState::Held | MissionState::Failed => {
            let again = if failed.is_some_and(|task| task.id == TaskSpec::FINAL_REVIEW) {
                "ask the reviewer again"
            } else {
                "run what failed again"
            };
            vec![show, diff, step("retry", "", again).filter(|_| failed.is_some())]
        }
        _ => vec![step("logs", "", "see what the agents and checks printed")],
    };
    commands(mission, steps.into_iter().flatten())
}
