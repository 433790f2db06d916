//! Who may hold what, on one repository and target.
//!
//! A task asks for all its paths at once, so none holds some while it waits for others. A request also
//! waits for every earlier one that it conflicts with, so none is overtaken for ever.

use std::time::Duration;

use regatta_graph::paths::{self, Lease};
use regatta_proto::{MissionState, TaskSpec};

/// Stands in for a task's id in the request for the line's merge queue, which one graph leads at a time.
pub const LEAD: &str = "_lead";
/// How long a mission keeps its leases while it waits for its client to land.
pub const LANDING_GRACE: Duration = Duration::from_secs(30);
/// The same for one whose driver is about to start.
const DRIVER_GRACE: Duration = Duration::from_secs(2);

/// A task's request for its paths, which is a lease once it is granted.
#[derive(Clone, PartialEq, prost::Message)]
pub struct LeaseRequest {
    /// The mission that asks.
    #[prost(string, tag = "1")]
    pub mission_id: String,
    /// Its task.
    #[prost(string, tag = "2")]
    pub task_id: String,
    /// Its place among the line's lease requests.
    #[prost(uint64, tag = "3")]
    pub turn: u64,
    #[prost(bool, tag = "4")]
    pub(crate) is_granted: bool,
    #[prost(string, repeated, tag = "5")]
    pub(crate) reads: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    pub(crate) writes: Vec<String>,
}

/// How the mission that made a lease request stands.
#[derive(Clone, Copy)]
pub struct Holder {
    /// As its last step left it.
    pub status: MissionState,
    /// The time since that step.
    pub silence: Duration,
    /// Whether some process runs it.
    pub has_driver: bool,
}

impl Holder {
    /// Whether its lease requests count. Those of a mission that is gone stay stored, and are made again when it resumes.
    pub(super) fn is_present(&self) -> bool {
        match self.status {
            MissionState::Running => self.silence < DRIVER_GRACE || self.has_driver,
            MissionState::AwaitingLanding => self.silence < LANDING_GRACE,
            _ => false,
        }
    }
}

impl LeaseRequest {
    pub(crate) fn new(mission_id: &str, task: &TaskSpec, turn: u64) -> Self {
        let Lease { reads, writes } = Lease::of(task);
        let (mission_id, task_id) = (mission_id.to_owned(), task.id.clone());
        Self {
            mission_id,
            task_id,
            turn,
            is_granted: false,
            reads: reads.to_vec(),
            writes: writes.to_vec(),
        }
    }

    fn lease(&self) -> Lease<'_> {
        Lease { reads: &self.reads, writes: &self.writes }
    }

    /// One of `requests` that keeps this one from being granted.
    pub fn obstacle<'a>(&self, requests: &'a [Self]) -> Option<&'a Self> {
        let conflicts = |other: &Self| {
            (self.task_id == LEAD && other.task_id == LEAD)
                || paths::conflict(self.lease(), other.lease()).is_some()
        };
        let mut ahead = requests.iter().filter(|other| {
            other.turn < self.turn || (other.is_granted && other.turn != self.turn)
        });
        ahead.find(|other| conflicts(other))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn request(turn: usize, (reads, writes): &(String, String)) -> LeaseRequest {
        let paths = |letters: &str| letters.chars().map(String::from).collect();
        LeaseRequest {
            turn: turn as u64,
            reads: paths(reads),
            writes: paths(writes),
            ..LeaseRequest::default()
        }
    }

    #[test]
    fn readers_share_and_do_not_overtake_a_waiting_writer() {
        let wants = [("a", ""), ("a", ""), ("", "a"), ("a", ""), ("", "b")]
            .map(|(r, w)| (r.into(), w.into()));
        let requests: Vec<LeaseRequest> =
            wants.iter().enumerate().map(|(turn, want)| request(turn, want)).collect();
        let obstacles: Vec<_> = requests
            .iter()
            .map(|waiting| waiting.obstacle(&requests).map(|obstacle| obstacle.turn))
            .collect();
        assert_eq!(obstacles, [None, None, Some(0), Some(2), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn all_are_served_and_none_beside_one_that_it_conflicts_with(
            wants in prop::collection::vec(("[a-d]{0,2}", "[a-d]{0,2}"), 1..12),
            leavers in prop::collection::vec(any::<prop::sample::Index>(), 12),
        ) {
            let mut requests: Vec<LeaseRequest> = wants.iter().enumerate().map(|(turn, want)| request(turn, want)).collect();
            for leaver in &leavers[..wants.len()] {
                for at in 0..requests.len() {
                    requests[at].is_granted |= requests[at].obstacle(&requests).is_none();
                }
                let held: Vec<&LeaseRequest> = requests.iter().filter(|request| request.is_granted).collect();
                prop_assert!(requests[0].is_granted);
                for (a, b) in held.iter().flat_map(|a| held.iter().map(move |b| (a, b))).filter(|(a, b)| a.turn != b.turn) {
                    prop_assert!(a.writes.iter().all(|path| !b.writes.contains(path) && !b.reads.contains(path)));
                }
                let turn = leaver.get(&held).turn;
                requests.retain(|request| request.turn != turn);
            }
        }
    }
}
