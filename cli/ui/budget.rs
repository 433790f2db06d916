//! A mission's money in words: what holds each agent to it, and how much of it is spent.

use std::collections::BTreeSet;

use regatta_agents::can_be_capped;
use regatta_proto::{Agent, Budget, Host, Mission, MissionSpec};

use super::sheet::LABEL_WIDTH;
use super::text;

/// A line for the mission, and one for each agent.
pub fn limits(spec: &MissionSpec, hosts: &[Host]) -> Vec<String> {
    let heading = match &spec.budget {
        _ if spec.agents().next().is_none() => return Vec::new(),
        Some(budget) => match &spec.policy().judge {
            Some(judge) => {
                let share = budget
                    .share
                    .unwrap_or_default()
                    .map(|measure| measure * judge.half_shares() / 2);
                format!("{}, and the judge at {share}", shares(budget))
            }
            None => shares(budget),
        },
        None if spec.agents().all(can_be_capped) => {
            return vec![
                "none: only the clock bounds what the agents spend; --budget caps it".to_owned(),
            ];
        }
        None => "none: this is a comparison, bounded by the clock alone".to_owned(),
    };
    let agents: BTreeSet<String> = spec
        .agents()
        .map(|agent| match &spec.budget {
            Some(budget) => {
                let reserve =
                    |agent: &Agent| budget.reserves.get(&agent.model).copied().unwrap_or_default();
                let reserve = reserve(agent).zip(reserve(&agent.repairer()), Option::max);
                format!(
                    "{} has {reserve} in reserve; {}",
                    text::clipped(&agent.label(), LABEL_WIDTH),
                    enforcement(agent, hosts)
                )
            }
            None if can_be_capped(agent) => {
                format!("{} is not capped, since another agent cannot be", agent.name)
            }
            None => {
                format!("{} agents cannot be metered, and so cannot be capped", agent.known_as())
            }
        })
        .collect();
    [heading].into_iter().chain(agents).collect()
}

pub fn shares(budget: &Budget) -> String {
    format!(
        "{} in all; each agent is stopped at {}",
        budget.total.unwrap_or_default(),
        budget.share.unwrap_or_default()
    )
}

fn enforcement(agent: &Agent, hosts: &[Host]) -> &'static str {
    let hosts = hosts.iter().filter(|host| host.agents.contains(&agent.name));
    let (proxied, direct): (Vec<_>, Vec<_>) =
        hosts.partition(|host| host.proxied.contains(&agent.name));
    match (proxied.len(), direct.len()) {
        (0, _) => "best effort: it has no API key, so it is stopped by its own account",
        (_, 0) => "a metering proxy refuses the call that could break that",
        _ => "a metering proxy holds it, but on hosts without an API key that is best effort",
    }
}

/// For a mission that has a budget, or has cost something that was measured.
pub fn spent(mission: &Mission) -> Option<String> {
    let spending = mission
        .spending
        .filter(|spending| spending.measured.is_some() || spending.assumed.is_some())?;
    let of = mission
        .budget
        .as_ref()
        .and_then(|budget| budget.total)
        .map(|total| format!(" The budget is {total}."));
    Some(format!(
        "Tokens: {}. Cost: {}.{}",
        text::tokens_spent(spending),
        text::spent(spending),
        of.unwrap_or_default()
    ))
}
