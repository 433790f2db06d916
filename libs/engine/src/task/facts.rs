//! What follows from a task's jobs. Nothing here is stored.

use std::sync::LazyLock;

use regatta_proto::{
    AttemptSpec, Candidate, Failure, FailureKind, JobKind, JobRecord, JobResult, JobState,
    MissionSpec, Scorecard, TaskSpec, Ticket,
};

use super::TaskState;

/// One task: its state, and a spec in which it is the only one. A race's is the mission's own.
#[derive(Clone, Copy)]
pub struct TaskFacts<'a> {
    /// The mission that it is part of.
    pub mission_id: &'a str,
    /// Its terms.
    pub spec: &'a MissionSpec,
    /// All that has happened to it.
    pub state: &'a TaskState,
}

/// How far a piece of work has come. A job that was stopped leaves it `Due` again.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Due,
    Live(&'a JobRecord),
    Done(&'a JobResult),
}

impl<'a> Stage<'a> {
    pub fn result(self) -> Option<&'a JobResult> {
        match self {
            Self::Done(result) => Some(result),
            _ => None,
        }
    }

    pub fn failure(self) -> Option<&'a Failure> {
        self.result()?.failure.as_ref()
    }

    pub fn is_due(self) -> bool {
        matches!(self, Self::Due)
    }
}

impl<'a> TaskFacts<'a> {
    /// The task as it was admitted.
    pub fn task(self) -> &'a TaskSpec {
        &self.spec.tasks[0]
    }

    /// Those entered, and then those that scoring added.
    pub fn attempt_specs(self) -> impl Iterator<Item = &'a AttemptSpec> {
        self.task().attempts.iter().chain(self.state.added.iter().map(|added| &added.spec))
    }

    pub(crate) fn attempt_spec(self, attempt_id: &str) -> Option<&'a AttemptSpec> {
        self.attempt_specs().find(|attempt| attempt.id == attempt_id)
    }

    /// What a host shows in order to claim a job.
    pub fn ticket(self, job: &JobRecord) -> Ticket {
        Ticket {
            mission_id: self.mission_id.to_owned(),
            task_id: self.task().id.clone(),
            job_id: job.id.clone(),
            generation: job.generation,
            light: job.stop
                || matches!(
                    job.kind(),
                    JobKind::Deliver | JobKind::Land | JobKind::Cleanup | JobKind::Gather
                )
                || (job.kind() == JobKind::Integrate && !self.is_batch_for_hooks()),
            provider: self.provider(job).filter(|_| !job.stop).unwrap_or_default(),
            not_before: self.parked_until(job).filter(|_| !job.stop),
            priority: self.task().priority,
            // How many items run at once is the user's to say, and not to be cut down to the cores.
            agent: self.agent_of(job).is_some() || job.kind() == JobKind::Items,
        }
    }

    /// The job that a ticket of the present generation names.
    pub fn held_by(self, ticket: &Ticket) -> Option<(usize, &'a JobRecord)> {
        self.state
            .jobs
            .iter()
            .enumerate()
            .find(|(_, job)| job.id == ticket.job_id && job.generation == ticket.generation)
    }

    /// The jobs that are unfinished, with their indexes.
    pub fn live_jobs(self) -> impl Iterator<Item = (usize, &'a JobRecord)> {
        self.state.jobs.iter().enumerate().filter(|(_, job)| job.state() != JobState::Finished)
    }

    pub(crate) fn has_live_jobs(self) -> bool {
        self.state.has_live_jobs()
    }

    pub(crate) fn jobs(
        self,
        kind: JobKind,
        attempt_id: &str,
    ) -> impl DoubleEndedIterator<Item = &'a JobRecord> {
        self.indexes(kind, attempt_id).map(move |index| &self.state.jobs[index])
    }

    /// Where an attempt's jobs of a kind are.
    pub(super) fn indexes(
        self,
        kind: JobKind,
        attempt_id: &str,
    ) -> impl DoubleEndedIterator<Item = usize> {
        let inherited = self.added(attempt_id).map_or(&[][..], |added| &added.jobs);
        (0..self.state.jobs.len()).filter(move |index| {
            let job = &self.state.jobs[*index];
            job.kind() == kind
                && (job.attempt_id == attempt_id || inherited.contains(&(*index as u32)))
        })
    }

    pub(crate) fn stage(self, kind: JobKind, attempt_id: &str) -> Stage<'a> {
        self.stage_since(self.stands_from(kind, attempt_id), kind, attempt_id)
    }

    pub(crate) fn stage_since(self, first_job: u32, kind: JobKind, attempt_id: &str) -> Stage<'a> {
        self.indexes(kind, attempt_id)
            .next_back()
            .filter(|index| *index >= first_job as usize)
            .map_or(Stage::Due, |index| self.stage_of(index))
    }

    /// How far the checks of an attempt's tree have come. Identical trees are checked once, so it
    /// also says whether that is in another attempt's job.
    pub fn check_stage(self, attempt_id: &str) -> (Stage<'a>, bool) {
        let checked = self.checked_as(attempt_id);
        (self.stage(JobKind::Check, checked.unwrap_or(attempt_id)), checked.is_some())
    }

    /// The other attempt whose checks stand for this one's. A new round has its checks run anew.
    pub(super) fn checked_as(self, attempt_id: &str) -> Option<&'a str> {
        let is_due = |id: &str| self.stage(JobKind::Check, id).is_due();
        let own = self.tree(attempt_id).filter(|_| is_due(attempt_id))?;
        let mut others = self.attempt_specs().map(|spec| spec.id.as_str());
        others.find(|id| self.tree(id) == Some(own) && !is_due(id) && self.made_by(id).is_none())
    }

    /// What the job at `index` comes to.
    pub(super) fn stage_of(self, index: usize) -> Stage<'a> {
        let job = &self.state.jobs[index];
        let is_in_round = index >= self.round_start() || job.kind() == JobKind::Check;
        let forgiven =
            is_in_round && index < self.state.retry_before as usize && host_failure(job).is_some();
        match &job.result {
            None => Stage::Live(job),
            Some(result) if result.stopped || forgiven => Stage::Due,
            Some(_) if is_in_round && self.is_to_be_retried(job) => Stage::Due,
            Some(result) => Stage::Done(result),
        }
    }

    /// The latest failure since the last retry that says nothing about an attempt's merit.
    pub fn host_failure(self) -> Option<&'a Failure> {
        let first = self.round_start().max(self.state.retry_before as usize);
        self.state.jobs.iter().skip(first).rev().find_map(host_failure)
    }

    /// The attempt in whose worktree the checks are first tried: an agent's, since those are
    /// readied in any case.
    pub fn first_to_check(self) -> &'a AttemptSpec {
        let agents = self.first_attempts().find(|attempt| attempt.agent().is_some());
        agents.or(self.first_attempts().next()).unwrap_or(&self.task().attempts[0])
    }

    /// Those that start whatever becomes of the others.
    fn first_attempts(self) -> impl Iterator<Item = &'a AttemptSpec> {
        self.task().attempts.iter().filter(move |attempt| self.escalations_before(&attempt.id) == 0)
    }

    /// The attempts whose worktrees are readied before anything is spent. A graph tries the setup
    /// and the checks once, for all its tasks.
    pub fn preparers(self) -> impl Iterator<Item = &'a AttemptSpec> {
        self.first_attempts().filter(move |_| self.member().is_none()).filter(move |attempt| {
            attempt.agent().is_some() || attempt.id == self.first_to_check().id
        })
    }

    /// Whether every worktree is ready or has failed, and the race may go on.
    pub fn under_way(self) -> bool {
        self.preparers().all(|attempt| self.stage(JobKind::Prepare, &attempt.id).result().is_some())
            && self.refusal().is_none()
    }

    /// Why the race must not start: a check cannot, or no worktree could be readied.
    pub fn refusal(self) -> Option<&'a Failure> {
        self.preparers().next().filter(|_| self.round().is_none())?;
        let failure = |attempt: &AttemptSpec| self.stage(JobKind::Prepare, &attempt.id).failure();
        let all_failed = self.preparers().all(|attempt| failure(attempt).is_some());
        failure(self.first_to_check())
            .filter(|failure| all_failed || failure.kind() == FailureKind::CheckCannotStart)
    }

    /// The attempt's latest work, whether or not it finished.
    pub fn candidate(self, attempt_id: &str) -> Option<&'a Candidate> {
        // A run that finished has the last word, even if it undid everything.
        let telling = |result: &&JobResult| {
            result.candidate.is_some() || (!result.stopped && result.failure.is_none())
        };
        self.jobs(JobKind::Attempt, attempt_id)
            .rev()
            .filter_map(|job| job.result.as_ref())
            .find(telling)?
            .candidate
            .as_ref()
    }

    /// The run in which an attempt finished its work, whether or not that changed anything.
    pub fn finished_work(self, attempt_id: &str) -> Option<&'a JobResult> {
        let result = self.stage(JobKind::Attempt, attempt_id).result()?;
        (result.failure.is_none() && result.question.is_empty()).then_some(result)
    }

    pub(crate) fn finished_candidate(self, attempt_id: &str) -> Option<&'a Candidate> {
        self.finished_work(attempt_id)?.candidate.as_ref()
    }

    pub(super) fn tree(self, attempt_id: &str) -> Option<&'a String> {
        self.finished_candidate(attempt_id).map(|candidate| &candidate.tree)
    }

    /// Why an attempt did not finish its work. What refuses the whole mission is not one attempt's failure.
    pub fn failure_of(self, attempt_id: &str) -> Option<Failure> {
        let [prepare, work] =
            [JobKind::Prepare, JobKind::Attempt].map(|kind| self.stage(kind, attempt_id));
        let failure = prepare.failure().filter(|_| self.refusal().is_none()).or(work.failure());
        let is_left = self.is_left_behind(attempt_id)
            && !self.is_held_back(attempt_id)
            && !matches!(work, Stage::Live(_));
        let left =
            || Failure::new(FailureKind::LeftBehind, "the round was scored without waiting for it");
        let has_asked =
            self.task().case().and(work.result()).is_some_and(|run| !run.question.is_empty());
        let unanswered = || {
            Failure::new(
                FailureKind::Blocked,
                "it asked a question, and in a replay nobody answers",
            )
        };
        failure
            .cloned()
            .or_else(|| has_asked.then(unanswered))
            .or_else(|| (is_left && self.finished_work(attempt_id).is_none()).then(left))
    }

    pub(crate) fn checks_digest(self) -> String {
        self.spec.checks_digest()
    }

    /// What a job that ran the checks on a change from `base` found, with no failure excused.
    pub(crate) fn plain_scorecard(self, result: &JobResult, base: &str) -> Scorecard {
        Scorecard {
            tree: result.checked_tree.clone(),
            base: base.to_owned(),
            checks_digest: self.checks_digest(),
            checks: result.checks.clone(),
            failure: result.failure.clone(),
        }
    }

    /// The same, with the failures excused that the task's own base has too.
    pub fn scorecard(self, result: &JobResult, base: &str) -> Scorecard {
        let mut scorecard = self.plain_scorecard(result, base);
        scorecard.compare_with(self.base_result().map_or(&[], |result| &result.checks));
        scorecard
    }

    pub(crate) fn base_scorecard(self) -> Option<Scorecard> {
        Some(self.scorecard(self.base_result()?, &self.spec.base))
    }

    fn base_result(self) -> Option<&'a JobResult> {
        // Checks that were quick enough to finish while being probed need no second run.
        let probed = match self.member() {
            Some(member) => {
                member.start.as_ref()?.checked.as_deref().filter(|_| self.task().checks.is_empty())
            }
            None => {
                let probes = self
                    .jobs(JobKind::Prepare, &self.first_to_check().id)
                    .flat_map(|job| &job.result);
                probes.filter(|result| !result.stopped).rfind(|result| !result.checks.is_empty())
            }
        };
        let probed = probed.filter(|result| !result.checks.is_empty());
        probed.or(self.stage(JobKind::BaseCheck, "").result())
    }

    /// Rises whenever the evidence may have changed.
    pub fn revision(self) -> usize {
        let TaskState { jobs, earlier_jobs, directions, is_called, base_is_overdue, .. } =
            self.state;
        // Another round is the one thing that undoes a call.
        let steered =
            2 * directions.len() - self.pending_note().iter().count() + usize::from(*is_called);
        earlier_jobs.len() + jobs.len() - self.live_jobs().count()
            + steered
            + usize::from(*base_is_overdue)
            + self.state.escalations.len()
    }

    pub(crate) fn winner(self) -> Option<(&'a str, &'a Candidate)> {
        let pick = self.state.pick.as_ref()?;
        Some((&pick.attempt_id, self.finished_candidate(&pick.attempt_id)?))
    }

    /// How far the winner is on its way to the mission's branch.
    pub fn delivery(self) -> Option<Stage<'a>> {
        let pick = self.state.pick.as_ref()?;
        // An upload's client makes the branch, and a graph its own, and a winner that
        // changed nothing gets none. So there is nothing to wait for here.
        static BY_CLIENT: LazyLock<JobResult> = LazyLock::new(JobResult::default);
        let is_others = self.spec.source().upload().is_some() || self.member().is_some();
        Some(match is_others || self.winner().is_none() {
            true => Stage::Done(&BY_CLIENT),
            false => self.stage_since(pick.first_job, JobKind::Deliver, &pick.attempt_id),
        })
    }

    /// The candidate that the mission's branch was last left at.
    pub fn delivered(self) -> Option<&'a Candidate> {
        let is_delivery = |job: &JobRecord| {
            let succeeded = job
                .result
                .as_ref()
                .is_some_and(|result| result.failure.is_none() && !result.stopped);
            job.kind() == JobKind::Deliver && succeeded
        };
        let delivery = self.state.jobs.iter().rposition(is_delivery)?;
        let mut runs = self.indexes(JobKind::Attempt, &self.state.jobs[delivery].attempt_id);
        let run = runs.rfind(|index| *index < delivery).map(|index| &self.state.jobs[index]);
        run?.result.as_ref()?.candidate.as_ref()
    }

    pub(crate) fn branch(self) -> String {
        format!("regatta/{}", self.mission_id)
    }
}

/// The failure of a job in the race, if its surroundings are to blame and trying again could help.
fn host_failure(job: &JobRecord) -> Option<&Failure> {
    let failure = job.result.as_ref()?.failure.as_ref()?;
    match (job.kind(), failure.kind()) {
        (
            JobKind::Prepare | JobKind::Attempt | JobKind::Check | JobKind::Exam,
            FailureKind::Host | FailureKind::HostLost,
        ) => Some(failure),
        (JobKind::Attempt | JobKind::Check, FailureKind::Source) => Some(failure),
        _ => None,
    }
}
