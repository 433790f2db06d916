//! Paying for a graph's tasks. Those that it is admitted with have their money set aside then.
//! Whatever starts beyond those, such as a follow-up or a retry, is paid from what others have left.

use regatta_proto::{Amount, Budget, Failure, FailureKind, TaskPhase, TaskSpec};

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
        let available = free.least(purses.worst_case(share));
        let funded = purses
            .split(&budget, available)
            .map(|funded| Budget { share: funded.share.map(|even| even.least(share)), ..funded });
        task.state.budget = funded.map(Box::new);
        Ok(task.state.budget.as_ref().map(drop).ok_or_else(|| {
            Failure::new(FailureKind::Budget, "nothing of the budget is left to start it with")
                .with_hint(
                    "retry it once the other tasks have ended, or run it as a mission of its own",
                )
        }))
    }

    /// Adds up to `wanted` to a running task's money, from what finished tasks have left.
    pub(super) fn lend(&mut self, task_id: &str, wanted: Amount) -> Result<(), Stop> {
        let (mut task, budget) =
            (self.rows.task(task_id)?, self.terms().budget.clone().unwrap_or_default());
        let Some(reserved) = task.facts().reserved() else { return Ok(()) };
        // Nothing is set aside for a fan-out's items until they start, but they keep their shares.
        let unstarted = match self.terms().fanout {
            Some(_) => {
                self.items_left()
                    + self.state().count(&[TaskPhase::Ready, TaskPhase::AwaitingLease])
            }
            None => 0,
        };
        let kept = task
            .facts()
            .purses()
            .for_items(unstarted as u64, 0)
            .shares(budget.share.unwrap_or_default());
        let more =
            self.rows.free_funds(budget.total.unwrap_or_default())?.minus(kept).up_to(wanted);
        task.state.lent = task.state.lent.plus(more);
        self.rows.reserve(task_id, Some(reserved.plus(more)));
        self.rows.save(task);
        Ok(())
    }
}
