//! Deleting the blobs that only missions which ended long ago refer to.

use std::collections::{BTreeMap, HashSet};

use regatta_proto::event::Detail;
use regatta_proto::time::{Timestamp, to_micros};
use regatta_proto::{Event, ExpireBlobsResponse, MissionState};

use crate::Ledger;
use crate::error::Error;

const BATCH: usize = 256;

impl Ledger {
    pub(crate) async fn expire(
        &self,
        before: Timestamp,
        dry_run: bool,
    ) -> Result<ExpireBlobsResponse, Error> {
        let (mut old, mut wanted) = (BTreeMap::new(), HashSet::new());
        for mission_id in self.entries.missions().await? {
            let (mut outputs, mut is_over, mut after) = (Vec::new(), false, 0);
            while let rows @ [.., last] =
                self.entries.page(&mission_id, after, BATCH).await?.as_slice()
            {
                after = last.sequence;
                for row in rows {
                    let event: Event = serde_json::from_str(&row.body)?;
                    is_over = ends_the_mission(&event)
                        && event.time.is_some_and(|time| to_micros(time) < to_micros(before));
                    match event.detail {
                        Some(Detail::JobFinished(_)) => outputs.extend(event.blobs),
                        Some(Detail::Submitted(spec)) => {
                            let session = spec.session.and_then(|session| session.sealed);
                            let packs = event
                                .blobs
                                .into_iter()
                                .filter(|blob| Some(blob) != session.as_ref());
                            wanted.extend(packs.map(|blob| blob.digest));
                            outputs.extend(session);
                        }
                        // Later uploads build on the packs of earlier ones.
                        _ => wanted.extend(event.blobs.into_iter().map(|blob| blob.digest)),
                    }
                }
            }
            match is_over {
                true => old.extend(outputs.into_iter().map(|blob| (blob.digest, blob.size))),
                false => wanted.extend(outputs.into_iter().map(|blob| blob.digest)),
            }
        }

        let mut freed = ExpireBlobsResponse::default();
        for (digest, size) in old.iter().filter(|(digest, _)| !wanted.contains(*digest)) {
            // A running job may have stored the same content again, and not yet told of it.
            if self.blobs.stored_at(digest).await?.is_some_and(|stored| stored < to_micros(before))
            {
                if !dry_run {
                    self.entries.bury(digest).await?;
                    self.blobs.delete(digest).await?;
                }
                freed = ExpireBlobsResponse { blobs: freed.blobs + 1, bytes: freed.bytes + size };
            }
        }
        Ok(freed)
    }

    /// `error`, unless it is about a blob that is missing only because it has expired.
    pub(crate) async fn unless_expired(&self, error: Error) -> Error {
        match error {
            Error::MissingBlob(digest)
                if self.entries.is_buried(&digest).await.unwrap_or(false) =>
            {
                Error::ExpiredBlob(digest)
            }
            error => error,
        }
    }
}

fn ends_the_mission(event: &Event) -> bool {
    use MissionState::{Abandoned, Cancelled, Complete, NoWinner, Refused};
    matches!(&event.detail, Some(Detail::StateChanged(it)) if matches!(it.state(), Complete | NoWinner | Cancelled | Abandoned | Refused))
}
