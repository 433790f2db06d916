//! A pull request's description: the account of the change, the task, the scoreboard and the cost.

use regatta_forge::Address;
use regatta_proto::{Mission, Task};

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
