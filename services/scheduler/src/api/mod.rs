//! The gRPC handlers. They check a request, hand it to the engine, and shape the answer.

mod approvals;
mod database;
mod decisions;
mod directions;
mod dispatch;
mod explain;
mod landing;
mod leaks;
mod listing;
mod missions;
mod proof;
mod pulls;
mod reading;
mod rows;
mod spending;
mod submit;
mod tokens;
mod watch;

use regatta_proto::Mission;
use tonic::{Response, Result, Status};
use tracing::Instrument;

use crate::Scheduler;
use crate::error::Error;
pub use approvals::approval_alert;
use reading::Extent;
pub use tokens::Gatekeeper;

impl Scheduler {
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
