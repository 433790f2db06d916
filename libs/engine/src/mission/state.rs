//! What a graph's steps have settled, besides its tasks. None of it grows with their number.

use std::collections::BTreeMap;

use regatta_proto::{Candidate, Failure, JobResult, TaskPhase, TaskSpec};

use super::queue::Queue;
use crate::Refusal;
use crate::task::Tip;

const MAX_STANDING: usize = 32;

/// What a graph's steps have settled.
#[derive(Clone, Default, PartialEq)]
pub struct GraphState {
    pub(super) activity: Activity,
    pub(super) halt: Option<Halt>,
    /// What keeps any more from being started, until a caller says to go on.
    pub(super) stalled_by: Option<Failure>,
    /// Whether it waits for a lease that another mission has.
    pub waits: bool,
    pub(super) phases: BTreeMap<TaskPhase, u32>,
    /// How many tasks and system tasks it has had.
    pub members: u32,
    pub(super) follow_ups: u32,
    /// How many turns it has given out.
    pub(super) turns: i64,
    /// The latest commit that the queue has accepted. Its tree is known once the graph is open.
    pub(super) tip: Tip,
    pub(super) is_open: bool,
    pub(super) queue: Queue,
    /// The system task under way that is no batch.
    pub(super) system_task: Option<String>,
    /// The tasks to back out, latest first.
    pub(super) reverting: Vec<String>,
    /// Whether the queue has made a commit.
    pub(super) has_merged: bool,
    pub(super) check_runs: u32,
    pub(super) target: Target,
    /// The commit in the source that the result is a change to.
    pub(super) root: String,
    pub(super) result: Gathered,
    pub(super) review: Review,
    /// The latest of the merged tasks' own checks, which later batches have to pass too.
    pub(super) standing: Vec<StandingCheck>,
    pub(super) items: Items,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Activity {
    #[default]
    Idle,
    /// It has a job under way, or a step due.
    AtWork,
    /// Its tasks have all ended, and the gate finds this lacking.
    Blocked(Failure),
}

/// Why a graph starts no new work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Halt {
    /// Until it is resumed.
    Interrupted,
    /// For good.
    Ended {
        /// Whether a person had seen its results, and gave them up.
        is_abandoned: bool,
        /// Whether a revert has been asked for since, which lands although nothing else does.
        reverts: bool,
    },
}

/// All that the queue has merged, as one change.
#[derive(Clone, Default, PartialEq)]
pub struct Gathered {
    /// Absent until it is gathered, or if nothing has changed.
    pub candidate: Option<Candidate>,
    /// The tip that it stands for.
    pub tip: String,
    pub missing_artifacts: Vec<String>,
    /// The commits that the mission's branch has had, oldest first.
    pub delivered: Vec<String>,
}

/// The reading of the whole result by the graph's reviewer.
#[derive(Clone, Default, PartialEq)]
pub struct Review {
    /// The tree that the reviewer was last given.
    pub tree: String,
    pub phase: TaskPhase,
}

/// How far a fan-out has come through its inventory.
#[derive(Clone, Default, PartialEq)]
pub struct Items {
    pub handed_out: u32,
    /// The positions of those that came back undone.
    pub handed_back: Vec<u32>,
    /// By the system task's id: the position of the item that each lane has, or 0.
    pub lanes: BTreeMap<String, u32>,
    /// How many rows of each kind there are.
    pub rows: BTreeMap<String, u32>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct StandingCheck {
    #[prost(string, tag = "1")]
    pub task_id: String,
    #[prost(string, tag = "2")]
    pub command: String,
}

/// The branch that the result is for.
#[derive(Clone, Default, PartialEq)]
pub struct Target {
    pub branch: String,
    pub lands: Lands,
    /// Where it has been seen since, if that is not where the graph has it.
    pub moved: Option<Tip>,
    /// The line's count of landings when it was last looked at.
    pub landings_seen: u64,
    /// How many clearances in a row it has overtaken.
    pub overtaken: u32,
    pub clearance: Option<Clearance>,
    /// The last that was carried out.
    pub landed: Option<Clearance>,
    /// The result has yet to pass the commit hooks that the user has now.
    pub awaits_hooks: bool,
}

/// When a graph's merged work goes to its target.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Lands {
    /// Nobody has asked for that.
    #[default]
    Never,
    /// As each batch passes.
    EachBatch,
    /// All together, once the gate is passed.
    AtEnd {
        /// The tasks that were done by this turn have landed already.
        landed_turns: i64,
    },
}

impl Target {
    pub fn is_wanted(&self) -> bool {
        self.lands != Lands::Never
    }

    pub fn is_eager(&self) -> bool {
        self.lands == Lands::EachBatch
    }
}

/// Leave to move the target from `onto`, which has the tree of the candidate's base.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Clearance {
    #[prost(string, tag = "1")]
    pub onto: String,
    #[prost(message, required, tag = "2")]
    pub candidate: Candidate,
    /// The commit that it was moved to.
    #[prost(string, tag = "3")]
    pub commit: String,
}

/// What the graphs on one repository and target share.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Line {
    /// How many lease requests have been made.
    #[prost(uint64, tag = "1")]
    pub requests: u64,
    /// How many landings they have made, and where the last left the target.
    #[prost(uint64, tag = "2")]
    pub landings: u64,
    #[prost(message, optional, tag = "3")]
    pub(crate) tip: Option<Tip>,
}

impl GraphState {
    /// How many tasks it has.
    pub fn tasks(&self) -> usize {
        self.phases.values().sum::<u32>() as usize
    }

    pub(super) fn count(&self, phases: &[TaskPhase]) -> usize {
        phases.iter().filter_map(|phase| self.phases.get(phase)).sum::<u32>() as usize
    }

    pub(super) fn recount(&mut self, from: TaskPhase, to: TaskPhase) {
        self.phases.entry(from).and_modify(|count| *count -= 1);
        *self.phases.entry(to).or_default() += 1;
        self.phases.retain(|_, count| *count > 0);
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.halt, Some(Halt::Ended { .. }))
    }

    /// Why nothing more can be done once it has ended.
    pub(super) fn ended(&self) -> Refusal {
        match self.halt {
            Some(Halt::Ended { is_abandoned: true, .. }) => Refusal::Abandoned,
            _ => Refusal::Cancelled,
        }
    }

    /// Whether more may be started.
    pub(super) fn goes_on(&self) -> bool {
        self.halt.is_none() && self.stalled_by.is_none()
    }

    /// Whether it backs tasks out although it has ended.
    pub(super) fn is_reverting_after_end(&self) -> bool {
        matches!(self.halt, Some(Halt::Ended { reverts: true, .. })) && !self.reverting.is_empty()
    }

    /// Whether the merge queue may check and land.
    pub(super) fn may_merge(&self) -> bool {
        self.goes_on() || (self.is_reverting_after_end() && self.stalled_by.is_none())
    }

    /// Has all that is merged from now on land together, once the gate is passed.
    pub(super) fn defer_landing(&mut self) {
        self.target.lands = Lands::AtEnd { landed_turns: self.turns };
        self.root.clone_from(&self.tip.commit);
    }

    /// The standing checks, but for those of these tasks.
    pub fn checks_without(&self, task_ids: &[String]) -> Vec<String> {
        self.standing
            .iter()
            .filter(|check| !task_ids.contains(&check.task_id))
            .map(|check| check.command.clone())
            .collect()
    }

    /// Has the checks of a task that was just merged stand, in place of those of the tasks that it builds on.
    pub fn uphold(&mut self, task: &TaskSpec) {
        let held = self.tip.checked.iter().flat_map(|run| run_clean(task, run));
        self.standing.retain(|check| {
            !task.needs.contains(&check.task_id) && !task.checks.contains(&check.command)
        });
        self.standing
            .extend(held.map(|command| StandingCheck { task_id: task.id.clone(), command }));
        self.standing.drain(..self.standing.len().saturating_sub(MAX_STANDING));
    }

    pub(crate) fn is_accepted(&self) -> bool {
        self.review.phase == TaskPhase::Done && self.review.tree == self.tip.tree
    }
}

/// Those of a task's own checks that exited with 0 in a run. One that passed only by comparison with
/// its base would fail every later batch.
pub fn run_clean(task: &TaskSpec, run: &JobResult) -> impl Iterator<Item = String> {
    let clean = run.checks.iter().filter(|check| check.exit_code == Some(0));
    clean.map(|check| check.command.clone()).filter(|command| task.checks.contains(command))
}
