//! What earlier races in a repository say of a new one.

use prost::Message;
use regatta_engine::task;
use regatta_proto::{Estimate, MissionSpec};

use super::Store;
use crate::error::Error;

/// How many of the latest missions that cost anything are looked through.
const MISSIONS_SEARCHED: i64 = 200;
/// How many races of the repository's own are read.
const RACES_READ: usize = 20;

impl Store {
    /// What a race on these terms is likely to cost.
    pub async fn estimate(&self, spec: &MissionSpec) -> Result<Option<Estimate>, Error> {
        if spec.graph.is_some() || spec.price_version.is_empty() {
            return Ok(None);
        }
        let latest = sqlx::query_as(
            "SELECT id, spec FROM missions WHERE EXISTS (
                SELECT 1 FROM charges WHERE mission_id = missions.id AND micro_usd IS NOT NULL
            ) ORDER BY position DESC LIMIT $1",
        );
        let latest: Vec<(String, Vec<u8>)> =
            latest.bind(MISSIONS_SEARCHED).fetch_all(self.database.read()).await?;
        let mut races = Vec::new();
        for (id, other) in latest {
            let other = MissionSpec::decode(&*other)?;
            let is_here = other.source().repository() == spec.source().repository();
            if is_here && other.graph.is_none() && races.len() < RACES_READ {
                races.push(self.load(&id, "").await?);
            }
        }
        Ok(task::estimate(spec, &Vec::from_iter(races.iter().map(|race| race.facts()))))
    }
}
