//! What a repository's trials say of its agents, and of Regatta's verdicts.

use std::collections::{BTreeMap, HashSet};

use regatta_proto::{Score, TrackRecord, Trial, TrialAttempt};

/// Each agent starts with this many cases in which it did just as well as the others. Rivals differ by a few
/// cases in a hundred, and chance hides that for about so long.
const EQUAL_CASES: f64 = 50.0;
/// An agent's own rate starts with this many cases, half of them right.
const PRIOR_CASES: f64 = 10.0;
/// Escalation keeps the order that was given until each agent has this many labels.
const CASES_TO_ORDER: usize = 10;

/// One attempt's label, and how far that is above the others' on the same task.
struct Outcome<'a> {
    attempt: &'a TrialAttempt,
    lead: f64,
}

/// The record of the agents with the labels in `lineup`. `trials` are newest first.
pub fn of(trials: &[Trial], lineup: &[String]) -> TrackRecord {
    let outcomes = outcomes(trials);
    let lead = |own: &[Outcome]| {
        own.iter().map(|outcome| outcome.lead).sum::<f64>() / (own.len() as f64 + EQUAL_CASES)
    };
    let known =
        lineup.iter().filter_map(|agent| Some((agent.clone(), outcomes.get(agent.as_str())?)));
    TrackRecord {
        leads: known.map(|(agent, own)| (agent, (1000.0 * lead(own)).round() as i32)).collect(),
        order: order(&outcomes, lineup).unwrap_or_default(),
        verdicts: verdicts(trials),
    }
}

/// By assurance: how often the winner was right. A commit that was replayed twice counts once.
pub fn verdicts<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> BTreeMap<String, Score> {
    let (mut seen, mut by_assurance) = (HashSet::new(), BTreeMap::<String, Vec<bool>>::new());
    for trial in trials {
        let winner = trial.attempts.iter().find(|attempt| attempt.id == trial.winner);
        if let Some(right) =
            winner.and_then(|winner| winner.right).filter(|_| seen.insert(task_of(trial)))
        {
            by_assurance.entry(trial.assurance.clone()).or_default().push(right);
        }
    }
    by_assurance
        .into_iter()
        .map(|(assurance, rights)| (assurance, rights.into_iter().collect()))
        .collect()
}

fn task_of(trial: &Trial) -> [&str; 2] {
    if trial.commit.is_empty() { [&trial.mission_id, &trial.task_id] } else { [&trial.commit, ""] }
}

/// By agent. Work that a later replay has kept is in several trials, and counts once.
fn outcomes(trials: &[Trial]) -> BTreeMap<&str, Vec<Outcome<'_>>> {
    let mut tasks = BTreeMap::<_, Vec<&TrialAttempt>>::new();
    for trial in trials {
        let known = tasks.entry(task_of(trial)).or_default();
        let newer = HashSet::<&str>::from_iter(known.iter().map(|attempt| attempt.agent.as_str()));
        let labelled = trial.attempts.iter().filter(|attempt| attempt.right.is_some());
        known.extend(labelled.filter(|attempt| !newer.contains(attempt.agent.as_str())));
    }
    let overall = shrunk_rate(tasks.values().flatten().copied());
    let mut outcomes = BTreeMap::<_, Vec<_>>::new();
    for attempts in tasks.values() {
        // Tasks differ far more than agents do, so an attempt is measured against its rivals.
        let usual = match attempts.len() {
            1 => overall,
            _ => Score::from_iter(attempts.iter().map(|attempt| attempt.right())).rate(),
        };
        for attempt in attempts {
            let lead = f64::from(attempt.right()) - usual;
            outcomes.entry(attempt.agent.as_str()).or_default().push(Outcome { attempt, lead });
        }
    }
    outcomes
}

fn shrunk_rate<'a>(attempts: impl Iterator<Item = &'a TrialAttempt>) -> f64 {
    let score = Score::from_iter(attempts.map(TrialAttempt::right));
    (f64::from(score.right) + PRIOR_CASES / 2.0) / (f64::from(score.cases) + PRIOR_CASES)
}

/// The most right patches for a dollar first, or where some costs are unknown for an attempt.
fn order(outcomes: &BTreeMap<&str, Vec<Outcome>>, lineup: &[String]) -> Option<Vec<String>> {
    let mut agents = Vec::new();
    for agent in lineup {
        let own = outcomes.get(agent.as_str()).filter(|own| own.len() >= CASES_TO_ORDER)?;
        let costs = Vec::from_iter(
            own.iter().filter_map(|outcome| outcome.attempt.work.as_ref()?.micro_usd),
        );
        let cost = (!costs.is_empty())
            .then(|| costs.iter().sum::<u64>().max(1) as f64 / costs.len() as f64);
        agents.push((agent, shrunk_rate(own.iter().map(|outcome| outcome.attempt)), cost));
    }
    let is_priced = agents.iter().all(|(.., cost)| cost.is_some());
    let worth =
        |(_, rate, cost): &(_, f64, Option<f64>)| rate / cost.filter(|_| is_priced).unwrap_or(1.0);
    agents.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    Some(agents.into_iter().map(|(agent, ..)| agent.clone()).collect())
}

#[cfg(test)]
mod tests {
    use regatta_proto::PaidWork;

    use super::*;

    /// Each attempt is its agent, its label and its cost. The first is the winner.
    fn trial(commit: usize, attempts: &[(&str, bool, Option<u64>)]) -> Trial {
        let attempt = |&(agent, right, micro_usd): &(&str, bool, Option<u64>)| TrialAttempt {
            id: agent.into(),
            agent: agent.into(),
            right: Some(right),
            work: Some(PaidWork { micro_usd, ..PaidWork::default() }),
            ..TrialAttempt::default()
        };
        Trial {
            commit: commit.to_string(),
            winner: attempts[0].0.into(),
            assurance: "tested".into(),
            attempts: attempts.iter().map(attempt).collect(),
            ..Trial::default()
        }
    }

    fn record(cases: usize, costs: [Option<u64>; 2]) -> TrackRecord {
        let one = |commit| {
            trial(commit, &[("strong", true, costs[0]), ("weak", commit % 2 == 0, costs[1])])
        };
        // Every commit was replayed twice.
        let trials = Vec::from_iter((0..cases).chain(0..cases).map(one));
        of(&trials, &["weak".to_owned(), "strong".to_owned()])
    }

    #[test]
    fn a_lead_grows_with_the_cases_and_a_commit_counts_once() {
        let (few, many) = (record(2, [None; 2]), record(90, [None; 2]));
        assert_eq!(
            [few.leads["strong"], many.leads["strong"], many.leads["weak"]],
            [10, 161, -161]
        );
        assert_eq!(many.verdicts["tested"], Score { right: 90, cases: 90 });
    }

    #[test]
    fn escalation_starts_with_the_best_for_the_money_once_enough_is_known() {
        assert!(record(9, [None; 2]).order.is_empty());
        assert_eq!(record(10, [None, Some(1)]).order, ["strong", "weak"]);
        assert_eq!(record(10, [Some(10), Some(1)]).order, ["weak", "strong"]);
    }

    #[test]
    fn whatever_the_true_error_what_lands_under_a_limit_stays_within_it() {
        const LIMIT: f64 = 0.1;
        let (mut random, mut landed, mut too_risky) =
            (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
        for _ in 0..2000 {
            let error = random.f64() * 0.3;
            let cases = 0..random.usize(..200);
            let trials = Vec::from_iter(
                cases.map(|commit| trial(commit, &[("a", random.f64() >= error, None)])),
            );
            let lands = verdicts(&trials).get("tested").is_some_and(|score| score.risk() < LIMIT);
            landed.extend(lands.then(|| random.f64() >= error));
            too_risky.extend((error >= LIMIT).then_some(lands));
        }
        let (landed, too_risky) = (Score::from_iter(landed), Score::from_iter(too_risky));
        assert!(landed.cases > 200 && landed.risk() < LIMIT, "{landed:?}");
        assert!(too_risky.rate() < 0.05, "{too_risky:?}");
    }
}
