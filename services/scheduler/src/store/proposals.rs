//! Terms that wait for an approval, or have one that has not been used.

use prost::Message;
use regatta_proto::{Caller, SubmitMissionRequest, Terms};
use regatta_runtime::ids;

use super::Store;
use crate::error::Error;

/// Stored, so a tag is never reused or given another meaning.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Proposal {
    #[prost(message, required, tag = "1")]
    pub terms: Terms,
    /// What to submit once it is approved, and in whose name.
    #[prost(message, required, tag = "2")]
    pub request: SubmitMissionRequest,
    #[prost(message, required, tag = "3")]
    pub caller: Caller,
    /// The digest of the spec as it was given, before a host filled it in.
    #[prost(string, optional, tag = "4")]
    pub request_digest: Option<String>,
}

type Row = (Vec<u8>, String);

impl Store {
    /// Keeps the first of those that have one digest.
    pub async fn propose(&self, digest: &str, proposal: &Proposal) -> Result<(), Error> {
        let insert =
            sqlx::query("INSERT INTO proposals VALUES ($1, $2, '') ON CONFLICT DO NOTHING");
        Ok(insert
            .bind(digest)
            .bind(proposal.encode_to_vec())
            .execute(self.database.write_once())
            .await
            .map(drop)?)
    }

    /// Up to `limit` of them, by their digests from after this one.
    pub async fn proposals(&self, after: &str, limit: usize) -> Result<Vec<Proposal>, Error> {
        let query = sqlx::query_as(
            "SELECT proposal, approver FROM proposals WHERE digest > $1 ORDER BY digest LIMIT $2",
        );
        let rows = query
            .bind(hexadecimal(after))
            .bind(limit as i64)
            .fetch_all(self.database.read())
            .await?;
        rows.into_iter().map(decode).collect()
    }

    /// The one whose digest is this, or starts with it.
    pub async fn proposal(&self, digest: &str) -> Result<Option<Proposal>, Error> {
        let sql =
            "SELECT proposal, approver FROM proposals WHERE substr(digest, 1, length($1)) = $1";
        let query = sqlx::query_as(sql).bind(digest.replace('\0', "?"));
        query.fetch_optional(self.database.read()).await?.map(decode).transpose()
    }

    pub async fn approve(&self, digest: &str, approver: &str) -> Result<Option<Proposal>, Error> {
        let query = sqlx::query_as(
            "UPDATE proposals SET approver = $2 WHERE digest = $1 RETURNING proposal, approver",
        );
        query
            .bind(hexadecimal(digest))
            .bind(approver)
            .fetch_optional(self.database.write_once())
            .await?
            .map(decode)
            .transpose()
    }

    pub async fn reject(&self, digest: &str) -> Result<Option<Proposal>, Error> {
        let query =
            sqlx::query_as("DELETE FROM proposals WHERE digest = $1 RETURNING proposal, approver");
        query
            .bind(hexadecimal(digest))
            .fetch_optional(self.database.write_once())
            .await?
            .map(decode)
            .transpose()
    }
}

fn hexadecimal(digest: &str) -> &str {
    if ids::is_hex(digest, &[64]) { digest } else { "" }
}

fn decode((bytes, approver): Row) -> Result<Proposal, Error> {
    let mut proposal = Proposal::decode(&*bytes)?;
    proposal.terms.approver = approver;
    Ok(proposal)
}
