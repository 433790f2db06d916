//! `--land` and `land`.

use regatta_testkit::World;

use crate::common::*;

fn won(world: &World, agent: &str) -> Mission {
    race(world, &[agent], &[]).expect(0).mission()
}

#[test]
fn the_tested_tree_lands_as_the_user_and_the_checkout_follows() {
    let world = world();
    world.write("other", "committed\n");
    let base = world.commit("Add another file");
    world.write("other", "uncommitted\n");
    let mission = race(&world, &[FIX], &["--land"]).expect(0).says("Landed on main").mission();

    let tested = text(&mission.attempt(0)["scorecard"]["tree"]);
    assert_eq!(
        world.git(&["log", "-1", "--format=%T %P %an %cn %s"]),
        format!("{tested} {base} Test User Test User Give the right answer")
    );
    assert_eq!([world.read("answer"), world.read("other")], ["right\n", "uncommitted\n"]);
    assert_eq!(world.git(&["status", "--porcelain"]), " M other");

    world.regatta(&["land", mission.id()]).expect(0);
    assert_eq!(world.git(&["rev-parse", "HEAD"]), text(&mission.0["landing"]["commit"]));
}

#[test]
fn a_target_that_moves_is_merged_and_checked_again_each_time() {
    let world = world();
    let check =
        format!(r#"{CHECK} && if [ -e first ]; then echo * >> "$MARKS/checked"; {WAIT}; fi"#);
    let mission = race(&world, &[FIX], &["--check", &check]).expect(0).mission();
    world.write("first", "1\n");
    world.commit("Move");
    let landing = world.start(&["land", mission.id()]);
    world.await_mark("checked");
    world.write("second", "2\n");
    let tip = world.commit("Move again");
    world.mark("go");

    landing.finish().expect(0).says("merged and checked again");
    assert_eq!(world.await_mark("checked"), ["answer first", "answer first second"]);
    assert_eq!((world.git(&["rev-parse", "HEAD^"]), world.read("answer")), (tip, "right\n".into()));
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_merge_that_conflicts_or_fails_is_held() {
    for (file, reason) in [
        ("answer", "conflicts with the target in answer"),
        ("poison", "the winner fails `! test -e poison`"),
    ] {
        let world = world();
        let mission = race(&world, &[FIX], &["--check", "! test -e poison"]).expect(0).mission();
        world.write(file, "theirs\n");
        let tip = world.commit("Move");
        assert_eq!(
            world
                .regatta(&["land", mission.id(), "--json"])
                .expect(1)
                .says(reason)
                .mission()
                .state(),
            "HELD"
        );
        assert_eq!(
            (world.git(&["rev-parse", "HEAD"]), world.git(&["status", "--porcelain"])),
            (tip, String::new())
        );
    }
}

#[test]
fn uncommitted_work_of_any_kind_is_never_overwritten() {
    let world = world();
    let mission = won(
        &world,
        "cmd:echo right > answer; mkdir dir; touch dir/new new; touch a.ignored; rm .gitignore",
    );
    let head = world.git(&["rev-parse", "HEAD"]);
    for (file, staged) in
        [("answer", false), ("answer", true), ("new", false), ("a.ignored", false), ("dir", false)]
    {
        world.write(file, "mine\n");
        if staged {
            world.git(&["add", file]);
        }
        world
            .regatta(&["land", mission.id()])
            .expect(1)
            .says("would overwrite uncommitted work")
            .says(&format!(": {file}\n"));
        assert_eq!(
            (world.read(file), world.git(&["rev-parse", "HEAD"])),
            ("mine\n".into(), head.clone())
        );
        world.git(&["reset", "--quiet", "--hard"]);
        world.git(&["clean", "--quiet", "-fdx"]);
    }
    world.regatta(&["land", mission.id()]).expect(0);
    assert_eq!(world.read("answer"), "right\n");
}

#[test]
fn the_target_may_be_checked_out_elsewhere_or_nowhere() {
    let world = world();
    let mission = won(&world, FIX);
    world.git(&["checkout", "--quiet", "-b", "side"]);
    world.git(&["worktree", "add", "--quiet", "../elsewhere", "main"]);
    world.regatta(&["land", mission.id()]).expect(0);
    assert_eq!([world.read("../elsewhere/answer"), world.read("answer")], ["right\n", "wrong\n"]);

    world.git(&["branch", "nowhere"]);
    race(&world, &[FIX], &["--base", "nowhere", "--land"]).expect(0);
    assert_eq!(
        [world.git(&["show", "nowhere:answer"]), world.git(&["show", "side:answer"])],
        ["right", "wrong"]
    );
}

#[test]
fn a_target_in_the_middle_of_a_merge_or_rebase_is_left_alone() {
    let world = world();
    world.git(&["checkout", "--quiet", "-b", "side"]);
    world.write("clash", "side\n");
    world.commit("Side");
    world.git(&["checkout", "--quiet", "main"]);
    world.write("clash", "main\n");
    let tip = world.commit("Main");
    let mission = won(&world, FIX);
    for operation in ["merge", "rebase"] {
        assert!(!world.command("git", &[operation, "side"]).output().unwrap().status.success());
        world
            .regatta(&["land", mission.id()])
            .expect(1)
            .says(&format!("in the middle of a {operation}"));
        assert_eq!(world.git(&["rev-parse", "main"]), tip);
        world.git(&[operation, "--abort"]);
    }
}

#[test]
fn a_rewritten_target_does_not_get_its_old_commits_back() {
    let world = world();
    world.write("regretted", "x\n");
    world.commit("A mistake");
    let mission = won(&world, FIX);
    world.git(&["reset", "--quiet", "--hard", "HEAD^"]);
    world.regatta(&["land", mission.id()]).expect(0);
    assert_eq!(world.git(&["ls-files"]), ".gitignore\nanswer");
}

#[test]
fn a_winner_that_was_merged_by_hand_is_not_landed_twice() {
    let world = world();
    let mission = won(&world, FIX);
    world.git(&["merge", "--quiet", &mission.branch()]);
    world.regatta(&["land", mission.id()]).expect(0).says("Already on main");
    assert_eq!(world.git(&["rev-list", "--count", "HEAD"]), "2");
}

#[test]
fn a_landing_that_is_killed_is_finished_once() {
    for stage in ["prepared", "committed"] {
        let world = world();
        let killer = format!(
            "#!/bin/sh\n[ $1 = {stage} ] && grep -q heads/main && rm \"$0\" && kill -9 $(cat \"$MARKS/pid\")\nexit 0\n"
        );
        world.write(".git/hooks/reference-transaction", killer);
        let args = [
            &["-c", r#"echo $$ > "$MARKS/pid"; exec "$@""#, "sh", env!("CARGO_BIN_EXE_regatta")][..],
            &race_args(&[FIX], &["--land"]),
        ];
        assert_eq!(world.command("sh", &args.concat()).output().unwrap().status.code(), None);

        world.regatta(&["resume", &latest(&world)]).expect(0).says("Landed on main");
        assert_eq!(
            [world.git(&["rev-list", "--count", "HEAD"]), world.git(&["status", "--porcelain"])],
            ["2", ""]
        );
    }
}

#[test]
fn missions_that_land_at_once_all_arrive() {
    let world = world();
    let agent = "cmd:touch $REGATTA_MISSION_ID";
    for running in start_races(&world, 8, &[agent], &["--check", "true", "--land"]) {
        running.finish().expect(0);
    }
    assert_eq!(
        (world.git(&["ls-files"]).lines().count(), world.git(&["status", "--porcelain"])),
        (10, String::new())
    );
}

#[test]
fn the_users_signing_is_respected() {
    let world = world();
    let mission = won(&world, FIX);
    world.git(&["config", "commit.gpgsign", "true"]);
    world.git(&["config", "gpg.program", "no-such-signer"]);
    world.regatta(&["land", mission.id()]).expect(1).says("no-such-signer");
    assert_eq!(world.read("answer"), "wrong\n");
}

#[test]
fn a_file_in_an_ignored_repository_is_not_overwritten() {
    let world = world();
    let mission = won(&world, &format!("{FIX}; mkdir vendor; echo theirs > vendor/x"));
    world.git(&["init", "--quiet", "vendor"]);
    world.write("vendor/x", "mine\n");
    world.write(".git/info/exclude", "vendor/\n");
    world.regatta(&["land", mission.id()]).expect(1).says("vendor/x");
    assert_eq!(world.read("vendor/x"), "mine\n");
}

#[test]
fn a_landing_that_fails_half_way_is_undone_and_can_be_tried_again() {
    let world = world();
    let mission = won(&world, &format!("{FIX}; touch b z.late"));
    break_writing(&world, "z.late");
    world.regatta(&["land", mission.id()]).expect(1).says("main was left as it is");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    world.write(".git/info/attributes", "");
    world.regatta(&["land", mission.id()]).expect(0);
    world.git(&["branch", "other"]);
    world
        .regatta(&["land", mission.id(), "--target", "other"])
        .expect(2)
        .says("already landed on main");
}

#[test]
fn a_target_that_vanishes_during_the_race_still_leaves_the_winner() {
    let world = world();
    let running = world.start(&race_args(&[&format!("{FIX}; {WAIT}")], &["--land"]));
    latest(&world);
    world.git(&["branch", "--move", "renamed"]);
    world.mark("go");
    let mission = running.finish().expect(1).says("there is no branch `main`").mission();
    world.regatta(&["land", mission.id(), "--target", "renamed"]).expect(0);
}
