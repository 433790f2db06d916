//! What a later round leaves of the earlier ones.

use crate::common::*;

/// Right at first, and after feedback it runs the rest of the feedback's line.
fn obeys(first: &str) -> String {
    format!(
        r#"cmd:told=$(sed -n 's/^Run: //p' | tail -1); if [ -n "$told" ]; then eval "$told"; else {first}; fi"#
    )
}

#[test]
fn a_round_that_breaks_the_code_leaves_the_earlier_winner_to_land() {
    let world = world();
    let first = race(&world, &[&obeys("echo right > answer")], &[]).expect(0).mission();
    let second =
        world.regatta(&["continue", "Run: echo broken > answer", "--json"]).expect(0).mission();
    assert_eq!((second.states(), second.winner()), (vec!["REJECTED", "PASSED"], "cmd-1-round-1"));
    assert_eq!(second.attempt(1)["commit"], first.attempt(0)["commit"]);
    world.regatta(&["diff"]).says("+right");
    world.regatta(&["logs", first.id(), "cmd-1-round-1"]).says("exit status 0");

    let third =
        world.regatta(&["continue", "Run: echo right now > answer", "--json"]).expect(0).mission();
    assert_eq!((third.states().len(), third.winner()), (3, "cmd-1"));
    world.regatta(&["pick", "cmd-1-round-1"]).expect(0);
    world.regatta(&["land"]).expect(0);
    assert_eq!(world.read("answer"), "right\n");
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn giving_up_on_the_feedback_leaves_it_too() {
    let world = world();
    race(&world, &[&obeys("echo right > answer")], &[]).expect(0);
    let gives_up = "Run: printf 'I could %s do it.' not";
    let second = world.regatta(&["continue", gives_up, "--json"]).expect(0).mission();
    assert_eq!((second.states(), second.winner()), (vec!["INELIGIBLE", "PASSED"], "cmd-1-round-1"));
}

#[test]
fn a_persons_pick_outlasts_feedback_and_can_be_changed_until_it_lands() {
    let world = world();
    let agents = [obeys("echo right > answer"), obeys("echo right > answer; echo more > notes")];
    race(&world, &[&agents[0], &agents[1]], &[]).expect(0);
    for pick in ["cmd-2", "cmd-1", "cmd-2"] {
        assert_eq!(world.regatta(&["pick", pick, "--json"]).expect(0).mission().winner(), pick);
    }
    let broken = world
        .regatta(&["continue", "Run: ! test -e notes || echo no > answer", "--json"])
        .expect(0);
    assert_eq!(
        broken.says("you picked earlier is still the winner").mission().winner(),
        "cmd-2-round-1"
    );
    let mended = world.regatta(&["continue", "Run: echo right again > answer", "--json"]).expect(0);
    assert_eq!(
        mended.says("goes on from cmd-2-round-1, which you picked").mission().winner(),
        "cmd-2"
    );
    let again = world.regatta(&["pick", "cmd-2-round-1"]).expect(0);
    assert!(!again.stdout.contains("which you picked"), "{}", again.stdout);
    world.regatta(&["land"]).expect(0);
    world.regatta(&["pick", "cmd-1"]).expect(2).says("has landed");
}

#[test]
fn under_a_manual_pick_it_stays_on_what_the_person_saw() {
    let world = world();
    race(&world, &[&obeys("echo right > answer")], &["--pick", "manual"]).expect(3);
    world.regatta(&["pick", "cmd-1"]).expect(0);
    let second = world.regatta(&["continue", "Run: touch more", "--json"]).expect(3).mission();
    assert_eq!(
        (second.winner(), second.changed(&world)),
        ("cmd-1-round-1", vec!["answer".to_owned()])
    );
    assert_eq!(
        world.regatta(&["pick", "cmd-1", "--json"]).expect(0).mission().changed(&world).len(),
        2
    );
}

#[test]
fn the_judge_holds_every_rounds_candidates_to_the_feedback() {
    let world = world();
    let judge = judge_by("echo 90");
    race(&world, &[&obeys("echo right > answer")], &["--judge", &judge]).expect(0);
    world.regatta(&["continue", "Run: touch more"]).expect(0);
    let prompt = world.await_mark("judge-vote-1").join("\n");
    assert!(
        prompt.contains("part of the task:\n\nRun: touch more") && prompt.contains("Candidate B"),
        "{prompt}"
    );
}
