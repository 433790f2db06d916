//! What can go wrong in the ledger, and the status that each case becomes.

use regatta_runtime::Problem;
use tonic::{Code, Status};

use crate::blobs::MAX_BLOB_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the ledger's database failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the ledger's blob store failed: {0}")]
    Io(#[from] std::io::Error),
    #[error("the ledger's bucket failed: {0}")]
    Bucket(#[from] object_store::Error),
    #[error("an event in the ledger cannot be read or written: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the ledger's chain for mission {0} is not as the scheduler left it")]
    Diverged(String),
    #[error("`{0}` is not a SHA-256 digest")]
    BadDigest(String),
    #[error("blob {0} is missing")]
    MissingBlob(String),
    #[error("blob {0} has expired")]
    ExpiredBlob(String),
    #[error("blob {0} is damaged")]
    DamagedBlob(String),
    #[error("a blob may have at most {} MiB", MAX_BLOB_BYTES >> 20)]
    BlobTooLarge,
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let damage = |code, reason| {
            Problem::new(code, reason, &error)
                .with_hint("run `regatta verify` to see what is wrong with the record")
        };
        match &error {
            Error::Database(_) | Error::Io(_) | Error::Bucket(_) => Problem::storage(&error),
            Error::Json(_) | Error::Diverged(_) => damage(Code::DataLoss, "CHAIN_DAMAGED"),
            Error::DamagedBlob(_) => damage(Code::DataLoss, "BLOB_DAMAGED"),
            Error::MissingBlob(_) => damage(Code::NotFound, "BLOB_MISSING"),
            Error::ExpiredBlob(_) => Problem::new(Code::NotFound, "BLOB_EXPIRED", &error)
                .with_hint("`regatta gc` deleted the logs and diffs of old missions; a winner is still on its branch"),
            Error::BadDigest(_) => Problem::invalid("digest", &error),
            Error::BlobTooLarge => Problem::new(Code::ResourceExhausted, "BLOB_TOO_LARGE", &error),
        }
        .into()
    }
}
