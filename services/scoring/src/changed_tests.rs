//! Tells a test that moves with the task from one that was bent to fit.

use regatta_proto::{Attempt, CheckResult, Evidence, Finding};

use crate::exams::{self, Proof};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It has not been run on the base.
    Unknown,
    /// It was green, and now fails on the base and passes here: it shows a change of behaviour.
    Moved,
    /// It passes on the base as it now is.
    Bent,
    /// It was failing, and the task was most likely to make it pass as it stood.
    RedRewritten,
}

/// For a finding on an attempt's changed test.
pub fn change(finding: &Finding, attempt: &Attempt, proof: &Proof, evidence: &Evidence) -> Change {
    let on_base = exams::on_base(evidence, attempt).unwrap_or_default();
    let was_red = evidence.base_checks().iter().any(|check| !check.passed);
    match proof {
        _ if has_failed(evidence.base_checks(), &finding.test) => Change::RedRewritten,
        Proof::NotRun(_) => Change::Unknown,
        Proof::Shown(_) if !has_passed(on_base, attempt.checks(), &finding.test) => Change::Moved,
        Proof::Unclear if was_red => Change::RedRewritten,
        Proof::Unclear | Proof::CouldNotRun(_) => Change::Unknown,
        _ => Change::Bent,
    }
}

/// Runners put a module or a class before a test's name, and its parameters after.
fn has_failed(checks: &[CheckResult], test: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let is_it = |name: &String| {
        name.match_indices(test).any(|(at, _)| {
            !name[..at].ends_with(is_part) && !name[at + test.len()..].starts_with(is_part)
        })
    };
    checks.iter().flat_map(|check| &check.tests).flat_map(|tests| &tests.failures).any(is_it)
}

/// Whether the base ran all that the candidate did, and named all its failures, and a test function
/// is not among them. Which test reads a snapshot cannot be told.
fn has_passed(on_base: &[CheckResult], own: &[CheckResult], test: &str) -> bool {
    let is_complete = |(on_base, own): (&CheckResult, &CheckResult)| {
        let mut both = on_base.tests.iter().zip(&own.tests);
        on_base.passed
            || both.any(|(on_base, own)| {
                on_base.names_all
                    && on_base.ran() == own.ran()
                    && on_base.failed as usize == on_base.failures.len()
                    && on_base.failed_ids.iter().all(|id| own.passes(id))
            })
    };
    let is_function = !test.contains(['/', '.']);
    is_function && on_base.iter().zip(own).all(is_complete) && !has_failed(on_base, test)
}
