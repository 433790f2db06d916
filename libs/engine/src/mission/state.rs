//! What is stored of a graph besides its tasks. None of it grows with their number.
//!
//! As in a task's state, a tag is never reused or given another meaning.

use std::collections::BTreeMap;

use regatta_proto::{Candidate, Failure, JobResult, TaskPhase, TaskSpec};

use super::queue::Queue;
use crate::Refusal;
use crate::task::{Halt, Tip};

const MAX_STANDING: usize = 32;

/// What a graph's steps have settled.
#[derive(Clone, PartialEq, prost::Message)]
pub struct GraphState {
    #[prost(enumeration = "Activity", tag = "1")]
    pub(crate) activity: i32,
    /// What the gate found lacking, if its last step came that far.
    #[prost(message, optional, tag = "2")]
    pub(crate) gate_hold: Option<Failure>,
    /// What keeps any more from being started, until a caller says to go on.
    #[prost(message, optional, tag = "3")]
    pub stalled_by: Option<Failure>,
    #[prost(enumeration = "Halt", tag = "4")]
    pub(crate) halt: i32,
    /// Whether it waits for a lease that another mission has.
    #[prost(bool, tag = "5")]
    pub waits: bool,
    /// How many tasks are in each phase, by its number.
    #[prost(uint32, repeated, tag = "6")]
    pub phases: Vec<u32>,
    /// How many tasks and system tasks it has had, how many of them follow-ups, and how many turns it has given out.
    #[prost(uint32, tag = "7")]
    pub members: u32,
    #[prost(uint32, tag = "8")]
    pub(crate) follow_ups: u32,
    #[prost(int64, tag = "9")]
    pub(crate) turns: i64,
    /// The latest commit that the queue has accepted. Its tree is known once the graph is open.
    #[prost(message, required, tag = "10")]
    pub(crate) tip: Tip,
    #[prost(bool, tag = "11")]
    pub(crate) is_open: bool,
    #[prost(message, required, tag = "12")]
    pub(crate) queue: Queue,
    /// The system task under way that is no batch.
    #[prost(string, optional, tag = "13")]
    pub system_task: Option<String>,
    /// The tasks to back out, latest first.
    #[prost(string, repeated, tag = "14")]
    pub reverting: Vec<String>,
    /// Whether the queue has made a commit, and how often it has run the checks.
    #[prost(bool, tag = "15")]
    pub has_merged: bool,
    #[prost(uint32, tag = "16")]
    pub(crate) check_runs: u32,
    #[prost(message, required, tag = "17")]
    pub(crate) target: Target,
    /// The commit in the source that the result is a change to.
    #[prost(string, tag = "18")]
    pub root: String,
    /// The result, the tip that it stands for, and the artifacts that it lacks.
    #[prost(message, optional, tag = "19")]
    pub result: Option<Candidate>,
    #[prost(string, tag = "20")]
    pub(crate) gathered: String,
    #[prost(string, repeated, tag = "21")]
    pub(crate) missing_artifacts: Vec<String>,
    #[prost(string, repeated, tag = "22")]
    pub(crate) delivered: Vec<String>,
    /// The tree that the final reviewer was last given, and the phase that its task is in.
    #[prost(string, tag = "23")]
    pub reviewed: String,
    #[prost(enumeration = "TaskPhase", tag = "24")]
    pub(crate) review: i32,
    /// The latest of the merged tasks' own checks, which later batches have to pass too.
    #[prost(message, repeated, tag = "25")]
    pub standing: Vec<StandingCheck>,
    /// It was cancelled by a person who had seen its results.
    #[prost(bool, tag = "26")]
    pub is_abandoned: bool,
    /// For a fan-out: how many of its items have been handed out, and those of them that came back undone.
    #[prost(uint32, tag = "27")]
    pub handed_out: u32,
    #[prost(uint32, repeated, tag = "28")]
    pub(crate) handed_back: Vec<u32>,
    /// By the system task's id: the position of the item that each lane has, or 0.
    #[prost(btree_map = "string, uint32", tag = "29")]
    pub lanes: BTreeMap<String, u32>,
    /// How many rows of each kind it has.
    #[prost(btree_map = "string, uint32", tag = "30")]
    pub rows: BTreeMap<String, u32>,
    /// `reverting` was asked for after the mission was cancelled, and is to land although nothing else does.
    #[prost(bool, tag = "31")]
    pub reverts_after_end: bool,
}

/// Whether a graph has a job under way or a step due. Format 1 has a `MissionState` in its place,
/// of which `Running` is 1 and all the others read as idle.
#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub enum Activity {
    Idle = 0,
    AtWork = 1,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct StandingCheck {
    #[prost(string, tag = "1")]
    pub task_id: String,
    #[prost(string, tag = "2")]
    pub command: String,
}

/// The branch that the result is for.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Target {
    #[prost(string, tag = "1")]
    pub branch: String,
    /// Whether the result is to land.
    #[prost(bool, tag = "2")]
    pub is_wanted: bool,
    /// Whether each batch lands as it passes. Otherwise all of them do, once the gate is passed.
    #[prost(bool, tag = "3")]
    pub is_eager: bool,
    /// Where it has been seen since, if that is not where the graph has it.
    #[prost(message, optional, tag = "4")]
    pub moved: Option<Tip>,
    /// The line's count of landings when it was last looked at.
    #[prost(uint64, tag = "5")]
    pub landings_seen: u64,
    /// How many clearances in a row it has overtaken.
    #[prost(uint32, tag = "6")]
    pub overtaken: u32,
    #[prost(message, optional, tag = "7")]
    pub clearance: Option<Clearance>,
    /// The last that was carried out.
    #[prost(message, optional, tag = "8")]
    pub landed: Option<Clearance>,
    /// Once it has stopped being eager: the tasks that were done by this turn have landed.
    #[prost(int64, tag = "9")]
    pub landed_turns: i64,
    /// The result has yet to pass the commit hooks that the user has now.
    #[prost(bool, tag = "10")]
    pub awaits_hooks: bool,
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
    pub(crate) fn count(&self, phases: &[TaskPhase]) -> usize {
        phases
            .iter()
            .filter_map(|phase| self.phases.get(*phase as usize))
            .map(|count| *count as usize)
            .sum()
    }

    pub(crate) fn recount(&mut self, from: TaskPhase, to: TaskPhase) {
        self.phases.resize(self.phases.len().max(to as usize + 1), 0);
        if from != TaskPhase::Unspecified {
            self.phases[from as usize] -= 1;
        }
        self.phases[to as usize] += 1;
    }

    /// Why nothing more can be done once it is halted for good.
    pub fn ended(&self) -> Refusal {
        if self.is_abandoned { Refusal::Abandoned } else { Refusal::Cancelled }
    }

    /// Whether more may be started.
    pub fn goes_on(&self) -> bool {
        self.halt() == Halt::None && self.stalled_by.is_none()
    }

    /// Whether it backs tasks out although it has ended.
    pub(super) fn is_reverting_after_end(&self) -> bool {
        self.reverts_after_end && !self.reverting.is_empty()
    }

    /// Whether the merge queue may check and land.
    pub(super) fn may_merge(&self) -> bool {
        self.goes_on() || (self.is_reverting_after_end() && self.stalled_by.is_none())
    }

    /// Has all that is merged from now on land together, once the gate is passed.
    pub(super) fn defer_landing(&mut self) {
        (self.target.is_eager, self.target.landed_turns) = (false, self.turns);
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
        self.review() == TaskPhase::Done && self.reviewed == self.tip.tree
    }
}

/// Those of a task's own checks that exited with 0 in a run. One that passed only by comparison with
/// its base would fail every later batch.
pub fn run_clean(task: &TaskSpec, run: &JobResult) -> impl Iterator<Item = String> {
    let clean = run.checks.iter().filter(|check| check.exit_code == Some(0));
    clean.map(|check| check.command.clone()).filter(|command| task.checks.contains(command))
}
