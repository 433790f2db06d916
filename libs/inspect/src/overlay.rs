//! The trees that exams run on, each as the files in which it differs from a candidate.

use std::collections::BTreeMap;

use regatta_proto::hash;

use crate::paths::{self, Role};
use crate::{Change, Context, FileChange, harness, impact};

/// What is to be at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Overlay {
    /// Whatever the base has there, if anything.
    Base,
    /// Whatever the donor has there, if anything.
    Donor,
    /// This text.
    Text(String),
}

/// Makes the subject's tests those of the donor. For the base, `subject` is an empty change.
pub fn with_tests_of(
    subject: &Change,
    donor: &Change,
    context: Context,
) -> BTreeMap<String, Overlay> {
    let mut overlay = BTreeMap::new();
    for (change, source) in [(subject, Overlay::Base), (donor, Overlay::Donor)] {
        for file in change.files.iter().filter(|file| is_test(file, context)) {
            overlay.extend([&file.old_path, &file.path].map(|path| (path.clone(), source.clone())));
        }
    }
    let inline =
        subject.files.iter().chain(&donor.files).filter(|file| has_inline_tests(file, context));
    for file in inline {
        let in_change = |change: &'_ Change| {
            change
                .files
                .iter()
                .find(|other| other.path == file.path)
                .map(|other| other.after.clone())
        };
        let [code, tests] =
            [subject, donor].map(|change| in_change(change).unwrap_or(file.before.clone()));
        overlay.insert(file.path.clone(), Overlay::Text(splice(&file.path, &code, &tests)));
    }
    overlay
}

/// Puts the checks' scripts and settings back. The tests go back too, since new ones may need the
/// new settings; unless `keep_tests`, for a candidate that has changed what they expect, or
/// it has rewritten lines of theirs, as it must after a rename.
pub fn original_checks(
    change: &Change,
    context: Context,
    keep_tests: bool,
) -> BTreeMap<String, Overlay> {
    let follows_the_code =
        |file: &FileChange| is_test(file, context) && file.removed().next().is_some();
    let mut overlay = if keep_tests || change.files.iter().any(follows_the_code) {
        BTreeMap::new()
    } else {
        with_tests_of(change, &Change::default(), context)
    };
    for file in &change.files {
        let Some(text) = harness::original(file, context) else { continue };
        overlay.insert(
            file.old_path.clone(),
            if text == file.before { Overlay::Base } else { Overlay::Text(text) },
        );
    }
    overlay
}

/// The same for two changes that leave the same tests; empty for one that only takes tests away.
pub(crate) fn tests_digest(change: &Change, context: Context) -> String {
    let edits = |file: &FileChange| {
        if is_test(file, context) { file.edits.clone() } else { file.edits_where(true) }
    };
    let edits: Vec<_> = change
        .files
        .iter()
        .map(|file| (&file.path, edits(file)))
        .filter(|edited| !edited.1.is_empty())
        .collect();
    let mut lines = edits.iter().flat_map(|(_, edits)| edits).flat_map(|edit| &edit.added);
    // A snapshot that loses a line expects something new.
    let is_snapshot = |file: &FileChange| {
        file.role() == Role::Test && !file.is_deleted && !paths::is_code(&file.path)
    };
    match lines.any(|line| !line.trim().is_empty()) || change.files.iter().any(is_snapshot) {
        true => format!("{:016x}", hash::long(&format!("{edits:?}"))),
        false => String::new(),
    }
}

fn is_test(file: &FileChange, context: Context) -> bool {
    file.role() == Role::Test || harness::is_script(file, context)
}

fn has_inline_tests(file: &FileChange, context: Context) -> bool {
    !is_test(file, context) && !file.is_deleted && !file.edits_where(true).is_empty()
}

/// The lines of `code` outside its inline tests, and those of `tests` inside its own.
fn splice(path: &str, code: &str, tests: &str) -> String {
    let part = |text: &str, wanted: bool| -> String {
        let inline = impact::inline_tests(path, text);
        let lines = text
            .lines()
            .enumerate()
            .filter(|(at, _)| inline.iter().any(|test| test.contains(at)) == wanted);
        lines.flat_map(|(_, line)| [line, "\n"]).collect()
    };
    part(code, false) + &part(tests, true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::change;

    #[test]
    fn the_donors_tests_replace_the_subjects_even_inside_a_source_file() {
        let rust = |code: &str, test: &str| {
            format!("fn {code}() {{}}\n#[cfg(test)]\nmod tests {{\n    fn {test}() {{}}\n}}\n")
        };
        let base = rust("old", "first");
        let subject = change(&[
            ("src/lib.rs", &base, &rust("mine", "my_test")),
            ("tests/mine.rs", "", "x\n"),
        ]);
        let donor = change(&[
            ("src/lib.rs", &base, &rust("theirs", "their_test")),
            ("tests/theirs.rs", "", "y\n"),
        ]);
        let overlay = with_tests_of(&subject, &donor, Context::default());
        let expected = [Overlay::Text(rust("mine", "their_test")), Overlay::Base, Overlay::Donor];
        assert_eq!(overlay.into_values().collect::<Vec<_>>(), expected);
        let on_base = with_tests_of(&Change::default(), &donor, Context::default());
        assert_eq!(on_base["src/lib.rs"], Overlay::Text(rust("old", "their_test")));
    }
}
