//! The API's messages as the pages get them: with each thing's status, and what can be done to it.

use regatta_client::{selection, status};
use regatta_proto::{Attempt, Mission, MissionState, Purpose, Task, TaskPhase};
use serde::Serialize;
use serde_json::{Value, json};

/// A message's fields, and those of `more`.
pub fn with(message: &impl Serialize, more: Value) -> Value {
    let mut all = json!(message);
    if let (Some(all), Value::Object(more)) = (all.as_object_mut(), more) {
        all.extend(more);
    }
    all
}

pub fn mission(mission: &Mission) -> Value {
    let kinds = mission.tally.iter().flat_map(|tally| &tally.kinds);
    let batches = mission.graph.iter().flat_map(|graph| &graph.batches);
    let more = json!({
        "status": status::of_mission(mission),
        "actions": status::actions(mission),
        "tasks": Value::from_iter(mission.tasks.iter().map(|one| task(mission, one))),
        "rows": [],
        "rowCounts": Value::from_iter(kinds.map(|(kind, count)| json!({"status": status::of_row(Some(kind)), "count": count}))),
        "batches": Value::from_iter(batches.map(|batch| with(batch, json!({"status": status::of_batch(batch)})))),
    });
    with(mission, more)
}

fn task(mission: &Mission, task: &Task) -> Value {
    let (is_race, is_over) = (mission.graph.is_none(), status::is_over(mission));
    let awaits_pick = if is_race {
        mission.state() == MissionState::AwaitingPick
    } else {
        task.phase() == TaskPhase::AwaitingPick
    };
    let is_asked = task.open_question().is_some()
        && if is_race {
            selection::asking(mission).any(|(_, attempt)| attempt.is_none())
        } else {
            awaits_pick
        };
    let attempt = |attempt: &Attempt| {
        // A winner that is in doubt can be confirmed, and a race's pick changed until it has landed.
        let is_open = if is_race {
            attempt.id != task.winner || awaits_pick || is_asked
        } else {
            task.winner.is_empty()
        };
        let has_agent = !["patch ", "branch "].iter().any(|kind| attempt.label.starts_with(kind));
        let is_racing =
            has_agent && attempt.purpose() != Purpose::Tests && attempt.made_by.is_empty();
        let may_hear = is_racing && !is_over && (is_race || task.verdict.is_none());
        with(
            attempt,
            json!({"status": status::of_attempt(attempt), "mayPick": is_open && !is_over, "mayHear": may_hear}),
        )
    };
    let more = json!({
        "status": (!is_race).then(|| status::of_task(mission, task)),
        "actions": status::task_actions(mission, task),
        "assuranceStatus": status::of_assurance(task),
        "awaitsPick": awaits_pick,
        "openQuestion": task.open_question().filter(|_| is_asked),
        "attempts": Value::from_iter(task.attempts.iter().map(attempt)),
    });
    with(task, more)
}
