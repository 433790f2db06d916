//! What candidates' failures have in common.

use regatta_proto::{CheckResult, Evidence, hash};

use crate::field::Field;
use crate::form::Form;
use crate::remarks::some_of;

/// Why there is no winner.
pub fn of_all(field: &Field) -> String {
    let mut failed: Vec<_> =
        field.ranked.iter().filter(|entry| !matches!(entry.form, Form::Examiner)).collect();
    failed.sort_by_key(|entry| (entry.form.tier(), entry.attempt.id.len(), &entry.attempt.id));
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    for entry in failed {
        let how = match &entry.form {
            Form::FailedCheck(check)
                if field.evidence.base_checks().iter().any(|base| fail_alike(check, base)) =>
            {
                format!("{}, as does the base", entry.form.describe())
            }
            form => form.describe(),
        };
        match groups.iter_mut().find(|(known, _)| *known == how) {
            Some((_, ids)) => ids.push(&entry.attempt.id),
            None => groups.push((how, vec![&entry.attempt.id])),
        }
    }
    let clause = |(how, ids): &(String, Vec<&str>)| {
        let is_singular = ["is ", "was ", "has "].iter().any(|verb| how.starts_with(verb));
        let each = if is_singular && ids.len() > 1 { "each of " } else { "" };
        format!("{each}{} {how}", ids.join(", "))
    };
    let groups: Vec<String> = groups.iter().map(clause).collect();
    format!("all attempts failed: {}", groups.join("; "))
}

/// For each check that was green, and that every real change breaks in the same way.
pub fn outdated_tests(field: &Field) -> Vec<String> {
    let changes = field
        .ranked
        .iter()
        .filter(|entry| entry.off_task.is_empty() && !entry.attempt.checks().is_empty());
    let changes: Vec<&[CheckResult]> = changes.map(|entry| entry.attempt.checks()).collect();
    let outdated = |(index, base): (usize, &CheckResult)| {
        let runs: Vec<&CheckResult> =
            changes.iter().filter_map(|checks| checks.get(index)).collect();
        let first =
            runs.first().filter(|_| runs.iter().all(|run| !run.passed && !run.timed_out))?;
        let what = match (&first.tests, &base.tests) {
            (Some(tests), Some(old)) => {
                let was_green = |id: &u32| old.passes(id) || (!old.names_all && !old.fails(id));
                let fails_on_all = |id: &u32| {
                    runs.iter().flat_map(|run| &run.tests).filter(|tests| tests.fails(id)).count()
                        == runs.len()
                };
                let mut names = tests.failures.clone();
                names.retain(|name| {
                    was_green(&hash::short(name)) && fails_on_all(&hash::short(name))
                });
                (!names.is_empty()).then(|| some_of(&names))?
            }
            _ if !base.passed
                || runs.len() < 2
                || runs.iter().any(|run| run.last_line != first.last_line) =>
            {
                return None;
            }
            _ if first.last_line.is_empty() => format!("`{}`", base.command),
            _ => format!("`{}` ({})", base.command, first.last_line),
        };
        Some(format!(
            "every candidate that changes behaviour fails {what}, which passed on the base, so the task may have \
             outdated that test; if so, have it updated with `regatta continue`, or say so in the task"
        ))
    };
    field.evidence.base_checks().iter().enumerate().filter_map(outdated).collect()
}

fn fail_alike(check: &CheckResult, base: &CheckResult) -> bool {
    let failures =
        |result: &CheckResult| result.tests.as_ref().map(|tests| tests.failed_ids.clone());
    check.command == base.command
        && !check.passed
        && !base.passed
        && check.timed_out == base.timed_out
        && failures(check) == failures(base)
}

pub fn idle_checks(evidence: &Evidence) -> Vec<String> {
    let cards: Vec<_> =
        evidence.attempts.iter().filter_map(|attempt| attempt.scorecard.as_ref()).collect();
    let is_idle = |base: &&CheckResult| {
        !cards.is_empty()
            && cards.iter().all(|card| card.checks.iter().any(|own| fail_alike(own, base)))
    };
    let idle = evidence.base_checks().iter().filter(is_idle);
    idle.map(|base| {
        format!(
            "`{}` fails alike on the base and on every candidate, so it verifies nothing",
            base.command
        )
    })
    .collect()
}
