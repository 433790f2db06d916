//! The ledger's gRPC handlers.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use regatta_proto::event::Detail;
use regatta_proto::ledger_service_server::LedgerService;
use regatta_proto::{
    AppendEventsRequest, AppendEventsResponse, Blob, Caller, Chunk, Entry, Event,
    ExpireBlobsRequest, ExpireBlobsResponse, GetBlobRequest, ListEntriesRequest,
    ListEntriesResponse, VerifyChainRequest, VerifyChainResponse, time,
};
use regatta_runtime::{Problem, auth, paging, scope};
use tonic::{Code, Request, Response, Result, Streaming};

use crate::Ledger;
use crate::chain::Audit;
use crate::error::Error;

const AUDIT_BATCH: usize = 256;

impl Ledger {
    /// Keeps a chain from a caller who is limited to other repositories. Its first event has its source.
    async fn guard(&self, caller: &Caller, mission_id: &str) -> Result<()> {
        if caller.repositories.is_empty() {
            return Ok(());
        }
        let first = self.entries.page(mission_id, 0, 1).await?.pop();
        let first: Option<Event> =
            first.map(|row| serde_json::from_str(&row.body)).transpose().map_err(Error::from)?;
        match first.map(|event| event.detail) {
            None => Ok(()),
            Some(Some(Detail::Submitted(spec))) if scope::reaches(caller, spec.source()) => Ok(()),
            Some(_) => Err(Problem::new(
                Code::NotFound,
                "NO_MISSION",
                format!("there is no mission `{mission_id}`"),
            )
            .into()),
        }
    }
}

#[tonic::async_trait]
impl LedgerService for Ledger {
    async fn append_events(
        &self,
        request: Request<AppendEventsRequest>,
    ) -> Result<Response<AppendEventsResponse>> {
        let AppendEventsRequest { mission_id, after, events } = request.into_inner();
        let after = after.unwrap_or_default();
        let mut numbered = (u64::from(after.sequence) + 1..).zip(&events);
        if numbered.any(|(sequence, event)| {
            u64::from(event.sequence) != sequence || event.mission_id != mission_id
        }) {
            return Err(Problem::invalid(
                "events",
                "the events must be this mission's, numbered on from `after`",
            )
            .into());
        }
        let head = self.entries.append(&mission_id, after, &events).await?;
        Ok(Response::new(AppendEventsResponse { head: Some(head) }))
    }

    async fn list_entries(
        &self,
        request: Request<ListEntriesRequest>,
    ) -> Result<Response<ListEntriesResponse>> {
        self.guard(&auth::caller(&request), &request.get_ref().mission_id).await?;
        let request = request.into_inner();
        let size = paging::size(request.page_size)?;
        let after = paging::position(&request.page_token)?.unwrap_or(request.after_sequence);
        let mut rows = self.entries.page(&request.mission_id, after, size + 1).await?;
        // An entry carries its event twice: as text and parsed.
        let more = paging::cut(&mut rows, size, |row| 2 * row.body.len());
        let next_page_token =
            rows.last().filter(|_| more).map(|row| row.sequence.to_string()).unwrap_or_default();
        let entries = rows
            .into_iter()
            .map(|row| {
                Ok(Entry {
                    event: Some(serde_json::from_str(&row.body)?),
                    body: row.body,
                    hash: row.hash,
                })
            })
            .collect::<Result<_, Error>>()?;
        Ok(Response::new(ListEntriesResponse { entries, next_page_token }))
    }

    async fn verify_chain(
        &self,
        request: Request<VerifyChainRequest>,
    ) -> Result<Response<VerifyChainResponse>> {
        self.guard(&auth::caller(&request), &request.get_ref().mission_id).await?;
        let VerifyChainRequest { mission_id, head, skip_blobs } = request.into_inner();
        let mut audit = Audit::new(&mission_id, head.unwrap_or_default());
        let mut after = 0;
        loop {
            let rows = self.entries.page(&mission_id, after, AUDIT_BATCH).await?;
            let Some(last) = rows.last() else { break };
            after = last.sequence;
            rows.iter().for_each(|row| audit.read(row));
        }

        let mut findings = audit.finish();
        let blobs = findings.blobs.len() as u32;
        for (digest, sequence) in findings.blobs.into_iter().filter(|_| !skip_blobs) {
            if let Err(status) = self.blobs.verify(digest.clone()).await
                && !(status.code() == Code::NotFound && self.entries.is_buried(&digest).await?)
            {
                findings
                    .problems
                    .push(format!("{}; event {sequence} refers to it", status.message()));
            }
        }
        Ok(Response::new(VerifyChainResponse {
            events: findings.events,
            blobs,
            problems: findings.problems,
        }))
    }

    async fn put_blob(&self, request: Request<Streaming<Chunk>>) -> Result<Response<Blob>> {
        let mut chunks = request.into_inner();
        let mut upload = self.blobs.begin()?;
        while let Some(chunk) = chunks.message().await? {
            upload.write(&chunk.data).await?;
        }
        Ok(Response::new(upload.finish().await?))
    }

    type GetBlobStream = BoxStream<'static, Result<Chunk>>;

    async fn get_blob(
        &self,
        request: Request<GetBlobRequest>,
    ) -> Result<Response<Self::GetBlobStream>> {
        match self.blobs.read(request.into_inner().digest).await {
            Ok(chunks) => Ok(Response::new(chunks.boxed())),
            Err(error) => Err(self.unless_expired(error).await.into()),
        }
    }

    async fn expire_blobs(
        &self,
        request: Request<ExpireBlobsRequest>,
    ) -> Result<Response<ExpireBlobsResponse>> {
        let ExpireBlobsRequest { before, dry_run } = request.into_inner();
        let before = before.filter(|before| (0..=time::now().seconds).contains(&before.seconds));
        let before = before.ok_or_else(|| Problem::invalid("before", "give a time in the past"))?;
        Ok(Response::new(self.expire(before, dry_run).await?))
    }
}
