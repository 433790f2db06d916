//! In a replay: holding a commit's parent, and each candidate, to the commit's own tests.

use std::time::{Duration, Instant};

use regatta_proto::{Candidate, CheckResult, Failure, FailureKind, Label, Labels, SkipReason};

use super::{Error, Run};
use crate::mirror::Mirror;
use crate::worktree::Worktree;

/// Checks that take no longer than this are repeated more often.
const QUICK: Duration = Duration::from_secs(2);

/// What the checks showed on a tree, or why its setup failed.
type Checked = Result<Vec<CheckResult>, Failure>;

impl Run<'_> {
    pub(super) async fn label(&mut self, mirror: &Mirror, work: &Label) -> Result<(), Error> {
        self.require_commit(mirror, &work.commit).await?;
        let base = self.job.base.clone();
        let answer = Candidate { commit: work.commit.clone(), base, ..Candidate::default() };
        let (worktree, _) = self.worktree(mirror).await?;
        self.result.labels = Some(match self.screen(&worktree, &answer, work.repeats).await? {
            Ok(expected) => {
                self.label_each(&worktree, &work.candidates, &answer, &expected).await?
            }
            Err((reason, detail)) => {
                Labels { skip_reason: reason.into(), detail, ..Labels::default() }
            }
        });
        Ok(())
    }

    /// The checks on the commit, if they can tell it from its parent.
    async fn screen(
        &mut self,
        worktree: &Worktree<'_>,
        answer: &Candidate,
        repeats: bool,
    ) -> Result<Result<Vec<CheckResult>, (SkipReason, String)>, Error> {
        let flaky = || {
            Err((
                SkipReason::Flaky,
                "the same tree did not pass and fail alike each time".to_owned(),
            ))
        };
        let (commit, parent) =
            (&answer.commit, &self.with_tests_of(worktree.mirror, None, answer).await?);
        let first = self.try_checks(worktree, commit, "-commit").await?;
        let expected = match first {
            Ok(checks) if checks.iter().all(is_telling) => checks,
            first => {
                let again = self.try_checks(worktree, commit, "-commit-again").await?;
                let is_mended = again.is_ok_and(|checks| checks.iter().all(is_telling));
                return Ok(if is_mended {
                    flaky()
                } else {
                    Err((SkipReason::DoesNotBuild, why_not(&first)))
                });
            }
        };
        let began = Instant::now();
        let on_parent = self.try_checks(worktree, parent, "-parent").await?;
        // Agents start on the parent as it is, so the setup has to work there.
        if on_parent.is_err()
            && let Err(failure) = self.try_checks(worktree, &answer.base, "-base").await?
        {
            return Ok(Err((SkipReason::DoesNotBuild, failure.message)));
        } else if is_as_good(&on_parent, &expected) {
            return Ok(Err(match expected.iter().all(|check| check.passed) {
                true => (SkipReason::PassesOnParent, "its tests pass on its parent".to_owned()),
                false => (SkipReason::DoesNotBuild, why_not(&Ok(expected))),
            }));
        }
        let more = if !repeats {
            0
        } else if began.elapsed() < QUICK {
            3
        } else {
            1
        };
        for round in 2..2 + more {
            // The parent runs twice in a row, which shows up a test that fails every other time.
            let on_parent = self.try_checks(worktree, parent, &format!("-parent-{round}")).await?;
            let on_commit = self.try_checks(worktree, commit, &format!("-commit-{round}")).await?;
            let is_alike =
                on_commit.as_ref().is_ok_and(|again| is_as_good(&Ok(expected.clone()), again));
            if is_as_good(&on_parent, &expected) || !is_as_good(&on_commit, &expected) || !is_alike
            {
                return Ok(flaky());
            }
        }
        Ok(Ok(expected))
    }

    async fn label_each(
        &mut self,
        worktree: &Worktree<'_>,
        candidates: &[Candidate],
        answer: &Candidate,
        expected: &[CheckResult],
    ) -> Result<Labels, Error> {
        let mut labels = Labels::default();
        for (number, candidate) in (1..).zip(candidates) {
            if !labels.right.contains_key(&candidate.tree) {
                self.fetch(worktree.mirror, candidate).await?;
                let commit = self.with_tests_of(worktree.mirror, Some(candidate), answer).await?;
                let suffix = format!("-candidate-{number}");
                let is_right =
                    is_as_good(&self.try_checks(worktree, &commit, &suffix).await?, expected);
                labels.right.insert(candidate.tree.clone(), is_right);
            }
        }
        Ok(labels)
    }

    async fn try_checks(
        &mut self,
        worktree: &Worktree<'_>,
        commit: &str,
        suffix: &str,
    ) -> Result<Checked, Error> {
        let checks = self.job.standards.as_ref().map_or(&[][..], |standards| &standards.checks);
        match self.check(worktree, commit, checks, suffix).await {
            Err(Error::Failed(failure)) if failure.kind() == FailureKind::Setup => Ok(Err(failure)),
            checked => checked.map(Ok),
        }
    }
}

/// Whether a check passed, or failed only by single tests. An old commit often has a few that no longer work.
fn is_telling(check: &CheckResult) -> bool {
    let by_single_tests =
        check.tests.as_ref().is_some_and(|tests| tests.passed > 0 && tests.failed > 0);
    check.passed || (by_single_tests && check.exit_code.is_some())
}

/// Whether a tree passes every check and every test that is `expected` to pass.
fn is_as_good(checked: &Checked, expected: &[CheckResult]) -> bool {
    let matches =
        |(check, expected): (&CheckResult, &CheckResult)| match (&check.tests, &expected.tests) {
            (Some(tests), Some(wanted)) if !check.passed => {
                check.exit_code == expected.exit_code
                    && tests.regressions(wanted) == 0
                    && tests.failed <= wanted.failed
                    && tests.ran_all_of(wanted)
            }
            // A change that ends the tests before they begin has passed none.
            (tests, Some(wanted)) if wanted.ran() > 0 => {
                check.passed
                    && tests.as_ref().is_some_and(|tests| tests.uncounted || tests.ran() > 0)
            }
            _ => check.passed,
        };
    checked.as_ref().is_ok_and(|checks| checks.iter().zip(expected).all(matches))
}

fn why_not(checked: &Checked) -> String {
    match checked.as_ref().map(|checks| checks.iter().find(|check| !check.passed)) {
        Err(failure) => failure.message.clone(),
        Ok(Some(check)) if check.last_line.is_empty() => format!("`{}` fails", check.command),
        Ok(Some(check)) => format!("`{}` fails: {}", check.command, check.last_line),
        Ok(None) => String::new(),
    }
}
