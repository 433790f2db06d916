//! What an attempt's tests show when they are run on the base, and on other candidates.

use std::collections::BTreeSet;

use regatta_proto::{Attempt, CheckResult, Evidence, Exam, ExamResult, TestResults};

use crate::agreement;

/// Tests, each by the number of its check and its id. With no id it is the whole check, of which
/// only the exit status is known.
pub type Tests = BTreeSet<(usize, Option<u32>)>;

/// Whether an attempt's new and changed tests fail on the base and pass with its change.
#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    NoTests,
    NotRun(Exam),
    CouldNotRun(String),
    /// They show nothing.
    PassOnBase,
    /// The checks fail with them and also without, and name no single tests; or the base does not load them.
    Unclear,
    /// This many do; none is counted if only the exit status shows it.
    Shown(Option<u32>),
}

/// An exam's result. Exams of the same code and the same tests are one.
pub fn result<'a>(evidence: &'a Evidence, wanted: &Exam) -> Option<&'a ExamResult> {
    evidence.exams.iter().find(|result| {
        result.exam.as_ref().is_some_and(|exam| are_the_same(evidence, exam, wanted))
    })
}

pub fn are_the_same(evidence: &Evidence, a: &Exam, b: &Exam) -> bool {
    let attempt = |id: &str| evidence.attempts.iter().find(|attempt| attempt.id == id);
    let has_the_same_code = || match [a, b].map(|exam| attempt(&exam.subject)) {
        // Only an exam of tests replaces all that two equal changes may differ in.
        [Some(one), Some(other)] if a.donor.is_empty() => one.tree() == other.tree(),
        [Some(one), Some(other)] => agreement::are_equal(one, other),
        [one, other] => one.is_none() && other.is_none(),
    };
    a.kind == b.kind
        && attempt(&a.donor).map(tests_digest) == attempt(&b.donor).map(tests_digest)
        && has_the_same_code()
}

/// The checks on `subject` with the tests of `donor`, or the exam that is still needed for that.
pub fn run<'a>(
    evidence: &'a Evidence,
    donor: &'a Attempt,
    subject: &'a Attempt,
) -> Result<&'a [CheckResult], Exam> {
    let exam = Exam::tests(&donor.id, Some(&subject.id));
    if tests_digest(subject) == tests_digest(donor) {
        Ok(subject.checks())
    } else if agreement::are_equal(subject, donor) && !donor.checks().is_empty() {
        Ok(donor.checks())
    } else {
        result(evidence, &exam).map(|result| &result.checks[..]).ok_or(exam)
    }
}

/// The checks on the base with the tests of `donor`.
pub fn on_base<'a>(evidence: &'a Evidence, donor: &Attempt) -> Option<&'a [CheckResult]> {
    Some(&result(evidence, &Exam::tests(&donor.id, None))?.checks)
}

pub fn proof(evidence: &Evidence, attempt: &Attempt) -> Proof {
    let exam = Exam::tests(&attempt.id, None);
    let on_base = match result(evidence, &exam) {
        _ if tests_digest(attempt).is_empty() => return Proof::NoTests,
        None => return Proof::NotRun(exam),
        Some(ExamResult { failure: Some(failure), .. }) => {
            return Proof::CouldNotRun(failure.message.clone());
        }
        Some(result) => &result.checks,
    };
    let gained = gains(evidence, attempt.checks(), on_base);
    let named = gained.iter().filter(|(_, id)| id.is_some()).count() as u32;
    match shows_a_change(evidence, &gained) {
        true => Proof::Shown((named > 0).then_some(named)),
        false if gained.is_empty() && !misses_tests(attempt.checks(), on_base) => Proof::PassOnBase,
        false => Proof::Unclear,
    }
}

/// A bare exit status shows nothing where the check fails on the base without the new tests too.
pub fn shows_a_change(evidence: &Evidence, gained: &Tests) -> bool {
    let is_green = |check: usize| evidence.base_checks().get(check).is_some_and(|base| base.passed);
    gained.iter().any(|(check, id)| id.is_some() || is_green(*check))
}

/// The checks and tests that fail on the base as it is, and pass in `run`.
pub fn fixes(evidence: &Evidence, run: &[CheckResult]) -> Tests {
    let mut fixed = Tests::new();
    for (index, (now, base)) in run.iter().zip(evidence.base_checks()).enumerate() {
        match now.tests.as_ref().zip(base.tests.as_ref()) {
            _ if base.passed || !now.passed => {}
            Some((now, base)) if base.failed > 0 => {
                let mended = base.failed_ids.iter().filter(|id| !now.fails(id));
                fixed.extend(mended.map(|id| (index, Some(*id))));
            }
            _ => drop(fixed.insert((index, None))),
        }
    }
    fixed
}

/// The new and changed tests that pass in `run` and not in `on_base`, which are the checks with the
/// same tests on a candidate and on the base.
pub fn gains(evidence: &Evidence, run: &[CheckResult], on_base: &[CheckResult]) -> Tests {
    let mut gained = Tests::new();
    for (index, (run, on_base)) in run.iter().zip(on_base).enumerate() {
        let old = evidence
            .base_checks()
            .get(index)
            .and_then(|base| base.tests.clone())
            .unwrap_or_default();
        if !fails_anew(on_base, &old) {
            continue;
        }
        let before = on_base.tests.clone().unwrap_or_default();
        let named = run.tests.as_ref().map_or(Vec::new(), |now| named_gains(now, &before, &old));
        // After a rename no test is new, and those that use the new name do not load on the base.
        gained.extend((named.is_empty() && run.exit_code == Some(0)).then_some((index, None)));
        gained.extend(named.into_iter().map(|id| (index, Some(id))));
    }
    gained
}

/// `old` are the base's own tests, and `before` and `now` the new ones without and with the change.
fn named_gains(now: &TestResults, before: &TestResults, old: &TestResults) -> Vec<u32> {
    if now.names_all && (before.names_all || before.passed == 0) {
        // A new test that did not even load on the base has failed there.
        let failed_before =
            |id: &u32| before.fails(id) || (old.names_all && !old.passes(id) && !before.passes(id));
        now.passed_ids.iter().copied().filter(|id| failed_before(id) && !old.fails(id)).collect()
    } else if now.ran_all_of(before)
        && now.failed_ids.iter().all(|id| before.fails(id) || old.fails(id))
    {
        before.failed_ids.iter().copied().filter(|id| !old.fails(id) && !now.fails(id)).collect()
    } else {
        Vec::new()
    }
}

/// Whether any of the checks, run on the base with some tests, failed in a way that the base alone does not explain.
pub fn tells(evidence: &Evidence, on_base: &[CheckResult]) -> bool {
    let old = |index: usize| evidence.base_checks().get(index).and_then(|base| base.tests.clone());
    on_base
        .iter()
        .enumerate()
        .any(|(index, check)| fails_anew(check, &old(index).unwrap_or_default()))
}

fn fails_anew(check: &CheckResult, old: &TestResults) -> bool {
    let is_as_ever =
        |now: &TestResults| old.failed > 0 && now.regressions(old) == 0 && now.ran() >= old.ran();
    !check.passed && !check.tests.as_ref().is_some_and(is_as_ever)
}

/// Whether `run` passes without some tests that `own` has, as the base does for those inside a new module.
fn misses_tests(own: &[CheckResult], run: &[CheckResult]) -> bool {
    let mut pairs =
        own.iter().zip(run).filter_map(|(own, run)| own.tests.as_ref().zip(run.tests.as_ref()));
    pairs.any(|(own, run)| !run.uncounted && own.ran() > run.ran() && run.skipped <= own.skipped)
}

/// Whether there are `tests`, all with names, and none of them passed or failed in `run`.
pub fn cannot_load(run: &[CheckResult], tests: &Tests) -> bool {
    let is_missing = |(check, id): &(usize, Option<u32>)| {
        let results = run.get(*check).and_then(|check| check.tests.as_ref());
        id.is_some_and(|id| {
            results.is_none_or(|results| !results.passes(&id) && !results.fails(&id))
        })
    };
    !tests.is_empty() && tests.iter().all(is_missing)
}

/// The name of a test, if it failed in any of these runs.
pub fn name<'a>(mut runs: impl Iterator<Item = &'a CheckResult>, id: u32) -> Option<&'a String> {
    runs.find_map(|check| {
        check.tests.as_ref()?.failures.iter().find(|name| regatta_proto::hash::short(name) == id)
    })
}

pub fn tests_digest(attempt: &Attempt) -> &str {
    &attempt.inspection().tests_digest
}
