//! What a command's argument names in a mission: an attempt of a race, or `TASK[/ATTEMPT]` of a graph.

use regatta_graph::name_some;
use regatta_proto::{AnswerQuestionRequest, Attempt, Mission, MissionState, Task};

use crate::error::{Error, Result};

/// Both are none for a graph as a whole. A race's one task is always meant.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The task that is meant.
    pub task: Option<&'a Task>,
    /// The attempt, if one was named.
    pub attempt: Option<&'a Attempt>,
}

impl<'a> Selection<'a> {
    /// What `given` names in a mission.
    pub fn of(mission: &'a Mission, given: Option<&str>) -> Result<Self> {
        let (task, attempt) = match given {
            _ if mission.graph.is_none() => (mission.tasks.first(), given),
            None => (None, None),
            Some(given) => {
                let (id, attempt) = given
                    .split_once('/')
                    .map_or((given, None), |(id, attempt)| (id, Some(attempt)));
                let unknown = || {
                    let ids: Vec<&str> =
                        mission.tasks.iter().map(|task| task.id.as_str()).collect();
                    Error::bad_input(format!("mission {} has no task `{id}`", mission.id))
                        .with_hint(format!("give one of {}", name_some(&ids)))
                };
                (
                    Some(mission.tasks.iter().find(|task| task.id == id).ok_or_else(unknown)?),
                    attempt,
                )
            }
        };
        let attempt = task
            .zip(attempt)
            .map(|(task, given)| self::attempt(mission, task, given))
            .transpose()?;
        Ok(Self { task, attempt })
    }

    /// For a command that needs an attempt.
    pub fn attempt_of(mission: &'a Mission, given: &str) -> Result<(&'a Task, &'a Attempt)> {
        let Self { task, attempt } = Self::of(mission, Some(given))?;
        task.zip(attempt).ok_or_else(|| {
            Error::bad_input("that names a task, and none of its attempts")
                .with_hint(format!("give {given}/ATTEMPT"))
        })
    }

    /// For a command that needs a task, which for a graph has to be given.
    pub fn task_of(mission: &'a Mission, given: Option<&str>) -> Result<&'a Task> {
        Self::of(mission, given.filter(|_| mission.graph.is_some()))?.task.ok_or_else(|| {
            Error::bad_input(format!(
                "mission {} is a graph, and this is for one of its tasks",
                mission.id
            ))
            .with_hint("name it with --task")
        })
    }

    /// The attempt that was named, or else the task's winner.
    pub fn or_winner(self) -> Option<&'a Attempt> {
        self.attempt.or_else(|| self.task?.winning_attempt())
    }
}

/// The attempt with this id, or at this position counting from 1.
fn attempt<'a>(mission: &Mission, task: &'a Task, given: &str) -> Result<&'a Attempt> {
    let by_position = || task.attempts.get(given.parse::<usize>().ok()?.checked_sub(1)?);
    task.attempts.iter().find(|attempt| attempt.id == given).or_else(by_position).ok_or_else(|| {
        let ids: Vec<&str> = task.attempts.iter().map(|attempt| attempt.id.as_str()).collect();
        let whose = if mission.graph.is_some() {
            format!("the task `{}`", task.id)
        } else {
            format!("mission {}", mission.id)
        };
        Error::bad_input(format!("{whose} has no attempt `{given}`"))
            .with_hint(format!("give one of {}", ids.join(", ")))
    })
}

/// An attempt as a command's argument names it.
pub fn name(mission: &Mission, task: &Task, attempt: &Attempt) -> String {
    match mission.graph {
        Some(_) => format!("{}/{}", task.id, attempt.id),
        None => attempt.id.clone(),
    }
}

/// The open questions: each attempt's that is asking, and with no attempt a task's verdict's.
pub fn asking(mission: &Mission) -> impl Iterator<Item = (&Task, Option<&Attempt>)> {
    let is_over = mission.graph.is_none()
        && !matches!(mission.state(), MissionState::AwaitingAnswer | MissionState::AwaitingPick);
    mission.tasks.iter().flat_map(move |task| {
        let attempts =
            task.attempts.iter().filter(|attempt| !attempt.question.is_empty()).map(Some);
        let verdict = task.open_question().filter(|_| !is_over).map(|_| None);
        attempts.chain(verdict).map(move |attempt| (task, attempt))
    })
}

/// The request that answers the question which `to` names, or else the only one that is open.
pub fn answer(mission: &Mission, to: Option<&str>, text: String) -> Result<AnswerQuestionRequest> {
    let named = Selection::of(mission, to)?;
    let is_meant = |(task, _): &(&Task, _)| named.task.is_none_or(|named| named.id == task.id);
    let (task, attempt) = match (
        named.task.zip(named.attempt),
        &asking(mission).filter(is_meant).collect::<Vec<_>>()[..],
    ) {
        (Some((task, attempt)), _) => (task, Some(attempt)),
        (None, [only]) => *only,
        (None, []) => {
            return Err(Error::bad_input(format!("no agent of mission {} is waiting for an answer", mission.id))
                .with_hint("`regatta pick` chooses a winner, `regatta steer` speaks to agents at work, and `regatta continue` to those that have finished"));
        }
        (None, several) => {
            let name = |(task, attempt): &(&Task, Option<&Attempt>)| {
                attempt.map_or(task.id.clone(), |attempt| name(mission, task, attempt))
            };
            let names: Vec<String> = several.iter().map(name).collect();
            return Err(Error::bad_input(format!(
                "several agents are asking: {}",
                names.join(", ")
            ))
            .with_hint("name one with --to"));
        }
    };
    let attempt_id = attempt.map(|attempt| attempt.id.clone()).unwrap_or_default();
    Ok(AnswerQuestionRequest {
        mission_id: mission.id.clone(),
        task_id: task.id.clone(),
        attempt_id,
        text,
    })
}
