//! Which evidence is still worth gathering: the cheapest first, and none that cannot change the winner.

use regatta_proto::{Evidence, Plan, Purpose, TaskKind};

use crate::criteria::{self, Criterion};
use crate::dossier::{Dossier, Field};
use crate::form::{self, Form};
use crate::{agreement, briefings};

/// How many candidates a judge is shown.
const MAX_SHOWN: usize = 3;

/// What to run next. It is asked for again until the evidence has its result.
pub fn plan(evidence: &Evidence) -> Plan {
    let (field, policy) = (Field::of(evidence), evidence.policy());
    let has = |purpose| evidence.attempts.iter().any(|attempt| attempt.purpose() == purpose);
    let is_checked = !evidence.checks.is_empty();
    let mut plan =
        Plan { check_base: is_checked && evidence.base_scorecard.is_none(), ..Plan::default() };
    if is_checked && !has(Purpose::Tests) {
        plan.recruits.extend(policy.test_writer.as_ref().map(briefings::test_writer));
    }
    let mut is_racing = false;
    for Dossier { attempt, form, .. } in &field.dossiers {
        match form {
            // One with a void scorecard has had its turn; asking again could go on for ever.
            Form::Unscored if attempt.scorecard.is_none() => {
                plan.check_attempts.push(attempt.id.clone())
            }
            Form::Awaiting(exam) => plan.exams.push(exam.clone()),
            Form::Unfinished => is_racing = true,
            _ => {}
        }
    }
    is_racing |= !(plan.check_attempts.is_empty() && plan.exams.is_empty());
    let has_survivor = field.dossiers.iter().any(|it| it.form.is_survivor());
    if plan.check_base && needs_base(evidence, &field, has_survivor) {
        return plan;
    }
    plan.check_base &= !evidence.spare_base;
    if policy.first && has_survivor {
        return Plan { settled: true, ..Plan::default() };
    }
    if is_racing {
        return plan;
    }

    if !has_survivor && policy.repair && !has(Purpose::Repair) {
        plan.recruits
            .extend(field.dossiers.iter().filter_map(|it| briefings::repair(it, evidence)));
    }
    // Only the writer of tests can still be at work.
    if field.is_contested && evidence.attempts.iter().any(form::is_unfinished) {
        return plan;
    }
    plan.exams.clone_from(&field.exams);
    if let Some(judge) =
        policy.judge.as_ref().filter(|_| plan.exams.is_empty() && plan.recruits.is_empty())
    {
        if judge.rewrite && !has(Purpose::Rewrite) {
            let best = top_few(field.dossiers.iter().collect());
            plan.recruits
                .extend((best.len() > 1).then(|| briefings::rewrite(judge, &best, evidence)));
        }
        // The judge only orders those that behave alike.
        let level = top_few(criteria::best(
            field.dossiers.iter().collect(),
            criteria::before(Criterion::Judge),
        ));
        if plan.recruits.is_empty() && level.len() > 1 && field.criteria.contains(&Criterion::Judge)
        {
            let votes = (1..=judge.votes.max(1))
                .filter(|vote| evidence.ballots.iter().all(|it| it.vote != *vote));
            plan.hearings.extend(votes.map(|vote| briefings::hearing(vote, &level, evidence)));
        }
    }
    plan.settled = plan.exams.is_empty() && plan.hearings.is_empty() && plan.recruits.is_empty();
    plan
}

/// Single tests are compared with the base's, and so are new tests' results. A bare exit status
/// there only explains why every candidate failed, so a winner does not wait for it.
fn needs_base(evidence: &Evidence, field: &Field, has_survivor: bool) -> bool {
    let mut checks =
        evidence.attempts.iter().flat_map(|it| &it.scorecard).flat_map(|card| &card.checks);
    let has_failures = field.dossiers.iter().any(|it| matches!(it.form, Form::FailedCheck(_)));
    evidence.await_base
        || checks.any(|check| check.tests.is_some())
        || (has_failures && !has_survivor)
        || (!evidence.exams.is_empty()
            && (field.is_contested || evidence.kind() == TaskKind::Bugfix))
}

/// The best survivors without the judge's say, one of each change.
fn top_few<'d, 'a>(mut field: Vec<&'d Dossier<'a>>) -> Vec<&'d Dossier<'a>> {
    field.retain(|it| it.form.is_survivor());
    let by_machine: Vec<Criterion> =
        criteria::BY_EVIDENCE.iter().copied().filter(|it| *it != Criterion::Judge).collect();
    let mut ranked = criteria::in_order(field, &by_machine);
    // The judge's own work is always among those that it marks.
    ranked.sort_by_key(|it| it.attempt.purpose() != Purpose::Rewrite);
    let mut shown: Vec<&Dossier> = Vec::new();
    for dossier in ranked {
        if shown.len() < MAX_SHOWN
            && !shown.iter().any(|it| agreement::are_equal(it.attempt, dossier.attempt))
        {
            shown.push(dossier);
        }
    }
    shown
}
