//! Starting a task's attempts a few at a time, for as long as scoring finds no winner among them.

use std::num::NonZeroUsize;

use regatta_proto::event::Detail;
use regatta_proto::{AttemptSpec, DirectionKind, MissionSpec};

use super::{Step, TaskFacts};

/// A task's attempts in the order given, or in that of their agents' record if it has one. Patches
/// and branches cost nothing, and then come first.
pub(super) fn start_order(spec: &MissionSpec) -> Vec<&AttemptSpec> {
    let order = spec.policy().record.as_ref().map_or(&[][..], |record| &record.order);
    let mut attempts = Vec::from_iter(&spec.tasks[0].attempts);
    attempts.sort_by_cached_key(|attempt| order.iter().position(|agent| *agent == attempt.label()));
    attempts
}

impl<'a> TaskFacts<'a> {
    /// How many escalations come before an attempt starts.
    pub(super) fn escalations_before(self, attempt_id: &str) -> usize {
        let at_a_time = self.spec.policy().escalate as usize;
        let position =
            || start_order(self.spec).iter().position(|attempt| attempt.id == attempt_id);
        NonZeroUsize::new(at_a_time)
            .and_then(|at_a_time| Some(position()? / at_a_time))
            .unwrap_or(0)
    }

    /// Whether an attempt's turn has not come, and no feedback has named it either.
    pub(super) fn is_held_back(self, attempt_id: &str) -> bool {
        self.escalations_before(attempt_id) > self.state.escalations.len()
            && self.told(attempt_id).all(|told| told.direction.kind() != DirectionKind::Feedback)
    }

    /// A later round has only the attempts that its feedback is for.
    pub(super) fn can_escalate(self) -> bool {
        self.round().is_none()
            && !self.state.is_called
            && self.task().attempts.iter().any(|attempt| self.is_held_back(&attempt.id))
    }

    /// What an attempt is told of those that came before it.
    pub(super) fn earlier_shortfalls(self, attempt_id: &str) -> Option<&'a String> {
        self.state.escalations.get(self.escalations_before(attempt_id).checked_sub(1)?)
    }
}

impl Step<'_> {
    /// Lets the next attempts start, and be told `shortfalls`.
    pub(super) fn escalate(&mut self, shortfalls: &str) {
        if self.facts().can_escalate() {
            self.state.escalations.push(shortfalls.to_owned());
            self.record(Detail::Escalated(shortfalls.to_owned()));
        }
    }
}
