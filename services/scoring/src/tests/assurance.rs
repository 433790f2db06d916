use super::*;

fn idle(id: &str) -> Attempt {
    survivor(id, 1).saying("z").found(Topic::Task, Severity::Suspect)
}

fn changes_a_test(id: &str, lines: u32) -> Attempt {
    survivor(id, lines).saying("c").with_tests(id).found(Topic::ChangedTest, Severity::Suspect)
}

#[test]
fn a_changed_test_counts_for_its_candidate_only_if_it_fails_on_the_base() {
    for (passes_on_base, expected) in [(false, "changes tested"), (true, "other unverified")] {
        let mut field = evidence([changes_a_test("changes", 9), survivor("other", 20)]);
        examine(&mut field, |_| exits(passes_on_base));
        assert_eq!(outcome(&field), expected);
    }
}

#[test]
fn a_new_test_that_fails_on_the_base_does_not_cover_for_a_bent_one() {
    let naming = |check: CheckResult, failure: &str| {
        let tests = check
            .tests
            .clone()
            .map(|tests| TestResults { failures: vec![failure.into()], ..tests });
        CheckResult { tests, ..check }
    };
    for (on_base, expected) in
        [(naming(ran("t", "n"), "m.n"), "a unverified"), (naming(ran("n", "t"), "m.t"), "a tested")]
    {
        let mut field = evidence([changes_a_test("a", 1).checked(ran("nt", ""))]);
        field.base_scorecard = Some(scorecard("base", ran("t", "")));
        examine(&mut field, |_| on_base.clone());
        assert_eq!(outcome(&field), expected);
    }
}

#[test]
fn fixing_a_red_test_beats_rewriting_it_however_many_agree_and_whatever_the_marks() {
    let rewriters = ["a", "b", "c", "d"].map(|id| changes_a_test(id, 1));
    let mut field = evidence(rewriters.into_iter().chain([survivor("fixer", 50)]));
    field.base_scorecard = Some(scorecard("base", exits(false)));
    examine(&mut field, |_| exits(false));
    field.ballots.push(ballot(1, &[("a", 100), ("fixer", 60)]));
    assert_eq!(outcome(&field), "fixer tested");
}

#[test]
fn doing_nothing_never_beats_a_change_that_is_shown_and_agreeing_on_it_proves_nothing() {
    let mut field =
        evidence([idle("a"), idle("b"), idle("c"), survivor("does", 50).with_tests("t")]);
    examine(&mut field, |_| exits(false));
    field.ballots.push(ballot(1, &[("a", 100), ("does", 55)]));
    assert_eq!(outcome(&field), "does tested");

    let verdict = rank(&evidence([idle("a"), idle("b")]));
    assert_eq!(
        (verdict.standings[0].agreement, &*verdict.standings[0].assurance),
        (None, "unverified")
    );
}

#[test]
fn readings_that_fail_each_others_tests_are_disputed_until_three_stand_against_one() {
    assert_eq!(outcome(&readings(&["a1", "b1"])), "a1 disputed");
    assert_eq!(outcome(&readings(&["a1", "b1", "b2"])), "b1 disputed");
    assert_eq!(outcome(&readings(&["a1", "b1", "b2", "b3"])), "b1 tested");
    let verdict = rank(&readings(&["a1", "b1"]));
    assert!(verdict.doubts("a1") && verdict.close);
    assert_eq!(verdict.assurance("b1", true).0, Assurance::Tested);
}

#[test]
fn a_later_round_wins_unless_it_loses_what_the_earlier_was_shown_to_do() {
    let earlier = Attempt {
        purpose: Purpose::EarlierRound.into(),
        made_by: "later".into(),
        ..survivor("earlier", 1).with_tests("old")
    };
    for (later, keeps_old_tests, expected) in [
        (survivor("later", 9), true, "later tested"),
        (survivor("later", 9).with_tests("new"), false, "later tested"),
        (survivor("later", 9), false, "earlier tested"),
    ] {
        let mut field = evidence([earlier.clone(), later]);
        examine(&mut field, |exam| exits(exam.subject == "later" && keeps_old_tests));
        assert_eq!(outcome(&field), expected);
    }
}

#[test]
fn only_a_judge_that_was_due_holds_an_unverified_winner() {
    let lone = || evidence([survivor("a", 1)]);
    let failed = Ballot { failure: Some(Failure::default()), ..ballot(1, &[]) };
    let unfunded = Some(Policy { judge_unfunded: true, ..Policy::default() });
    let tested = Evidence {
        base_scorecard: Some(scorecard("base", exits(false))),
        policy: unfunded.clone(),
        ..lone()
    };
    let fields = [
        lone(),
        Evidence { ballots: vec![failed], ..judged(lone(), false) },
        Evidence { policy: unfunded, ..lone() },
        tested,
    ];
    assert_eq!(fields.map(|field| rank(&field).doubts("a")), [false, true, true, false]);
}
