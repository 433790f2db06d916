//! The records of pull requests.

use prost::Message;
use regatta_proto::event::Detail;
use regatta_proto::{ListPullsRequest, Pull};

use super::{Store, annotate};
use crate::error::Error;

impl Store {
    /// Writes a record unless another has been since it was read, and tells its mission's ledger.
    pub async fn put_pull(&self, mut pull: Pull) -> Result<Option<Pull>, Error> {
        let sql = match pull.generation {
            0 => "INSERT INTO pulls VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            _ => {
                "UPDATE pulls SET generation = $3, pull = $5
                  WHERE repository = $1 AND name = $2 AND generation = $3 - 1 AND mission_id = $4"
            }
        };
        pull.generation = pull.generation.saturating_add(1);
        let mut transaction = self.database.write().await?;
        let write =
            sqlx::query(sql).bind(&pull.repository).bind(&pull.key).bind(pull.generation as i64);
        let write = write.bind(&pull.mission_id).bind(pull.encode_to_vec());
        if write.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(None);
        }
        if !pull.mission_id.is_empty() {
            annotate(&mut transaction, &pull.mission_id, "", Detail::PullChanged(pull.clone()))
                .await?;
        }
        transaction.commit().await?;
        Ok(Some(pull))
    }

    /// Up to `limit` of those that the request asks for, after the first `skip`.
    pub async fn pulls(
        &self,
        request: &ListPullsRequest,
        skip: u32,
        limit: usize,
    ) -> Result<Vec<Pull>, Error> {
        let sql = "SELECT pull FROM pulls WHERE ($1 = '' OR repository = $1) AND ($2 = '' OR mission_id = $2)
                   ORDER BY repository, name LIMIT $3 OFFSET $4";
        let [repository, mission_id] =
            [&request.repository, &request.mission_id].map(|text| text.replace('\0', "?"));
        let query = sqlx::query_scalar(sql)
            .bind(repository)
            .bind(mission_id)
            .bind(limit as i64)
            .bind(i64::from(skip));
        let rows: Vec<Vec<u8>> = query.fetch_all(self.database.read()).await?;
        rows.iter().map(|bytes| Ok(Pull::decode(&**bytes)?)).collect()
    }
}
