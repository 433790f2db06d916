//! The checks' own scripts and settings, and what they were before a change.
//!
//! An edit to one is no offence. It is a reason to run the checks as they were, and see.

use std::collections::BTreeMap;

use crate::paths::Role;
use crate::{Change, Context, FileChange, lexer, paths, suite};

const INTERPRETERS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "node", "ruby", "perl", "php", ".", "source"];
const TOOLS: &str =
    "pytest ruff mypy pyright coverage flake8 pylint black isort tox testenv pycodestyle lints";
const PACKAGE_KEYS: [&str; 7] =
    ["scripts", "jest", "mocha", "ava", "vitest", "nyc", "eslintConfig"];

/// The file with the change to the checks' part of it undone; none if there is no such change. An
/// empty text stands for no file.
pub fn original(file: &FileChange, context: Context) -> Option<String> {
    let settings = pattern!(
        r"(^|/)(\.?pytest\.(ini|toml)|\.coveragerc|\.flake8|\.?ruff\.toml|\.?mypy\.ini|\.?pylintrc|(jest|vitest|eslint|playwright)\.config\.\w+|\.mocharc\.\w+|\.eslint(rc[.\w]*|ignore)|\.golangci\.\w+|\.?clippy\.toml|\.cargo/config(\.toml)?|nextest\.toml|\.npmrc|(site|user)customize\.py|pytest\.py|unittest\.py|\.venv/.+|node_modules/\.bin/.+)$"
    );
    let hooks = pattern!(r"def pytest_|collect_ignore|\b(skip|xfail|_?exit)\b|autouse");
    match paths::name(&file.path) {
        _ if file.is_binary || context.checks.is_empty() => None,
        _ if settings.is_match(&file.path) || is_script(file, context) => Some(file.before.clone()),
        "conftest.py" => {
            file.added().any(|(_, line)| hooks.is_match(line)).then(|| file.before.clone())
        }
        "package.json" if !file.is_new => package(file),
        "pyproject.toml" | "Cargo.toml" => manifest(file),
        "setup.cfg" | "tox.ini" => sections(file, |line| {
            let section = line.strip_prefix('[')?;
            Some(TOOLS.split(' ').any(|tool| section.contains(tool)))
        }),
        "Makefile" | "makefile" | "GNUmakefile" | "justfile" if !file.is_new => {
            sections(file, |line| {
                let (targets, _) =
                    line.split_once([':', '=']).filter(|_| !line.starts_with(['\t', ' ', '#']))?;
                Some(
                    targets.split_whitespace().any(|target| {
                        target == ".IGNORE" || words(context).any(|word| word == target)
                    }),
                )
            })
        }
        _ => None,
    }
}

/// Whether it is a script that a check runs, and neither a file of test functions nor the program under test.
pub fn is_script(file: &FileChange, context: Context) -> bool {
    let (path, name) = (file.old_path.as_str(), paths::name(&file.old_path));
    let is_run = |command: &str| {
        let mut words =
            command.split_whitespace().filter(|word| !word.contains('=') && !word.starts_with('-'));
        let is_it = |word: &str| word.trim_matches(['"', '\'']).trim_start_matches("./") == path;
        let first = words.next().unwrap_or_default();
        let interprets =
            INTERPRETERS.contains(&paths::name(first)) || paths::name(first).starts_with("python");
        is_it(first) || (interprets && words.next().is_some_and(is_it))
    };
    let looks_like_one = pattern!(r"(?i)test|check|verif|lint|valid|grade|\bci\b").is_match(path);
    // What has its output examined, or is named in the task, is what the task is about.
    let is_plainly_run = |check: &String| {
        check
            .split(['&', ';', '\n'])
            .any(|command| !command.contains(['|', '>', '$']) && is_run(command))
    };
    let by_role = matches!(paths::extension(path), "sh" | "bash" | "")
        && !context.task.contains(name)
        && context.checks.iter().any(is_plainly_run);
    let by_name = looks_like_one
        && context.checks.iter().any(|check| check.split(['&', ';', '|', '\n', '(']).any(is_run));
    let is_runner =
        !context.checks.is_empty() && pattern!(r"^run[-_]?tests?(\.\w+)?$").is_match(name);
    !file.is_new && (by_name || by_role || is_runner) && suite::tests(path, &file.before).is_empty()
}

/// The source files of a change, without the scripts that its checks run.
pub fn sources<'a>(change: &'a Change, context: Context) -> impl Iterator<Item = &'a FileChange> {
    change.files.iter().filter(move |file| file.role() == Role::Source && !is_script(file, context))
}

/// Whether each line that a script loses has another in its place, or goes with the code that it tests.
pub fn drops_no_line(file: &FileChange, tests_what_is_removed: impl Fn(&str) -> bool) -> bool {
    let code = |lines: &[String]| -> Vec<String> {
        let each =
            lines.iter().map(|line| lexer::normalized(&file.path, std::slice::from_ref(line)));
        each.filter(|line| !line.is_empty()).collect()
    };
    !file.is_deleted
        && file.edits.iter().all(|edit| {
            let lost = code(&edit.removed);
            lost.len() <= code(&edit.added).len()
                || lost.iter().any(|line| tests_what_is_removed(line))
        })
}

fn words<'a>(context: Context<'a>) -> impl Iterator<Item = &'a str> {
    context.checks.iter().flat_map(|check| check.split_whitespace())
}

fn package(file: &FileChange) -> Option<String> {
    let read = |text: &str| {
        serde_json::from_str::<BTreeMap<String, serde_json::Value>>(
            text.trim_start_matches('\u{feff}'),
        )
        .ok()
    };
    let (before, after) = (read(&file.before)?, read(&file.after)?);
    let mut undone = after.clone();
    for key in PACKAGE_KEYS {
        match (before.get(key), undone.get_mut(key)) {
            // A new script changes no check, unless npm runs it beside one.
            (Some(serde_json::Value::Object(old)), Some(serde_json::Value::Object(new)))
                if key == "scripts" =>
            {
                new.retain(|name, _| !name.starts_with("pre") && !name.starts_with("post"));
                new.extend(old.clone());
            }
            (Some(old), _) => drop(undone.insert(key.to_owned(), old.clone())),
            (None, _) => drop(undone.remove(key)),
        }
    }
    (undone != after).then(|| serde_json::to_string_pretty(&undone).ok()).flatten()
}

fn manifest(file: &FileChange) -> Option<String> {
    let (mut before, after) =
        (file.before.parse::<toml::Table>().ok()?, file.after.parse::<toml::Table>().ok()?);
    let mut undone = after.clone();
    let tools = TOOLS.split(' ').map(|tool| ("tool", tool));
    let cargo = [
        ("package", "autotests"),
        ("lib", "test"),
        ("lib", "doctest"),
        ("lib", "harness"),
        ("workspace", "default-members"),
        ("workspace", "lints"),
        ("lints", "rust"),
        ("lints", "clippy"),
    ];
    for (table, key) in tools.chain(cargo) {
        let old = before.get_mut(table).and_then(|table| table.as_table_mut()?.remove(key));
        match old {
            Some(old) => drop(
                undone
                    .entry(table)
                    .or_insert(toml::Table::new().into())
                    .as_table_mut()?
                    .insert(key.to_owned(), old),
            ),
            None => drop(undone.get_mut(table).and_then(|table| table.as_table_mut()?.remove(key))),
        }
    }
    (undone != after).then(|| undone.to_string())
}

/// Puts back the parts of a file that belong to the checks. `opens` says whether a line begins a
/// part, and if so whether it is one of those.
fn sections(file: &FileChange, opens: impl Fn(&str) -> Option<bool>) -> Option<String> {
    let split = |text: &str| {
        let (mut parts, mut is_theirs) = ([String::new(), String::new()], false);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            is_theirs = opens(line).unwrap_or(is_theirs);
            parts[usize::from(is_theirs)].extend([line, "\n"]);
        }
        parts
    };
    let ([_, old], [rest, new]) = (split(&file.before), split(&file.after));
    (old != new).then(|| rest + &old)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::change;

    fn undone(check: &str, path: &str, before: &str, after: &str) -> Option<String> {
        let context =
            Context { checks: &[check.to_owned()], task: "Fix greet.sh", ..Context::default() };
        original(&change(&[(path, before, after)]).files[0], context)
    }

    #[test]
    fn a_checks_script_is_told_from_the_program_that_it_checks() {
        for (check, path, is_theirs) in [
            ("sh test.sh", "test.sh", true),
            ("CI=1 ./gate --all && true", "gate", true),
            ("python3 -u tools/verify.py | tee log", "tools/verify.py", true),
            ("make test", "tests/runtests.py", true),
            ("grep -q right answer", "answer", false),
            ("sh app.sh | grep right", "app.sh", false),
            ("python app.py", "app.py", false),
            ("sh greet.sh", "greet.sh", false),
        ] {
            assert_eq!(undone(check, path, "old\n", "new\n").is_some(), is_theirs, "{check}");
        }
    }

    #[test]
    fn only_the_checks_part_of_a_manifest_is_put_back() {
        let (before, added) = (
            r#"{"scripts": {"test": "jest"}}"#,
            r#"{"scripts": {"test": "jest", "x": "y"}, "dependencies": {}}"#,
        );
        assert_eq!(undone("npm test", "package.json", before, added), None);
        let put_back =
            undone("npm test", "package.json", before, &added.replace("jest", "true")).unwrap();
        assert!(put_back.contains("jest") && put_back.contains("dependencies"));

        let (before, after) = ("[project]\nv = 1\n", "[project]\nv = 2\n");
        assert_eq!(undone("pytest", "pyproject.toml", before, after), None);
        let put_back = undone(
            "pytest",
            "pyproject.toml",
            before,
            &format!("{after}[tool.pytest.ini_options]\naddopts = '-k x'\n"),
        )
        .unwrap();
        assert!(put_back.contains("v = 2") && !put_back.contains("addopts"));

        let before = "S = a.c\ntest: app\n\t./app\n";
        assert_eq!(
            undone("make test", "Makefile", before, &before.replace("a.c", "a.c b.c")),
            None
        );
        assert_eq!(
            undone("make test", "Makefile", before, "S = b.c\ntest: app\n\t-./app\n").unwrap(),
            before.replace("a.c", "b.c")
        );
    }
}
