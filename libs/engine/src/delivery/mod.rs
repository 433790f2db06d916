//! The one rule by which a tree may leave, whether for a checkout, a push or a pull request.
//!
//! A tree is cleared if the checks ran on that very tree and passed. A failing check passes only by
//! comparison with the commit that the tree goes on top of, and never with an older one.

mod checks;
pub mod forge;
pub mod gate;
pub mod limits;
#[cfg(test)]
mod simulation;
pub mod tend;

use regatta_proto::{
    Attempt, Candidate, CheckResult, Failure, FailureKind, JobResult, Landing, LandingState,
    Mission, MissionState, Scorecard, Task, Upload,
};

use crate::Refusal;

/// How many times in a row the target may move under a cleared tree.
const MAX_OVERTAKEN: u32 = 5;

/// A caller's request to have a result cleared for a target.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The branch.
    pub target: String,
    /// The commit that it is at.
    pub onto: String,
    /// For an uploaded source: one that holds `onto`.
    pub upload: Option<Upload>,
    /// What else is asked for.
    pub options: Options,
    /// The caller's name.
    pub by: String,
}

/// What a landing does besides putting the result on the target. A race stores this.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Options {
    /// Each commit has to pass the user's commit hooks.
    #[prost(bool, tag = "1")]
    pub run_hooks: bool,
    /// The message, in place of the winner's own.
    #[prost(string, tag = "2")]
    pub message: String,
    /// The winner's agent resolves any conflict with the target.
    #[prost(bool, tag = "3")]
    pub repair: bool,
    /// The commit is for a pull request, and the target stays where it is.
    #[prost(bool, tag = "4")]
    pub for_pull_request: bool,
}

/// A result that may leave. Whatever commits or pushes for a user takes one of these.
#[derive(Clone, Copy)]
pub struct Cleared<'a>(&'a Candidate);

impl<'a> Cleared<'a> {
    /// The result of a landing that waits to be carried out.
    pub fn for_landing(landing: &'a Landing) -> Option<Self> {
        landing.candidate.as_ref().filter(|_| landing.state() == LandingState::Cleared).map(Self)
    }

    /// A mission's result on top of its own base, on the conditions on which it could land.
    /// The mission must have all of its tasks.
    pub fn for_mission(mission: &'a Mission) -> Result<Self, Refusal> {
        let result = mission.result().ok_or(Refusal::NoWinner)?;
        if let Some(landing) = mission.landing.as_ref().filter(|landing| landing.for_pull_request) {
            return Self::for_landing(landing).ok_or(Refusal::NotCleared);
        } else if let Some(winner) = mission.winner() {
            return Self::for_winner(mission, winner);
        }
        let is_checked = gate::final_commit(mission).1.is_some_and(|card| card.tree == result.tree);
        let lacking = match gate::of_the_work(mission, &[]).into_iter().next() {
            Some(blocker) => blocker.message,
            None if mission.state() == MissionState::Running => "it is still running".to_owned(),
            None if !is_checked => "its last change has not been gathered".to_owned(),
            None => return Ok(Self(result)),
        };
        Err(Refusal::NotNow(format!("the mission is not complete, so it cannot land: {lacking}")))
    }

    /// The change that one of a fan-out's tasks has made in its item's own repository.
    pub fn for_task(mission: &Mission, task: &'a Task) -> Result<Self, Refusal> {
        Self::for_winner(mission, task.winning_attempt().ok_or(Refusal::NoWinner)?)
    }

    fn for_winner(mission: &Mission, winner: &'a Attempt) -> Result<Self, Refusal> {
        let candidate = winner.candidate.as_ref().ok_or(Refusal::NoWinner)?;
        let checks = mission.spec.as_ref().map_or(&[][..], |spec| &spec.checks);
        match has_passed(checks, candidate, winner.scorecard.as_ref()) {
            true => Ok(Self(candidate)),
            false => Err(Refusal::FailedChecks(winner.id.clone())),
        }
    }

    /// The change.
    pub fn candidate(self) -> &'a Candidate {
        self.0
    }
}

/// Without checks there is a winner only if a person picked one, and that is the clearance.
pub(crate) fn has_passed(
    checks: &[String],
    candidate: &Candidate,
    card: Option<&Scorecard>,
) -> bool {
    let clears =
        |card: &Scorecard| !card.checks.is_empty() && objection(&candidate.tree, card).is_none();
    checks.is_empty() || card.is_some_and(clears)
}

/// Why a scorecard does not clear a tree, if it does not.
pub(crate) fn objection(tree: &str, card: &Scorecard) -> Option<Failure> {
    let failed = |check: &CheckResult| {
        let first_test = check.tests.iter().flat_map(|tests| &tests.failures).next();
        let named = first_test.unwrap_or(&check.last_line);
        let how = if check.timed_out { "times out" } else { "fails" };
        let words = if named.is_empty() { String::new() } else { format!(": {named}") };
        Failure::new(FailureKind::Check, format!("`{}` {how}{words}", check.command))
    };
    let stale = || Failure::new(FailureKind::Host, "the checks ran on another tree");
    let failure = card.failure.clone().or_else(|| card.first_failed().map(failed));
    failure.or_else(|| (card.tree != tree).then(stale))
}

/// Whether the checks have to run on the commit under a merge, of which `known` is known: the merge
/// fails only by tests that might fail there too.
pub(crate) fn needs_target_check(run: &JobResult, known: &[CheckResult]) -> bool {
    let mut failed = run.checks.iter().filter(|check| !check.passed);
    let names_tests =
        |check: &CheckResult| check.tests.as_ref().is_some_and(|tests| tests.failed > 0);
    run.failure.is_none()
        && failed.clone().all(names_tests)
        && failed.any(|check| known.iter().all(|other| other.command != check.command))
}

/// The scorecard of a merge, with the failures excused that `on_target` has too.
pub(crate) fn compared(card: Scorecard, on_target: Option<&JobResult>) -> Scorecard {
    // A host that failed there says nothing about the merge, so that is what holds it.
    let of_host =
        |failure: &Failure| matches!(failure.kind(), FailureKind::Host | FailureKind::HostLost);
    let lost = on_target.and_then(|run| run.failure.clone()).filter(of_host);
    let mut card = Scorecard { failure: card.failure.or(lost), ..card };
    card.compare_with(on_target.map_or(&[], |run| &run.checks));
    card
}

/// What came of a host's push.
pub(crate) enum Push<'a> {
    Landed,
    /// The target had moved to this commit, so nothing was pushed.
    Overtaken(&'a str),
    Failed(&'a Failure),
}

impl<'a> Push<'a> {
    pub fn of(result: &'a JobResult) -> Self {
        match (&result.failure, result.target_moved_to.as_str()) {
            (Some(failure), _) => Self::Failed(failure),
            (None, "") => Self::Landed,
            (None, tip) => Self::Overtaken(tip),
        }
    }
}

/// The hold for a target that has overtaken so many cleared trees in a row, if that is too many.
pub fn too_busy(target: &str, overtaken: u32) -> Option<Failure> {
    let message =
        format!("{target} moved each of the {MAX_OVERTAKEN} times that a tree was checked on it");
    let hold =
        Failure::new(FailureKind::Repository, message).with_hint("land again when it is quiet");
    (overtaken >= MAX_OVERTAKEN).then_some(hold)
}
