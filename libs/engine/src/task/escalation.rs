//! Starting a task's attempts a few at a time, for as long as scoring finds no winner among them.

use regatta_proto::DirectionKind;
use regatta_proto::event::Detail;

use super::{Step, TaskFacts};

impl<'a> TaskFacts<'a> {
    /// How many escalations come before an attempt starts.
    pub(super) fn escalations_before(self, attempt_id: &str) -> usize {
        let position = self.task().attempts.iter().position(|attempt| attempt.id == attempt_id);
        let at_a_time = self.spec.policy().escalate as usize;
        position.and_then(|position| position.checked_div(at_a_time)).unwrap_or(0)
    }

    /// Whether an attempt's turn has not come, and no feedback has named it either.
    pub(super) fn is_held_back(self, attempt_id: &str) -> bool {
        self.escalations_before(attempt_id) > self.state.escalations.len()
            && self.told(attempt_id).all(|told| told.direction.kind() != DirectionKind::Feedback)
    }

    /// A later round has only the attempts that its feedback is for.
    pub(super) fn can_escalate(self) -> bool {
        let last = self.task().attempts.last();
        self.round().is_none()
            && !self.state.is_called
            && last.is_some_and(|attempt| self.is_held_back(&attempt.id))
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
