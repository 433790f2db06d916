//! Evidence for tests: a mission with one check, `test`, in which a tree is named after its attempt.

mod assurance;
mod judging;
mod planning;
mod properties;
mod ranking;

use regatta_proto::*;

use crate::{plan, rank};

fn evidence(attempts: impl IntoIterator<Item = Attempt>) -> Evidence {
    Evidence {
        base: "base".into(),
        checks: vec!["test".into()],
        checks_digest: "digest".into(),
        attempts: attempts.into_iter().collect(),
        base_scorecard: Some(scorecard("base", exits(true))),
        ..Evidence::default()
    }
}

fn scorecard(tree: &str, check: CheckResult) -> Scorecard {
    Scorecard {
        tree: tree.into(),
        base: "base".into(),
        checks_digest: "digest".into(),
        checks: vec![check],
        failure: None,
    }
}

fn exits(passed: bool) -> CheckResult {
    CheckResult {
        command: "test".into(),
        passed,
        exit_code: Some((!passed).into()),
        ..CheckResult::default()
    }
}

/// A run in which each test is a letter.
fn ran(passed: &str, failed: &str) -> CheckResult {
    let tests = TestResults {
        passed: passed.len() as u32,
        failed: failed.len() as u32,
        names_all: true,
        passed_ids: passed.chars().map(u32::from).collect(),
        failed_ids: failed.chars().map(u32::from).collect(),
        ..TestResults::default()
    };
    CheckResult { tests: Some(tests), ..exits(failed.is_empty()) }
}

/// A candidate that passed, and is like no other.
fn survivor(id: &str, lines: u32) -> Attempt {
    let own = vec![hash::short(id)];
    let fingerprint =
        Fingerprint { digest: hash::long(id), content: own.clone(), places: own, prose: 0 };
    Attempt {
        id: id.into(),
        candidate: Some(Candidate { tree: id.into(), ..Candidate::default() }),
        scorecard: Some(scorecard(id, exits(true))),
        inspection: Some(Inspection {
            lines,
            fingerprint: Some(fingerprint),
            ..Inspection::default()
        }),
        ..Attempt::default()
    }
}

trait Vary: Sized {
    fn inspected(self, change: impl FnOnce(&mut Inspection)) -> Self;
    fn checked(self, check: CheckResult) -> Self;

    fn found(self, topic: Topic, severity: Severity) -> Self {
        self.inspected(|inspection| {
            inspection.findings.push(Finding {
                topic: topic.into(),
                severity: severity.into(),
                message: "errs".into(),
                test: "t".into(),
                ..Finding::default()
            })
        })
    }

    fn with_tests(self, digest: &str) -> Self {
        self.inspected(|inspection| inspection.tests_digest = digest.into())
    }

    /// Its tokens and places are these letters.
    fn saying(self, letters: &str) -> Self {
        let set: Vec<u32> = letters.chars().map(u32::from).collect();
        self.inspected(|inspection| {
            inspection.fingerprint = Some(Fingerprint {
                digest: hash::long(letters),
                content: set.clone(),
                places: set,
                prose: 0,
            })
        })
    }
}

impl Vary for Attempt {
    fn inspected(mut self, change: impl FnOnce(&mut Inspection)) -> Self {
        change(self.inspection.as_mut().unwrap());
        self
    }

    fn checked(self, check: CheckResult) -> Self {
        Self { scorecard: Some(scorecard(self.tree(), check)), ..self }
    }
}

/// Follows the plan to its end, with `run` for the exams, and returns those that were asked for.
fn examine(evidence: &mut Evidence, run: impl Fn(&Exam) -> CheckResult) -> Vec<Exam> {
    loop {
        let Plan { exams, .. } = plan(evidence);
        if exams.is_empty() {
            return evidence.exams.iter().filter_map(|result| result.exam.clone()).collect();
        }
        let result =
            |exam: Exam| ExamResult { checks: vec![run(&exam)], exam: Some(exam), failure: None };
        evidence.exams.extend(exams.into_iter().map(result));
    }
}

fn ballot(vote: u32, scores: &[(&str, u32)]) -> Ballot {
    let mark = |(id, score): &(&str, u32)| Mark {
        attempt_id: id.to_string(),
        score: *score,
        ..Mark::default()
    };
    Ballot { vote, marks: scores.iter().map(mark).collect(), ..Ballot::default() }
}

fn judged(evidence: Evidence, rewrite: bool) -> Evidence {
    let judge = Some(Judge { agent: Some(agent("claude")), rewrite, ..Judge::default() });
    Evidence { policy: Some(Policy { judge, ..Policy::default() }), ..evidence }
}

fn agent(name: &str) -> Agent {
    Agent { name: name.into(), ..Agent::default() }
}

/// Candidates that each follow one reading of a task, and have a test that only that reading passes.
/// An attempt's reading is the first letter of its id.
fn readings(ids: &[&str]) -> Evidence {
    let mut field = evidence(ids.iter().map(|id| survivor(id, 1).saying(&id[..1]).with_tests(id)));
    examine(&mut field, |exam| exits(exam.subject.get(..1) == exam.donor.get(..1)));
    field
}

/// The leader, and its assurance.
fn outcome(evidence: &Evidence) -> String {
    let verdict = rank(evidence);
    match verdict.leader.as_str() {
        "" => "no winner".to_owned(),
        leader => format!("{leader} {}", verdict.assurance(leader, false).0.name()),
    }
}
