//! One task's row: reading it with its mission's terms, and writing it back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use prost::Message;
use regatta_proto::time::{self, Timestamp, from_micros, to_micros};
use regatta_proto::{Mission, MissionSpec, TaskSpec};
use regatta_runtime::ids;
use sqlx::{Any, AnyConnection, Executor};

use super::named;
use crate::error::Error;
use regatta_engine::Refusal;
use regatta_engine::task::{TaskRecord, TaskState};

/// A task as loaded.
pub struct StoredTask {
    pub record: TaskRecord,
    pub(super) generation: i64,
    pub(super) create_time: Timestamp,
    pub(super) update_time: Timestamp,
}

/// A task's spec if it is a graph's, its state, its generation, and when it was written.
pub(super) type Row = (Option<Vec<u8>>, Vec<u8>, i64, i64);

impl Deref for StoredTask {
    type Target = TaskRecord;

    fn deref(&self) -> &TaskRecord {
        &self.record
    }
}

impl DerefMut for StoredTask {
    fn deref_mut(&mut self) -> &mut TaskRecord {
        &mut self.record
    }
}

impl StoredTask {
    pub(super) fn decode(
        id: &str,
        terms: Arc<MissionSpec>,
        create_time: Timestamp,
        row: Row,
    ) -> Result<Self, Error> {
        let (task, state, generation, updated) = row;
        let (task, state) =
            (TaskSpec::decode(&*task.unwrap_or_default())?, TaskState::decode(&*state)?);
        let record = TaskRecord::new(id, terms, task, state);
        Ok(Self { record, generation, create_time, update_time: from_micros(updated) })
    }

    /// A race as callers see it.
    pub fn into_mission(self) -> Mission {
        let mission = self.facts().mission();
        Mission {
            spec: Some(self.facts().spec.clone()),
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
        .bind(self.facts().mission_id)
        .bind(&self.facts().task().id)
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
) -> Result<StoredTask, Error> {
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
        (terms, created, task, Some(state), Some(generation), Some(updated)) => StoredTask::decode(
            id,
            MissionSpec::decode(&*terms)?.into(),
            from_micros(created),
            (task, state, generation, updated),
        ),
        _ => Err(no_task(id, task_id)),
    }
}

fn no_task(id: &str, task_id: &str) -> Error {
    Error::Refused(Refusal::NoTask(match task_id {
        "" => format!("mission {id} is a graph, so a task has to be named"),
        _ => format!("mission {id} has no task `{task_id}`"),
    }))
}
