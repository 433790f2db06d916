//! Tests against candidates. Only failures have names, so a test has a row if it failed somewhere.

use std::collections::{BTreeMap, BTreeSet};

use regatta_proto::{CheckResult, Evidence, ExamKind, hash};
use serde::Serialize;

const MAX_TESTS: usize = 50;

/// The checks with one set of tests.
#[derive(Serialize)]
pub struct Section {
    title: String,
    rows: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    is_test: bool,
    /// By attempt, with the base under the empty id. What was not run has none.
    cells: BTreeMap<String, Cell>,
}

#[derive(Serialize)]
struct Cell {
    passed: bool,
    /// A count of tests, or what else there is to know.
    note: String,
}

type Runs<'a> = BTreeMap<&'a str, &'a [CheckResult]>;

pub fn sections(evidence: &Evidence) -> Vec<Section> {
    let own = evidence
        .attempts
        .iter()
        .filter_map(|attempt| Some((attempt.id.as_str(), &attempt.scorecard.as_ref()?.checks[..])));
    let own: Runs = own.chain([("", evidence.base_checks())]).collect();
    let mut examined = BTreeMap::<String, Runs>::new();
    for result in &evidence.exams {
        let Some(exam) = &result.exam else { continue };
        let title = match exam.kind() {
            ExamKind::Tests => format!("Cross-examination, with the tests of {}", exam.donor),
            _ => "With the checks as the base has them".to_owned(),
        };
        let runs = examined.entry(title).or_default();
        runs.insert(&exam.subject, &result.checks);
        runs.extend(own.get_key_value(exam.donor.as_str()).filter(|_| !exam.donor.is_empty()));
    }
    let all = [("Checks".to_owned(), own)].into_iter().chain(examined);
    let section = |(title, runs)| {
        let rows = evidence
            .checks
            .iter()
            .enumerate()
            .flat_map(|(index, command)| rows(command, index, &runs));
        Section { title, rows: rows.collect() }
    };
    all.map(section).filter(|section| !section.rows.is_empty()).collect()
}

/// A check's row, and those of its tests.
fn rows(command: &str, index: usize, runs: &Runs) -> Vec<Row> {
    let results =
        || runs.iter().filter_map(|(id, checks)| Some(((*id).to_owned(), checks.get(index)?)));
    let whole = |check: &CheckResult| Cell {
        passed: check.passed,
        note: match &check.tests {
            _ if check.timed_out => "timed out".to_owned(),
            _ if check.flaky => "flaky".to_owned(),
            Some(tests) if !tests.uncounted => format!("{}/{}", tests.passed, tests.ran()),
            _ => String::new(),
        },
    };
    let failed: BTreeSet<&String> =
        results().flat_map(|result| &result.1.tests).flat_map(|tests| &tests.failures).collect();
    let test = |name: &String| {
        let id = hash::short(name);
        let cell = |check: &CheckResult| {
            let tests =
                check.tests.as_ref().filter(|tests| tests.fails(&id) || tests.passes(&id))?;
            Some(Cell { passed: tests.passes(&id), note: String::new() })
        };
        let cells =
            results().filter_map(|(attempt, check)| Some((attempt, cell(check)?))).collect();
        Row { name: name.clone(), is_test: true, cells }
    };
    let cells = results().map(|(attempt, check)| (attempt, whole(check))).collect();
    let first = Row { name: command.to_owned(), is_test: false, cells };
    [first].into_iter().chain(failed.into_iter().take(MAX_TESTS).map(test)).collect()
}
