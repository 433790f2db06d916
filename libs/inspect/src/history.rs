//! A commit from a project's history, as a task with hidden tests.

use std::collections::BTreeSet;

use crate::paths::{self, Role};
use crate::{Change, FileChange, impact};

const MAX_SIGNATURES: usize = 20;
const MAX_SIGNATURE_CHARS: usize = 400;
/// Words that any commit's message could have.
const EMPTY_WORDS: &str = "a add added adds again all an and another bug bugs change changes chore cleanup code commit feat fix \
    fixed fixes fixing fixup for in issue it merge minor misc more new of review small some stuff test tests the things this \
    to try tweak tweaks typo up update updated updates wip work";

/// What kinds of file a commit changes, by their names alone.
#[derive(Default)]
pub struct Kinds {
    /// Code.
    pub code: bool,
    /// Tests, or code that may have its tests in the same file.
    pub tests: bool,
}

impl Kinds {
    /// Of the files at these paths.
    pub fn of<'a>(paths: impl Iterator<Item = &'a str>) -> Self {
        paths.fold(Self::default(), |Self { code, tests }, path| Self {
            code: code || !(paths::is_test(path) || paths::is_prose(path)),
            tests: tests || paths::is_test(path) || paths::extension(path) == "rs",
        })
    }
}

/// How many lines of code a change adds or removes, outside its tests.
pub fn code_lines(change: &Change) -> usize {
    let source = change.files.iter().filter(|file| file.role() == Role::Source);
    source
        .flat_map(|file| file.edits_where(false))
        .map(|edit| edit.added.len() + edit.removed.len())
        .sum()
}

/// The lines that a change adds to tests.
pub fn added_tests(change: &Change) -> Vec<String> {
    let added = |file: &FileChange| {
        if file.role() == Role::Test { file.edits.clone() } else { file.edits_where(true) }
    };
    change
        .files
        .iter()
        .flat_map(added)
        .flat_map(|edit| edit.added)
        .filter(|line| !line.trim().is_empty())
        .collect()
}

/// Each new or changed declaration that the change's new tests name, after its file's path. No body is
/// given, nor a constant's value. The change must have its files' whole texts.
pub fn signatures(change: &Change) -> Vec<String> {
    let tests = added_tests(change);
    let named = BTreeSet::from_iter(
        tests.iter().flat_map(|line| pattern!(r"\w+").find_iter(line)).map(|word| word.as_str()),
    );
    let of_file = |file: &FileChange| {
        let before = declarations(&file.path, &file.before);
        let new = declarations(&file.path, &file.after)
            .into_iter()
            .filter(move |found| !before.contains(found));
        let called = new.filter(|(name, _)| named.contains(name.as_str()));
        Vec::from_iter(
            called.map(|(_, head)| format!("{}: {head:.MAX_SIGNATURE_CHARS$}", file.path)),
        )
    };
    let source = change.files.iter().filter(|file| file.role() == Role::Source);
    source.flat_map(of_file).take(MAX_SIGNATURES).collect()
}

/// Each name that a file declares, with its declaration on one line.
fn declarations(path: &str, text: &str) -> Vec<(String, String)> {
    let function = pattern!(
        r"(?m)^(?:(?:function |def |fun |func |sub )\s*(?:self\.)?(\w+)(?:\([^)\n]*\))?|(?:\w[\w *]*[ *])?(\w+) ?\([^)\n]*\))"
    );
    let by_pattern = || {
        let declared = function.captures_iter(text).filter_map(|found| {
            Some((found.get(1).or(found.get(2))?.as_str().to_owned(), found[0].to_owned()))
        });
        declared.filter(|_| paths::is_code(path)).collect()
    };
    impact::declarations(path, text).unwrap_or_else(by_pattern)
}

/// A message or a description without its diffs, trailers and commits' ids, all of which lead to the answer.
pub fn without_diffs(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let fenced = pattern!(r"(?ms)^ *```(?:diff|patch|suggestion)\b.*?(?:^ *```$|\z)|<!--.*?-->");
    let bare = pattern!(
        r"(?m)^ *(?:diff --git |--- \S.*\n *\+\+\+ |@@ -\d).*(?:\n(?:[-+@ \\].*|index .*|(?:new|deleted|old) .*mode.*|$))*"
    );
    let about_commits = pattern!(
        r"(?mi)^\s*(?:[a-z]+(?:-[a-z]+)*-(?:by|id|on|session|mission|attempt):.*|commit [0-9a-f]{40,}|Author: .*|Date: .*|Squashed commit of the following:|\(cherry picked from .*|Merge (?:pull request|branch|remote-tracking branch) .*)$"
    );
    let kept = [fenced, bare, about_commits]
        .iter()
        .fold(text, |text, pattern| pattern.replace_all(&text, "").into_owned());
    pattern!(r"\n\s*\n\s*\n").replace_all(kept.trim(), "\n\n").into_owned()
}

/// Whether a task says too little to work from. Signatures say something too.
pub fn is_thin(task: &str, has_signatures: bool) -> bool {
    let words = Vec::from_iter(
        pattern!(r"\p{Han}|\p{Hiragana}|\p{Katakana}|\p{Thai}|[\p{L}_][\w']*")
            .find_iter(task)
            .map(|word| word.as_str().to_lowercase()),
    );
    let telling =
        words.iter().filter(|word| !EMPTY_WORDS.split(' ').any(|empty| empty == *word)).count();
    telling == 0 || words.len() < if has_signatures { 2 } else { 3 }
}

/// The numbers of the issues and pull requests that a message refers to, in order.
pub fn references(message: &str) -> Vec<u64> {
    let mut numbers = Vec::new();
    for found in pattern!(r"(?:^|[\s(\[])(?:#|GH-)(\d{1,9})\b").captures_iter(message) {
        numbers.extend(found[1].parse().ok().filter(|number: &u64| !numbers.contains(number)));
    }
    numbers
}

/// The start of the id of the commit that a message says it reverts; empty if it names none.
pub fn reverted_by(message: &str) -> Option<&str> {
    let named = pattern!(r"This reverts commit ([0-9a-f]{7,64})").captures(message);
    let named = named.and_then(|found| Some(found.get(1)?.as_str()));
    named.or(pattern!(r"(?i)^revert\b").is_match(message).then_some(""))
}

/// The package that a manifest declares, if its cache would have it under that name.
pub fn package_in(path: &str, manifest: &str) -> Option<String> {
    let name = match paths::name(path) {
        "Cargo.toml" => pattern!(r#"(?ms)^\[package\].*?^name *= *"([^"]+)""#),
        "go.mod" => pattern!(r"(?m)^module \S*?([^/\s]+)(?:/v\d+)?\s*$"),
        "pom.xml" => pattern!(r"(?s)^(?:.*?</parent>)?.*?<artifactId>([^<]+)<"),
        "settings.gradle" | "settings.gradle.kts" => {
            pattern!(r#"rootProject\.name *= *["']([^"']+)"#)
        }
        file => return file.strip_suffix(".csproj").map(str::to_owned),
    };
    Some(name.captures(manifest)?[1].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is its path, and its whole text before and after.
    fn change(files: &[(&str, &str, &str)]) -> Change {
        let diff = files.iter().map(|(path, before, after)| {
            let diff = similar::TextDiff::from_lines(*before, *after);
            diff.unified_diff()
                .context_radius(999)
                .header(&format!("a/{path}"), &format!("b/{path}"))
                .to_string()
        });
        Change::parse(&diff.collect::<String>())
    }

    #[test]
    fn the_tests_get_the_declarations_that_they_name_and_no_body() {
        let python = "LIMIT = 42\ndef old(a, strict=False):\n    return 1\nclass Box:\n    def weigh(\n        self, unit: str\n    ) -> int:\n        return 7\ndef _helper():\n    pass\ndef same():\n    return 2\n";
        let rust = "pub fn half(n: u32) -> u32 { n / 2 }\n#[cfg(test)]\nmod tests {\n#[test]\nfn halves() { half(2); }\n}\n";
        let found = signatures(&change(&[
            (
                "box.py",
                "class Box:\n    pass\ndef old(a):\n    return 0\ndef same():\n    return 1\n",
                python,
            ),
            ("src/lib.rs", "\n", rust),
            ("sum.js", "\n", "export const twice = (n) => n * 2;\n"),
            ("lib.sh", "\n", "shout() { echo LOUD; }\n"),
            (
                "tests/test_box.py",
                "\n",
                "assert Box().weigh('kg') == old(LIMIT, strict=True) + same() + twice + shout\n",
            ),
        ]));
        let expected = [
            "box.py: LIMIT =",
            "box.py: def old(a, strict=False):",
            "box.py: in Box, def weigh( self, unit: str ) -> int:",
            "src/lib.rs: pub fn half(n: u32) -> u32",
            "sum.js: twice = (n) =>",
            "lib.sh: shout()",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_task_has_no_diff_and_no_trailer() {
        let message = "Round half up\r\n\r\nAs in:\n```diff\n-a\n+b\n```\n\ndiff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n\nIt matters:\n- here\n\nSigned-off-by: A <a@example.com>\n";
        assert_eq!(without_diffs(message), "Round half up\n\nAs in:\n\nIt matters:\n- here");
    }

    #[test]
    fn a_message_needs_to_say_something() {
        let thin = ["wip", "Fix the bug", "fix: update tests (#12)", "Fix rounding"];
        assert_eq!(thin.map(|message| is_thin(message, false)), [true; 4]);
        let enough = [("Round half up", false), ("Add multiply", true), ("修复日期解析", false)];
        assert_eq!(
            enough.map(|(message, has_signatures)| is_thin(message, has_signatures)),
            [false; 3]
        );
        assert_eq!(references("Fix a/b#3 (#12)\n\nCloses #7, GH-12"), [12, 7]);
    }

    #[test]
    fn a_manifest_names_its_package() {
        let names = [
            (
                "a/Cargo.toml",
                "[package]\nversion = \"1\"\nname = \"one\"\n[[bin]]\nname = \"other\"",
            ),
            ("go.mod", "module example.com/x/two/v5\n"),
            (
                "pom.xml",
                "<parent><artifactId>p</artifactId></parent><artifactId>three</artifactId>",
            ),
        ];
        assert_eq!(
            names.map(|(path, text)| package_in(path, text).unwrap()),
            ["one", "two", "three"]
        );
    }
}
