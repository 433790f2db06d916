//! Making the merge queue's batches, and voiding them.

use std::collections::HashSet;

use regatta_proto::{Contribution, Integrate, JobResult, TaskPhase, TaskSpec};

use super::Stop;
use super::merging::kept;
use super::queue::Batch;
use super::state::run_clean;
use super::{Step, briefing};
use crate::task::{Input, SystemTask, SystemWork, Tip};

impl Step<'_> {
    pub(super) fn form_batches(&mut self) -> Result<(), Stop> {
        loop {
            let state = self.state();
            let reverts = !state.reverting.is_empty() && state.queue.batches.is_empty();
            let has_work = reverts || (state.goes_on() && state.count(&[TaskPhase::Queued]) > 0);
            let is_due = has_work && state.may_merge() && state.queue.room() > 0;
            if !is_due {
                return Ok(());
            }
            self.catch_up()?;
            if self.state().target.is_eager() && !self.leads()? {
                return Ok(());
            }
            if reverts { self.batch_reverts()? } else { self.batch_winners()? }
        }
    }

    fn batch_winners(&mut self) -> Result<(), Stop> {
        let room = self.state().queue.room();
        let tasks = self.rows.in_phase(TaskPhase::Queued, room)?;
        let (mut work, mut known) = (Integrate::default(), None);
        let (mut checks, mut needed) = (Vec::new(), Vec::new());
        for id in &tasks {
            let task = self.rows.task(id)?;
            work.contributions.push(Contribution {
                task_id: id.clone(),
                message: briefing::commit_message(&task),
                candidate: task.facts().winner().map(|(_, winner)| winner.clone()),
                resolves: task
                    .facts()
                    .member()
                    .and_then(|member| member.conflict.as_ref())
                    .map(|conflict| conflict.winner.clone()),
                ..Contribution::default()
            });
            checks.extend(task.task.checks.clone());
            needed.extend(task.task.needs.clone());
            if let Some(run) = task.facts().winners_checks().filter(|_| tasks.len() == 1) {
                known = Some(kept(run, task.facts().plain_scorecard(run, "")));
            }
            self.move_to(task, TaskPhase::Merging)?;
        }
        let own = checks.clone();
        checks.extend(self.state().checks_without(&needed));
        // Those of the batch ahead will stand by the time that this one is judged.
        let ahead =
            Vec::from_iter(self.state().queue.batches.iter().flat_map(|batch| batch.tasks.clone()));
        self.rows.load(&ahead)?;
        for id in ahead {
            let task = self.rows.get(&id)?;
            checks.extend(
                task.facts()
                    .winners_checks()
                    .into_iter()
                    .flat_map(|run| run_clean(&task.task, run)),
            );
        }
        let mut seen = HashSet::new();
        checks.retain(|check| seen.insert(check.clone()));
        let known = known.filter(|_| checks == own);
        let state = self.state();
        let onto = state
            .queue
            .batches
            .last()
            .and_then(|last| last.merged.clone())
            .unwrap_or(state.tip.clone());
        let system_task = SystemTask { work: Some(SystemWork::Batch(work)), known, replaces: None };
        let system_task = self.start_system_task(
            "merge",
            system_task,
            onto,
            TaskSpec { checks, ..TaskSpec::default() },
        )?;
        self.state().queue.batches.push(Batch { system_task, tasks, ..Batch::default() });
        Ok(())
    }

    fn batch_reverts(&mut self) -> Result<(), Stop> {
        let mut work = Integrate { all_or_none: true, ..Integrate::default() };
        self.rows.load(&self.rows.graph.state.reverting)?;
        for id in self.state().reverting.clone() {
            let mut task = self.rows.task(&id)?;
            let (message, member) = (briefing::revert_message(&task), task.member());
            let (undo, undo_link) = (member.merged.clone(), member.merged_link.clone());
            if !undo.is_empty() {
                work.contributions.push(Contribution {
                    task_id: id,
                    message,
                    undo,
                    undo_link,
                    ..Contribution::default()
                });
            }
        }
        let tip = self.state().tip.clone();
        self.batch_alone("revert", work, tip, None)
    }

    /// Has the checks run on the tip as it is.
    pub(super) fn check_tip(&mut self) -> Result<(), Stop> {
        let tip = self.state().tip.clone();
        self.batch_alone("check", Integrate::default(), tip, None)
    }

    /// Starts a batch that has no winners in it. The checks in `known` stand if it comes to their tree.
    pub(super) fn batch_alone(
        &mut self,
        name: &str,
        work: Integrate,
        onto: Tip,
        known: Option<Box<JobResult>>,
    ) -> Result<(), Stop> {
        let system_task = SystemTask { work: Some(SystemWork::Batch(work)), known, replaces: None };
        let state = self.state();
        let checks = state.checks_without(&state.reverting);
        let system_task = self.start_system_task(
            name,
            system_task,
            onto,
            TaskSpec { checks, ..TaskSpec::default() },
        )?;
        self.state().queue.batches.push(Batch { system_task, ..Batch::default() });
        Ok(())
    }

    /// Stops every batch, and has its winners wait again in their old turns.
    pub(super) fn void_batches(&mut self) -> Result<(), Stop> {
        for batch in std::mem::take(&mut self.state().queue.batches) {
            self.void(batch)?;
        }
        self.give_up_lead();
        Ok(())
    }

    pub(super) fn void(&mut self, batch: Batch) -> Result<(), Stop> {
        self.rows.load(batch.tasks.iter().chain([&batch.system_task]))?;
        let system_task = self.rows.task(&batch.system_task)?;
        if system_task.facts().outcome().is_none() {
            self.tell(system_task, &Input::Cancel);
        }
        for id in batch.tasks {
            let task = self.rows.task(&id)?;
            self.move_to(task, TaskPhase::Queued)?;
        }
        Ok(())
    }
}
