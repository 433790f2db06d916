//! A task of a graph. It is a race like any other, on terms that follow from its graph's.

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::source::Location;
use regatta_proto::{
    AttemptSpec, Failure, FailureKind, JobKind, JobResult, MissionSpec, MissionState, Outcome,
    Ranking, Source, Task, TaskKind, TaskPhase, TaskSpec, Topic,
};

use super::{Halt, Member, TaskFacts, TaskState};

/// The spec in which a graph's task or system task is the only one. `terms` are the graph's.
pub fn spec_of(terms: &MissionSpec, task: &TaskSpec, state: &TaskState) -> MissionSpec {
    let (mut spec, mut task) = (terms.clone(), task.clone());
    if let Some(start) = state.member.as_ref().and_then(|member| member.start.as_ref()) {
        spec.base.clone_from(&start.commit);
        if let Some(upload) = &start.upload {
            spec.source = Some(Source { location: Some(Location::Upload(upload.clone())) });
        }
    }
    if let Some(item) = task.elsewhere() {
        spec.source.clone_from(&item.source);
    }
    if let Some(replay) = spec.fanout.as_mut().and_then(|fanout| fanout.replay.as_mut()) {
        replay.history.clone_from(&terms.source);
    }
    if let Some(conflict) = state.member.as_ref().and_then(|member| member.conflict.as_ref()) {
        let entrant = Some(Entrant::Agent(conflict.agent.repairer()));
        task.attempts =
            vec![AttemptSpec { id: "repair".to_owned(), entrant, approach: String::new() }];
    }
    spec.checks.extend(task.checks.iter().cloned());
    let policy = spec.policy.get_or_insert_default();
    // A report has no candidates to tell apart.
    if task.is_read_only() {
        policy.set_ranking(Ranking::Cost);
        policy.judge = None;
    }
    let has_no_use_for_tests =
        matches!(task.kind(), TaskKind::Docs | TaskKind::Refactor) || task.is_read_only();
    policy.test_writer.take_if(|_| has_no_use_for_tests || task.attempts.len() == 1);
    if task.is_read_only() {
        spec.checks.clear();
    }
    MissionSpec { tasks: vec![task], ..spec }
}

impl<'a> TaskFacts<'a> {
    /// What its graph has settled about it, if it is a graph's.
    pub fn member(self) -> Option<&'a Member> {
        self.state.member.as_deref()
    }

    /// The phase that its own race puts it in, with the reason if it has failed.
    pub fn progress(self) -> (TaskPhase, Option<Failure>) {
        let verdict = self.state.verdict.as_ref();
        if let Some(labelling) = self.labelling() {
            return match labelling.result().map(|result| result.failure.clone()) {
                Some(None) => (TaskPhase::Done, None),
                Some(failure) => (TaskPhase::Failed, failure),
                None if self.state.halt() != Halt::None && !self.has_live_jobs() => {
                    (TaskPhase::Ready, None)
                }
                None => (TaskPhase::Running, None),
            };
        }
        match self.status() {
            // Its lease has to last until the agents that lost have stopped.
            _ if self.live_jobs().any(|(_, job)| job.kind() == JobKind::Attempt) => {
                (TaskPhase::Running, None)
            }
            // A change to another repository is not for this one's merge queue.
            _ if self.winner().is_some() && self.task().elsewhere().is_none() => {
                (TaskPhase::Queued, None)
            }
            _ if self.state.pick.is_some() => (TaskPhase::Done, None),
            _ if verdict.is_some_and(|verdict| verdict.outcome() == Outcome::NoSurvivor) => {
                let reason = match self.attempt_specs().collect::<Vec<_>>()[..] {
                    [only] => self
                        .stage(JobKind::Attempt, &only.id)
                        .failure()
                        .map(|failure| failure.message.clone()),
                    _ => None,
                };
                let reason =
                    reason.or(verdict.map(|verdict| verdict.reason.clone())).unwrap_or_default();
                (TaskPhase::Failed, Some(Failure::new(FailureKind::NoWinner, reason)))
            }
            _ if verdict.is_some() => (TaskPhase::AwaitingPick, None),
            (MissionState::Running, _) => (TaskPhase::Running, None),
            (MissionState::AwaitingAnswer, _) => (TaskPhase::AwaitingAnswer, None),
            (MissionState::Interrupted | MissionState::Cancelled, _) => (TaskPhase::Ready, None),
            (_, failure) => (TaskPhase::Failed, failure),
        }
    }

    /// All that its graph has to hear of when it changes.
    pub(super) fn news(self) -> (i32, usize) {
        let is_decided =
            self.state.verdict.is_some() || self.is_screening() || self.state.halt() != Halt::None;
        match self.system_task() {
            Some(_) => (0, self.revision()),
            None => (self.progress().0.into(), (is_decided && !self.has_live_jobs()).into()),
        }
    }

    /// Whether a person may pick the attempt. Others count on its lease, and it
    /// may land without meeting the hooks again, so neither is theirs to waive.
    pub(super) fn may_join(self, attempt_id: &str) -> bool {
        let result = self.stage(JobKind::Attempt, attempt_id).result();
        let mut findings = result
            .iter()
            .flat_map(|result| &result.inspection)
            .flat_map(|inspection| &inspection.findings);
        self.may_land(attempt_id)
            && findings.all(|finding| !matches!(finding.topic(), Topic::Lease | Topic::Hook))
    }

    /// The run of the checks that its winner passed.
    pub fn winners_checks(self) -> Option<&'a JobResult> {
        self.check_stage(self.winner()?.0).0.result()
    }

    /// The fields of its view that only a graph's task has.
    pub(super) fn as_member(self) -> Task {
        let Some(member) = self.member() else { return Task::default() };
        let mut notes: Vec<String> =
            self.state.jobs.iter().map(|job| job.reassigned.clone()).collect();
        notes.retain(|note| !note.is_empty());
        notes.dedup();
        Task {
            phase: member.phase,
            failure: member.failure.clone().filter(|_| member.phase() == TaskPhase::Failed),
            commit: member.commit.clone(),
            base: member.start.as_ref().map(|start| start.commit.clone()).unwrap_or_default(),
            notes: [notes, member.notes.clone()].concat(),
            ..Task::default()
        }
    }
}
