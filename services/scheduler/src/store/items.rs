//! A fan-out's items and their rows.

use prost::Message;
use regatta_proto::{Item, ItemRow, ListRowsRequest, Row};
use regatta_runtime::Problem;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::Store;
use crate::error::Error;

const ITEMS_PER_INSERT: usize = 200;

pub(super) type Stored = (i64, Vec<u8>, Option<Vec<u8>>);

/// Stores a fan-out's inventory.
pub(super) async fn insert(
    connection: &mut AnyConnection,
    id: &str,
    mut items: impl Iterator<Item = Result<Item, Problem>>,
) -> Result<(), Error> {
    for first in (1_i64..).step_by(ITEMS_PER_INSERT) {
        let some = items.by_ref().take(ITEMS_PER_INSERT).collect::<Result<Vec<_>, _>>()?;
        if some.is_empty() {
            break;
        }
        let values = regatta_store::values(some.len(), 3);
        let sql = format!(
            "INSERT INTO items (mission_id, position, id, item) VALUES {values} ON CONFLICT DO NOTHING"
        );
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(id);
        for (position, item) in (first..).zip(&some) {
            insert = insert.bind(position).bind(&item.id).bind(item.encode_to_vec());
        }
        if insert.execute(&mut *connection).await?.rows_affected() != some.len() as u64 {
            return Err(Problem::invalid(
                "spec.fanout.inventory.items",
                "two items have the same id",
            )
            .into());
        }
    }
    Ok(())
}

/// Gives an item its row, unless it has one.
pub(super) async fn add_row(
    connection: &mut AnyConnection,
    id: &str,
    row: &Row,
) -> Result<(), Error> {
    let sql = "UPDATE items SET outcome = $1, kind = $2 WHERE mission_id = $3 AND position = $4 AND outcome IS NULL";
    let update = sqlx::query(sql).bind(row.encode_to_vec()).bind(&row.kind).bind(id);
    Ok(update.bind(i64::from(row.position)).execute(connection).await.map(drop)?)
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
        let [item_id, kind] =
            [&request.item_id, &request.kind].map(|text| text.replace('\0', "\u{1}"));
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

pub(super) fn decode((position, item, row): Stored) -> Result<ItemRow, Error> {
    let row = row.map(|row| Row::decode(&*row)).transpose()?;
    Ok(ItemRow { item: Some(Item::decode(&*item)?), row, position: position as u32 })
}
