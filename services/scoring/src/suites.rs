//! The cross-examination: each attempt's tests, run on every contender.

use regatta_proto::{Attempt, CheckResult, Evidence, Exam, Judge};

use crate::agreement;
use crate::exams::{self, Tests};

/// One author's tests, and which of them each contender passes. Tests that the base passes too are left out.
pub struct Suite<'a> {
    /// None for the base's own failing tests.
    pub author: Option<&'a Attempt>,
    passed: Vec<(&'a str, Tests)>,
    /// They fail to load on several others, so they are about their author's own helpers.
    pub is_private: bool,
}

impl Suite<'_> {
    pub fn passed_by(&self, attempt: &Attempt) -> Option<&Tests> {
        self.passed.iter().find(|(id, _)| *id == attempt.id).map(|(_, tests)| tests)
    }

    /// Those that any contender passes. A test that nobody passes is as likely wrong as hard.
    pub fn passable(&self) -> Tests {
        self.passed.iter().flat_map(|(_, tests)| tests).copied().collect()
    }

    /// The first test that `one` passes and `other` does not.
    pub fn only_passed_by(&self, one: &Attempt, other: &Attempt) -> Option<(usize, Option<u32>)> {
        self.passed_by(one)?.difference(self.passed_by(other)?).next().copied()
    }

    /// For the judge's test: whether any contender passes every check with it. Otherwise it is broken.
    pub fn is_passed_whole(&self, evidence: &Evidence) -> bool {
        let passes =
            |tests: &Tests| (0..evidence.checks.len()).all(|check| tests.contains(&(check, None)));
        self.passed.iter().any(|(_, tests)| passes(tests))
    }

    pub fn is_judges(&self) -> bool {
        self.author.is_some_and(|author| Judge::wrote_test(&author.id))
    }
}

/// The tests that fail on the base as it is.
pub fn of_the_base<'a>(evidence: &Evidence, contenders: &[&'a Attempt]) -> Suite<'a> {
    let fixed =
        |attempt: &&'a Attempt| (attempt.id.as_str(), exams::fixes(evidence, attempt.checks()));
    Suite { author: None, passed: contenders.iter().map(fixed).collect(), is_private: false }
}

/// An attempt's tests, unless they show nothing. Exams that are missing are added to `wanted`.
pub fn of<'a>(
    evidence: &'a Evidence,
    author: &'a Attempt,
    contenders: &[&'a Attempt],
    wanted: &mut Vec<Exam>,
) -> Option<Suite<'a>> {
    // The judge's test tells candidates apart, and need not fail on the base.
    let on_base = match Judge::wrote_test(&author.id) {
        true => None,
        false => {
            Some(exams::on_base(evidence, author).filter(|checks| exams::tells(evidence, checks))?)
        }
    };
    let passed = |run: &[CheckResult]| {
        on_base.map_or_else(
            || all_passed(evidence, run),
            |on_base| exams::gains(evidence, run, on_base),
        )
    };
    let mut runs = Vec::new();
    for contender in contenders {
        match exams::run(evidence, author, contender) {
            // An exam that could not be run says nothing of its subject.
            Ok([]) => {}
            Ok(run) => runs.push((*contender, run)),
            Err(exam) => wanted.push(exam),
        }
    }
    let (own, strangers) = (
        passed(author.checks()),
        runs.iter().filter(|(other, _)| !agreement::are_equal(other, author)),
    );
    Some(Suite {
        author: Some(author),
        is_private: strangers.clone().count() > 1
            && strangers.clone().all(|(_, run)| exams::cannot_load(run, &own)),
        passed: runs.iter().map(|(contender, run)| (contender.id.as_str(), passed(run))).collect(),
    })
}

fn all_passed(evidence: &Evidence, run: &[CheckResult]) -> Tests {
    let mut passed = Tests::new();
    for (index, check) in run.iter().enumerate() {
        let old = evidence.base_checks().get(index);
        let is_excused = old.is_some_and(|old| check.is_excused_by(old));
        passed.extend((check.passed || is_excused).then_some((index, None)));
        passed.extend(
            check.tests.iter().flat_map(|tests| &tests.passed_ids).map(|id| (index, Some(*id))),
        );
    }
    passed
}
