//! Opens a service's database and brings its schema up to date.
//!
//! Several commands may use one file at once. A committed transaction is on disk.

use std::path::{Path, PathBuf};

use regatta_runtime::FileLock;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, AnyPool, ConnectOptions, SqlSafeStr, Transaction};

const PRAGMAS: &str =
    "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

/// A service's tables.
pub struct Schema {
    /// Names the table that records which migrations have run.
    pub service: &'static str,
    /// SQL scripts in order. One that was released is never edited; add another.
    pub migrations: &'static [&'static str],
}

/// Why a database could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its folder or lock file is out of reach.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It has migrations that this build does not know.
    #[error("`{0}` was written by a newer Regatta; upgrade this one")]
    Newer(PathBuf),
    /// It cannot be read or migrated.
    #[error("failed to open `{0}`: {1}")]
    Database(PathBuf, MigrateError),
}

/// A pool of connections to one database.
#[derive(Clone)]
pub struct Database {
    readers: AnyPool,
    /// A single connection, so that this process's writers queue here and not in SQLite's
    /// busy handler, which sleeps.
    writer: AnyPool,
}

impl Database {
    /// Opens the SQLite file at `path`, creating it and its folder if need be.
    pub async fn open(path: &Path, schema: &Schema) -> Result<Self, Error> {
        if let Some(folder) = path.parent() {
            fs_err::create_dir_all(folder)?;
        }
        // sqlx's migration lock does nothing on SQLite, and turning WAL on ignores the busy timeout.
        let _lock = FileLock::exclusive(&path.with_extension("lock")).await?;
        Self::migrated(path, schema).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => Error::Newer(path.to_owned()),
            error => Error::Database(path.to_owned(), error),
        })
    }

    async fn migrated(path: &Path, schema: &Schema) -> Result<Self, MigrateError> {
        sqlx::any::install_default_drivers();
        let url = SqliteConnectOptions::new().filename(path).create_if_missing(true).to_url_lossy();
        let pool = |connections| {
            AnyPoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
                .acquire_timeout(std::time::Duration::from_secs(24 * 3600))
                .after_connect(|connection, _| {
                    Box::pin(
                        async move { sqlx::raw_sql(PRAGMAS).execute(connection).await.map(drop) },
                    )
                })
        };
        let writer = pool(1).connect(url.as_str()).await?;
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
        migrator.run(&writer).await?;
        Ok(Self { readers: pool(2).connect_lazy(url.as_str())?, writer })
    }

    /// Where to run a query that only reads.
    pub fn read(&self) -> &AnyPool {
        &self.readers
    }

    /// Begins a transaction that writes.
    pub async fn write(&self) -> sqlx::Result<Transaction<'static, Any>> {
        self.writer.begin_with("BEGIN IMMEDIATE").await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE: &str = "CREATE TABLE notes (body BYTEA NOT NULL)";
    const OLD: Schema = Schema { service: "notes", migrations: &[CREATE] };
    const NEW: Schema =
        Schema { service: "notes", migrations: &[CREATE, "ALTER TABLE notes ADD title TEXT"] };

    #[tokio::test]
    async fn rows_survive_a_migration_and_an_older_build_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("odd ?#% näme/notes.db");
        let mut transaction = Database::open(&path, &OLD).await.unwrap().write().await.unwrap();
        sqlx::query("INSERT INTO notes VALUES ($1)")
            .bind(b"12".to_vec())
            .execute(&mut *transaction)
            .await
            .unwrap();
        transaction.commit().await.unwrap();
        assert!(path.exists());

        let database = Database::open(&path, &NEW).await.unwrap();
        let body: Vec<u8> = sqlx::query_scalar("SELECT body FROM notes WHERE title IS NULL")
            .fetch_one(database.read())
            .await
            .unwrap();
        assert_eq!(body, b"12");
        assert!(matches!(Database::open(&path, &OLD).await, Err(Error::Newer(_))));
    }
}
