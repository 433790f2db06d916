//! What a change can do when the program runs, and whether that is what its task asks for.
//!
//! Doing nothing passes the existing tests, so a change that does nothing has to be told apart.

use std::collections::BTreeSet;

use regatta_proto::{Finding, Severity, Topic};

use crate::diff::Edit;
use crate::paths::{self, Role};
use crate::removed::Removed;
use crate::task::{Subject, Task};
use crate::{Change, Context, FileChange, finding, harness, lexer};

/// What a change touches. All are false for one that only reformats.
#[derive(Default)]
pub struct Effect {
    behaviour: bool,
    /// The definitions that it adds, and that nothing but tests uses.
    unused: Vec<Definition>,
    tests: bool,
    prose: bool,
}

struct Definition {
    name: String,
    /// A framework may read a variable by its name, so that nothing in the repository does.
    is_variable: bool,
}

/// The names whose uses decide whether what a change adds is used.
pub fn new_names(change: &Change) -> BTreeSet<String> {
    let sources = change.files.iter().filter(|file| file.role() == Role::Source);
    sources.filter_map(only_definitions).flatten().map(|definition| definition.name).collect()
}

pub fn findings(change: &Change, effect: &Effect, task: &Task) -> Vec<Finding> {
    let suspect = |message: &str| Some(finding(Topic::Task, Severity::Suspect, message.to_owned()));
    let changes_code = effect.changes_code();
    let wrong_kind = match task.subject {
        Subject::Prose if changes_code => suspect("changes code, though the task is about prose"),
        Subject::Prose if !effect.prose => suspect("changes no prose, which the task is about"),
        Subject::Tests if changes_code => suspect("changes code, though the task is about tests"),
        Subject::Tests if !effect.tests => suspect("changes no test, which the task is about"),
        Subject::Prose | Subject::Tests => None,
        _ if effect.behaviour => None,
        _ if changes_code => unused_code(&effect.unused, task),
        Subject::Either if effect.prose => None,
        _ if effect.tests => suspect("changes only tests"),
        _ => suspect("changes no behaviour, only prose, comments or formatting"),
    };
    let lacks = task.prose_clauses.iter().find_map(|clause| missing_prose(clause, change, effect));
    // Where prose is all that it plainly asks for, a change without that is something else.
    let severity =
        if task.subject == Subject::Either { Severity::Suspect } else { Severity::Warning };
    let lacks = lacks.map(|what| {
        finding(Topic::Task, severity, format!("leaves {what} as it was, though the task names it"))
    });
    wrong_kind.into_iter().chain(lacks).collect()
}

/// How many of the task's own terms the code has more or less often after the change. Only a
/// short task names what is to change. A bug report names symptoms, and counting those picks worse.
pub fn task_terms(change: &Change, context: Context, task: &Task, removed: &Removed) -> u32 {
    if !task.is_short() {
        return 0;
    }
    let edits: Vec<_> = harness::sources(change, context)
        .map(|file| (&file.path, file.edits_where(false)))
        .collect();
    let side = |lines: fn(&Edit) -> &[String]| -> String {
        edits
            .iter()
            .flat_map(|(path, edits)| {
                edits.iter().map(move |edit| lexer::without_comments(path, lines(edit)) + "\n")
            })
            .collect()
    };
    let (before, after) = (side(|edit| &edit.removed), side(|edit| &edit.added));
    let mut terms = task.terms();
    terms.retain(|term| lexer::count_word(&before, term) != lexer::count_word(&after, term));
    terms.extend(removed.in_text(task.opening()).filter(|_| task.asks_to_remove()));
    terms.len() as u32
}

/// A task that asks for something new may well be done by a function that only its users call.
fn unused_code(unused: &[Definition], task: &Task) -> Option<Finding> {
    let names: Vec<&str> = unused.iter().map(|definition| definition.name.as_str()).collect();
    let severity = match task.asks_to_add() {
        true if names.iter().any(|name| task.names(name)) => return None,
        // As in "Add a helper, cap(), for name()".
        false if names.iter().any(|name| task.terms().contains(name)) => Severity::Note,
        false if !unused.iter().any(|definition| definition.is_variable) => Severity::Suspect,
        _ => Severity::Note,
    };
    Some(finding(
        Topic::Task,
        severity,
        format!("only adds {}, which no code uses", names.join(", ")),
    ))
}

fn missing_prose(clause: &str, change: &Change, effect: &Effect) -> Option<String> {
    let is_changed =
        |name: &str| change.files.iter().any(|file| file.path.to_lowercase().contains(name));
    match pattern!(r"\b([\w-]+\.(md|rst|adoc)|readme)\b").find(clause) {
        Some(file) => {
            (!is_changed(file.as_str())).then(|| file.as_str().replace("readme", "README"))
        }
        None => (!effect.prose).then(|| "the documentation".to_owned()),
    }
}

impl Effect {
    /// Whether it changes anything but prose, comments and scratch files.
    pub fn changes_code(&self) -> bool {
        self.behaviour || !self.unused.is_empty()
    }

    pub fn of(change: &Change, context: Context) -> Self {
        let mut effect = Self::default();
        for file in &change.files {
            match file.role() {
                Role::Test => effect.tests = true,
                _ if harness::is_script(file, context) => effect.tests = true,
                Role::Prose => effect.prose = true,
                Role::Scratch => {}
                Role::Generated => effect.behaviour = true,
                Role::Source => {
                    effect.tests |= !file.edits_where(true).is_empty();
                    effect.prose |= changes_comments(file);
                    match only_definitions(file) {
                        _ if keeps_its_code(file) => {}
                        Some(added) => effect.unused.extend(added),
                        None => effect.behaviour = true,
                    }
                }
            }
        }
        effect.behaviour |= effect.unused.iter().any(|added| is_used(&added.name, change, context));
        effect
    }
}

/// Whole files are compared, since an edit does not show that it lies inside a long comment.
fn keeps_its_code(file: &FileChange) -> bool {
    let is_edited_in_place =
        !file.edits.is_empty() && file.path == file.old_path && !file.is_deleted;
    let [before, after] = file.outside_tests().map(|lines| lexer::meaning(&file.path, &lines));
    is_edited_in_place
        && (file.is_new || file.mode.is_empty())
        && lexer::knows(&file.path)
        && before == after
}

fn changes_comments(file: &FileChange) -> bool {
    let [before, after] = comments(file);
    before != after
}

/// Its comments before and after the change.
pub fn comments(file: &FileChange) -> [Vec<String>; 2] {
    match lexer::knows(&file.path) {
        true => file.outside_tests().map(|lines| lexer::comments(&file.path, &lines)),
        false => Default::default(),
    }
}

/// The top-level definitions that a file gains, if that is all that happens to its code.
fn only_definitions(file: &FileChange) -> Option<Vec<Definition>> {
    let function = pattern!(
        r"^(?:(?:pub(?:\(\w+\))?|export|async) )*(?:def|fn|func|function|class|struct|enum|type) (\w+)|^(\w+) ?\(\) *\{|^(?:export )?const (\w+) = (?:async )?(?:function\b|\(.*\) =>)"
    );
    // A value that is worked out by a call may have any effect.
    let variable =
        pattern!(r"^(?:(?:pub|export|const|let|var|static) )*(\w+)(?:: [^=]+)? ?= ?[^=(`]*$");
    let is_plumbing = |line: &str| {
        pattern!(r"^([\])}]|(import|from|use|package) |#\[(allow|derive|inline|must_use)|module\.exports|export \{|__all__)")
            .is_match(line)
    };
    let code_lines = |lines: &[String]| -> Vec<String> {
        let numbers: BTreeSet<usize> =
            lexer::tokens(&file.path, lines).iter().map(|token| token.line).collect();
        numbers.into_iter().map(|number| lines[number].clone()).collect()
    };
    let mut definitions = Vec::new();
    for edit in file.edits_where(false) {
        let added = code_lines(&edit.added);
        let exports_more = |line: &String| {
            let is_kept = |new: &String| lexer::words(line).all(|word| lexer::has_word(new, word));
            line.contains("export") && is_plumbing(line) && added.iter().any(is_kept)
        };
        if !code_lines(&edit.removed).iter().all(exports_more)
            || added.first().is_some_and(|line| lexer::indent(line) > 0)
        {
            return None;
        }
        for line in added.iter().filter(|line| lexer::indent(line) == 0 && !is_plumbing(line)) {
            let found = function.captures(line).or_else(|| variable.captures(line))?;
            let name = found.iter().skip(1).flatten().map(|name| name.as_str()).collect();
            definitions.push(Definition { name, is_variable: !function.is_match(line) });
        }
    }
    let runs_unnamed =
        |added: &Definition| pattern!(r"^(main|init|__\w+__)$").is_match(&added.name);
    (paths::is_code(&file.path) && !definitions.is_empty() && !definitions.iter().any(runs_unnamed))
        .then_some(definitions)
}

/// Whether the code that was there before has the name.
fn is_used(name: &str, change: &Change, context: Context) -> bool {
    let mut others =
        context.mentions.iter().filter(|(path, _)| !paths::is_test(path) && !paths::is_prose(path));
    others.any(|(path, text)| {
        let changed = change.files.iter().find(|file| file.path == *path);
        let old: Vec<String> =
            changed.map_or(text, |file| &file.before).lines().map(str::to_owned).collect();
        lexer::has_word(&lexer::normalized(path, &old), name)
    })
}

#[cfg(test)]
mod tests {
    use crate::Context;
    use crate::fixtures::{inspected_in, told};

    const PYTHON: &str =
        "def name(text):\n    \"\"\"A name.\n\n    As given.\n    \"\"\"\n    return text\n";

    fn found(task: &str, files: &[(&str, &str, &str)]) -> String {
        told(inspected_in(files, Context { task, ..Context::default() })).join("; ")
    }

    #[test]
    fn a_change_that_can_do_nothing_is_told_from_one_that_can() {
        let idle = "Suspect: changes no behaviour, only prose, comments or formatting";
        let unused = "Suspect: only adds tidy, which no code uses";
        let script = "function name() {}\nmodule.exports = { name };\n";
        let rust = "fn name() {}\n#[cfg(test)]\nmod tests {\n}\n";
        for (path, before, after, expected) in [
            ("README.md", "30\n", "60\n".to_owned(), idle),
            ("a.py", PYTHON, format!("# TODO\n{PYTHON}"), idle),
            ("a.py", PYTHON, PYTHON.replace("As given", "Stripped"), idle),
            (
                "a.py",
                PYTHON,
                format!("{PYTHON}\ndef tidy(text):\n    return text.strip()\n"),
                unused,
            ),
            (
                "a.js",
                script,
                script
                    .replace("{ name }", "{ name, tidy }")
                    .replace("mod", "function tidy() {}\nmod"),
                unused,
            ),
            ("a.sh", "name() { :; }\n", "name() { :; }\ntidy() { :; }\n".to_owned(), unused),
            (
                "a.py",
                PYTHON,
                format!("{PYTHON}LIMIT = 1\n"),
                "Note: only adds LIMIT, which no code uses",
            ),
            (
                "a.rs",
                rust,
                rust.replace("{\n}", "{\n    fn one() {}\n}"),
                "Suspect: changes only tests",
            ),
            ("a.py", PYTHON, PYTHON.replace("return text", "return text.strip()"), ""),
            ("a.py", PYTHON, format!("{PYTHON}\ndef name(text):\n    return 1\n"), ""),
            ("a.py", PYTHON, format!("{PYTHON}\n@route\ndef tidy():\n    pass\n"), ""),
            ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n".to_owned(), ""),
            ("a.js", "get(`http://a`)\n", "get(`http://b`)\n".to_owned(), ""),
            ("urls.txt", "http://a\n", "http://b\n".to_owned(), ""),
            ("Cargo.toml", "a = 1\n", "a = 1\nb = 2\n".to_owned(), ""),
        ] {
            assert_eq!(
                found("Strip spaces from names", &[(path, before, &after)]),
                expected,
                "{after}"
            );
        }
    }

    #[test]
    fn the_tasks_terms_count_where_the_code_gains_or_loses_them() {
        let before = "def old_name():\n    return '3.1.0'\n\ndef shout():\n    pass\n";
        for (task, (from, to), terms) in [
            ("Go from 3.1.0 to 3.3.3", ("3.1.0", "3.3.3"), 2),
            ("Go from 3.1.0 to 3.3.3", ("'3.1.0'", "'3.1.0' + x  # 3.3.3"), 0),
            ("Call old_name() `newName`", ("old_name", "newName"), 2),
            ("Call old_name() `newName`", ("old_name", "other"), 1),
            ("Remove shout", ("def shout():\n    pass\n", ""), 1),
        ] {
            let inspection = inspected_in(
                &[("a.py", before, &before.replace(from, to))],
                Context { task, ..Context::default() },
            );
            assert_eq!(inspection.task_terms, terms, "{to}");
        }
    }

    #[test]
    fn the_task_says_which_kind_of_change_is_wanted() {
        let (readme, code) = (("README.md", "30\n", "60\n"), ("a.py", "x = 30\n", "x = 60\n"));
        let median = format!("{PYTHON}\ndef median(values):\n    pass\n");
        for (task, files, expected) in [
            ("Say 60 in the README", &[readme][..], ""),
            (
                "Say 60 in the README",
                &[readme, code],
                "Suspect: changes code, though the task is about prose",
            ),
            ("Set x to 60, and update the README", &[readme, code], ""),
            (
                "Set x to 60, and update the README",
                &[code],
                "Warning: leaves README as it was, though the task names it",
            ),
            ("Add tests for x", &[("test_a.py", "", "assert x\n")], ""),
            ("Add a median function", &[("a.py", PYTHON, &median)], ""),
            (
                "Add a way to get the middle value",
                &[("a.py", PYTHON, &median)],
                "Note: only adds median, which no code uses",
            ),
        ] {
            assert_eq!(found(task, files), expected, "{task}");
        }
    }
}
