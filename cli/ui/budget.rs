//! A mission's money in words: what holds each agent to it, and how much of it is spent.

use std::collections::BTreeSet;

use regatta_agents::can_be_capped;
use regatta_proto::{
    Agent, AttemptState, Budget, Estimate, Host, Mission, MissionSpec, Purpose, dollars,
};

use super::sheet::LABEL_WIDTH;
use super::text;

/// A line for the mission, and one for each agent.
pub fn limits(spec: &MissionSpec, hosts: &[Host]) -> Vec<String> {
    let heading = match &spec.budget {
        _ if spec.agents().next().is_none() => return Vec::new(),
        Some(budget) => shares(budget),
        None if spec.agents().all(can_be_capped) => {
            return vec![
                "none: only the clock bounds what the agents spend; --budget caps it".to_owned(),
            ];
        }
        None => "none: only the clock bounds what the agents spend".to_owned(),
    };
    let agents: BTreeSet<String> = spec
        .agents()
        .map(|agent| match &spec.budget {
            Some(_) => format!(
                "{}: {}",
                text::clipped(&agent.label(), LABEL_WIDTH),
                enforcement(agent, hosts)
            ),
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
    let total = budget.total.unwrap_or_default();
    match budget.attempt {
        Some(attempt) => format!("at most {total}; each agent is stopped at {attempt}"),
        None => {
            // To the cent.
            let share = budget.share.unwrap_or_default();
            let parts = [
                share.micro_usd.map(dollars),
                share.tokens.map(|count| format!("{} tokens", text::thousands(count))),
            ];
            let share = Vec::from_iter(parts.into_iter().flatten()).join(" and ");
            format!("at most {total}; each attempt has {share}, and may use what others leave")
        }
    }
}

/// What a race is likely to cost, beside the most that it can.
pub fn price(spec: &MissionSpec, estimate: Option<Estimate>) -> Option<String> {
    let worst_case = spec.budget.as_ref().and_then(|budget| budget.worst_case);
    let worst_case =
        worst_case.map_or("no upper limit".to_owned(), |most| format!("at most {most}"));
    let likely = match estimate {
        Some(Estimate { micro_usd, races }) => {
            format!(
                "likely {}, going by {} here",
                dollars(micro_usd),
                text::count(races as usize, "earlier race")
            )
        }
        None => "no earlier race of these agents here to go by".to_owned(),
    };
    (spec.graph.is_none() && !spec.price_version.is_empty())
        .then(|| format!("{likely}; {worst_case}"))
}

/// What a mission has spent, and what escalating has saved.
pub fn outcome(mission: &Mission) -> Vec<String> {
    spent(mission).into_iter().chain(saved(mission)).collect()
}

/// The attempts that escalating made needless, at the mean cost of those that ran.
fn saved(mission: &Mission) -> Option<String> {
    let decided = mission.tasks.iter().filter(|task| !task.winner.is_empty());
    let attempts = decided.flat_map(|task| &task.attempts);
    let skipped =
        attempts.clone().filter(|attempt| attempt.state() == AttemptState::Skipped).count();
    let entered = attempts.filter(|attempt| attempt.purpose() == Purpose::Unspecified);
    let costs = Vec::from_iter(entered.filter_map(|attempt| attempt.spending?.measured?.micro_usd));
    let mean = costs.iter().sum::<u64>().checked_div(costs.len() as u64);
    let worth = mean.map(|mean| {
        format!(": about {}, at the cost of those that ran", dollars(mean * skipped as u64))
    });
    (skipped > 0).then(|| {
        format!(
            "Escalating saved {}{}.",
            text::count(skipped, "attempt"),
            worth.unwrap_or_default()
        )
    })
}

fn enforcement(agent: &Agent, hosts: &[Host]) -> &'static str {
    let hosts = hosts.iter().filter(|host| host.agents.contains(&agent.name));
    let (proxied, direct): (Vec<_>, Vec<_>) =
        hosts.partition(|host| host.proxied.contains(&agent.name));
    match (proxied.len(), direct.len()) {
        (0, _) => {
            "best effort, since it has no API key for a proxy to hold; it is stopped by its own count"
        }
        (_, 0) => "a metering proxy refuses the call that could break the budget",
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
        "Tokens: {}. Cost: {}{}.{}",
        text::tokens_spent(spending),
        text::spent(spending),
        if spending.self_reported { ", by the agents' own count" } else { "" },
        of.unwrap_or_default()
    ))
}
