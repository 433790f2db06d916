//! Which issues and pull requests need another look, so that quiet ones cost the forge no calls.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

/// A forge dates changes to the second, so one more may hide behind a date that has only just been seen.
const SETTLES_IN: Duration = Duration::from_secs(2);
/// Permissions and budgets change without a new date.
pub const LOOK_AGAIN: Duration = Duration::from_secs(30 * 60);

struct Look {
    updated: SystemTime,
    /// When that date was first seen, and when the latest look began.
    first: Instant,
    last: Instant,
}

/// By their numbers.
#[derive(Default)]
pub struct Seen(HashMap<u64, Look>);

impl Seen {
    /// Whether one that was last `updated` then may have changed since it was looked at.
    pub fn is_due(&self, number: u64, updated: SystemTime) -> bool {
        self.0.get(&number).is_none_or(|look| {
            look.updated != updated
                || look.last - look.first < SETTLES_IN
                || look.last.elapsed() > LOOK_AGAIN
        })
    }

    /// Notes a look that `began` then.
    pub fn note(&mut self, number: u64, updated: SystemTime, began: Instant) {
        let known = self.0.get(&number).filter(|look| look.updated == updated);
        self.0.insert(
            number,
            Look { updated, first: known.map_or(began, |look| look.first), last: began },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_left_alone_once_its_date_has_stood_for_a_while() {
        let (mut seen, date, start) = (Seen::default(), SystemTime::UNIX_EPOCH, Instant::now());
        seen.note(1, date, start);
        assert!(seen.is_due(1, date));
        seen.note(1, date, start + SETTLES_IN);
        assert!(!seen.is_due(1, date));
        assert!(seen.is_due(1, date + SETTLES_IN) && seen.is_due(2, date));
    }
}
