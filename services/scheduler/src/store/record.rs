//! One task's row: reading it with its mission's terms, and writing it back.

use std::borrow::Cow;

use prost::Message;
use regatta_proto::time::{self, Timestamp, from_micros, to_micros};
use regatta_proto::{Mission, MissionSpec, TaskSpec};
use regatta_runtime::ids;
use sqlx::{Any, AnyConnection, Executor};

use super::named;
use crate::core::{self, Member, Race, Refusal, TaskState};
use crate::error::Error;

/// A task as loaded.
pub struct Record {
    pub(super) id: String,
    /// The one in which it is the only task.
    pub(super) spec: Box<MissionSpec>,
    /// For a graph's task: as it was admitted.
    pub task: TaskSpec,
    pub state: TaskState,
    pub(super) generation: i64,
    pub(super) create_time: Timestamp,
    pub(super) update_time: Timestamp,
}

/// A task's spec if it is a graph's, its state, its generation, and when it was written.
pub(super) type Row = (Option<Vec<u8>>, Vec<u8>, i64, i64);

impl Record {
    pub(super) fn decode(
        id: &str,
        terms: Cow<'_, MissionSpec>,
        create_time: Timestamp,
        row: Row,
    ) -> Result<Self, Error> {
        let (task, state, generation, updated) = row;
        let (task, state) =
            (TaskSpec::decode(&*task.unwrap_or_default())?, TaskState::decode(&*state)?);
        let spec = if terms.graph.is_some() {
            core::spec_of(&terms, &task, &state)
        } else {
            terms.into_owned()
        };
        Ok(Self {
            id: id.to_owned(),
            spec: spec.into(),
            task,
            state,
            generation,
            create_time,
            update_time: from_micros(updated),
        })
    }

    pub fn race(&self) -> Race<'_> {
        Race { mission_id: &self.id, spec: &self.spec, state: &self.state }
    }

    pub fn member(&mut self) -> &mut Member {
        self.state.member.get_or_insert_default()
    }

    /// Brings the spec in line with a change to where a graph's task starts.
    pub fn restate(&mut self, terms: &MissionSpec) {
        *self.spec = core::spec_of(terms, &self.task, &self.state);
    }

    /// A race as callers see it.
    pub fn into_mission(self) -> Mission {
        let mission = self.race().mission();
        Mission {
            spec: Some(*self.spec),
            create_time: Some(self.create_time),
            update_time: Some(self.update_time),
            ..mission
        }
    }

    /// Stores its state, unless another step has since it was loaded.
    pub(super) async fn swap(&mut self, connection: &mut AnyConnection) -> Result<bool, Error> {
        self.update_time = from_micros(time::now_micros());
        let (phase, turn) =
            self.state.member.as_ref().map_or((0, 0), |member| (member.phase, member.turn));
        let swapped = sqlx::query(
            "UPDATE tasks SET generation = generation + 1, state = $1, update_time_us = $2, phase = $3, turn = $4
             WHERE mission_id = $5 AND id = $6 AND generation = $7",
        )
        .bind(self.state.encode_to_vec())
        .bind(to_micros(self.update_time))
        .bind(i64::from(phase))
        .bind(turn)
        .bind(&self.id)
        .bind(&self.race().task().id)
        .bind(self.generation)
        .execute(connection)
        .await?;
        self.generation += 1;
        Ok(swapped.rows_affected() == 1)
    }
}

pub(super) async fn load(
    database: impl Executor<'_, Database = Any>,
    id: &str,
    task_id: &str,
) -> Result<Record, Error> {
    // A graph's tasks have positions from 1.
    let sql = match task_id {
        "" => "SELECT missions.spec, create_time_us, tasks.spec, state, generation, update_time_us FROM missions
               LEFT JOIN tasks ON mission_id = missions.id AND tasks.position = 0 AND $2 = '' WHERE missions.id = $1",
        _ => "SELECT missions.spec, create_time_us, tasks.spec, state, generation, update_time_us FROM missions
              LEFT JOIN tasks ON mission_id = missions.id AND tasks.id = $2 WHERE missions.id = $1",
    };
    type Joined = (Vec<u8>, i64, Option<Vec<u8>>, Option<Vec<u8>>, Option<i64>, Option<i64>);
    let known = if task_id.is_empty() || ids::is_name(task_id) { task_id } else { "?" };
    let row: Option<Joined> =
        sqlx::query_as(sql).bind(named(id)?).bind(known).fetch_optional(database).await?;
    match row.ok_or_else(|| Error::NoMission(id.to_owned()))? {
        (terms, created, task, Some(state), Some(generation), Some(updated)) => Record::decode(
            id,
            Cow::Owned(MissionSpec::decode(&*terms)?),
            from_micros(created),
            (task, state, generation, updated),
        ),
        _ => Err(no_task(id, task_id)),
    }
}

pub(super) fn no_task(id: &str, task_id: &str) -> Error {
    Error::Refused(Refusal::NoTask(match task_id {
        "" => format!("mission {id} is a graph, so a task has to be named"),
        _ => format!("mission {id} has no task `{task_id}`"),
    }))
}
