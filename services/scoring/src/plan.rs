//! Which evidence is still worth gathering.

use regatta_proto::{Evidence, Plan};

use crate::form::Form;

/// Asks for the checks of every new candidate, and of the base.
pub fn plan(evidence: &Evidence) -> Plan {
    let mut plan = Plan {
        check_base: !evidence.checks.is_empty() && evidence.base_scorecard.is_none(),
        ..Plan::default()
    };
    let (mut unfinished, mut survivor, mut failed_check) = (false, false, false);
    for attempt in &evidence.attempts {
        match Form::of(attempt, evidence) {
            // One with a void scorecard has had its turn; asking again could go on for ever.
            Form::Unscored if attempt.scorecard.is_none() => {
                plan.check_attempts.push(attempt.id.clone())
            }
            Form::Unfinished => unfinished = true,
            Form::Survivor => survivor = true,
            Form::FailedCheck(_) => failed_check = true,
            _ => {}
        }
    }
    // The base only helps to explain why every candidate failed, so a winner does not wait for it.
    let needs_base = plan.check_base && (evidence.await_base || (failed_check && !survivor));
    plan.settled = !unfinished && plan.check_attempts.is_empty() && !needs_base;
    plan
}

#[cfg(test)]
mod tests {
    use regatta_proto::{Attempt, AttemptState};

    use super::*;
    use crate::fixtures::{checked, evidence, scorecard};

    #[test]
    fn a_candidate_is_checked_while_others_still_work() {
        let new = Attempt { scorecard: None, ..checked("a", 1, true) };
        let working = Attempt {
            state: AttemptState::Working.into(),
            scorecard: None,
            ..checked("b", 1, true)
        };
        let plan = plan(&evidence([new, working]));
        assert_eq!(
            (plan.check_attempts, plan.check_base, plan.settled),
            (vec!["a".to_owned()], true, false)
        );
    }

    #[test]
    fn only_a_race_that_all_lost_waits_for_the_base() {
        assert!(plan(&evidence([checked("a", 1, true), checked("b", 1, false)])).settled);
        let mut lost = evidence([checked("b", 1, false)]);
        assert!(!plan(&lost).settled);
        lost.base_scorecard = Some(scorecard("base", true));
        assert!(plan(&lost).settled);
    }
}
