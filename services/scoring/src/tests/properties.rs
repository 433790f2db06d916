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

fn outcome(seed: u64, exam: &Exam) -> CheckResult {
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
            let exams = examine(&mut field, |exam| outcome(seed, exam));
            (exams, plan(&judged(field.clone(), false)), rank(&field))
        });
        prop_assert_eq!(given, shuffled);
    }

    #[test]
    fn nor_do_their_names((attempts, _) in fields()) {
        let renamed = attempts.iter().map(|it| Attempt { id: format!("{}", 9 - it.id.parse::<u8>().unwrap()), ..it.clone() });
        let [given, renamed] = [evidence(attempts.clone()), evidence(renamed)].map(|field| {
            let leader = rank(&field).leader;
            field.attempts.iter().find(|it| it.id == leader).map(|it| it.tree().to_owned())
        });
        prop_assert_eq!(given, renamed);
    }

    #[test]
    fn there_is_a_leader_exactly_if_one_passed_and_is_eligible_whatever_the_exams_and_the_judge_say(
        (attempts, seed) in fields(), favourite in 0..7u8
    ) {
        let may_win = |it: &&Attempt| it.scorecard.as_ref().unwrap().passed() && it.inspection.as_ref().unwrap().messages(Severity::Disqualifies).count() == 0;
        let eligible: Vec<String> = attempts.iter().filter(may_win).map(|it| it.id.clone()).collect();
        let mut field = evidence(attempts);
        examine(&mut field, |exam| outcome(seed, exam));
        prop_assert!(plan(&field).settled);
        field.ballots.push(ballot(1, &[(&favourite.to_string(), 100)]));
        let verdict = rank(&field);
        prop_assert_eq!(verdict.standings.iter().filter(|it| it.survivor).count(), eligible.len());
        prop_assert_eq!(eligible.contains(&verdict.leader), !eligible.is_empty());
    }

    #[test]
    fn stopping_early_leaves_the_winner_that_running_everything_would((attempts, seed) in fields()) {
        let mut field = evidence(attempts);
        examine(&mut field, |exam| outcome(seed, exam));
        let passes = |donor: &Attempt, subject: &str| subject == donor.id || outcome(seed, &Exam::tests(&donor.id, Some(subject))).passed;
        let inspection = |it: &Attempt| it.inspection.clone().unwrap();
        let is_donor = |it: &&Attempt| !inspection(it).tests_digest.is_empty() && inspection(it).messages(Severity::Disqualifies).count() == 0;
        let telling = field.attempts.iter().filter(is_donor).filter(|it| !outcome(seed, &Exam::tests(&it.id, None)).passed);
        let votes = |subject: &str| telling.clone().filter(|donor| passes(donor, subject)).count();

        let dossiers = crate::dossier::Field::of(&field).dossiers;
        let level = crate::criteria::best(dossiers.iter().collect(), crate::criteria::before(crate::criteria::Criterion::CrossExamination));
        let leader = rank(&field).leader;
        let are_one = level.iter().all(|it| crate::agreement::are_equal(it.attempt, level[0].attempt));
        prop_assert!(leader.is_empty() || are_one || level.iter().all(|it| votes(&it.attempt.id) <= votes(&leader)));
    }
}
