//! Reading a graph and its tasks.

use std::borrow::Cow;

use prost::Message;
use regatta_proto::MissionSpec;
use regatta_proto::time::{Timestamp, from_micros};
use sqlx::{Any, Executor};

use super::record::Row;
use super::{Record, Store, named};
use crate::error::Error;
use crate::graph::GraphState;

/// A graph as loaded, without its tasks.
pub struct GraphRecord {
    pub id: String,
    pub line: String,
    /// Its spec, without the tasks.
    pub terms: MissionSpec,
    pub state: GraphState,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
}

impl GraphRecord {
    pub(super) fn member(&self, row: Row) -> Result<Record, Error> {
        Record::decode(&self.id, Cow::Borrowed(&self.terms), self.create_time, row)
    }
}

impl Store {
    /// None if the mission is a race, or there is none.
    pub async fn graph(&self, id: &str) -> Result<Option<GraphRecord>, Error> {
        load(self.database.read(), id).await
    }

    /// Some of a graph's tasks and errands with their positions, from after `position`.
    pub async fn members(
        &self,
        graph: &GraphRecord,
        position: i64,
    ) -> Result<Vec<(i64, Record)>, Error> {
        page(self.database.read(), graph, position).await
    }

    /// Those that have been written since a time.
    pub async fn changed_members(
        &self,
        graph: &GraphRecord,
        since_us: i64,
    ) -> Result<Vec<Record>, Error> {
        let sql = "SELECT spec, state, generation, update_time_us FROM tasks
                   WHERE mission_id = $1 AND update_time_us > $2 ORDER BY update_time_us";
        let rows: Vec<Row> = sqlx::query_as(sql)
            .bind(&graph.id)
            .bind(since_us)
            .fetch_all(self.database.read())
            .await?;
        rows.into_iter().map(|row| graph.member(row)).collect()
    }

    /// The graphs that wait for another mission's lease.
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
    type Joined = (String, Vec<u8>, Vec<u8>, i64, i64);
    let sql = "SELECT line, spec, state, create_time_us, update_time_us
               FROM graphs JOIN missions ON id = mission_id WHERE mission_id = $1";
    let row: Option<Joined> = sqlx::query_as(sql).bind(named(id)?).fetch_optional(database).await?;
    let Some((line, terms, state, created, updated)) = row else { return Ok(None) };
    Ok(Some(GraphRecord {
        id: id.to_owned(),
        line,
        terms: MissionSpec::decode(&*terms)?,
        state: GraphState::decode(&*state)?,
        create_time: from_micros(created),
        update_time: from_micros(updated),
    }))
}

pub(super) async fn page(
    database: impl Executor<'_, Database = Any>,
    graph: &GraphRecord,
    position: i64,
) -> Result<Vec<(i64, Record)>, Error> {
    type Placed = (i64, Option<Vec<u8>>, Vec<u8>, i64, i64);
    let sql = "SELECT position, spec, state, generation, update_time_us FROM tasks
               WHERE mission_id = $1 AND position > $2 ORDER BY position LIMIT 200";
    let rows: Vec<Placed> =
        sqlx::query_as(sql).bind(&graph.id).bind(position).fetch_all(database).await?;
    rows.into_iter()
        .map(|(at, task, state, generation, time)| {
            Ok((at, graph.member((task, state, generation, time))?))
        })
        .collect()
}
