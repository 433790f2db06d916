//! The gRPC handlers. They check a request, hand it to the core, and shape the answer.

mod dispatch;
mod explain;
mod missions;
mod submit;
mod tokens;
mod watch;

use regatta_proto::{Mission, MissionState};
use tonic::{Response, Result, Status};
use tracing::Instrument;

use crate::Scheduler;
use crate::core::Input;
use crate::error::Error;
pub use tokens::Gatekeeper;

impl Scheduler {
    /// The mission as callers see it: one that nobody runs is not running, whatever is stored.
    async fn mission(&self, id: &str) -> Result<Mission, Error> {
        let mission = self.store.load(id).await?.into_mission();
        if mission.state() != MissionState::Running || self.attendance.is_attended(id)? {
            return Ok(mission);
        }
        // It may have ended between the two looks.
        let mut mission = self.store.load(id).await?.into_mission();
        if mission.state() == MissionState::Running {
            mission.set_state(MissionState::Interrupted);
        }
        Ok(mission)
    }

    /// Applies a caller's input, and has its consequences carried out.
    async fn steer(&self, mission_id: String, input: Input) -> Result<Response<Mission>> {
        let scheduler = self.clone();
        uncancellable(async move {
            let record = scheduler.apply(&mission_id, input).await?;
            scheduler.drive(&mission_id, None);
            Ok(Response::new(record.into_mission()))
        })
        .await
    }
}

/// Runs a handler to its end even if the caller hangs up, which would otherwise leave a stored
/// step without a driver.
async fn uncancellable<T: Send + 'static>(
    handler: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(handler.in_current_span())
        .await
        .map_err(|error| Status::internal(error.to_string()))?
}
