//! Moves files to and from the ledger in chunks, so that memory stays flat.

use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, TryStreamExt, future};
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::{Blob, Chunk, GetBlobRequest};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use tonic::{Code, Status, Streaming};

use crate::{Connection, Problem, ids, is_transient, seal};

const RETRY: Duration = Duration::from_millis(500);
const CHUNK: usize = 128 << 10;

/// A client for the ledger's blobs.
#[derive(Clone)]
pub struct Blobs(LedgerServiceClient<Connection>, Duration);

impl Blobs {
    /// Uses the ledger at the other end of `connection`.
    pub fn new(connection: Connection) -> Self {
        Self(LedgerServiceClient::new(connection), Duration::ZERO)
    }

    /// Goes on trying for this long while the ledger is out of order.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self(self.0, patience)
    }

    async fn patiently<T, F: Future<Output = Result<T, Status>>>(
        &self,
        transfer: impl Fn() -> F,
    ) -> Result<T, Status> {
        let started = Instant::now();
        loop {
            match transfer().await {
                Err(status) if is_transient(&status) && started.elapsed() < self.1 => {
                    tokio::time::sleep(RETRY).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Stores a file's content.
    pub async fn upload(&self, path: &Path) -> Result<Blob, Status> {
        self.patiently(|| self.upload_once(path)).await
    }

    async fn upload_once(&self, path: &Path) -> Result<Blob, Status> {
        let file = fs_err::tokio::File::open(path).await.map_err(own_disk)?;
        let size = file.metadata().await.map_err(own_disk)?.len();
        // A request stream cannot carry an error, so a failed read shows as a short blob.
        let readable = chunks(file).scan((), |(), chunk| future::ready(chunk.ok()));
        let blob = self.0.clone().put_blob(readable).await?.into_inner();
        if blob.size < size {
            return Err(own_disk(format!("failed to read all of `{}`", path.display())).into());
        }
        Ok(blob)
    }

    /// Stores content so that only the holder of the key that this returns can read it.
    pub async fn upload_sealed(&self, content: Vec<u8>) -> Result<(Blob, String), Status> {
        let (sealed, key) = seal::seal(content);
        Ok((self.upload_bytes(&sealed).await?, key))
    }

    /// The content of a sealed blob.
    pub async fn download_sealed(&self, blob: &Blob, key: &str) -> Result<Vec<u8>, Status> {
        seal::open(self.download_bytes(blob).await?, key)
            .ok_or_else(|| Problem::invalid("key", "the key does not open the blob").into())
    }

    /// Stores content that is in memory.
    pub async fn upload_bytes(&self, content: &[u8]) -> Result<Blob, Status> {
        let put = || async {
            let chunks: Vec<_> =
                content.chunks(CHUNK).map(|data| Chunk { data: data.to_vec() }).collect();
            Ok(self.0.clone().put_blob(futures_util::stream::iter(chunks)).await?.into_inner())
        };
        self.patiently(put).await
    }

    /// The content of a blob that is small enough for memory.
    pub async fn download_bytes(&self, blob: &Blob) -> Result<Vec<u8>, Status> {
        self.patiently(|| async {
            self.read(blob).await?.map_ok(|chunk| chunk.data).try_concat().await
        })
        .await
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
        self.patiently(|| self.download_once(blob, path)).await
    }

    /// Writes blobs to a folder, each named by its digest.
    pub async fn download_all(&self, blobs: Vec<&Blob>, folder: &Path) -> Result<(), Status> {
        for blob in blobs {
            if !ids::is_hex(&blob.digest, &[64]) {
                return Err(Problem::invalid("digest", "a blob's digest is not a SHA-256").into());
            }
            self.download(blob, &folder.join(&blob.digest)).await?;
        }
        Ok(())
    }

    async fn download_once(&self, blob: &Blob, path: &Path) -> Result<(), Status> {
        let mut chunks = self.read(blob).await?;
        let mut file = fs_err::tokio::File::create(path).await.map_err(own_disk)?;
        while let Some(chunk) = chunks.message().await? {
            file.write_all(&chunk.data).await.map_err(own_disk)?;
        }
        Ok(file.flush().await.map_err(own_disk)?)
    }
}

/// A failure of the file on this side, which trying again does not cure.
fn own_disk(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Code::ResourceExhausted, "LOCAL_FILE", cause)
}

/// A reader's bytes as the chunks of a gRPC stream.
pub fn chunks(reader: impl AsyncRead) -> impl Stream<Item = Result<Chunk, Status>> {
    ReaderStream::with_capacity(reader, CHUNK)
        .map_ok(|bytes| Chunk { data: bytes.into() })
        .map_err(|error| Problem::storage(error).into())
}
