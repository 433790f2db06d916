//! What people have told a task's agents, and what became of it.

use regatta_proto::{Direction, DirectionKind, DirectionState, Mission, Task};

use super::sheet::Sheet;
use super::{Printer, budget, text};

const TEXT_WIDTH: usize = 100;

pub fn announce_round(printer: Printer, mission: &Mission) {
    let Some(task) = mission.tasks.first() else { return };
    let mut sheet = Sheet::default();
    sheet.add("lineup", task.directions.last().map(|feedback| feedback.attempt_ids.join(", ")));
    sheet.add("budget", mission.budget.iter().map(budget::shares));
    printer.notes(&format!(
        "Mission {}, round {}: {}\n{}\n",
        mission.id,
        task.round,
        text::safe(&mission.title),
        sheet.render()
    ));
}

pub fn fate_of_note(note: &Direction) -> String {
    match note.state() {
        DirectionState::Delivered => {
            format!("The note has reached {}.", note.attempt_ids.join(", "))
        }
        DirectionState::Withdrawn => {
            format!("The note has reached nobody: {}.", text::safe(&note.reason))
        }
        _ if note.patient => {
            "The note waits until every agent has ended its run; --withdraw takes it back."
                .to_owned()
        }
        _ => "The note waits until every agent has been stopped, and then all go on with it."
            .to_owned(),
    }
}

/// A line for each, oldest first.
pub fn history(task: &Task) -> String {
    let line = |direction: &Direction| {
        let what = match direction.kind() {
            DirectionKind::Answer => "Answer",
            DirectionKind::Note => "Note",
            _ => "Feedback",
        };
        let fate = match direction.state() {
            DirectionState::Delivered if direction.attempt_ids.is_empty() => {
                "to the judge".to_owned()
            }
            DirectionState::Delivered => format!("to {}", direction.attempt_ids.join(", ")),
            DirectionState::Withdrawn => {
                format!("to nobody, since {}", text::safe(&direction.reason))
            }
            _ => "not yet delivered".to_owned(),
        };
        format!("  {what} {fate}: {}", text::clipped(&direction.text, TEXT_WIDTH))
    };
    task.directions.iter().map(line).collect::<Vec<_>>().join("\n")
}
