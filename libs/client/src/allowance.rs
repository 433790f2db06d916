//! A repository's budget for a calendar month in UTC. It covers all of its missions, whoever submits them.

use regatta_proto::{Amount, GetSpendingRequest, Mission, SubmitMissionRequest};
use tokio::sync::{Mutex, MutexGuard};

use crate::client::Client;
use crate::error::{Error, Result};

/// What the missions that one process starts on a repository are held to.
pub struct Allowance {
    repository_name: String,
    monthly: Amount,
    /// Held from a look at the spending until the money is reserved.
    turn: Mutex<()>,
}

impl Allowance {
    /// For the repository of this `HOST/OWNER/NAME`.
    pub fn new(repository_name: String, monthly: Amount) -> Self {
        Self { repository_name, monthly, turn: Mutex::default() }
    }

    /// What is neither spent nor reserved, and a turn to use it in. It is an error if that is under `needed`.
    pub async fn left(
        &self,
        client: &Client,
        needed: Amount,
    ) -> Result<(Amount, MutexGuard<'_, ()>)> {
        let (turn, repository_name) = (self.turn.lock().await, self.repository_name.clone());
        let first_day = jiff::Timestamp::now().strftime("%Y-%m-01").to_string();
        let request =
            GetSpendingRequest { repository_name, first_day, ..GetSpendingRequest::default() };
        let spending = client.scheduler().get_spending(request).await?.into_inner();
        let committed =
            spending.total.map(|total| total.charged()).into_iter().chain(spending.reserved).sum();
        let left = self.monthly.minus(committed);
        if left.is_used_up() || !needed.in_measures_of(left).fits(left) {
            let Self { repository_name, monthly, .. } = self;
            return Err(Error::bad_input(format!(
                "{repository_name} may spend {monthly} a month, and has {left} of that left"
            ))
            .with_hint(
                "wait for the next month in UTC, or have intake's --monthly-budget raised",
            ));
        }
        Ok((left, turn))
    }

    /// Submits a mission with no more of a budget than is left. A repeat gets the first one's mission.
    pub async fn submit(
        &self,
        client: &Client,
        mut request: SubmitMissionRequest,
    ) -> Result<Mission> {
        if let Some(earlier) = client.submitted_as(&request.request_id).await? {
            return Ok(earlier);
        }
        let (left, _turn) = self.left(client, Amount::default()).await?;
        let budget = request.spec.get_or_insert_default().budget.get_or_insert_default();
        budget.total = Some(
            budget
                .total
                .unwrap_or_default()
                .zip(left, |own, left| own.into_iter().chain(left).min()),
        );
        Ok(client.scheduler().submit_mission(request).await?.into_inner())
    }
}
