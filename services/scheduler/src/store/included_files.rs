//! An upload's ignored files, which are kept out of the ledger and only while jobs need them.

use prost::Message;
use regatta_proto::IncludedFiles;
use sqlx::AnyConnection;

use super::{Record, Store};
use crate::error::Error;

impl Store {
    pub async fn included_files(&self, mission_id: &str) -> Result<Option<IncludedFiles>, Error> {
        let query = sqlx::query_scalar("SELECT files FROM included_files WHERE mission_id = $1");
        let bytes: Option<Vec<u8>> = query.bind(mission_id).fetch_optional(self.0.read()).await?;
        Ok(bytes.map(|bytes| IncludedFiles::decode(bytes.as_slice())).transpose()?)
    }
}

/// Stores `given` if the mission's jobs may need them, and drops what it has if they cannot.
pub async fn keep(
    connection: &mut AnyConnection,
    record: &Record,
    given: Option<&IncludedFiles>,
) -> Result<(), Error> {
    let query = match given.filter(|given| !given.files.is_empty()) {
        _ if record.spec.source().upload().is_none() => return Ok(()),
        _ if !record.race().may_need_worktrees() => {
            sqlx::query("DELETE FROM included_files WHERE mission_id = $1").bind(&record.id)
        }
        Some(given) => sqlx::query("INSERT INTO included_files VALUES ($1, $2) ON CONFLICT (mission_id) DO UPDATE SET files = $2")
            .bind(&record.id)
            .bind(given.encode_to_vec()),
        None => return Ok(()),
    };
    Ok(query.execute(connection).await.map(drop)?)
}
