//! What is kept for callers: their tokens, their latest uploads, and the key that signs their proofs.

use prost::Message;
use regatta_proto::{Token, Upload};
use regatta_runtime::ids;

use super::Store;
use crate::error::Error;

impl Store {
    /// Stores a token, unless one of that name is in force or this secret was ever used.
    pub async fn create_token(&self, token: &Token, secret: &str) -> Result<bool, Error> {
        // A revoked token gives its name up, and keeps its digest from being used again.
        sqlx::query(
            "UPDATE tokens SET name = 'revoked ' || digest WHERE name = $1 AND revoked = 1",
        )
        .bind(&token.name)
        .execute(self.database.write_once())
        .await?;
        let created = sqlx::query(
            "INSERT INTO tokens (name, digest, token, revoked) VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING",
        );
        let created =
            created.bind(&token.name).bind(ids::sha256(secret)).bind(token.encode_to_vec());
        Ok(created.execute(self.database.write_once()).await?.rows_affected() == 1)
    }

    pub async fn token(&self, secret: &str) -> Result<Option<Token>, Error> {
        let query =
            sqlx::query_scalar("SELECT token FROM tokens WHERE digest = $1 AND revoked = 0")
                .bind(ids::sha256(secret));
        query.fetch_optional(self.database.read()).await?.map(decode).transpose()
    }

    /// The token of this name that is in force.
    pub async fn token_named(&self, name: &str) -> Result<Option<Token>, Error> {
        let query = sqlx::query_scalar("SELECT token FROM tokens WHERE name = $1 AND revoked = 0");
        query
            .bind(name.replace('\0', "?"))
            .fetch_optional(self.database.read())
            .await?
            .map(decode)
            .transpose()
    }

    /// The tokens in force, by name, but for hosts' own.
    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        let rows = sqlx::query_scalar(
            "SELECT token FROM tokens WHERE revoked = 0 AND name NOT LIKE '%.%'",
        )
        .fetch_all(self.database.read())
        .await?;
        let mut tokens: Vec<Token> = rows.into_iter().map(decode).collect::<Result<_, _>>()?;
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tokens)
    }

    /// Ends a token, and those of the hosts that joined with it.
    pub async fn revoke_token(&self, name: &str) -> Result<Option<Token>, Error> {
        let sql = "UPDATE tokens SET revoked = 1 WHERE revoked = 0
            AND (name = $1 OR ($1 NOT LIKE '%.%' AND substr(name, 1, length($1) + 1) = $1 || '.')) RETURNING token";
        let rows = sqlx::query_scalar(sql)
            .bind(name.replace('\0', "?"))
            .fetch_all(self.database.write_once())
            .await?;
        let tokens: Vec<Token> = rows.into_iter().map(decode).collect::<Result<_, _>>()?;
        Ok(tokens.into_iter().find(|token| token.name == name))
    }

    /// Deletes a host's own token to make room for another, unless that has been done since it was read.
    pub async fn drop_token(&self, token: &Token) -> Result<(), Error> {
        let delete = sqlx::query("DELETE FROM tokens WHERE name = $1 AND token = $2");
        Ok(delete
            .bind(&token.name)
            .bind(token.encode_to_vec())
            .execute(self.database.write_once())
            .await
            .map(drop)?)
    }

    /// The seed of the key that signs proofs, which is made on first use.
    pub async fn signing_seed(&self) -> Result<String, Error> {
        let sql = "INSERT INTO signing_keys VALUES ('proofs', $1) ON CONFLICT (name) DO UPDATE SET name = 'proofs' RETURNING seed";
        Ok(sqlx::query_scalar(sql)
            .bind(ids::sha256(ids::random(64)))
            .fetch_one(self.database.write_once())
            .await?)
    }

    pub async fn remember_upload(&self, caller: &str, upload: &Upload) -> Result<(), Error> {
        let query = sqlx::query(
            "INSERT INTO uploads VALUES ($1, $2, $3) ON CONFLICT (caller, repository) DO UPDATE SET upload = $3",
        );
        Ok(query
            .bind(caller)
            .bind(&upload.repository)
            .bind(upload.encode_to_vec())
            .execute(self.database.write_once())
            .await
            .map(drop)?)
    }

    pub async fn upload(&self, caller: &str, repository: &str) -> Result<Option<Upload>, Error> {
        let query =
            sqlx::query_scalar("SELECT upload FROM uploads WHERE caller = $1 AND repository = $2")
                .bind(caller)
                .bind(repository);
        query.fetch_optional(self.database.read()).await?.map(decode).transpose()
    }
}

fn decode<T: Message + Default>(bytes: Vec<u8>) -> Result<T, Error> {
    Ok(T::decode(bytes.as_slice())?)
}
