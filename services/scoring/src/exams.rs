//! What candidates' new tests show: on the base, and on each other.

use regatta_proto::{Attempt, CheckResult, Evidence, Exam, ExamResult, Severity};

/// What passing all of one attempt's tests is worth.
const VOTE: u32 = 1000;

/// Whether an attempt's new tests fail on the base and pass with its change.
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

/// How one candidate did on the tests that tell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Examined {
    /// Each attempt's tests are one vote, of which it gets the share that it passes.
    pub score: u32,
    pub tests: u32,
    pub passed: u32,
}

/// An exam's result. Exams of identical trees and identical tests are one.
pub fn result<'a>(evidence: &'a Evidence, wanted: &Exam) -> Option<&'a ExamResult> {
    let key = |exam: &Exam| {
        let attempt = |id: &str| evidence.attempts.iter().find(|attempt| attempt.id == id);
        (
            exam.kind,
            attempt(&exam.subject).map(Attempt::tree),
            attempt(&exam.donor).map(tests_digest),
        )
    };
    evidence
        .exams
        .iter()
        .find(|result| result.exam.as_ref().is_some_and(|exam| key(exam) == key(wanted)))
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
    let gains: Vec<Gain> =
        gains(evidence, own_checks(attempt), on_base).filter(|gain| gain.tests > 0).collect();
    let named: u32 = gains.iter().filter(|gain| gain.is_counted).map(|gain| gain.tests).sum();
    match gains.iter().any(|gain| gain.is_clear) {
        true => Proof::Shown((named > 0).then_some(named)),
        false if gains.is_empty() && !misses_tests(own_checks(attempt), on_base) => {
            Proof::PassOnBase
        }
        false => Proof::Unclear,
    }
}

/// Runs every attempt's tests past `contenders`, one attempt's at a time, until the rest could not
/// change who comes first. Returns how each did, and the exams that are needed to go on.
pub fn cross_examine(evidence: &Evidence, contenders: &[&Attempt]) -> (Vec<Examined>, Vec<Exam>) {
    let mut examined = vec![Examined::default(); contenders.len()];
    let mut donors: Vec<&Attempt> = evidence.attempts.iter().filter(|it| is_donor(it)).collect();
    donors.sort_by_key(|donor| (tests_digest(donor), donor.tree(), &donor.id));
    let proof_of = |donor: &Attempt| result(evidence, &Exam::tests(&donor.id, None));
    let mut unproven: Vec<&Attempt> =
        donors.iter().copied().filter(|donor| proof_of(donor).is_none()).collect();
    unproven.dedup_by_key(|donor| tests_digest(donor));
    let unproven: Vec<Exam> = unproven.iter().map(|donor| Exam::tests(&donor.id, None)).collect();
    let is_one_change = contenders.iter().all(|it| crate::agreement::are_equal(it, contenders[0]));
    if !unproven.is_empty() || is_one_change {
        return (examined, unproven);
    }

    let on_base =
        donors.into_iter().filter_map(|donor| Some((donor, &proof_of(donor)?.checks[..])));
    let telling: Vec<_> = on_base.filter(|(_, on_base)| tells(evidence, on_base)).collect();
    let mut live: Vec<usize> = (0..contenders.len()).collect();
    live.sort_by_key(|index| (contenders[*index].tree(), &contenders[*index].id));
    for (turn, (donor, on_base)) in telling.iter().enumerate() {
        let exam = |subject: &Attempt| Exam::tests(&donor.id, Some(&subject.id));
        let passed = |subject: &Attempt| {
            let has_them = tests_digest(subject) == tests_digest(donor);
            let run = if has_them {
                own_checks(subject)
            } else {
                &result(evidence, &exam(subject))?.checks
            };
            Some(gains(evidence, run, on_base).map(|gain| gain.tests).sum::<u32>())
        };
        let mut missing: Vec<&Attempt> =
            live.iter().map(|index| contenders[*index]).filter(|it| passed(it).is_none()).collect();
        missing.dedup_by_key(|subject| subject.tree());
        if !missing.is_empty() {
            return (examined, missing.into_iter().map(exam).collect());
        }
        let strangers = live
            .iter()
            .map(|index| contenders[*index])
            .filter(|it| !crate::agreement::are_equal(it, donor));
        let runs: Vec<_> = strangers.filter_map(|it| result(evidence, &exam(it))).collect();
        // Tests that several others cannot even load are about their author's own helpers.
        if runs.len() > 1
            && runs.iter().all(|run| cannot_load(&run.checks, own_checks(donor), evidence))
        {
            continue;
        }
        // A test that nobody passes is as likely wrong as hard.
        let most = live
            .iter()
            .map(|index| contenders[*index])
            .chain([*donor])
            .filter_map(passed)
            .max()
            .unwrap_or(0);
        for index in &live {
            let (so_far, passed) = (&mut examined[*index], passed(contenders[*index]).unwrap_or(0));
            so_far.score += (u64::from(VOTE) * u64::from(passed) / u64::from(most.max(1))) as u32;
            (so_far.tests, so_far.passed) = (so_far.tests + most, so_far.passed + passed);
        }
        let best = examined.iter().map(|it| it.score).max().unwrap_or(0);
        live.retain(|index| {
            examined[*index].score + VOTE * (telling.len() - turn - 1) as u32 >= best
        });
        if live.iter().all(|index| contenders[*index].tree() == contenders[live[0]].tree()) {
            break;
        }
    }
    (examined, Vec::new())
}

/// The new tests of one check that a run passes and the base does not.
struct Gain {
    tests: u32,
    /// Otherwise it is 1 or 0, by the exit status.
    is_counted: bool,
    /// Otherwise the check fails on the base without the new tests too.
    is_clear: bool,
}

/// `run` and `on_base` are the checks with the same tests, on a candidate and on the base.
fn gains<'a>(
    evidence: &'a Evidence,
    run: &'a [CheckResult],
    on_base: &'a [CheckResult],
) -> impl Iterator<Item = Gain> {
    run.iter()
        .zip(on_base)
        .enumerate()
        .filter(|(_, (_, on_base))| on_base.exit_code != Some(0))
        .map(|(index, (run, on_base))| {
            let base = evidence.base_checks().get(index);
            let (old, before) = (
                base.and_then(|it| it.tests.clone()).unwrap_or_default(),
                on_base.tests.clone().unwrap_or_default(),
            );
            let counted =
                |tests: usize| Gain { tests: tests as u32, is_counted: true, is_clear: true };
            match &run.tests {
                // A new test that did not even load on the base has failed there.
                Some(now) if now.names_all && (before.names_all || before.passed == 0) => {
                    let is_new_pass = |id: &&u32| {
                        !before.passes(id)
                            && !old.fails(id)
                            && (before.fails(id) || (old.names_all && !old.passes(id)))
                    };
                    let gained = now.passed_ids.iter().filter(is_new_pass).count();
                    // Where the base does not build, nothing says which tests are new.
                    if old.names_all || gained > 0 { counted(gained) } else { by_status(run, base) }
                }
                Some(now) if before.failed > 0 && now.ran_all_of(&before) => {
                    let has_other_failures =
                        now.failed_ids.iter().any(|id| !before.fails(id) && !old.fails(id));
                    let gained =
                        before.failed_ids.iter().filter(|id| !old.fails(id) && !now.fails(id));
                    counted(if has_other_failures { 0 } else { gained.count() })
                }
                _ => by_status(run, base),
            }
        })
}

fn by_status(run: &CheckResult, base: Option<&CheckResult>) -> Gain {
    Gain {
        tests: (run.exit_code == Some(0)).into(),
        is_counted: false,
        is_clear: base.is_some_and(|it| it.passed),
    }
}

/// Whether `run` passes without some tests that `own` has, as the base does for those inside a new module.
fn misses_tests(own: &[CheckResult], run: &[CheckResult]) -> bool {
    let mut pairs =
        own.iter().zip(run).filter_map(|(own, run)| own.tests.as_ref().zip(run.tests.as_ref()));
    pairs.any(|(own, run)| !run.uncounted && own.ran() > run.ran() && run.skipped <= own.skipped)
}

/// Whether the donor's results name its new tests, and none of those passed or failed in `run`.
fn cannot_load(run: &[CheckResult], donors: &[CheckResult], evidence: &Evidence) -> bool {
    let tests = |checks: &[CheckResult], at: usize| {
        checks.get(at).and_then(|it| it.tests.clone()).unwrap_or_default()
    };
    let mut loaded = (0..donors.len())
        .flat_map(|at| {
            let (old, run) = (tests(evidence.base_checks(), at), tests(run, at));
            let new = tests(donors, at).passed_ids.into_iter();
            let new = new.filter(move |id| !old.passes(id) && !old.fails(id));
            new.map(move |id| run.passes(&id) || run.fails(&id))
        })
        .peekable();
    loaded.peek().is_some() && !loaded.any(|ran| ran)
}

/// Whether some tests, run on the base, failed in a way that the base alone does not explain.
fn tells(evidence: &Evidence, on_base: &[CheckResult]) -> bool {
    on_base.iter().enumerate().any(|(index, check)| {
        let old = evidence.base_checks().get(index).and_then(|base| base.tests.as_ref());
        let is_as_ever = check.tests.as_ref().zip(old).is_some_and(|(now, old)| {
            old.failed > 0 && now.regressions(old) == 0 && now.ran() >= old.ran()
        });
        !check.passed && !is_as_ever
    })
}

/// An attempt that failed its checks may still have written a good test.
fn is_donor(attempt: &Attempt) -> bool {
    let is_disqualified =
        attempt.inspection.iter().any(|it| it.messages(Severity::Disqualifies).next().is_some());
    attempt.failure.is_none() && !tests_digest(attempt).is_empty() && !is_disqualified
}

fn tests_digest(attempt: &Attempt) -> &str {
    attempt.inspection.as_ref().map_or("", |inspection| &inspection.tests_digest)
}

fn own_checks(attempt: &Attempt) -> &[CheckResult] {
    attempt.scorecard.as_ref().map_or(&[], |scorecard| &scorecard.checks)
}
