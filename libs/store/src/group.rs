//! Group commit for SQLite, which has one writer: transactions that queue up share one sync.
//!
//! The first begins a real transaction, and those that were waiting when it was done run inside
//! that, each from a savepoint. None returns from its commit, and no reader sees any of them, until
//! all are on disk. A transaction that finds nobody else there costs no more than it would alone.

use std::sync::Arc;

use sqlx::{Any, AnyConnection, AnyPool, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};

/// The group that is open, if one is. Waiting for the lock is fair.
#[derive(Clone, Default)]
pub struct Groups(Arc<Mutex<Option<Group>>>);

struct Group {
    transaction: Transaction<'static, Any>,
    members: Vec<oneshot::Sender<sqlx::Result<()>>>,
}

/// One transaction's use of the connection. Dropping it undoes what it wrote.
pub struct Turn {
    /// Taken only as it ends.
    group: Option<OwnedMutexGuard<Option<Group>>>,
}

impl Groups {
    pub async fn begin(&self, writer: &AnyPool) -> sqlx::Result<Turn> {
        let mut open = self.0.clone().lock_owned().await;
        match &mut *open {
            Some(group) => group.run("SAVEPOINT turn").await?,
            None => {
                let transaction = writer.begin_with("BEGIN IMMEDIATE").await?;
                *open = Some(Group { transaction, members: Vec::new() });
            }
        }
        Ok(Turn { group: Some(open) })
    }

    async fn close(self) {
        let mut open = self.0.lock().await;
        let Some(Group { transaction, members }) = open.take() else { return };
        let outcome = transaction.commit().await;
        for member in members {
            // Its caller may have gone.
            let _ = member.send(outcome.as_ref().copied().map_err(failure));
        }
    }
}

impl Group {
    async fn run(&mut self, sql: &'static str) -> sqlx::Result<()> {
        sqlx::query(sql).execute(&mut *self.transaction).await.map(drop)
    }
}

impl Turn {
    pub fn connection(&self) -> &AnyConnection {
        let group = self.group.as_ref().and_then(|open| open.as_ref());
        &group.expect("a turn has a group until it ends").transaction
    }

    pub fn connection_mut(&mut self) -> &mut AnyConnection {
        &mut self.group().transaction
    }

    pub async fn commit(mut self) -> sqlx::Result<()> {
        let (member, outcome) = oneshot::channel();
        self.group().members.push(member);
        let is_first = self.group().members.len() == 1;
        if let Some(open) = self.group.take().filter(|_| is_first) {
            // A task, so that it happens even if this caller goes. It queues behind those who wait now.
            tokio::spawn(Groups(OwnedMutexGuard::mutex(&open).clone()).close());
        }
        outcome.await.unwrap_or_else(|_| Err(failure("a write beside this one failed")))
    }

    fn group(&mut self) -> &mut Group {
        let group = self.group.as_mut().and_then(|open| open.as_mut());
        group.expect("a turn has a group until it ends")
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(mut open) = self.group.take() else { return };
        let has_others = open.as_ref().is_some_and(|group| !group.members.is_empty());
        match tokio::runtime::Handle::try_current().ok().filter(|_| has_others) {
            None => *open = None,
            Some(runtime) => drop(runtime.spawn(async move {
                // After some errors, such as a full disk, SQLite has rolled the whole group back.
                if let Some(group) = &mut *open
                    && group.run("ROLLBACK TO turn").await.is_err()
                {
                    *open = None;
                }
            })),
        }
    }
}

fn failure(cause: impl std::fmt::Display) -> sqlx::Error {
    sqlx::Error::Io(std::io::Error::other(cause.to_string()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::task::JoinSet;

    use crate::{Database, Location, Schema};

    const SCHEMA: Schema =
        Schema { service: "numbers", migrations: &["CREATE TABLE numbers (n BIGINT NOT NULL)"] };

    async fn stored(database: &Database) -> Vec<i64> {
        let query = sqlx::query_scalar("SELECT n FROM numbers ORDER BY n");
        query.fetch_all(database.read()).await.unwrap()
    }

    #[tokio::test]
    async fn of_many_at_once_exactly_the_committed_are_stored_and_by_the_time_they_return() {
        let dir = tempfile::tempdir().unwrap();
        let file = Location::File(dir.path().join("numbers.db"));
        let (database, mut writers) =
            (Database::open(&file, &SCHEMA).await.unwrap(), JoinSet::new());
        for n in 0..90 {
            let database = database.clone();
            writers.spawn(async move {
                if n % 3 == 2 {
                    drop(tokio::time::timeout(Duration::ZERO, database.write()).await);
                    return;
                }
                let mut transaction = database.write().await.unwrap();
                let insert = sqlx::query("INSERT INTO numbers VALUES ($1)").bind(n);
                insert.execute(&mut *transaction).await.unwrap();
                assert!(!stored(&database).await.contains(&n));
                if n % 3 == 0 {
                    transaction.commit().await.unwrap();
                    assert!(stored(&database).await.contains(&n));
                }
            });
        }
        writers.join_all().await;
        assert_eq!(stored(&database).await, Vec::from_iter((0..90).step_by(3)));
    }

    #[tokio::test]
    async fn when_sqlite_rolls_a_group_back_all_in_it_fail_and_the_next_goes_on() {
        let dir = tempfile::tempdir().unwrap();
        let file = Location::File(dir.path().join("numbers.db"));
        let database = Database::open(&file, &SCHEMA).await.unwrap();
        let write = async |sql: &'static str| {
            let mut transaction = database.write().await?;
            sqlx::query(sql).execute(&mut *transaction).await?;
            transaction.commit().await
        };
        let outcomes = tokio::join!(
            write("INSERT INTO numbers VALUES (1)"),
            write("INSERT OR ROLLBACK INTO numbers VALUES (NULL)"),
        );
        assert!(matches!(outcomes, (Err(_), Err(_))));
        write("INSERT INTO numbers VALUES (2)").await.unwrap();
        assert_eq!(stored(&database).await, [2]);
    }
}
