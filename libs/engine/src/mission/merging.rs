//! Acting on how each batch of the merge queue comes out.

use regatta_graph::name_some;
use regatta_proto::event::Detail;
use regatta_proto::{
    BatchJudged, CheckResult, Failure, FailureKind, Integrate, JobKind, JobResult, Merged,
    Scorecard, TaskPhase,
};

use super::Stop;
use super::tasks::AT_ONCE;
use super::{Landed, Step};
use crate::delivery;
use crate::task::TaskRecord;
use crate::task::{SystemWork, Tip};

impl Step<'_> {
    /// Notes how far a batch has come. It is judged in its turn.
    pub(super) fn note_batch(&mut self, system_task: &TaskRecord) {
        let (facts, state) = (system_task.facts(), self.state());
        let Some(batch) = state
            .queue
            .batches
            .iter_mut()
            .find(|batch| batch.system_task == system_task.task.id && !batch.is_over)
        else {
            return;
        };
        batch.is_over = facts.outcome().is_some();
        if facts.first_result().is_some_and(|result| result.failure.is_none()) {
            batch.merged = Some(outcome_tip(system_task));
        }
    }

    pub(super) fn judge_batches(&mut self) -> Result<(), Stop> {
        while self.state().may_merge() && self.state().target.clearance.is_none() {
            let Some(head) =
                self.state().queue.batches.first().filter(|batch| batch.is_over).cloned()
            else {
                break;
            };
            let system_task = self.rows.task(&head.system_task)?;
            let (tip, failure) = self.judge(&system_task);
            let judged = BatchJudged {
                task_ids: head.tasks.clone(),
                onto: system_task.facts().spec.base.clone(),
                tree: tip.tree.clone(),
                failure: failure.clone(),
            };
            self.record(&head.system_task, Detail::BatchJudged(judged));
            let runs = system_task
                .state
                .jobs
                .iter()
                .flat_map(|job| &job.result)
                .flat_map(|result| &result.logs);
            self.state().check_runs +=
                runs.filter(|log| matches!(&*log.name, "check-1" | "check-1-again")).count() as u32;

            let (work, made) = (work_of(&system_task), system_task.facts().made());
            let is_red = failure.as_ref().is_some_and(|failure| {
                matches!(failure.kind(), FailureKind::Check | FailureKind::Setup)
            });
            match (failure, made) {
                // Only the tip was checked, and whether that passed is for others to act on.
                (Some(_), None) if is_red && work == Integrate::default() => {
                    self.accept(tip, None)?
                }
                (Some(failure), _) if is_red && !work.all_or_none => {
                    self.reject(&system_task, &tip, failure)?
                }
                (Some(failure), _) => self.give_up(&work, failure)?,
                (None, Some(made)) if self.state().target.is_eager() => {
                    self.state().queue.batches[0].merged = Some(tip);
                    self.clear(made.clone());
                }
                (None, _) => self.accept(tip, None)?,
            }
        }
        Ok(())
    }

    /// The tip that the first batch would make, and why it must not.
    fn judge(&mut self, system_task: &TaskRecord) -> (Tip, Option<Failure>) {
        let (facts, current) = (system_task.facts(), &self.state().tip);
        let mut tip = if facts.made().is_some() || work_of(system_task).replay.is_some() {
            outcome_tip(system_task)
        } else {
            current.clone()
        };
        let Some(run) = facts.checked() else {
            return (tip, facts.outcome().and_then(Result::err).cloned());
        };
        let on_target = facts.stage(JobKind::TargetCheck, "").result();
        let mut card = delivery::compared(facts.plain_scorecard(run, ""), on_target);
        // A replay goes on top of the target, and any other batch on top of the tip.
        if work_of(system_task).replay.is_none() {
            card.compare_with(current.checked.as_ref().map_or(&[], |run| &run.checks));
        }
        let failure =
            delivery::objection(facts.made().map_or(&card.tree, |made| &made.tree), &card);
        tip.tree.clone_from(&card.tree);
        tip.checked = Some(kept(run, card));
        (tip, failure)
    }

    /// Makes the first batch the tip, once it has landed if it has to.
    pub(super) fn accept(&mut self, tip: Tip, landed: Option<&Landed>) -> Result<(), Stop> {
        let batch = self.state().queue.accept();
        self.rows.load(batch.tasks.iter().chain([&batch.system_task]))?;
        self.rows.load_dependents(&batch.tasks)?;
        let system_task = self.rows.task(&batch.system_task)?;
        let (work, result) = (
            work_of(&system_task),
            system_task.facts().first_result().cloned().unwrap_or_default(),
        );
        self.state().tip = tip;
        self.state().has_merged |= result.candidate.is_some();
        if self.state().queue.batches.is_empty() {
            self.give_up_lead();
        }
        if work.replay.is_some() {
            self.state().target.awaits_hooks &= !work.run_hooks;
            self.state().root.clone_from(&system_task.facts().spec.base);
            return self.rename_commits(
                result.merged.into_iter().map(|merged| (merged.task_id, merged.commit)),
            );
        } else if work.all_or_none {
            return self.mark_reverted();
        }
        for Merged { task_id, commit, conflicts, resolved } in result.merged {
            let mut task = self.rows.task(&task_id)?;
            if !conflicts.is_empty() {
                self.settle_conflict(task, &conflicts)?;
                continue;
            }
            let member = task.member();
            member.notes.extend(
                resolved.then(|| "a remembered resolution settled its conflicts".to_owned()),
            );
            member
                .notes
                .extend(commit.is_empty().then(|| "its change was all there already".to_owned()));
            member.commit = landed
                .and_then(|landed| landed.task_commits.get(&task_id))
                .unwrap_or(&commit)
                .clone();
            (member.merged, member.merged_link) = (commit, result.link.clone());
            self.state().uphold(&task.task);
            self.complete(task)?;
        }
        Ok(())
    }

    /// A conflict stands only now that all before it has been accepted.
    fn settle_conflict(&mut self, mut task: TaskRecord, files: &[String]) -> Result<(), Stop> {
        let (facts, id) = (task.facts(), &self.rows.graph.id);
        let failure = Failure::new(FailureKind::Conflict, format!("its winner conflicts with what was merged before it, in {}", name_some(files)))
            .with_hint(format!("`regatta retry {id}` starts it again from there; `repair = true` has its agent resolve conflicts"));
        let may_repair = self.terms().policy().repair
            && facts.member().is_some_and(|member| member.conflict.is_none());
        let conflict = facts.conflict(&failure).filter(|_| may_repair);
        if conflict.is_none() {
            return self.fail(task, failure);
        }
        let member = task.member();
        (member.conflict, member.failure, member.turn) = (conflict, Some(failure), AT_ONCE);
        // Its lease lapses while its mission is at rest, and another may have taken the paths since.
        self.suspend_lease(&task.task.id)?;
        self.move_to(task, TaskPhase::Ready)
    }

    /// Halves a red batch, or ejects its one winner.
    fn reject(
        &mut self,
        system_task: &TaskRecord,
        red: &Tip,
        failure: Failure,
    ) -> Result<(), Stop> {
        let merged = system_task
            .facts()
            .first_result()
            .into_iter()
            .flat_map(|result| &result.merged)
            .filter(|merged| !merged.commit.is_empty());
        let culprit =
            <[&Merged; 1]>::try_from(merged.collect::<Vec<_>>()).ok().map(|[only]| &only.task_id);
        let (tip, id) = (self.state().tip.clone(), self.rows.graph.id.clone());
        // Someone else's commit may be what fails.
        let is_doubtful =
            !tip.has_passed() && !breaks(red, &tip) && tip.commit != self.terms().base;
        self.state().queue.blame(culprit.is_some() && !is_doubtful);
        self.void_batches()?;
        match culprit {
            None => Ok(()),
            Some(_) if is_doubtful && tip.checked.is_none() => self.check_tip(),
            Some(_) if is_doubtful => {
                let message = format!(
                    "{} fails the checks by itself, at {:.10}",
                    self.state().target.branch,
                    tip.commit
                );
                let hint =
                    format!("put it right, and `regatta resume {id}` lands the winners that wait");
                self.state().stalled_by =
                    Some(Failure::new(FailureKind::Check, message).with_hint(hint));
                Ok(())
            }
            Some(culprit) => {
                let message = format!(
                    "its winner passes alone, but merged with those before it, {}",
                    failure.message
                );
                let hint = format!(
                    "`regatta logs {id} {}` shows that; `regatta retry {id}` starts it again from there",
                    system_task.task.id
                );
                let task = self.rows.task(culprit)?;
                self.fail(task, Failure::new(FailureKind::Check, message).with_hint(hint))
            }
        }
    }

    /// Holds the queue, for a batch that cannot be halved or whose failure says nothing of its winners.
    fn give_up(&mut self, work: &Integrate, failure: Failure) -> Result<(), Stop> {
        let id = self.rows.graph.id.clone();
        let (what, hint) = match (&work.replay, work.all_or_none) {
            (Some(_), _) if failure.kind() == FailureKind::Hook => {
                ("the result cannot land".to_owned(), failure.hint.clone())
            }
            (Some(_), _) => (
                format!("the result cannot go on {} as that is now", self.state().target.branch),
                format!(
                    "merge regatta/{id} by hand, or change the target and run `regatta land {id}`"
                ),
            ),
            (None, true) if self.state().is_reverting_after_end() => {
                ("nothing was reverted".to_owned(), "put that right, and revert again".to_owned())
            }
            (None, true) => (
                "nothing was reverted".to_owned(),
                format!(
                    "put that right and revert again, or put this aside with `regatta resume {id}`"
                ),
            ),
            (None, false) => (
                "the merge queue cannot go on".to_owned(),
                format!("`regatta resume {id}` tries again"),
            ),
        };
        let message = format!("{what}: {}", failure.message);
        self.state().stalled_by = Some(Failure { message, hint, ..failure });
        self.state().reverting.clear();
        self.void_batches()
    }
}

/// Whether a check or a test that passes on `before` fails on `after`.
fn breaks(after: &Tip, before: &Tip) -> bool {
    let [after, before] =
        [after, before].map(|tip| tip.checked.as_ref().map_or(&[][..], |run| &run.checks));
    let is_worse = |check: &CheckResult, was: &CheckResult| {
        let tests = check.tests.as_ref().zip(was.tests.as_ref());
        was.exit_code == Some(0) || tests.is_some_and(|(tests, were)| tests.regressions(were) > 0)
    };
    let mut failed = after.iter().filter(|check| !check.passed);
    failed
        .any(|check| before.iter().any(|was| was.command == check.command && is_worse(check, was)))
}

fn work_of(system_task: &TaskRecord) -> Integrate {
    match system_task.facts().system_task().and_then(|system| system.work.clone()) {
        Some(SystemWork::Batch(work)) => work,
        _ => Integrate::default(),
    }
}

/// What a batch has merged, or else what it started from.
fn outcome_tip(system_task: &TaskRecord) -> Tip {
    let facts = system_task.facts();
    let start = facts.member().and_then(|member| member.start.clone()).unwrap_or_default();
    let link = facts.first_result().and_then(|result| result.link.clone());
    facts.made().map_or(start.clone(), |made| Tip {
        commit: made.commit.clone(),
        tree: made.tree.clone(),
        link,
        ..start
    })
}

/// What is kept of a run of the checks, as it was judged.
pub(super) fn kept(run: &JobResult, card: Scorecard) -> Box<JobResult> {
    Box::new(JobResult {
        checks: card.checks,
        failure: card.failure,
        checked_tree: run.checked_tree.clone(),
        ..JobResult::default()
    })
}
