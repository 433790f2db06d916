//! Merging winners, checking them together, landing them and backing them out.

use regatta_testkit::{World, wait_for};
use rustix::process::Signal;

use crate::common::*;

/// Fails on a tree that has both of these files.
const EITHER: &str = "checks = '! ls left right'";

/// A task that starts beside `first`, and finishes only once that has begun and the test has said `go`.
fn later(id: &str, script: &str) -> String {
    task(id, &format!("{WAIT}; {script}"), "")
}

fn run_in_order(
    world: &World,
    top: &str,
    first: String,
    second: String,
    flags: &[&str],
) -> regatta_testkit::Ran {
    let running = start_run(world, top, &[first, second], flags);
    wait_for("the first task", || {
        (show(world, &latest(world)).phases()[0] == "DONE").then_some(())
    });
    world.mark("go");
    running.finish()
}

#[test]
fn two_patches_that_fail_together_never_both_land() {
    let world = world();
    let ran = run_in_order(
        &world,
        EITHER,
        writer("left", ""),
        later("right", "echo > right"),
        &["--land"],
    );
    let mission = ran.expect(1).mission();
    assert!(mission.failure("right").starts_with(
        "its winner passes alone, but merged with those before it, `! ls left right` fails"
    ));
    assert_eq!(world.git(&["reflog", "--format=%s", "main"]), "Do left\nStart");
}

#[test]
fn a_red_batch_is_halved_and_only_the_culprit_is_ejected() {
    let world = world();
    // The first two hold the queue up until all the others wait in it.
    let top =
        format!(r#"checks = ['case $REGATTA_TASK_ID in _merge*) {WAIT};; esac; ! ls t0 t7']"#);
    let ids: Vec<String> = (0..12).map(|number| format!("t{number}")).collect();
    let tasks: Vec<String> = ids
        .iter()
        .map(|id| {
            task(
                id,
                &format!("{}; echo > {id}", if id == "t7" { until("last") } else { "true".into() }),
                "",
            )
        })
        .collect();
    let running = start_run(&world, &top, &tasks, &["--land"]);
    await_phase(&world, "t0", &["QUEUED", "MERGING", "DONE"]);
    world.mark("last");
    ids.iter().for_each(|id| await_phase(&world, id, &["QUEUED", "MERGING", "DONE"]));
    world.mark("go");
    let mission = running.finish().expect(1).mission();
    assert_eq!((mission.phase("t7"), subjects(&world, "main").len()), ("FAILED", 11));
    assert!(world.git(&["reflog", "main"]).lines().count() < 11 && !world.path("repo/t7").exists());
}

#[test]
fn a_conflict_is_held_with_its_files_and_retry_starts_from_the_other_side() {
    let world = world();
    let ran = run_in_order(
        &world,
        "",
        task("a", "echo a >> answer", ""),
        later("b", "echo b >> answer"),
        &[],
    );
    let held = ran.expect(1).says("conflicts with what was merged before it, in answer").mission();
    assert_eq!(
        world.regatta(&["retry", held.id(), "--json"]).expect(0).mission().file(&world, "answer"),
        "wrong\na\nb"
    );
}

/// Adds its line; or, faced with conflict markers, runs `resolve`.
fn repairer(resolve: &str) -> String {
    later("b", &format!("if ! grep -q '<<<' answer; then echo b >> answer; else {resolve}; fi"))
}

#[test]
fn a_conflict_is_repaired_if_that_is_allowed_and_the_resolution_is_remembered() {
    let world = laptop();
    let race = |top: &str, resolve: &str| {
        let _ = fs_err::remove_file(world.path("marks/go"));
        let earlier =
            world.regatta(&["list", "--json"]).json()["missions"].as_array().unwrap().len();
        let running =
            start_run(&world, top, &[task("a", "echo a >> answer", ""), repairer(resolve)], &[]);
        wait_for("the mission", || {
            world.regatta(&["list", "--json"]).json()["missions"].get(earlier).map(drop)
        });
        await_phase(&world, "a", &["DONE"]);
        world.mark("go");
        running.finish()
    };
    race("repair = true", "true").expect(1).says("left conflict markers in answer");
    let repaired = race("repair = true", "sed -i '/^[<=>]/d' answer").expect(0).mission();
    assert_eq!(
        (repaired.file(&world, "answer"), subjects(&world, &repaired.branch()).len()),
        ("wrong\na\nb".to_owned(), 2)
    );
    assert_eq!(subjects(&world, &repaired.branch()), ["Do a", "Do b"]);
    let again =
        race("", "false").expect(0).says("a remembered resolution settled its conflicts").mission();
    assert_eq!(again.file(&world, "answer"), "wrong\na\nb");
}

#[test]
fn the_users_own_recorded_resolutions_are_used() {
    let world = laptop();
    world.sh("git config rerere.enabled true
        for side in a b; do git checkout -qb $side main; echo $side >> answer; git commit -qam $side; done
        git merge a || echo mine > answer; git commit -qam merge; git checkout -q main");
    let ran = run_in_order(
        &world,
        "",
        task("a", "echo a >> answer", ""),
        later("b", "echo b >> answer"),
        &[],
    );
    assert_eq!(ran.expect(0).mission().file(&world, "answer"), "mine");
}

#[test]
fn winners_land_as_the_user_on_a_target_that_moves_and_a_dirty_file_holds_them() {
    let world = world();
    let running = start_run(
        &world,
        "",
        &[writer("a", ""), task("b", &format!("{WAIT}; echo b > answer"), "needs = 'a'")],
        &["--land"],
    );
    await_phase(&world, "b", &["RUNNING"]);
    world.write("mine", "mine\n");
    world.commit("Mine");
    world.write("answer", "unsaved\n");
    world.mark("go");
    let held = running.finish().expect(1).says("answer").mission();
    assert_eq!((world.read("answer"), held.phase("b")), ("unsaved\n".to_owned(), "MERGING"));

    world.git(&["checkout", "answer"]);
    let mission = world.regatta(&["land", held.id(), "--json"]).expect(0).mission();
    assert_eq!(subjects(&world, "main"), ["Do a", "Mine", "Do b"]);
    assert_eq!(
        world.git(&["log", "-1", "--format=%an %H"]),
        format!("Test User {}", text(&mission.node("b")["commit"]))
    );
    assert_eq!(world.git(&["rev-parse", &mission.branch()]), world.git(&["rev-parse", "main"]));
}

#[test]
fn a_target_that_is_red_by_itself_holds_the_queue_and_ejects_nobody() {
    let world = world();
    let running =
        start_run(&world, "checks = '! ls broken'", &[later("a", "echo > a")], &["--land"]);
    await_phase(&world, "a", &["RUNNING"]);
    world.sh("touch broken; git add .; git commit -qm Break");
    world.mark("go");
    let id = running
        .finish()
        .expect(1)
        .says("main fails the checks by itself")
        .mission()
        .id()
        .to_owned();
    world.git(&["revert", "--no-edit", "HEAD"]);
    world.regatta(&["resume", &id]).expect(0);
    assert_eq!(subjects(&world, "main")[2], "Do a");
}

#[test]
fn a_finished_branch_lands_later_whole_or_not_at_all() {
    let world = world();
    let id = run(&world, EITHER, &[writer("a", ""), writer("left", "needs = 'a'")], &[])
        .expect(0)
        .mission()
        .id()
        .to_owned();
    world.sh("touch right; git add .; git commit -qm Right");
    world.regatta(&["land", &id]).expect(1).says("the result cannot go on main as that is now");
    assert_eq!(subjects(&world, "main"), ["Right"]);
    world.sh("git mv right other; git commit -qm Other");
    for _ in 0..2 {
        world.regatta(&["land", &id]).expect(0).says("Landed on main");
        assert_eq!(subjects(&world, "main"), ["Right", "Other", "Do a", "Do left"]);
    }
}

#[test]
fn revert_backs_a_task_out_with_what_needs_it_unless_that_fails_the_checks() {
    let world = world();
    let tasks = [
        writer("a", ""),
        writer("b", "needs = 'a'"),
        task("c", "cp b c", "needs = 'b'"),
        writer("free", ""),
    ];
    let id = run(&world, "checks = 'test -e free || ! test -e mine'", &tasks, &["--land"])
        .expect(0)
        .mission()
        .id()
        .to_owned();
    world.sh("touch mine; git add .; git commit -qm Mine");
    let mission = world.regatta(&["revert", &id, "b", "--json"]).expect(0).mission();
    assert_eq!(mission.phases(), ["DONE", "REVERTED", "REVERTED", "DONE"]);
    assert_eq!(subjects(&world, "main")[5..], ["Revert \"Do c\"", "Revert \"Do b\""]);

    world.regatta(&["revert", &id, "b"]).expect(2).says("nothing to revert");
    world.regatta(&["revert", &id, "free"]).expect(1).says("nothing was reverted");
    assert_eq!(world.git(&["ls-files"]), ".gitignore\na\nanswer\nfree\nmine");
    world.regatta(&["retry", &id, "b"]).expect(0);
    assert_eq!(world.read("c"), "b\n");
}

#[test]
fn a_landing_that_was_killed_after_it_moved_the_target_is_not_made_again() {
    let world = laptop();
    let hook = format!(
        "#!/bin/sh\n[ $1 = committed ] && grep -q refs/heads/main || exit 0\necho > \"$MARKS/moved\"; {WAIT}\n"
    );
    world.write(".git/hooks/reference-transaction", hook);
    let running = start_run(
        &world,
        "",
        &[task("a", "echo a >> answer", ""), writer("b", "needs = 'a'")],
        &["--land"],
    );
    world.await_mark("moved");
    running.signal(Signal::KILL);
    world.mark("go");
    running.finish();
    let mission = world.regatta(&["resume", &latest(&world), "--json"]).expect(0).mission();
    assert_eq!(
        (subjects(&world, "main"), world.read("answer")),
        (vec!["Do a".to_owned(), "Do b".to_owned()], "wrong\na\n".to_owned())
    );
    assert_eq!(mission.node("a")["commit"], world.git(&["rev-parse", "main^"]));
}

#[test]
fn a_host_pushes_to_a_url_and_merges_again_if_that_has_moved() {
    let world = laptop();
    world.sh("git clone -q --bare . ../origin.git");
    let url = format!("file://{}", world.path("origin.git").display());
    let running = start_run(
        &world,
        "",
        &[writer("a", ""), task("b", &format!("{WAIT}; cp a b"), "needs = 'a'")],
        &["--land", "--repo", &url],
    );
    await_phase(&world, "b", &["RUNNING"]);
    world.sh("git pull -q ../origin.git main; git commit -q --allow-empty -m Mine; git push -q ../origin.git main");
    world.mark("go");
    let mission = running.finish().expect(0).mission();
    for branch in ["main", &mission.branch()] {
        world.git(&["fetch", "-q", "../origin.git", branch]);
        assert_eq!(subjects(&world, "FETCH_HEAD"), ["Do a", "Mine", "Do b"]);
    }
}

#[test]
fn idle_worktrees_follow_what_is_merged() {
    let world = laptop();
    run(
        &world,
        "",
        &["a", "b", "c"].map(|id| {
            task(id, &format!(r#"touch "$MARKS/{id}"; {}; echo > {id}"#, until("c")), "")
        }),
        &[],
    )
    .expect(0);
    let trees = world.sh("cd ../state/host/mirrors/*/worktrees; for tree in */tree; do ls $tree | tr -d '\\n'; echo; done | sort -u");
    assert_eq!(trees, "aanswerbc");
}

#[test]
fn a_tasks_own_check_stands_until_one_that_needs_it_is_merged() {
    let world = world();
    let heir = task("heir", &format!("{}; echo > right", until("heir")), "needs = 'left'");
    let tasks = [writer("left", "checks = '! ls right'"), later("rival", "echo 2 > right"), heir];
    let running = start_run(&world, "checks = 'true'", &tasks, &[]);
    await_phase(&world, "left", &["DONE"]);
    world.mark("go");
    await_phase(&world, "rival", &["FAILED", "DONE"]);
    world.mark("heir");
    assert_eq!(running.finish().expect(1).mission().phases(), ["DONE", "FAILED", "DONE"]);
}
