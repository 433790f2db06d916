//! Which of the forge's checks a pull request's head waits for.

use std::time::Duration;

use regatta_proto::Pull;
use regatta_proto::time::{self, Timestamp};

/// How long a head waits for a first check, if only its base is known to have any.
const FIRST_CHECK_WAIT: Duration = Duration::from_secs(5 * 60);
/// How long a head waits for a check that an earlier head had. It may have been renamed or removed.
const KNOWN_CHECK_WAIT: Duration = Duration::from_secs(60 * 60);

/// Whether the forge has reported all the checks that it is going to.
#[derive(Debug, PartialEq)]
pub enum Reports {
    /// As far as can be known, it has.
    Complete,
    /// These are still to come. With no names, any check is.
    Awaited(Vec<String>),
    /// These were to come, and no check at all has.
    Overdue(Vec<String>),
}

/// Notes a head, with the names of the checks that the forge has reported on it so far.
pub fn observe(pull: &mut Pull, head: &str, reported: &[String], now: Timestamp) {
    if pull.head != head {
        (pull.head, pull.head_time) = (head.to_owned(), Some(now));
    }
    if age(pull, now) >= KNOWN_CHECK_WAIT && !reported.is_empty() {
        pull.known_checks.clear();
    }
    pull.known_checks.extend_from_slice(reported);
    pull.known_checks.sort();
    pull.known_checks.dedup();
}

/// For the head that was last observed. A forge reports nothing on a commit for a while after a
/// push, which must not be taken for a pass.
pub fn reports(pull: &Pull, reported: &[String], base_has_checks: bool, now: Timestamp) -> Reports {
    let missing = pull.known_checks.iter().filter(|name| !reported.contains(name));
    match Vec::from_iter(missing.cloned()) {
        missing if !missing.is_empty() && age(pull, now) < KNOWN_CHECK_WAIT => {
            Reports::Awaited(missing)
        }
        missing if !missing.is_empty() => Reports::Overdue(missing),
        none if reported.is_empty() && base_has_checks && age(pull, now) < FIRST_CHECK_WAIT => {
            Reports::Awaited(none)
        }
        _ => Reports::Complete,
    }
}

fn age(pull: &Pull, now: Timestamp) -> Duration {
    time::between(pull.head_time.unwrap_or(now), now)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look is a head, the minute, and the checks reported. Gives the outcome of the last.
    fn after(looks: &[(&str, i64, &str)], base_has_checks: bool) -> Reports {
        let mut pull = Pull::default();
        let look = |(head, minute, names): &(&str, i64, &str)| {
            let now = Timestamp { seconds: minute * 60, nanos: 0 };
            let reported = Vec::from_iter(names.split_whitespace().map(str::to_owned));
            observe(&mut pull, head, &reported, now);
            reports(&pull, &reported, base_has_checks, now)
        };
        Vec::from_iter(looks.iter().map(look)).pop().unwrap()
    }

    #[test]
    fn a_head_waits_for_the_checks_that_its_branch_is_known_to_get() {
        use Reports::*;
        let lint = || vec!["lint".to_owned()];
        for (looks, base_has_checks, expected) in [
            (&[("a", 0, "")][..], false, Complete),
            (&[("a", 0, "")], true, Awaited(Vec::new())),
            (&[("a", 0, ""), ("a", 5, "")], true, Complete),
            (&[("a", 0, "lint"), ("b", 90, "")], false, Awaited(lint())),
            (&[("a", 0, "lint ci"), ("b", 1, "ci")], false, Awaited(lint())),
            (&[("a", 0, "lint"), ("b", 1, ""), ("c", 2, "")], false, Awaited(lint())),
            (&[("a", 0, "lint"), ("b", 1, ""), ("b", 2, "lint")], false, Complete),
            (&[("a", 0, "lint"), ("b", 1, ""), ("b", 61, "")], false, Overdue(lint())),
            (&[("a", 0, "lint"), ("b", 1, "new"), ("b", 61, "new")], false, Complete),
        ] {
            assert_eq!(after(looks, base_has_checks), expected, "{looks:?}");
        }
    }
}
