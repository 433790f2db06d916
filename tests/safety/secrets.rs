//! Credentials stay out of all that is stored, and out of candidates.

use regatta_testkit::World;

use crate::common::*;

const KNOWN: &str = "kn0wn-to-the-host";
const IN_DOTENV: &str = "fr0m-an-included-file";

/// In two halves, so that no command line has it whole.
const HALVES: [&str; 2] = ["ghp_Zq8Lw3Xv7Rt2Km9P", "d4Hs6Jf1Bn5Cy0TgUe3W"];

/// The files in which Regatta has stored a text.
fn stored(world: &World, text: &str) -> String {
    world.sh(&format!("grep -rlaF -- '{text}' ../state/ledger ../state/scheduler ../marks || true"))
}

#[test]
fn known_values_and_shapes_are_redacted_even_when_they_come_in_pieces() {
    let mut world = laptop();
    world.set("SERVICE_TOKEN", KNOWN).set("REGATTA_NOTIFY_COMMAND", r#"cat >> "$MARKS/told""#);
    world.write(".worktreeinclude", "env.ignored\n");
    world.write("env.ignored", format!("export DB_PASSWORD=\"{IN_DOTENV}\"\n"));
    let [start, end] = HALVES;
    let leak =
        format!("echo $SERVICE_TOKEN; cat env.ignored; printf {start}; sleep 0.2; echo {end}");
    let ask = r#"echo '{"status": "question", "question": "Is '$SERVICE_TOKEN' right?"}' > "$REGATTA_RESULT""#;
    let flags = ["--env", "SERVICE_TOKEN", "--check", &format!("{leak}; false")];
    let mission = race(&world, &[&format!("cmd:{leak}; touch new"), &format!("cmd:{ask}")], &flags)
        .expect(3)
        .says("Is [REDACTED] right?")
        .mission();
    let logs = world.regatta(&["logs", mission.id(), "1"]).stdout;
    assert!(logs.contains("[REDACTED]\nexport DB_PASSWORD=\"[REDACTED]\"\n[REDACTED]\n"), "{logs}");
    fanout(&world, "a\n", &["--each", &leak, "--env", "SERVICE_TOKEN"]).expect(0);
    for secret in [KNOWN, IN_DOTENV, &HALVES.concat()] {
        assert_eq!(stored(&world, secret), "");
    }
    // The search would have found one: the same text under a name that says nothing is kept.
    race(world.set("PLAIN", "an-0rdinary-value"), &["cmd:echo $PLAIN"], &["--env", "PLAIN"])
        .expect(1);
    assert_ne!(stored(&world, "an-0rdinary-value"), "");
}

#[test]
fn one_in_a_task_reaches_the_agent_and_not_the_ledger_or_a_proof() {
    let world = laptop();
    let task = format!("Rotate {}", HALVES.concat());
    let agent = format!("cmd:grep -q {} && echo right > answer", HALVES[1]);
    let mission = world
        .regatta(&["race", &task, "--agent", &agent, "--check", CHECK, "--json"])
        .expect(0)
        .mission();
    assert!(!stored(&world, &HALVES.concat()).contains("ledger"));
    world.regatta(&["proof", mission.id()]).expect(0).says("Rotate [REDACTED]");
    world.regatta(&["gate", mission.id()]).expect(0);
}

#[test]
fn a_candidate_that_adds_one_is_kept_out_and_cannot_be_picked_unless_it_is_a_fixture() {
    let mut world = world();
    let adder = format!(
        "{FIX}; mkdir tests; printf 'a\\nkey = %s%s\\n' {} {} > tests/key",
        HALVES[0], HALVES[1]
    );
    let ran = race(&world, &[&adder], &[])
        .expect(1)
        .says("it adds a GitHub token at tests/key:2")
        .says("the work is kept in");
    let mission = ran.mission();
    assert_eq!(
        (mission.attempt(0).get("candidate"), stored(&world, &HALVES.concat())),
        (None, String::new())
    );
    world.regatta(&["pick", mission.id(), "1"]).expect(2).says("tests/key:2");

    world.sh(&format!("git checkout -qb leaky; {}; git add .; git commit -qm Leak; git diff main > ../leak.diff; git checkout -q main", &adder[4..]));
    race(&world, &[], &["--branch", "leaky"]).expect(1).says("tests/key:2");
    race(&world, &[], &["--patch", "../leak.diff"]).expect(2).says("tests/key:2");
    world.sh(
        "git checkout -q leaky; git rm -q tests/key; git commit -qm Hide; git checkout -q main",
    );
    race(&world, &[], &["--branch", "leaky"]).expect(1).says("tests/key:2");

    world.set("REGATTA_ALLOW_SECRETS", "tests/**");
    let allowed = race(&world, &[&adder], &["--patch", "../leak.diff"]).expect(0).mission();
    world.regatta(&["gate", allowed.id()]).expect(0);
}

#[test]
fn no_fixture_may_have_a_real_one() {
    let mut world = laptop();
    world.set("SERVICE_TOKEN", KNOWN).set("REGATTA_ALLOW_SECRETS", "**");
    race(&world, &["cmd:echo $SERVICE_TOKEN > answer"], &["--env", "SERVICE_TOKEN"])
        .expect(1)
        .says("one of your own secrets at answer:1");
}

#[test]
fn the_gate_finds_one_that_was_stored() {
    let world = world();
    world.write("../notes", HALVES.concat());
    let tasks = [writer("a", "inputs = 'notes'")];
    let mission = run(&world, "", &tasks, &[]).expect(0).mission();
    world
        .regatta(&["gate", mission.id()])
        .expect(1)
        .says("an input with a credential in plain text");
}
