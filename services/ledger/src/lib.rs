//! The ledger: one hash chain of events for each mission, and the blobs that events refer to.
//!
//! It never changes what it has stored. A blob that it is told to expire leaves a tombstone.

mod blobs;
mod chain;
mod entries;
mod error;
mod expiry;
mod service;

use regatta_store::Location;

pub use blobs::BlobStore;
use entries::Entries;

/// The ledger service.
#[derive(Clone)]
pub struct Ledger {
    entries: Entries,
    blobs: BlobStore,
}

impl Ledger {
    /// Opens the ledger whose events are in `database`.
    pub async fn open(database: &Location, blobs: BlobStore) -> Result<Self, regatta_store::Error> {
        Ok(Self { entries: Entries::open(database).await?, blobs })
    }

    /// Whether it can do its work now.
    pub async fn is_ready(&self) -> bool {
        self.entries.is_reachable().await
    }
}
