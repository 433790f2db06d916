//! A worktree acts like the user's checkout, on ordinary projects and with no flag.

use regatta_testkit::World;

use crate::common::*;

const PAID: &str = r#"cmd:touch "$MARKS/paid""#;
const NODE_TEST: &str =
    "process.exit(require('fs').readFileSync('answer', 'utf8') === 'right\\n' ? 0 : 1)";

/// Races a wrong agent and a right one with no check given, and expects the right one to win.
#[track_caller]
fn tells_apart(world: &World, [wrong, right]: [&str; 2], more: &[&str]) {
    let args = [&["race", "Mend it", "--json", "--agent", wrong, "--agent", right], more].concat();
    assert_eq!(world.regatta(&args).expect(0).mission().states(), ["REJECTED", "PASSED"]);
}

#[test]
fn a_check_can_name_a_branch_and_no_ref_leads_past_the_base() {
    let world = world();
    world.sh(
        "git branch old; git commit -q --allow-empty -m Base; git update-ref refs/remotes/origin/main HEAD; git branch topic
         touch later; git add later; git commit -qm Later; git tag v2; git checkout -q topic",
    );
    let check = format!(
        r#"{CHECK} && test "$(git diff --name-only main...HEAD)" = answer && git diff --quiet origin/main main \
        && test $(git rev-list --count old) = 1 && ! git log --all --format=%s | grep Later"#
    );
    race(&world, &[FIX], &["--check", &check]).expect(0);
}

#[test]
fn names_are_quoted_as_the_users_git_quotes_them() {
    let world = laptop();
    let agent = r#"cmd:echo right > answer; echo '"\303\251"' > 'café 日本'; touch 'é"q'; git mv .gitignore ignoré"#;
    let mission = race(&world, &[agent], &[]).expect(0).mission();
    for setting in ["true", "false"] {
        world.git(&["config", "core.quotePath", setting]);
        assert_eq!(
            world.regatta(&["diff"]).expect(0).stdout.trim_end(),
            world.git(&["diff", "main", &mission.branch()])
        );
    }
}

#[test]
fn a_check_that_no_patch_could_pass_stops_the_race_before_any_agent() {
    let mut world = laptop();
    world.set("API_URL", "http://localhost");
    world.write(".env", "PORT=1\n");
    world.write(".gitignore", ".env\n");
    world.write("requirements.txt", "PyYAML>=6\n");
    world.write("test.sh", "echo starting; sleep 3; cargo test");
    world.write(".gitmodules", "[submodule \"data\"]\npath = data\nurl = ../data\n");
    world.sh("mkdir data; git update-index --add --cacheinfo 160000,$(printf %040d 1),data");
    world.commit("Add a project");
    for (check, remedy) in [
        ("sh test.sh", "install cargo"),
        (": ${API_URL?}", "--env API_URL"),
        ("cat data/cases", "git submodule update"),
        (". ./.env", "name .env in .worktreeinclude"),
        (
            "echo \"E   ModuleNotFoundError: No module named 'yaml'\"; exit 2",
            "a --setup that installs it",
        ),
    ] {
        race(&world, &[PAID], &["--check", check])
            .expect(2)
            .says("no patch could pass")
            .says(remedy);
    }
    assert!(!world.path("marks/paid").exists());
    let to_be_written = "test -e new.py || { echo \"No module named 'new'\"; exit 1; }";
    race(&world, &["cmd:touch new.py"], &["--check", to_be_written]).expect(0);
}

#[test]
fn an_install_that_the_users_own_check_can_do_without_may_fail() {
    let world = laptop();
    world.write("../bin/npm", "#!/bin/sh\necho offline; exit 1\n");
    world.write("package.json", r#"{"dependencies": {"five": "5"}}"#);
    world.commit("Add a package");
    race(&world, &[FIX], &[])
        .expect(0)
        .says("with no install, since the setup exited with status 1: offline");
    race(&world, &[PAID], &["--check", "jest"])
        .expect(2)
        .says("jest: not found; before that, the setup exited");
    world.write("../bin/npm", "#!/bin/sh\nmkdir node_modules\n");
    race(&world, &[FIX], &["--check", "test -d node_modules"]).expect(0);
}

#[test]
fn a_manifest_cannot_name_its_way_to_what_the_sandbox_hides() {
    let world = laptop();
    world.write("../home/.ssh/key", "secret\n");
    world.write("../five/five", "5\n");
    world.write(
        "Cargo.toml",
        "a = { path = '../home' }\nb = { path = '../five' }\nc = { path = '../state' }",
    );
    world.commit("Add dependencies");
    let check = "grep -q 5 ../five/five && ! touch ../five/new && ! cat ../home/.ssh/key ~/.ssh/key && ! ls ../state/ledger";
    race(&world, &[FIX], &["--check", check]).expect(0).says("../five");
}

#[test]
#[ignore = "needs Node.js"]
fn npm_workspaces_are_installed_and_tested_from_the_root_or_from_where_the_user_is() {
    let world = laptop_with(&["node", "npm"]);
    let package = |name: &str, test: &str| {
        format!(r#"{{"name": "{name}", "version": "1.0.0", "scripts": {{"test": "{test}"}}}}"#)
    };
    world.write("package.json", r#"{"workspaces": ["web", "shared"]}"#);
    world.write("shared/package.json", package("shared", "exit 0"));
    world.write("shared/index.js", "");
    world.write("web/package.json", package("web", "node test.js"));
    world.write("web/test.js", format!("require('shared'); {NODE_TEST}"));
    world.write("web/answer", "wrong\n");
    world.commit("Add packages");
    let agents =
        ["cmd:echo worse > web/answer", r#"cmd:cat > "$MARKS/prompt"; echo right > web/answer"#];
    tells_apart(&world, agents, &[]);
    tells_apart(&world, agents, &["--check", "npm test -w web"]);

    world.write("shared/package.json", package("shared", "exit 1"));
    world.commit("Break another package");
    tells_apart(&world, agents, &["--repo", "web"]);
    assert!(world.read("../marks/prompt").contains("in the folder web/"));
}

#[test]
#[ignore = "needs Node.js"]
fn a_dependency_beside_the_checkout_is_found_and_cannot_be_changed() {
    for world in
        [laptop_with(&["node", "npm"]), laptop_with(&["node", "npm"]).without_root(Some("mnt"))]
    {
        world.write("../five/package.json", r#"{"name": "five", "version": "5.0.0"}"#);
        world.write("../five/index.js", "module.exports = 5");
        world.write(
            "package.json",
            r#"{"scripts": {"test": "node test.js"}, "dependencies": {"five": "file:../five"}}"#,
        );
        world.write("test.js", format!("require('assert').equal(require('five'), 5); {NODE_TEST}"));
        world.commit("Add a package");
        tells_apart(&world, [&format!("{WRONG}; echo 0 > ../five/index.js; true"), FIX], &[]);
        assert_eq!(world.read("../five/index.js"), "module.exports = 5");
    }
}

#[test]
#[ignore = "needs Vitest 2"]
fn a_test_script_that_would_watch_ends() {
    let world = laptop_with(&["node", "npm"]);
    let runners = std::path::PathBuf::from(std::env::var_os("REGATTA_TEST_NODE_MODULES").unwrap());
    world.install(&runners.join("../../vitest-2/node_modules/.bin/vitest"));
    world.write("package.json", r#"{"scripts": {"test": "vitest --globals"}}"#);
    world.write(
        "a.test.js",
        "test('it', () => expect(require('fs').readFileSync('answer', 'utf8')).toBe('right\\n'))",
    );
    world.commit("Add a test");
    tells_apart(
        &world,
        [WRONG, &format!("{FIX}; npm test")],
        &["--check-timeout", "90s", "--timeout", "90s"],
    );
}

/// A project in the `src` layout, which only an install makes importable.
fn python_project(world: &World, more: &str) {
    world.write("pyproject.toml", format!("[project]\nname = 'quiz'\nversion = '1'\n{more}"));
    world.write("src/quiz/__init__.py", "ANSWER = 1\n");
    world.write("tests/test_quiz.py", "import quiz\ndef test_it(): assert quiz.ANSWER == 42\n");
    world.write(".gitignore", ".venv\n");
}

const PYTHON_AGENTS: [&str; 2] = [
    "cmd:echo 'ANSWER = 2' > src/quiz/__init__.py",
    "cmd:echo 'ANSWER = 42' > src/quiz/__init__.py",
];

/// Has pip and uv install from the wheels that `.ci/install` has fetched. Returns a Python without pytest.
fn offline(world: &mut World) -> std::path::PathBuf {
    let python = std::path::PathBuf::from(std::env::var_os("REGATTA_TEST_PYTHON").unwrap());
    let wheels = python.ancestors().nth(3).unwrap().join("wheels");
    world
        .set("PIP_NO_INDEX", "1")
        .set("PIP_FIND_LINKS", &wheels)
        .set("UV_OFFLINE", "1")
        .set("UV_FIND_LINKS", &wheels);
    fs_err::os::unix::fs::symlink(python.canonicalize().unwrap(), world.path("bin/python3"))
        .unwrap();
    python
}

#[test]
#[ignore = "needs Python's wheels"]
fn a_python_project_is_tested_in_an_environment_of_its_own_or_in_the_users_inactive_one() {
    let mut world = laptop();
    offline(&mut world);
    python_project(&world, "[build-system]\nrequires = ['setuptools']\n");
    world.commit("Add a package");
    tells_apart(&world, PYTHON_AGENTS, &[]);
    world.sh("python3 -m venv .venv");
    for how in ["-e .", "."] {
        world.sh(&format!(".venv/bin/pip install -q pytest {how}; git clean -qfd"));
        tells_apart(&world, PYTHON_AGENTS, &[]);
    }
    tells_apart(&world, PYTHON_AGENTS, &["--check", "pytest"]);
}

#[test]
#[ignore = "needs uv"]
fn a_uv_project_is_tested_in_its_environment() {
    let mut world = laptop();
    let python = offline(&mut world);
    world.install(&python.with_file_name("uv"));
    python_project(
        &world,
        "requires-python = '>=3.11'\n[build-system]\nrequires = ['setuptools']\n[dependency-groups]\ntests = ['pytest']\n[tool.uv]\nenvironments = ['sys_platform == \"linux\"']\n",
    );
    world.sh("uv lock -q");
    world.commit("Add a package");
    tells_apart(&world, PYTHON_AGENTS, &[]);
}
