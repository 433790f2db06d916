//! What the rest of a replay is likely to cost.

use regatta_agents::can_be_capped;
use regatta_money::Tariff;
use regatta_proto::{AttemptSpec, GetPricesRequest, Trial, Usage};
use serde::Serialize;

use super::requests::{Kept, Requests};
use crate::client::Client;
use crate::error::Result;

/// Taken for an attempt by an agent that has made none in this repository.
const ASSUMED_USAGE: Usage = Usage {
    input_tokens: 10_000,
    output_tokens: 15_000,
    cache_read_tokens: 1_000_000,
    cache_write_tokens: 50_000,
    cache_write_1h_tokens: 0,
    web_searches: 0,
    cost_micro_usd: None,
};
/// Taken for the judge until it has read here: a budget sets as much aside for it.
const ASSUMED_JUDGES_PART: u64 = 8;

/// What is still to be paid for.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// The cases that have to be raced.
    pub new_cases: usize,
    /// The attempts in those whose work is not kept from before.
    pub new_attempts: usize,
    /// None if some agent's cost cannot be known.
    pub likely_micro_usd: Option<u64>,
    /// Whether some agent has no history here, so that its usage is assumed.
    pub is_assumed: bool,
}

/// Of the cases that have these `kept` attempts.
pub async fn of(
    client: &Client,
    requests: &Requests,
    trials: &[Trial],
    kept: impl Iterator<Item = &Kept> + Clone,
) -> Result<Cost> {
    let prices = client.scheduler().get_prices(GetPricesRequest {}).await?.into_inner();
    let mut cost =
        Cost { new_cases: kept.clone().count(), likely_micro_usd: Some(0), ..Cost::default() };
    for attempt in requests.attempts() {
        let runs = kept.clone().filter(|kept| !kept.contains_key(&attempt.id)).count();
        if runs == 0 {
            continue;
        }
        let known = known_cost(client, requests, trials, attempt).await?;
        let agent = attempt.agent().filter(|agent| can_be_capped(agent) || !agent.model.is_empty());
        let assumed =
            agent.and_then(|agent| Tariff::of(&prices, agent.priced_as()).cost(ASSUMED_USAGE));
        cost.new_attempts += runs;
        cost.is_assumed |= known.is_none() && assumed.is_some();
        cost.likely_micro_usd = cost
            .likely_micro_usd
            .zip(known.or(assumed))
            .map(|(sum, each)| sum + each * runs as u64);
    }
    if !requests.terms.judges().is_empty() {
        let readings =
            mean(trials.iter().map(|trial| trial.judge_micro_usd).filter(|cost| *cost > 0));
        let judging = |attempts: u64| {
            readings.map_or(attempts / ASSUMED_JUDGES_PART, |each| each * cost.new_cases as u64)
        };
        cost.likely_micro_usd = cost.likely_micro_usd.map(|attempts| attempts + judging(attempts));
    }
    Ok(cost)
}

/// Its agent's mean in earlier replays, or else in earlier races.
async fn known_cost(
    client: &Client,
    requests: &Requests,
    trials: &[Trial],
    attempt: &AttemptSpec,
) -> Result<Option<u64>> {
    let own =
        trials.iter().flat_map(|trial| &trial.attempts).filter(|old| old.agent == attempt.label());
    if let Some(cost) = mean(own.filter_map(|old| old.work.as_ref()?.micro_usd)) {
        return Ok(Some(cost));
    }
    let terms = client.scheduler().preview_mission(requests.race_of(attempt)).await?.into_inner();
    Ok(terms.estimate.map(|estimate| estimate.micro_usd))
}

fn mean(costs: impl Iterator<Item = u64>) -> Option<u64> {
    let (sum, count) = costs.fold((0, 0), |(sum, count), cost| (sum + cost, count + 1));
    u64::checked_div(sum, count)
}
