//! What may leave a mission, and where it then goes.

use regatta_testkit::{World, wait_for};

use crate::common::*;
use crate::delivery::pulls::with_forge;
use crate::servers::api::up;

/// Prints as `cargo test` does. The test `tN` passes if there is a file `mend-N`, unless there are
/// both `break-N` and `trap`.
const SUITE: &str = r#"passed=0; failed=0; echo 'running 3 tests'
for n in 1 2 3; do
    if [ -e mend-$n ] && ! { [ -e break-$n ] && [ -e trap ]; }; then echo "test t$n ... ok"; passed=$((passed + 1))
    else echo "test t$n ... FAILED"; failed=$((failed + 1)); fi
done
echo "test result: FAILED. $passed passed; $failed failed; 0 ignored; 0 measured; 0 filtered out"; exit $((failed > 0))"#;

fn with_red_suite() -> World {
    let world = world();
    world.write("suite", SUITE);
    world.commit("Add a red suite");
    world
}

/// Runs a command in another folder, and gives all that it printed and then its status.
fn in_folder(world: &World, folder: &str, command: &str) -> String {
    world
        .sh(&format!("cd {folder}; '{}' {command} 2>&1; echo status $?", world.program().display()))
}

#[test]
fn only_the_targets_head_excuses_a_failure() {
    let world = with_red_suite();
    let mission =
        race(&world, &["cmd:touch mend-1 break-2"], &["--check", "sh suite"]).expect(0).mission();
    world.sh("touch mend-2 trap; git add .; git commit -qm 'Mend the second'");
    world.regatta(&["land", mission.id()]).expect(1).says("the winner fails `sh suite`");
    world.regatta(&["logs", mission.id()]).says("the target: check");
    world.sh("git rm -q trap; git commit -qm 'Remove the trap'");
    world.regatta(&["land", mission.id()]).expect(0);
    assert!(world.path("repo/mend-1").exists());
}

#[test]
fn tasks_that_each_mend_a_part_of_a_red_suite_all_merge() {
    let world = with_red_suite();
    let tasks = [
        writer("plain", "writes = '**'"),
        task("first", "touch mend-1", "writes = '**'\nchecks = ['sh suite']"),
        task("second", "touch mend-2", "writes = '**'\nchecks = ['test -e answer', 'sh suite']"),
    ];
    assert_eq!(run(&world, "", &tasks, &[]).expect(0).mission().phases(), ["DONE"; 3]);
}

#[test]
fn a_detached_graph_goes_on_and_only_its_landing_waits() {
    let mut world = laptop();
    let server = up(&world);
    world.set("REGATTA_SERVER", &server.url);
    let tasks = [writer("a", ""), writer("b", "needs = 'a'")];
    let mission = run(&world, "", &tasks, &["--land", "--detach"]).expect(0).mission();
    let waiting = wait_for("the landing", || {
        Some(show(&world, mission.id())).filter(|now| now.state() == "AWAITING_LANDING")
    });
    assert_eq!((waiting.phases(), world.path("repo/a").exists()), (vec!["DONE"; 2], false));
    world.regatta(&["resume", mission.id()]).expect(0);
    assert_eq!(subjects(&world, "main"), ["Do a", "Do b"]);
}

#[test]
fn what_an_abandoned_graph_has_landed_can_be_backed_out() {
    let world = world();
    let mission = run(&world, "", &[writer("a", ""), task("b", "false", "")], &["--land"])
        .expect(1)
        .mission();
    world.regatta(&["abandon", mission.id()]).expect(0);
    let after = world.regatta(&["revert", mission.id(), "a", "--json"]).expect(0).mission();
    assert_eq!(
        (after.state(), after.phase("a"), world.path("repo/a").exists()),
        ("ABANDONED", "REVERTED", false)
    );
    world.regatta(&["retry", mission.id()]).expect(2).says("abandoned");
}

#[test]
fn a_pull_request_is_refused_wherever_a_landing_is() {
    let (world, forge) = with_forge(laptop());
    let reviewer = r#"objective = 'Add a'
reviewer = '''cmd:echo '{"status": "blocked", "blockers": ["No."]}' > "$REGATTA_RESULT" '''"#;
    let rejected = run(&world, reviewer, &[writer("a", "")], &[]).expect(1).mission();
    let unready = race(
        &world,
        &[FIX, "cmd:echo right > answer; touch spoilt"],
        &["--setup", "test ! -e spoilt"],
    )
    .expect(0)
    .mission();
    world.regatta(&["pick", unready.id(), "2"]).expect(0);
    for (mission, status) in [(rejected, 2), (unready, 1)] {
        world.regatta(&["land", mission.id()]).expect(status).says("cannot land");
        world.regatta(&["land", mission.id(), "--pr"]).expect(status).says("cannot land");
    }
    assert_eq!(forge.entries().len(), 0);
}

#[test]
fn it_lands_in_the_copy_or_the_renamed_repository_that_the_user_is_in() {
    let world = world();
    let raced = race(&world, &[FIX], &[]).expect(0).mission();
    let graph =
        run(&world, "", &[writer("a", ""), writer("b", "needs = 'a'")], &[]).expect(0).mission();
    let late = race(&world, &["cmd:touch late"], &["--check", "true"]).expect(0).mission();
    world.sh("cp -a . ../copy; cd ../copy; touch own; git add .; git commit -qm Own");
    for mission in [&raced, &graph] {
        let output = in_folder(&world, "../copy", &format!("land {}", mission.id()));
        assert!(output.ends_with("status 0"), "{output}");
    }
    assert_eq!(
        world.sh("cd ../copy; git log --format=%s"),
        "Do b\nDo a\nGive the right answer\nOwn\nStart"
    );
    assert_eq!(world.git(&["log", "--format=%s"]), "Start");
    world.regatta(&["land", raced.id()]).expect(2).says("this repository lacks that");

    world.sh("touch later; git add .; git commit -qm Later; old=$PWD; cd ..; mv $old renamed; mkdir $old");
    let output = in_folder(&world, "../renamed", &format!("land {}", late.id()));
    assert!(output.ends_with("status 0") && world.path("renamed/late").exists(), "{output}");
}

#[test]
fn a_base_that_was_amended_and_pruned_is_named_as_the_cause() {
    let world = laptop();
    let mission = race(&world, &[FIX], &[]).expect(0).mission();
    world.git(&["branch", "-D", &mission.branch()]);
    world.sh("git commit -q --amend -m Amended; git reflog expire --expire=now --all; git gc -q --prune=now");
    for command in [&["land", mission.id()][..], &["continue", mission.id(), "Again"]] {
        world.regatta(command).expect(1).says("its history was rewritten").says("git apply");
    }
    world.git(&["fsck", "--connectivity-only"]);
}

#[test]
fn other_commands_act_where_the_user_is_too() {
    let world = world();
    let raced = race(&world, &["cmd:echo right >> answer"], &[]).expect(0).mission();
    let flaky = task("b", r#"test -e "$MARKS/go" && touch b"#, "");
    let graph = run(&world, "", &[writer("a", ""), flaky], &["--land"]).expect(1).mission();
    let succeeds = |folder: &str, command: &str, mission: &Mission, more: &str| {
        let output = in_folder(&world, folder, &format!("{command} {} {more}", mission.id()));
        assert!(output.ends_with("status 0"), "{output}");
    };
    world.sh("cp -a . ../copy");
    world.mark("go");
    succeeds("../copy", "retry", &graph, "");
    succeeds("../copy", "take", &raced, "");
    assert_eq!(
        world.sh("cd ../copy; git log -1 --format=%s; git diff --name-only"),
        "Do b\nanswer"
    );
    assert_eq!(world.sh("git log -1 --format=%s; git diff --name-only"), "Do a");

    world.sh("old=$PWD; cd ..; mv $old renamed; mkdir $old");
    succeeds("../renamed", "continue", &raced, "Again");
    assert_eq!(show(&world, raced.id()).states(), ["PASSED"; 2]);
}

#[test]
fn each_revert_starts_from_the_target_as_it_is_then() {
    let world = world();
    let mission = run(&world, "", &[writer("a", ""), task("b", "false", "")], &["--land"])
        .expect(1)
        .mission();
    world.regatta(&["abandon", mission.id()]).expect(0);
    world.sh("echo edited > a; git commit -qam Edit");
    world.regatta(&["revert", mission.id(), "a"]).expect(1).says("revert again");
    world.git(&["reset", "--hard", "HEAD~"]);
    world.regatta(&["revert", mission.id(), "a"]).expect(0);
    assert!(!world.path("repo/a").exists());
}

#[test]
fn a_retry_lands_with_the_runs_that_it_builds_on() {
    let world = world();
    world.write("../items", "p\nq\n");
    world.mark("p");
    let each = r#"test -e "$MARKS/$REGATTA_ITEM_ID" && touch "$REGATTA_ITEM_ID""#;
    let flags = ["--inventory", "../items", "--recipe", "migrate", "--check", "true", "--execute"];
    world.regatta(&[&["fanout", "--each", each][..], &flags].concat()).expect(1);
    world.mark("q");
    world.regatta(&["retry"]).expect(0);
    world.regatta(&["land"]).expect(0).says("first, which this one builds on");
    assert_eq!(world.git(&["ls-files", "p", "q"]), "p\nq");
}
