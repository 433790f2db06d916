//! The tokens that tie a decision to what its maker was shown. Only their hashes are stored.

use std::time::Duration;

use regatta_proto::Decided;
use regatta_runtime::ids;

use super::Store;
use crate::error::Error;
use regatta_admission::refused;

const LIFE: Duration = Duration::from_secs(15 * 60);
/// How long after that a token is still known, and so refused as expired rather than as unknown.
const AFTERLIFE: Duration = Duration::from_secs(24 * 3600);
const TOKEN_LENGTH: usize = 40;

/// Who looked at what.
pub struct Viewing<'a> {
    pub mission_id: &'a str,
    /// Empty for a race, or for a graph as a whole.
    pub task_id: &'a str,
    pub viewer: &'a str,
    /// In microseconds since 1970.
    pub now: i64,
}

impl Store {
    /// A new token, and when it expires.
    pub async fn mint(&self, viewing: &Viewing<'_>, digest: &str) -> Result<(String, i64), Error> {
        let (token, expires) = (ids::random(TOKEN_LENGTH), viewing.now + LIFE.as_micros() as i64);
        let mut transaction = self.database.write().await?;
        let purge = sqlx::query("DELETE FROM decision_tokens WHERE expires_us < $1");
        purge.bind(viewing.now - AFTERLIFE.as_micros() as i64).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO decision_tokens VALUES ($1, $2, $3, $4, $5, $6, 0)")
            .bind(ids::sha256(&token))
            .bind(viewing.mission_id)
            .bind(viewing.task_id)
            .bind(viewing.viewer)
            .bind(digest)
            .bind(expires)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok((token, expires))
    }

    /// Uses a token up, whatever then comes of the decision.
    pub async fn redeem(&self, viewing: &Viewing<'_>, token: &str) -> Result<Decided, Error> {
        let sql = "UPDATE decision_tokens SET uses = uses + 1 WHERE hash = $1 AND viewer = $2
                   RETURNING mission_id, task_id, digest, expires_us, uses";
        let query = sqlx::query_as(sql).bind(ids::sha256(token)).bind(viewing.viewer);
        let row: Option<(String, String, String, i64, i64)> =
            query.fetch_optional(self.database.write_once()).await?;
        let (reason, message) = match row
            .filter(|token| (&*token.0, &*token.1) == (viewing.mission_id, viewing.task_id))
        {
            None => {
                ("TOKEN_UNKNOWN", "a decision needs the token that this caller got by viewing it")
            }
            Some((.., 2..)) => ("TOKEN_USED", "the token has been used already"),
            Some((.., expires, _)) if expires <= viewing.now => {
                ("TOKEN_EXPIRED", "the token is more than 15 minutes old")
            }
            Some((_, _, digest, ..)) => {
                return Ok(Decided { by: viewing.viewer.to_owned(), digest });
            }
        };
        Err(refused(reason, message)
            .with_hint("call ViewDecision, and decide on what it shows")
            .into())
    }
}
