//! Blobs in a folder, each named by its SHA-256. A blob is on disk before its name is returned.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use futures_util::{Stream, TryStreamExt, stream};
use regatta_proto::{Blob, Chunk};
use regatta_runtime::ids;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use tonic::Status;

use crate::error::Error;

pub const MAX_BLOB_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct BlobStore(PathBuf);

/// A blob that is being received. Dropping it leaves nothing behind.
pub struct Upload {
    store: BlobStore,
    file: tokio::fs::File,
    path: TempPath,
    hasher: Sha256,
    size: u64,
}

impl BlobStore {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs_err::create_dir_all(&folder)?;
        Ok(Self(folder))
    }

    pub fn begin(&self) -> Result<Upload, Error> {
        let (file, path) = NamedTempFile::new_in(&self.0)?.into_parts();
        Ok(Upload { store: self.clone(), file: file.into(), path, hasher: Sha256::new(), size: 0 })
    }

    /// A blob's chunks. The stream ends with an error if they do not add up to the digest.
    pub async fn read(
        &self,
        digest: String,
    ) -> Result<impl Stream<Item = Result<Chunk, Status>> + use<>, Error> {
        if !ids::is_hex(&digest, &[64]) {
            return Err(Error::BadDigest(digest));
        }
        let file = match fs_err::tokio::File::open(self.shard(&digest).join(&digest)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::MissingBlob(digest));
            }
            opened => opened?,
        };
        let start = (Box::pin(regatta_runtime::blobs::chunks(file)), Sha256::new(), digest);
        Ok(stream::try_unfold(start, |(mut chunks, mut hasher, digest)| async move {
            let Some(chunk) = chunks.try_next().await? else {
                let whole = hex::encode(hasher.finalize()) == digest;
                return if whole { Ok(None) } else { Err(Error::DamagedBlob(digest).into()) };
            };
            hasher.update(&chunk.data);
            Ok(Some((chunk, (chunks, hasher, digest))))
        }))
    }

    /// Reads a blob through, to learn whether it is whole.
    pub async fn verify(&self, digest: String) -> Result<(), Status> {
        self.read(digest).await?.try_for_each(async |_| Ok(())).await
    }

    fn shard(&self, digest: &str) -> PathBuf {
        self.0.join(&digest[..2])
    }
}

impl Upload {
    pub async fn write(&mut self, data: &[u8]) -> Result<(), Error> {
        self.size += data.len() as u64;
        if self.size > MAX_BLOB_BYTES {
            return Err(Error::BlobTooLarge);
        }
        self.hasher.update(data);
        Ok(self.file.write_all(data).await?)
    }

    pub async fn finish(mut self) -> Result<Blob, Error> {
        let blob = Blob { digest: hex::encode(self.hasher.finalize()), size: self.size };
        let shard = self.store.shard(&blob.digest);
        if self.store.verify(blob.digest.clone()).await.is_err() {
            self.file.flush().await?;
            self.file.sync_all().await?;
            fs_err::create_dir_all(&shard)?;
            self.path.persist(shard.join(&blob.digest)).map_err(io::Error::from)?;
        }
        // Also for a blob that was there: whoever is storing it may not have got this far yet.
        for folder in [&shard, &self.store.0] {
            fs_err::tokio::File::open(folder).await?.sync_all().await?;
        }
        Ok(blob)
    }
}
