//! Gives each agent in a race a different way in, so that the candidates differ.

use regatta_proto::TaskSpec;

const APPROACHES: [&str; 4] = [
    "Make the smallest change that does the job, reusing what already exists instead of adding anything new.",
    "Read the surrounding module first, and solve this the way that module already solves similar things.",
    "Look for the root cause one level up from where the problem shows, and make the change there.",
    "Start with tests and evidence: show the present behaviour with a test, then make the change and prove it.",
];

/// Added once the approaches run out, each to one pass through them.
const EMPHASES: [&str; 4] = [
    "Give edge cases and bad input particular attention.",
    "Put the clarity of the result before everything else.",
    "Find every caller first, and keep each of them working.",
    "Think of two solutions, and carry out the less obvious one if it is sound.",
];

/// Fills in the approach of every agent that has none. A lone attempt is no race, and gets one
/// only if the user supplied it.
pub fn assign(task: &mut TaskSpec) {
    let approaches: Vec<&str> = match (task.approaches.as_slice(), task.attempts.len()) {
        ([], 1) => return,
        ([], _) => APPROACHES.to_vec(),
        (own, _) => own.iter().map(String::as_str).collect(),
    };
    let open = task
        .attempts
        .iter_mut()
        .filter(|attempt| attempt.agent().is_some() && attempt.approach.is_empty());
    for (turn, attempt) in open.enumerate() {
        // The pass, read as a set of bits, picks the emphases: sixteen passes are all different.
        let pass = turn / approaches.len();
        let emphases = EMPHASES
            .iter()
            .enumerate()
            .filter(|(bit, _)| pass >> bit & 1 == 1)
            .map(|(_, text)| *text);
        attempt.approach = [approaches[turn % approaches.len()]]
            .into_iter()
            .chain(emphases)
            .collect::<Vec<_>>()
            .join(" ");
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use regatta_proto::attempt_spec::Entrant;
    use regatta_proto::{Agent, AttemptSpec};

    use super::*;

    fn assigned(attempts: usize, own: &[&str]) -> Vec<String> {
        let attempt = AttemptSpec {
            entrant: Some(Entrant::Agent(Agent::default())),
            ..AttemptSpec::default()
        };
        let approaches = own.iter().map(ToString::to_string).collect();
        let mut task =
            TaskSpec { attempts: vec![attempt; attempts], approaches, ..TaskSpec::default() };
        assign(&mut task);
        task.attempts.into_iter().map(|attempt| attempt.approach).collect()
    }

    #[test]
    fn the_largest_race_has_no_two_alike() {
        for own in [&[][..], &["one"], &["one", "two", "three"]] {
            assert_eq!(
                assigned(regatta_engine::task::MAX_ATTEMPTS, own)
                    .into_iter()
                    .collect::<HashSet<_>>()
                    .len(),
                16
            );
        }
    }

    #[test]
    fn the_users_own_replace_the_built_in_ones() {
        assert_eq!(assigned(4, &[]), APPROACHES);
        assert_eq!(assigned(2, &["one", "two", "three"]), ["one", "two"]);
        assert_eq!([assigned(1, &[]), assigned(1, &["one"])], [[""], ["one"]]);
    }
}
