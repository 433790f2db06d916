//! Who may hold what, on one repository and target.
//!
//! A task claims all its paths at once, so none holds some while it waits for others. A claim also
//! waits for every earlier one that it conflicts with, so none is overtaken for ever.

use std::time::Duration;

use regatta_graph::paths::{self, Lease};
use regatta_proto::{MissionState, TaskSpec};

/// Stands in for a task's id in the claim to the line's merge queue, which one graph leads at a time.
pub const LEAD: &str = "_lead";
/// How long a mission that nothing drives keeps its claims, for its client to land or its driver to start.
const LANDING_GRACE: Duration = Duration::from_secs(30);
const DRIVER_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq, prost::Message)]
pub struct Claim {
    #[prost(string, tag = "1")]
    pub mission_id: String,
    #[prost(string, tag = "2")]
    pub task_id: String,
    /// Its place among the line's claims.
    #[prost(uint64, tag = "3")]
    pub turn: u64,
    #[prost(bool, tag = "4")]
    pub is_granted: bool,
    #[prost(string, repeated, tag = "5")]
    pub reads: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    pub writes: Vec<String>,
}

/// How the mission that made a claim stands.
pub struct Holder {
    pub status: MissionState,
    /// The time since its last step.
    pub silence: Duration,
}

impl Holder {
    /// Whether its claims count. Those of a mission that is gone stay stored, and are made again when it resumes.
    pub fn is_present(&self, is_attended: impl FnOnce() -> bool) -> bool {
        match self.status {
            MissionState::Running => self.silence < DRIVER_GRACE || is_attended(),
            MissionState::AwaitingLanding => self.silence < LANDING_GRACE,
            _ => false,
        }
    }
}

impl Claim {
    pub fn new(mission_id: &str, task: &TaskSpec, turn: u64) -> Self {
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

    /// One of `claims` that keeps this one from being granted.
    pub fn obstacle<'a>(&self, claims: &'a [Self]) -> Option<&'a Self> {
        let conflicts = |other: &Self| {
            (self.task_id == LEAD && other.task_id == LEAD)
                || paths::conflict(self.lease(), other.lease()).is_some()
        };
        let mut ahead = claims
            .iter()
            .filter(|it| it.turn < self.turn || (it.is_granted && it.turn != self.turn));
        ahead.find(|other| conflicts(other))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn claim(turn: usize, (reads, writes): &(String, String)) -> Claim {
        let paths = |letters: &str| letters.chars().map(String::from).collect();
        Claim { turn: turn as u64, reads: paths(reads), writes: paths(writes), ..Claim::default() }
    }

    #[test]
    fn readers_share_and_do_not_overtake_a_waiting_writer() {
        let wants = [("a", ""), ("a", ""), ("", "a"), ("a", ""), ("", "b")]
            .map(|(r, w)| (r.into(), w.into()));
        let claims: Vec<Claim> =
            wants.iter().enumerate().map(|(turn, it)| claim(turn, it)).collect();
        let obstacles: Vec<_> =
            claims.iter().map(|it| it.obstacle(&claims).map(|it| it.turn)).collect();
        assert_eq!(obstacles, [None, None, Some(0), Some(2), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn all_are_served_and_none_beside_one_that_it_conflicts_with(
            wants in prop::collection::vec(("[a-d]{0,2}", "[a-d]{0,2}"), 1..12),
            leavers in prop::collection::vec(any::<prop::sample::Index>(), 12),
        ) {
            let mut claims: Vec<Claim> = wants.iter().enumerate().map(|(turn, it)| claim(turn, it)).collect();
            for leaver in &leavers[..wants.len()] {
                for at in 0..claims.len() {
                    claims[at].is_granted |= claims[at].obstacle(&claims).is_none();
                }
                let held: Vec<&Claim> = claims.iter().filter(|it| it.is_granted).collect();
                prop_assert!(claims[0].is_granted);
                for (a, b) in held.iter().flat_map(|a| held.iter().map(move |b| (a, b))).filter(|(a, b)| a.turn != b.turn) {
                    prop_assert!(a.writes.iter().all(|path| !b.writes.contains(path) && !b.reads.contains(path)));
                }
                let turn = leaver.get(&held).turn;
                claims.retain(|it| it.turn != turn);
            }
        }
    }
}
