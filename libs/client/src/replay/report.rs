//! What a replay's trials come to. The terminal, the JSON and the console all show this.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use regatta_engine::track_record;
use regatta_proto::{Score, Trial, TrialAttempt, time};
use serde::Serialize;

use super::Skip;
use super::lineups::{self, Lineup};
use crate::client::Client;
use crate::error::Result;
use crate::text;

/// With fewer cases, even an agent that is always right may be right only two times in three.
const ENOUGH_CASES: usize = 10;
const IN_TRAINING: &str = "If this repository is public, its history may be in a model's training, and the rates too high.";

/// How often something was right, with the 95 % interval of that.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Rate {
    /// In how many cases. A case with several attempts counts by the share of them that is right.
    pub right: f64,
    /// Of how many.
    pub cases: u32,
    /// From 0 to 1.
    pub rate: f64,
    /// Its lower and upper bound.
    pub interval: [f64; 2],
}

impl From<Score> for Rate {
    fn from(score: Score) -> Self {
        Self {
            right: score.right.into(),
            cases: score.cases,
            rate: score.rate(),
            interval: score.interval(),
        }
    }
}

/// The rate of a way of picking, or of an assurance.
#[derive(Serialize)]
#[expect(missing_docs, reason = "a name and its rate")]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub rate: Rate,
}

/// One agent's attempts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentRate {
    /// Its label.
    pub name: String,
    /// How often it is right.
    #[serde(flatten)]
    pub rate: Rate,
    /// All that its attempts cost, over the right ones. None if that is unknown, or none was right.
    pub micro_usd_per_right: Option<u64>,
    /// The same in time.
    pub seconds_per_right: Option<f64>,
}

/// One commit's race.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    commit: String,
    mission_id: String,
    task_id: String,
    /// In the order given.
    attempts: Vec<Labelled>,
    winner: String,
    assurance: String,
}

#[derive(Serialize)]
struct Labelled {
    id: String,
    agent: String,
    right: bool,
}

/// How the agents and the pick did on a repository's history.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Its path, its URL or what stands for an upload.
    pub repository: String,
    /// Newest first.
    pub cases: Vec<Case>,
    /// The commits that were passed over, by reason.
    pub skipped: BTreeMap<Skip, usize>,
    /// Usable commits on which some attempt could not run.
    pub unlabelled: usize,
    /// In the order given.
    pub agents: Vec<AgentRate>,
    /// Each way of picking among the same candidates.
    pub picks: Vec<Named>,
    /// How often Regatta's winner is right, by its assurance.
    pub assurances: Vec<Named>,
    /// Cheapest first.
    pub lineups: Vec<Lineup>,
    /// The cheapest that cannot be told from the best.
    pub recommended: Option<Lineup>,
    /// The same as lines for `regatta.toml`.
    pub settings: String,
    /// What the figures do and do not show, a sentence each.
    pub notes: Vec<String>,
}

/// Whether a trial is of exactly this lineup, with a label for every attempt.
pub fn is_of(trial: &Trial, lineup: &[String]) -> bool {
    trial.attempts.iter().map(|attempt| &attempt.agent).eq(lineup)
        && trial.attempts.iter().all(|attempt| attempt.right.is_some())
}

/// For each repository, newest first: the report on every commit that its latest replay's lineup has raced.
pub async fn latest_reports(client: &Client) -> Result<Vec<Report>> {
    let mut trials = client.trials("").await?;
    trials.retain(|trial| !trial.commit.is_empty() && !trial.attempts.is_empty());
    let mut repositories = HashSet::new();
    let report = |latest: &Trial| {
        let lineup = Vec::from_iter(latest.attempts.iter().map(|attempt| attempt.agent.clone()));
        let terms = |trial: &Trial| {
            (trial.repository.clone(), trial.checks_digest.clone(), trial.judges.clone())
        };
        let mut commits = HashSet::new();
        let alike =
            trials.iter().filter(|trial| terms(trial) == terms(latest) && is_of(trial, &lineup));
        Report::of(&Vec::from_iter(alike.filter(|trial| commits.insert(&trial.commit))))
    };
    let reports = trials.iter().filter(|trial| repositories.insert(&trial.repository)).map(report);
    Ok(reports.filter(|report| !report.cases.is_empty()).collect())
}

impl Report {
    /// Of trials that all have the same lineup.
    pub(super) fn of(trials: &[&Trial]) -> Self {
        let Some(first) = trials.first() else { return Self::default() };
        let mut seen = HashSet::new();
        let names =
            first.attempts.iter().map(|attempt| &attempt.agent).filter(|name| seen.insert(*name));
        let agents = Vec::from_iter(names.map(|name| agent_rate(trials, name)));
        let lineups = lineups::all(trials);
        let best = lineups.iter().min_by_key(|lineup| Reverse(lineup.wins()));
        let as_good =
            || lineups.iter().filter(|lineup| best.is_some_and(|best| !lineup.is_worse_than(best)));
        let recommended =
            as_good().next().filter(|_| best.is_some_and(|best| best.wins() > 0)).cloned();
        let alone = as_good()
            .filter(|lineup| lineup.agents.len() == 1)
            .min_by_key(|lineup| Reverse(lineup.wins()));
        let cases = text::count(trials.len(), "case");
        let finding = match alone {
            _ if recommended.is_none() => {
                Some("No lineup gave a right winner, so none is recommended.".to_owned())
            }
            _ if trials.len() < ENOUGH_CASES => Some(format!(
                "With {cases} there are too few to tell agents or lineups apart. Replay more with --last."
            )),
            _ if first.attempts.len() == 1 => None,
            Some(alone) => Some(format!(
                "One agent alone is as good as a race, as far as {cases} can tell: {}.",
                alone.agents[0]
            )),
            None => {
                Some("A race is right more often than any one of these agents alone.".to_owned())
            }
        };
        let assurances = track_record::verdicts(trials.iter().copied()).into_iter();
        Self {
            repository: first.repository.clone(),
            cases: trials.iter().map(|trial| case(trial)).collect(),
            picks: picks(trials, &agents),
            agents,
            assurances: assurances
                .map(|(name, score)| Named { name, rate: score.into() })
                .collect(),
            settings: recommended.as_ref().map(Lineup::settings).unwrap_or_default(),
            recommended,
            notes: finding.into_iter().chain([IN_TRAINING.to_owned()]).collect(),
            lineups,
            ..Self::default()
        }
    }
}

fn case(trial: &Trial) -> Case {
    let labelled = |attempt: &TrialAttempt| Labelled {
        id: attempt.id.clone(),
        agent: attempt.agent.clone(),
        right: attempt.right(),
    };
    Case {
        commit: trial.commit.clone(),
        mission_id: trial.mission_id.clone(),
        task_id: trial.task_id.clone(),
        attempts: trial.attempts.iter().map(labelled).collect(),
        winner: trial.winner.clone(),
        assurance: trial.assurance.clone(),
    }
}

/// Attempts at the same case go right and wrong together, so each case counts once, by the share of
/// them that is right.
fn mean_rate(shares: impl ExactSizeIterator<Item = Score>) -> Rate {
    let cases = shares.len() as u32;
    let right: f64 = shares.map(Score::rate).sum();
    let [low, _] = Score { right: right.floor() as u32, cases }.interval();
    let [_, high] = Score { right: right.ceil() as u32, cases }.interval();
    Rate {
        right: (10.0 * right).round() / 10.0,
        cases,
        rate: right / f64::from(cases.max(1)),
        interval: [low, high],
    }
}

fn agent_rate(trials: &[&Trial], name: &str) -> AgentRate {
    let own = |trial: &&'_ Trial| {
        Vec::from_iter(trial.attempts.iter().filter(|attempt| attempt.agent == name).cloned())
    };
    let attempts = Vec::from_iter(trials.iter().flat_map(own));
    let right = attempts.iter().filter(|attempt| attempt.right()).count() as u32;
    let work = || attempts.iter().map(|attempt| attempt.work.clone().unwrap_or_default());
    let cost: Option<u64> = work().map(|work| work.micro_usd).sum();
    let time: std::time::Duration = work().map(|work| time::to_std(work.duration)).sum();
    AgentRate {
        name: name.to_owned(),
        rate: mean_rate(
            trials.iter().map(|trial| own(trial).iter().map(TrialAttempt::right).collect()),
        ),
        micro_usd_per_right: cost.and_then(|cost| cost.checked_div(right.into())),
        seconds_per_right: time.checked_div(right).map(|time| time.as_secs_f64()),
    }
}

fn picks(trials: &[&Trial], agents: &[AgentRate]) -> Vec<Named> {
    // Among the survivors with the highest `key`, one at random.
    let by = |key: &dyn Fn(&TrialAttempt) -> i128| {
        mean_rate(trials.iter().map(|trial| {
            let survivors = trial.attempts.iter().filter(|attempt| attempt.survivor);
            let best = survivors.clone().map(key).max();
            survivors
                .filter(|attempt| Some(key(attempt)) == best)
                .map(TrialAttempt::right)
                .collect()
        }))
    };
    let of_all = |is_right: &dyn Fn(&Trial) -> bool| {
        Rate::from(Score::from_iter(trials.iter().map(|trial| is_right(trial))))
    };
    let is_judged = trials
        .iter()
        .flat_map(|trial| &trial.attempts)
        .any(|attempt| attempt.judge_score.is_some());
    let picks = [
        (
            "random",
            Some(mean_rate(
                trials.iter().map(|trial| trial.attempts.iter().map(TrialAttempt::right).collect()),
            )),
        ),
        ("random survivor", Some(by(&|_| 0))),
        ("smallest survivor", Some(by(&|attempt| -i128::from(attempt.maintainers_cost)))),
        ("most agreement", Some(by(&|attempt| attempt.agreement().into()))),
        ("judge alone", is_judged.then(|| by(&|attempt| attempt.judge_score().into()))),
        (
            "best single agent",
            agents.iter().map(|agent| agent.rate).max_by(|a, b| a.rate.total_cmp(&b.rate)),
        ),
        (
            "Regatta",
            Some(of_all(&|trial| {
                trial.attempts.iter().any(|attempt| attempt.id == trial.winner && attempt.right())
            })),
        ),
        ("perfect", Some(of_all(&|trial| trial.attempts.iter().any(TrialAttempt::right)))),
    ];
    picks
        .into_iter()
        .filter_map(|(name, rate)| Some(Named { name: name.to_owned(), rate: rate? }))
        .collect()
}

#[cfg(test)]
mod tests {
    use regatta_proto::PaidWork;

    use super::*;

    /// `cheap` costs 1 and `dear` 10. Each is right where its function says, and survives only then.
    fn report(cases: usize, cheap: fn(usize) -> bool, dear: fn(usize) -> bool) -> Report {
        let trial = |case: usize| {
            let attempt = |(agent, right, micro_usd): (&str, bool, u64)| TrialAttempt {
                id: agent.into(),
                agent: agent.into(),
                right: Some(right),
                survivor: right,
                assurance: "tested".into(),
                work: Some(PaidWork { micro_usd: Some(micro_usd), ..PaidWork::default() }),
                ..TrialAttempt::default()
            };
            let attempts =
                [("dear", dear(case), 10_000), ("cheap", cheap(case), 1000)].map(attempt).to_vec();
            let winner =
                attempts.iter().find(|attempt| attempt.survivor).map(|winner| winner.id.clone());
            Trial {
                commit: case.to_string(),
                winner: winner.unwrap_or_default(),
                attempts,
                ..Trial::default()
            }
        };
        let trials = Vec::from_iter((0..cases).map(trial));
        Report::of(&Vec::from_iter(&trials))
    }

    #[test]
    fn it_recommends_the_cheapest_lineup_that_is_not_shown_to_be_worse() {
        let (half, other_half, always) = (|case| case % 2 == 0, |case| case % 2 == 1, |_| true);
        for (report, settings, finding) in [
            (
                report(20, always, always),
                "agents = [\"cheap\"]\nattempts = 1",
                "One agent alone is as good",
            ),
            (
                report(20, half, other_half),
                "agents = [\"cheap\", \"dear\"]\nattempts = 1\nescalate = 1",
                "A race is right",
            ),
            (report(20, |_| false, always), "agents = [\"dear\"]\nattempts = 1", "can tell: dear"),
            (report(4, half, always), "agents = [\"cheap\"]\nattempts = 1", "too few to tell"),
            (report(20, |_| false, |_| false), "", "none is recommended"),
        ] {
            assert_eq!(report.settings, settings);
            assert!(report.notes[0].contains(finding), "{:?}", report.notes);
        }
    }

    #[test]
    fn each_agent_and_each_pick_has_its_rate() {
        let report = report(20, |case| case < 5, |case| case % 2 == 1);
        let agents =
            report.agents.iter().map(|agent| (agent.rate.right, agent.micro_usd_per_right));
        assert_eq!(Vec::from_iter(agents), [(10.0, Some(20_000)), (5.0, Some(4000))]);
        let rate = |name| report.picks.iter().find(|pick| pick.name == name).unwrap().rate.rate;
        assert_eq!(
            ["random", "best single agent", "Regatta", "perfect"].map(rate),
            [0.375, 0.5, 0.65, 0.65]
        );
    }
}
