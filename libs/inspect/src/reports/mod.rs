//! The results of single tests, from JUnit XML or from what a test runner prints.

mod junit;
mod runners;

use std::collections::BTreeMap;

use regatta_proto::{TestResults, hash};

/// Their ids are stored with every run of a check, and have to fit in a message.
const MAX_IDS: usize = 20_000;
const MAX_NAME_CHARS: usize = 200;

/// Later ones win where a test is reported twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Skipped,
    Passed,
    Failed,
}

/// What one runner reported.
#[derive(Default)]
struct Tally {
    named: BTreeMap<String, Status>,
    /// How many its summary says passed and were skipped, named or not.
    passed: usize,
    skipped: usize,
    /// It names only some of the tests that passed, and does not count them.
    is_partial: bool,
}

impl Tally {
    fn add(&mut self, name: String, status: Status) {
        let known = self.named.entry(name).or_insert(status);
        *known = status.max(*known);
    }

    fn named(&self, status: Status) -> impl Iterator<Item = &String> {
        self.named.iter().filter(move |(_, found)| **found == status).map(|(name, _)| name)
    }
}

/// The tests in these JUnit documents, or else in this output; none if neither shows any.
pub fn read(junit: &[String], output: &str) -> Option<TestResults> {
    let output = pattern!(r"\x1b\[[0-9;]*[A-Za-z]|\r").replace_all(output, "");
    let has_tests =
        |(_, tally): &(&str, Tally)| !tally.named.is_empty() || tally.passed + tally.skipped > 0;
    let mut tallies: Vec<(&str, Tally)> =
        [("junit", junit::read(junit))].into_iter().filter(has_tests).collect();
    if tallies.is_empty() {
        tallies.extend(
            runners::ALL.iter().map(|(name, read)| (*name, read(&output))).filter(has_tests),
        );
    }
    let named = |status| tallies.iter().flat_map(move |(_, tally)| tally.named(status));
    let ids = |status| {
        let mut ids: Vec<u32> = named(status).map(|name| hash::short(name)).take(MAX_IDS).collect();
        ids.sort_unstable();
        ids
    };
    let count = |status, counted: fn(&Tally) -> usize| {
        tallies
            .iter()
            .map(|(_, tally)| tally.named(status).count().max(counted(tally)))
            .sum::<usize>()
    };
    let passed = count(Status::Passed, |tally| tally.passed);
    let uncounted = tallies.iter().any(|(_, tally)| tally.is_partial);
    let names_all = passed <= MAX_IDS && named(Status::Passed).count() == passed && !uncounted;
    let failures = named(Status::Failed).take(TestResults::MAX_NAMES);
    (!tallies.is_empty()).then(|| TestResults {
        format: tallies.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "),
        passed: passed as u32,
        failed: named(Status::Failed).count() as u32,
        skipped: count(Status::Skipped, |tally| tally.skipped) as u32,
        failures: failures.map(|name| name.chars().take(MAX_NAME_CHARS).collect()).collect(),
        flaky: Vec::new(),
        names_all,
        uncounted,
        passed_ids: if names_all { ids(Status::Passed) } else { Vec::new() },
        failed_ids: ids(Status::Failed),
        skipped_ids: ids(Status::Skipped),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn junit_is_read_with_or_without_its_outer_element_and_comes_first() {
        let suite = r#"<testsuite name="s" timestamp="2026-01-01T00:00:00"><testcase classname="A" name="ok"/>
            <testcase classname="A" name="bad"><failure/></testcase><testcase name="worse"><error/></testcase>
            <testcase classname="A" name="off"><skipped/></testcase></testsuite>"#;
        for document in [
            format!("\u{feff}{suite}"),
            format!("<?xml version='1.0'?><testsuites>{suite}</testsuites>"),
        ] {
            let results =
                read(&[document, "<testsuite".to_owned()], "--- FAIL: TestOther (0s)").unwrap();
            assert_eq!(
                (results.passed, results.skipped, results.failures),
                (1, 1, vec!["A.bad".to_owned(), "s.worse".to_owned()])
            );
        }
    }

    #[test]
    fn other_output_has_no_tests() {
        assert_eq!(read(&[], "ok so far\nFAILED to connect\n3 passed the gate\nPASS\n"), None);
    }
}
