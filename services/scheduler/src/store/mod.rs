//! The scheduler's tables. A step's state and its effects are stored together or not at all.

mod callers;
mod included_files;
mod live_jobs;

use prost::Message;
use regatta_proto::time::{self, Timestamp, from_micros, to_micros};
use regatta_proto::{Head, IncludedFiles, Mission, MissionSpec};
use regatta_runtime::{ids, trace};
use regatta_store::{Database, Location, Schema};
use sqlx::{Any, AnyConnection, Executor};

use crate::core::{Action, Effect, Outcome, Race, Refusal, TaskState};
use crate::error::Error;
pub use live_jobs::LiveJob;

const SCHEMA: Schema = Schema {
    service: "scheduler",
    migrations: &[
        include_str!("../../migrations/0001_missions.sql"),
        include_str!("../../migrations/0002_cluster.sql"),
        include_str!("../../migrations/0003_included_files.sql"),
    ],
};

#[derive(Clone)]
pub struct Store(Database);

/// A mission as loaded.
pub struct Record {
    id: String,
    spec: MissionSpec,
    state: TaskState,
    generation: i64,
    create_time: Timestamp,
    update_time: Timestamp,
}

/// What makes a submit repeatable.
pub struct Request<'a> {
    pub id: Option<&'a str>,
    pub digest: &'a str,
}

/// How far a mission's events have come.
pub struct Journal {
    /// How many have been issued, whether or not the ledger has them yet.
    pub events: u32,
    /// The last that the ledger has confirmed.
    pub head: Head,
    /// The trace that its submit began.
    pub traceparent: String,
}

impl Record {
    pub fn race(&self) -> Race<'_> {
        Race { mission_id: &self.id, spec: &self.spec, state: &self.state }
    }

    pub fn into_mission(self) -> Mission {
        let mission = self.race().mission();
        Mission {
            spec: Some(self.spec),
            create_time: Some(self.create_time),
            update_time: Some(self.update_time),
            ..mission
        }
    }
}

impl Store {
    pub async fn open(location: &Location) -> Result<Self, regatta_store::Error> {
        Database::open(location, &SCHEMA).await.map(Self)
    }

    pub async fn is_reachable(&self) -> bool {
        self.0.is_reachable().await
    }

    /// Stores a new mission, unless the request was seen before: then that mission's id is returned.
    pub async fn create(
        &self,
        id: &str,
        spec: &MissionSpec,
        request: Request<'_>,
        first: Outcome,
        files: Option<&IncludedFiles>,
    ) -> Result<Option<String>, Error> {
        let mut transaction = self.0.write().await?;
        let now = time::now_micros();
        loop {
            if let Some(earlier) = earlier_mission(&mut *transaction, &request).await? {
                return Ok(Some(earlier));
            }
            // Nothing is inserted if another replica has just taken this position or this request id.
            let inserted = sqlx::query(
                "INSERT INTO missions (id, position, request_id, request_digest, spec, create_time_us, traceparent)
                 SELECT $1, COALESCE(MAX(position), 0) + 1, NULLIF($2, ''), $3, $4, $5, $6 FROM missions WHERE true
                 ON CONFLICT DO NOTHING",
            );
            let inserted = inserted
                .bind(id)
                .bind(request.id.unwrap_or_default())
                .bind(request.digest)
                .bind(spec.encode_to_vec())
                .bind(now);
            if inserted.bind(trace::current()).execute(&mut *transaction).await?.rows_affected()
                == 1
            {
                break;
            }
        }
        sqlx::query("INSERT INTO journals VALUES ($1, 0, 0, 0, '')")
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        sqlx::query("INSERT INTO tasks (mission_id, id, generation, state, update_time_us) VALUES ($1, $2, 1, $3, $4)")
            .bind(id)
            .bind(&spec.tasks[0].id)
            .bind(first.state.encode_to_vec())
            .bind(now)
            .execute(&mut *transaction)
            .await?;
        let record = load(&mut *transaction, id).await?;
        live_jobs::index(&mut transaction, &record, &[]).await?;
        included_files::keep(&mut transaction, &record, files).await?;
        post(&mut transaction, id, first.effects).await?;
        transaction.commit().await?;
        Ok(None)
    }

    /// The mission that an earlier submit with this request id made.
    pub async fn submitted(&self, request: &Request<'_>) -> Result<Option<String>, Error> {
        earlier_mission(self.0.read(), request).await
    }

    pub async fn load(&self, id: &str) -> Result<Record, Error> {
        load(self.0.read(), id).await
    }

    /// Takes a step and stores it by compare-and-swap. Also says whether it has effects.
    pub async fn update(
        &self,
        id: &str,
        files: Option<&IncludedFiles>,
        step: impl Fn(Race) -> Result<Outcome, Refusal>,
    ) -> Result<(Record, bool), Error> {
        loop {
            let mut transaction = self.0.write().await?;
            let mut record = load(&mut *transaction, id).await?;
            let Outcome { state, effects } = step(record.race())?;
            if state == record.state && effects.is_empty() {
                transaction.rollback().await?;
                return Ok((record, false));
            }
            let before = std::mem::replace(&mut record.state, state);
            record.update_time = from_micros(time::now_micros());
            let swapped = sqlx::query(
                "UPDATE tasks SET generation = generation + 1, state = $1, update_time_us = $2
                 WHERE mission_id = $3 AND id = $4 AND generation = $5",
            )
            .bind(record.state.encode_to_vec())
            .bind(to_micros(record.update_time))
            .bind(id)
            .bind(&record.race().task().id)
            .bind(record.generation)
            .execute(&mut *transaction)
            .await?;
            if swapped.rows_affected() == 1 {
                let has_effects = !effects.is_empty();
                live_jobs::index(&mut transaction, &record, &before.jobs).await?;
                included_files::keep(&mut transaction, &record, files).await?;
                post(&mut transaction, id, effects).await?;
                transaction.commit().await?;
                return Ok((record, has_effects));
            }
        }
    }

    /// The positions and ids of up to `limit` missions before `position`, newest first.
    pub async fn list(
        &self,
        position: Option<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, String)>, Error> {
        Ok(sqlx::query_as(
            "SELECT position, id FROM missions WHERE position < $1 ORDER BY position DESC LIMIT $2",
        )
        .bind(position.unwrap_or(i64::MAX))
        .bind(limit as i64)
        .fetch_all(self.0.read())
        .await?)
    }

    pub async fn journal(&self, id: &str) -> Result<Journal, Error> {
        let sql = "SELECT events, head_sequence, head_hash, traceparent
                   FROM journals JOIN missions ON missions.id = mission_id WHERE mission_id = $1";
        let row: Option<(i64, i64, String, String)> =
            sqlx::query_as(sql).bind(named(id)?).fetch_optional(self.0.read()).await?;
        let (events, sequence, hash, traceparent) =
            row.ok_or_else(|| Error::NoMission(id.to_owned()))?;
        Ok(Journal {
            events: events as u32,
            head: Head { sequence: sequence as u32, hash },
            traceparent,
        })
    }

    /// The missions with effects to carry out, each with the position of its oldest.
    pub async fn outboxes(&self) -> Result<Vec<(String, i64)>, Error> {
        Ok(sqlx::query_as("SELECT mission_id, MIN(position) FROM outbox GROUP BY mission_id")
            .fetch_all(self.0.read())
            .await?)
    }

    /// The oldest effects that have not been carried out, with their positions.
    pub async fn outbox(&self, id: &str, limit: usize) -> Result<Vec<(i64, Effect)>, Error> {
        let rows: Vec<(i64, Vec<u8>)> = sqlx::query_as(
            "SELECT position, effect FROM outbox WHERE mission_id = $1 ORDER BY position LIMIT $2",
        )
        .bind(id)
        .bind(limit as i64)
        .fetch_all(self.0.read())
        .await?;
        rows.into_iter()
            .map(|(position, bytes)| Ok((position, Effect::decode(bytes.as_slice())?)))
            .collect()
    }

    /// Drops the effects up to `position`, which took the ledger's chain to `head`.
    pub async fn acknowledge(&self, id: &str, position: i64, head: &Head) -> Result<(), Error> {
        let mut transaction = self.0.write().await?;
        sqlx::query("DELETE FROM outbox WHERE mission_id = $1 AND position <= $2")
            .bind(id)
            .bind(position)
            .execute(&mut *transaction)
            .await?;
        sqlx::query("UPDATE journals SET head_sequence = $1, head_hash = $2 WHERE mission_id = $3 AND head_sequence < $1")
            .bind(i64::from(head.sequence))
            .bind(&head.hash)
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }
}

async fn load(database: impl Executor<'_, Database = Any>, id: &str) -> Result<Record, Error> {
    let row = sqlx::query_as::<_, (Vec<u8>, Vec<u8>, i64, i64, i64)>(
        "SELECT spec, state, generation, create_time_us, update_time_us
         FROM missions JOIN tasks ON tasks.mission_id = missions.id WHERE missions.id = $1",
    )
    .bind(named(id)?)
    .fetch_optional(database)
    .await?;
    let (spec, state, generation, created, updated) =
        row.ok_or_else(|| Error::NoMission(id.to_owned()))?;
    Ok(Record {
        id: id.to_owned(),
        spec: MissionSpec::decode(spec.as_slice())?,
        state: TaskState::decode(state.as_slice())?,
        generation,
        create_time: from_micros(created),
        update_time: from_micros(updated),
    })
}

async fn earlier_mission(
    database: impl Executor<'_, Database = Any>,
    request: &Request<'_>,
) -> Result<Option<String>, Error> {
    let Some(request_id) = request.id else { return Ok(None) };
    let row: Option<(String, String)> =
        sqlx::query_as("SELECT id, request_digest FROM missions WHERE request_id = $1")
            .bind(request_id)
            .fetch_optional(database)
            .await?;
    match row {
        Some((_, digest)) if digest != request.digest => {
            Err(Error::RequestReused(request_id.to_owned()))
        }
        row => Ok(row.map(|(id, _)| id)),
    }
}

/// Puts effects in the outbox, and gives the events among them their sequence numbers.
async fn post(connection: &mut AnyConnection, id: &str, effects: Vec<Effect>) -> Result<(), Error> {
    if effects.is_empty() {
        return Ok(());
    }
    let is_event = |effect: &&Effect| matches!(effect.action, Some(Action::Record(_)));
    let (mut position, mut sequence): (i64, i64) = sqlx::query_as(
        "UPDATE journals SET effects = effects + $1, events = events + $2 WHERE mission_id = $3
         RETURNING effects - $1, events - $2",
    )
    .bind(effects.len() as i64)
    .bind(effects.iter().filter(is_event).count() as i64)
    .bind(id)
    .fetch_one(&mut *connection)
    .await?;
    for mut effect in effects {
        position += 1;
        if let Some(Action::Record(event)) = &mut effect.action {
            sequence += 1;
            event.sequence = sequence as u32;
        }
        sqlx::query("INSERT INTO outbox (mission_id, position, effect) VALUES ($1, $2, $3)")
            .bind(id)
            .bind(position)
            .bind(effect.encode_to_vec())
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}

/// PostgreSQL would fail on some text, such as a NUL, where it should find nothing.
fn named(id: &str) -> Result<&str, Error> {
    if ids::is_name(id) { Ok(id) } else { Err(Error::NoMission(id.to_owned())) }
}
