//! Evidence for tests: a mission with one check, `test`, in which a tree is named after its attempt.

use regatta_proto::{Attempt, Candidate, CheckResult, DiffStat, Evidence, Scorecard};

pub fn evidence(attempts: impl IntoIterator<Item = Attempt>) -> Evidence {
    Evidence {
        base: "base".into(),
        checks: vec!["test".into()],
        checks_digest: "digest".into(),
        attempts: attempts.into_iter().collect(),
        ..Evidence::default()
    }
}

pub fn checked(id: &str, lines: u32, passed: bool) -> Attempt {
    let stat = Some(DiffStat { files: 1, insertions: lines, ..DiffStat::default() });
    Attempt {
        id: id.into(),
        candidate: Some(Candidate { tree: id.into(), stat, ..Candidate::default() }),
        scorecard: Some(scorecard(id, passed)),
        ..Attempt::default()
    }
}

pub fn scorecard(tree: &str, passed: bool) -> Scorecard {
    Scorecard {
        tree: tree.into(),
        base: "base".into(),
        checks_digest: "digest".into(),
        checks: vec![CheckResult { command: "test".into(), passed, ..CheckResult::default() }],
        failure: None,
    }
}
