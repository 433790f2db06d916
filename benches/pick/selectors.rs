//! Each way of choosing, as its chance of being right in a case.

use std::collections::BTreeSet;

use regatta_proto::{CheckResult, Evidence, Fingerprint, Ranking, Topic};
use regatta_scoring::Fitted;

use super::cases::Case;

pub fn regatta(case: &Case, evidence: &Evidence) -> f64 {
    with_weights(case, evidence, Fitted::default())
}

/// The first in the standings. Where none survives, that is the one that a person would be shown first.
pub fn with_weights(case: &Case, evidence: &Evidence, fitted: Fitted) -> f64 {
    let first = regatta_scoring::rank_with(evidence, fitted)
        .standings
        .into_iter()
        .next()
        .unwrap_or_default();
    case.share_right(|at| evidence.attempts[at].id == first.attempt_id)
}

pub fn formula(case: &Case, evidence: &Evidence) -> f64 {
    let mut evidence = evidence.clone();
    evidence.policy.get_or_insert_default().set_ranking(Ranking::Cost);
    let standings = regatta_scoring::rank(&evidence).standings;
    let tied = standings.iter().take_while(|standing| {
        (standing.cost, &standing.reason) == (standings[0].cost, &standings[0].reason)
    });
    let tied: Vec<&String> = tied.map(|standing| &standing.attempt_id).collect();
    case.share_right(|at| tied.contains(&&evidence.attempts[at].id))
}

pub fn smallest(case: &Case) -> f64 {
    let is_change = |line: &&str| {
        line.starts_with(['+', '-']) && !line.starts_with("+++ ") && !line.starts_with("--- ")
    };
    let sizes: Vec<usize> = case
        .candidates
        .iter()
        .map(|candidate| candidate.patch.lines().filter(is_change).count())
        .collect();
    case.share_right(|at| sizes.iter().all(|size| sizes[at] <= *size))
}

/// One agent's patch, or a random one where it has none.
pub fn from_source(case: &Case, source: &str) -> f64 {
    let is_there = case.candidates.iter().any(|candidate| candidate.source == source);
    case.share_right(|at| !is_there || case.candidates[at].source == source)
}

/// The agent that is best in hindsight, which no user could have known.
pub fn best_source(cases: &[Case]) -> String {
    let sources: BTreeSet<&String> =
        cases.iter().flat_map(|case| &case.candidates).map(|candidate| &candidate.source).collect();
    let total = |source: &str| cases.iter().map(|case| from_source(case, source)).sum::<f64>();
    sources.into_iter().max_by(|a, b| total(a).total_cmp(&total(b))).cloned().unwrap_or_default()
}

/// A kind of evidence that can be taken away, to see what it adds.
#[derive(Clone, Copy)]
pub enum Signal {
    Checks,
    Exams,
    Task,
    Tampering,
    Impact,
    Judge,
    Agreement,
    Quality,
    Cost,
}

impl Signal {
    pub const ALL: [Self; 9] = {
        use Signal::*;
        [Checks, Exams, Task, Tampering, Impact, Judge, Agreement, Quality, Cost]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Checks => "the checks, and so the exams",
            Self::Exams => "proof and cross-examination",
            Self::Task => "the task's wording",
            Self::Tampering => "changed and removed tests",
            Self::Impact => "impact",
            Self::Judge => "the judge",
            Self::Agreement => "agreement",
            Self::Quality => "diff quality",
            Self::Cost => "the maintainer's cost",
        }
    }

    pub fn applies(self, code_runs: bool, has_judge: bool) -> bool {
        match self {
            Self::Checks | Self::Exams | Self::Impact => code_runs,
            Self::Judge => has_judge,
            _ => true,
        }
    }

    pub fn removed_from(self, evidence: &Evidence) -> Evidence {
        let mut evidence = evidence.clone();
        match self {
            Self::Checks | Self::Exams => {
                evidence.exams.retain(|result| result.exam.iter().all(|exam| exam.donor.is_empty()))
            }
            Self::Judge => evidence.ballots.clear(),
            Self::Cost => {
                evidence.policy.get_or_insert_default().weights = Some(Default::default())
            }
            _ => {}
        }
        if let Self::Checks = self {
            let cards = evidence
                .attempts
                .iter_mut()
                .flat_map(|attempt| &mut attempt.scorecard)
                .chain(&mut evidence.base_scorecard);
            cards.flat_map(|card| &mut card.checks).for_each(|check| *check = passed());
        }
        for (at, inspection) in
            evidence.attempts.iter_mut().flat_map(|attempt| &mut attempt.inspection).enumerate()
        {
            let own = vec![at as u32];
            match (self, &mut inspection.fingerprint) {
                (Self::Tampering, _) => inspection.findings.retain(|finding| {
                    !matches!(finding.topic(), Topic::Tampering | Topic::ChangedTest)
                }),
                (Self::Task, _) => {
                    inspection.task_terms = 0;
                    inspection.findings.retain(|finding| finding.topic() != Topic::Task)
                }
                (Self::Impact, _) => {
                    inspection.findings.retain(|finding| finding.topic() != Topic::Impact)
                }
                (Self::Quality, _) => {
                    inspection.findings.retain(|finding| finding.topic() != Topic::Quality)
                }
                (Self::Agreement, Some(it)) if !it.content.is_empty() => {
                    *it = Fingerprint {
                        digest: at as u64,
                        content: own.clone(),
                        places: own,
                        prose: 0,
                    }
                }
                _ => {}
            }
        }
        evidence
    }
}

pub fn passed() -> CheckResult {
    CheckResult { passed: true, exit_code: Some(0), ..CheckResult::default() }
}
