//! `answer`, `continue`, `steer` and `finish`, with agents that have no session to resume.

use regatta_testkit::{Running, World};

use crate::common::*;

/// Keeps its prompt and says that it is at work, which it stays until `go` or a note.
const LISTENER: &str = r#"cmd:cat > prompt; echo step >> work; echo >> "$MARKS/$REGATTA_ATTEMPT_ID"
    until [ -e "$MARKS/go" ] || grep -q Hurry prompt; do sleep 0.05; done; echo right > answer"#;

fn two_at_work(world: &World) -> (Running, String) {
    let running = world.start(&race_args(&[LISTENER], &["-n", "2"]));
    ["cmd-1", "cmd-2"].iter().for_each(|attempt| drop(world.await_mark(attempt)));
    (running, latest(world))
}

#[test]
fn a_question_frees_its_slot_and_the_answer_comes_with_a_summary() {
    let mut world = world();
    world.set("REGATTA_CAPACITY", "1");
    let asker =
        format!("cmd:cat > prompt; echo step >> work; exec < prompt; {ASK}; echo right > answer");
    let ran = race(&world, &[&asker, WRONG], &[]).expect(3);
    let mission = ran.says("asks: Which <colour>?").says("regatta answer").mission();
    assert_eq!(
        (mission.state(), mission.states()),
        ("AWAITING_ANSWER", vec!["ASKING", "REJECTED"])
    );
    world
        .regatta(&["answer", mission.id(), "Blue", "--to", "2"])
        .expect(2)
        .says("not waiting for an answer");
    world.regatta(&["answer", mission.id(), " "]).expect(2).says("empty");

    world.regatta(&["answer", mission.id(), "Blue"]).expect(0).says("Answer to cmd-1: Blue");
    assert_eq!(mission.file(&world, "work"), "step\nstep");
    assert!(mission.file(&world, "prompt").contains("You asked: Which <colour>?"));
}

#[test]
fn a_task_of_a_graph_can_ask_while_the_others_go_on() {
    let world = world();
    let tasks = [
        task("asks", &format!("{ASK}; touch blue"), ""),
        writer("free", ""),
        writer("after", "needs = 'asks'"),
    ];
    let mission = run(&world, "", &tasks, &[]).expect(3).says("Which <colour>?").mission();
    assert_eq!(mission.phases(), ["AWAITING_ANSWER", "DONE", "WAITING"]);
    world.regatta(&["answer", mission.id(), "Blue"]).expect(0);
    assert_eq!(mission.changed(&world), ["after", "blue", "free"]);
}

#[test]
fn feedback_starts_a_round_for_all_or_some_and_every_round_is_kept() {
    let world = world();
    let agent = "cmd:grep -x 'Say.*' | tail -n 1 >> heard; grep -q right heard && echo right > answer; echo round";
    let first =
        race(&world, &[&format!("{agent} >> work; echo done")], &["-n", "2"]).expect(1).mission();
    let again =
        |more: &[&str]| world.regatta(&[&["continue", first.id(), "--json"], more].concat());
    assert_eq!(again(&["Say more"]).expect(1).mission().task()["round"], 2);
    again(&["Say right", "--budget", "5"]).expect(2).says("no such budget");

    let third = again(&["Say right", "--attempt", "2"]).expect(0).mission();
    assert_eq!(
        (third.states(), third.winner()),
        (vec!["REJECTED", "PASSED", "REJECTED", "REJECTED", "REJECTED"], "cmd-2")
    );
    assert_eq!(third.attempt(4)["id"], "cmd-2-round-2");
    assert_eq!(third.file(&world, "heard"), "Say more\nSay right");
    assert_eq!(third.file(&world, "work"), "round\nround\nround");
    let logs = world.regatta(&["logs", first.id(), "2", "--json"]).json();
    assert_eq!(
        logs["logs"].as_array().unwrap().iter().filter(|log| log["name"] == "agent").count(),
        3,
        "{logs}"
    );
    world.regatta(&["verify", first.id()]).expect(0);

    world.regatta(&["land", first.id()]).expect(0);
    again(&["Say more"]).expect(2).says("has landed");
}

#[test]
fn a_round_keeps_the_pick_mode_and_moves_the_branch() {
    let world = world();
    let mission =
        race(&world, &["cmd:echo right >> answer"], &["--pick", "manual"]).expect(3).mission();
    world.regatta(&["pick", mission.id(), "1"]).expect(0);
    world.regatta(&["continue", mission.id(), "More"]).expect(3).says("round 2");
    world.regatta(&["pick", mission.id(), "1"]).expect(0);
    assert_eq!(mission.file(&world, "answer"), "wrong\nright\nright");
}

#[test]
fn a_note_reaches_every_racer_on_top_of_its_work() {
    let world = world();
    let (running, id) = two_at_work(&world);
    world.regatta(&["steer", &id, "Hurry"]).expect(0);
    let mission = running.finish().expect(0).mission();
    assert_eq!(
        (mission.states(), mission.file(&world, "work")),
        (vec!["PASSED"; 2], "step\nstep".into())
    );
    assert_eq!(
        mission.task()["directions"][0]["attemptIds"],
        serde_json::json!(["cmd-1", "cmd-2"])
    );
    world.regatta(&["steer", &id, "Late"]).expect(2).says("regatta continue");
}

#[test]
fn a_note_that_is_withdrawn_reaches_nobody() {
    let world = world();
    let (running, id) = two_at_work(&world);
    world.regatta(&["steer", &id, "Hurry", "--when-idle"]).expect(0).says("--withdraw");
    world.regatta(&["steer", &id, "Another"]).expect(2).says("has not been delivered");
    world.regatta(&["steer", &id, "--withdraw"]).expect(0).says("has reached nobody");
    world.mark("go");
    assert_eq!(running.finish().expect(0).mission().file(&world, "work"), "step");
}

#[test]
fn finish_scores_what_there_is_and_a_straggler_can_go_on_later() {
    let world = world();
    let check = format!(r#"{CHECK} && echo > "$MARKS/checked""#);
    let running = world.start(&race_args(&[FIX, LISTENER], &["--check", &check]));
    ["checked", "cmd-2"].iter().for_each(|mark| drop(world.await_mark(mark)));
    let id = latest(&world);
    assert_eq!(world.regatta(&["finish", &id, "--json"]).expect(0).mission().winner(), "cmd-1");
    running.finish().expect(0);
    world.regatta(&["diff", &id, "2"]).says("+step");
    world.regatta(&["pick", &id, "2"]).expect(2).says("did not finish");

    let later = world.regatta(&["continue", &id, "Hurry", "--attempt", "2", "--json"]).expect(0);
    assert_eq!(later.mission().states(), ["PASSED"; 2]);
}
