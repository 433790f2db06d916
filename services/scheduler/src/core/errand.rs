//! A graph's errands. Each is stored and driven as a task is, so its jobs are placed, recovered and
//! stopped by the same code, and none makes the graph's own state grow.

use regatta_proto::job::Work;
use regatta_proto::{
    Candidate, Cleanup, Deliver, Failure, JobKind, JobRecord, JobResult, Prepare, RunChecks,
    RunItems,
};

use super::facts::Stage;
use super::{Chore, Errand, Halt, Race, Step};

impl<'a> Race<'a> {
    pub fn errand(self) -> Option<&'a Errand> {
        self.member()?.errand.as_deref()
    }

    /// The jobs that it takes, as far as that is known yet.
    fn stages(self) -> Vec<JobKind> {
        use JobKind::{BaseCheck, Deliver, Gather, Integrate, Land, MergeCheck, Prepare};
        let Some(Errand { chore: Some(chore), replaces, .. }) = self.errand() else {
            return Vec::new();
        };
        match chore {
            Chore::Open(()) if self.checks_so_far().is_some() => vec![Prepare],
            Chore::Open(()) => vec![Prepare, BaseCheck],
            Chore::Batch(work) if work.contributions.is_empty() && work.replay.is_none() => {
                vec![MergeCheck]
            }
            Chore::Batch(_) if self.made().is_none() || self.checks_so_far().is_some() => {
                vec![Integrate]
            }
            Chore::Batch(_) => vec![Integrate, MergeCheck],
            Chore::Push(_) => vec![Land],
            Chore::Lane(()) => vec![JobKind::Items],
            Chore::Result(_) if replaces.is_some() && self.spec.source().upload().is_none() => {
                vec![Gather, Deliver]
            }
            Chore::Result(_) => vec![Gather],
        }
    }

    /// The first of them that has not succeeded.
    fn unfinished(self) -> Option<(JobKind, Stage<'a>)> {
        let mut stages = self.stages().into_iter().map(|kind| (kind, self.stage(kind, "")));
        stages.find(|(_, stage)| stage.result().is_none_or(|result| result.failure.is_some()))
    }

    /// How the errand came out; none while it has not.
    pub fn outcome(self) -> Option<Result<(), &'a Failure>> {
        self.unfinished().map_or(Some(Ok(())), |(_, stage)| stage.failure().map(Err))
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
            .filter(|it| it.checks.len() == self.spec.checks.len());
        probed.or_else(|| {
            self.errand()?
                .known
                .as_deref()
                .filter(|it| self.made().is_some_and(|made| made.tree == it.checked_tree))
        })
    }

    pub(super) fn errand_work(self, errand: &Errand, job: &JobRecord) -> Option<Work> {
        let (checks, candidate) = (self.spec.checks.clone(), self.made().cloned());
        Some(match (job.kind(), errand.chore.clone()?) {
            (JobKind::Prepare, _) => Work::Prepare(Prepare { probe_checks: checks }),
            (JobKind::BaseCheck | JobKind::MergeCheck, _) => {
                Work::RunChecks(RunChecks { checks, candidate })
            }
            (JobKind::Integrate, Chore::Batch(work)) => Work::Integrate(work),
            (JobKind::Land, Chore::Push(work)) => Work::Land(work),
            (JobKind::Gather, Chore::Result(work)) => Work::Gather(work),
            (JobKind::Items, _) => Work::RunItems(RunItems {
                recipe: self.spec.fanout.as_ref()?.recipe.clone(),
                timeout: self.spec.agent_timeout,
            }),
            (JobKind::Deliver, _) => Work::Deliver(Deliver {
                candidate,
                branch: self.branch(),
                previous: errand.replaces.clone()?,
            }),
            (JobKind::Cleanup, chore) => {
                let is_red =
                    self.checked().is_some_and(|run| run.checks.iter().any(|it| !it.passed));
                let is_good = !is_red && self.outcome() == Some(Ok(()));
                Work::Cleanup(Cleanup {
                    mission_goes_on: !matches!(chore, Chore::Result(_)),
                    follow: candidate.filter(|_| is_good),
                })
            }
            _ => return None,
        })
    }
}

impl Step<'_> {
    pub(super) fn advance_errand(&mut self) {
        let race = self.race();
        match race.unfinished() {
            _ if race.has_live_jobs() => {}
            Some((kind, Stage::Due)) if race.state.halt() == Halt::None => {
                self.issue(kind, "");
            }
            _ => self.clean_up(),
        }
    }
}
