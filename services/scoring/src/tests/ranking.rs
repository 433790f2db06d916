use super::*;

#[test]
fn each_kind_of_evidence_outweighs_the_cost_and_gives_its_reason() {
    let (big, small) = (|| survivor("big", 9), || survivor("small", 3));
    for (attempts, reason, is_close) in [
        (vec![big(), small().found(Topic::Task, Severity::Suspect)], "small errs", false),
        (vec![big(), small().found(Topic::Task, Severity::Warning)], "small errs", false),
        (vec![big(), small().found(Topic::Tampering, Severity::Suspect)], "small errs", false),
        (
            vec![big(), small().checked(CheckResult { flaky: true, ..exits(true) })],
            "small passed only when its checks were run again",
            false,
        ),
        (
            vec![big().saying("ab"), survivor("twin", 10).saying("ab"), small()],
            "2 attempts made this same change, and 1 made small's",
            true,
        ),
        (
            vec![big().saying("abcd"), survivor("x", 5).saying("ab"), small().saying("cd")],
            "its change is the most like the others, 50% to small's 25%",
            true,
        ),
        (vec![big(), small().found(Topic::Quality, Severity::Warning)], "small errs", true),
        (
            vec![big(), small().inspected(|inspection| inspection.new_symbols = 1)],
            "it has the lower maintainer's cost, 9 to small's 23",
            true,
        ),
        (
            vec![big(), small().found(Topic::Impact, Severity::Note)],
            "it has the lower maintainer's cost, 9 to small's 503",
            true,
        ),
    ] {
        let verdict = rank(&evidence(attempts));
        assert_eq!(
            (&*verdict.leader, verdict.reason.split_once(": ").unwrap().1, verdict.close),
            ("big", reason, is_close)
        );
    }
}

#[test]
fn the_cost_policy_weighs_only_the_formula_but_keeps_out_the_ineligible() {
    let attempts = [
        survivor("a", 9).saying("ab"),
        survivor("b", 9).saying("ab"),
        survivor("short", 3).inspected(|inspection| inspection.new_symbols = 1),
        survivor("cheat", 1).found(Topic::Tampering, Severity::Disqualifies),
    ];
    let leader = |weights| {
        let policy = Some(Policy { ranking: Ranking::Cost.into(), weights, ..Policy::default() });
        rank(&Evidence { policy, ..evidence(attempts.clone()) }).leader
    };
    assert_eq!(
        [leader(None), leader(Some(Weights { new_symbol: 0, ..Weights::USUAL }))],
        ["a", "short"]
    );
}

#[test]
fn a_candidate_that_cannot_be_scored_loses() {
    let good = || scorecard("a", exits(true));
    for void in [
        None,
        Some(Scorecard { tree: "other".into(), ..good() }),
        Some(Scorecard { base: "other".into(), ..good() }),
        Some(Scorecard { checks_digest: "other".into(), ..good() }),
        Some(Scorecard { checks: vec![], ..good() }),
        Some(Scorecard { failure: Some(Failure::new(FailureKind::Host, "disk full")), ..good() }),
    ] {
        let verdict =
            rank(&evidence([Attempt { scorecard: void, ..survivor("a", 1) }, survivor("b", 5)]));
        assert_eq!((verdict.outcome(), verdict.leader.as_str()), (Outcome::OnlySurvivor, "b"));
    }
}

#[test]
fn without_checks_nobody_leads() {
    let verdict = rank(&Evidence { checks: vec![], ..evidence([survivor("a", 1)]) });
    assert_eq!((verdict.outcome(), verdict.leader.as_str()), (Outcome::Unverified, ""));
}

#[test]
fn says_how_all_failed_and_which_check_verifies_nothing() {
    let idle = Attempt { candidate: None, scorecard: None, ..survivor("idle", 0) };
    let late = Attempt {
        failure: Some(Failure::new(FailureKind::Timeout, "out of time")),
        scorecard: None,
        ..survivor("late", 1)
    };
    let red = |id| survivor(id, 1).checked(exits(false));
    let verdict = rank(&Evidence {
        base_scorecard: Some(scorecard("base", exits(false))),
        ..evidence([late, idle, red("a"), red("b")])
    });
    assert_eq!(
        verdict.reason,
        "all attempts failed: a, b failed `test`, as does the base; idle changed nothing; late failed: out of time"
    );
    assert_eq!(
        verdict.notes,
        ["`test` fails alike on the base and on every candidate, so it verifies nothing"]
    );
}

#[test]
fn a_check_is_excused_only_for_the_bases_failures_and_with_a_fix() {
    let base = ran("a", "bc");
    for (run, is_excused) in [
        (ran("ab", "c"), true),
        (ran("a", "bc"), false),
        (ran("ad", "bc"), false),
        (ran("bc", "a"), false),
        (ran("b", "c"), false),
        (CheckResult { exit_code: Some(2), ..ran("ab", "c") }, false),
    ] {
        assert_eq!(run.is_excused_by(&base), is_excused, "{run:?}");
    }
}

#[test]
fn a_failing_test_that_no_longer_runs_rules_a_candidate_out() {
    let attempts =
        [survivor("hides", 1).checked(ran("a", "")), survivor("fixes", 9).checked(ran("ab", ""))];
    let verdict = rank(&Evidence {
        base_scorecard: Some(scorecard("base", ran("a", "b"))),
        ..evidence(attempts)
    });
    assert_eq!(verdict.standings[1].reason, "is ineligible: it keeps 1 existing test from running");
}

#[test]
fn the_judge_orders_survivors_and_revives_nobody() {
    let attempts = [
        survivor("a", 1),
        survivor("b", 9),
        survivor("cheat", 1).found(Topic::Tampering, Severity::Disqualifies),
    ];
    let verdict =
        |ballots| rank(&Evidence { ballots, ..judged(evidence(attempts.clone()), false) });
    let failed =
        Ballot { failure: Some(Failure::new(FailureKind::Agent, "no JSON")), ..ballot(2, &[]) };
    let heard = verdict(vec![ballot(1, &[("a", 40), ("b", 80), ("cheat", 100)]), failed.clone()]);
    assert_eq!(
        (&*heard.leader, heard.close, &*heard.notes[0]),
        ("b", false, "1 of the judge's 2 readings failed: no JSON")
    );
    let unheard = verdict(vec![failed]);
    assert_eq!(
        (&*unheard.leader, &*unheard.notes[0]),
        ("a", "the judge failed, and so vouches for nothing: no JSON")
    );
}

#[test]
fn so_does_passing_without_any_test() {
    let attempts = [survivor("silent", 1), survivor("runs", 9).checked(ran("ab", ""))];
    let base_scorecard = Some(scorecard("base", ran("ab", "")));
    let verdict = rank(&Evidence { base_scorecard, ..evidence(attempts) });
    assert_eq!(
        verdict.standings[1].reason,
        "is ineligible: it keeps 2 existing tests from running"
    );
}

#[test]
fn a_test_that_no_other_candidate_can_load_counts_against_nobody() {
    let others = |elsewhere: CheckResult| {
        let alike = |id| survivor(id, 5).saying("xy").checked(ran("a", ""));
        let loner = survivor("loner", 1).with_tests("t").checked(ran("an", ""));
        let base_scorecard = Some(scorecard("base", ran("a", "")));
        let mut evidence = Evidence { base_scorecard, ..evidence([alike("a"), alike("b"), loner]) };
        examine(&mut evidence, |_| elsewhere.clone());
        rank(&evidence).standing("a").unwrap().points
    };
    assert_eq!([others(ran("", "e")), others(ran("a", "n"))], [50, -100]);
}

#[test]
fn a_bug_fix_may_have_its_tests_in_a_module_that_the_base_does_not_load() {
    let outcome = |on_base: CheckResult| {
        let mut evidence = evidence([survivor("a", 1).with_tests("t").checked(ran("an", ""))]);
        evidence.base_scorecard = Some(scorecard("base", ran("a", "")));
        evidence.set_kind(TaskKind::Bugfix);
        examine(&mut evidence, |_| on_base.clone());
        rank(&evidence).outcome()
    };
    assert_eq!(
        [outcome(ran("a", "")), outcome(ran("an", ""))],
        [Outcome::OnlySurvivor, Outcome::NoSurvivor]
    );
}

#[test]
fn a_green_test_that_every_change_breaks_may_be_outdated() {
    let failing = |names: &[&str]| {
        let mut failed_ids: Vec<u32> = names.iter().map(|name| hash::short(name)).collect();
        failed_ids.sort_unstable();
        let failures = names.iter().map(ToString::to_string).collect();
        let tests = TestResults {
            failed: names.len() as u32,
            failed_ids,
            failures,
            ..TestResults::default()
        };
        CheckResult { tests: Some(tests), ..exits(names.is_empty()) }
    };
    let notes = |second: &[&str]| {
        let idle = survivor("idle", 1).found(Topic::Task, Severity::Suspect).checked(failing(&[]));
        let attempts = [
            survivor("a", 1).checked(failing(&["test_30"])),
            survivor("b", 1).checked(failing(second)),
            idle,
        ];
        rank(&Evidence {
            base_scorecard: Some(scorecard("base", failing(&[]))),
            ..evidence(attempts)
        })
        .notes
        .concat()
    };
    assert!(
        notes(&["test_other", "test_30"])
            .contains("fails test_30, which passed on the base, so the task may have outdated")
    );
    assert_eq!(notes(&["test_other"]), "");
}
