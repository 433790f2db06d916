//! A fan-out's items and their rows.

use prost::Message;
use regatta_proto::{Item, ItemRow, ListRowsRequest, Row};
use sqlx::AssertSqlSafe;

use super::{Store, Tables};
use crate::error::Error;

type Stored = (i64, Vec<u8>, Option<Vec<u8>>);

impl Tables {
    /// Adds items after position `before`. Says whether all their ids were new.
    pub async fn add_items(&mut self, before: u32, items: &[Item]) -> Result<bool, Error> {
        let sql = format!(
            "INSERT INTO items (mission_id, position, id, item) VALUES {} ON CONFLICT DO NOTHING",
            regatta_store::values(items.len(), 3)
        );
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(&self.graph.id);
        for (position, item) in (i64::from(before) + 1..).zip(items) {
            insert = insert.bind(position).bind(&item.id).bind(item.encode_to_vec());
        }
        Ok(insert.execute(&mut *self.transaction).await?.rows_affected() == items.len() as u64)
    }

    pub async fn item(&mut self, position: u32) -> Result<Option<ItemRow>, Error> {
        let query = sqlx::query_as(
            "SELECT position, item, outcome FROM items WHERE mission_id = $1 AND position = $2",
        );
        let query = query.bind(&self.graph.id).bind(i64::from(position));
        query.fetch_optional(&mut *self.transaction).await?.map(decode).transpose()
    }

    /// Says whether it was the item's first.
    pub async fn add_row(&mut self, row: &Row) -> Result<bool, Error> {
        let update = sqlx::query(
            "UPDATE items SET outcome = $1, kind = $2 WHERE mission_id = $3 AND position = $4 AND outcome IS NULL",
        );
        let update = update
            .bind(row.encode_to_vec())
            .bind(&row.kind)
            .bind(&self.graph.id)
            .bind(i64::from(row.position));
        Ok(update.execute(&mut *self.transaction).await?.rows_affected() == 1)
    }
}

impl Store {
    /// Up to `limit` of those that the request asks for, from after `position`.
    pub async fn rows(
        &self,
        request: &ListRowsRequest,
        position: u32,
        limit: usize,
    ) -> Result<Vec<ItemRow>, Error> {
        let sql = match request.item_id.as_str() {
            "" => "SELECT position, item, outcome FROM items WHERE mission_id = $1 AND position > $2 AND $3 = ''
                   AND ($4 = '' OR kind = $4) AND ($5 = 1 OR outcome IS NOT NULL) ORDER BY position LIMIT $6 OFFSET $7",
            _ => "SELECT position, item, outcome FROM items WHERE mission_id = $1 AND position > $2 AND id = $3
                  AND ($4 = '' OR kind = $4) AND ($5 = 1 OR outcome IS NOT NULL) LIMIT $6 OFFSET $7",
        };
        let [item_id, kind] = [&request.item_id, &request.kind].map(|it| it.replace('\0', "\u{1}"));
        let query = sqlx::query_as(sql)
            .bind(&request.mission_id)
            .bind(i64::from(position))
            .bind(item_id)
            .bind(kind);
        let query = query.bind(i64::from(request.include_missing)).bind(limit as i64);
        let query = query.bind(i64::from(request.skip));
        query.fetch_all(self.database.read()).await?.into_iter().map(decode).collect()
    }
}

fn decode((position, item, row): Stored) -> Result<ItemRow, Error> {
    let row = row.map(|row| Row::decode(&*row)).transpose()?;
    Ok(ItemRow { item: Some(Item::decode(&*item)?), row, position: position as u32 })
}
