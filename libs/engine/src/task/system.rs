//! A graph's system tasks: the jobs that it runs for itself, such as a merge or a push. Each is stored
//! and driven as a task is, so its jobs are placed, recovered and stopped by the same code, and none
//! makes the graph's own state grow.

use regatta_proto::job::Work;
use regatta_proto::{
    Batch, BatchState, Candidate, Cleanup, Deliver, Failure, JobKind, JobRecord, JobResult,
    Prepare, RunChecks, RunItems,
};

use super::facts::Stage;
use super::{Halt, Step, SystemTask, SystemWork, TaskFacts};
use crate::delivery;

impl<'a> TaskFacts<'a> {
    pub(crate) fn system_task(self) -> Option<&'a SystemTask> {
        self.member()?.system_task.as_deref()
    }

    /// Whether it makes a result's commits again in order to put them through the user's hooks.
    pub(super) fn is_batch_for_hooks(self) -> bool {
        let work = self.system_task().and_then(|system| system.work.as_ref());
        matches!(work, Some(SystemWork::Batch(work)) if work.run_hooks)
    }

    /// The jobs that it takes, as far as that is known yet.
    fn stages(self) -> Vec<JobKind> {
        use JobKind::{
            BaseCheck, Deliver, Gather, Integrate, Land, MergeCheck, Prepare, TargetCheck,
        };
        let Some(SystemTask { work: Some(work), replaces, .. }) = self.system_task() else {
            return Vec::new();
        };
        match work {
            SystemWork::Open(()) if self.checks_so_far().is_some() => vec![Prepare],
            SystemWork::Open(()) => vec![Prepare, BaseCheck],
            SystemWork::Batch(work) if work.contributions.is_empty() && work.replay.is_none() => {
                vec![MergeCheck]
            }
            SystemWork::Batch(_) if self.made().is_none() => vec![Integrate],
            SystemWork::Batch(_) => {
                let start =
                    self.member().and_then(|member| member.start.as_ref()?.checked.as_ref());
                let known = start.map_or(&[][..], |run| &run.checks);
                let is_in_doubt =
                    self.checked().is_some_and(|run| delivery::needs_target_check(run, known));
                let check = self.checks_so_far().is_none().then_some(MergeCheck);
                [Integrate]
                    .into_iter()
                    .chain(check)
                    .chain(is_in_doubt.then_some(TargetCheck))
                    .collect()
            }
            SystemWork::Push(_) => vec![Land],
            SystemWork::Lane(()) => vec![JobKind::Items],
            SystemWork::Result(_)
                if replaces.is_some() && self.spec.source().upload().is_none() =>
            {
                vec![Gather, Deliver]
            }
            SystemWork::Result(_) => vec![Gather],
        }
    }

    /// The first of them that has not succeeded.
    fn unfinished(self) -> Option<(JobKind, Stage<'a>)> {
        let mut stages = self.stages().into_iter().map(|kind| (kind, self.stage(kind, "")));
        stages.find(|(_, stage)| stage.result().is_none_or(|result| result.failure.is_some()))
    }

    /// How the system task came out; none while it has not.
    pub fn outcome(self) -> Option<Result<(), &'a Failure>> {
        self.unfinished().map_or(Some(Ok(())), |(_, stage)| stage.failure().map(Err))
    }

    /// How it stands, if it is a batch of winners.
    pub(crate) fn batch(self) -> Option<Batch> {
        let Some(SystemWork::Batch(work)) = &self.system_task()?.work else { return None };
        let winners = work.contributions.iter().filter(|change| change.candidate.is_some());
        let task_ids = Vec::from_iter(winners.map(|change| change.task_id.clone()));
        task_ids.first()?;
        let objection = |run| {
            let mut card = delivery::compared(
                self.plain_scorecard(run, ""),
                self.stage(JobKind::TargetCheck, "").result(),
            );
            let start = self.member().and_then(|member| member.start.as_ref()?.checked.as_ref());
            card.compare_with(start.map_or(&[], |run| &run.checks));
            delivery::objection(&card.tree, &card)
        };
        let failure = self
            .outcome()
            .and_then(|outcome| self.checked().map_or(outcome.err().cloned(), objection));
        let state = match self.outcome() {
            None if self.state.halt() == Halt::Cancelled => BatchState::Discarded,
            None => BatchState::Running,
            Some(_) if failure.is_some() => BatchState::Failed,
            Some(_) => BatchState::Passed,
        };
        let merged = self.first_result().into_iter().flat_map(|result| &result.merged);
        let conflicting_task_ids = merged
            .filter(|merged| !merged.conflicts.is_empty())
            .map(|merged| merged.task_id.clone())
            .collect();
        Some(Batch {
            id: self.task().id.clone(),
            task_ids,
            state: state.into(),
            failure,
            conflicting_task_ids,
        })
    }

    /// The result of its first job.
    pub fn first_result(self) -> Option<&'a JobResult> {
        self.stage(self.state.jobs.first()?.kind(), "").result()
    }

    /// What it has merged or gathered.
    pub fn made(self) -> Option<&'a Candidate> {
        self.first_result()?.candidate.as_ref()
    }

    /// The checks that it has, which may be an earlier pass of the same tree.
    pub fn checked(self) -> Option<&'a JobResult> {
        [JobKind::BaseCheck, JobKind::MergeCheck]
            .into_iter()
            .find_map(|kind| self.stage(kind, "").result())
            .or_else(|| self.checks_so_far())
    }

    /// Those that need no job of their own.
    fn checks_so_far(self) -> Option<&'a JobResult> {
        let probed = self
            .stage(JobKind::Prepare, "")
            .result()
            .filter(|run| run.checks.len() == self.spec.checks.len());
        probed.or_else(|| {
            self.system_task()?
                .known
                .as_deref()
                .filter(|known| self.made().is_some_and(|made| made.tree == known.checked_tree))
        })
    }

    pub(super) fn system_work(self, system_task: &SystemTask, job: &JobRecord) -> Option<Work> {
        let (checks, candidate) = (self.spec.checks.clone(), self.made().cloned());
        Some(match (job.kind(), system_task.work.clone()?) {
            (JobKind::Prepare, _) => Work::Prepare(Prepare { probe_checks: checks }),
            (JobKind::BaseCheck | JobKind::MergeCheck, _) => {
                Work::RunChecks(RunChecks { checks, candidate })
            }
            (JobKind::TargetCheck, _) => Work::RunChecks(RunChecks { checks, candidate: None }),
            (JobKind::Integrate, SystemWork::Batch(work)) => Work::Integrate(work),
            (JobKind::Land, SystemWork::Push(work)) => Work::Land(work),
            (JobKind::Gather, SystemWork::Result(work)) => Work::Gather(work),
            (JobKind::Items, _) => Work::RunItems(RunItems {
                recipe: self.spec.fanout.as_ref()?.recipe.clone(),
                timeout: self.spec.agent_timeout,
            }),
            (JobKind::Deliver, _) => Work::Deliver(Deliver {
                candidate,
                branch: self.branch(),
                previous: system_task.replaces.clone()?,
            }),
            (JobKind::Cleanup, work) => {
                let is_red =
                    self.checked().is_some_and(|run| run.checks.iter().any(|check| !check.passed));
                let is_good = !is_red && self.outcome() == Some(Ok(()));
                Work::Cleanup(Cleanup {
                    mission_goes_on: !matches!(work, SystemWork::Result(_)),
                    follow: candidate.filter(|_| is_good),
                })
            }
            _ => return None,
        })
    }
}

impl Step<'_> {
    pub(super) fn advance_system_task(&mut self) {
        let facts = self.facts();
        match facts.unfinished() {
            _ if facts.has_live_jobs() => {}
            Some((kind, Stage::Due)) if facts.state.halt() == Halt::None => {
                self.issue(kind, "");
            }
            _ => self.clean_up(),
        }
    }
}
