//! Landing on a target that has moved, where the two sides touch the same lines.

use regatta_testkit::World;

use crate::common::*;

const APPENDS: &str = "cmd:echo right > answer; echo ours >> NEWS";

/// Wins a race with `agent`, and then has main add a line to `NEWS` too.
fn race_and_move(world: &World, agent: &str, more: &[&str]) -> Mission {
    world.write("NEWS", "old\n");
    world.commit("Add news");
    let mission = race(world, &[agent], more).expect(0).mission();
    world.write("NEWS", "old\ntheirs\n");
    world.commit("Move");
    mission
}

#[test]
fn attributes_and_merge_drivers_apply_as_in_the_users_git() {
    for (attributes, line, expected) in [
        (".gitattributes", "NEWS merge=union", "old\ntheirs\nours\n"),
        (".git/info/attributes", "NEWS merge=union", "old\ntheirs\nours\n"),
        ("../home/.config/git/attributes", "NEWS merge=union", "old\ntheirs\nours\n"),
        (".gitattributes", "NEWS merge=sorted", "NEWS 100%\nold\nours\ntheirs\n"),
    ] {
        let world = world();
        world.write(attributes, line);
        world.write("join", "#!/bin/sh\n{ echo \"$3 $4\"; sort -u \"$1\" \"$2\"; } > \"$1.new\" && mv \"$1.new\" \"$1\"\n");
        world.git(&["config", "merge.sorted.driver", "./join %A %B %P 100%%"]);
        race_and_move(&world, APPENDS, &[]);
        world.regatta(&["land"]).expect(0).says("merged and checked again");
        assert_eq!(world.read("NEWS"), expected);
    }
}

#[test]
fn a_driver_that_fails_and_a_file_that_must_not_be_merged_are_conflicts() {
    for line in ["NEWS merge=refuses", "NEWS -merge"] {
        let world = world();
        world.write(".gitattributes", line);
        world.git(&["config", "merge.refuses.driver", "false"]);
        world.write("NEWS", "1\n2\n3\n4\n5\n");
        world.commit("Add news");
        race(&world, &["cmd:echo right > answer; echo 6 >> NEWS"], &[]).expect(0);
        world.write("NEWS", "0\n1\n2\n3\n4\n5\n");
        world.commit("Move");
        world.regatta(&["land"]).expect(1).says("conflicts with the target in NEWS");
    }
}

#[test]
fn the_merge_queue_merges_by_attributes_too() {
    let world = world();
    world.write(".gitattributes", "NEWS merge=union");
    world.write("NEWS", "old\n");
    world.commit("Add news");
    let tasks = ["a", "b"].map(|id| {
        task(
            id,
            &format!("touch \"$MARKS/{id}\"; {}; {}; echo {id} >> NEWS", until("a"), until("b")),
            "",
        )
    });
    run(&world, "", &tasks, &["--land"]).expect(0);
    assert_eq!(world.sh("sort NEWS"), "a\nb\nold");
}

#[test]
fn a_resolution_that_the_user_has_recorded_is_used() {
    let world = laptop();
    let mission = race_and_move(&world, APPENDS, &[]);
    world.git(&["config", "rerere.enabled", "true"]);
    world.sh(&format!(
        "git merge {} || true; echo both > NEWS; git rerere; git reset -q --hard",
        mission.branch()
    ));
    world.regatta(&["land"]).expect(0);
    assert_eq!(world.read("NEWS"), "both\n");
}

#[test]
fn repair_hands_a_conflict_to_the_winners_agent_and_lands_only_what_passes() {
    let world = world();
    let agent = r#"cmd:if grep -q 'conflict markers'; then echo run >> "$MARKS/runs"; sh "$MARKS/repair"
        else echo right > answer; echo ours >> NEWS; git commit -qam 'Announce the answer'; fi"#;
    race_and_move(&world, agent, &["--check", &format!("{CHECK} && ! grep -q broken NEWS")]);
    world.regatta(&["land"]).expect(1).says("--repair");
    for (repair, complaint) in
        [("true", "left conflict markers in NEWS"), ("echo broken > NEWS", "the winner fails")]
    {
        world.write("../marks/repair", repair);
        world.regatta(&["land", "--repair"]).expect(1).says(complaint);
        assert_eq!(world.read("NEWS"), "old\ntheirs\n");
    }
    world.write("../marks/repair", "sed -i '/^[<=>|]/d' NEWS");
    world.regatta(&["land", "--repair"]).expect(0).says("merged and checked again");
    assert_eq!([world.read("NEWS"), world.read("answer")], ["old\ntheirs\nours\n", "right\n"]);
    assert_eq!(subjects(&world, "main"), ["Add news", "Move", "Announce the answer"]);
    assert_eq!(world.await_mark("runs").len(), 3);
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn a_repair_is_not_paid_for_again_when_the_target_moves_on() {
    let world = world();
    let agent = format!(
        r#"cmd:if grep -q 'conflict markers'; then echo run >> "$MARKS/runs"; {WAIT}; sed -i '/^[<=>|]/d' NEWS
        else echo right > answer; echo ours >> NEWS; fi"#
    );
    race_and_move(&world, &agent, &[]);
    let landing = world.start(&["land", "--repair"]);
    world.await_mark("runs");
    world.write("other", "more\n");
    world.commit("Move again");
    world.mark("go");
    landing.finish().expect(0);
    assert_eq!(
        (world.read("NEWS"), world.await_mark("runs").len()),
        ("old\ntheirs\nours\n".to_owned(), 1)
    );
}
