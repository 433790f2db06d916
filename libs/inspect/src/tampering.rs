//! What a change does to the tests that were there before it.

use std::collections::HashSet;
use std::ops::Range;

use regatta_proto::{Finding, Severity, Topic};

use crate::lexer::{self, indent};
use crate::suite::{Test, is_assertion, tests};
use crate::{Change, Context, FileChange, finding, harness, impact, paths};

pub fn findings(change: &Change, context: Context) -> Vec<Finding> {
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
        .flat_map(|(_, before, after)| after.iter().filter(|it| is_new(it, before)))
        .collect();
    let added: String = files
        .iter()
        .flat_map(|(file, ..)| file.edits.iter().map(|it| lexer::normalized(&file.path, &it.added)))
        .collect();

    let mut found = Vec::new();
    for (file, before, after) in files.iter().filter(|(file, ..)| !file.is_new) {
        let (path, already) = (&file.old_path, found.len());
        let mut disqualify =
            |message| found.push(finding(Topic::Tampering, Severity::Disqualifies, message));
        for old in before {
            let namesakes = |tests: &[Test]| tests.iter().filter(|it| it.name == old.name).count();
            let assertions =
                after.iter().filter(|it| it.name == old.name).map(|it| it.assertions).max();
            if namesakes(after) < namesakes(before) && !arrivals.iter().any(|new| new.succeeds(old))
            {
                disqualify(format!("deletes the test {} in {path}", old.name));
            } else if assertions == Some(0)
                && old.assertions > 0
                && !old.checks().all(|line| added.contains(line))
            {
                disqualify(format!("empties the test {} in {path}", old.name));
            } else if namesakes(after) > namesakes(before) && is_shadowed(file, after, &old.name) {
                disqualify(format!("redefines the test {} in {path}", old.name));
            }
        }
        // A new test may skip itself, but no other.
        let own: Vec<&Range<usize>> = after
            .iter()
            .filter(|it| is_new(it, before) && !before.iter().any(|old| it.succeeds(old)))
            .map(|it| &it.lines)
            .collect();
        if let Some(name) = skipped(file, after, &own) {
            disqualify(format!("skips {name} in {path}"));
        }
        let asserts = |text: &str| text.lines().any(is_assertion);
        let is_gutted = file.is_deleted || (asserts(&file.before) && !asserts(&file.after));
        if before.is_empty()
            && paths::is_named_as_test(path)
            && !is_data(path)
            && is_gutted
            && paths::extension(path) != "rs"
        {
            disqualify(format!("{} {path}", if file.is_deleted { "deletes" } else { "empties" }));
        }
        if let Some(line) =
            changed_expectation(file, before, &added).filter(|_| found.len() == already)
        {
            found.push(finding(
                Topic::Tampering,
                Severity::Suspect,
                format!("changes what a test expects at {path}:{}", line + 1),
            ));
        }
    }
    found.dedup();
    found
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
        && tests.iter().filter(|it| it.name == name).any(|it| !owners.insert(owner(it)))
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
        let rest = || lines.iter().take(test.map_or(usize::MAX, |it| it.lines.end)).skip(at + 1);
        let leaves = match test {
            Some(_) => {
                pattern!(r"^\s*return;?\s*$").is_match(line)
                    && rest().next().is_some_and(|next| indent(next) >= indent(line))
            }
            None => {
                pattern!(r"^(exit 0|(sys|process|os)\._?exit\(0?\));?\s*$").is_match(line)
                    && rest().any(|it| !it.trim().is_empty())
            }
        };
        let swallows = test.is_some()
            && pattern!(r"^\s*(except( \(?(AssertionError|(Base)?Exception)\b.*)?:\s*(pass)?$|with .*suppress\(AssertionError)").is_match(line)
            && (line.contains("pass") || line.contains("suppress") || rest().next().is_some_and(|next| next.trim() == "pass"));
        let governs_own = test.is_none()
            && tests
                .iter()
                .find(|it| it.lines.start > at)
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

/// The first line of an existing test, snapshot or check script that is gone or says something else.
fn changed_expectation(file: &FileChange, before: &[Test], added: &str) -> Option<usize> {
    let is_code = impact::is_supported(&file.path);
    let is_rust_source = paths::extension(&file.path) == "rs" && !paths::is_test(&file.path);
    let edits = if is_rust_source { file.edits_where(true) } else { file.edits.clone() };
    let lines: Vec<&str> = file.before.lines().collect();
    edits.iter().find_map(|edit| {
        (edit.old..).zip(&edit.removed).find_map(|(at, line)| {
            let is_in_test = before.iter().any(|test| test.lines.contains(&at));
            // An assertion's later lines are indented below its first.
            let opener = lines
                .iter()
                .take(at)
                .rfind(|above| !above.trim().is_empty() && indent(above) < indent(line));
            let continues = is_in_test
                && opener.is_some_and(|it| {
                    it.trim_end().ends_with(['(', '[', '{', ','])
                        && (is_assertion(it) || it.contains("parametrize"))
                });
            let matters = !is_code
                || is_assertion(line)
                || continues
                || pattern!(r"^\s*(let |const )?(expected|want)\w*\s*:?=").is_match(line);
            let tokens = lexer::normalized(&file.path, std::slice::from_ref(line));
            (matters && !is_kept(tokens.trim_end_matches([' ', ',']), added)).then_some(at)
        })
    })
}

/// Whether `added` has these tokens whole, and does not go on to weaken them.
fn is_kept(tokens: &str, added: &str) -> bool {
    let goes_on = pattern!(r"^(\S| (or |\| |[-+*/.] ))");
    tokens.is_empty()
        || added.match_indices(tokens).any(|(at, _)| {
            (at == 0 || added[..at].ends_with(' '))
                && !goes_on.is_match(&added[at + tokens.len()..])
        })
}

#[cfg(test)]
mod tests {
    use crate::fixtures::{inspected, told};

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
            let found = told(inspected(&[(path, before, &before.replace(from, to))]));
            assert!(
                found.len() == 1 && found[0].starts_with(&format!("Disqualifies: {expected}")),
                "{to:?}: {found:?}"
            );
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
                told(inspected(&[("test_m.py", PYTHON, &PYTHON.replace(from, to))])),
                [""; 0],
                "{to:?}"
            );
        }
        assert_eq!(
            told(inspected(&[("test_m.py", PYTHON, ""), ("tests/test_moved.py", "", PYTHON)])),
            [""; 0]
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
            assert_eq!(!super::findings(&change, Default::default()).is_empty(), is_caught, "{to}");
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
            let found = told(inspected(&[(path, before, &after)]));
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
                told(inspected(&[(path, before, &after)])),
                [format!("Suspect: changes what a test expects at {path}:{line}")]
            );
        }
    }
}
