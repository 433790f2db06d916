//! Scoring: which evidence to gather next, and who wins on the evidence there is.
//!
//! Both answers are pure functions, and neither depends on the order of the attempts. Nothing is
//! run or stored here.

mod agreement;
mod assessment;
mod briefings;
mod changed_tests;
mod dispute;
mod exams;
mod failures;
mod field;
mod form;
mod judge;
mod plan;
mod rank;
mod remarks;
mod suites;
#[cfg(test)]
mod tests;
mod weights;

use regatta_proto::scoring_service_server::ScoringService;
use regatta_proto::{Plan, PlanEvidenceRequest, RankAttemptsRequest, Verdict};
use tonic::{Request, Response, Result};

pub use plan::plan;
pub use rank::{rank, rank_with};
pub use weights::Fitted;

/// The scoring service.
#[derive(Clone, Copy, Default)]
pub struct Scoring;

#[tonic::async_trait]
impl ScoringService for Scoring {
    async fn plan_evidence(&self, request: Request<PlanEvidenceRequest>) -> Result<Response<Plan>> {
        Ok(Response::new(plan(&request.into_inner().evidence.unwrap_or_default())))
    }

    async fn rank_attempts(
        &self,
        request: Request<RankAttemptsRequest>,
    ) -> Result<Response<Verdict>> {
        Ok(Response::new(rank(&request.into_inner().evidence.unwrap_or_default())))
    }
}

/// Such as "1 test" and "2 tests".
fn count(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
