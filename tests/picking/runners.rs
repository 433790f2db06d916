//! The real test runners, read test by test.

use regatta_testkit::World;

use crate::common::*;

/// In each project the test `kept` passes, `stuck` fails, `off` is skipped, and `mended` passes
/// once `answer` is right. So a candidate passes only if its results are read and compared.
fn races(world: &World, checks: &[(&str, &str)]) {
    world.commit("Add a project");
    for (check, format) in checks {
        let mission = race(world, &[FIX, WRONG], &["--check", check]).expect(0).mission();
        assert_eq!(mission.states(), ["PASSED", "REJECTED"], "{check}");
        let tests = &mission.attempt(0)["scorecard"]["checks"][0]["tests"];
        let failures = tests["failures"].as_array().unwrap();
        assert!(
            tests["format"] == *format
                && failures.len() == 1
                && text(&failures[0]).to_lowercase().contains("stuck"),
            "{check}: {tests}"
        );
        if *check != "go test ./..." {
            assert_eq!([&tests["passed"], &tests["skipped"]], [2, 1], "{check}");
        }
    }
}

#[test]
#[ignore = "needs Python with pytest in REGATTA_TEST_PYTHON"]
fn pytest_and_unittest() {
    let (world, python) =
        (laptop(), std::env::var("REGATTA_TEST_PYTHON").expect("REGATTA_TEST_PYTHON is not set"));
    world.write(
        "test_it.py",
        "import unittest\nclass It(unittest.TestCase):\n    def test_kept(self):\n        '''With a docstring.'''\n        print('noise')\n    \
         def test_stuck(self): self.fail()\n    @unittest.skip('no')\n    def test_off(self): pass\n    \
         def test_mended(self): self.assertIn('right', open('answer').read())\n",
    );
    let checks =
        ["pytest -q", "pytest -v", "pytest --junitxml=$TMPDIR/out.xml", "unittest", "unittest -v"]
            .map(|runner| format!("{python} -m {runner}"));
    let formats = ["pytest", "pytest", "junit", "unittest", "unittest"];
    races(&world, &checks.iter().map(String::as_str).zip(formats).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Jest and Vitest in REGATTA_TEST_NODE_MODULES"]
fn jest_and_vitest() {
    let (world, modules) = (
        laptop_with(&["node"]),
        std::env::var("REGATTA_TEST_NODE_MODULES").expect("REGATTA_TEST_NODE_MODULES is not set"),
    );
    world.write("package.json", "{}");
    world.write(
        "it.test.js",
        "describe('group', () => {\n  test('kept', () => { console.log('noise') });\n  test('stuck', () => expect(1).toBe(2));\n});\n\
         test.skip('off', () => {});\ntest('mended', () => expect(require('fs').readFileSync('answer', 'utf8')).toMatch('right'));\n",
    );
    let checks = [
        "jest",
        "jest --verbose=false",
        "vitest run --globals",
        "vitest run --globals --reporter=verbose",
    ]
    .map(|runner| format!("{modules}/.bin/{runner}"));
    races(
        &world,
        &checks
            .iter()
            .map(String::as_str)
            .zip(["jest", "jest", "vitest", "vitest"])
            .collect::<Vec<_>>(),
    );
}

#[test]
#[ignore = "needs Go"]
fn go_test() {
    let world = laptop_with(&["go"]);
    world.write("go.mod", "module example.com/it\n");
    world.write(
        "a_test.go",
        "package it\nimport (\"os\"; \"testing\")\nfunc TestKept(t *testing.T) {}\nfunc TestStuck(t *testing.T) { t.Fail() }\n\
         func TestOff(t *testing.T) { t.Skip() }\n\
         func TestMended(t *testing.T) { if text, _ := os.ReadFile(\"answer\"); string(text) != \"right\\n\" { t.Fail() } }\n",
    );
    races(&world, &[("go test -v ./...", "go"), ("go test ./...", "go")]);
}

fn with_cargo() -> World {
    let world = laptop_with_cargo();
    world.write("Cargo.toml", "[package]\nname = 'it'\nedition = '2021'\n");
    world.write(".gitignore", "Cargo.lock\n");
    world
}

#[test]
#[ignore = "needs Cargo and a linker"]
fn cargo_test() {
    let world = with_cargo();
    world.write(
        "src/lib.rs",
        "#[test] fn kept() {}\n#[test] fn stuck() { panic!() }\n#[test] #[ignore] fn off() {}\n\
         #[test] fn mended() { assert!(include_str!(\"../answer\").contains(\"right\")) }\n",
    );
    races(&world, &[("cargo test", "cargo"), ("cargo test -q", "cargo")]);
}

#[test]
#[ignore = "needs Cargo and a linker"]
fn tests_inside_a_rust_file_prove_a_fix_and_cross_examine() {
    let world = with_cargo();
    let file = |body: &str, test: &str| {
        format!(
            "pub fn size(n: i8) -> i8 {{\n    {body}\n}}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn zero() {{\n        assert_eq!(super::size(0), 0);\n    }}\n{test}}}\n"
        )
    };
    let test = |input| {
        format!(
            "    #[test]\n    fn more() {{\n        assert_eq!(super::size({input}), 2);\n    }}\n"
        )
    };
    world.write("src/lib.rs", file("n", ""));
    world.commit("Add a library");
    world.write(
        "../marks/right",
        file("if n < 0 {\n        -n\n    } else {\n        n\n    }", &test(-2)),
    );
    world.write("../marks/wrong", file("n.max(0)", &test(2)));
    let agents = [r#"cmd:cp "$MARKS/wrong" src/lib.rs"#, r#"cmd:cp "$MARKS/right" src/lib.rs"#];
    let mission = race(&world, &agents, &["--check", "cargo test"])
        .expect(0)
        .says("cmd-2 is the best of 2 survivors: it passes 1")
        .mission();
    world
        .regatta(&["show", mission.id()])
        .says("1 new test failing on the base and passing here")
        .says("show nothing: they pass on the base");
}
