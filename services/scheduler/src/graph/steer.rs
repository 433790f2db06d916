//! What callers tell a graph: to stop, to go on, to try again, and to back a task out.

use std::collections::BTreeSet;

use regatta_proto::event::Detail;
use regatta_proto::{Decided, MissionState, StopRequested, TaskPhase, TaskSpec};

use super::Step;
use super::leases::LEAD;
use crate::core::{Chore, Halt, Input, Refusal, digest_of};
use crate::error::Error;
use crate::store::Record;

const ALL: usize = usize::MAX;
const RACING: [TaskPhase; 5] = {
    use TaskPhase::*;
    [Ready, AwaitingLease, Running, AwaitingAnswer, AwaitingPick]
};

impl Step<'_> {
    /// Its leases lapsed with its driver, so each task keeps its work and then asks for its own again.
    pub(super) async fn recover(&mut self) -> Result<(), Error> {
        self.tell_all(&[TaskPhase::Running], || Input::Interrupt).await?;
        for id in self.tables.at_work(i64::MAX).await? {
            let mut member = self.tables.take(&id).await?;
            self.tell(&mut member, Input::Recover).await?;
        }
        self.suspend_claim(LEAD).await
    }

    pub(super) async fn halt(&mut self, halt: Halt) -> Result<(), Error> {
        let (state, cancel) = (self.state(), halt == Halt::Cancelled);
        match state.status() {
            MissionState::Complete | MissionState::Refused | MissionState::Previewed if cancel => {
                return Err(Refusal::Ended.into());
            }
            _ if state.halt() == halt || state.halt() == Halt::Cancelled => return Ok(()),
            MissionState::Running => {}
            _ if cancel => {}
            _ => return Ok(()),
        }
        self.record("", Detail::StopRequested(StopRequested { cancel }));
        self.wind_down(halt).await
    }

    pub(super) async fn abandon(&mut self, decided: Decided) -> Result<(), Error> {
        let state = self.state();
        match state.status() {
            _ if state.halt() == Halt::Cancelled => return Err(state.ended().into()),
            MissionState::Refused => return Err(Refusal::Ended.into()),
            MissionState::Running => return Err(Refusal::StillRunning.into()),
            MissionState::Complete if state.target.landed.is_some() => {
                return Err(Refusal::AlreadyLanded.into());
            }
            _ => {}
        }
        if digest_of(&self.whole().await?.0.tasks) != decided.digest {
            return Err(Refusal::ViewChanged.into());
        }
        let state = self.state();
        (state.is_abandoned, state.target.clearance) = (true, None);
        self.record("", Detail::Abandoned(decided));
        self.wind_down(Halt::Cancelled).await
    }

    async fn wind_down(&mut self, halt: Halt) -> Result<(), Error> {
        self.state().set_halt(halt);
        Box::pin(self.close_lanes()).await?;
        // A batch that is cleared may be landing this very moment, and a push has to be heard out.
        let kept = usize::from(self.state().target.clearance.is_some())
            .min(self.state().queue.batches.len());
        for batch in self.state().queue.batches.split_off(kept) {
            self.void(batch).await?;
        }
        if let Some(id) = self.state().chore.clone() {
            let mut errand = self.tables.take(&id).await?;
            if errand.race().errand().is_some_and(|it| it.chore == Some(Chore::Open(()))) {
                self.state().chore = None;
                self.tell(&mut errand, Input::Cancel).await?;
            }
        }
        match halt == Halt::Cancelled {
            true => self.tell_all(&RACING, || Input::Cancel).await,
            false => self.tell_all(&[TaskPhase::Running], || Input::Interrupt).await,
        }
    }

    async fn tell_all(
        &mut self,
        phases: &[TaskPhase],
        input: impl Fn() -> Input,
    ) -> Result<(), Error> {
        for phase in phases {
            for id in self.tables.in_phase(*phase, ALL).await? {
                let mut task = self.tables.take(&id).await?;
                if task.member().start.is_some() {
                    self.tell(&mut task, input()).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn resume(&mut self) -> Result<(), Error> {
        let state = self.state();
        match (state.halt(), state.status()) {
            // Its jobs may still have to be wound up.
            (Halt::Cancelled, MissionState::Running) => {}
            (Halt::Cancelled, _) => return Err(state.ended().into()),
            (_, MissionState::Refused) => {}
            _ => (state.halt, state.trouble) = (Halt::None.into(), None),
        }
        Ok(())
    }

    fn reopen(&mut self) -> Result<(), Error> {
        match (self.state().halt(), self.state().status()) {
            (Halt::Cancelled, _) => Err(self.state().ended().into()),
            (_, MissionState::Refused) => Err(Refusal::Ended.into()),
            _ => self.resume(),
        }
    }

    pub(super) async fn retry(&mut self, named: Vec<String>) -> Result<(), Error> {
        self.reopen()?;
        let ids = if named.is_empty() {
            self.tables.in_phase(TaskPhase::Failed, ALL).await?
        } else {
            named
        };
        if ids.is_empty() {
            return Err(Refusal::NotNow("no task has failed".to_owned()).into());
        }
        for id in &ids {
            let phase = self.tables.take(id).await?.member().phase();
            if !matches!(phase, TaskPhase::Failed | TaskPhase::Reverted) {
                return Err(
                    Refusal::NotNow(format!("`{id}` has not failed and was not reverted")).into()
                );
            }
        }
        // What has landed was reviewed, and what is done now has to be too.
        if self.state().target.is_eager
            && self.terms().graph.as_ref().is_some_and(|it| it.reviewer.is_some())
        {
            if !self.state().reverting.is_empty() {
                return Err(Refusal::NotNow("a revert is under way".to_owned()).into());
            }
            let state = self.state();
            (state.target.is_eager, state.root) = (false, state.tip.commit.clone());
        }
        for mut task in self.with_dependents(ids, TaskPhase::Reverted).await? {
            // It runs when all else is done.
            if task.task.id == TaskSpec::FINAL_REVIEW {
                self.state().reviewed.clear();
                continue;
            }
            let is_ready = self.tables.add_unmet(&task.task.id, 0).await? == 0;
            let member = task.member();
            (member.turn, member.conflict) = (member.rank, None);
            self.move_to(task, if is_ready { TaskPhase::Ready } else { TaskPhase::Waiting })
                .await?;
        }
        Ok(())
    }

    pub(super) async fn revert(&mut self, id: &str) -> Result<(), Error> {
        let phase = self.tables.take(id).await?.member().phase();
        let state = self.state();
        let is_landing = state.target.clearance.is_some() || !state.reverting.is_empty();
        let under_way =
            state.count(&RACING) + state.count(&[TaskPhase::Queued, TaskPhase::Merging]);
        if state.status() == MissionState::Running || under_way > 0 || is_landing {
            return Err(Refusal::NotNow("the mission still has work under way".to_owned()).into());
        } else if phase != TaskPhase::Done || id == TaskSpec::FINAL_REVIEW {
            return Err(Refusal::NotNow(format!(
                "`{id}` is not in the result, so there is nothing to revert"
            ))
            .into());
        }
        self.reopen()?;
        let mut tasks = self.with_dependents(vec![id.to_owned()], TaskPhase::Done).await?;
        tasks.sort_by_key(|task| task.race().member().map(|member| -member.turn));
        self.state().reverting = tasks.into_iter().map(|task| task.task.id).collect();
        Ok(())
    }

    pub(super) async fn mark_reverted(&mut self) -> Result<(), Error> {
        for id in std::mem::take(&mut self.state().reverting) {
            for dependent in self.tables.dependents(&id).await? {
                self.tables.add_unmet(&dependent, 1).await?;
            }
            self.state().standing.retain(|check| check.task_id != id);
            let mut task = self.tables.take(&id).await?;
            task.member().commit.clear();
            self.move_to(task, TaskPhase::Reverted).await?;
        }
        Ok(())
    }

    /// These tasks, and those in `phase` that need them at any remove.
    async fn with_dependents(
        &mut self,
        named: Vec<String>,
        phase: TaskPhase,
    ) -> Result<Vec<Record>, Error> {
        let mut seen: BTreeSet<String> = named.into_iter().collect();
        let (mut pending, mut found): (Vec<_>, _) =
            (seen.iter().map(|id| (id.clone(), true)).collect(), Vec::new());
        while let Some((id, is_named)) = pending.pop() {
            let mut task = self.tables.take(&id).await?;
            if is_named || task.member().phase() == phase {
                let dependents = self.tables.dependents(&id).await?.into_iter();
                pending
                    .extend(dependents.filter(|it| seen.insert(it.clone())).map(|it| (it, false)));
                found.push(task);
            }
        }
        Ok(found)
    }
}
