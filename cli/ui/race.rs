//! A race as it stands: the attempts, why it came out so, and what to type next.

use regatta_proto::{AttemptState, Mission, MissionSpec, MissionState, Task};

use super::scoreboard::{
    assurance, attempts, heading, in_ranked_order, question, verdict, whereabouts,
};
use super::steps::{commands, step, to_answer};
use super::{Table, budget, text};
use regatta_client::landing;
use regatta_client::status::has_landed;

pub fn render(mission: &Mission, scorecards: &str) -> String {
    let mut sections = vec![heading(mission)];
    for task in &mission.tasks {
        sections[0] = format!("{}\n{}", sections[0], assurance(task)).trim_end().to_owned();
        sections.extend(attempts(task));
        sections.push(scorecards.to_owned());
        sections.push(
            [verdict(task), budget::outcome(mission), whereabouts(mission)].concat().join("\n"),
        );
        sections.extend(is_waiting(mission).then(|| waiting(mission, task).join("\n")));
    }
    sections.push(next_steps(mission, scorecards.is_empty()).render("  "));
    text::paragraphs(sections)
}

fn is_waiting(mission: &Mission) -> bool {
    matches!(mission.state(), MissionState::AwaitingPick | MissionState::AwaitingAnswer)
}

/// Why a race that has a winner waits all the same.
fn waiting(mission: &Mission, task: &Task) -> Vec<String> {
    let is_to_land = mission.spec.as_ref().is_some_and(MissionSpec::is_to_land);
    let is_held = is_to_land && !task.winner.is_empty() && !task.picked_by_person;
    let standing = task.verdict.as_ref().and_then(|verdict| verdict.standing(&task.winner));
    let held =
        is_held.then(|| match standing.is_some_and(|standing| !standing.too_risky.is_empty()) {
            true => {
                "It has not landed, since the risk is not shown to be under --max-risk.".to_owned()
            }
            false => format!("It has not landed, since the winner is {}.", task.assurance),
        });
    held.into_iter().chain(question(task)).collect()
}

fn next_steps(mission: &Mission, offers_scorecards: bool) -> Table {
    let verdict = mission.tasks.first().and_then(|task| task.verdict.as_ref());
    let with_work = || {
        mission.tasks.iter().flat_map(in_ranked_order).find(|attempt| attempt.candidate.is_some())
    };
    let leader =
        verdict.and_then(|_| with_work()).map(|attempt| attempt.id.as_str()).unwrap_or_default();
    let may_land = mission.winner().is_some_and(|winner| winner.state() != AttemptState::Rejected);
    let land = match landing::aimed_at(mission) {
        Some(target) => ("land", "", format!("commit it to {}", text::safe(target))),
        None => ("land", "--target BRANCH", "commit it to a branch".to_owned()),
    };
    let logs = step("logs", "", "see what the agents and checks printed");
    let diffs = step("diff", "", "read the candidates").filter(|_| with_work().is_some());

    let has_agents = mission
        .spec
        .iter()
        .flat_map(|spec| &spec.tasks)
        .flat_map(|task| &task.attempts)
        .any(|attempt| attempt.agent().is_some());
    let again = step("continue", "FEEDBACK", "have the agents go on").filter(|_| has_agents);
    let asked = to_answer(mission);
    let answer = asked.as_ref().and_then(|(arguments, purpose)| step("answer", arguments, purpose));
    let unchanged = mission.attempts().find(|attempt| attempt.state() == AttemptState::Unchanged);
    let no_change =
        unchanged.and_then(|attempt| step("pick", &attempt.id, "agree that no change was needed"));

    let has_parked = mission.attempts().any(|attempt| attempt.state() == AttemptState::Parked);
    let without_parked =
        step("finish", "", "decide without those that are parked").filter(|_| has_parked);
    let steps = match mission.state() {
        MissionState::Running => vec![answer, without_parked, logs, step("cancel", "", "stop it")],
        MissionState::AwaitingAnswer if verdict.is_some() => {
            vec![answer, diffs, again, step("abandon", "", "choose none")]
        }
        MissionState::AwaitingAnswer => {
            vec![answer, step("finish", "", "score the others without it")]
        }
        MissionState::NoWinner => vec![logs, diffs, again, no_change],
        MissionState::Complete if mission.result().is_none() => vec![logs],
        MissionState::Interrupted => {
            vec![step("resume", "", "carry on"), diffs, step("cancel", "", "give it up")]
        }
        MissionState::Failed | MissionState::Held if mission.winner().is_none() => {
            vec![logs, step("resume", "", "try again")]
        }
        MissionState::AwaitingPick => {
            vec![
                answer,
                diffs,
                step("pick", leader, "choose this one, or name another"),
                again,
                step("abandon", "", "choose none"),
            ]
        }
        MissionState::Complete if has_landed(mission) || mission.pull.is_some() => {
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
    let has_scorecards = verdict.is_some_and(|verdict| {
        verdict.standings.iter().any(|standing| !standing.remarks.is_empty())
    });
    let show = step("show", "", "see the evidence on each")
        .filter(|_| offers_scorecards && has_scorecards);
    commands(mission, show.into_iter().chain(steps.into_iter().flatten()))
}
