//! How each thing stands, in the words that people are shown, and what can be done to it. The terminal
//! and the console both go by this, and a page works nothing out for itself.

use regatta_graph::rows::UNCHANGED;
use regatta_proto::{
    Attempt, AttemptState, Batch, BatchState, FailureKind, JobKind, JobRecord, JobState,
    LandingState, Mission, MissionState, Purpose, Row, Task, TaskPhase, words,
};
use serde::Serialize;

/// A word or two, and how they are coloured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    /// In lower case.
    pub text: String,
    /// What it means for the reader.
    pub tone: Tone,
}

/// What a status means for the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    /// It waits for a person, or is in doubt.
    Warn,
    /// It has failed.
    Bad,
    /// It is under way.
    Busy,
    /// There is nothing to see to.
    Idle,
    /// It has succeeded.
    Good,
}

/// Something that a person can do to a mission or to a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the command of that name")]
pub enum Action {
    Finish,
    Cancel,
    Abandon,
    Resume,
    Retry,
    Revert,
    Land,
}

fn status(text: impl Into<String>, tone: Tone) -> Status {
    Status { text: text.into(), tone }
}

/// Whether the latest landing has moved its target.
pub fn has_landed(mission: &Mission) -> bool {
    mission.landing.as_ref().is_some_and(|landing| landing.state() == LandingState::Landed)
}

/// Whether a mission takes no more picks, feedback or retries.
pub fn is_over(mission: &Mission) -> bool {
    use MissionState::{Abandoned, Cancelled, Refused};
    (has_landed(mission) && mission.graph.is_none())
        || matches!(mission.state(), Cancelled | Abandoned | Refused)
}

/// A graph lands many times, so it has landed only once it is complete.
pub fn of_mission(mission: &Mission) -> Status {
    use MissionState::*;
    let tone = match mission.state() {
        state if has_landed(mission) && (mission.graph.is_none() || state == Complete) => {
            return status("landed", Tone::Good);
        }
        Complete => Tone::Good,
        Running => Tone::Busy,
        NoWinner | Failed | Refused => Tone::Bad,
        AwaitingPick | AwaitingLanding | AwaitingAnswer | Held | Interrupted => Tone::Warn,
        Cancelled | Abandoned | Previewed | Unspecified => Tone::Idle,
    };
    status(words(mission.state().as_str_name()), tone)
}

/// A task of a graph. One that has failed although it has a winner was turned away by the merge queue.
pub fn of_task(mission: &Mission, task: &Task) -> Status {
    use TaskPhase::*;
    let kinds =
        mission.spec.iter().flat_map(|spec| &spec.fanout).flat_map(|fanout| &fanout.recipe().kinds);
    let may_be_unchanged = kinds.into_iter().any(|kind| kind.name == UNCHANGED);
    let is_unchanged = match mission.rows.iter().find(|row| row.task_id == task.id) {
        Some(row) => row.kind == UNCHANGED,
        None => {
            may_be_unchanged
                && task.attempts.iter().all(|attempt| attempt.state() == AttemptState::Unchanged)
        }
    };
    let is_ejected = task.failure.as_ref().is_some_and(|failure| {
        matches!(failure.kind(), FailureKind::Check | FailureKind::Conflict)
    });
    let tone = match task.phase() {
        Failed | Done if is_unchanged => return status(UNCHANGED, Tone::Idle),
        Failed if is_ejected && !task.winner.is_empty() => return status("ejected", Tone::Bad),
        Failed | Blocked => Tone::Bad,
        Done => Tone::Good,
        Running | Queued | Merging => Tone::Busy,
        AwaitingPick | AwaitingAnswer => Tone::Warn,
        Waiting | Ready | AwaitingLease | Reverted | Unspecified => Tone::Idle,
    };
    status(words(task.phase().as_str_name()), tone)
}

/// An attempt, by its own work and checks.
pub fn of_attempt(attempt: &Attempt) -> Status {
    use AttemptState::*;
    let tone = match attempt.state() {
        Unverified if attempt.purpose() == Purpose::Tests => {
            return status("has tests", Tone::Idle);
        }
        Passed => Tone::Good,
        Rejected | Ineligible | Failed => Tone::Bad,
        Unverified | Asking | Parked => Tone::Warn,
        Preparing | Working | Checking => Tone::Busy,
        Waiting | Unchanged | Stopped | Skipped | Unspecified => Tone::Idle,
    };
    status(words(attempt.state().as_str_name()), tone)
}

/// A task's assurance, if it has one.
pub fn of_assurance(task: &Task) -> Option<Status> {
    let (assurance, _) = task.assured()?;
    Some(status(assurance.name(), if assurance.vouches() { Tone::Good } else { Tone::Warn }))
}

/// A batch of the merge queue.
pub fn of_batch(batch: &Batch) -> Status {
    match batch.state() {
        BatchState::Running => status("running", Tone::Busy),
        BatchState::Passed if batch.conflicting_task_ids.len() == batch.task_ids.len() => {
            status("conflicts", Tone::Bad)
        }
        BatchState::Passed => status("passed", Tone::Good),
        BatchState::Failed => status("failed", Tone::Bad),
        BatchState::Discarded | BatchState::Unspecified => status("discarded", Tone::Idle),
    }
}

/// A kind of row. With none, the item has no row yet.
pub fn of_row(kind: Option<&str>) -> Status {
    match kind {
        None => status("no row", Tone::Idle),
        Some(Row::HOLD) => status(Row::HOLD, Tone::Warn),
        Some(UNCHANGED) => status(UNCHANGED, Tone::Idle),
        Some(kind) => status(kind, Tone::Good),
    }
}

/// A check that exits with a failure may still count as passed, which its attempt or its batch tells.
pub fn of_job(mission: &Mission, job: &JobRecord) -> Status {
    let Some(result) = &job.result else {
        return if job.state() == JobState::Running {
            status("running", Tone::Busy)
        } else {
            status("waiting", Tone::Idle)
        };
    };
    let is_excused = || {
        let mut batches = mission.graph.iter().flat_map(|graph| &graph.batches);
        let attempts = mission
            .tasks
            .iter()
            .filter(|task| task.id == job.task_id)
            .flat_map(|task| &task.attempts);
        let mut cards = attempts
            .flat_map(|attempt| &attempt.scorecard)
            .chain(mission.landing.iter().flat_map(|landing| &landing.scorecard));
        batches.any(|batch| batch.id == job.task_id && batch.state() == BatchState::Passed)
            || cards.any(|card| card.tree == result.checked_tree && card.passed())
    };
    match job.kind() {
        _ if result.stopped => status("stopped", Tone::Idle),
        _ if result.failure.is_some() => status("failed", Tone::Bad),
        JobKind::Check | JobKind::MergeCheck
            if result.checks.iter().all(|check| check.passed) || is_excused() =>
        {
            status("passed", Tone::Good)
        }
        JobKind::Check | JobKind::MergeCheck => status("failed", Tone::Bad),
        _ => status("finished", Tone::Idle),
    }
}

/// What makes sense for a mission as it stands, whoever asks.
pub fn actions(mission: &Mission) -> Vec<Action> {
    use MissionState::*;
    let (state, graph) = (mission.state(), mission.graph.as_ref());
    let waits = matches!(
        state,
        AwaitingPick | AwaitingAnswer | AwaitingLanding | Held | Interrupted | Failed | NoWinner
    );
    let is_racing = graph.is_none() && mission.tasks.iter().all(|task| task.verdict.is_none());
    let has_failures = match &mission.tally {
        Some(tally) => {
            state != Running && tally.kinds.get(Row::HOLD).is_some_and(|holds| *holds > 0)
        }
        None => graph.is_some_and(|graph| {
            graph.phases.get(TaskPhase::Failed.as_str_name()).is_some_and(|failed| *failed > 0)
        }),
    };
    let has_change =
        mission.result().is_some_and(|result| result.stat.is_some_and(|stat| stat.files > 0));
    let is_cleared = mission.landing.as_ref().is_some_and(|landing| {
        landing.state() == LandingState::Cleared && !landing.for_pull_request
    });
    let has_target =
        mission.spec.iter().any(|spec| !spec.target.is_empty()) || mission.landing.is_some();
    let may_land = match state {
        Complete => !has_landed(mission),
        Held => {
            graph.is_none()
                || mission
                    .landing
                    .as_ref()
                    .is_some_and(|landing| landing.state() == LandingState::Held)
        }
        state => state == AwaitingLanding,
    };
    let each = [
        (Action::Finish, is_racing && matches!(state, Running | AwaitingAnswer)),
        (Action::Cancel, state == Running || (graph.is_some() && waits)),
        (Action::Abandon, waits),
        (
            Action::Resume,
            matches!(state, Interrupted | Failed)
                || (state == Held && graph.is_some() && !has_failures),
        ),
        (Action::Retry, has_failures && !is_over(mission)),
        (Action::Land, may_land && (has_change || is_cleared) && has_target),
    ];
    each.into_iter().filter_map(|(action, fits)| fits.then_some(action)).collect()
}

/// The same for one task of a graph.
pub fn task_actions(mission: &Mission, task: &Task) -> Vec<Action> {
    match task.phase() {
        TaskPhase::Failed | TaskPhase::Reverted if mission.tally.is_none() && !is_over(mission) => {
            vec![Action::Retry]
        }
        TaskPhase::Done if !task.commit.is_empty() && mission.state() != MissionState::Running => {
            vec![Action::Revert]
        }
        _ => Vec::new(),
    }
}
