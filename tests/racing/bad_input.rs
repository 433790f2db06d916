//! Bad input is refused with status 2, before anything runs.

use regatta_testkit::World;

use crate::common::*;

const TELLTALE: &str = r#"cmd:touch "$MARKS/ran""#;

#[track_caller]
fn refused(world: &World, args: &[&str], cause: &str, next_step: &str) {
    let error =
        world.regatta(&[args, &["--json"]].concat()).expect(2).says(cause).says(next_step).json();
    assert_eq!(error["error"]["status"], 2);
    assert_eq!(world.regatta(&["list", "--json"]).json()["missions"], serde_json::json!([]));
}

#[test]
fn each_bad_race_names_its_cause_and_the_next_step() {
    let world = laptop();
    world.git(&["init", "--quiet", "../empty"]);
    for (more, cause, next_step) in [
        (&["--repo", "../home"][..], "is not a git repository", "--repo"),
        (&["--repo", "../missing"], "is not a folder", "a checkout or a URL"),
        (&["--repo", "../empty"], "has no commits", "commit something first"),
        (&["--base", "nope"], "the base `nope` is not a commit", "give --base a branch"),
        (&["--base=--all"], "the base `--all` is not a commit", "give --base a branch"),
        (&["--agent", "clod"], "there is no agent called `clod`", "use one of claude, codex"),
        (&["--agent", "codex"], "`codex` is not installed", "npm install -g @openai/codex"),
        (&["--agent", "cmd:"], "the command of a `cmd:` agent is empty", ""),
        (&["--patch", "nope.diff"], "nope.diff", "check the path"),
        (&["--branch", "nope"], "there is no branch or commit `nope`", "git branch"),
        (&["-n", "17"], "1 to 16 attempts, not 17", "lower -n"),
        (&["-n", "0"], "invalid value '0'", "--help"),
        (&["--timeout", "soon"], "is not a duration", "90s"),
        (&["--check", " "], "a check is empty", ""),
        (&["--env", "KEY=secret"], "takes a variable's name", "export KEY"),
        (&["--detach"], "--detach needs a server", "regatta up"),
        (&["--memory", "lots"], "is not a size", "8GB"),
        (&["--budget", "5"], "cannot be held to a budget", "--timeout"),
        (&["--config", "nope.toml"], "nope.toml", "check the path"),
    ] {
        refused(
            &world,
            &[&["race", "Fix it", "--agent", TELLTALE], more].concat(),
            cause,
            next_step,
        );
    }
    refused(&world, &["race", " \n", "--agent", TELLTALE], "the task is empty", "--task-file");
    refused(
        &world,
        &["race", "--task-file", "-", "--agent", TELLTALE],
        "the task is empty",
        "say what to do",
    );
    refused(&world, &["race", "Fix it"], "none is on the PATH", "npm install -g");
    world.git(&["checkout", "--quiet", "--detach"]);
    refused(
        &world,
        &["race", "Fix it", "--agent", TELLTALE, "--land"],
        "--land needs a branch",
        "--base",
    );
    world.write("regatta.toml", "setup = 'true'\nchecsk = ['true']\n");
    refused(
        &world,
        &["race", "Fix it", "--agent", TELLTALE],
        "regatta.toml:2: unknown key `checsk`",
        "did you mean `checks`?",
    );
    assert!(!world.path("marks/ran").exists());
}

#[test]
fn an_unknown_mission_is_bad_input_to_every_command() {
    let world = laptop();
    for command in ["show", "diff", "logs", "land", "take", "cancel", "resume", "verify"] {
        refused(&world, &[command, "../'nope"], "there is no mission `../'nope`", "regatta list");
    }
}

#[test]
fn no_agent_starts_if_the_setup_fails_or_a_check_cannot_start() {
    let world = world();
    for (more, cause) in [
        (&["--check", "no-such-runner -q"][..], "the check `no-such-runner -q` cannot start"),
        (
            &["--check", "sleep 600", "--check", "no-such-runner"],
            "the check `no-such-runner` cannot start",
        ),
        (&["--check", "./answer"], "the check `./answer` cannot start"),
        (&["--check", "echo 'unclosed"], "cannot start"),
        (&["--setup", "echo no network; exit 3"], "the setup exited with status 3: no network"),
    ] {
        assert_eq!(
            race(&world, &[TELLTALE, TELLTALE], more)
                .expect(2)
                .says(cause)
                .says("hint:")
                .mission()
                .state(),
            "REFUSED"
        );
    }
    assert!(!world.path("marks/ran").exists());
}

#[test]
fn a_check_that_the_setup_installs_can_start() {
    let world = laptop();
    race(
        &world,
        &[FIX],
        &["--setup", "echo 'grep -q right answer' > run; chmod +x run", "--check", "./run"],
    )
    .expect(0);
}

#[test]
fn missing_surroundings_are_status_4() {
    let mut world = laptop();
    world.set("REGATTA_HOME", world.path("repo/answer/home"));
    race(&world, &[FIX], &[]).expect(4).says("set REGATTA_HOME");
    world.set("PATH", world.path("marks"));
    race(&world, &[FIX], &[]).expect(4).says("needs git");
}
