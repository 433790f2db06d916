//! The gRPC handlers. They check a request, hand it to the engine, and shape the answer.

mod approvals;
mod claims;
mod database;
mod decisions;
mod directions;
mod dispatch;
mod explain;
mod landing;
mod leaks;
mod listing;
mod logs;
mod missions;
mod proof;
mod pulls;
mod queries;
mod reading;
mod rows;
mod spending;
mod submit;
mod tokens;
mod watch;

use regatta_proto::{Caller, Mission};
use regatta_runtime::scope;
use tonic::{Response, Result, Status};
use tracing::Instrument;

use crate::Scheduler;
use crate::error::Error;
pub use approvals::approval_alert;
pub use claims::Bulletin;
use reading::Extent;
pub use tokens::Gatekeeper;

impl Scheduler {
    /// To a caller who is limited to other repositories, a mission does not exist. Every handler that
    /// is given a mission's id calls this first.
    async fn guard(&self, caller: &Caller, mission_id: &str) -> Result<(), Error> {
        match caller.repositories.is_empty()
            || scope::reaches(caller, &self.store.source(mission_id).await?)
        {
            true => Ok(()),
            false => Err(Error::NoMission(mission_id.to_owned())),
        }
    }

    /// Takes a caller's step, and has its consequences carried out.
    async fn steer<F>(
        &self,
        mission_id: String,
        step: impl FnOnce(Self, String) -> F,
    ) -> Result<Response<Mission>>
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let (scheduler, step) = (self.clone(), step(self.clone(), mission_id.clone()));
        uncancellable(async move {
            step.await?;
            // Before the driver can take it further. A graph's caller may be landing batch after batch.
            let mission = scheduler.stored(&mission_id, Extent::IfSmall).await;
            scheduler.drive(&mission_id, None);
            Ok(Response::new(mission?.0))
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
