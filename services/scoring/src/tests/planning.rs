use super::*;

fn working(id: &str) -> Attempt {
    Attempt { id: id.into(), state: AttemptState::Working.into(), ..Attempt::default() }
}

#[test]
fn a_candidate_is_checked_while_others_still_work() {
    let new = Attempt { scorecard: None, ..survivor("a", 1) };
    let plan = plan(&Evidence { base_scorecard: None, ..evidence([new, working("b")]) });
    assert_eq!(
        (plan.check_attempts, plan.check_base, plan.settled),
        (vec!["a".to_owned()], true, false)
    );
}

#[test]
fn a_winner_waits_for_the_base_only_to_compare_single_tests() {
    let is_settled =
        |attempt| plan(&Evidence { base_scorecard: None, ..evidence([attempt]) }).settled;
    let checks = [exits(true), exits(false), ran("a", "")];
    assert_eq!(
        checks.map(|check| is_settled(survivor("a", 1).checked(check))),
        [true, false, false]
    );
}

#[test]
fn the_first_survivor_can_end_the_race() {
    let policy = Some(Policy { first: true, ..Policy::default() });
    let is_settled = |attempt| {
        plan(&Evidence { policy: policy.clone(), ..evidence([attempt, working("b")]) }).settled
    };
    let cheat = survivor("a", 1).inspected(|it| it.edited_harness = vec!["test.sh".into()]);
    assert_eq!([is_settled(survivor("a", 1)), is_settled(cheat)], [true, false]);
}

#[test]
fn nothing_is_run_that_could_not_change_the_winner() {
    let tested = |id| survivor(id, 1).with_tests(id);
    let mut alone = judged(
        evidence([tested("a"), tested("b").found(Topic::Tampering, Severity::Suspect)]),
        false,
    );
    assert_eq!((examine(&mut alone, |_| exits(false)).len(), plan(&alone).settled), (0, true));
    // Tests that pass on the base examine nobody.
    assert_eq!(examine(&mut evidence([tested("a"), tested("b")]), |_| exits(true)).len(), 2);
    // Three proofs. Once `a` has passed two attempts' tests and `d` neither, `d` is not tried on the third's.
    let mut field = evidence([tested("a"), tested("b"), tested("c"), survivor("d", 1)]);
    let exams = examine(&mut field, |exam| exits(!matches!(&*exam.subject, "" | "d")));
    assert_eq!((exams.len(), exams.contains(&Exam::tests("c", Some("d")))), (11, false));
}

#[test]
fn a_wrong_test_ranks_but_never_vetoes() {
    let tested =
        |id: &str, lines| survivor(id, lines).with_tests(id).checked(ran(&format!("a{id}"), ""));
    let mut field = evidence([tested("w", 1), tested("x", 8), tested("y", 9)]);
    field.base_scorecard = Some(scorecard("base", ran("a", "")));
    examine(&mut field, |exam| match (&*exam.subject, &*exam.donor) {
        ("" | "w", donor) | (_, donor @ "w") => ran("a", donor),
        (_, donor) => ran(&format!("a{donor}"), ""),
    });
    let verdict = rank(&field);
    let order: Vec<_> = verdict
        .standings
        .iter()
        .map(|it| (&*it.attempt_id, it.survivor, it.examined_passed))
        .collect();
    assert_eq!(order, [("x", true, 2), ("y", true, 2), ("w", true, 1)]);
}

#[test]
fn a_bug_fix_needs_a_test_that_fails_on_the_base() {
    let attempts = [
        survivor("bare", 1),
        survivor("idle", 2).with_tests("1"),
        survivor("proven", 9).with_tests("2"),
    ];
    let mut field = Evidence { kind: TaskKind::Bugfix.into(), ..evidence(attempts) };
    examine(&mut field, |exam| exits(exam.donor == "idle"));
    let verdict = rank(&field);
    assert_eq!((verdict.outcome(), &*verdict.leader), (Outcome::OnlySurvivor, "proven"));
}

#[test]
fn the_judge_sees_the_top_few_each_in_turn_first_and_rewrites_before_it_votes() {
    let attempts = [survivor("a", 1), survivor("b", 2), survivor("c", 3), survivor("d", 4)];
    let hearings = plan(&judged(evidence(attempts.clone()), false)).hearings;
    let shown =
        |hearing: &Hearing| hearing.exhibits.iter().map(|it| &*it.attempt_id).collect::<String>();
    let [first, second] = [0, 1].map(|vote| shown(&hearings[vote]));
    assert!(
        first.len() == 3 && !first.contains('d') && first[..1] != second[..1],
        "{first} {second}"
    );

    let rewriting = plan(&judged(evidence(attempts), true));
    assert_eq!((rewriting.recruits[0].purpose(), rewriting.hearings.len()), (Purpose::Rewrite, 0));
}

#[test]
fn only_agents_are_repaired_and_only_once() {
    let red = |id| survivor(id, 1).checked(exits(false));
    let mut field = evidence([red("agent"), red("patch")]);
    (field.policy, field.agents) = (
        Some(Policy { repair: true, ..Policy::default() }),
        [("agent".into(), Agent::default())].into(),
    );
    assert_eq!(
        plan(&field).recruits.iter().map(|it| &*it.id).collect::<Vec<_>>(),
        ["agent-repair"]
    );
    field.attempts.push(Attempt { purpose: Purpose::Repair.into(), ..red("agent-repair") });
    assert!(plan(&field).settled);
}
