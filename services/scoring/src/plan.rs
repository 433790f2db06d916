//! Which evidence is still worth gathering: the cheapest first, and none that can change neither the
//! winner nor its assurance.

use regatta_proto::{Assurance, Attempt, AttemptState, Evidence, Plan, Purpose};

use crate::briefings;
use crate::dispute;
use crate::field::Field;
use crate::form::{self, Form};
use crate::judge::{self, Request};
use crate::weights::Fitted;

/// What to run next. It is asked for again until the evidence has its result.
pub fn plan(evidence: &Evidence) -> Plan {
    let (field, unjudged) = (Field::of(evidence, Fitted::default()), Field::unjudged(evidence));
    let (policy, is_checked) = (evidence.policy(), !evidence.checks.is_empty());
    let may_add = |purpose| {
        !evidence.is_closed && evidence.attempts.iter().all(|attempt| attempt.purpose() != purpose)
    };
    let mut plan =
        Plan { check_base: is_checked && evidence.base_scorecard.is_none(), ..Plan::default() };
    if is_checked && may_add(Purpose::Tests) {
        plan.additions.extend(policy.test_writer.as_ref().map(briefings::test_writer));
    }
    let mut is_racing = false;
    for entry in &field.ranked {
        match &entry.form {
            // One with a void scorecard has had its turn; asking again could go on for ever.
            Form::Unscored if entry.attempt.scorecard.is_none() => {
                plan.check_attempts.push(entry.attempt.id.clone())
            }
            Form::Awaiting(exam) => plan.exams.push(exam.clone()),
            // Where one winner is enough, the next attempts stand in for one that is parked.
            Form::Unfinished if policy.escalate > 0 && is_parked(entry.attempt) => {}
            Form::Unfinished => is_racing = true,
            _ => {}
        }
    }
    is_racing |= !(plan.check_attempts.is_empty() && plan.exams.is_empty());
    if plan.check_base && needs_base(&field) {
        return plan;
    }
    plan.check_base &= !evidence.spare_base;
    // One that has done nothing is always the first, and ends no race.
    let is_won = policy.first
        && field.ranked.iter().any(|entry| entry.form.is_survivor() && entry.off_task.is_empty());
    // Only an agent that writes tests can still be at work.
    let is_at_work = |attempt: &Attempt| {
        form::is_unfinished(attempt) && (attempt.purpose() == Purpose::Tests || !is_parked(attempt))
    };
    let awaits_tests = evidence.attempts.iter().any(is_at_work) && needs_more_tests(&field);
    let awaits_judge = evidence.attempts.iter().any(|attempt| {
        form::is_unfinished(attempt) && regatta_proto::Judge::wrote_test(&attempt.id)
    });
    if awaits_judge || (!is_won && (is_racing || awaits_tests)) {
        return plan;
    }

    let exams = if unjudged.exams.is_empty() { &field.exams } else { &unjudged.exams };
    let request = || judge::next(policy.judge.as_ref()?, &field, &unjudged);
    if !exams.is_empty() || (!is_won && !plan.additions.is_empty()) {
        plan.exams.extend(exams.iter().cloned());
    } else if let Some(request) = request() {
        match request {
            Request::Reading(hearing) => plan.hearings.push(hearing),
            Request::Attempt(addition) => plan.additions.push(addition),
        }
    } else if !is_won
        && policy.escalate > 0
        && !has_sure_winner(&field)
        && has_more_to_come(evidence)
    {
        if evidence.can_escalate {
            plan.escalation = briefings::escalation(&field);
        }
    } else {
        let needs_repair = may_add(Purpose::Repair) && field.eligible().next().is_none();
        // An agent at the user's terminal would have heard of a hook's refusal too.
        let repairs = field
            .ranked
            .iter()
            .filter(|entry| needs_repair && (policy.repair || entry.attempt.is_refused_by_hook()))
            .filter_map(|entry| briefings::repair(entry, &field));
        plan.additions = repairs.collect();
        plan.additions.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
        plan.settled = plan.additions.is_empty();
    }
    plan
}

fn is_parked(attempt: &Attempt) -> bool {
    attempt.state() == AttemptState::Parked
}

fn has_more_to_come(evidence: &Evidence) -> bool {
    evidence.can_escalate || evidence.attempts.iter().any(is_parked)
}

/// Whether the leader is tested or judged, and undisputed. A report has nothing to be held to.
fn has_sure_winner(field: &Field) -> bool {
    field.eligible().next().is_some_and(|leader| {
        field.evidence.read_only || (leader.assurance().vouches() && dispute::of(field).is_none())
    })
}

/// The base says which checks a candidate has fixed, and why all have failed. Where only its exit
/// status is of use, a winner does not wait for a check that hangs there.
fn needs_base(field: &Field) -> bool {
    let evidence = field.evidence;
    let has_single_tests = evidence
        .attempts
        .iter()
        .flat_map(|attempt| attempt.checks())
        .any(|check| check.tests.is_some());
    let has_passed =
        |form: &Form| matches!(form, Form::Survivor | Form::NeedsJudge(_) | Form::NotDone(..));
    let has_failures = field.ranked.iter().any(|entry| matches!(entry.form, Form::FailedCheck(_)));
    match field.ranked.iter().any(|entry| has_passed(&entry.form)) {
        _ if evidence.await_base || has_single_tests => true,
        true => !evidence.base_is_overdue,
        false => has_failures || !evidence.exams.is_empty(),
    }
}

/// Whether more tests could tell survivors apart, or show that the one change among them works.
fn needs_more_tests(field: &Field) -> bool {
    let (contenders, first) = (field.contenders(), field.ranked.first());
    field.is_weighed()
        && !contenders.is_empty()
        && (contenders.iter().any(|other| !crate::agreement::are_equal(other, contenders[0]))
            || first.is_some_and(|first| first.assurance() != Assurance::Tested))
}
