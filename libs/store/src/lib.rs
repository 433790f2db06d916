//! Opens a service's database, SQLite or PostgreSQL, and brings its schema up to date.
//!
//! SQL is written once for both. Several processes may use one database at once, and a committed
//! transaction is on disk.

mod group;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::Duration;

use regatta_runtime::FileLock;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, AnyConnection, AnyPool, ConnectOptions, SqlSafeStr};

use group::{Groups, Turn};

const PRAGMAS: &str =
    "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

/// For each replica of each service.
const POSTGRES_CONNECTIONS: u32 = 10;
const POSTGRES_PATIENCE: Duration = Duration::from_secs(10);
/// The key of the advisory lock under which migrations run. It spells `regatta`.
const MIGRATION_LOCK: i64 = 0x72_6567_6174_7461;

/// A service's tables.
pub struct Schema {
    /// Names the table that records which migrations have run.
    pub service: &'static str,
    /// SQL scripts in order. One that was released is never edited; add another.
    pub migrations: &'static [&'static str],
}

/// Where a database is.
#[derive(Clone)]
pub enum Location {
    /// An SQLite file, which is created with its folder if need be.
    File(PathBuf),
    /// SQLite in memory, for state that need not outlive the process.
    Memory,
    /// A PostgreSQL URL.
    Postgres(String),
}

/// Why a database could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its folder or lock file is out of reach.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It has migrations that this build does not know.
    #[error("the {0} database was written by a newer Regatta; upgrade this one")]
    Newer(&'static str),
    /// It cannot be reached, read or migrated.
    #[error("failed to open the {0} database: {1}")]
    Database(&'static str, MigrateError),
}

/// A pool of connections to one database.
#[derive(Clone)]
pub struct Database {
    readers: AnyPool,
    /// For SQLite a single connection, so that this process's writers queue here and not in the
    /// busy handler, which sleeps.
    writer: AnyPool,
    /// For SQLite.
    groups: Option<Groups>,
}

/// A transaction that writes. Dropping it rolls it back.
///
/// It may read what another has committed but not yet synced. So one that only read has to be
/// committed too, before its caller is told that something is stored.
pub struct Transaction(Kind);

enum Kind {
    Alone(sqlx::Transaction<'static, Any>),
    Grouped(Turn),
}

impl Transaction {
    /// Returns once it is on disk.
    pub async fn commit(self) -> sqlx::Result<()> {
        match self.0 {
            Kind::Alone(transaction) => transaction.commit().await,
            Kind::Grouped(turn) => turn.commit().await,
        }
    }
}

impl Deref for Transaction {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        match &self.0 {
            Kind::Alone(transaction) => transaction,
            Kind::Grouped(turn) => turn.connection(),
        }
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        match &mut self.0 {
            Kind::Alone(transaction) => transaction,
            Kind::Grouped(turn) => turn.connection_mut(),
        }
    }
}

impl Database {
    /// Opens and migrates the database.
    pub async fn open(location: &Location, schema: &Schema) -> Result<Self, Error> {
        sqlx::any::install_default_drivers();
        let _lock = match location {
            // SQLite has no lock for migrations, and turning WAL on ignores the busy timeout.
            Location::File(path) => {
                path.parent().map(fs_err::create_dir_all).transpose()?;
                Some(FileLock::exclusive(&path.with_extension("lock")).await?)
            }
            Location::Memory | Location::Postgres(_) => None,
        };
        Self::migrated(location, schema).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => Error::Newer(schema.service),
            error => Error::Database(schema.service, error),
        })
    }

    async fn migrated(location: &Location, schema: &Schema) -> Result<Self, MigrateError> {
        let database = match location {
            Location::File(path) => Self::sqlite(Some(path)),
            Location::Memory => Self::sqlite(None),
            Location::Postgres(url) => Self::postgres(url),
        }?;
        let scripts = (1..).zip(schema.migrations).map(|(version, sql)| {
            Migration::new(
                version,
                schema.service.into(),
                MigrationType::Simple,
                sql.into_sql_str(),
                false,
            )
        });
        let mut migrator = Migrator::with_migrations(scripts.collect());
        migrator.dangerous_set_table_name(format!("{}_migrations", schema.service));
        // sqlx's own lock is the session's, which a pooler in transaction mode hands from client to client.
        let lock = match location {
            Location::Postgres(_) => {
                let mut lock = database.writer.begin().await?;
                let take = format!("SELECT 1 FROM pg_advisory_xact_lock({MIGRATION_LOCK})");
                sqlx::raw_sql(sqlx::AssertSqlSafe(take)).execute(&mut *lock).await?;
                Some(lock)
            }
            Location::File(_) | Location::Memory => None,
        };
        migrator.set_locking(false).run(&database.writer).await?;
        if let Some(lock) = lock {
            lock.commit().await?;
        }
        Ok(database)
    }

    fn sqlite(path: Option<&Path>) -> sqlx::Result<Self> {
        let file = |path| {
            SqliteConnectOptions::new()
                .filename(path)
                .create_if_missing(true)
                .to_url_lossy()
                .to_string()
        };
        let url = path.map_or("sqlite::memory:".to_owned(), file);
        let pool = |connections| {
            AnyPoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
                // A database in memory lasts as long as its connection.
                .idle_timeout(None)
                .max_lifetime(None)
                // Nothing here may fail because the process was suspended.
                .acquire_timeout(Duration::from_secs(365 * 24 * 3600))
                .after_connect(|connection, _| {
                    Box::pin(
                        async move { sqlx::raw_sql(PRAGMAS).execute(connection).await.map(drop) },
                    )
                })
                .connect_lazy(&url)
        };
        let writer = pool(1)?;
        Ok(Self {
            readers: if path.is_some() { pool(2)? } else { writer.clone() },
            writer,
            groups: Some(Groups::default()),
        })
    }

    fn postgres(url: &str) -> sqlx::Result<Self> {
        let pool = AnyPoolOptions::new()
            .max_connections(POSTGRES_CONNECTIONS)
            .acquire_timeout(POSTGRES_PATIENCE)
            .connect_lazy(url)?;
        Ok(Self { readers: pool.clone(), writer: pool, groups: None })
    }

    /// Where to run a query that only reads.
    pub fn read(&self) -> &AnyPool {
        &self.readers
    }

    /// Where to run a single statement that writes.
    pub fn write_once(&self) -> &AnyPool {
        &self.writer
    }

    /// Begins a transaction that writes. On PostgreSQL others run beside it, so an update that
    /// depends on a read has to compare and swap.
    pub async fn write(&self) -> sqlx::Result<Transaction> {
        Ok(Transaction(match &self.groups {
            Some(groups) => Kind::Grouped(groups.begin(&self.writer).await?),
            None => Kind::Alone(self.writer.begin().await?),
        }))
    }

    /// What to end a `SELECT` in a transaction with, so that no other can change its rows until then.
    /// SQLite needs nothing, since it has one writer at a time.
    pub fn row_lock(&self) -> &'static str {
        if self.groups.is_some() { "" } else { "FOR UPDATE" }
    }

    /// Whether the database answers.
    pub async fn is_reachable(&self) -> bool {
        sqlx::query("SELECT 1").execute(&self.readers).await.is_ok()
    }
}

/// The placeholders after `VALUES` for several rows. Each starts with `$1`, which all share, and has
/// `columns` more.
pub fn values(rows: usize, columns: usize) -> String {
    let row = |row| (0..columns).map(move |column| format!(", ${}", 2 + row * columns + column));
    Vec::from_iter((0..rows).map(|at| format!("($1{})", String::from_iter(row(at))))).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE: &str = "CREATE TABLE notes (body BYTEA NOT NULL)";
    const OLD: Schema = Schema { service: "notes", migrations: &[CREATE] };
    const NEW: Schema =
        Schema { service: "notes", migrations: &[CREATE, "ALTER TABLE notes ADD title TEXT"] };

    #[test]
    fn rows_share_their_first_placeholder() {
        assert_eq!(values(2, 2), "($1, $2, $3), ($1, $4, $5)");
    }

    #[tokio::test]
    async fn rows_survive_a_migration_and_an_older_build_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("odd ?#% näme/notes.db");
        let file = Location::File(path.clone());
        let mut transaction = Database::open(&file, &OLD).await.unwrap().write().await.unwrap();
        sqlx::query("INSERT INTO notes VALUES ($1)")
            .bind(b"12".to_vec())
            .execute(&mut *transaction)
            .await
            .unwrap();
        transaction.commit().await.unwrap();
        assert!(path.exists());

        let database = Database::open(&file, &NEW).await.unwrap();
        let body: Vec<u8> = sqlx::query_scalar("SELECT body FROM notes WHERE title IS NULL")
            .fetch_one(database.read())
            .await
            .unwrap();
        assert_eq!(body, b"12");
        assert!(matches!(Database::open(&file, &OLD).await, Err(Error::Newer(_))));
    }
}
