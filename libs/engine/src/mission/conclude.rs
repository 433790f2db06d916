//! A graph's beginning and end: its system tasks that are no batches, and its last steps.

use std::collections::BTreeMap;

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{
    AttemptSpec, Failure, FailureKind, Gather, JobRecord, Mission, MissionSpec, Paths, TaskKind,
    TaskPhase, TaskSpec,
};

use super::state::Activity;
use super::{Step, Stop, briefing, merging};
use crate::delivery::gate;
use crate::task::{SystemWork, TaskRecord};

impl Step<'_> {
    pub(super) fn review_system_task(&mut self, system_task: TaskRecord) -> Result<(), Stop> {
        self.note_batch(&system_task);
        let (facts, state) = (system_task.facts(), self.state());
        let Some(outcome) =
            facts.outcome().filter(|_| state.system_task.as_ref() == Some(&system_task.task.id))
        else {
            return Ok(());
        };
        state.system_task = None;
        let first = facts.first_result().cloned().unwrap_or_default();
        match (facts.system_task().and_then(|system| system.work.as_ref()), outcome) {
            (Some(SystemWork::Push(_)), _) => return self.take_push(&first),
            (_, Err(failure)) => {
                // A result that cannot be left as the branch can still be read and taken.
                state.result.candidate = first.candidate.or(state.result.candidate.take());
                state.stalled_by = Some(failure.clone());
            }
            (Some(SystemWork::Open(())), Ok(())) => {
                state.tip.checked =
                    facts.checked().map(|run| merging::kept(run, facts.scorecard(run, "")));
                (state.tip.tree, state.is_open) = (first.checked_tree, true);
            }
            (_, Ok(())) => {
                let is_delivered =
                    facts.system_task().is_some_and(|system| system.replaces.is_some());
                state.result.delivered.extend(
                    facts.made().filter(|_| is_delivered).map(|candidate| candidate.commit.clone()),
                );
                (state.result.candidate, state.result.missing_artifacts) =
                    (first.candidate, first.missing_artifacts);
                state.result.tip.clone_from(&facts.spec.base);
            }
        }
        Ok(())
    }

    /// Says whether the graph is at work. If its tasks have all come to an end, this starts the next of its last steps.
    pub(super) fn conclude(&mut self) -> Result<Activity, Stop> {
        let is_feeding = self.items_left() > 0 && self.state().goes_on();
        let state = self.state();
        let has_news = state.count(&[TaskPhase::Running]) + state.items.lanes.len() > 0
            || state.queue.batches.iter().any(|batch| !batch.is_over);
        // The mission that it waits for may in turn be waiting for what only a caller can end.
        let for_a_person = state.count(&[TaskPhase::AwaitingPick, TaskPhase::AwaitingAnswer]);
        let needs_caller = for_a_person > 0 || state.target.clearance.is_some();
        let is_idle = !(has_news || (state.waits && !needs_caller) || state.system_task.is_some());
        let is_settled = is_idle && !is_feeding && state.count(&[TaskPhase::Ready]) == 0;
        let is_busy = is_idle && !self.rows.at_work(1)?.is_empty();
        // Tidying up need not hold the last steps back.
        if is_settled && !needs_caller && self.state().goes_on() {
            return self.finish(is_busy);
        }
        let is_at_work = is_busy || !is_idle || (is_feeding && !needs_caller);
        Ok(if is_at_work { Activity::AtWork } else { Activity::Idle })
    }

    fn finish(&mut self, is_busy: bool) -> Result<Activity, Stop> {
        let graph = self.terms().graph.clone().unwrap_or_default();
        let is_fanout = self.terms().fanout.is_some();
        let state = self.state();
        let unfinished = state.count(&[TaskPhase::Waiting, TaskPhase::Failed]);
        let is_whole = unfinished == usize::from(state.review.phase == TaskPhase::Failed);
        let has_branch = !graph.draft && (state.has_merged || (is_whole && !is_fanout));
        let is_delivered = state
            .result
            .candidate
            .as_ref()
            .is_some_and(|result| state.result.delivered.last() == Some(&result.commit));
        if state.tip.checked.is_none() {
            self.check_tip()?;
        } else if graph.reviewer.is_some() && is_whole && state.review.tree != state.tip.tree {
            self.start_review()?;
        } else if is_busy {
            // The last system task brings every idle worktree along, so they should all be idle.
        } else if state.result.tip != state.tip.commit || (has_branch && !is_delivered) {
            let work = Gather { root: state.root.clone(), artifacts: graph.artifacts };
            let replaces =
                has_branch.then(|| state.result.delivered.last().cloned().unwrap_or_default());
            self.start_on_tip("result", SystemWork::Result(work), replaces)?;
        } else {
            return self.pass_gate();
        }
        Ok(Activity::AtWork)
    }

    fn start_review(&mut self) -> Result<(), Stop> {
        self.state().review.tree = self.state().tip.tree.clone();
        match self.rows.find(TaskSpec::FINAL_REVIEW)?.cloned() {
            Some(review) => self.move_to(review, TaskPhase::Ready)?,
            None => self.add_tasks(final_review(self.terms()).as_slice(), &BTreeMap::new())?,
        }
        self.admit()
    }

    /// The mission with all its tasks and jobs, in a step that has changed none of those.
    pub(super) fn whole(&self) -> Result<(Mission, Vec<JobRecord>), Stop> {
        Ok(self.rows.whole()?.into_mission(&self.rows.graph))
    }

    fn pass_gate(&mut self) -> Result<Activity, Stop> {
        if !self.rows.changes.tasks.is_empty() {
            self.ask_for_review();
            return Ok(Activity::AtWork);
        }
        let (mission, jobs) = self.whole()?;
        let blockers = gate::of_the_work(&mission, &jobs);
        // With a client there, what has passed would have landed whatever became of the rest.
        let is_reviewed = final_review(self.terms()).is_some();
        let may_land = blockers.is_empty() || (self.terms().land && !is_reviewed);
        let state = self.state();
        // A result that is for a pull request goes through the hooks, and then stays on its branch.
        let is_wanted = state.target.is_wanted() || state.target.awaits_hooks;
        let is_due = may_land && is_wanted && state.tip.link.is_some();
        if let Some(result) = state.result.candidate.clone().filter(|_| is_due) {
            self.land_result(result)?;
            let is_cleared = self.state().target.clearance.is_some();
            return Ok(if is_cleared { Activity::Idle } else { Activity::AtWork });
        } else if let Some(first) = blockers.first() {
            let more = if blockers.len() > 1 {
                format!(" (and {} more)", blockers.len() - 1)
            } else {
                String::new()
            };
            let mut hint = format!("`regatta gate {}` lists what is lacking", mission.id);
            if first.kind != "task" && !mission.branch.is_empty() {
                hint +=
                    &format!("; a mission or a race with `--base {}` can add it", mission.branch);
            }
            let hold = Failure::new(FailureKind::Gate, format!("{}{more}", first.message));
            return Ok(Activity::Blocked(hold.with_hint(hint)));
        }
        Ok(Activity::Idle)
    }
}

/// The task that a graph's reviewer is given, if it has one.
pub fn final_review(terms: &MissionSpec) -> Option<TaskSpec> {
    let entrant = Some(Entrant::Agent(terms.graph.as_ref()?.reviewer.clone()?));
    Some(TaskSpec {
        id: TaskSpec::FINAL_REVIEW.to_owned(),
        prompt: briefing::FINAL_REVIEW.to_owned(),
        kind: TaskKind::Review.into(),
        attempts: vec![AttemptSpec { id: "reviewer".to_owned(), entrant, approach: String::new() }],
        writes: Some(Paths::default()),
        ..TaskSpec::default()
    })
}
