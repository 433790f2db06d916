use super::*;

/// Follows the plan with a judge that always gives these marks, and returns whom each reading showed.
fn hear(evidence: &mut Evidence, marks: &[(&str, u32)]) -> Vec<String> {
    let mut shown = Vec::new();
    while let Some(hearing) = plan(evidence).hearings.pop() {
        shown.push(hearing.exhibits.iter().map(|exhibit| &*exhibit.attempt_id).collect());
        evidence.ballots.push(ballot(hearing.vote, marks));
    }
    shown
}

fn red(evidence: Evidence) -> Evidence {
    Evidence { base_scorecard: Some(scorecard("base", exits(false))), ..evidence }
}

#[test]
fn it_reads_once_and_again_only_if_that_is_close_or_against_the_evidence() {
    let pair = || evidence([survivor("a", 1), survivor("b", 9)]);
    let twins = || evidence([survivor("a", 1).saying("x"), survivor("b", 2).saying("x")]);
    let crowd =
        || evidence([survivor("a", 1).saying("x"), survivor("c", 1).saying("x"), survivor("b", 9)]);
    for (field, [a, b], readings, expected) in [
        (pair(), [20, 90], 1, "b judged"),
        (pair(), [85, 90], 2, "b judged"),
        (pair(), [5, 55], 2, "b judged"),
        (pair(), [5, 10], 1, "no winner"),
        (red(pair()), [5, 10], 2, "no winner"),
        (crowd(), [90, 20], 1, "a judged"),
        (crowd(), [20, 90], 2, "b judged"),
        (twins(), [90, 90], 1, "a judged"),
        (red(twins()), [5, 5], 0, "a tested"),
        (red(crowd()), [5, 95], 2, "b tested"),
        (red(evidence([survivor("a", 1)])), [90, 0], 1, "a tested"),
    ] {
        let mut field = judged(field, false);
        assert_eq!(
            (hear(&mut field, &[("a", a), ("b", b)]).len(), &*outcome(&field)),
            (readings, expected),
            "{a} {b}"
        );
    }
}

#[test]
fn it_sees_every_distinct_survivor_and_then_the_same_backwards() {
    let ids = ["a", "b", "c", "d", "e"];
    let twin = survivor("z", 5).saying("a");
    let mut field =
        judged(evidence(ids.map(|id| survivor(id, 1).saying(id)).into_iter().chain([twin])), false);
    let shown = hear(&mut field, &ids.map(|id| (id, 80)));
    assert!(ids.iter().all(|id| shown[0].contains(id)) && shown[0].len() == 5, "{shown:?}");
    assert_eq!(shown[1], shown[0].chars().rev().collect::<String>());
}

#[test]
fn another_maker_than_the_leaders_reads_and_then_the_other_if_that_fails() {
    let mut field = judged(evidence([survivor("a", 1), survivor("b", 9)]), false);
    field.policy.as_mut().unwrap().judge.as_mut().unwrap().alternates = vec![agent("codex")];
    field.agents = [("a".into(), agent("claude")), ("b".into(), agent("codex"))].into();
    let mut readers = Vec::new();
    while let Some(Hearing { vote, judge, .. }) = plan(&field).hearings.pop() {
        readers.push(judge.clone().unwrap().name);
        field.ballots.push(Ballot {
            vote,
            judge,
            failure: Some(Failure::default()),
            ..Ballot::default()
        });
    }
    assert_eq!(readers, ["codex", "claude"]);
}

#[test]
fn a_removed_test_is_excused_only_by_its_ruling_and_a_failed_check_by_nothing() {
    let deleter = survivor("a", 1).found(Topic::Tampering, Severity::NeedsJudge);
    for (attempt, ruling, expected) in [
        (deleter.clone(), None, "no winner"),
        (deleter.clone(), Some(false), "no winner"),
        (deleter.clone(), Some(true), "a judged"),
        (deleter.checked(exits(false)), Some(true), "no winner"),
    ] {
        let mut field = judged(evidence([attempt]), false);
        field.ballots.push(ballot(1, &[("a", 95)]));
        field.ballots[0].marks[0].tests_called_for = ruling;
        assert_eq!(outcome(&field), expected, "{ruling:?}");
    }
}

#[test]
fn its_test_decides_a_dispute_unless_the_task_leaves_that_to_a_person() {
    let choice = |id: &str| Choice { behaviour: id.to_uppercase(), attempt_id: id.into() };
    let question = Question { text: "Which?".into(), choices: vec![choice("b"), choice("a")] };
    for (passers, asked, expected) in [
        ("b", None, "b tested"),
        ("ab", None, "a tested"),
        ("", None, "a disputed"),
        ("b", Some(question), "a disputed"),
    ] {
        let mut field = judged(readings(&["a", "b"]), false);
        hear(&mut field, &[("a", 90), ("b", 90)]);
        let addition = plan(&field).additions.remove(0);
        assert_eq!((&*addition.id, addition.exhibits.len()), ("judge-test", 2));
        field.attempts.push(Attempt {
            purpose: addition.purpose,
            scorecard: None,
            ..survivor("judge-test", 1).with_tests("j")
        });
        field.question = asked.clone();
        examine(&mut field, |exam| exits(passers.contains(&exam.subject)));
        assert!(plan(&field).settled);
        assert_eq!(
            (&*outcome(&field), rank(&field).question.is_some()),
            (expected, asked.is_some()),
            "{passers}"
        );
    }
}

#[test]
fn a_repair_is_told_why_the_judge_found_nothing_done() {
    let mut field = judged(evidence([survivor("a", 1)]), false);
    (field.policy.as_mut().unwrap().repair, field.agents) =
        (true, [("a".into(), agent("codex"))].into());
    hear(&mut field, &[("a", 5)]);
    field.ballots[0].marks[0].comment = "It strips only the left.".into();
    assert!(plan(&field).additions[0].briefing.contains("(5 in 100): It strips only the left."));
}
