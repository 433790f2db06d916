//! The parent-host: keeps each host's latest sample, and ranks the hosts for a job.
//!
//! It never learns what a job is for.

mod registry;
mod rendezvous;
mod service;

use regatta_store::Location;

use registry::Registry;

/// The parent-host service.
#[derive(Clone)]
pub struct ParentHost {
    registry: Registry,
    /// Whether hosts of other processes may join, which takes a database that they all share.
    clustered: bool,
}

impl ParentHost {
    /// Opens the parent-host whose hosts are in `database`.
    pub async fn open(database: &Location) -> Result<Self, regatta_store::Error> {
        Ok(Self {
            registry: Registry::open(database).await?,
            clustered: matches!(database, Location::Postgres(_)),
        })
    }

    /// Whether it can do its work now.
    pub async fn is_ready(&self) -> bool {
        self.registry.is_reachable().await
    }
}
