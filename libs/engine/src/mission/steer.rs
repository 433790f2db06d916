//! What callers tell a graph: to stop, to go on, to try again, and to back a task out.

use std::collections::BTreeSet;

use regatta_proto::event::Detail;
use regatta_proto::{Decided, MissionState, StopRequested, TaskPhase, TaskSpec};

use super::leases::LEAD;
use super::state::{Halt, Lands};
use super::{Step, Stop};
use crate::Refusal;
use crate::task::{Input, SystemWork, TaskRecord, Tip, digest_of};

const ALL: usize = usize::MAX;
const RACING: [TaskPhase; 5] = {
    use TaskPhase::*;
    [Ready, AwaitingLease, Running, AwaitingAnswer, AwaitingPick]
};

impl Step<'_> {
    /// Its leases lapsed with its driver, so each task keeps its work and then asks for its own again.
    pub(super) fn recover(&mut self) -> Result<(), Stop> {
        self.tell_all(&[TaskPhase::Running], &Input::Interrupt)?;
        let at_work = self.rows.at_work(ALL)?;
        self.rows.load(&at_work)?;
        for id in at_work {
            self.tell(self.rows.task(&id)?, &Input::Recover);
        }
        self.suspend_lease(LEAD)
    }

    pub(super) fn interrupt(&mut self) -> Result<(), Stop> {
        if self.state().halt.is_some() || self.status_before() != MissionState::Running {
            return Ok(());
        }
        self.record("", Detail::StopRequested(StopRequested { cancel: false }));
        self.wind_down(Halt::Interrupted)
    }

    pub(super) fn cancel(&mut self) -> Result<(), Stop> {
        use MissionState::{Complete, Previewed, Refused};
        let (status, state) = (self.status_before(), self.state());
        let is_abandoned = match state.halt {
            _ if matches!(status, Complete | Refused | Previewed) => {
                return Err(Refusal::Ended.into());
            }
            Some(Halt::Ended { is_abandoned, .. }) if state.is_reverting_after_end() => {
                is_abandoned
            }
            Some(Halt::Ended { .. }) => return Ok(()),
            Some(Halt::Interrupted) | None => false,
        };
        self.record("", Detail::StopRequested(StopRequested { cancel: true }));
        self.wind_down(Halt::Ended { is_abandoned, reverts: false })
    }

    pub(super) fn abandon(&mut self, decided: Decided) -> Result<(), Stop> {
        let (status, state) = (self.status_before(), self.state());
        match status {
            _ if state.has_ended() => return Err(state.ended().into()),
            MissionState::Refused => return Err(Refusal::Ended.into()),
            MissionState::Running => return Err(Refusal::StillRunning.into()),
            MissionState::Complete if state.target.landed.is_some() => {
                return Err(Refusal::AlreadyLanded.into());
            }
            _ => {}
        }
        if digest_of(&self.whole()?.0.tasks) != decided.digest {
            return Err(Refusal::ViewChanged.into());
        }
        self.state().target.clearance = None;
        self.record("", Detail::Abandoned(decided));
        self.wind_down(Halt::Ended { is_abandoned: true, reverts: false })
    }

    fn wind_down(&mut self, halt: Halt) -> Result<(), Stop> {
        self.state().halt = Some(halt);
        self.close_lanes()?;
        // A batch that is cleared may be landing this very moment, and a push has to be heard out.
        let kept = usize::from(self.state().target.clearance.is_some())
            .min(self.state().queue.batches.len());
        for batch in self.state().queue.batches.split_off(kept) {
            self.void(batch)?;
        }
        if let Some(id) = self.state().system_task.clone() {
            let system_task = self.rows.task(&id)?;
            if system_task
                .facts()
                .system_task()
                .is_some_and(|system| system.work == Some(SystemWork::Open(())))
            {
                self.state().system_task = None;
                self.tell(system_task, &Input::Cancel);
            }
        }
        match halt {
            Halt::Ended { .. } => self.tell_all(&RACING, &Input::Cancel),
            Halt::Interrupted => self.tell_all(&[TaskPhase::Running], &Input::Interrupt),
        }
    }

    fn tell_all(&mut self, phases: &[TaskPhase], input: &Input) -> Result<(), Stop> {
        for phase in phases {
            for id in self.rows.in_phase(*phase, ALL)? {
                let mut task = self.rows.task(&id)?;
                if task.member().start.is_some() {
                    self.tell(task, input);
                }
            }
        }
        Ok(())
    }

    pub(super) fn resume(&mut self) -> Result<(), Stop> {
        let (status, state) = (self.status_before(), self.state());
        match (state.has_ended(), status) {
            (true, _) if state.is_reverting_after_end() => state.stalled_by = None,
            // Its jobs may still have to be wound up.
            (true, MissionState::Running) => {}
            (true, _) => return Err(state.ended().into()),
            (_, MissionState::Refused) => {}
            _ => (state.halt, state.stalled_by) = (None, None),
        }
        Ok(())
    }

    fn reopen(&mut self) -> Result<(), Stop> {
        match (self.state().has_ended(), self.status_before()) {
            (true, _) => Err(self.state().ended().into()),
            (_, MissionState::Refused) => Err(Refusal::Ended.into()),
            _ => self.resume(),
        }
    }

    pub(super) fn retry(&mut self, named: Vec<String>) -> Result<(), Stop> {
        self.reopen()?;
        let ids =
            if named.is_empty() { self.rows.in_phase(TaskPhase::Failed, ALL)? } else { named };
        if ids.is_empty() {
            return Err(Refusal::NotNow("no task has failed".to_owned()).into());
        }
        self.rows.load(&ids)?;
        for id in &ids {
            let phase = self.rows.get(id)?.phase();
            if !matches!(phase, TaskPhase::Failed | TaskPhase::Reverted) {
                return Err(
                    Refusal::NotNow(format!("`{id}` has not failed and was not reverted")).into()
                );
            }
        }
        // What has landed was reviewed, and what is done now has to be too.
        if self.state().target.is_eager()
            && self.terms().graph.as_ref().is_some_and(|graph| graph.reviewer.is_some())
        {
            if !self.state().reverting.is_empty() {
                return Err(Refusal::NotNow("a revert is under way".to_owned()).into());
            }
            self.state().defer_landing();
        }
        for mut task in self.with_dependents(ids, TaskPhase::Reverted)? {
            // It runs when all else is done.
            if task.task.id == TaskSpec::FINAL_REVIEW {
                self.state().review.tree.clear();
                continue;
            }
            let is_ready = self.rows.unmet(&task.task.id) == 0;
            let member = task.member();
            (member.turn, member.conflict) = (member.rank, None);
            self.move_to(task, if is_ready { TaskPhase::Ready } else { TaskPhase::Waiting })?;
        }
        Ok(())
    }

    pub(super) fn revert(&mut self, id: &str, onto: Option<Tip>) -> Result<(), Stop> {
        let phase = self.rows.get(id)?.phase();
        let (status, state) = (self.status_before(), self.state());
        let has_ended = state.has_ended();
        let is_landing = state.target.clearance.is_some() || !state.reverting.is_empty();
        let under_way =
            state.count(&RACING) + state.count(&[TaskPhase::Queued, TaskPhase::Merging]);
        if status == MissionState::Refused {
            return Err(Refusal::Ended.into());
        } else if status == MissionState::Running || (under_way > 0 && !has_ended) || is_landing {
            return Err(Refusal::NotNow("the mission still has work under way".to_owned()).into());
        } else if phase != TaskPhase::Done || id == TaskSpec::FINAL_REVIEW {
            return Err(Refusal::NotNow(format!(
                "`{id}` is not in the result, so there is nothing to revert"
            ))
            .into());
        }
        let mut tasks = self.with_dependents(vec![id.to_owned()], TaskPhase::Done)?;
        if has_ended {
            self.reopen_for_revert(&mut tasks)?
        } else {
            self.reopen()?
        }
        let target = &mut self.state().target;
        target.moved = onto.filter(|_| target.is_wanted()).or(target.moved.take());
        tasks.sort_by_key(|task| -task.turn());
        for mut task in tasks.clone() {
            task.member().was_reverted = task.task.id == id;
            self.rows.save(task);
        }
        self.state().reverting = tasks.into_iter().map(|task| task.task.id).collect();
        Ok(())
    }

    /// A mission that has ended delivers nothing more, but what it has landed can be backed out.
    /// Keeps those of `tasks` that have landed, of which the first must be one.
    fn reopen_for_revert(&mut self, tasks: &mut Vec<TaskRecord>) -> Result<(), Stop> {
        let state = self.state();
        let target = &mut state.target;
        let has_landed = |task: &TaskRecord| match target.lands {
            Lands::Never => false,
            Lands::EachBatch => true,
            Lands::AtEnd { landed_turns } => task.turn() <= landed_turns,
        };
        let Some(landed) = target.landed.clone().filter(|_| has_landed(&tasks[0])) else {
            return Err(state.ended().into());
        };
        tasks.retain(has_landed);
        if std::mem::replace(&mut target.lands, Lands::EachBatch) != Lands::EachBatch {
            state.tip = Tip::in_source(&landed.commit, state.tip.upload.take());
            state.standing.clear();
        }
        if let Some(Halt::Ended { reverts, .. }) = &mut state.halt {
            *reverts = true;
        }
        state.stalled_by = None;
        Ok(())
    }

    pub(super) fn mark_reverted(&mut self) -> Result<(), Stop> {
        self.rows.load(&self.rows.graph.state.reverting)?;
        self.rows.load_dependents(&self.rows.graph.state.reverting)?;
        for id in std::mem::take(&mut self.state().reverting) {
            for dependent in self.rows.dependents(&id)? {
                self.rows.add_unmet(&dependent, 1);
            }
            self.state().standing.retain(|check| check.task_id != id);
            let mut task = self.rows.task(&id)?;
            task.member().commit.clear();
            self.move_to(task, TaskPhase::Reverted)?;
        }
        Ok(())
    }

    /// These tasks, and those in `phase` that need them at any remove.
    fn with_dependents(
        &mut self,
        named: Vec<String>,
        phase: TaskPhase,
    ) -> Result<Vec<TaskRecord>, Stop> {
        let (mut seen, mut found) = (BTreeSet::from_iter(named), Vec::new());
        let mut layer = Vec::from_iter(seen.iter().cloned());
        while !layer.is_empty() {
            self.rows.load(&layer)?;
            self.rows.load_dependents(&layer)?;
            let are_named = found.is_empty();
            for id in std::mem::take(&mut layer) {
                let task = self.rows.task(&id)?;
                if are_named || task.phase() == phase {
                    layer.extend(
                        self.rows.dependents(&id)?.into_iter().filter(|id| seen.insert(id.clone())),
                    );
                    found.push(task);
                }
            }
        }
        Ok(found)
    }
}
