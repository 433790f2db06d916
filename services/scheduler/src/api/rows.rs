//! Reading a fan-out's rows, and recording what people do about them.

use prost::Message;
use regatta_proto::event::Detail;
use regatta_proto::{
    Caller, ListRowsRequest, ListRowsResponse, RecordAppliedRequest, RowAction, RowApplied,
};
use regatta_runtime::{Problem, paging};
use tonic::Result;

use crate::Scheduler;
use regatta_admission::{self as admission, refused};

impl Scheduler {
    pub(super) async fn rows(&self, request: ListRowsRequest) -> Result<ListRowsResponse> {
        self.store.journal(&request.mission_id).await?;
        let (size, after) =
            (paging::size(request.page_size)?, paging::position(&request.page_token)?);
        let mut entries = self.store.rows(&request, after.unwrap_or(0), size + 1).await?;
        let more = paging::cut(&mut entries, size, Message::encoded_len);
        let next_page_token =
            entries.last().filter(|_| more).map(|entry| entry.position.to_string());
        Ok(ListRowsResponse { entries, next_page_token: next_page_token.unwrap_or_default() })
    }

    pub(super) async fn applied(
        &self,
        caller: &Caller,
        request: RecordAppliedRequest,
    ) -> Result<RowApplied> {
        let RecordAppliedRequest { mission_id, applied } = request;
        let applied = RowApplied { by: caller.name.clone(), ..applied.unwrap_or_default() };
        admission::direction("outcome", &applied.outcome)?;
        RowAction::try_from(applied.action)
            .map_err(|_| Problem::invalid("applied.action", "the action is unknown"))?;
        let wanted = ListRowsRequest {
            mission_id: mission_id.clone(),
            item_id: applied.item_id.clone(),
            ..Default::default()
        };
        if applied.item_id.is_empty() || self.rows(wanted).await?.entries.is_empty() {
            return Err(refused(
                "UNKNOWN_ITEM",
                format!("there is no row for `{}`", applied.item_id),
            )
            .into());
        }
        self.store.annotate(&mission_id, Detail::RowApplied(applied.clone())).await?;
        self.flush(&mission_id).await?;
        Ok(applied)
    }
}
