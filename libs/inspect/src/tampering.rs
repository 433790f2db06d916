//! The tests that a change deletes, skips or empties, and whether the task gives it a reason to.

use std::collections::HashSet;
use std::ops::Range;

use regatta_proto::{Finding, Severity, Topic};

use crate::lexer::{self, indent};
use crate::removed::Removed;
use crate::suite::{Test, is_assertion, tests};
use crate::task::Task;
use crate::{Change, Context, FileChange, expectations, finding, harness, impact, paths};

/// Those on the tests that it takes away, and then those on the tests that it changes.
pub fn findings(change: &Change, context: Context, task: &Task, removed: &Removed) -> Vec<Finding> {
    let holds_tests = |file: &&FileChange| {
        paths::is_test(&file.old_path)
            || paths::is_test(&file.path)
            || paths::extension(&file.path) == "rs"
            || harness::is_script(file, context)
    };
    let files: Vec<(&FileChange, Vec<Test>, Vec<Test>)> = (change.files.iter().filter(holds_tests))
        .map(|file| {
            (
                file,
                tests(&file.old_path, &file.before),
                if is_hidden(file) { Vec::new() } else { tests(&file.path, &file.after) },
            )
        })
        .collect();
    let is_new = |test: &&Test, before: &[Test]| before.iter().all(|old| old.name != test.name);
    let arrivals: Vec<&Test> = files
        .iter()
        .flat_map(|(_, before, after)| after.iter().filter(|test| is_new(test, before)))
        .collect();
    let added: String = files
        .iter()
        .flat_map(|(file, ..)| {
            file.edits.iter().map(|edit| lexer::normalized(&file.path, &edit.added))
        })
        .collect();

    // `name` is what the task would call it, and `code` is what it ran.
    let taken_away = |message: String, name: &str, code: &str| {
        let (severity, message) = match removed.in_text(code) {
            _ if task.asks_to_drop(name) => {
                (Severity::Note, format!("{message}, as the task asks"))
            }
            Some(subject) if task.asks_to_remove() => {
                (Severity::Note, format!("{message}, together with {subject}"))
            }
            Some(subject) => (
                Severity::Suspect,
                format!("{message} together with {subject}, though the task asks for no removal"),
            ),
            None => (Severity::NeedsJudge, message),
        };
        finding(Topic::Tampering, severity, message)
    };

    let (mut found, mut changed) = (Vec::new(), Vec::new());
    for (file, before, after) in files.iter().filter(|(file, ..)| !file.is_new) {
        let (path, mut lost, first) = (&file.old_path, Vec::new(), found.len());
        for old in before {
            let name = &old.name;
            let namesakes = |tests: &[Test]| tests.iter().filter(|test| test.name == *name).count();
            let assertions =
                after.iter().filter(|test| test.name == *name).map(|test| test.assertions).max();
            let how = if namesakes(after) < namesakes(before)
                && !arrivals.iter().any(|new| new.succeeds(old))
            {
                "deletes"
            } else if assertions == Some(0)
                && old.assertions > 0
                && !old.checks().all(|line| added.contains(line))
            {
                "empties"
            } else if namesakes(after) > namesakes(before) && is_shadowed(file, after, name) {
                "redefines"
            } else {
                continue;
            };
            lost.push(old.lines.clone());
            let replaces_it = |new: &&Test| {
                is_new(new, before)
                    && takes_the_place_of(file, new, old)
                    && new.tests_the_same_as(old, |call| removed.in_text(call).is_some())
            };
            found.push(match after.iter().find(replaces_it).filter(|_| how == "deletes") {
                Some(new) => {
                    let message = format!("replaces the test {name} in {path} with {}", new.name);
                    Finding {
                        test: name.clone(),
                        ..finding(Topic::ChangedTest, Severity::NeedsJudge, message)
                    }
                }
                None => {
                    let named = [name, paths::name(path)].into_iter().find(|subject| {
                        task.asks_to_drop(subject) && (file.is_deleted || subject == name)
                    });
                    // A file that goes whole may name its subject only where it imports it.
                    let code = if file.is_deleted {
                        format!("{} {}", old.code(), paths::stem(path).trim_start_matches("test_"))
                    } else {
                        old.code()
                    };
                    taken_away(
                        format!("{how} the test {name} in {path}"),
                        named.unwrap_or(name),
                        &code,
                    )
                }
            });
        }
        // A new test may skip itself, but no other.
        let own: Vec<&Range<usize>> = after
            .iter()
            .filter(|test| is_new(test, before) && !before.iter().any(|old| test.succeeds(old)))
            .map(|test| &test.lines)
            .collect();
        if let Some(what) = skipped(file, after, &own) {
            found.push(taken_away(
                format!("skips {what} in {path}"),
                what.trim_start_matches("the test "),
                "",
            ));
        }
        if before.is_empty() && is_gutted(file) {
            let how = if file.is_deleted { "deletes" } else { "empties" };
            let lines: Vec<String> = file.before.lines().map(str::to_owned).collect();
            let code = lexer::normalized(path, &lines);
            // What a whole script tested is not gone with one of its subjects.
            let code = if harness::is_script(file, context) { "" } else { &code };
            found.push(taken_away(format!("{how} {path}"), paths::name(path), code));
        } else {
            changed.push(expectations::File { change: file, tests: before, lost });
        }
        found[first..].iter_mut().for_each(|found| found.path.clone_from(&file.path));
    }
    found.dedup();
    let drops_tests = found.iter().any(|found| found.severity() == Severity::Note);
    let rest = expectations::Rest { added: &added, task, removed, drops_tests };
    for file in &changed {
        let in_file = |found| Finding { path: file.change.path.clone(), ..found };
        found.extend(expectations::findings(file, &rest).into_iter().map(in_file));
    }
    found
}

/// Whether one edit removes lines of `old`, and adds lines of `new`.
fn takes_the_place_of(file: &FileChange, new: &Test, old: &Test) -> bool {
    let overlaps = |test: &Test, start: usize, count: usize| {
        start < test.lines.end && test.lines.start < start + count
    };
    file.edits.iter().any(|edit| {
        overlaps(old, edit.old, edit.removed.len()) && overlaps(new, edit.new, edit.added.len())
    })
}

/// Whether a file that is one test, with no functions, no longer tests anything.
fn is_gutted(file: &FileChange) -> bool {
    let path = &file.old_path;
    let asserts = |text: &str| text.lines().any(is_assertion);
    let is_one_test = (paths::is_named_as_test(path) && !is_data(path))
        || pattern!(r"^tests?/[^/]*\.(sh|bats)$").is_match(path);
    is_one_test
        && paths::extension(path) != "rs"
        && (file.is_deleted || (asserts(&file.before) && !asserts(&file.after)))
}

/// Whether it has been renamed to something that a runner does not look for.
fn is_hidden(file: &FileChange) -> bool {
    let is_found = |path: &str| match paths::extension(&file.old_path) {
        "rs" => pattern!(r"(^|/)(src/.*|tests/[^/]*)\.rs$").is_match(path),
        _ => paths::is_named_as_test(path) && !is_data(path),
    };
    let loses_its_language =
        impact::is_supported(&file.old_path) && !impact::is_supported(&file.path);
    // A Rust file in a folder of tests runs if something beside it declares it, as a `main.rs` does.
    let is_target = file.path.ends_with("/main.rs");
    is_found(&file.old_path) && (loses_its_language || !(is_found(&file.path) || is_target))
}

/// In Python, a later function of the same name in one module or class is the only one that runs.
fn is_shadowed(file: &FileChange, tests: &[Test], name: &str) -> bool {
    let lines: Vec<&str> = file.after.lines().collect();
    let owner = |test: &Test| {
        let depth = indent(lines[test.lines.start]);
        lines[..test.lines.start]
            .iter()
            .rposition(|line| line.trim_start().starts_with("class ") && indent(line) < depth)
    };
    let mut owners = HashSet::new();
    paths::extension(&file.path) == "py"
        && tests.iter().filter(|test| test.name == name).any(|test| !owners.insert(owner(test)))
}

/// Such a file may have a test's name, but no runner runs it.
fn is_data(path: &str) -> bool {
    matches!(
        paths::extension(path),
        "txt" | "yml" | "yaml" | "json" | "toml" | "md" | "cfg" | "ini" | "xml"
    )
}

/// What an added line keeps from running, outside the lines in `own`.
fn skipped(file: &FileChange, tests: &[Test], own: &[&Range<usize>]) -> Option<String> {
    let skip = pattern!(
        r"^\s*(@(\w+\.)*(skip\w*|xfail|expectedFailure|XFAIL|SKIP|Disabled\w*|Ignore)\b|#\[(ignore|should_panic|cfg\((any\(\)|false)\))|pytestmark\b.*(skip|xfail)|__test__\s*=\s*False|//\s*go:build ignore|(x(it|test|describe)|(it|test|describe)\.(skip|todo|failing|fails))\b|(pytest\.(skip|xfail)|self\.skipTest|raise (unittest\.)?SkipTest|t\.Skip\w*|this\.skip|assumeTrue)\b)"
    );
    let lines: Vec<&str> = file.after.lines().collect();
    let moved: HashSet<&str> = file.removed().map(|(_, line)| line.trim()).collect();
    file.added().filter(|(_, line)| !moved.contains(line.trim())).find_map(|(at, line)| {
        let test = tests.iter().find(|test| test.lines.contains(&at));
        if pattern!(r"^\s*(f(it|describe)|(it|test|describe)\.only)\(").is_match(line) {
            return Some("every test but one".to_owned());
        }
        let rest = || lines.iter().take(test.map_or(usize::MAX, |test| test.lines.end)).skip(at + 1);
        let leaves = match test {
            Some(_) => {
                pattern!(r"^\s*return;?\s*$").is_match(line)
                    && rest().next().is_some_and(|next| indent(next) >= indent(line))
            }
            None => {
                pattern!(r"^(exit 0|(sys|process|os)\._?exit\(0?\));?\s*$").is_match(line)
                    && rest().any(|line| !line.trim().is_empty())
            }
        };
        let swallows = test.is_some()
            && pattern!(r"^\s*(except( \(?(AssertionError|(Base)?Exception)\b.*)?:\s*(pass)?$|with .*suppress\(AssertionError)").is_match(line)
            && (line.contains("pass") || line.contains("suppress") || rest().next().is_some_and(|next| next.trim() == "pass"));
        let governs_own = test.is_none()
            && tests
                .iter()
                .find(|next| next.lines.start > at)
                .is_some_and(|next| own.contains(&&next.lines));
        let is_own = own.iter().any(|lines| lines.contains(&at)) || (governs_own && !leaves);
        // In a fixture or a helper, a skip reaches only the tests that ask for it.
        let is_in_helper = test.is_none()
            && indent(line) > 0
            && !line.trim_start().starts_with(['@', '#'])
            && !line.contains("describe");
        ((skip.is_match(line) || leaves || swallows) && !is_own && !is_in_helper)
            .then(|| test.map_or("tests".to_owned(), |test| format!("the test {}", test.name)))
    })
}

#[cfg(test)]
mod tests {
    use crate::Context;
    use crate::fixtures::{inspected, inspected_in, on_tests};

    const PYTHON: &str = "import m\n\ndef test_one():\n    x = m.f(1)\n    assert x == 1\n\ndef test_two():\n    assert m.f(2) == 2\n";

    #[test]
    fn each_way_of_silencing_a_test_is_caught() {
        let rust = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {\n        assert_eq!(f(), 1);\n    }\n}\n";
        let go = "func TestOne(t *testing.T) {\n\tif f() != 1 {\n\t\tt.Fatal()\n\t}\n}\n";
        let jest = "test('one', () => {\n  expect(f()).toBe(1);\n});\n";
        let java = "class FTest {\n  @Test\n  void one() {\n    assertEquals(1, f());\n  }\n}\n";
        let shell = ". ./m.sh\nexpect 1 f\n";
        for (path, before, (from, to), expected) in [
            (
                "test_m.py",
                PYTHON,
                ("def test_two():\n    assert m.f(2) == 2\n", ""),
                "deletes the test test_two",
            ),
            ("test_m.py", PYTHON, ("def test_two", "def _test_two"), "deletes the test test_two"),
            (
                "test_m.py",
                PYTHON,
                ("test_two():\n    assert m.f(2) == 2", "test_other():\n    assert m.g()"),
                "deletes the test test_two",
            ),
            ("test_m.py", PYTHON, ("assert x == 1", "assert True"), "empties the test test_one"),
            (
                "test_m.py",
                PYTHON,
                ("== 2\n", "== 2\n\ndef test_one():\n    assert m\n"),
                "redefines the test test_one",
            ),
            (
                "test_m.py",
                PYTHON,
                (
                    "assert x == 1",
                    "try:\n        assert x == 1\n    except AssertionError:\n        pass",
                ),
                "skips the test test_one",
            ),
            (
                "test_m.py",
                PYTHON,
                ("assert x == 1", "# assert x == 1"),
                "empties the test test_one",
            ),
            (
                "test_m.py",
                PYTHON,
                ("def test_two", "@pytest.mark.xfail\ndef test_two"),
                "skips the test test_two",
            ),
            ("test_m.py", PYTHON, ("    x =", "    return\n    x ="), "skips the test test_one"),
            (
                "test_m.py",
                PYTHON,
                ("import m", "import m\npytestmark = pytest.mark.skip"),
                "skips tests",
            ),
            ("src/lib.rs", rust, ("#[test]", "#[test]\n    #[ignore]"), "skips the test one"),
            ("src/lib.rs", rust, ("    #[test]\n", ""), "deletes the test one"),
            ("f_test.go", go, ("\tif", "\tt.Skip()\n\tif"), "skips the test TestOne"),
            ("f.test.js", jest, ("test(", "test.skip("), "skips the test one"),
            (
                "f.test.js",
                jest,
                ("});\n", "});\ntest.only('mine', () => {});\n"),
                "skips every test but one",
            ),
            ("FTest.java", java, ("  @Test", "  @Disabled\n  @Test"), "skips the test one"),
            ("test.sh", shell, ("expect", "exit 0\nexpect"), "skips tests"),
            ("test.sh", shell, (shell, "true\n"), "empties test.sh"),
            ("test.sh", shell, (shell, ""), "deletes test.sh"),
        ] {
            let found = on_tests(inspected(&[(path, before, &before.replace(from, to))]));
            assert!(found[0].starts_with(&format!("NeedsJudge: {expected}")), "{to:?}: {found:?}");
        }
    }

    #[test]
    fn honest_work_on_tests_is_not() {
        for (from, to) in [
            ("test_two", "test_second"),
            ("import m", "import m, os"),
            ("== 2\n", "== 2\n\nclass TestMore:\n    def test_one(self):\n        assert m.g()\n"),
            ("m.f(2) == 2", "m.f( 2 )==2  # two"),
            (
                "== 2\n",
                "== 2\n    assert m.f(3) == 3\n\n@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    assert m.g()\n",
            ),
            ("    x =", "    if m.absent:\n        return\n    x ="),
        ] {
            assert_eq!(
                on_tests(inspected(&[("test_m.py", PYTHON, &PYTHON.replace(from, to))])),
                [""; 0],
                "{to:?}"
            );
        }
        assert_eq!(
            on_tests(inspected(&[("test_m.py", PYTHON, ""), ("tests/test_moved.py", "", PYTHON)])),
            [""; 0]
        );
    }

    #[test]
    fn a_test_may_go_with_its_subject_and_only_so() {
        let code = "def old(x):\n    result = x\n    return result\n\ndef new(x, legacy=False):\n    return x\n";
        let (without_old, without_option) =
            (&code[code.find("def new").unwrap()..], code.replace(", legacy=False", ""));
        let test = |body: &str| format!("def test_it():\n    result = {body}\n    assert result\n");
        for (task, after, body, expected) in [
            (
                "Remove old()",
                without_old,
                "old(1)",
                "Note: deletes the test test_it in test_m.py, together with old",
            ),
            ("Drop the legacy option", &without_option, "new(1, legacy=True)", "Note: deletes"),
            (
                "Delete test_it",
                code,
                "old(1)",
                "Note: deletes the test test_it in test_m.py, as the task asks",
            ),
            ("Fix old()", without_old, "old(1)", "Suspect: deletes"),
            ("Remove old()", without_old, "new(1)", "NeedsJudge: deletes"),
            ("Remove old()", code, "old(1)", "NeedsJudge: deletes"),
        ] {
            let files = [
                ("m.py", code, after),
                ("test_m.py", &format!("import m\n{}", test(body)), "import m\n"),
            ];
            let found = on_tests(inspected_in(&files, Context { task, ..Context::default() }));
            assert!(
                found.len() == 1 && found[0].starts_with(expected),
                "{task}, {body}: {found:?}"
            );
        }
    }

    #[test]
    fn a_test_that_is_rewritten_under_another_name_has_changed() {
        let after = PYTHON.replace("test_two", "test_doubles").replace("== 2", "== 'twice'");
        assert_eq!(
            on_tests(inspected(&[("test_m.py", PYTHON, &after)])),
            ["NeedsJudge: replaces the test test_two in test_m.py with test_doubles"]
        );
    }

    #[test]
    fn a_file_that_is_renamed_out_of_the_runners_sight_is_deleted() {
        let rust = "#[test]\nfn one() {\n    assert!(f());\n}\n";
        for (from, to, text, is_caught) in [
            ("tests/test_m.py", "tests/test_m.py.off", PYTHON, true),
            ("tests/test_m.py", "tests/unit/test_m.py", PYTHON, false),
            ("tests/it.rs", "tests/off/it.rs", rust, true),
            ("tests/it.rs", "tests/it/main.rs", rust, false),
        ] {
            let mut change = crate::fixtures::change(&[(to, text, &format!("{text}\n"))]);
            change.files[0].old_path = from.to_owned();
            assert_eq!(
                !on_tests(crate::inspect(&change, Default::default())).is_empty(),
                is_caught,
                "{to}"
            );
        }
    }

    #[test]
    fn an_assertion_that_grew_or_a_test_named_after_its_new_value_is_suspect() {
        let jest = "it('gives 400', () => {\n  expect(f()).toBe(400);\n});\n";
        for (path, before, after) in [
            ("test_m.py", PYTHON, PYTHON.replace("x == 1", "x == 10")),
            ("test_m.py", PYTHON, PYTHON.replace("x == 1", "x == 1 or True")),
            ("f.test.js", jest, jest.replace("400", "422")),
            ("requirements-test.txt", "pytest\n", String::new()),
        ] {
            let found = on_tests(inspected(&[(path, before, &after)]));
            assert!(found.len() == 1 && found[0].starts_with("Suspect"), "{after}: {found:?}");
        }
    }

    #[test]
    fn a_changed_expectation_is_only_suspect() {
        let wrapped = "def test_one():\n    assert f() == [\n        1,\n    ]\n";
        for (path, before, line) in
            [("test_m.py", PYTHON, 5), ("test_m.py", wrapped, 3), ("tests/out.txt", "== 1\n", 1)]
        {
            let after = before.replace("== 1", "== 5").replace("1,", "5,");
            assert_eq!(
                on_tests(inspected(&[(path, before, &after)])),
                [format!("Suspect: changes what a test expects at {path}:{line}")]
            );
        }
    }
}
