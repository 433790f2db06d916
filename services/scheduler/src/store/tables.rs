//! The transaction of a graph's step.
//!
//! It holds the graph's line from start to end, so graphs that could contend for a lease step one
//! at a time. It takes tasks' rows as it goes and the journal last, as a task's own step does.

use std::sync::Arc;

use prost::Message;
use regatta_proto::time::{self, from_micros};
use regatta_proto::{
    Admitted, Amount, IncludedFiles, JobRecord, MissionSpec, MissionState, TaskPhase, TaskSpec,
};
use regatta_runtime::ids;
use regatta_store::Transaction;

use super::record::{Row, no_task};
use super::{
    Admission, GraphRecord, Record, Request, Store, accounts, graphs, included_files, index,
    insert_mission, live_jobs, post,
};
use crate::core::{Effect, TaskState};
use crate::error::Error;
use crate::graph::{Claim, GraphState, Holder, Line};
use crate::rules::Rules;

pub struct Tables {
    pub(super) transaction: Transaction,
    rules: Arc<Rules>,
    pub graph: Box<GraphRecord>,
    pub line: Line,
    as_loaded: Box<(GraphState, Line)>,
}

impl Store {
    /// Begins a new graph's first step, unless the request was seen before: then that mission's id is the error.
    pub async fn create_graph(
        &self,
        id: &str,
        line: &str,
        terms: &MissionSpec,
        request: Request<'_>,
    ) -> Result<Result<Tables, String>, Error> {
        let mut transaction = self.database.write().await?;
        let insert = sqlx::query("INSERT INTO lines VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert.bind(line).bind(Vec::<u8>::new()).execute(&mut *transaction).await?;
        if let Some(earlier) = insert_mission(&mut transaction, id, terms, &request).await? {
            return Ok(transaction.commit().await.map(|()| Err(earlier))?);
        }
        let insert = sqlx::query("INSERT INTO graphs VALUES ($1, $2, 0, 0, 0, $3)");
        insert.bind(id).bind(line).bind(Vec::<u8>::new()).execute(&mut *transaction).await?;
        Tables::open(transaction, self, id).await.map(Ok)
    }

    pub async fn open_graph(&self, id: &str) -> Result<Tables, Error> {
        Tables::open(self.database.write().await?, self, id).await
    }
}

impl Tables {
    async fn open(mut transaction: Transaction, store: &Store, id: &str) -> Result<Self, Error> {
        let lock = "UPDATE lines SET state = state WHERE id = (SELECT line FROM graphs WHERE mission_id = $1) RETURNING state";
        let line: Vec<u8> = sqlx::query_scalar(lock).bind(id).fetch_one(&mut *transaction).await?;
        let graph = graphs::load(&mut *transaction, id)
            .await?
            .ok_or_else(|| Error::NoMission(id.to_owned()))?;
        let line = Line::decode(&*line)?;
        Ok(Self {
            transaction,
            rules: store.rules.clone(),
            as_loaded: Box::new((graph.state.clone(), line.clone())),
            graph: graph.into(),
            line,
        })
    }

    /// Stores the step. Says whether it changed anything.
    pub async fn commit(mut self, effects: Vec<Effect>) -> Result<bool, Error> {
        let GraphRecord { id, line, state, .. } = &*self.graph;
        if effects.is_empty() && (state, &self.line) == (&self.as_loaded.0, &self.as_loaded.1) {
            return Ok(self.transaction.commit().await.map(|()| false)?);
        }
        sqlx::query("UPDATE graphs SET status = $1, waits = $2, update_time_us = $3, state = $4 WHERE mission_id = $5")
            .bind(i64::from(state.status))
            .bind(i64::from(state.waits))
            .bind(time::now_micros())
            .bind(state.encode_to_vec())
            .bind(id)
            .execute(&mut *self.transaction)
            .await?;
        if self.line != self.as_loaded.1 {
            let update = sqlx::query("UPDATE lines SET state = $1 WHERE id = $2");
            update
                .bind(self.line.encode_to_vec())
                .bind(line)
                .execute(&mut *self.transaction)
                .await?;
        }
        post(&mut self.transaction, id, effects).await?;
        Ok(self.transaction.commit().await.map(|()| true)?)
    }

    /// Adds a task or an errand, which waits for `unmet` of the tasks that it needs.
    pub async fn insert(
        &mut self,
        task: &TaskSpec,
        state: &TaskState,
        unmet: usize,
    ) -> Result<(), Error> {
        let member = state.member.clone().unwrap_or_default();
        self.graph.state.members += 1;
        sqlx::query(
            "INSERT INTO tasks (mission_id, id, generation, state, update_time_us, spec, phase, turn, position, unmet)
             VALUES ($1, $2, 1, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(&self.graph.id)
        .bind(&task.id)
        .bind(state.encode_to_vec())
        .bind(time::now_micros())
        .bind(task.encode_to_vec())
        .bind(i64::from(member.phase))
        .bind(member.turn)
        .bind(i64::from(self.graph.state.members))
        .bind(unmet as i64)
        .execute(&mut *self.transaction)
        .await?;
        for needed in &task.needs {
            let insert = sqlx::query("INSERT INTO needs VALUES ($1, $2, $3)").bind(&self.graph.id);
            insert.bind(needed).bind(&task.id).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    /// Takes a task's or an errand's row, which no other step can then change.
    pub async fn take(&mut self, task_id: &str) -> Result<Record, Error> {
        self.find(task_id).await?.ok_or_else(|| no_task(&self.graph.id, task_id))
    }

    pub async fn find(&mut self, task_id: &str) -> Result<Option<Record>, Error> {
        let sql = "UPDATE tasks SET generation = generation WHERE mission_id = $1 AND id = $2
                   RETURNING spec, state, generation, update_time_us";
        let query = sqlx::query_as(sql).bind(&self.graph.id).bind(if ids::is_name(task_id) {
            task_id
        } else {
            ""
        });
        let row: Option<Row> = query.fetch_optional(&mut *self.transaction).await?;
        row.map(|row| self.graph.member(row)).transpose()
    }

    /// Writes back a row that was taken, whose jobs were `before`.
    pub async fn save(&mut self, record: &mut Record, before: &[JobRecord]) -> Result<(), Error> {
        let is_current = record.swap(&mut self.transaction).await?;
        debug_assert!(is_current, "{} was taken twice", record.task.id);
        index(&mut self.transaction, &self.rules, record, before).await
    }

    /// The first tasks in a phase.
    pub async fn in_phase(&mut self, phase: TaskPhase, limit: usize) -> Result<Vec<String>, Error> {
        let sql =
            "SELECT id FROM tasks WHERE mission_id = $1 AND phase = $2 ORDER BY turn LIMIT $3";
        let query = sqlx::query_scalar(sql).bind(&self.graph.id).bind(phase as i64);
        Ok(query
            .bind(limit.min(i32::MAX as usize) as i64)
            .fetch_all(&mut *self.transaction)
            .await?)
    }

    pub async fn dependents(&mut self, task_id: &str) -> Result<Vec<String>, Error> {
        let query =
            sqlx::query_scalar("SELECT dependent FROM needs WHERE mission_id = $1 AND needed = $2");
        Ok(query.bind(&self.graph.id).bind(task_id).fetch_all(&mut *self.transaction).await?)
    }

    /// Adds to the number of a task's needs that are not done, and returns it.
    pub async fn add_unmet(&mut self, task_id: &str, more: i64) -> Result<i64, Error> {
        let sql =
            "UPDATE tasks SET unmet = unmet + $1 WHERE mission_id = $2 AND id = $3 RETURNING unmet";
        let query = sqlx::query_scalar(sql).bind(more).bind(&self.graph.id).bind(task_id);
        Ok(query.fetch_one(&mut *self.transaction).await?)
    }

    /// The tasks and errands that have unfinished jobs, up to a limit on the jobs.
    pub async fn at_work(&mut self, limit: i64) -> Result<Vec<String>, Error> {
        let query = sqlx::query_scalar("SELECT id FROM live_jobs WHERE mission_id = $1 LIMIT $2");
        let jobs: Vec<String> =
            query.bind(&self.graph.id).bind(limit).fetch_all(&mut *self.transaction).await?;
        let mut tasks: Vec<String> =
            jobs.iter().map(|job| live_jobs::owner(job).1.to_owned()).collect();
        tasks.sort();
        tasks.dedup();
        Ok(tasks)
    }

    /// Some of the graph's tasks and errands with their positions, from after `position`.
    pub async fn members(&mut self, position: i64) -> Result<Vec<(i64, Record)>, Error> {
        graphs::page(&mut *self.transaction, &self.graph, position).await
    }

    /// Every claim on the line, with how its mission stands.
    pub async fn claims(&mut self) -> Result<Vec<(Claim, Holder)>, Error> {
        let sql = "SELECT claim, status, update_time_us FROM leases
                   JOIN graphs ON graphs.mission_id = leases.mission_id WHERE leases.line = $1";
        let rows: Vec<(Vec<u8>, i64, i64)> =
            sqlx::query_as(sql).bind(&self.graph.line).fetch_all(&mut *self.transaction).await?;
        let decode = |(claim, status, updated): (Vec<u8>, i64, i64)| {
            let status = MissionState::try_from(status as i32).unwrap_or_default();
            Ok((
                Claim::decode(&*claim)?,
                Holder { status, silence: time::between(from_micros(updated), time::now()) },
            ))
        };
        rows.into_iter().map(decode).collect()
    }

    pub async fn put_claim(&mut self, claim: &Claim) -> Result<(), Error> {
        let sql = "INSERT INTO leases VALUES ($1, $2, $3, $4) ON CONFLICT (mission_id, task_id) DO UPDATE SET claim = $4";
        let query =
            sqlx::query(sql).bind(&claim.mission_id).bind(&claim.task_id).bind(&self.graph.line);
        Ok(query.bind(claim.encode_to_vec()).execute(&mut *self.transaction).await.map(drop)?)
    }

    /// Drops a task's claim, or with none all of the mission's.
    pub async fn drop_claims(&mut self, task_id: Option<&str>) -> Result<(), Error> {
        let query = match task_id {
            Some(task_id) => {
                sqlx::query("DELETE FROM leases WHERE task_id = $1 AND mission_id = $2")
                    .bind(task_id)
            }
            None => sqlx::query("DELETE FROM leases WHERE mission_id = $1"),
        };
        Ok(query.bind(&self.graph.id).execute(&mut *self.transaction).await.map(drop)?)
    }

    /// Lets a new graph in, or refuses it.
    pub async fn admit(&mut self, admission: &Admission<'_>) -> Result<Admitted, Error> {
        let GraphRecord { id, terms, .. } = &*self.graph;
        let worst_case = terms.budget.as_ref().and_then(|it| it.worst_case).unwrap_or_default();
        admission.pass(&mut self.transaction, &self.rules, id, terms, worst_case).await
    }

    pub async fn reservation(&mut self, task_id: &str) -> Result<Option<Amount>, Error> {
        accounts::reservation(&mut self.transaction, &self.graph.id, task_id).await
    }

    /// Sets money aside for a task, or with none gives up what it has.
    pub async fn reserve(&mut self, task_id: &str, amount: Option<Amount>) -> Result<(), Error> {
        accounts::reserve(
            &mut self.transaction,
            &self.graph.id,
            task_id,
            &self.graph.terms.holder,
            amount,
        )
        .await
    }

    pub async fn drop_reservations(&mut self) -> Result<(), Error> {
        let delete =
            sqlx::query("DELETE FROM reservations WHERE mission_id = $1").bind(&self.graph.id);
        Ok(delete.execute(&mut *self.transaction).await.map(drop)?)
    }

    /// What neither the mission nor its holder has spent or reserved. It stays so until this step ends.
    pub async fn free_funds(&mut self, total: Amount) -> Result<Amount, Error> {
        accounts::lock(&mut self.transaction).await?;
        let own = total
            .minus(accounts::committed_by_mission(&mut self.transaction, &self.graph.id).await?);
        let periods =
            accounts::periods(&mut self.transaction, &self.rules, &self.graph.terms.holder).await?;
        Ok(periods
            .iter()
            .fold(own, |free, it| free.least(it.limit.minus(it.committed)))
            .in_measures_of(total))
    }

    /// Keeps an upload's included files, or with none drops them.
    pub async fn set_included_files(&mut self, files: Option<&IncludedFiles>) -> Result<(), Error> {
        included_files::set(&mut self.transaction, &self.graph.id, files).await
    }
}
