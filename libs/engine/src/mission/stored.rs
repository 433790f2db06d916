//! A graph's state as users' databases hold it. A tag is never reused or given another meaning.

use std::collections::BTreeMap;

use prost::{DecodeError, Message};
use regatta_proto::{Candidate, Failure, TaskPhase};

use super::queue::Queue;
use super::state::{
    Activity, Clearance, Gathered, GraphState, Halt, Items, Lands, Review, StandingCheck, Target,
};
use crate::task::{self, Tip};

/// Format 1 has the mission's state in `activity`, where this stands for running.
const AT_WORK: i32 = 1;

#[derive(Message)]
struct StoredGraph {
    #[prost(int32, tag = "1")]
    activity: i32,
    #[prost(message, optional, tag = "2")]
    gate_hold: Option<Failure>,
    #[prost(message, optional, tag = "3")]
    stalled_by: Option<Failure>,
    #[prost(enumeration = "task::Halt", tag = "4")]
    halt: i32,
    #[prost(bool, tag = "5")]
    waits: bool,
    /// By each phase's number.
    #[prost(uint32, repeated, tag = "6")]
    phases: Vec<u32>,
    #[prost(uint32, tag = "7")]
    members: u32,
    #[prost(uint32, tag = "8")]
    follow_ups: u32,
    #[prost(int64, tag = "9")]
    turns: i64,
    #[prost(message, required, tag = "10")]
    tip: Tip,
    #[prost(bool, tag = "11")]
    is_open: bool,
    #[prost(message, required, tag = "12")]
    queue: Queue,
    #[prost(string, optional, tag = "13")]
    system_task: Option<String>,
    #[prost(string, repeated, tag = "14")]
    reverting: Vec<String>,
    #[prost(bool, tag = "15")]
    has_merged: bool,
    #[prost(uint32, tag = "16")]
    check_runs: u32,
    #[prost(message, required, tag = "17")]
    target: StoredTarget,
    #[prost(string, tag = "18")]
    root: String,
    #[prost(message, optional, tag = "19")]
    result: Option<Candidate>,
    #[prost(string, tag = "20")]
    gathered: String,
    #[prost(string, repeated, tag = "21")]
    missing_artifacts: Vec<String>,
    #[prost(string, repeated, tag = "22")]
    delivered: Vec<String>,
    #[prost(string, tag = "23")]
    reviewed: String,
    #[prost(enumeration = "TaskPhase", tag = "24")]
    review: i32,
    #[prost(message, repeated, tag = "25")]
    standing: Vec<StandingCheck>,
    #[prost(bool, tag = "26")]
    is_abandoned: bool,
    #[prost(uint32, tag = "27")]
    handed_out: u32,
    #[prost(uint32, repeated, tag = "28")]
    handed_back: Vec<u32>,
    #[prost(btree_map = "string, uint32", tag = "29")]
    lanes: BTreeMap<String, u32>,
    #[prost(btree_map = "string, uint32", tag = "30")]
    rows: BTreeMap<String, u32>,
    #[prost(bool, tag = "31")]
    reverts_after_end: bool,
}

#[derive(Message)]
struct StoredTarget {
    #[prost(string, tag = "1")]
    branch: String,
    #[prost(bool, tag = "2")]
    is_wanted: bool,
    #[prost(bool, tag = "3")]
    is_eager: bool,
    #[prost(message, optional, tag = "4")]
    moved: Option<Tip>,
    #[prost(uint64, tag = "5")]
    landings_seen: u64,
    #[prost(uint32, tag = "6")]
    overtaken: u32,
    #[prost(message, optional, tag = "7")]
    clearance: Option<Clearance>,
    #[prost(message, optional, tag = "8")]
    landed: Option<Clearance>,
    #[prost(int64, tag = "9")]
    landed_turns: i64,
    #[prost(bool, tag = "10")]
    awaits_hooks: bool,
}

impl GraphState {
    /// Reads what [`Self::encode`] wrote, in this release or an earlier one.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let stored = StoredGraph::decode(bytes)?;
        let halt = match stored.halt() {
            task::Halt::None => None,
            task::Halt::Interrupted | task::Halt::HostFailed => Some(Halt::Interrupted),
            task::Halt::Cancelled => Some(Halt::Ended {
                is_abandoned: stored.is_abandoned,
                reverts: stored.reverts_after_end,
            }),
        };
        let (review_phase, target) = (stored.review(), stored.target);
        let counts = (0..).zip(stored.phases).filter(|(_, count)| *count > 0);
        Ok(Self {
            activity: match stored.activity {
                AT_WORK => Activity::AtWork,
                _ => stored.gate_hold.map_or(Activity::Idle, Activity::Blocked),
            },
            halt,
            stalled_by: stored.stalled_by,
            waits: stored.waits,
            phases: counts
                .filter_map(|(number, count): (i32, _)| Some((number.try_into().ok()?, count)))
                .collect(),
            members: stored.members,
            follow_ups: stored.follow_ups,
            turns: stored.turns,
            tip: stored.tip,
            is_open: stored.is_open,
            queue: stored.queue,
            system_task: stored.system_task,
            reverting: stored.reverting,
            has_merged: stored.has_merged,
            check_runs: stored.check_runs,
            target: Target {
                branch: target.branch,
                lands: match (target.is_wanted, target.is_eager) {
                    (false, _) => Lands::Never,
                    (true, true) => Lands::EachBatch,
                    (true, false) => Lands::AtEnd { landed_turns: target.landed_turns },
                },
                moved: target.moved,
                landings_seen: target.landings_seen,
                overtaken: target.overtaken,
                clearance: target.clearance,
                landed: target.landed,
                awaits_hooks: target.awaits_hooks,
            },
            root: stored.root,
            result: Gathered {
                candidate: stored.result,
                tip: stored.gathered,
                missing_artifacts: stored.missing_artifacts,
                delivered: stored.delivered,
            },
            review: Review { tree: stored.reviewed, phase: review_phase },
            standing: stored.standing,
            items: Items {
                handed_out: stored.handed_out,
                handed_back: stored.handed_back,
                lanes: stored.lanes,
                rows: stored.rows,
            },
        })
    }

    /// The bytes to store.
    pub fn encode(self) -> Vec<u8> {
        let mut phases = vec![0; self.phases.keys().last().map_or(0, |last| *last as usize + 1)];
        self.phases.iter().for_each(|(phase, count)| phases[*phase as usize] = *count);
        let (halt, is_abandoned, reverts_after_end) = match self.halt {
            None => (task::Halt::None, false, false),
            Some(Halt::Interrupted) => (task::Halt::Interrupted, false, false),
            Some(Halt::Ended { is_abandoned, reverts }) => {
                (task::Halt::Cancelled, is_abandoned, reverts)
            }
        };
        let (activity, gate_hold) = match self.activity {
            Activity::Idle => (0, None),
            Activity::AtWork => (AT_WORK, None),
            Activity::Blocked(hold) => (0, Some(hold)),
        };
        let target = StoredTarget {
            is_wanted: self.target.is_wanted(),
            is_eager: self.target.is_eager(),
            landed_turns: match self.target.lands {
                Lands::AtEnd { landed_turns } => landed_turns,
                Lands::Never | Lands::EachBatch => 0,
            },
            branch: self.target.branch,
            moved: self.target.moved,
            landings_seen: self.target.landings_seen,
            overtaken: self.target.overtaken,
            clearance: self.target.clearance,
            landed: self.target.landed,
            awaits_hooks: self.target.awaits_hooks,
        };
        let stored = StoredGraph {
            activity,
            gate_hold,
            stalled_by: self.stalled_by,
            halt: halt.into(),
            waits: self.waits,
            phases,
            members: self.members,
            follow_ups: self.follow_ups,
            turns: self.turns,
            tip: self.tip,
            is_open: self.is_open,
            queue: self.queue,
            system_task: self.system_task,
            reverting: self.reverting,
            has_merged: self.has_merged,
            check_runs: self.check_runs,
            target,
            root: self.root,
            result: self.result.candidate,
            gathered: self.result.tip,
            missing_artifacts: self.result.missing_artifacts,
            delivered: self.result.delivered,
            reviewed: self.review.tree,
            review: self.review.phase.into(),
            standing: self.standing,
            is_abandoned,
            handed_out: self.items.handed_out,
            handed_back: self.items.handed_back,
            lanes: self.items.lanes,
            rows: self.items.rows,
            reverts_after_end,
        };
        stored.encode_to_vec()
    }
}
