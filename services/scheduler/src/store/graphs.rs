//! Reading a graph and its tasks.

use prost::Message;
use regatta_engine::mission::{GraphRecord, GraphState, Whole};
use regatta_proto::MissionSpec;
use regatta_proto::time::from_micros;
use sqlx::{Any, AnyConnection, Executor};

use super::record::Row;
use super::{Store, StoredTask, named};
use crate::error::Error;

pub(super) fn member(graph: &GraphRecord, row: Row) -> Result<StoredTask, Error> {
    StoredTask::decode(&graph.id, graph.terms.clone(), graph.create_time, row)
}

impl Store {
    pub async fn is_graph(&self, id: &str) -> Result<bool, Error> {
        let query = sqlx::query("SELECT 1 FROM graphs WHERE mission_id = $1").bind(named(id)?);
        Ok(query.fetch_optional(self.database.read()).await?.is_some())
    }

    /// Every task of a graph, as callers see it.
    pub async fn whole(&self, graph: &GraphRecord) -> Result<Whole, Error> {
        whole(&mut *self.database.read().acquire().await?, graph).await
    }

    /// None if the mission is a race, or there is none.
    pub async fn graph(&self, id: &str) -> Result<Option<GraphRecord>, Error> {
        load(self.database.read(), id).await
    }

    /// Some of a graph's tasks and system tasks with their positions, from after `position`.
    pub async fn members(
        &self,
        graph: &GraphRecord,
        position: i64,
    ) -> Result<Vec<(i64, StoredTask)>, Error> {
        page(self.database.read(), graph, position).await
    }

    /// Those that have been written since a time.
    pub async fn changed_members(
        &self,
        graph: &GraphRecord,
        since_us: i64,
    ) -> Result<Whole, Error> {
        let sql = "SELECT spec, state, generation, update_time_us FROM tasks
                   WHERE mission_id = $1 AND update_time_us > $2 ORDER BY update_time_us";
        let rows: Vec<Row> = sqlx::query_as(sql)
            .bind(&graph.id)
            .bind(since_us)
            .fetch_all(self.database.read())
            .await?;
        let mut whole = Whole::default();
        for row in rows {
            whole.push(member(graph, row)?.record);
        }
        Ok(whole)
    }

    /// The graphs that wait for another mission's lease, or for a client that may never come.
    pub async fn waiting_graphs(&self) -> Result<Vec<String>, Error> {
        Ok(sqlx::query_scalar("SELECT mission_id FROM graphs WHERE waits = 1")
            .fetch_all(self.database.read())
            .await?)
    }
}

pub(super) async fn load(
    database: impl Executor<'_, Database = Any>,
    id: &str,
) -> Result<Option<GraphRecord>, Error> {
    type Joined = (Vec<u8>, Vec<u8>, i64, i64);
    let sql = "SELECT spec, state, create_time_us, update_time_us
               FROM graphs JOIN missions ON id = mission_id WHERE mission_id = $1";
    let row: Option<Joined> = sqlx::query_as(sql).bind(named(id)?).fetch_optional(database).await?;
    let Some((terms, state, created, updated)) = row else { return Ok(None) };
    Ok(Some(GraphRecord {
        id: id.to_owned(),
        terms: MissionSpec::decode(&*terms)?.into(),
        state: GraphState::decode(&state)?,
        create_time: from_micros(created),
        update_time: from_micros(updated),
    }))
}

async fn page(
    database: impl Executor<'_, Database = Any>,
    graph: &GraphRecord,
    position: i64,
) -> Result<Vec<(i64, StoredTask)>, Error> {
    type Placed = (i64, Option<Vec<u8>>, Vec<u8>, i64, i64);
    let sql = "SELECT position, spec, state, generation, update_time_us FROM tasks
               WHERE mission_id = $1 AND position > $2 ORDER BY position LIMIT 200";
    let rows: Vec<Placed> =
        sqlx::query_as(sql).bind(&graph.id).bind(position).fetch_all(database).await?;
    rows.into_iter()
        .map(|(at, task, state, generation, time)| {
            Ok((at, member(graph, (task, state, generation, time))?))
        })
        .collect()
}

pub(super) async fn whole(
    connection: &mut AnyConnection,
    graph: &GraphRecord,
) -> Result<Whole, Error> {
    let (mut whole, mut position) = (Whole::default(), 0);
    loop {
        let tasks = page(&mut *connection, graph, position).await?;
        let Some((last, _)) = tasks.last() else { return Ok(whole) };
        position = *last;
        tasks.into_iter().for_each(|(_, task)| whole.push(task.record));
    }
}

pub(super) async fn add_line(connection: &mut AnyConnection, line: &str) -> Result<(), Error> {
    let insert = sqlx::query("INSERT INTO lines VALUES ($1, $2) ON CONFLICT DO NOTHING");
    Ok(insert.bind(line).bind(Vec::<u8>::new()).execute(connection).await.map(drop)?)
}

/// Its leases stay behind, and it asks for them anew.
pub(super) async fn move_to_line(
    connection: &mut AnyConnection,
    id: &str,
    line: &str,
) -> Result<(), Error> {
    add_line(connection, line).await?;
    sqlx::query("DELETE FROM leases WHERE mission_id = $1")
        .bind(id)
        .execute(&mut *connection)
        .await?;
    let update = sqlx::query("UPDATE graphs SET line = $1 WHERE mission_id = $2");
    Ok(update.bind(line).bind(id).execute(connection).await.map(drop)?)
}
