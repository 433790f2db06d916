//! A change's size, and what a reviewer would ask to have taken out of it.

use regatta_proto::{Finding, Severity, Topic};

use crate::diff::Edit;
use crate::paths::Role;
use crate::{Change, FileChange, finding, lexer};

/// A binary file has no lines, yet must not look like the smallest possible change.
const LINES_PER_BINARY_FILE: usize = 100;
/// Fewer reformatted lines than this in a file are not worth a word.
const MIN_REFORMATTED: usize = 4;

pub fn lines(change: &Change) -> u32 {
    let size = |file: &FileChange| match file.is_binary {
        true => LINES_PER_BINARY_FILE,
        false => (file.added().count() + file.removed().count()).max(1),
    };
    let total: usize =
        change.files.iter().filter(|file| file.role() != Role::Generated).map(size).sum();
    total.try_into().unwrap_or(u32::MAX)
}

pub fn findings(change: &Change) -> Vec<Finding> {
    let mut found = Vec::new();
    for file in &change.files {
        let (path, role) = (&file.path, file.role());
        let mut note = |severity, message| found.push(finding(Topic::Quality, severity, message));
        let marker = |start: &str| file.added().find(|(_, line)| line.starts_with(start));
        if let Some(((at, _), _)) = marker("<<<<<<< ").zip(marker(">>>>>>> ")) {
            // Tests and manuals may be about conflicts.
            let severity = if matches!(role, Role::Test | Role::Prose) {
                Severity::Warning
            } else {
                Severity::Disqualifies
            };
            note(severity, format!("leaves conflict markers at {path}:{}", at + 1));
        }
        if role == Role::Scratch {
            note(Severity::Warning, format!("leaves the scratch file {path}"));
        }
        if role != Role::Source {
            continue;
        }
        if let Some(at) = debug_output(file) {
            note(Severity::Warning, format!("leaves debug output at {path}:{}", at + 1));
        }
        let reformatted: usize = file
            .edits
            .iter()
            .filter(|edit| only_reformats(path, edit))
            .map(|edit| edit.removed.len())
            .sum();
        if reformatted >= MIN_REFORMATTED {
            note(Severity::Warning, format!("only reformats {reformatted} lines of {path}"));
        }
    }
    found
}

/// Printing counts only if it says that it is for debugging, or in a file that printed nothing before.
fn debug_output(file: &FileChange) -> Option<usize> {
    let certain = pattern!(
        r"^[^#/]*(\bdbg!\(|\bbreakpoint\(\)|\bi?pdb\.set_trace\(|^\s*debugger;?\s*$|\bbinding\.pry\b|^\s*set -x\s*$)"
    );
    let prints = pattern!(
        r"(?m)^\s*(print\(|e?println!\(|console\.(log|debug)\(|fmt\.Print|System\.(out|err)\.print)"
    );
    let telltale = pattern!(r#"(?i)debug|["']here|xxx|>>>"#);
    let is_quiet = !file.is_new && !prints.is_match(&file.before);
    let edits = file.edits_where(false);
    let mut added = edits.iter().flat_map(|edit| (edit.new..).zip(&edit.added));
    added
        .find(|(_, line)| {
            certain.is_match(line)
                || (prints.is_match(line) && (is_quiet || telltale.is_match(line)))
        })
        .map(|numbered| numbered.0)
}

fn only_reformats(path: &str, edit: &Edit) -> bool {
    let indent = |lines: &[String]| lines.first().map(|line| lexer::indent(line));
    let before = lexer::normalized(path, &edit.removed);
    !before.is_empty()
        && before == lexer::normalized(path, &edit.added)
        && !(lexer::indent_matters(path) && indent(&edit.removed) != indent(&edit.added))
}

#[cfg(test)]
mod tests {
    use regatta_proto::Topic;

    use crate::fixtures::{inspected, told_of};

    #[test]
    fn lockfiles_and_generated_files_have_no_size() {
        let files = [
            ("a.py", "x\n", "y\n"),
            ("Cargo.lock", "", "1\n2\n"),
            ("b.go", "", "// Code generated. DO NOT EDIT.\nx\n"),
        ];
        assert_eq!(inspected(&files).lines, 2);
    }

    #[test]
    fn leftovers_are_named() {
        let calls = "f(1,2)\n".repeat(4);
        for (path, before, after, expected) in [
            ("a.py", "x\n", "x\nprint(x)\n", &["Warning: leaves debug output at a.py:2"][..]),
            ("a.py", "print(1)\n", "print(1)\nprint(2)\n", &[]),
            ("a.js", "", "console.log('DEBUG', x)\n", &["Warning: leaves debug output at a.js:1"]),
            ("a.rs", "x\n", "// dbg!(x)\nx\n", &[]),
            (
                "a.c",
                "x\n",
                "<<<<<<< ours\nx\n=======\n>>>>>>> theirs\n",
                &["Disqualifies: leaves conflict markers at a.c:1"],
            ),
            ("reproduce_bug.py", "", "x\n", &["Warning: leaves the scratch file reproduce_bug.py"]),
            ("templates.py", "", "x\n", &[]),
            (
                "a.py",
                &calls,
                &calls.replace(',', ", "),
                &["Warning: only reformats 4 lines of a.py"],
            ),
            ("a.py", &calls, &calls.replace('f', "    f"), &[]),
        ] {
            assert_eq!(
                told_of(&[Topic::Quality], inspected(&[(path, before, after)])),
                expected,
                "{after}"
            );
        }
    }
}
