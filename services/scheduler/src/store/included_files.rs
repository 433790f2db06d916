//! An upload's ignored files, which are kept out of the ledger and only while jobs need them.

use prost::Message;
use regatta_proto::IncludedFiles;
use sqlx::AnyConnection;

use super::{Store, StoredTask};
use crate::error::Error;

impl Store {
    pub async fn included_files(&self, mission_id: &str) -> Result<Option<IncludedFiles>, Error> {
        let query = sqlx::query_scalar("SELECT files FROM included_files WHERE mission_id = $1");
        let bytes: Option<Vec<u8>> =
            query.bind(mission_id).fetch_optional(self.database.read()).await?;
        Ok(bytes.map(|bytes| IncludedFiles::decode(bytes.as_slice())).transpose()?)
    }
}

/// Stores `given` if a race's jobs may need them, and drops what it has if they cannot.
pub async fn keep(
    connection: &mut AnyConnection,
    record: &StoredTask,
    given: Option<&IncludedFiles>,
) -> Result<(), Error> {
    match given {
        _ if record.facts().spec.source().upload().is_none()
            || record.facts().spec.graph.is_some() =>
        {
            Ok(())
        }
        _ if !record.facts().may_need_worktrees() => {
            set(connection, record.facts().mission_id, None).await
        }
        Some(given) => set(connection, record.facts().mission_id, Some(given)).await,
        None => Ok(()),
    }
}

pub async fn set(
    connection: &mut AnyConnection,
    mission_id: &str,
    files: Option<&IncludedFiles>,
) -> Result<(), Error> {
    let query = match files {
        Some(files) => sqlx::query("INSERT INTO included_files VALUES ($1, $2) ON CONFLICT (mission_id) DO UPDATE SET files = $2")
            .bind(mission_id)
            .bind(files.encode_to_vec()),
        None => sqlx::query("DELETE FROM included_files WHERE mission_id = $1").bind(mission_id),
    };
    Ok(query.execute(connection).await.map(drop)?)
}
