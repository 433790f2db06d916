//! A mission's outbox of effects, and its journal, which numbers them.

use prost::Message;
use regatta_proto::event::Detail;
use regatta_proto::{Event, Head, time};
use regatta_secrets::Secrets;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::{Store, named};
use crate::error::Error;
use regatta_engine::task::{Action, Effect};

/// Each size is a prepared statement, and a connection keeps 100.
const ROWS_PER_INSERT: usize = 16;

/// How far a mission's events have come.
pub struct Journal {
    /// How many have been issued, whether or not the ledger has them yet.
    pub events: u32,
    /// The last that the ledger has confirmed.
    pub head: Head,
    /// The trace that its submit began.
    pub traceparent: String,
}

/// The oldest effects that have not been carried out. There is at least one.
pub struct Outbox {
    /// With their positions.
    pub effects: Vec<(i64, Effect)>,
    pub journal: Journal,
}

impl Journal {
    fn new((events, sequence, hash, traceparent): (i64, i64, String, String)) -> Self {
        Self { events: events as u32, head: Head { sequence: sequence as u32, hash }, traceparent }
    }
}

impl Store {
    /// Adds an event that no step of the mission's own has made.
    pub async fn annotate(&self, id: &str, detail: Detail) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
        annotate(&mut transaction, id, "", detail).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn journal(&self, id: &str) -> Result<Journal, Error> {
        let sql = "SELECT events, head_sequence, head_hash, traceparent
                   FROM journals JOIN missions ON missions.id = mission_id WHERE mission_id = $1";
        let row = sqlx::query_as(sql).bind(named(id)?).fetch_optional(self.database.read()).await?;
        row.map(Journal::new).ok_or_else(|| Error::NoMission(id.to_owned()))
    }

    /// The missions with effects to carry out, each with the position of its oldest.
    pub async fn outboxes(&self) -> Result<Vec<(String, i64)>, Error> {
        Ok(sqlx::query_as("SELECT mission_id, MIN(position) FROM outbox GROUP BY mission_id")
            .fetch_all(self.database.read())
            .await?)
    }

    pub async fn outbox(&self, id: &str, limit: usize) -> Result<Option<Outbox>, Error> {
        let sql = "SELECT outbox.position, effect, events, head_sequence, head_hash, traceparent FROM outbox
                   JOIN journals ON journals.mission_id = $1 JOIN missions ON missions.id = $1
                   WHERE outbox.mission_id = $1 ORDER BY outbox.position LIMIT $2";
        let query = sqlx::query_as(sql).bind(id).bind(limit as i64);
        let rows: Vec<(i64, Vec<u8>, i64, i64, String, String)> =
            query.fetch_all(self.database.read()).await?;
        let (mut effects, mut journal) = (Vec::new(), None);
        for (position, effect, events, sequence, hash, traceparent) in rows {
            effects.push((position, Effect::decode(&*effect)?));
            journal = Some(Journal::new((events, sequence, hash, traceparent)));
        }
        Ok(journal.map(|journal| Outbox { effects, journal }))
    }

    /// Drops the effects up to `position`, which took the ledger's chain to `head`.
    pub async fn acknowledge(&self, id: &str, position: i64, head: &Head) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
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

pub async fn annotate(
    connection: &mut AnyConnection,
    id: &str,
    job_id: &str,
    detail: Detail,
) -> Result<(), Error> {
    let event = Event {
        mission_id: id.to_owned(),
        job_id: job_id.to_owned(),
        time: Some(time::now()),
        detail: Some(detail),
        ..Event::default()
    };
    post(connection, id, vec![Effect { action: Some(Action::Record(event.into())) }]).await
}

/// Puts effects in the outbox, and gives the events among them their sequence numbers.
pub async fn post(
    connection: &mut AnyConnection,
    id: &str,
    mut effects: Vec<Effect>,
) -> Result<(), Error> {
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
    for rows in effects.chunks_mut(ROWS_PER_INSERT) {
        let values = regatta_store::values(rows.len(), 2);
        let sql = format!("INSERT INTO outbox (mission_id, position, effect) VALUES {values}");
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(id);
        for effect in rows {
            position += 1;
            if let Some(Action::Record(event)) = &mut effect.action {
                sequence += 1;
                event.sequence = sequence as u32;
                **event = Secrets::shaped().scrub(std::mem::take(event));
            }
            insert = insert.bind(position).bind(effect.encode_to_vec());
        }
        insert.execute(&mut *connection).await?;
    }
    Ok(())
}
