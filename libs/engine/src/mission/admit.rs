//! Starting tasks: in their turn, within the graph's window, and under their leases.

use regatta_graph::paths::Lease;
use regatta_proto::{TaskPhase, TaskSpec};

use super::Stop;
use super::leases::LEAD;
use super::{Step, briefing};
use crate::task::TaskRecord;
use crate::task::{Halt, Input, TaskState, Tip};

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

    pub(super) fn admit(&mut self) -> Result<(), Stop> {
        if self.room() == 0 {
            return Ok(());
        }
        // Read before the leases are gone through, so that a stop does not waste that work.
        let window = self.room() + LOOK_AHEAD;
        self.rows.in_phase(TaskPhase::Ready, window)?;
        self.admit_those_awaiting_leases()?;
        loop {
            let (ready, limit) = (self.state().count(&[TaskPhase::Ready]), self.room());
            if ready == 0 || limit == 0 {
                return Ok(());
            }
            let ids = self.rows.in_phase(TaskPhase::Ready, limit + LOOK_AHEAD)?;
            self.load_with_needs(&ids[..limit.min(ids.len())])?;
            for id in ids {
                // One that has asked already may be what all the others wait for.
                let is_full = self.state().count(&[TaskPhase::AwaitingLease]) >= MAX_WAITING;
                if self.room() == 0 || (is_full && self.own_request(&id)?.is_none()) {
                    return Ok(());
                }
                let task = self.rows.task(&id)?;
                // Its last round is still being tidied up, after which it is reviewed again.
                if task.facts().has_live_jobs() {
                    continue;
                } else if Lease::of(&task.task).is_empty() || self.request_lease(&task.task)? {
                    self.launch(task)?;
                } else {
                    self.move_to(task, TaskPhase::AwaitingLease)?;
                }
            }
            if self.state().count(&[TaskPhase::Ready]) == ready {
                return Ok(());
            }
        }
    }

    fn admit_those_awaiting_leases(&mut self) -> Result<(), Stop> {
        if self.state().count(&[TaskPhase::AwaitingLease]) == 0 {
            return Ok(());
        }
        let mission_id = &self.rows.stored.graph.id;
        let waiting = self.requests()?.iter().filter(|request| {
            request.mission_id == *mission_id && !request.is_granted && request.task_id != LEAD
        });
        // A request already waits for the earlier ones, so granting one stands in no other's way.
        let mut free = Vec::new();
        for id in Vec::from_iter(waiting.map(|request| request.task_id.clone())) {
            if self.may_have(&id)? {
                free.push(id);
            }
        }
        self.load_with_needs(&free)?;
        for id in free {
            if self.room() > 0 && self.rows.get(&id)?.phase() == TaskPhase::AwaitingLease {
                self.grant(&id)?;
                self.launch(self.rows.task(&id)?)?;
            }
        }
        Ok(())
    }

    /// Reads these tasks, and the tasks whose summaries they are given when they start.
    fn load_with_needs(&self, ids: &[String]) -> Result<(), Stop> {
        self.rows.load(ids)?;
        let tasks = ids.iter().map(|id| self.rows.get(id)).collect::<Result<Vec<_>, _>>()?;
        self.rows.load(
            tasks.iter().flat_map(|task| task.task.needs.iter().take(briefing::MAX_SUMMARIES)),
        )
    }

    /// Carries on with a round that was interrupted, or else starts one from the tip.
    fn launch(&mut self, mut task: TaskRecord) -> Result<(), Stop> {
        if task.state.halt() != Halt::Interrupted {
            // A case is to look like any race.
            let briefing =
                if task.task.case().is_some() { String::new() } else { self.brief(&task)? };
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

            if let Err(failure) = self.fund(&mut task)? {
                return self.fail(task, failure);
            }
        }
        self.enter(&mut task, TaskPhase::Running);
        self.tell(task, &Input::Resume);
        Ok(())
    }

    fn brief(&mut self, task: &TaskRecord) -> Result<String, Stop> {
        let is_final = task.task.id == TaskSpec::FINAL_REVIEW;
        let ids = match is_final {
            true => self.rows.in_phase(TaskPhase::Done, briefing::MAX_SUMMARIES)?,
            false => task.task.needs.iter().take(briefing::MAX_SUMMARIES).cloned().collect(),
        };
        // The reviewer is to read this mission's result, and not what has landed since.
        if !is_final {
            self.catch_up()?;
        }
        self.rows.load(&ids)?;
        let done = ids.iter().map(|id| self.rows.get(id)).collect::<Result<Vec<_>, _>>()?;
        Ok(briefing::for_task(&self.rows.graph, task, &done))
    }
}
