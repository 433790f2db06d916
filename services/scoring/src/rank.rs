//! The ranking: survivors first, and among them the smallest diff.

use regatta_proto::{Attempt, CheckResult, DiffStat, Evidence, Outcome, Standing, Verdict};

use crate::form::Form;

/// A binary file has no lines, yet must not look like the smallest possible change.
const LINES_PER_BINARY_FILE: u64 = 100;

/// Ranks the attempts. Equal ones keep the order in which they were given.
pub fn rank(evidence: &Evidence) -> Verdict {
    let mut field: Vec<_> =
        evidence.attempts.iter().map(|attempt| (attempt, Form::of(attempt, evidence))).collect();
    field.sort_by_key(|(attempt, form)| (form.tier(), size(attempt)));

    let (outcome, leader, reason) = match field.as_slice() {
        [(best, Form::Survivor), (next, Form::Survivor), ..] => {
            let survivors = field.iter().filter(|(_, form)| matches!(form, Form::Survivor)).count();
            let reason =
                format!("{} is the best of {survivors} survivors: {}", best.id, margin(best, next));
            (Outcome::BestOfSeveral, best.id.clone(), reason)
        }
        [(only, Form::Survivor), ..] => {
            let reason = format!(
                "{} is the only survivor: it changed something and passed every check",
                only.id
            );
            (Outcome::OnlySurvivor, only.id.clone(), reason)
        }
        [(_, Form::Unverified), ..] => (
            Outcome::Unverified,
            String::new(),
            "there is no check, so nothing counts as verified".to_owned(),
        ),
        _ => (Outcome::NoSurvivor, String::new(), how_all_failed(&field, evidence)),
    };
    let standing = |(attempt, form): &(&Attempt, Form)| Standing {
        attempt_id: attempt.id.clone(),
        survivor: matches!(form, Form::Survivor),
        reason: form.describe(),
    };
    Verdict {
        outcome: outcome.into(),
        leader,
        reason,
        standings: field.iter().map(standing).collect(),
    }
}

/// Changed lines, then changed files.
fn size(attempt: &Attempt) -> (u64, u32) {
    let stat = attempt.candidate.as_ref().and_then(|candidate| candidate.stat).unwrap_or_default();
    let DiffStat { files, insertions, deletions, binary_files } = stat;
    (
        u64::from(insertions)
            + u64::from(deletions)
            + u64::from(binary_files) * LINES_PER_BINARY_FILE,
        files,
    )
}

fn margin(best: &Attempt, next: &Attempt) -> String {
    let ((lines, files), (next_lines, next_files)) = (size(best), size(next));
    if lines < next_lines {
        let unit = if lines == 1 { "line" } else { "lines" };
        format!("it has the smallest diff, {lines} {unit} to {}'s {next_lines}", next.id)
    } else if files < next_files {
        format!("its diff is as small as {}'s, and in fewer files", next.id)
    } else {
        format!("its diff is as small as {}'s, and it was entered first", next.id)
    }
}

fn how_all_failed(field: &[(&Attempt, Form)], evidence: &Evidence) -> String {
    let red_on_base = |failed: &CheckResult| {
        let mut checks = evidence.base_scorecard.iter().flat_map(|card| &card.checks);
        checks.any(|check| {
            check.command == failed.command && !check.passed && check.timed_out == failed.timed_out
        })
    };
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    for (attempt, form) in field {
        let how = match form {
            Form::FailedCheck(check) if red_on_base(check) => {
                format!("{}, as does the base", form.describe())
            }
            _ => form.describe(),
        };
        match groups.iter_mut().find(|(known, _)| *known == how) {
            Some((_, ids)) => ids.push(&attempt.id),
            None => groups.push((how, vec![&attempt.id])),
        }
    }
    let groups: Vec<String> =
        groups.iter().map(|(how, ids)| format!("{} {how}", ids.join(", "))).collect();
    format!("all attempts failed: {}", groups.join("; "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use regatta_proto::{Failure, FailureKind, Scorecard};

    use super::*;
    use crate::fixtures::{checked, evidence, scorecard};

    #[test]
    fn the_smallest_survivor_wins() {
        let verdict = rank(&evidence([
            checked("big", 9, true),
            checked("red", 1, false),
            checked("small", 3, true),
        ]));
        assert_eq!((verdict.outcome(), verdict.leader.as_str()), (Outcome::BestOfSeveral, "small"));
        assert_eq!(
            verdict.reason,
            "small is the best of 2 survivors: it has the smallest diff, 3 lines to big's 9"
        );
    }

    #[test]
    fn a_tie_goes_to_the_first_entered() {
        assert_eq!(rank(&evidence([checked("z", 2, true), checked("a", 2, true)])).leader, "z");
    }

    #[test]
    fn a_binary_file_is_not_a_small_change() {
        let mut binary = checked("binary", 0, true);
        binary.candidate.as_mut().unwrap().stat.as_mut().unwrap().binary_files = 1;
        assert_eq!(rank(&evidence([binary, checked("text", 20, true)])).leader, "text");
    }

    #[test]
    fn a_candidate_that_cannot_be_scored_loses() {
        let good = || scorecard("a", true);
        for void in [
            None,
            Some(Scorecard { tree: "other".into(), ..good() }),
            Some(Scorecard { base: "other".into(), ..good() }),
            Some(Scorecard { checks_digest: "other".into(), ..good() }),
            Some(Scorecard { checks: vec![], ..good() }),
            Some(Scorecard {
                failure: Some(Failure::new(FailureKind::Host, "disk full")),
                ..good()
            }),
        ] {
            let verdict = rank(&evidence([
                Attempt { scorecard: void, ..checked("a", 1, true) },
                checked("b", 5, true),
            ]));
            assert_eq!((verdict.outcome(), verdict.leader.as_str()), (Outcome::OnlySurvivor, "b"));
        }
    }

    #[test]
    fn without_checks_nobody_leads() {
        let verdict = rank(&Evidence { checks: vec![], ..evidence([checked("a", 1, true)]) });
        assert_eq!((verdict.outcome(), verdict.leader.as_str()), (Outcome::Unverified, ""));
    }

    #[test]
    fn says_how_all_failed() {
        let idle = Attempt { candidate: None, ..checked("idle", 0, true) };
        let late = Attempt {
            failure: Some(Failure::new(FailureKind::Timeout, "out of time")),
            ..checked("late", 1, true)
        };
        let mut evidence = evidence([late, idle, checked("a", 1, false), checked("b", 2, false)]);
        evidence.base_scorecard = Some(scorecard("base", false));
        assert_eq!(
            rank(&evidence).reason,
            "all attempts failed: a, b failed `test`, as does the base; idle changed nothing; late failed: out of time"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_leader_is_the_smallest_that_passed(entries in prop::collection::vec((1..50u32, any::<bool>()), 1..16)) {
            let attempts = entries.iter().enumerate().map(|(i, (lines, passed))| checked(&i.to_string(), *lines, *passed));
            let leader = rank(&evidence(attempts)).leader.parse::<usize>().ok().map(|i| entries[i]);
            prop_assert_eq!(leader, entries.iter().copied().filter(|(_, passed)| *passed).min());
        }
    }
}
