//! What Regatta writes on a forge: a pull request's description, and the report on an issue.

use regatta_client::pulls::COMMAND;
use regatta_forge::Address;
use regatta_proto::{Mission, MissionState, PullState, Task, words};

use crate::ui::{self, text, text::fenced};

/// GitHub takes 65,536 characters.
const MAX_TASK_CHARS: usize = 8000;
const MAX_TASKS: usize = 100;

/// For the whole mission, or for `only` one of its tasks.
pub fn of(mission: &Mission, only: Option<&Task>, account: &str) -> String {
    let spec = mission.spec.clone().unwrap_or_default();
    let race = only.or(mission.tasks.first().filter(|_| mission.graph.is_none()));
    let asked = match race {
        Some(task) => spec
            .tasks
            .iter()
            .find(|wanted| wanted.id == task.id)
            .map(|wanted| wanted.prompt.clone()),
        None => spec.graph.as_ref().map(|graph| graph.objective.clone()),
    };
    let asked: String = asked.unwrap_or_default().trim().chars().take(MAX_TASK_CHARS).collect();
    let (board, cost) = match race {
        Some(task) => (ui::scoreboard_of(task), ui::cost_of(&task.attempts)),
        None => {
            let shown = Mission {
                tasks: mission.tasks.iter().take(MAX_TASKS).cloned().collect(),
                ..mission.clone()
            };
            (ui::tasks_of(&shown), mission.spending.map(text::spent))
        }
    };
    let is_issue = Address::of(&spec.task_key)
        .is_some_and(|(_, rest)| rest.first().is_some_and(|word| word == "issues"));
    let parts = [
        is_issue.then(|| format!("Closes {}", spec.task_key)),
        Some(fenced(account)).filter(|_| !account.is_empty() && !asked.contains(account)),
        Some(format!("### Task\n\n{}", fenced(&asked))).filter(|_| !asked.is_empty()),
        Some(format!("### Scoreboard\n\n{}", fenced(&console::strip_ansi_codes(&board)))),
        Some(format!(
            "Cost: {}. Regatta mission `{}`.",
            cost.unwrap_or("unknown".to_owned()),
            mission.id
        )),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// How an issue's race stands, and what a comment can do about it.
pub fn progress(mission: &Mission) -> String {
    let (task, state) = (mission.tasks.first().cloned().unwrap_or_default(), mission.state());
    let asked = task.attempts.iter().find(|attempt| !attempt.question.is_empty());
    let choices = task.open_question().map(|question| {
        let choices = (1..)
            .zip(&question.choices)
            .map(|(number, choice)| format!("\n{number}. {}", choice.behaviour));
        question.text.clone() + "\n" + &String::from_iter(choices)
    });
    let is_over = mission.pull.as_ref().is_some_and(|pull| pull.state() == PullState::Merged);
    let (question, next) = match (state, asked, choices) {
        (MissionState::Running, ..) => (
            None,
            format!("`{COMMAND} TEXT` speaks to the agents, and `{COMMAND} cancel` stops them."),
        ),
        (MissionState::Cancelled | MissionState::Abandoned | MissionState::Refused, ..) => {
            (None, "Putting the label on again starts another race.".to_owned())
        }
        (_, Some(attempt), _) => (
            Some(format!("{} asks: {}", attempt.id, attempt.question)),
            format!("`{COMMAND} ANSWER` answers it."),
        ),
        (_, _, Some(choices)) => {
            (Some(choices), "Reply with the number of your answer.".to_owned())
        }
        _ if is_over => (None, String::new()),
        (MissionState::AwaitingPick, ..) => (
            None,
            format!(
                "`{COMMAND} pick ATTEMPT` chooses the winner, and `{COMMAND} TEXT` starts another round."
            ),
        ),
        _ => (None, format!("`{COMMAND} TEXT` starts another round with your feedback.")),
    };
    let pull = mission.pull.as_ref().filter(|pull| !pull.url.is_empty()).map(|pull| {
        let note = if pull.note.is_empty() || is_over {
            String::new()
        } else {
            format!("\n\n{}", fenced(&pull.note))
        };
        format!("Its pull request is {}: {}{note}", words(pull.state().as_str_name()), pull.url)
    });
    let parts = [
        Some(format!("**Regatta mission `{}`: {}.**", mission.id, words(state.as_str_name()))),
        Some(fenced(&console::strip_ansi_codes(&ui::scoreboard_of(&task)))),
        mission.hold.as_ref().map(|hold| fenced(&hold.message)),
        question.map(|question| format!("### Question\n\n{}", fenced(&question))),
        pull,
        ui::cost_of(&task.attempts).map(|cost| format!("Cost: {cost}.")),
        Some(format!("For those with write access: {next}")).filter(|_| !next.is_empty()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
