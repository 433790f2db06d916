//! Finding missions, and noticing that some have changed, without reading them.

use regatta_proto::{ListMissionsRequest, time};
use sqlx::{AnyConnection, AssertSqlSafe};

use super::{Store, named};
use crate::error::Error;

/// The database narrows a search down by this many of its words.
const WORDS: usize = 4;
/// A step is dated before it commits, and perhaps by another replica's clock, so the latest date is not enough.
const RECENT_US: i64 = 5_000_000;

impl Store {
    /// The positions and ids of up to `limit` missions before `position`, newest first. This applies
    /// those of the request's filters that need no mission to be read.
    pub async fn list(
        &self,
        request: &ListMissionsRequest,
        position: Option<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, String)>, Error> {
        // A filter is left out unless it is given, since `OR` would keep its index from being used.
        let only = |column: &str, number: u8, value: &str| match value {
            "" => format!("${number} = ''"),
            _ => format!("{column} = ${number}"),
        };
        let search =
            searchable(&request.search).replace('!', "!!").replace('%', "!%").replace('_', "!_");
        let words = Vec::from_iter(search.split_whitespace().take(WORDS));
        let likes = Vec::from_iter(
            (6..).take(words.len()).map(|number| format!("text LIKE ${number} ESCAPE '!'")),
        );
        let matching = match likes.join(" AND ") {
            likes if likes.is_empty() => String::new(),
            likes => format!("AND position IN (SELECT position FROM search_texts WHERE {likes})"),
        };
        let is_by_name = !(request.id_prefix.is_empty() && request.request_id.is_empty());
        let sql = format!(
            "SELECT position, id FROM missions WHERE position < $1 AND substr(id, 1, length($2)) = $2 AND {} AND {} {matching} {}
             ORDER BY position DESC LIMIT $5",
            only("request_id", 3, &request.request_id),
            only("repository", 4, &request.repository_name),
            if is_by_name { "" } else { "AND unlisted = 0" },
        );
        let query = sqlx::query_as(AssertSqlSafe(sql))
            .bind(position.unwrap_or(i64::MAX))
            .bind(&request.id_prefix)
            .bind(request.request_id.replace('\0', "?"))
            .bind(searchable(&request.repository_name))
            .bind(limit as i64);
        let query = words.iter().fold(query, |query, word| query.bind(format!("%{word}%")));
        Ok(query.fetch_all(self.database.read()).await?)
    }

    /// The positions and ids of the next missions that a search cannot find yet, oldest first.
    pub async fn without_search_text(&self) -> Result<Vec<(i64, String)>, Error> {
        let sql = "SELECT position, id FROM missions WHERE position > (SELECT COALESCE(MAX(position), 0) FROM search_texts)
                   ORDER BY position LIMIT 500";
        Ok(sqlx::query_as(sql).fetch_all(self.database.read()).await?)
    }

    pub async fn keep_search_texts(&self, texts: Vec<(i64, String)>) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
        for (position, text) in texts {
            let insert =
                sqlx::query("INSERT INTO search_texts VALUES ($1, $2) ON CONFLICT DO NOTHING");
            insert.bind(position).bind(searchable(&text)).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn add_search_words(&self, id: &str, words: &str) -> Result<(), Error> {
        let mut transaction = self.database.write().await?;
        add_to_search_text(&mut transaction, id, words).await?;
        Ok(transaction.commit().await?)
    }

    /// Numbers that differ once a mission has changed, or with no id, once any mission or proposal has.
    pub async fn revision(&self, mission_id: &str) -> Result<(i64, i64, i64), Error> {
        let query = match mission_id {
            "" => sqlx::query_as(
                "SELECT (SELECT CAST(COALESCE(SUM(generation), 0) AS BIGINT) FROM tasks WHERE update_time_us > $1),
                        (SELECT COALESCE(MAX(update_time_us), 0) FROM graphs),
                        (SELECT COUNT(*) + 1000000 * COUNT(NULLIF(approver, '')) FROM proposals)",
            )
            .bind(time::now_micros() - RECENT_US),
            id => sqlx::query_as(
                "SELECT events, head_sequence, (SELECT COALESCE(MAX(update_time_us), 0) FROM tasks WHERE mission_id = $1)
                 FROM journals WHERE mission_id = $1",
            )
            .bind(named(id)?),
        };
        query
            .fetch_optional(self.database.read())
            .await?
            .ok_or_else(|| Error::NoMission(mission_id.to_owned()))
    }
}

pub async fn add_to_search_text(
    connection: &mut AnyConnection,
    id: &str,
    text: &str,
) -> Result<(), Error> {
    let sql = "UPDATE search_texts SET text = text || ' ' || $1 WHERE position = (SELECT position FROM missions WHERE id = $2)";
    sqlx::query(sql).bind(searchable(text)).bind(id).execute(connection).await?;
    Ok(())
}

/// PostgreSQL takes no NUL.
fn searchable(text: &str) -> String {
    text.to_lowercase().replace('\0', "?")
}
