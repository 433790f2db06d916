//! The tables of entries and of tombstones. Rows are only ever added.

use regatta_proto::{Event, Head, time};
use regatta_store::{Database, Location, Schema};

use crate::chain::Row;
use crate::error::Error;

const SCHEMA: Schema = Schema {
    service: "ledger",
    migrations: &[
        include_str!("../migrations/0001_entries.sql"),
        include_str!("../migrations/0002_tombstones.sql"),
    ],
};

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
        let diverged = || Error::Diverged(mission_id.to_owned());
        let mut transaction = self.0.write().await?;
        let stored: Vec<String> = sqlx::query_scalar(
            "SELECT hash FROM entries WHERE mission_id = $1 AND sequence >= $2 ORDER BY sequence",
        )
        .bind(mission_id)
        .bind(i64::from(after.sequence))
        .fetch_all(&mut *transaction)
        .await?;
        let mut stored = stored.into_iter();
        if after.sequence > 0 && stored.next().as_ref() != Some(&after.hash) {
            return Err(diverged());
        }

        let mut head = after;
        for event in events {
            let row = Row::after(&head, event)?;
            head = row.head();
            let hash = match stored.next() {
                Some(hash) => hash,
                // Another replica may be storing the same event just now; then its row stands.
                None => {
                    sqlx::query_scalar(
                        "INSERT INTO entries (mission_id, sequence, body, hash) VALUES ($1, $2, $3, $4)
                         ON CONFLICT (mission_id, sequence) DO UPDATE SET hash = entries.hash RETURNING hash",
                    )
                    .bind(mission_id)
                    .bind(i64::from(row.sequence))
                    .bind(row.body)
                    .bind(&row.hash)
                    .fetch_one(&mut *transaction)
                    .await?
                }
            };
            if hash != row.hash {
                return Err(diverged());
            }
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
}
