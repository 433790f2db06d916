//! The evidence that scoring asks for beyond the checks: exams, a judge's votes, and more attempts.

use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{
    Addition, AttemptSpec, Ballot, Exam, ExamResult, Hearing, JobKind, JobRecord, JobResult, Judge,
    Purpose, Question,
};

use super::facts::Stage;
use super::state::AddedAttempt;
use super::{Step, TaskFacts};

impl<'a> TaskFacts<'a> {
    pub(super) fn added(self, attempt_id: &str) -> Option<&'a AddedAttempt> {
        self.state.added.iter().find(|added| added.addition.id == attempt_id)
    }

    /// How an attempt came to be added, if it was not entered.
    pub fn addition(self, attempt_id: &str) -> Option<&'a Addition> {
        self.added(attempt_id).map(|added| &added.addition)
    }

    /// What the judge asked when it wrote this round's test.
    pub(super) fn judges_question(self) -> Option<Question> {
        self.finished_work(&Judge::test_id(self.round_number()))?.dispute.clone()
    }

    pub(super) fn exam_results(self) -> Vec<ExamResult> {
        let result = |(job, result): (&JobRecord, &JobResult)| ExamResult {
            exam: job.exam.clone(),
            checks: result.checks.clone(),
            failure: result.failure.clone(),
        };
        self.finished(JobKind::Exam).map(result).collect()
    }

    pub(super) fn ballots(self) -> Vec<Ballot> {
        let ballot = |(job, result): (&JobRecord, &JobResult)| Ballot {
            vote: job.hearing.as_ref().map_or(0, |hearing| hearing.vote),
            marks: result.marks.clone(),
            failure: result.failure.clone(),
            judge: job.hearing.as_ref().and_then(|hearing| hearing.judge.clone()),
            leaders_differ: result.leaders_differ,
            usage: result.report.as_ref().and_then(|report| report.usage),
        };
        self.finished(JobKind::Vote).map(ballot).collect()
    }

    /// What exams, votes and screenshots are doing with an attempt's candidate.
    pub(super) fn activity(self, attempt_id: &str) -> Option<String> {
        self.live_jobs().find_map(|(_, job)| match (&job.exam, &job.hearing) {
            (Some(exam), _) if exam.host_attempt() != attempt_id => None,
            (Some(exam), _) if exam.donor.is_empty() => {
                Some("running the checks as the base has them".to_owned())
            }
            (Some(exam), _) if exam.subject.is_empty() => {
                Some("running its tests on the base".to_owned())
            }
            (Some(exam), _) => Some(format!("running the tests of {}", exam.donor)),
            (_, Some(hearing))
                if hearing.exhibits.iter().any(|exhibit| exhibit.attempt_id == attempt_id) =>
            {
                Some("before the judge".to_owned())
            }
            _ if job.kind() == JobKind::Screenshots && job.attempt_id == attempt_id => {
                Some("taking screenshots".to_owned())
            }
            _ => None,
        })
    }

    /// The jobs of a kind whose results stand.
    fn finished(self, kind: JobKind) -> impl Iterator<Item = (&'a JobRecord, &'a JobResult)> {
        let jobs = self.state.jobs.iter().enumerate().skip(self.stands_from(kind, "") as usize);
        let jobs = jobs.filter(move |(_, job)| job.kind() == kind);
        jobs.filter_map(move |(index, job)| Some((job, self.stage_of(index).result()?)))
    }

    fn is_due(self, wanted: impl Fn(&JobRecord) -> bool) -> bool {
        self.state
            .jobs
            .iter()
            .rposition(wanted)
            .filter(|index| *index >= self.stands_from(self.state.jobs[*index].kind(), "") as usize)
            .map_or(Stage::Due, |index| self.stage_of(index))
            .is_due()
    }
}

impl Step<'_> {
    /// An exam waits while its worktree is in use. That job's end has scoring ask again.
    pub(super) fn set_exam(&mut self, exam: &Exam) {
        let (facts, attempt_id) = (self.facts(), exam.host_attempt());
        let has_candidates = [&exam.subject, &exam.donor]
            .iter()
            .all(|id| id.is_empty() || facts.finished_candidate(id).is_some());
        let is_free = facts.live_jobs().all(|(_, job)| job.attempt_id != attempt_id);
        if has_candidates && is_free && facts.is_due(|job| job.exam.as_ref() == Some(exam)) {
            self.issue(JobKind::Exam, attempt_id).exam = Some(exam.clone());
        }
    }

    pub(super) fn hold_hearing(&mut self, hearing: &Hearing) {
        // A vote's job has this in place of an attempt's id.
        let name = format!("judge-vote-{}", hearing.vote);
        if self.facts().has_free_purse(&name)
            && self.facts().is_due(|job| job.kind() == JobKind::Vote && job.attempt_id == name)
        {
            self.issue(JobKind::Vote, &name).hearing = Some(hearing.clone());
        }
    }

    pub(super) fn add_attempt(&mut self, addition: &Addition) {
        if self.facts().attempt_spec(&addition.id).is_none() {
            let is_repair = addition.purpose() == Purpose::Repair;
            let agent = addition
                .agent
                .as_ref()
                .map(|agent| if is_repair { agent.repairer() } else { agent.clone() });
            let spec = AttemptSpec {
                id: addition.id.clone(),
                entrant: agent.map(Entrant::Agent),
                approach: String::new(),
            };
            self.state.added.push(AddedAttempt {
                spec,
                addition: addition.clone(),
                ..AddedAttempt::default()
            });
        }
    }
}
