//! How smaller lineups would have done, worked out from the stored attempts of a larger one.

use regatta_proto::{Assurance, Score, Trial, TrialAttempt};
use serde::Serialize;

use super::Rate;

/// Besides the whole lineup, only those of up to so many attempts are tried.
const MAX_TRIED: u32 = 4;

/// Some attempts, and how they are started.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineup {
    /// In order.
    pub agents: Vec<String>,
    /// Whether each starts only if those before it gave no tested or judged winner.
    pub escalates: bool,
    /// How often its winner is right.
    #[serde(flatten)]
    pub rate: Rate,
    /// For each case, on average.
    pub attempts: f64,
    /// The same, with the judge's part. None if some cost is unknown.
    pub micro_usd: Option<u64>,
    /// Whether it was right in each case.
    #[serde(skip)]
    outcomes: Vec<bool>,
}

impl Lineup {
    /// Of the attempts at these `positions`. Among those that start, the best in the stored standings wins.
    fn of(trials: &[&Trial], positions: &[usize], escalates: bool) -> Self {
        let (mut outcomes, mut attempts, mut micro_usd) = (Vec::new(), 0, Some(0));
        for trial in trials {
            let mut started =
                Vec::from_iter(positions.iter().map(|position| &trial.attempts[*position]));
            let suffices = |attempt: &&TrialAttempt| {
                attempt.survivor && Assurance::named(&attempt.assurance).vouches()
            };
            if let Some(last) = started.iter().position(suffices).filter(|_| escalates) {
                started.truncate(last + 1);
            }
            let winner = started
                .iter()
                .filter(|attempt| attempt.survivor)
                .min_by_key(|attempt| attempt.place);
            outcomes.push(winner.is_some_and(|winner| winner.right()));
            attempts += started.len();
            let judging =
                trial.judge_micro_usd * started.len() as u64 / trial.attempts.len() as u64;
            let costs = started.iter().map(|attempt| attempt.work.as_ref()?.micro_usd);
            micro_usd = costs.chain([micro_usd, Some(judging)]).sum();
        }
        Self {
            agents: positions
                .iter()
                .map(|position| trials[0].attempts[*position].agent.clone())
                .collect(),
            escalates,
            rate: Score::from_iter(outcomes.iter().copied()).into(),
            attempts: attempts as f64 / trials.len() as f64,
            micro_usd: micro_usd.map(|sum| sum / trials.len() as u64),
            outcomes,
        }
    }

    /// In how many cases its winner is right.
    pub fn wins(&self) -> usize {
        self.outcomes.iter().filter(|is_right| **is_right).count()
    }

    /// Whether the cases in which the two differ show it to be worse than `other`, with 95 % confidence.
    pub fn is_worse_than(&self, other: &Self) -> bool {
        let pairs = self.outcomes.iter().zip(&other.outcomes);
        Score::from_iter(pairs.filter(|(own, others)| own != others).map(|(own, _)| *own))
            .is_below_half()
    }

    /// As lines for `regatta.toml`.
    pub fn settings(&self) -> String {
        let escalate = if self.escalates { "\nescalate = 1" } else { "" };
        format!("agents = {}\nattempts = 1{escalate}", toml::Value::from(self.agents.clone()))
    }
}

/// Each lineup that the `trials` can speak for, cheapest first: in dollars, or if some are unknown in attempts.
pub fn all(trials: &[&Trial]) -> Vec<Lineup> {
    let Some(first) = trials.first() else { return Vec::new() };
    let alone = Vec::from_iter(
        (0..first.attempts.len()).map(|position| Lineup::of(trials, &[position], false)),
    );
    let is_priced = alone.iter().all(|lineup| lineup.micro_usd.is_some());
    let cost = |lineup: &Lineup| {
        lineup.micro_usd.filter(|_| is_priced).map_or(lineup.attempts, |cost| cost.max(1) as f64)
    };
    let worth = |position: &usize| alone[*position].rate.rate / cost(&alone[*position]);
    let (whole, mut lineups) = ((1u32 << alone.len()) - 1, Vec::new());
    for set in (1..=whole).filter(|set| set.count_ones() <= MAX_TRIED || *set == whole) {
        let has = |position: &usize| set >> position & 1 == 1;
        let mut positions = Vec::from_iter((0..alone.len()).filter(has));
        // An agent's attempts are alike, so the luckiest of them must not stand for it.
        let skips_a_twin = |position: &usize| {
            (0..*position)
                .any(|earlier| !has(&earlier) && alone[earlier].agents == alone[*position].agents)
        };
        if !positions.iter().any(skips_a_twin) {
            lineups.push(Lineup::of(trials, &positions, false));
            positions.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
            lineups.extend((positions.len() > 1).then(|| Lineup::of(trials, &positions, true)));
        }
    }
    lineups.sort_by(|a, b| {
        let by_rate = b.wins().cmp(&a.wins()).then(a.agents.len().cmp(&b.agents.len()));
        cost(a).total_cmp(&cost(b)).then(by_rate)
    });
    lineups
}
