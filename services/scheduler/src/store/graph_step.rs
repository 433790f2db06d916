//! The transaction of a graph's step: the engine is given the rows that it asks for, and what it
//! changes is stored.
//!
//! It holds the graph's line from start to end, so graphs that could contend for a lease step one
//! at a time. It locks tasks' rows as it reads them and the journal last, as a task's own step does.

use std::collections::HashMap;

use prost::Message;
use regatta_engine::mission::{
    self, GraphRecord, Input, LeaseRequest, Line, Outcome, Snapshot, Stop,
};
use regatta_engine::task::TaskRecord;
use regatta_proto::{IncludedFiles, Item, ItemRow, MissionSpec, time};
use regatta_runtime::Problem;
use regatta_store::Transaction;

use super::{
    Entry, Extras, Store, StoredTask, accounts, graphs, included_files, index, insert_mission,
    items, post,
};
use crate::drivers::Drivers;
use crate::error::Error;
use regatta_admission::added_task;

/// A graph that has been admitted.
pub struct NewGraph {
    pub spec: MissionSpec,
    /// Stands for its repository and target.
    pub line: String,
    pub is_detached: bool,
}

/// What a step that has been stored means for its caller.
pub struct Stepped {
    pub has_changed: bool,
    pub is_blocked_by_landing: bool,
    pub next_item: ItemRow,
}

pub(super) struct GraphStep<'a> {
    pub store: &'a Store,
    pub drivers: &'a Drivers,
    pub transaction: Transaction,
    pub line: String,
    pub snapshot: Snapshot,
    /// Those of the tasks in the snapshot.
    pub generations: HashMap<String, i64>,
}

impl Store {
    /// Stores a graph with a fan-out's items, unless the request was seen before: then that mission's id is returned.
    pub async fn create_graph(
        &self,
        id: &str,
        NewGraph { mut spec, line, is_detached }: NewGraph,
        items: impl Iterator<Item = Result<Item, Problem>>,
        entry: Entry<'_>,
    ) -> Result<Option<String>, Error> {
        let tasks = std::mem::take(&mut spec.tasks);
        let mut transaction = self.database.write().await?;
        graphs::add_line(&mut transaction, &line).await?;
        if let Some(earlier) = insert_mission(&mut transaction, id, &spec, &entry.request).await? {
            return Ok(transaction.commit().await.map(|()| Some(earlier))?);
        }
        let insert = sqlx::query("INSERT INTO graphs VALUES ($1, $2, 0, 0, 0, $3)");
        insert.bind(id).bind(line).bind(Vec::<u8>::new()).execute(&mut *transaction).await?;
        let mut step = GraphStep::open(self, entry.admission.drivers, transaction, id).await?;
        let worst_case =
            spec.budget.as_ref().and_then(|budget| budget.worst_case).unwrap_or_default();
        let admitted =
            entry.admission.pass(&mut step.transaction, &self.rules, id, &spec, worst_case).await?;
        items::insert(&mut step.transaction, id, items).await?;
        let outcome =
            step.decide(&Input::Start { tasks, admitted: admitted.into(), is_detached }).await?;
        step.commit(outcome, entry.files).await.map(|_| None)
    }

    /// Takes a step of a graph, and takes it again if a task that it changes has changed meanwhile.
    pub async fn step_graph(
        &self,
        id: &str,
        input: &Input,
        extras: Extras<'_>,
        drivers: &Drivers,
    ) -> Result<Stepped, Error> {
        loop {
            let transaction = self.database.write().await?;
            let mut step = GraphStep::open(self, drivers, transaction, id).await?;
            let outcome = step.decide(input).await?;
            if let Some(stepped) = step.commit(outcome, extras.files).await? {
                return Ok(stepped);
            }
        }
    }
}

impl<'a> GraphStep<'a> {
    async fn open(
        store: &'a Store,
        drivers: &'a Drivers,
        mut transaction: Transaction,
        id: &str,
    ) -> Result<Self, Error> {
        let lock = "UPDATE lines SET state = state WHERE id = (SELECT line FROM graphs WHERE mission_id = $1) RETURNING id, state";
        let (line, state): (String, Vec<u8>) =
            sqlx::query_as(lock).bind(id).fetch_one(&mut *transaction).await?;
        let graph = graphs::load(&mut *transaction, id)
            .await?
            .ok_or_else(|| Error::NoMission(id.to_owned()))?;
        let snapshot = Snapshot::new(graph, Line::decode(&*state)?, added_task);
        Ok(Self { store, drivers, transaction, line, snapshot, generations: HashMap::new() })
    }

    async fn decide(&mut self, input: &Input) -> Result<Box<Outcome>, Error> {
        loop {
            let query = match mission::step(&self.snapshot, input, time::now()) {
                Ok(outcome) => return Ok(outcome.into()),
                Err(Stop::Refused(refusal)) => return Err(refusal.into()),
                Err(Stop::Needs(query)) => query,
            };
            self.read(query).await?;
        }
    }

    /// Stores all of an outcome. If a compare-and-swap is lost it stores nothing, and gives none.
    async fn commit(
        mut self,
        mut outcome: Box<Outcome>,
        files: Option<&IncludedFiles>,
    ) -> Result<Option<Stepped>, Error> {
        let (id, terms) = (&self.snapshot.graph.id.clone(), self.snapshot.graph.terms.clone());
        for (position, task_id) in (self.snapshot.graph.state.members + 1..).zip(&outcome.added) {
            let unmet = outcome.unmet.remove(task_id).unwrap_or_default();
            if let Some(task) = outcome.tasks.remove(task_id) {
                self.insert_task(task, position, unmet).await?;
            }
        }
        for task in std::mem::take(&mut outcome.tasks).into_values() {
            if !self.update_task(task).await? {
                return Ok(None);
            }
        }
        for (task_id, request) in &outcome.leases {
            self.write_lease(task_id, request.as_ref()).await?;
        }
        let connection = &mut *self.transaction;
        for (task_id, unmet) in &outcome.unmet {
            let update =
                sqlx::query("UPDATE tasks SET unmet = $1 WHERE mission_id = $2 AND id = $3");
            update.bind(i64::from(*unmet)).bind(id).bind(task_id).execute(&mut *connection).await?;
        }
        for (task_id, amount) in &outcome.reservations {
            accounts::reserve(connection, id, task_id, &terms.holder, *amount).await?;
        }
        for row in &outcome.rows {
            items::add_row(connection, id, row).await?;
        }
        if outcome.has_ended {
            for sql in [
                "DELETE FROM reservations WHERE mission_id = $1",
                "DELETE FROM leases WHERE mission_id = $1",
            ] {
                sqlx::query(sql).bind(id).execute(&mut *connection).await?;
            }
            included_files::set(connection, id, None).await?;
        } else if files.is_some() && terms.source().upload().is_some() {
            included_files::set(connection, id, files).await?;
        }
        if outcome.line != self.snapshot.line {
            let update = sqlx::query("UPDATE lines SET state = $1 WHERE id = $2");
            update
                .bind(outcome.line.encode_to_vec())
                .bind(&self.line)
                .execute(&mut *connection)
                .await?;
        }
        let Outcome { state, effects, next_item, .. } = *outcome;
        let has_changed = !effects.is_empty() || state != self.snapshot.graph.state;
        let graph = GraphRecord { state, ..self.snapshot.graph };
        let is_blocked_by_landing = graph.is_blocked_by_landing();
        if has_changed {
            // `status` and `waits` are there for queries over many graphs.
            sqlx::query("UPDATE graphs SET status = $1, waits = $2, update_time_us = $3, state = $4 WHERE mission_id = $5")
                .bind(graph.status().0 as i64)
                .bind(i64::from(graph.state.waits || is_blocked_by_landing))
                .bind(time::now_micros())
                .bind(graph.state.encode())
                .bind(id)
                .execute(&mut *connection)
                .await?;
        }
        post(connection, id, effects).await?;
        self.transaction.commit().await?;
        Ok(Some(Stepped { has_changed, is_blocked_by_landing, next_item }))
    }

    fn stored(&self, record: TaskRecord, generation: i64) -> StoredTask {
        StoredTask {
            record,
            generation,
            create_time: self.snapshot.graph.create_time,
            update_time: time::now(),
        }
    }

    async fn insert_task(
        &mut self,
        task: TaskRecord,
        position: u32,
        unmet: u32,
    ) -> Result<(), Error> {
        let (task, id) = (self.stored(task, 1), &self.snapshot.graph.id);
        let (phase, turn) =
            task.state.member.as_ref().map_or((0, 0), |member| (member.phase, member.turn));
        sqlx::query(
            "INSERT INTO tasks (mission_id, id, generation, state, update_time_us, spec, phase, turn, position, unmet)
             VALUES ($1, $2, 1, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(id)
        .bind(&task.task.id)
        .bind(task.state.encode_to_vec())
        .bind(time::to_micros(task.update_time))
        .bind(task.task.encode_to_vec())
        .bind(i64::from(phase))
        .bind(turn)
        .bind(i64::from(position))
        .bind(i64::from(unmet))
        .execute(&mut *self.transaction)
        .await?;
        for needed in &task.task.needs {
            let insert = sqlx::query("INSERT INTO needs VALUES ($1, $2, $3)").bind(id);
            insert.bind(needed).bind(&task.task.id).execute(&mut *self.transaction).await?;
        }
        if task.state.member.as_ref().is_some_and(|member| member.start.is_some()) {
            index(&mut self.transaction, &self.store.rules, &task, &[]).await?;
        }
        Ok(())
    }

    /// Says whether the task was still as it was read.
    async fn update_task(&mut self, task: TaskRecord) -> Result<bool, Error> {
        let id = task.task.id.clone();
        let mut task = self.stored(task, self.generations[&id]);
        // A task that has started a new round has none of the jobs that it had.
        let before = self.snapshot.tasks[&id].as_ref().map(|before| &before.state);
        let before =
            before.filter(|before| before.earlier_jobs.len() == task.state.earlier_jobs.len());
        let is_current = task.swap(&mut self.transaction).await?;
        if is_current {
            let jobs = before.map_or(&[][..], |before| &before.jobs);
            index(&mut self.transaction, &self.store.rules, &task, jobs).await?;
        }
        Ok(is_current)
    }

    async fn write_lease(
        &mut self,
        task_id: &str,
        request: Option<&LeaseRequest>,
    ) -> Result<(), Error> {
        let id = &self.snapshot.graph.id;
        let query = match request {
            Some(request) => {
                let sql = "INSERT INTO leases VALUES ($1, $2, $3, $4) ON CONFLICT (mission_id, task_id) DO UPDATE SET claim = $4";
                sqlx::query(sql)
                    .bind(id)
                    .bind(task_id)
                    .bind(&self.line)
                    .bind(request.encode_to_vec())
            }
            None => sqlx::query("DELETE FROM leases WHERE mission_id = $1 AND task_id = $2")
                .bind(id)
                .bind(task_id),
        };
        Ok(query.execute(&mut *self.transaction).await.map(drop)?)
    }
}
