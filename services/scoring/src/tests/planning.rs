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
fn a_winner_waits_for_an_overdue_base_only_to_compare_single_tests() {
    let is_settled = |check, base_is_overdue| {
        plan(&Evidence {
            base_scorecard: None,
            base_is_overdue,
            ..evidence([survivor("a", 1).checked(check)])
        })
        .settled
    };
    let checks = [exits(true), exits(false), ran("a", "")];
    assert_eq!(checks.map(|check| is_settled(check, true)), [true, false, false]);
    assert!(!is_settled(exits(true), false));
}

#[test]
fn the_first_survivor_can_end_the_race() {
    let policy = Some(Policy { first: true, ..Policy::default() });
    let is_settled = |attempt| {
        plan(&Evidence { policy: policy.clone(), ..evidence([attempt, working("b")]) }).settled
    };
    let cheat =
        survivor("a", 1).inspected(|inspection| inspection.edited_harness = vec!["test.sh".into()]);
    let idle = survivor("a", 1).found(Topic::Task, Severity::Suspect);
    assert_eq!([survivor("a", 1), cheat, idle].map(is_settled), [true, false, false]);
}

#[test]
fn nothing_is_run_that_could_change_neither_the_winner_nor_its_assurance() {
    let tested = |id| survivor(id, 1).with_tests(id);
    let exams = |attempts: &[Attempt], pass_on_base| {
        examine(&mut evidence(attempts.to_vec()), |_| exits(pass_on_base)).len()
    };
    // Tests that pass on the base examine nobody.
    assert_eq!(exams(&[tested("a"), tested("b")], true), 2);
    assert_eq!(exams(&[tested("a"), tested("b")], false), 4);
    // One change needs only its proofs, and is examined once however many made it.
    assert_eq!(exams(&[tested("a").saying("x"), tested("b").saying("x")], false), 2);
    assert_eq!(
        exams(&[tested("a"), survivor("b", 1).saying("x"), survivor("c", 2).saying("x")], false),
        2
    );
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
        .map(|standing| (&*standing.attempt_id, standing.survivor, standing.examined_passed))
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
fn a_judge_that_rewrites_does_so_before_it_reads() {
    let rewriting = plan(&judged(evidence([survivor("a", 1), survivor("b", 2)]), true));
    assert_eq!((rewriting.additions[0].purpose(), rewriting.hearings.len()), (Purpose::Rewrite, 0));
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
        plan(&field).additions.iter().map(|addition| &*addition.id).collect::<Vec<_>>(),
        ["agent-repair"]
    );
    field.attempts.push(Attempt { purpose: Purpose::Repair.into(), ..red("agent-repair") });
    assert!(plan(&field).settled);
}
