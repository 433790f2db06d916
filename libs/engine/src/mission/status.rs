//! Where a graph stands, worked out from what its steps have settled.

use regatta_graph::rows;
use regatta_proto::{Failure, FailureKind, MissionState, TaskPhase};

use super::GraphRecord;
use super::state::{Activity, Halt};

/// A mission's state, and why it is held.
pub(super) type Status = (MissionState, Option<Failure>);

impl GraphRecord {
    /// Its state, and why it is held.
    pub fn status(&self) -> Status {
        let state = &self.state;
        let has = |phases: &[TaskPhase]| state.count(phases) > 0;
        let status = match (state.halt, state.stalled_by.clone()) {
            _ if state.activity == Activity::AtWork => MissionState::Running,
            _ if self.terms.is_inert() => return self.status_when_done(),
            (Some(Halt::Ended { is_abandoned, reverts }), failed_revert)
                if !state.is_reverting_after_end() =>
            {
                let ended =
                    if is_abandoned { MissionState::Abandoned } else { MissionState::Cancelled };
                return (ended, failed_revert.filter(|_| reverts));
            }
            (Some(Halt::Interrupted), _) => MissionState::Interrupted,
            (_, Some(cause)) => {
                let stalled = match cause.kind() {
                    FailureKind::Host => MissionState::Failed,
                    kind if state.is_open || kind == FailureKind::HostLost => MissionState::Held,
                    _ => MissionState::Refused,
                };
                return (stalled, Some(cause));
            }
            // For a URL a host is about to push, and nobody has to be waited for.
            _ if state.target.clearance.is_some() && self.has_url() => MissionState::Running,
            _ if state.target.clearance.is_some() => MissionState::AwaitingLanding,
            _ if has(&[TaskPhase::AwaitingAnswer]) => MissionState::AwaitingAnswer,
            _ if has(&[TaskPhase::AwaitingPick, TaskPhase::Ready]) => MissionState::AwaitingPick,
            _ if let Activity::Blocked(hold) = &state.activity => {
                return (MissionState::Held, Some(hold.clone()));
            }
            _ => return self.status_when_done(),
        };
        (status, None)
    }

    /// How it stands once nothing is left to do for it. A fan-out answers for its items by their rows.
    pub(super) fn status_when_done(&self) -> Status {
        let (id, Some(fanout)) = (&self.id, &self.terms.fanout) else {
            return (MissionState::Complete, None);
        };
        let inventory = fanout.inventory();
        let hint = match inventory.count > 0 && inventory.fault.is_empty() {
            true if !fanout.execute => return (MissionState::Previewed, None),
            true => format!(
                "`regatta rows {id} --kind hold` says why, and `regatta retry {id}` runs them again"
            ),
            false => {
                "no item was run; put the inventory right, and start another fan-out".to_owned()
            }
        };
        match rows::shortfall(inventory, &rows::tally(inventory, self.state.items.rows.clone())) {
            Some(cause) => {
                (MissionState::Held, Some(Failure::new(FailureKind::Gate, cause).with_hint(hint)))
            }
            None => (MissionState::Complete, None),
        }
    }

    /// Whether its source is a URL, to which a host pushes. Otherwise a client lands.
    pub(super) fn has_url(&self) -> bool {
        self.terms.source().url().is_some()
    }

    /// Whether a batch waits for a client to land it, and other work waits for that.
    pub fn is_blocked_by_landing(&self) -> bool {
        use TaskPhase::{AwaitingLease, Merging, Queued, Ready, Waiting};
        let state = &self.state;
        let in_batch = state.queue.batches.first().map_or(0, |batch| batch.tasks.len());
        (state.target.is_eager() && in_batch > 0 && state.goes_on())
            && state.count(&[Waiting, Ready, AwaitingLease, Queued, Merging]) > in_batch
            && self.status().0 == MissionState::AwaitingLanding
    }
}
