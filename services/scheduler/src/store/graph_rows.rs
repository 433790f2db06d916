//! Reading the rows that a graph's step asks for into its snapshot.

use std::collections::HashMap;

use prost::Message;
use regatta_engine::mission::{Account, Holder, LeaseRequest, Query};
use regatta_proto::time::{self, from_micros};
use regatta_proto::{MissionState, TaskPhase};
use regatta_runtime::ids;
use sqlx::any::AnyRow;
use sqlx::{Any, AssertSqlSafe, Encode, FromRow, Type};

use super::graph_step::GraphStep;
use super::{accounts, graphs, items, live_jobs};
use crate::error::Error;

const MAX_KEYS: usize = 64;
const TASKS: &str =
    "SELECT spec, state, generation, update_time_us, unmet FROM tasks WHERE mission_id = $1";

type TaskRow = (Option<Vec<u8>>, Vec<u8>, i64, i64, i64);

impl GraphStep<'_> {
    pub async fn read(&mut self, query: Query) -> Result<(), Error> {
        match query {
            Query::Tasks(ids) => self.read_tasks(ids).await?,
            Query::InPhase(phase, limit) => self.read_phase(phase, limit).await?,
            Query::Dependents(ids) => self.read_dependents(ids).await?,
            Query::Leases => self.read_leases().await?,
            Query::Accounts => self.read_accounts().await?,
            Query::AtWork(limit) => {
                let query =
                    sqlx::query_scalar("SELECT id FROM live_jobs WHERE mission_id = $1 LIMIT $2");
                let query =
                    query.bind(&self.snapshot.graph.id).bind(limit.min(i32::MAX as usize) as i64);
                let jobs: Vec<String> = query.fetch_all(&mut *self.transaction).await?;
                self.snapshot.at_work =
                    (jobs.iter().map(|job| live_jobs::owner(job).1.to_owned()).collect(), limit);
            }
            Query::Items(positions) => {
                let sql =
                    "SELECT position, item, outcome FROM items WHERE mission_id = $1 AND position";
                let keys = Vec::from_iter(positions.iter().copied().map(i64::from));
                self.snapshot.items.extend(positions.into_iter().map(|position| (position, None)));
                for stored in self.among(sql, &keys, "").await? {
                    let entry = items::decode(stored)?;
                    self.snapshot.items.insert(entry.position, Some(entry));
                }
            }
            Query::Whole => {
                self.snapshot.whole =
                    Some(graphs::whole(&mut self.transaction, &self.snapshot.graph).await?);
            }
        }
        Ok(())
    }

    /// The rows of `sql`, which ends with a column, where that is one of `keys`.
    async fn among<K, R>(&mut self, sql: &str, keys: &[K], ending: &str) -> Result<Vec<R>, Error>
    where
        K: for<'q> Encode<'q, Any> + Type<Any> + Sync,
        R: for<'r> FromRow<'r, AnyRow> + Send + Unpin,
    {
        let mut rows = Vec::new();
        for keys in keys.chunks(MAX_KEYS) {
            // Each length is a prepared statement, so keys are repeated to make few lengths.
            let length = keys.len().next_power_of_two();
            let list =
                Vec::from_iter((2..length + 2).map(|number| format!("${number}"))).join(", ");
            let mut query = sqlx::query_as(AssertSqlSafe(format!("{sql} IN ({list}) {ending}")));
            query = query.bind(&self.snapshot.graph.id);
            query = keys.iter().cycle().take(length).fold(query, |query, key| query.bind(key));
            rows.extend(query.fetch_all(&mut *self.transaction).await?);
        }
        Ok(rows)
    }

    async fn read_tasks(&mut self, mut ids: Vec<String>) -> Result<(), Error> {
        self.snapshot.tasks.extend(ids.iter().map(|id| (id.clone(), None)));
        ids.retain(|id| ids::is_name(id));
        let rows =
            self.among(&format!("{TASKS} AND id"), &ids, self.store.database.row_lock()).await?;
        self.add_tasks(rows)?;
        self.read_reservations(&ids).await
    }

    async fn read_phase(&mut self, phase: TaskPhase, limit: usize) -> Result<(), Error> {
        let sql = format!(
            "{TASKS} AND phase = $2 ORDER BY turn LIMIT $3 {}",
            self.store.database.row_lock()
        );
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(&self.snapshot.graph.id);
        let rows =
            query.bind(phase as i64).bind(limit as i64).fetch_all(&mut *self.transaction).await?;
        let ids = self.add_tasks(rows)?;
        if ids.len() < limit {
            return Err(Error::Miscounted(phase.as_str_name()));
        }
        self.read_reservations(&ids).await?;
        self.snapshot.phases.insert(phase, ids);
        Ok(())
    }

    fn add_tasks(&mut self, rows: Vec<TaskRow>) -> Result<Vec<String>, Error> {
        let add = |(spec, state, generation, updated, unmet): TaskRow| {
            let task =
                graphs::member(&self.snapshot.graph, (spec, state, generation, updated))?.record;
            let id = task.task.id.clone();
            self.generations.insert(id.clone(), generation);
            self.snapshot.unmet.insert(id.clone(), unmet as u32);
            self.snapshot.tasks.insert(id.clone(), Some(task));
            Ok(id)
        };
        rows.into_iter().map(add).collect()
    }

    async fn read_reservations(&mut self, ids: &[String]) -> Result<(), Error> {
        if self.snapshot.graph.terms.budget.is_some() {
            let sql = "SELECT task_id, micro_usd, tokens FROM reservations WHERE mission_id = $1 AND task_id";
            for (id, micro_usd, tokens) in self.among(sql, ids, "").await? {
                self.snapshot.reservations.insert(id, accounts::amount((micro_usd, tokens)));
            }
        }
        Ok(())
    }

    async fn read_dependents(&mut self, mut ids: Vec<String>) -> Result<(), Error> {
        let sql = "SELECT needed, dependent, unmet FROM needs JOIN tasks ON tasks.mission_id = $1 AND id = dependent
            WHERE needs.mission_id = $1 AND needed";
        self.snapshot.dependents.extend(ids.iter().map(|id| (id.clone(), Vec::new())));
        ids.retain(|id| ids::is_name(id));
        for (needed, dependent, unmet) in
            self.among::<_, (String, String, i64)>(sql, &ids, "").await?
        {
            self.snapshot.unmet.insert(dependent.clone(), unmet as u32);
            self.snapshot.dependents.entry(needed).or_default().push(dependent);
        }
        Ok(())
    }

    async fn read_leases(&mut self) -> Result<(), Error> {
        let sql = "SELECT claim, status, update_time_us FROM leases JOIN graphs ON graphs.mission_id = leases.mission_id
            WHERE leases.line = $1";
        let rows: Vec<(Vec<u8>, i64, i64)> =
            sqlx::query_as(sql).bind(&self.line).fetch_all(&mut *self.transaction).await?;
        let (mut holders, mut leases) = (HashMap::new(), Vec::new());
        for (request, status, updated) in rows {
            let request = LeaseRequest::decode(&*request)?;
            let holder = *holders.entry(request.mission_id.clone()).or_insert_with(|| Holder {
                status: MissionState::try_from(status as i32).unwrap_or_default(),
                silence: time::between(from_micros(updated), time::now()),
                has_driver: self.drivers.has_driver(&request.mission_id).unwrap_or(true),
            });
            leases.push((request, holder));
        }
        self.snapshot.leases = Some(leases);
        Ok(())
    }

    async fn read_accounts(&mut self) -> Result<(), Error> {
        let (connection, graph) = (&mut *self.transaction, &self.snapshot.graph);
        accounts::lock(connection).await?;
        let own = Account {
            limit: graph.terms.budget.as_ref().and_then(|budget| budget.total).unwrap_or_default(),
            committed: accounts::committed_by_mission(connection, &graph.id).await?,
        };
        let periods = accounts::periods(connection, &self.store.rules, &graph.terms.holder).await?;
        let holders = periods
            .iter()
            .map(|period| Account { limit: period.limit, committed: period.committed });
        self.snapshot.accounts = Some(holders.chain([own]).collect());
        Ok(())
    }
}
