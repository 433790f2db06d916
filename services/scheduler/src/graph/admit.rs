//! Starting tasks: in their turn, within the graph's window, and under their leases.

use regatta_graph::paths::Lease;
use regatta_proto::{TaskPhase, TaskSpec};

use super::leases::LEAD;
use super::{Step, briefing};
use crate::core::{Halt, Input, TaskState, Tip};
use crate::error::Error;
use crate::store::Record;

/// How many tasks may wait for a lease. Those after them stay ready, and have not asked.
const MAX_WAITING: usize = 512;
/// How many winners may wait in the merge queue before no more tasks start.
const MAX_QUEUED: usize = 256;
/// How many ready tasks are read at a time, besides those that there is room for.
const LOOK_AHEAD: usize = 8;

impl Step<'_> {
    fn room(&mut self) -> usize {
        let parallel = self.terms().graph.as_ref().map_or(0, |graph| graph.parallel as usize);
        let state = self.state();
        let is_open = state.goes_on() && state.count(&[TaskPhase::Queued]) < MAX_QUEUED;
        if is_open { parallel.saturating_sub(state.count(&[TaskPhase::Running])) } else { 0 }
    }

    pub(super) async fn admit(&mut self) -> Result<(), Error> {
        if self.room() > 0 && self.state().count(&[TaskPhase::AwaitingLease]) > 0 {
            let mission_id = self.tables.graph.id.clone();
            let waiting = self
                .claims()
                .await?
                .iter()
                .filter(|it| it.mission_id == mission_id && !it.is_granted);
            for task_id in
                waiting.map(|it| it.task_id.clone()).filter(|id| id != LEAD).collect::<Vec<_>>()
            {
                let is_free = self.room() > 0 && self.may_have(&task_id).await?;
                if is_free
                    && let mut task = self.tables.take(&task_id).await?
                    && task.member().phase() == TaskPhase::AwaitingLease
                {
                    self.grant(&task_id).await?;
                    self.launch(task).await?;
                }
            }
        }
        loop {
            let (ready, limit) = (self.state().count(&[TaskPhase::Ready]), self.room());
            if ready == 0 || limit == 0 {
                return Ok(());
            }
            for id in self.tables.in_phase(TaskPhase::Ready, limit + LOOK_AHEAD).await? {
                // One that has asked already may be what all the others wait for.
                let is_full = self.state().count(&[TaskPhase::AwaitingLease]) >= MAX_WAITING;
                if self.room() == 0 || (is_full && self.own_claim(&id).await?.is_none()) {
                    return Ok(());
                }
                let task = self.tables.take(&id).await?;
                // Its last round is still being tidied up, after which it is reviewed again.
                if task.race().has_live_jobs() {
                    continue;
                } else if Lease::of(&task.task).is_empty() || self.claim(&task.task).await? {
                    self.launch(task).await?;
                } else {
                    self.move_to(task, TaskPhase::AwaitingLease).await?;
                }
            }
            if self.state().count(&[TaskPhase::Ready]) == ready {
                return Ok(());
            }
        }
    }

    /// Carries on with a round that was interrupted, or else starts one from the tip.
    async fn launch(&mut self, mut task: Record) -> Result<(), Error> {
        if task.state.halt() != Halt::Interrupted {
            let briefing = self.brief(&task).await?;
            let mut start = match task.task.elsewhere() {
                Some(item) => Tip::in_source(&item.base, None),
                None => self.state().tip.clone(),
            };
            start.checked.iter_mut().for_each(|run| run.checks.truncate(self.terms().checks.len()));
            let TaskState { member, jobs, earlier_jobs, .. } = std::mem::take(&mut task.state);
            task.state = TaskState {
                member,
                earlier_jobs: [earlier_jobs, jobs].concat(),
                ..TaskState::default()
            };
            let member = task.member();
            (member.start, member.briefing, member.round) =
                (Some(start), briefing, member.round + 1);
            (member.failure, member.notes) = (None, Vec::new());
            task.restate(self.terms());
            if let Err(failure) = self.fund(&mut task).await? {
                return self.fail(task, failure).await;
            }
        }
        self.enter(&mut task, TaskPhase::Running);
        self.tell(&mut task, Input::Resume).await
    }

    async fn brief(&mut self, task: &Record) -> Result<String, Error> {
        let is_final = task.task.id == TaskSpec::FINAL_REVIEW;
        let ids = match is_final {
            true => self.tables.in_phase(TaskPhase::Done, briefing::MAX_SUMMARIES).await?,
            false => task.task.needs.iter().take(briefing::MAX_SUMMARIES).cloned().collect(),
        };
        // The reviewer is to read this mission's result, and not what has landed since.
        if !is_final {
            self.catch_up().await?;
        }
        let mut done = Vec::new();
        for id in ids {
            done.push(self.tables.take(&id).await?);
        }
        Ok(briefing::for_task(&self.tables.graph, task, &done))
    }
}
