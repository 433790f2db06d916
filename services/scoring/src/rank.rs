//! The verdict: the attempts in order, and why the first is first.

use regatta_proto::{CheckResult, Evidence, Outcome, Standing, Usage, Verdict};

use crate::criteria::{self, Criterion};
use crate::dossier::{Dossier, Field};
use crate::form::Form;
use crate::{agreement, count, remarks};

/// Ranks the attempts. One whose evidence is missing or void loses.
pub fn rank(evidence: &Evidence) -> Verdict {
    let field = Field::of(evidence);
    let ranked = criteria::in_order(field.dossiers.iter().collect(), field.criteria);
    let survivors: Vec<&Dossier> =
        ranked.iter().copied().filter(|it| it.form.is_survivor()).collect();
    let (outcome, reason) = match (survivors.as_slice(), ranked.first()) {
        ([first, ..], _) if evidence.read_only => {
            (Outcome::OnlySurvivor, format!("{} reported, and changed nothing", first.attempt.id))
        }
        ([best, next, ..], _) => {
            let why = margin(best, next, criteria::undoing(&field.dossiers, next, field.criteria));
            (
                Outcome::BestOfSeveral,
                format!("{} is the best of {} survivors: {why}", best.attempt.id, survivors.len()),
            )
        }
        ([only], _) => (
            Outcome::OnlySurvivor,
            format!(
                "{} is the only survivor: it changed something and passed every check",
                only.attempt.id
            ),
        ),
        (_, Some(Dossier { form: Form::Unverified, .. })) => {
            (Outcome::Unverified, "there is no check, so nothing counts as verified".to_owned())
        }
        _ => (Outcome::NoSurvivor, how_all_failed(&field, evidence)),
    };
    let standing = |it: &&Dossier| Standing {
        attempt_id: it.attempt.id.clone(),
        survivor: it.form.is_survivor(),
        reason: it.form.describe(),
        remarks: remarks::on(it, evidence),
        cost: it.cost,
        agreement: it.agreement.map(|agreement| agreement / 10),
        examined: it.examined.tests,
        examined_passed: it.examined.passed,
        judge_score: it.judge_score(),
    };
    Verdict {
        outcome: outcome.into(),
        leader: survivors.first().map(|best| best.attempt.id.clone()).unwrap_or_default(),
        reason,
        standings: ranked.iter().map(standing).collect(),
        close: is_close(&field, &survivors),
        notes: [idle_checks(evidence), of_the_judge(evidence, &survivors)].concat(),
        judge_usage: evidence.ballots.iter().filter_map(|ballot| ballot.usage).reduce(Usage::plus),
    }
}

/// Between two that are the same change there is nothing to call.
fn is_close(field: &Field, survivors: &[&Dossier]) -> bool {
    let Some(best) = survivors.first() else { return false };
    survivors.iter().filter(|it| !agreement::are_equal(best.attempt, it.attempt)).any(|rival| {
        let by = criteria::undoing(&field.dossiers, rival, field.criteria);
        !by.is_some_and(|by| {
            by.clear_lead().is_some_and(|lead| by.merit(best) - by.merit(rival) >= lead)
        })
    })
}

fn margin(best: &Dossier, next: &Dossier, by: Option<Criterion>) -> String {
    let id = &next.attempt.id;
    let percent = |it: &Dossier| it.agreement.unwrap_or(0) / 10;
    match by {
        Some(Criterion::Form | Criterion::FailedTests) => {
            format!(
                "it leaves {} failing to {id}'s {}",
                count(best.failed_tests, "test"),
                next.failed_tests
            )
        }
        Some(Criterion::Suspicion) => format!("{id} {}", next.suspicions.join(", ")),
        Some(Criterion::Flakiness) => format!("{id} passed only when its checks were run again"),
        Some(Criterion::CrossExamination) if best.examined.passed > next.examined.passed => {
            format!(
                "it passes {} of {} from the race, to {id}'s {}",
                best.examined.passed,
                count(best.examined.tests, "new test"),
                next.examined.passed
            )
        }
        Some(Criterion::CrossExamination) => {
            format!("it passes the new tests of more attempts than {id} does")
        }
        Some(Criterion::Judge) => match (best.judge_score().unwrap_or(0), next.judge_score()) {
            (score, Some(other)) => format!("the judge gave it {score} to {id}'s {other}"),
            (score, None) => format!("the judge gave it {score}, and was not shown {id}"),
        },
        Some(Criterion::Agreement) if best.equals > next.equals => {
            format!(
                "{} attempts made this same change, and {} made {id}'s",
                best.equals + 1,
                next.equals + 1
            )
        }
        Some(Criterion::Agreement) => {
            format!(
                "its change is the most like the others, {}% to {id}'s {}%",
                percent(best),
                percent(next)
            )
        }
        Some(Criterion::Warnings) => format!("{id} {}", next.warnings.join(", ")),
        Some(Criterion::Proof) => {
            format!("it adds a test that fails on the base, and {id} does not")
        }
        Some(Criterion::Cost) if best.lines < next.lines => {
            format!(
                "it has the smallest diff, {} to {id}'s {}",
                count(best.lines, "line"),
                next.lines
            )
        }
        Some(Criterion::Cost) => {
            format!("it has the lower maintainer's cost, {} to {id}'s {}", best.cost, next.cost)
        }
        None if best.attempt.tree() == next.attempt.tree() => {
            format!("{id} made the very same change")
        }
        None => format!("nothing sets it apart from {id}, so the ids of their trees decided"),
    }
}

fn how_all_failed(field: &Field, evidence: &Evidence) -> String {
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    let mut failed: Vec<&Dossier> =
        field.dossiers.iter().filter(|it| !matches!(it.form, Form::Examiner)).collect();
    failed.sort_by_key(|it| it.form.tier());
    for Dossier { attempt, form, .. } in failed {
        let how = match form {
            Form::FailedCheck(check)
                if evidence.base_checks().iter().any(|base| fail_alike(check, base)) =>
            {
                format!("{}, as does the base", form.describe())
            }
            _ => form.describe(),
        };
        match groups.iter_mut().find(|(known, _)| *known == how) {
            Some((_, ids)) => ids.push(&attempt.id),
            None => groups.push((how, vec![&attempt.id])),
        }
    }
    let groups: Vec<String> =
        groups.iter().map(|(how, ids)| format!("{} {how}", ids.join(", "))).collect();
    format!("all attempts failed: {}", groups.join("; "))
}

fn fail_alike(check: &CheckResult, base: &CheckResult) -> bool {
    let failures = |it: &CheckResult| it.tests.as_ref().map(|tests| tests.failed_ids.clone());
    check.command == base.command
        && !check.passed
        && !base.passed
        && check.timed_out == base.timed_out
        && failures(check) == failures(base)
}

fn idle_checks(evidence: &Evidence) -> Vec<String> {
    let cards: Vec<_> =
        evidence.attempts.iter().filter_map(|attempt| attempt.scorecard.as_ref()).collect();
    let is_idle = |base: &&CheckResult| {
        !cards.is_empty()
            && cards.iter().all(|card| card.checks.iter().any(|it| fail_alike(it, base)))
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

fn of_the_judge(evidence: &Evidence, survivors: &[&Dossier]) -> Vec<String> {
    let failures: Vec<_> =
        evidence.ballots.iter().filter_map(|ballot| ballot.failure.as_ref()).collect();
    Vec::from_iter(match failures.first() {
        Some(first) if failures.len() == evidence.ballots.len() => {
            Some(format!("the judge failed, so the machine's ranking stands: {}", first.message))
        }
        Some(first) => Some(format!(
            "{} of the judge's {} votes failed: {}",
            failures.len(),
            evidence.ballots.len(),
            first.message
        )),
        None => (evidence.policy().judge.is_some()
            && evidence.ballots.is_empty()
            && !survivors.is_empty())
        .then(|| "the judge was not asked, since that could not change the winner".to_owned()),
    })
}
