//! The existing tests, snapshots and check scripts that expect something else after a change.
//!
//! That is neither good nor bad until they have been run on the base.

use std::ops::Range;

use regatta_proto::{Finding, Severity, Topic};

use crate::diff::Edit;
use crate::lexer::{self, indent};
use crate::removed::Removed;
use crate::suite::{Test, is_assertion};
use crate::task::{Subject, Task};
use crate::{FileChange, finding, impact, paths};

/// For one file. More would tell nothing new, and crowd other findings out.
const MAX_FINDINGS: usize = 5;

/// A file that holds tests.
pub struct File<'a> {
    pub change: &'a FileChange,
    /// As the base has them.
    pub tests: &'a [Test],
    /// The lines of those that are gone, which have their own findings.
    pub lost: Vec<Range<usize>>,
}

/// The rest of the change.
pub struct Rest<'a> {
    /// The tokens that it adds to any test.
    pub added: &'a str,
    pub task: &'a Task<'a>,
    pub removed: &'a Removed,
    /// Whether it takes a test away with good reason, so that a snapshot may go too.
    pub drops_tests: bool,
}

/// One for each test that has changed, or for the file if it has no test functions.
pub fn findings(file: &File, rest: &Rest) -> Vec<Finding> {
    let FileChange { path, old_path, .. } = file.change;
    let is_rust_source = paths::extension(path) == "rs" && !paths::is_test(path);
    let edits =
        if is_rust_source { file.change.edits_where(true) } else { file.change.edits.clone() };
    let (base, mut found): (Vec<&str>, Vec<Finding>) =
        (file.change.before.lines().collect(), Vec::new());
    for edit in &edits {
        let only_removes = lexer::normalized(path, &edit.added).is_empty();
        let subject =
            gone_with(file, edit, rest).filter(|_| only_removes && rest.task.asks_to_remove());
        for (at, line) in (edit.old..).zip(&edit.removed) {
            let test = file
                .tests
                .iter()
                .find(|test| test.lines.contains(&at))
                .map_or(old_path, |test| &test.name);
            // In a script without test functions, each assertion is a test.
            let is_deleted =
                file.tests.is_empty() && only_removes && paths::is_code(path) && asserts(line);
            let topic =
                if subject.is_some() || is_deleted { Topic::Tampering } else { Topic::ChangedTest };
            let is_known = found
                .iter()
                .any(|known| known.test == *test && [topic, Topic::Task].contains(&known.topic()));
            if is_known
                || found.len() == MAX_FINDINGS
                || !expects(file, &base, at, line)
                || is_kept(path, line, rest.added)
            {
                continue;
            }
            let changes = format!("changes what a test expects at {old_path}:{}", at + 1);
            let new = match &subject {
                Some(subject) => {
                    let message = format!(
                        "drops what {old_path}:{} expects, together with {subject}",
                        at + 1
                    );
                    finding(topic, Severity::Note, message)
                }
                None if is_deleted => finding(
                    topic,
                    Severity::NeedsJudge,
                    format!("deletes the assertion at {old_path}:{}", at + 1),
                ),
                None if rest.task.subject == Subject::Tests => {
                    finding(topic, Severity::Note, changes)
                }
                None if rest.task.is_refactoring && loses_a_value(path, line, rest.added) => {
                    finding(
                        Topic::Task,
                        Severity::Suspect,
                        format!("{changes}, though behaviour is to stay"),
                    )
                }
                None => finding(topic, Severity::Suspect, changes),
            };
            found.push(Finding { test: test.clone(), ..new });
        }
    }
    found
}

/// What the lines that an edit removes were about, if that is gone too.
fn gone_with(file: &File, edit: &Edit, rest: &Rest) -> Option<String> {
    let path = &file.change.old_path;
    let text = format!("{} {}", lexer::normalized(path, &edit.removed), paths::stem(path));
    let is_snapshot = !paths::is_code(path) && rest.drops_tests;
    rest.removed.in_text(&text).or(is_snapshot.then_some("its test")).map(str::to_owned)
}

fn asserts(line: &str) -> bool {
    is_assertion(line) || pattern!(r"^\s*(test|\[\[?|check\w*) ").is_match(line)
}

/// Whether a line of the base says what a test expects.
fn expects(file: &File, base: &[&str], at: usize, line: &str) -> bool {
    // An assertion's later lines are indented below its first.
    let opener = || {
        base[..at.min(base.len())]
            .iter()
            .rfind(|above| !above.trim().is_empty() && indent(above) < indent(line))
    };
    let continues = file.tests.iter().any(|test| test.lines.contains(&at))
        && opener().is_some_and(|opener| {
            opener.trim_end().ends_with(['(', '[', '{', ','])
                && (is_assertion(opener) || opener.contains("parametrize"))
        });
    !file.lost.iter().any(|lines| lines.contains(&at))
        && (!impact::is_supported(&file.change.path)
            || is_assertion(line)
            || continues
            || pattern!(r"^\s*(let |const )?(expected|want)\w*\s*:?=").is_match(line))
}

/// Whether a number or a string is gone from a line. A rename leaves them all.
fn loses_a_value(path: &str, line: &str, added: &str) -> bool {
    let tokens = lexer::tokens(path, &[line.to_owned()]);
    let mut values = tokens
        .iter()
        .filter(|token| token.text.starts_with(|c: char| c == '"' || c.is_ascii_digit()));
    !paths::is_code(path) || values.any(|value| !lexer::has_word(added, &value.text))
}

/// Whether `added` has a line's tokens whole, and does not go on to weaken them.
fn is_kept(path: &str, line: &str, added: &str) -> bool {
    let tokens = lexer::normalized(path, &[line.to_owned()]);
    let tokens = tokens.trim_end_matches([' ', ',']);
    let goes_on = pattern!(r"^(\S| (or |\| |[-+*/.] ))");
    tokens.is_empty()
        || added.match_indices(tokens).any(|(at, _)| {
            (at == 0 || added[..at].ends_with(' '))
                && !goes_on.is_match(&added[at + tokens.len()..])
        })
}
