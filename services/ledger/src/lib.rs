//! The ledger: one hash chain of events for each mission, and the blobs that events refer to.
//!
//! It never changes what it has stored.

mod blobs;
mod chain;
mod entries;
mod error;
mod service;

use std::path::Path;

use blobs::BlobStore;
use entries::Entries;

/// The ledger service.
#[derive(Clone)]
pub struct Ledger {
    entries: Entries,
    blobs: BlobStore,
}

impl Ledger {
    /// Opens the ledger that is kept in `folder`.
    pub async fn open(folder: &Path) -> Result<Self, regatta_store::Error> {
        Ok(Self {
            entries: Entries::open(&folder.join("ledger.db")).await?,
            blobs: BlobStore::open(folder.join("blobs"))?,
        })
    }
}
