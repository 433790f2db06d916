//! Paying for a graph's tasks. Those that it is admitted with have their money set aside then.
//! Whatever starts beyond those, such as a follow-up or a retry, is paid from what others have left.

use regatta_proto::{Budget, Failure, FailureKind, TaskSpec};

use super::Stop;
use super::{Step, final_review};
use crate::task::TaskRecord;
use crate::task::{TaskFacts, TaskState, spec_of};

impl Step<'_> {
    pub(super) fn reserve_for(&mut self, tasks: &[TaskSpec]) {
        let Some(share) = self.terms().budget.as_ref().and_then(|budget| budget.share) else {
            return;
        };
        let (review, state) = (final_review(self.terms()), &TaskState::default());
        for task in tasks.iter().chain(&review) {
            let purses =
                TaskFacts { mission_id: "", spec: &spec_of(self.terms(), task, state), state }
                    .purses();
            self.rows.reserve(&task.id, Some(purses.worst_case(share)));
        }
    }

    /// Finds the money for a task's new round, or says why there is none.
    pub(super) fn fund(&mut self, task: &mut TaskRecord) -> Result<Result<(), Failure>, Stop> {
        let Some(budget) = self.terms().budget.clone() else { return Ok(Ok(())) };
        let (purses, share) = (task.facts().purses(), budget.share.unwrap_or_default());
        let reserved = self.rows.reservation(&task.task.id);
        if reserved.is_some_and(|reserved| purses.worst_case(share).fits(reserved)) {
            return Ok(Ok(()));
        }
        self.rows.reserve(&task.task.id, None);
        let free = self.rows.free_funds(budget.total.unwrap_or_default())?;
        task.state.budget =
            purses.split(&Budget { attempt: Some(share), ..budget }, free).map(Box::new);
        Ok(task.state.budget.as_ref().map(drop).ok_or_else(|| {
            let message =
                format!("too little of the budget is left to start it: {}", purses.shortfall(free));
            Failure::new(FailureKind::Budget, message).with_hint(
                "retry it once the other tasks have ended, or run it as a mission of its own",
            )
        }))
    }
}
