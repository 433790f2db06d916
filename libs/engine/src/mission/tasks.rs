//! A task's way through its phases, and what each change means for the others.

use std::collections::BTreeMap;

use regatta_graph::order::Order;
use regatta_proto::event::Detail;
use regatta_proto::{
    AttemptSpec, Failure, FailureKind, TaskChanged, TaskKind, TaskPhase, TaskSpec,
};

use super::Step;
use super::Stop;
use crate::Refusal;
use crate::task::TaskRecord;
use crate::task::{Member, TaskState};

/// A rank has a task's priority, the longest chain that waits for it, and its position, this many bits each.
const RANK_BITS: u32 = 20;
/// Before all that have not started.
pub const AT_ONCE: i64 = i64::MIN;

impl Step<'_> {
    /// Adds admitted tasks. `known` says of each earlier one that they need whether it is done.
    pub(super) fn add_tasks(
        &mut self,
        tasks: &[TaskSpec],
        known: &BTreeMap<String, bool>,
    ) -> Result<(), Stop> {
        let order = Order::of(tasks, |id| known.contains_key(id))
            .map_err(|fault| Refusal::NotNow(fault.message))?;
        for (task, height) in tasks.iter().zip(order.height) {
            let unmet = task.needs.iter().filter(|id| known.get(*id) != Some(&true)).count();
            let phase = if unmet == 0 { TaskPhase::Ready } else { TaskPhase::Waiting };
            let urgency = (i64::from(task.priority) << RANK_BITS) + height as i64;
            let rank = i64::from(self.state().members) - (urgency << RANK_BITS);
            let member = Member { phase: phase.into(), turn: rank, rank, ..Member::default() };
            self.rows.insert(
                task,
                TaskState { member: Some(member.into()), ..TaskState::default() },
                unmet,
            );
            self.state().recount(TaskPhase::Unspecified, phase);
            self.record(&task.id, Detail::TaskAdded(task.clone())).blobs =
                task.blobs().cloned().collect();
        }
        Ok(())
    }

    /// Moves a task to a phase, in which it keeps its turn. The caller saves it.
    pub(super) fn enter(&mut self, task: &mut TaskRecord, phase: TaskPhase) {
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
            self.state().review.phase = phase;
        }
    }

    pub(super) fn move_to(&mut self, mut task: TaskRecord, phase: TaskPhase) -> Result<(), Stop> {
        let is_final = |phase| matches!(phase, TaskPhase::Done | TaskPhase::Failed);
        let has_just_ended = is_final(phase) && !is_final(task.phase());
        self.enter(&mut task, phase);
        if has_just_ended {
            self.conclude_item(&task, phase);
        }
        self.rows.save(task);
        Ok(())
    }

    pub(super) fn next_turn(&mut self) -> i64 {
        self.state().turns += 1;
        self.state().turns
    }

    /// Acts on how a task's own race has come out.
    pub(super) fn review_task(&mut self, mut task: TaskRecord) -> Result<(), Stop> {
        let (phase, (progress, failure)) = (task.phase(), task.facts().progress());
        // An item's row is final.
        let had_no_winner = task.task.item.is_none()
            && task
                .member()
                .failure
                .as_ref()
                .is_some_and(|failure| failure.kind() == FailureKind::NoWinner);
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
                self.fail(task, Failure::new(FailureKind::Agent, silence))
            }
            TaskPhase::Done => self.complete(task),
            TaskPhase::Failed => self.fail(task, failure.unwrap_or_default()),
            TaskPhase::Queued => {
                (task.member().turn, task.member().failure) = (self.next_turn(), None);
                self.move_to(task, TaskPhase::Queued)
            }
            // It was interrupted, and others may have taken its paths since.
            TaskPhase::Ready => {
                self.suspend_lease(&task.task.id)?;
                task.member().turn = AT_ONCE;
                self.move_to(task, TaskPhase::Ready)
            }
            progress => self.move_to(task, progress),
        }
    }

    pub(super) fn fail(&mut self, mut task: TaskRecord, failure: Failure) -> Result<(), Stop> {
        self.release(&task.task);
        task.member().failure = Some(failure);
        self.move_to(task, TaskPhase::Failed)
    }

    /// Marks a task done, and lets in those that waited for it or that it proposes.
    pub(super) fn complete(&mut self, mut task: TaskRecord) -> Result<(), Stop> {
        self.release(&task.task);
        for dependent in self.rows.dependents(&task.task.id)? {
            self.rows.add_unmet(&dependent, -1);
            self.unblocked.extend((self.rows.unmet(&dependent) == 0).then_some(dependent));
        }
        if let Err(cause) = self.add_follow_ups(&task)? {
            task.member().notes.push(format!("its follow-ups were left out: {cause}"));
        }
        task.member().turn = self.next_turn();
        self.move_to(task, TaskPhase::Done)
    }

    pub(super) fn make_unblocked_ready(&mut self) -> Result<(), Stop> {
        self.rows.load(&self.unblocked)?;
        for id in std::mem::take(&mut self.unblocked) {
            if self.rows.get(&id)?.phase() == TaskPhase::Waiting {
                self.move_to(self.rows.task(&id)?, TaskPhase::Ready)?;
            }
        }
        Ok(())
    }

    /// Adds all of them, or says why none.
    fn add_follow_ups(&mut self, parent: &TaskRecord) -> Result<Result<(), String>, Stop> {
        let graph = self.terms().graph.clone().unwrap_or_default();
        let mut tasks =
            super::briefing::result_of(parent).map(|result| result.follow_ups).unwrap_or_default();
        if tasks.is_empty() || graph.draft || parent.task.item.is_some() {
            return Ok(Ok(()));
        }
        if self.state().follow_ups as usize + tasks.len() > graph.max_follow_ups() as usize {
            return Ok(Err(format!("the mission may have {} in all", graph.max_follow_ups())));
        }
        let mut known = BTreeMap::from([(parent.task.id.clone(), true)]);
        for task in &mut tasks {
            *task = follow_up(std::mem::take(task), &parent.task);
            if let Err(cause) = (self.rows.stored.admit_task)(task, &self.terms().checks) {
                return Ok(Err(cause));
            }
            for id in task.needs.iter().chain([&task.id]).filter(|id| **id != parent.task.id) {
                if let Some(earlier) = self.rows.find(id)? {
                    known.insert(id.clone(), earlier.phase() == TaskPhase::Done);
                }
            }
        }
        if let Err(fault) = Order::of(&tasks, |id| known.contains_key(id)) {
            return Ok(Err(fault.message));
        }
        self.state().follow_ups += tasks.len() as u32;
        self.add_tasks(&tasks, &known).map(Ok)
    }
}

/// Completes a task that an agent has proposed. All that runs a command comes from its parent.
fn follow_up(proposed: TaskSpec, parent: &TaskSpec) -> TaskSpec {
    let TaskSpec { id, prompt, kind, mut needs, reads, writes, .. } = proposed;
    needs.push(parent.id.clone());
    let inherits_writes = !parent.is_read_only() && kind != TaskKind::Review as i32;
    let agents = parent.attempts.iter().filter(|attempt| attempt.agent().is_some());
    let anew = |attempt: &AttemptSpec| AttemptSpec {
        entrant: attempt.entrant.clone(),
        ..AttemptSpec::default()
    };
    TaskSpec {
        id,
        prompt,
        kind,
        needs,
        reads,
        writes: writes.or(parent.writes.clone().filter(|_| inherits_writes)),
        attempts: agents.map(anew).collect(),
        checks: parent.checks.clone(),
        priority: parent.priority,
        ..TaskSpec::default()
    }
}
