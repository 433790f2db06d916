//! The tables of entries and of tombstones. Rows are only ever added.

use regatta_proto::{Event, Head, time};
use regatta_store::{Database, Location, Schema};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::chain::Row;
use crate::error::Error;

const SCHEMA: Schema = Schema {
    service: "ledger",
    migrations: &[
        include_str!("../migrations/0001_entries.sql"),
        include_str!("../migrations/0002_tombstones.sql"),
    ],
};

/// Each size is a prepared statement, and a connection keeps 100.
const ROWS_PER_INSERT: usize = 64;

#[derive(Clone)]
pub struct Entries(Database);

impl Entries {
    pub async fn open(location: &Location) -> Result<Self, regatta_store::Error> {
        Database::open(location, &SCHEMA).await.map(Self)
    }

    pub async fn is_reachable(&self) -> bool {
        self.0.is_reachable().await
    }

    /// Chains `events` on to `after`, skipping any that an earlier call already stored.
    pub async fn append(
        &self,
        mission_id: &str,
        after: Head,
        events: &[Event],
    ) -> Result<Head, Error> {
        let appended = self.append_as_written(mission_id, after.clone(), events).await;
        if !matches!(appended, Err(Error::Diverged(_))) {
            return appended;
        }
        // An earlier release, which knew fewer fields, wrote the same events in other words.
        let (mut head, mut rest) = (after, events);
        for row in self.page(mission_id, head.sequence, events.len()).await? {
            if !row.follows(&head) || serde_json::from_str(&row.body).ok().as_ref() != rest.first()
            {
                return appended;
            }
            (head, rest) = (row.head(), &rest[1..]);
        }
        self.append_as_written(mission_id, head, rest).await
    }

    async fn append_as_written(
        &self,
        mission_id: &str,
        after: Head,
        events: &[Event],
    ) -> Result<Head, Error> {
        let (mut head, mut rows) = (after.clone(), Vec::with_capacity(events.len()));
        for event in events {
            let row = Row::after(&head, event)?;
            head = row.head();
            rows.push(row);
        }
        let mut transaction = self.0.write().await?;
        let mut added = 0;
        for batch in rows.chunks(ROWS_PER_INSERT) {
            added += insert(&mut transaction, mission_id, batch).await?;
        }
        // Rows that were there stand, be they an earlier call's or another replica's just now.
        let unsure = if added == rows.len() { &[] } else { &rows[..] };
        let anchor = Some(&after.hash).filter(|_| after.sequence > 0);
        if anchor.is_none() && unsure.is_empty() {
            return Ok(transaction.commit().await.map(|()| head)?);
        }
        let last = unsure.last().map_or(after.sequence, |row| row.sequence);
        let stored: Vec<String> = sqlx::query_scalar(
            "SELECT hash FROM entries WHERE mission_id = $1 AND sequence BETWEEN $2 AND $3 ORDER BY sequence",
        )
        .bind(mission_id)
        .bind(i64::from(after.sequence))
        .bind(i64::from(last))
        .fetch_all(&mut *transaction)
        .await?;
        if !stored.iter().eq(anchor.into_iter().chain(unsure.iter().map(|row| &row.hash))) {
            return Err(Error::Diverged(mission_id.to_owned()));
        }
        transaction.commit().await?;
        Ok(head)
    }

    pub async fn missions(&self) -> Result<Vec<String>, Error> {
        Ok(sqlx::query_scalar("SELECT DISTINCT mission_id FROM entries")
            .fetch_all(self.0.read())
            .await?)
    }

    pub async fn bury(&self, digest: &str) -> Result<(), Error> {
        let query = sqlx::query("INSERT INTO tombstones VALUES ($1, $2) ON CONFLICT DO NOTHING");
        Ok(query
            .bind(digest)
            .bind(time::now_micros())
            .execute(self.0.write_once())
            .await
            .map(drop)?)
    }

    pub async fn is_buried(&self, digest: &str) -> Result<bool, Error> {
        let query = sqlx::query("SELECT digest FROM tombstones WHERE digest = $1").bind(digest);
        Ok(query.fetch_optional(self.0.read()).await?.is_some())
    }

    /// Up to `limit` rows that follow `after_sequence`, in order.
    pub async fn page(
        &self,
        mission_id: &str,
        after_sequence: u32,
        limit: usize,
    ) -> Result<Vec<Row>, Error> {
        let rows: Vec<(i64, String, String)> = sqlx::query_as(
            "SELECT sequence, body, hash FROM entries
             WHERE mission_id = $1 AND sequence > $2 AND sequence <= $3 ORDER BY sequence LIMIT $4",
        )
        .bind(mission_id)
        .bind(i64::from(after_sequence))
        .bind(i64::from(u32::MAX))
        .bind(limit as i64)
        .fetch_all(self.0.read())
        .await?;
        Ok(rows
            .into_iter()
            .map(|(sequence, body, hash)| Row { sequence: sequence as u32, body, hash })
            .collect())
    }
}

/// Says how many of the rows were new.
async fn insert(
    connection: &mut AnyConnection,
    mission_id: &str,
    rows: &[Row],
) -> Result<usize, Error> {
    let sql = format!(
        "INSERT INTO entries (mission_id, sequence, body, hash) VALUES {} ON CONFLICT DO NOTHING",
        regatta_store::values(rows.len(), 3)
    );
    let mut query = sqlx::query(AssertSqlSafe(sql)).bind(mission_id);
    for row in rows {
        query = query.bind(i64::from(row.sequence)).bind(&row.body).bind(&row.hash);
    }
    Ok(query.execute(connection).await?.rows_affected() as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(sequence: u32, task_id: &str) -> Event {
        Event { mission_id: "m".into(), sequence, task_id: task_id.into(), ..Event::default() }
    }

    #[tokio::test]
    async fn an_append_can_be_repeated_but_not_changed() {
        let entries = Entries::open(&Location::Memory).await.unwrap();
        let first = entries.append("m", Head::default(), &[event(1, "a")]).await.unwrap();
        let again =
            entries.append("m", Head::default(), &[event(1, "a"), event(2, "a")]).await.unwrap();
        let rows = entries.page("m", 0, 10).await.unwrap();
        assert_eq!(rows.iter().map(Row::head).collect::<Vec<_>>(), [first.clone(), again]);

        let changed = entries.append("m", first, &[event(2, "b")]).await;
        let gap =
            entries.append("m", Head { sequence: 5, hash: "x".into() }, &[event(6, "a")]).await;
        assert!(matches!((changed, gap), (Err(Error::Diverged(_)), Err(Error::Diverged(_)))));
        assert_eq!(entries.page("m", 0, 10).await.unwrap(), rows);
    }

    #[tokio::test]
    async fn an_append_that_an_earlier_release_began_is_finished() {
        let entries = Entries::open(&Location::Memory).await.unwrap();
        let body = r#"{"missionId":"m","sequence":1,"taskId":"a"}"#.to_owned();
        let old =
            Row { sequence: 1, hash: regatta_runtime::ids::sha256(format!("\n{body}")), body };
        let mut transaction = entries.0.write().await.unwrap();
        insert(&mut transaction, "m", std::slice::from_ref(&old)).await.unwrap();
        transaction.commit().await.unwrap();

        entries.append("m", Head::default(), &[event(1, "a"), event(2, "a")]).await.unwrap();
        let rows = entries.page("m", 0, 10).await.unwrap();
        assert!(rows[0] == old && rows[1].follows(&old.head()));
    }

    #[tokio::test]
    async fn a_long_append_is_stored_whole_or_not_at_all() {
        let entries = Entries::open(&Location::Memory).await.unwrap();
        let events = |task_id| Vec::from_iter((1..=150).map(|sequence| event(sequence, task_id)));
        entries.append("m", Head::default(), &events("a")[..70]).await.unwrap();
        assert!(entries.append("m", Head::default(), &events("b")).await.is_err());
        assert_eq!(entries.page("m", 0, 200).await.unwrap().len(), 70);
        let head = entries.append("m", Head::default(), &events("a")).await.unwrap();
        assert_eq!(entries.page("m", 149, 200).await.unwrap()[0].head(), head);
    }
}
