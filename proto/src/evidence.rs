//! What follows from evidence alone, on which hosts, the scheduler and scoring have to agree.

use std::sync::LazyLock;

use crate::{
    Attempt, CheckResult, Evidence, Exam, ExamKind, Finding, Fingerprint, Inspection, JobRecord,
    MissionSpec, Policy, Scorecard, Severity, TestResults, Topic, Weights, hash,
};

static NO_POLICY: LazyLock<Policy> = LazyLock::new(Policy::default);

impl MissionSpec {
    /// Its policy, which a mission that was stored without one has empty.
    pub fn policy(&self) -> &Policy {
        self.policy.as_ref().unwrap_or(&NO_POLICY)
    }
}

impl Evidence {
    /// The policy, or an empty one.
    pub fn policy(&self) -> &Policy {
        self.policy.as_ref().unwrap_or(&NO_POLICY)
    }

    /// The results on the base, if there are any yet.
    pub fn base_checks(&self) -> &[CheckResult] {
        self.base_scorecard.as_ref().map_or(&[], |scorecard| &scorecard.checks)
    }
}

impl Attempt {
    /// Its candidate's tree, or nothing.
    pub fn tree(&self) -> &str {
        self.candidate.as_ref().map_or("", |candidate| &candidate.tree)
    }

    /// Whether a job of its task is its own, or that of the attempt which made it.
    pub fn has_job(&self, job: &JobRecord) -> bool {
        job.attempt_id == self.id || (!self.made_by.is_empty() && job.attempt_id == self.made_by)
    }

    /// What reading its candidate showed, which is nothing if it was not read.
    pub fn inspection(&self) -> &Inspection {
        static NONE: LazyLock<Inspection> = LazyLock::new(Inspection::default);
        self.inspection.as_ref().unwrap_or(&NONE)
    }

    /// Whether a commit hook refuses its candidate, and nothing else that was read in that rules it out.
    pub fn is_refused_by_hook(&self) -> bool {
        let findings = self.inspection().findings.iter();
        let mut offences = findings.filter(|found| found.severity() == Severity::Disqualifies);
        offences.clone().next().is_some() && offences.all(|found| found.topic() == Topic::Hook)
    }

    /// The results of its checks, if there are any yet.
    pub fn checks(&self) -> &[CheckResult] {
        self.scorecard.as_ref().map_or(&[], |scorecard| &scorecard.checks)
    }
}

impl Fingerprint {
    /// How many hashes of each kind it keeps.
    pub const MAX_HASHES: usize = 512;
}

impl Weights {
    /// Those of a policy that gives none.
    pub const USUAL: Self =
        Self { failed_test: 1000, impact_break: 500, new_symbol: 20, diff_line: 1 };
}

impl TestResults {
    /// How many tests it lists by name, of those that failed and of those that were flaky.
    pub const MAX_NAMES: usize = 50;

    /// How many tests passed or failed.
    pub fn ran(&self) -> u32 {
        self.passed.saturating_add(self.failed)
    }

    /// Whether, as far as can be told, it ran as many tests as `other`.
    pub fn ran_all_of(&self, other: &Self) -> bool {
        self.uncounted || self.ran() >= other.ran()
    }

    /// Whether the test with this id failed.
    pub fn fails(&self, id: &u32) -> bool {
        self.failed_ids.binary_search(id).is_ok()
    }

    /// Whether the test with this id is named as having passed.
    pub fn passes(&self, id: &u32) -> bool {
        self.passed_ids.binary_search(id).is_ok()
    }

    /// How many of the tests that fail on the base are fixed here.
    pub fn fixes(&self, base: &Self) -> usize {
        // A failure that is gone may also be a file that now loads, or a test that no longer runs.
        let is_fixed = |id: &&u32| {
            self.passes(id)
                || (!self.fails(id)
                    && (self.uncounted || self.passed > base.passed)
                    && self.ran_all_of(base))
        };
        base.failed_ids.iter().filter(is_fixed).count()
    }

    /// How many tests fail here that do not on the base.
    pub fn regressions(&self, base: &Self) -> usize {
        self.failed_ids.iter().filter(|id| !base.fails(id)).count()
    }
}

impl CheckResult {
    /// Whether it passes although it exits with an error: its only failures are the base's, and it fixes one.
    pub fn is_excused_by(&self, base: &Self) -> bool {
        let Some((tests, before)) = self.tests.as_ref().zip(base.tests.as_ref()) else {
            return false;
        };
        // Another status, or a shorter run, would be a failure of something besides the tests.
        self.exit_code.is_some_and(|code| code != 0)
            && self.exit_code == base.exit_code
            && tests.failed > 0
            && tests.ran_all_of(before)
            && tests.regressions(before) == 0
            && tests.fixes(before) > 0
    }

    /// The result of a check that failed and was run again. Only what failed both times has failed.
    pub fn confirmed_by(self, mut second: Self) -> Self {
        second.flaky = second.passed;
        let Some((first, tests)) = self.tests.zip(second.tests.as_mut()) else { return second };
        // A test that the first run did not reach has had only one try.
        let reached =
            |id: &u32| first.passes(id) || (!first.names_all && first.ran() >= tests.ran());
        let (lapses, failed): (Vec<u32>, Vec<u32>) =
            tests.failed_ids.iter().partition(|id| !first.fails(id) && reached(id));
        let has_recovered = |id: &u32| !tests.fails(id) && (tests.passes(id) || !tests.names_all);
        let is_flaky = |name: &&String| {
            lapses.contains(&hash::short(name)) || has_recovered(&hash::short(name))
        };
        let flaky: Vec<String> =
            first.failures.iter().chain(&tests.failures).filter(is_flaky).cloned().collect();
        tests.failures.retain(|name| !flaky.contains(name));
        tests.flaky = flaky.into_iter().take(TestResults::MAX_NAMES).collect();
        (tests.passed, tests.failed) =
            (tests.passed + lapses.len() as u32, tests.failed - lapses.len() as u32);
        tests.passed_ids.extend(lapses.iter().filter(|_| tests.names_all));
        tests.passed_ids.sort_unstable();
        tests.failed_ids = failed;
        second.flaky |= !tests.flaky.is_empty();
        second
    }
}

impl Scorecard {
    /// Lets the checks pass that the base's results [excuse](CheckResult::is_excused_by).
    pub fn compare_with(&mut self, base: &[CheckResult]) {
        for check in &mut self.checks {
            let before = base.iter().find(|before| before.command == check.command);
            check.passed |= before.is_some_and(|before| check.is_excused_by(before));
        }
    }

    /// Leaves out the ids of its tests, which only scoring has a use for.
    pub fn forget_ids(&mut self) {
        for tests in self.checks.iter_mut().filter_map(|check| check.tests.as_mut()) {
            (tests.passed_ids, tests.failed_ids, tests.skipped_ids) = Default::default();
        }
    }
}

impl Inspection {
    /// The messages of the findings that count exactly this much.
    pub fn messages(&self, severity: Severity) -> impl Iterator<Item = &String> {
        self.findings
            .iter()
            .filter(move |finding| finding.severity() == severity)
            .map(|finding| &finding.message)
    }

    /// The findings on a topic.
    pub fn about(&self, topic: Topic) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.topic() == topic)
    }
}

impl Exam {
    /// The tests of `donor`, on `subject` or else on the base.
    pub fn tests(donor: &str, subject: Option<&str>) -> Self {
        Self {
            kind: ExamKind::Tests.into(),
            subject: subject.unwrap_or_default().to_owned(),
            donor: donor.to_owned(),
        }
    }

    /// `subject` under the checks as the base has them.
    pub fn original_checks(subject: &str) -> Self {
        Self {
            kind: ExamKind::OriginalChecks.into(),
            subject: subject.to_owned(),
            donor: String::new(),
        }
    }

    /// The attempt in whose worktree it runs.
    pub fn host_attempt(&self) -> &str {
        if self.subject.is_empty() { &self.donor } else { &self.subject }
    }
}
