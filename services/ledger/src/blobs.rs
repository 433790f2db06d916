//! Blobs in a folder or an S3 bucket, each named by its SHA-256. A blob is durable before its name is returned.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use regatta_proto::{Blob, Chunk};
use regatta_runtime::ids;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use tonic::Status;

use crate::error::Error;

pub const MAX_BLOB_BYTES: u64 = 1 << 30;

/// Where the ledger keeps its blobs.
#[derive(Clone)]
pub struct BlobStore(Place);

#[derive(Clone)]
enum Place {
    Folder(PathBuf),
    Bucket(Arc<dyn ObjectStore>),
}

/// A blob that is being received. Dropping it leaves nothing behind.
pub struct Upload {
    store: BlobStore,
    file: tokio::fs::File,
    path: TempPath,
    hasher: Sha256,
    size: u64,
}

impl BlobStore {
    /// A folder, which is made if need be. Replicas must share it.
    pub fn folder(folder: PathBuf) -> io::Result<Self> {
        fs_err::create_dir_all(&folder)?;
        Ok(Self(Place::Folder(folder)))
    }

    /// `BUCKET` or `BUCKET/PREFIX`, with the endpoint and credentials in the usual `AWS_*` variables.
    pub fn bucket(name: &str) -> io::Result<Self> {
        let (bucket, prefix) = name.split_once('/').unwrap_or((name, ""));
        let store = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .build()
            .map_err(io::Error::other)?;
        Ok(Self(Place::Bucket(Arc::new(PrefixStore::new(store, prefix)))))
    }

    pub(crate) fn begin(&self) -> Result<Upload, Error> {
        // A blob's name is known only at its end, so it is received into a file first.
        let spool = match &self.0 {
            Place::Folder(folder) => NamedTempFile::new_in(folder),
            Place::Bucket(_) => NamedTempFile::new(),
        };
        let (file, path) = spool?.into_parts();
        Ok(Upload { store: self.clone(), file: file.into(), path, hasher: Sha256::new(), size: 0 })
    }

    /// A blob's chunks. The stream ends with an error if they do not add up to the digest.
    pub(crate) async fn read(
        &self,
        digest: String,
    ) -> Result<impl Stream<Item = Result<Chunk, Status>> + use<>, Error> {
        if !ids::is_hex(&digest, &[64]) {
            return Err(Error::BadDigest(digest));
        }
        let start = (self.stored(&digest).await?, Sha256::new(), digest);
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
    pub(crate) async fn verify(&self, digest: String) -> Result<(), Status> {
        self.read(digest).await?.try_for_each(async |_| Ok(())).await
    }

    /// When a blob was last stored, in microseconds since 1970; none if it is not there.
    pub(crate) async fn stored_at(&self, digest: &str) -> Result<Option<i64>, Error> {
        if !ids::is_hex(digest, &[64]) {
            return Ok(None);
        }
        Ok(match &self.0 {
            Place::Folder(folder) => {
                let metadata = fs_err::metadata(folder.join(key(digest))).ok();
                metadata.map(|metadata| metadata.mtime() * 1_000_000 + metadata.mtime_nsec() / 1000)
            }
            Place::Bucket(bucket) => match bucket.head(&key(digest).into()).await {
                Err(object_store::Error::NotFound { .. }) => None,
                object => Some(object?.last_modified.timestamp_micros()),
            },
        })
    }

    pub(crate) async fn delete(&self, digest: &str) -> Result<(), Error> {
        match &self.0 {
            Place::Folder(folder) => Ok(fs_err::remove_file(folder.join(key(digest)))?),
            Place::Bucket(bucket) => Ok(bucket.delete(&key(digest).into()).await?),
        }
    }

    async fn stored(
        &self,
        digest: &str,
    ) -> Result<BoxStream<'static, Result<Chunk, Status>>, Error> {
        let missing = || Error::MissingBlob(digest.to_owned());
        match &self.0 {
            Place::Folder(folder) => {
                match fs_err::tokio::File::open(folder.join(key(digest))).await {
                    Err(error) if error.kind() == ErrorKind::NotFound => Err(missing()),
                    opened => Ok(regatta_runtime::blobs::chunks(opened?).boxed()),
                }
            }
            Place::Bucket(bucket) => match bucket.get(&key(digest).into()).await {
                Err(object_store::Error::NotFound { .. }) => Err(missing()),
                object => {
                    let reader = tokio_util::io::StreamReader::new(
                        object?.into_stream().map_err(io::Error::other),
                    );
                    Ok(regatta_runtime::blobs::chunks(reader).boxed())
                }
            },
        }
    }
}

fn key(digest: &str) -> String {
    format!("{}/{digest}", &digest[..2])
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
        self.file.flush().await?;
        match &self.store.0 {
            Place::Folder(folder) => {
                let path = folder.join(key(&blob.digest));
                let shard = path.parent().unwrap_or(folder);
                if self.store.verify(blob.digest.clone()).await.is_ok() {
                    fs_err::File::open(&path)?.file().set_modified(std::time::SystemTime::now())?;
                } else {
                    self.file.sync_all().await?;
                    fs_err::create_dir_all(shard)?;
                    self.path.persist(&path).map_err(io::Error::from)?;
                }
                // Also for a blob that was there: whoever is storing it may not have got this far yet.
                for folder in [shard, folder] {
                    fs_err::tokio::File::open(folder).await?.sync_all().await?;
                }
            }
            Place::Bucket(bucket) => {
                let mut object = BufWriter::new(bucket.clone(), key(&blob.digest).into())
                    .with_max_concurrency(2);
                tokio::io::copy(&mut tokio::fs::File::open(&self.path).await?, &mut object).await?;
                object.shutdown().await?;
            }
        }
        Ok(blob)
    }
}
