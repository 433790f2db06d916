//! Whether the leaders behave differently in a way that the evidence does not settle.

use regatta_proto::{Attempt, Purpose, Question};

use crate::assessment::Assessment;
use crate::field::Field;
use crate::weights::SETTLING_LEAD;
use crate::{agreement, exams};

/// The leader, and one of each other change that is too near it to be dismissed. What predates a
/// person's feedback is bound to differ from what follows it, and disputes nothing.
pub fn leaders<'f, 'a>(field: &'f Field<'a>) -> Vec<&'f Assessment<'a>> {
    let (contenders, mut leaders) = (field.contenders(), Vec::<&Assessment>::new());
    let is_earlier = |entry: &Assessment| entry.attempt.purpose() == Purpose::EarlierRound;
    for entry in field
        .ranked
        .iter()
        .filter(|entry| contenders.contains(&entry.attempt) && field.is_weighed())
    {
        let is_near = |first: &&Assessment| {
            first.points - entry.points < SETTLING_LEAD && is_earlier(first) == is_earlier(entry)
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
pub fn conflict(field: &Field) -> Option<String> {
    let leaders = leaders(field);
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
    let first = leaders(field).first()?.attempt;
    let is_settled = field.judges_test().is_some_and(|suite| {
        suite.is_passed_whole(field.evidence) && suite.passed_by(first) == Some(&suite.passable())
    });
    conflict(field).filter(|_| !is_settled).map(|how| (how, None))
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
    let was_tested =
        field.suites.iter().any(|suite| suite.is_judges() && suite.is_passed_whole(field.evidence));
    (chosen.len() > 1 && (chosen.iter().any(differ) || !was_tested)).then_some(question)
}
