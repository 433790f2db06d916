//! Making the merge queue's batches, and voiding them.

use std::collections::HashSet;

use regatta_proto::{Contribution, Integrate, TaskPhase, TaskSpec};

use super::merging::kept;
use super::queue::Batch;
use super::{Step, briefing};
use crate::core::{Chore, Errand, Input, Tip};
use crate::error::Error;

impl Step<'_> {
    pub(super) async fn form_batches(&mut self) -> Result<(), Error> {
        loop {
            let state = self.state();
            let reverts = !state.reverting.is_empty() && state.queue.batches.is_empty();
            let has_work = reverts || state.count(&[TaskPhase::Queued]) > 0;
            let is_due = has_work && state.goes_on() && state.queue.room() > 0;
            if !is_due {
                return Ok(());
            }
            self.catch_up().await?;
            if self.state().target.is_eager && !self.leads().await? {
                return Ok(());
            }
            if reverts { self.batch_reverts().await? } else { self.batch_winners().await? }
        }
    }

    async fn batch_winners(&mut self) -> Result<(), Error> {
        let room = self.state().queue.room();
        let tasks = self.tables.in_phase(TaskPhase::Queued, room).await?;
        let (mut work, mut known) = (Integrate::default(), None);
        let (mut checks, mut needed) = (Vec::new(), Vec::new());
        for id in &tasks {
            let task = self.tables.take(id).await?;
            work.contributions.push(Contribution {
                task_id: id.clone(),
                message: briefing::commit_message(&task),
                candidate: task.race().winner().map(|(_, winner)| winner.clone()),
                resolves: task
                    .race()
                    .member()
                    .and_then(|it| it.conflict.as_ref())
                    .map(|it| it.winner.clone()),
                ..Contribution::default()
            });
            checks.extend(task.task.checks.clone());
            needed.extend(task.task.needs.clone());
            if let Some(run) = task.race().winners_checks().filter(|_| tasks.len() == 1) {
                known = Some(kept(run, task.race().scorecard(run, "")));
            }
            self.move_to(task, TaskPhase::Merging).await?;
        }
        let own = checks.clone();
        checks.extend(self.state().checks_without(&needed));
        // Those of the batch ahead will stand by the time that this one is judged.
        for id in
            self.state().queue.batches.iter().flat_map(|it| it.tasks.clone()).collect::<Vec<_>>()
        {
            checks.extend(self.tables.take(&id).await?.task.checks);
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
        let errand = Errand { chore: Some(Chore::Batch(work)), known, replaces: None };
        let errand = self
            .start_errand("merge", errand, onto, TaskSpec { checks, ..TaskSpec::default() })
            .await?;
        self.state().queue.batches.push(Batch { errand, tasks, ..Batch::default() });
        Ok(())
    }

    async fn batch_reverts(&mut self) -> Result<(), Error> {
        let mut work = Integrate { all_or_none: true, ..Integrate::default() };
        for id in self.state().reverting.clone() {
            let mut task = self.tables.take(&id).await?;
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
        self.batch_alone("revert", work, tip).await
    }

    /// Has the checks run on the tip as it is.
    pub(super) async fn check_tip(&mut self) -> Result<(), Error> {
        let tip = self.state().tip.clone();
        self.batch_alone("check", Integrate::default(), tip).await
    }

    /// Starts a batch that has no winners in it.
    pub(super) async fn batch_alone(
        &mut self,
        name: &str,
        work: Integrate,
        onto: Tip,
    ) -> Result<(), Error> {
        let errand = Errand { chore: Some(Chore::Batch(work)), ..Errand::default() };
        let state = self.state();
        let checks = state.checks_without(&state.reverting);
        let errand = self
            .start_errand(name, errand, onto, TaskSpec { checks, ..TaskSpec::default() })
            .await?;
        self.state().queue.batches.push(Batch { errand, ..Batch::default() });
        Ok(())
    }

    /// Stops every batch, and has its winners wait again in their old turns.
    pub(super) async fn void_batches(&mut self) -> Result<(), Error> {
        for batch in std::mem::take(&mut self.state().queue.batches) {
            self.void(batch).await?;
        }
        self.give_up_lead().await
    }

    pub(super) async fn void(&mut self, batch: Batch) -> Result<(), Error> {
        let mut errand = self.tables.take(&batch.errand).await?;
        if errand.race().outcome().is_none() {
            self.tell(&mut errand, Input::Cancel).await?;
        }
        for id in batch.tasks {
            let task = self.tables.take(&id).await?;
            self.move_to(task, TaskPhase::Queued).await?;
        }
        Ok(())
    }
}
