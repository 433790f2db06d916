use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Attempts that often tie, and the seed by which their exams come out.
fn fields() -> impl Strategy<Value = (Vec<Attempt>, u64)> {
    let traits = (1..4u32, "a?b?c?d", 0..8u8, 0..10i32, 0..4u8);
    let attempt =
        |(index, (lines, letters, check, severity, tests)): (usize, (u32, String, u8, i32, u8))| {
            let attempt = survivor(&index.to_string(), lines)
                .saying(&letters)
                .checked(CheckResult { flaky: check == 1, ..exits(check > 0) });
            let attempt = if tests < 2 { attempt.with_tests(&format!("{index}")) } else { attempt };
            Severity::try_from(severity)
                .map_or(attempt.clone(), |severity| attempt.found(Topic::Quality, severity))
        };
    (
        prop::collection::vec(traits, 1..7)
            .prop_map(move |all| all.into_iter().enumerate().map(attempt).collect()),
        any::<u64>(),
    )
}

fn result(seed: u64, exam: &Exam) -> CheckResult {
    exits(hash::long(&format!("{seed} {exam:?}")) >> 20 & 1 == 0)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_order_of_the_attempts_makes_no_difference(
        ((attempts, seed), shuffled) in fields().prop_flat_map(|field| (Just(field.clone()), Just(field.0).prop_shuffle()))
    ) {
        let [given, shuffled] = [attempts, shuffled].map(|attempts| {
            let mut field = evidence(attempts);
            let exams = examine(&mut field, |exam| result(seed, exam));
            (exams, plan(&judged(field.clone(), false)), rank(&field))
        });
        prop_assert_eq!(given, shuffled);
    }

    #[test]
    fn nor_do_their_names((attempts, _) in fields()) {
        let renamed = attempts.iter().map(|attempt| Attempt { id: format!("{}", 9 - attempt.id.parse::<u8>().unwrap()), ..attempt.clone() });
        let [given, renamed] = [evidence(attempts.clone()), evidence(renamed)].map(|field| {
            let leader = rank(&field).leader;
            field.attempts.iter().find(|attempt| attempt.id == leader).map(|attempt| attempt.tree().to_owned())
        });
        prop_assert_eq!(given, renamed);
    }

    #[test]
    fn there_is_a_leader_exactly_if_one_passed_and_is_eligible_whatever_the_exams_say_and_whomever_the_judge_favours(
        (attempts, seed) in fields(), favourite in 0..7u8
    ) {
        let may_win = |attempt: &&Attempt| attempt.scorecard.as_ref().unwrap().passed() && attempt.inspection().findings.iter().all(|found| found.severity() < Severity::Disqualifies);
        let eligible: Vec<String> = attempts.iter().filter(may_win).map(|attempt| attempt.id.clone()).collect();
        let mut field = evidence(attempts);
        examine(&mut field, |exam| result(seed, exam));
        prop_assert!(plan(&field).settled);
        field.ballots.push(ballot(1, &[(&favourite.to_string(), 100)]));
        let verdict = rank(&field);
        prop_assert_eq!(verdict.standings.iter().filter(|standing| standing.survivor).count(), eligible.len());
        prop_assert_eq!(eligible.contains(&verdict.leader), !eligible.is_empty());
    }

    #[test]
    fn a_leader_that_fails_a_test_which_a_near_rival_passes_is_disputed((attempts, seed) in fields()) {
        let mut field = evidence(attempts);
        examine(&mut field, |exam| result(seed, exam));
        let verdict = rank(&field);
        let survivors: Vec<_> = verdict.standings.iter().filter(|standing| standing.survivor).collect();
        let is_outdone = survivors.iter().any(|rival| {
            survivors[0].points - rival.points < crate::weights::SETTLING_LEAD && rival.examined_passed > survivors[0].examined_passed
        });
        prop_assert!(!is_outdone || !verdict.dispute.is_empty());
    }
}
