//! How one attempt has fared, judged from the evidence and not from the state it claims.

use regatta_proto::{Attempt, AttemptState, CheckResult, Evidence, Failure, Scorecard};

pub enum Form<'a> {
    /// It changed something and passed every check.
    Survivor,
    /// It changed something, and the mission has no checks.
    Unverified,
    FailedCheck(&'a CheckResult),
    /// Its checks could not be run.
    Unscorable(&'a Failure),
    /// It has a candidate, but no scorecard that counts.
    Unscored,
    Unchanged,
    Failed(&'a Failure),
    Unfinished,
}

impl<'a> Form<'a> {
    pub fn of(attempt: &'a Attempt, evidence: &Evidence) -> Self {
        use AttemptState::{Preparing, Stopped, Waiting, Working};
        if let Some(failure) = &attempt.failure {
            return Self::Failed(failure);
        }
        if matches!(attempt.state(), Waiting | Preparing | Working | Stopped) {
            return Self::Unfinished;
        }
        let Some(candidate) = &attempt.candidate else { return Self::Unchanged };
        if evidence.checks.is_empty() {
            return Self::Unverified;
        }
        let bound = |card: &&Scorecard| {
            card.base == evidence.base && card.checks_digest == evidence.checks_digest
        };
        match attempt.scorecard.as_ref().filter(bound) {
            Some(Scorecard { failure: Some(failure), .. }) => Self::Unscorable(failure),
            Some(card)
                if card.tree == candidate.tree && card.checks.len() == evidence.checks.len() =>
            {
                card.first_failed().map_or(Self::Survivor, Self::FailedCheck)
            }
            _ => Self::Unscored,
        }
    }

    /// Lower is better.
    pub fn tier(&self) -> u8 {
        match self {
            Self::Survivor => 0,
            Self::Unverified => 1,
            Self::FailedCheck(_) => 2,
            Self::Unscorable(_) | Self::Unscored => 3,
            Self::Unchanged => 4,
            Self::Failed(_) | Self::Unfinished => 5,
        }
    }

    /// A phrase that follows the attempt's id.
    pub fn describe(&self) -> String {
        match self {
            Self::Survivor => "passed every check".to_owned(),
            Self::Unverified => "was not checked".to_owned(),
            Self::FailedCheck(check) if check.timed_out => {
                format!("timed out in `{}`", check.command)
            }
            Self::FailedCheck(check) => format!("failed `{}`", check.command),
            Self::Unscorable(failure) => format!("could not be checked: {}", failure.message),
            Self::Unscored => "has no valid scorecard".to_owned(),
            Self::Unchanged => "changed nothing".to_owned(),
            Self::Failed(failure) => format!("failed: {}", failure.message),
            Self::Unfinished => "did not finish".to_owned(),
        }
    }
}
