//! Moves files to and from the ledger in chunks, so that memory stays flat.

use std::path::Path;

use futures_util::{Stream, StreamExt, TryStreamExt, future};
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::{Blob, Chunk, GetBlobRequest};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use tonic::{Status, Streaming};

use crate::{Connection, Problem};

const CHUNK: usize = 128 << 10;

/// A client for the ledger's blobs.
#[derive(Clone)]
pub struct Blobs(LedgerServiceClient<Connection>);

impl Blobs {
    /// Uses the ledger at the other end of `connection`.
    pub fn new(connection: Connection) -> Self {
        Self(LedgerServiceClient::new(connection))
    }

    /// Stores a file's content.
    pub async fn upload(&self, path: &Path) -> Result<Blob, Status> {
        let file = fs_err::tokio::File::open(path).await.map_err(Problem::storage)?;
        let size = file.metadata().await.map_err(Problem::storage)?.len();
        // A request stream cannot carry an error, so a failed read shows as a short blob.
        let readable = chunks(file).scan((), |(), chunk| future::ready(chunk.ok()));
        let blob = self.0.clone().put_blob(readable).await?.into_inner();
        if blob.size < size {
            return Err(
                Problem::storage(format!("failed to read all of `{}`", path.display())).into()
            );
        }
        Ok(blob)
    }

    /// Reads a blob. The stream ends with an error if the content is damaged.
    pub async fn read(&self, blob: &Blob) -> Result<Streaming<Chunk>, Status> {
        Ok(self
            .0
            .clone()
            .get_blob(GetBlobRequest { digest: blob.digest.clone() })
            .await?
            .into_inner())
    }

    /// Writes a blob to a file.
    pub async fn download(&self, blob: &Blob, path: &Path) -> Result<(), Status> {
        let mut chunks = self.read(blob).await?;
        let mut file = fs_err::tokio::File::create(path).await.map_err(Problem::storage)?;
        while let Some(chunk) = chunks.message().await? {
            file.write_all(&chunk.data).await.map_err(Problem::storage)?;
        }
        Ok(file.flush().await.map_err(Problem::storage)?)
    }
}

/// A reader's bytes as the chunks of a gRPC stream.
pub fn chunks(reader: impl AsyncRead) -> impl Stream<Item = Result<Chunk, Status>> {
    ReaderStream::with_capacity(reader, CHUNK)
        .map_ok(|bytes| Chunk { data: bytes.into() })
        .map_err(|error| Problem::storage(error).into())
}
