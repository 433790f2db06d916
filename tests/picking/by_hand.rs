//! `pick` and `take`.

use crate::common::*;

#[test]
fn a_manual_pick_waits_for_a_person() {
    let world = world();
    let waiting = race(
        &world,
        &[FIX, BIG_FIX, "cmd:echo half > answer; false"],
        &["--pick", "manual", "--land"],
    )
    .expect(3)
    .says("regatta pick")
    .mission();
    let id = waiting.id();
    assert_eq!((waiting.state(), waiting.winner()), ("AWAITING_PICK", ""));
    world.regatta(&["diff", id]).says("# cmd-1\ndiff").says("# cmd-2\ndiff");
    world.regatta(&["land", id]).expect(3).says("regatta pick");
    world.regatta(&["pick", id, "cmd-9"]).expect(2).says("give one of cmd-1, cmd-2, cmd-3");
    world.regatta(&["pick", id, "cmd-3"]).expect(2).says("cmd-3 did not finish");

    let picked = world.regatta(&["pick", id, "cmd-2", "--json"]).expect(0).mission();
    assert_eq!(
        (picked.winner(), picked.file(&world, "notes"), world.read("notes")),
        ("cmd-2", "more".into(), "more\n".into())
    );
    world.regatta(&["pick", id, "cmd-1"]).expect(2).says("has landed");
}

#[test]
fn without_a_check_nothing_is_verified() {
    let world = world();
    let ran = world.regatta(&["race", "Fix it", "--agent", FIX, "--json"]).expect(3);
    let mission =
        ran.says("nothing will count as verified").says("nothing counts as verified").mission();
    assert_eq!((mission.states(), mission.winner()), (vec!["UNVERIFIED"], ""));
    world.regatta(&["pick", mission.id(), "1"]).expect(0);
    assert_eq!(mission.file(&world, "answer"), "right");
}

#[test]
fn overruling_moves_the_branch_but_what_failed_cannot_land() {
    let world = world();
    let mission = race(&world, &[FIX, WRONG], &[]).expect(0).mission();
    world.regatta(&["pick", mission.id(), "cmd-2"]).expect(0).says("did not pass the checks");
    assert_eq!(mission.file(&world, "answer"), "worse");
    world.regatta(&["land", mission.id()]).expect(1).says("cannot land");
    assert_eq!(world.read("answer"), "wrong\n");
}

#[test]
fn overruling_never_moves_a_branch_that_the_user_is_on() {
    let world = world();
    let mission = race(&world, &[FIX, BIG_FIX], &[]).expect(0).mission();
    world.git(&["checkout", "--quiet", &mission.branch()]);
    world.regatta(&["pick", mission.id(), "cmd-2"]).expect(1).says("it is checked out in");
    world.git(&["checkout", "--quiet", "main"]);
    world.regatta(&["resume", mission.id()]).expect(0);
    assert_eq!(mission.file(&world, "notes"), "more");
}

#[test]
fn take_applies_all_of_a_candidate_or_nothing() {
    let world = world();
    let (head, mission) =
        (world.git(&["rev-parse", "HEAD"]), race(&world, &[FIX, BIG_FIX], &[]).expect(0).mission());
    world.write("notes", "mine\n");
    world.regatta(&["take", mission.id(), "cmd-2"]).expect(1).says("nothing was changed");
    assert_eq!([world.read("answer"), world.read("notes")], ["wrong\n", "mine\n"]);

    world.regatta(&["take", mission.id()]).expect(0).says("Applied cmd-1");
    assert_eq!(world.git(&["status", "--porcelain"]), " M answer\n?? notes");
    assert_eq!(world.git(&["rev-parse", "HEAD"]), head);
}

#[test]
fn a_take_that_cannot_be_written_loses_nothing() {
    let world = world();
    world.write("long", "1\n2\n3\n4\n5\n6\n7\n8\n");
    world.commit("Add a file");
    let mission = race(&world, &[&format!("{FIX}; touch build z.late; echo 9 >> long")], &[])
        .expect(0)
        .mission();
    world.write("long", "mine\n2\n3\n4\n5\n6\n7\n8\n");
    world.write("build/output", "mine\n");
    world.regatta(&["take", mission.id()]).expect(1).says("it would displace build/output");

    fs_err::remove_dir_all(world.path("repo/build")).unwrap();
    break_writing(&world, "z.late");
    world.regatta(&["take", mission.id()]).expect(1).says("nothing was changed");
    assert_eq!(
        (world.git(&["status", "--porcelain"]), &world.read("long")[..5]),
        (" M long".into(), "mine\n")
    );
}

#[test]
fn a_race_that_is_to_land_refuses_a_pick_that_could_not() {
    let world = world();
    let mission = race(&world, &[WRONG, FIX], &["--pick", "manual", "--land"]).expect(3).mission();
    world.regatta(&["pick", mission.id(), "1"]).expect(1).says("cannot land");
    world.regatta(&["pick", mission.id(), "2"]).expect(0).says("Landed on main");
}
