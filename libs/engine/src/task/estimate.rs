//! What a race is likely to cost, going by earlier ones.

use regatta_proto::{
    Agent, Assurance, AttemptSpec, Charge, Estimate, JobRecord, Judge, MissionSpec,
};

use super::TaskFacts;
use super::escalation::start_order;

/// For a race on the terms of `spec`. None unless each of its agents has finished a priced run in
/// one of the `earlier` races.
pub fn estimate(spec: &MissionSpec, earlier: &[TaskFacts]) -> Option<Estimate> {
    let decided =
        Vec::from_iter(earlier.iter().copied().filter(|race| race.state.verdict.is_some()));
    let at_a_time = spec.policy().escalate as usize;
    // The chance that the attempt at a position starts at all.
    let chance = |position: usize| match position.checked_div(at_a_time) {
        None | Some(0) => Some(1.0),
        Some(escalations) => mean(
            decided.iter().map(|race| f64::from(!race.had_winner_among(escalations * at_a_time))),
        ),
    };
    let reading = match spec.policy().judge {
        Some(_) => mean(decided.iter().filter_map(|race| race.first_cost(Judge::PURSE))),
        None => None,
    };
    let mut likely = 0.0;
    for (position, attempt) in start_order(spec).into_iter().enumerate() {
        let run = match attempt.agent() {
            Some(agent) => mean(decided.iter().flat_map(|race| race.costs_of(agent)))?,
            None => 0.0,
        };
        likely += chance(position)? * run;
    }
    let worst_case = spec.budget.as_ref().and_then(|budget| budget.worst_case?.micro_usd);
    let micro_usd = ((likely + reading.unwrap_or(0.0)) as u64).min(worst_case.unwrap_or(u64::MAX));
    let has_a_say =
        |race: &&TaskFacts| spec.agents().any(|agent| race.costs_of(agent).next().is_some());
    let races = decided.iter().filter(has_a_say).count() as u32;
    (races > 0).then_some(Estimate { micro_usd, races })
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

impl TaskFacts<'_> {
    /// What each of an agent's attempts cost, of those that finished their work.
    fn costs_of(self, agent: &Agent) -> impl Iterator<Item = f64> {
        let is_its_own = move |attempt: &&AttemptSpec| {
            attempt.agent().is_some_and(|other| other.label() == agent.label())
                && self.finished_work(&attempt.id).is_some()
        };
        let own = self.task().attempts.iter().filter(is_its_own);
        own.filter_map(move |attempt| self.first_cost(&attempt.id))
    }

    /// The millionths of a dollar that a purse paid in the first round, if all of that is known.
    fn first_cost(self, purse: &str) -> Option<f64> {
        let end = self.feedback().next().map_or(usize::MAX, |round| round.first_job as usize);
        let is_paid_from_it = |job: &&JobRecord| self.purse(&job.attempt_id) == purse;
        let jobs = self.state.jobs.iter().take(end).filter(is_paid_from_it);
        let cost = |charge: &Charge| charge.amount().micro_usd.filter(|_| !charge.unknown);
        let sum: u64 = jobs.flat_map(|job| &job.charges).map(cost).sum::<Option<u64>>()?;
        (sum > 0).then_some(sum as f64)
    }

    /// Whether one of its first `count` attempts was tested or judged.
    fn had_winner_among(self, count: usize) -> bool {
        let standing = |attempt: &AttemptSpec| self.state.verdict.as_ref()?.standing(&attempt.id);
        let mut standings = start_order(self.spec).into_iter().take(count).filter_map(standing);
        standings.any(|standing| Assurance::named(&standing.assurance).vouches())
    }
}
