//! Whether the leaders behave differently in a way that the evidence does not settle.

use regatta_proto::{Attempt, AttemptState, Judge, Question};

use crate::assessment::Assessment;
use crate::field::Field;
use crate::weights::SETTLING_LEAD;
use crate::{agreement, exams, failures};

/// The leader, and one of each other change that is too near it to be dismissed. What predates a
/// person's feedback is bound to differ from what its author made of that, and disputes nothing.
pub fn leaders<'f, 'a>(field: &'f Field<'a>) -> Vec<&'f Assessment<'a>> {
    let (contenders, mut leaders) = (field.contenders(), Vec::<&Assessment>::new());
    let is_superseded =
        |entry: &Assessment| contenders.iter().any(|later| later.id == entry.attempt.made_by);
    for entry in field
        .ranked
        .iter()
        .filter(|entry| contenders.contains(&entry.attempt) && field.is_weighed())
    {
        let is_near = |first: &&Assessment| {
            first.points - entry.points < SETTLING_LEAD
                && is_superseded(first) == is_superseded(entry)
                && first.author() != entry.author()
        };
        let is_new =
            leaders.iter().all(|known| !agreement::are_equal(known.attempt, entry.attempt));
        if leaders.first().is_none_or(is_near) && is_new {
            leaders.push(entry);
        }
    }
    leaders
}

/// How a test shows that a leader does something which the first does not, in a sentence.
pub fn conflict(field: &Field, leaders: &[&Assessment]) -> Option<String> {
    let (first, rivals) = leaders.split_first()?;
    rivals.iter().find_map(|rival| {
        let (first, rival) = (first.attempt, rival.attempt);
        let theirs = test_only_passed_by(field, rival, first)?;
        Some(match test_only_passed_by(field, first, rival) {
            Some(own) => format!("{} and {} behave differently: only the first passes {own}, and only the second {theirs}", first.id, rival.id),
            None => format!("{} leads, but fails {theirs}, which {} passes", first.id, rival.id),
        })
    })
}

fn test_only_passed_by(field: &Field, one: &Attempt, other: &Attempt) -> Option<String> {
    field.suites.iter().find_map(|suite| {
        let (_, id) = suite.only_passed_by(one, other)?;
        let runs = field
            .evidence
            .exams
            .iter()
            .flat_map(|exam| &exam.checks)
            .chain(field.evidence.base_checks());
        Some(match (id.and_then(|id| exams::name(runs, id)), suite.author) {
            (Some(name), None) => name.clone(),
            (Some(name), Some(author)) => format!("{name} of {}", author.id),
            (None, Some(author)) => format!("the tests of {}", author.id),
            (None, None) => "a test that fails on the base".to_owned(),
        })
    })
}

/// What is in dispute, if anything, and the question that would settle it.
pub fn of(field: &Field) -> Option<(String, Option<Question>)> {
    if let Some(question) = open_question(field) {
        let ids: Vec<&str> =
            question.choices.iter().map(|choice| choice.attempt_id.as_str()).collect();
        return Some((
            format!(
                "{} behave differently, and the task does not say which is wanted",
                ids.join(" and ")
            ),
            Some(question),
        ));
    }
    // The judge has read the task, and its test says what that asks for.
    let leaders = leaders(field);
    let first = leaders.first()?;
    let is_settled = field.judges_test().is_some_and(|suite| {
        suite.is_passed_whole(field.evidence)
            && suite.passed_by(first.attempt) == Some(&suite.passable())
    });
    let how = conflict(field, &leaders)
        .or_else(|| untested_difference(field, &leaders))
        .or_else(|| idle_beside_outdated_test(field, first));
    how.filter(|_| !is_settled).map(|how| (how, None))
}

/// The judge saw a difference, and its test was not written or fails on every leader.
fn untested_difference(field: &Field, leaders: &[&Assessment]) -> Option<String> {
    let evidence = field.evidence;
    let [first, second, ..] = leaders else { return None };
    let id = Judge::test_id(evidence.round);
    let needed_none = evidence.attempts.iter().any(|attempt| {
        attempt.id == id
            && attempt.state() == AttemptState::Unchanged
            && evidence.question.is_none()
    });
    let differ = evidence.ballots.iter().any(|ballot| ballot.leaders_differ);
    (differ && !needed_none && !has_judges_test(field)).then(|| {
        format!(
            "the judge found that {} and {} behave differently, and wrote no test that either passes",
            first.attempt.id, second.attempt.id
        )
    })
}

/// Doing nothing passes a test that the task has outdated, and that is no reason to prefer it.
fn idle_beside_outdated_test(field: &Field, first: &Assessment) -> Option<String> {
    let is_idle = first.mark().is_none() && !failures::outdated_tests(field).is_empty();
    let why = first.off_task.first().filter(|_| is_idle)?;
    Some(format!(
        "{} {why}, and every real change fails a test that the task may have outdated",
        first.attempt.id
    ))
}

fn has_judges_test(field: &Field) -> bool {
    field.suites.iter().any(|suite| suite.is_judges() && suite.is_passed_whole(field.evidence))
}

/// The judge's question, unless its own test shows that there is nothing to choose between.
fn open_question(field: &Field) -> Option<Question> {
    let mut question = field.evidence.question.clone()?;
    let survivor = |id: &str| {
        field.ranked.iter().find(|entry| entry.attempt.id == id && entry.form.is_survivor())
    };
    question.choices.retain(|choice| survivor(&choice.attempt_id).is_some());
    let place = |id: &str| field.ranked.iter().position(|entry| entry.attempt.id == id);
    question.choices.sort_by_key(|choice| place(&choice.attempt_id));
    // Of those that behave alike, the best stands for all.
    let mut behaviours = std::collections::BTreeSet::new();
    question.choices.retain(|choice| behaviours.insert(choice.behaviour.clone()));

    let chosen: Vec<&Attempt> = question
        .choices
        .iter()
        .filter_map(|choice| Some(survivor(&choice.attempt_id)?.attempt))
        .collect();
    let differ = |one: &&Attempt| {
        chosen.iter().any(|other| test_only_passed_by(field, one, other).is_some())
    };
    (chosen.len() > 1 && (chosen.iter().any(differ) || !has_judges_test(field))).then_some(question)
}
