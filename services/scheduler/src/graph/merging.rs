//! Acting on how each batch of the merge queue comes out.

use regatta_graph::name_some;
use regatta_proto::event::Detail;
use regatta_proto::{
    BatchJudged, Failure, FailureKind, Integrate, JobResult, Merged, Scorecard, TaskPhase,
};

use super::tasks::AT_ONCE;
use super::{Landed, Step};
use crate::core::{Chore, Conflict, Tip};
use crate::error::Error;
use crate::store::Record;

impl Step<'_> {
    /// Notes how far a batch has come. It is judged in its turn.
    pub(super) fn note_batch(&mut self, errand: &Record) {
        let (race, state) = (errand.race(), self.state());
        let Some(batch) =
            state.queue.batches.iter_mut().find(|it| it.errand == errand.task.id && !it.is_over)
        else {
            return;
        };
        batch.is_over = race.outcome().is_some();
        if race.first_result().is_some_and(|result| result.failure.is_none()) {
            batch.merged = Some(outcome_tip(errand));
        }
    }

    pub(super) async fn judge_batches(&mut self) -> Result<(), Error> {
        while self.state().goes_on() && self.state().target.clearance.is_none() {
            let Some(head) = self.state().queue.batches.first().filter(|it| it.is_over).cloned()
            else {
                break;
            };
            let errand = self.tables.take(&head.errand).await?;
            let (tip, failure) = self.judge(&errand);
            let judged = BatchJudged {
                task_ids: head.tasks.clone(),
                onto: errand.race().spec.base.clone(),
                tree: tip.tree.clone(),
                failure: failure.clone(),
            };
            self.record(&head.errand, Detail::BatchJudged(judged));
            let runs = errand
                .state
                .jobs
                .iter()
                .flat_map(|job| &job.result)
                .flat_map(|result| &result.logs);
            self.state().check_runs +=
                runs.filter(|log| matches!(&*log.name, "check-1" | "check-1-again")).count() as u32;

            let (work, made) = (work_of(&errand), errand.race().made());
            let is_red = failure
                .as_ref()
                .is_some_and(|it| matches!(it.kind(), FailureKind::Check | FailureKind::Setup));
            match (failure, made) {
                // Only the tip was checked, and whether that passed is for others to act on.
                (Some(_), None) if is_red && work == Integrate::default() => {
                    self.accept(tip, None).await?
                }
                (Some(failure), _) if is_red && !work.all_or_none => {
                    self.reject(&errand, failure).await?
                }
                (Some(failure), _) => self.give_up(&work, failure).await?,
                (None, Some(made)) if self.state().target.is_eager => {
                    self.state().queue.batches[0].merged = Some(tip);
                    self.clear(made.clone());
                }
                (None, _) => self.accept(tip, None).await?,
            }
        }
        Ok(())
    }

    /// The tip that the first batch would make, and why it must not.
    fn judge(&mut self, errand: &Record) -> (Tip, Option<Failure>) {
        let (race, current) = (errand.race(), &self.state().tip);
        let mut tip = if race.made().is_some() || work_of(errand).replay.is_some() {
            outcome_tip(errand)
        } else {
            current.clone()
        };
        let Some(run) = race.checked() else {
            return (tip, race.outcome().and_then(Result::err).cloned());
        };
        let mut card = race.scorecard(run, "");
        card.compare_with(current.checked.as_ref().map_or(&[], |it| &it.checks));
        let failure = card.failure.clone().or_else(|| {
            let check = card.first_failed()?;
            let named =
                check.tests.iter().flat_map(|it| &it.failures).next().unwrap_or(&check.last_line);
            let how = if check.timed_out { "times out" } else { "fails" };
            let words = if named.is_empty() { String::new() } else { format!(": {named}") };
            Some(Failure::new(FailureKind::Check, format!("`{}` {how}{words}", check.command)))
        });
        let is_stale = race.made().is_some_and(|made| made.tree != card.tree);
        let stale =
            is_stale.then(|| Failure::new(FailureKind::Host, "the checks ran on another tree"));
        tip.tree.clone_from(&card.tree);
        tip.checked = Some(kept(run, card));
        (tip, failure.or(stale))
    }

    /// Makes the first batch the tip, once it has landed if it has to.
    pub(super) async fn accept(&mut self, tip: Tip, landed: Option<&Landed>) -> Result<(), Error> {
        let batch = self.state().queue.accept();
        let errand = self.tables.take(&batch.errand).await?;
        let (work, result) =
            (work_of(&errand), errand.race().first_result().cloned().unwrap_or_default());
        self.state().tip = tip;
        self.state().has_merged |= result.candidate.is_some();
        if self.state().queue.batches.is_empty() {
            self.give_up_lead().await?;
        }
        if work.replay.is_some() {
            self.state().root.clone_from(&errand.race().spec.base);
            return self
                .rename_commits(result.merged.into_iter().map(|it| (it.task_id, it.commit)))
                .await;
        } else if work.all_or_none {
            return self.mark_reverted().await;
        }
        for Merged { task_id, commit, conflicts, resolved } in result.merged {
            let mut task = self.tables.take(&task_id).await?;
            if !conflicts.is_empty() {
                self.settle_conflict(task, &conflicts).await?;
                continue;
            }
            let member = task.member();
            member.notes.extend(
                resolved.then(|| "a remembered resolution settled its conflicts".to_owned()),
            );
            member
                .notes
                .extend(commit.is_empty().then(|| "its change was all there already".to_owned()));
            member.commit =
                landed.and_then(|it| it.task_commits.get(&task_id)).unwrap_or(&commit).clone();
            (member.merged, member.merged_link) = (commit, result.link.clone());
            self.state().uphold(&task.task);
            self.complete(task).await?;
        }
        Ok(())
    }

    /// A conflict stands only now that all before it has been accepted.
    async fn settle_conflict(&mut self, mut task: Record, files: &[String]) -> Result<(), Error> {
        let (race, id) = (task.race(), &self.tables.graph.id);
        let failure = Failure::new(FailureKind::Conflict, format!("its winner conflicts with what was merged before it, in {}", name_some(files)))
            .with_hint(format!("`regatta retry {id}` starts it again from there; `repair = true` has its agent resolve conflicts"));
        let may_repair =
            self.terms().policy().repair && race.member().is_some_and(|it| it.conflict.is_none());
        let conflict = race.winner().filter(|_| may_repair).and_then(|(attempt, winner)| {
            Some(Conflict {
                winner: winner.clone(),
                agent: race.attempt_spec(attempt)?.agent()?.clone(),
            })
        });
        if conflict.is_none() {
            return self.fail(task, failure).await;
        }
        let member = task.member();
        (member.conflict, member.failure, member.turn) = (conflict, Some(failure), AT_ONCE);
        // Its lease lapses while its mission is at rest, and another may have taken the paths since.
        self.suspend_claim(&task.task.id).await?;
        self.move_to(task, TaskPhase::Ready).await
    }

    /// Halves a red batch, or ejects its one winner.
    async fn reject(&mut self, errand: &Record, failure: Failure) -> Result<(), Error> {
        let merged = errand
            .race()
            .first_result()
            .into_iter()
            .flat_map(|it| &it.merged)
            .filter(|it| !it.commit.is_empty());
        let culprit =
            <[&Merged; 1]>::try_from(merged.collect::<Vec<_>>()).ok().map(|[only]| &only.task_id);
        let (tip, id) = (self.state().tip.clone(), self.tables.graph.id.clone());
        // Someone else's commit may be what fails.
        let is_doubtful = !tip.has_passed() && tip.commit != self.terms().base;
        self.state().queue.blame(culprit.is_some() && !is_doubtful);
        self.void_batches().await?;
        match culprit {
            None => Ok(()),
            Some(_) if is_doubtful && tip.checked.is_none() => self.check_tip().await,
            Some(_) if is_doubtful => {
                let message = format!(
                    "{} fails the checks by itself, at {:.10}",
                    self.state().target.branch,
                    tip.commit
                );
                let hint =
                    format!("put it right, and `regatta resume {id}` lands the winners that wait");
                self.state().trouble =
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
                    errand.task.id
                );
                let task = self.tables.take(culprit).await?;
                self.fail(task, Failure::new(FailureKind::Check, message).with_hint(hint)).await
            }
        }
    }

    /// Holds the queue, for a batch that cannot be halved or whose failure says nothing of its winners.
    async fn give_up(&mut self, work: &Integrate, failure: Failure) -> Result<(), Error> {
        let id = self.tables.graph.id.clone();
        let (what, hint) = match (&work.replay, work.all_or_none) {
            (Some(_), _) => (
                format!("the result cannot go on {} as that is now", self.state().target.branch),
                format!(
                    "merge regatta/{id} by hand, or change the target and run `regatta land {id}`"
                ),
            ),
            (None, true) => (
                "nothing was reverted".to_owned(),
                format!("`regatta resume {id}` puts this aside"),
            ),
            (None, false) => (
                "the merge queue cannot go on".to_owned(),
                format!("`regatta resume {id}` tries again"),
            ),
        };
        let message = format!("{what}: {}", failure.message);
        self.state().trouble = Some(Failure { message, hint, ..failure });
        self.state().reverting.clear();
        self.void_batches().await
    }
}

fn work_of(errand: &Record) -> Integrate {
    match errand.race().errand().and_then(|it| it.chore.clone()) {
        Some(Chore::Batch(work)) => work,
        _ => Integrate::default(),
    }
}

/// What a batch has merged, or else what it started from.
fn outcome_tip(errand: &Record) -> Tip {
    let race = errand.race();
    let start = race.member().and_then(|it| it.start.clone()).unwrap_or_default();
    let link = race.first_result().and_then(|it| it.link.clone());
    race.made().map_or(start.clone(), |made| Tip {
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
