//! A task's way through its phases, and what each change means for the others.

use std::collections::BTreeMap;

use regatta_graph::order::Order;
use regatta_proto::event::Detail;
use regatta_proto::{Failure, FailureKind, TaskChanged, TaskPhase, TaskSpec};

use super::Step;
use crate::admission;
use crate::core::{Member, Refusal, TaskState};
use crate::error::Error;
use crate::store::Record;

/// A rank has a task's priority, the longest chain that waits for it, and its position, this many bits each.
const RANK_BITS: u32 = 20;
/// Before all that have not started.
pub const AT_ONCE: i64 = i64::MIN;

impl Step<'_> {
    /// Adds admitted tasks. `known` says of each earlier one that they need whether it is done.
    pub(super) async fn add_tasks(
        &mut self,
        tasks: &[TaskSpec],
        known: &BTreeMap<String, bool>,
    ) -> Result<(), Error> {
        let order = Order::of(tasks, |id| known.contains_key(id))
            .map_err(|fault| Refusal::NotNow(fault.message))?;
        for (task, height) in tasks.iter().zip(order.height) {
            let unmet = task.needs.iter().filter(|id| known.get(*id) != Some(&true)).count();
            let phase = if unmet == 0 { TaskPhase::Ready } else { TaskPhase::Waiting };
            let urgency = (i64::from(task.priority) << RANK_BITS) + height as i64;
            let rank = i64::from(self.state().members) - (urgency << RANK_BITS);
            let member = Member { phase: phase.into(), turn: rank, rank, ..Member::default() };
            self.tables
                .insert(
                    task,
                    &TaskState { member: Some(member.into()), ..TaskState::default() },
                    unmet,
                )
                .await?;
            self.state().recount(TaskPhase::Unspecified, phase);
            self.record(&task.id, Detail::TaskAdded(task.clone())).blobs =
                task.blobs().cloned().collect();
        }
        Ok(())
    }

    /// Moves a task to a phase, in which it keeps its turn. The caller saves it.
    pub(super) fn enter(&mut self, task: &mut Record, phase: TaskPhase) {
        let member = task.member();
        self.state().recount(member.phase(), phase);
        member.set_phase(phase);
        let commit = match phase {
            TaskPhase::Running => {
                member.start.as_ref().map(|start| start.commit.clone()).unwrap_or_default()
            }
            _ => member.commit.clone(),
        };
        let failure = member.failure.clone().filter(|_| phase == TaskPhase::Failed);
        let changed = TaskChanged { phase: phase.into(), round: member.round, failure, commit };
        self.record(&task.task.id, Detail::TaskChanged(changed));
        if task.task.id == TaskSpec::FINAL_REVIEW {
            self.state().set_review(phase);
        }
    }

    pub(super) async fn move_to(
        &mut self,
        mut task: Record,
        phase: TaskPhase,
    ) -> Result<(), Error> {
        self.enter(&mut task, phase);
        if matches!(phase, TaskPhase::Done | TaskPhase::Failed) {
            Box::pin(self.conclude_item(&task, phase)).await?;
        }
        let jobs = task.state.jobs.clone();
        self.tables.save(&mut task, &jobs).await
    }

    pub(super) fn next_turn(&mut self) -> i64 {
        self.state().turns += 1;
        self.state().turns
    }

    /// Acts on how a task's own race has come out.
    pub(super) async fn review_task(&mut self, mut task: Record) -> Result<(), Error> {
        let (phase, (progress, failure)) = (task.member().phase(), task.race().progress());
        // An item's row is final.
        let had_no_winner = task.task.item.is_none()
            && task.member().failure.as_ref().is_some_and(|it| it.kind() == FailureKind::NoWinner);
        let is_racing = matches!(
            phase,
            TaskPhase::Running | TaskPhase::AwaitingPick | TaskPhase::AwaitingAnswer
        );
        if phase == progress || !(is_racing || (phase == TaskPhase::Failed && had_no_winner)) {
            return Ok(());
        }
        let has_no_say =
            task.task.id == TaskSpec::FINAL_REVIEW && super::briefing::result_of(&task).is_none();
        match progress {
            TaskPhase::Done if has_no_say && is_racing => {
                let silence = "it gave no structured result, so it has not accepted anything";
                self.fail(task, Failure::new(FailureKind::Agent, silence)).await
            }
            TaskPhase::Done => self.complete(task).await,
            TaskPhase::Failed => self.fail(task, failure.unwrap_or_default()).await,
            TaskPhase::Queued => {
                (task.member().turn, task.member().failure) = (self.next_turn(), None);
                self.move_to(task, TaskPhase::Queued).await
            }
            // It was interrupted, and others may have taken its paths since.
            TaskPhase::Ready => {
                self.suspend_claim(&task.task.id).await?;
                task.member().turn = AT_ONCE;
                self.move_to(task, TaskPhase::Ready).await
            }
            progress => self.move_to(task, progress).await,
        }
    }

    pub(super) async fn fail(&mut self, mut task: Record, failure: Failure) -> Result<(), Error> {
        self.release(&task.task).await?;
        task.member().failure = Some(failure);
        self.move_to(task, TaskPhase::Failed).await
    }

    /// Marks a task done, and lets in those that waited for it or that it proposes.
    pub(super) async fn complete(&mut self, mut task: Record) -> Result<(), Error> {
        self.release(&task.task).await?;
        for dependent in self.tables.dependents(&task.task.id).await? {
            if self.tables.add_unmet(&dependent, -1).await? == 0 {
                let mut dependent = self.tables.take(&dependent).await?;
                if dependent.member().phase() == TaskPhase::Waiting {
                    self.move_to(dependent, TaskPhase::Ready).await?;
                }
            }
        }
        if let Err(cause) = self.add_follow_ups(&task).await? {
            task.member().notes.push(format!("its follow-ups were left out: {cause}"));
        }
        task.member().turn = self.next_turn();
        self.move_to(task, TaskPhase::Done).await
    }

    /// Adds all of them, or says why none.
    async fn add_follow_ups(&mut self, parent: &Record) -> Result<Result<(), String>, Error> {
        let graph = self.terms().graph.clone().unwrap_or_default();
        let mut tasks =
            super::briefing::result_of(parent).map(|it| it.follow_ups).unwrap_or_default();
        if tasks.is_empty() || graph.draft || parent.task.item.is_some() {
            return Ok(Ok(()));
        }
        if self.state().follow_ups as usize + tasks.len() > graph.max_follow_ups() as usize {
            return Ok(Err(format!("the mission may have {} in all", graph.max_follow_ups())));
        }
        let mut known = BTreeMap::from([(parent.task.id.clone(), true)]);
        for task in &mut tasks {
            if let Err(problem) = admission::follow_up(task, &parent.task, self.terms()) {
                return Ok(Err(problem.message));
            }
            for id in task.needs.iter().chain([&task.id]).filter(|id| **id != parent.task.id) {
                if let Some(mut earlier) = self.tables.find(id).await? {
                    known.insert(id.clone(), earlier.member().phase() == TaskPhase::Done);
                }
            }
        }
        if let Err(fault) = Order::of(&tasks, |id| known.contains_key(id)) {
            return Ok(Err(fault.message));
        }
        self.state().follow_ups += tasks.len() as u32;
        self.add_tasks(&tasks, &known).await.map(Ok)
    }
}
