//! When a mission is complete, and proving it.

use crate::common::*;

#[test]
fn the_gate_answers_with_its_status_and_the_blockers() {
    let world = world();
    let running = start_run(
        &world,
        "artifacts = ['a', 'docs/*.md']",
        &[task("a", &format!("{WAIT}; echo > a"), "")],
        &[],
    );
    await_phase(&world, "a", &["RUNNING"]);
    world
        .regatta(&["gate", &latest(&world)])
        .expect(1)
        .says("`a` is running")
        .says("jobs have not ended");
    world.mark("go");
    let id = running.finish().expect(1).mission().id().to_owned();
    let gate = world.regatta(&["gate", &id, "--json"]).expect(1).json();
    assert_eq!(
        gate["blockers"],
        serde_json::json!([{"kind": "artifact", "message": "the artifact docs/*.md is missing", "taskId": ""}])
    );

    let (won, lost) = (race(&world, &[FIX], &[]).mission(), race(&world, &[WRONG], &[]).mission());
    world.regatta(&["gate", won.id()]).expect(0).says("is complete");
    world.regatta(&["gate", lost.id()]).expect(1).says("has no winner");
    world.regatta(&["gate", "nothing"]).expect(2);
}

#[test]
fn nothing_lands_until_the_reviewer_has_accepted_that_very_tree() {
    let world = world();
    let reviewer = r#"cat > "$MARKS/prompt"; echo $(ls) >> "$MARKS/seen"; cp "$MARKS/verdict" "$REGATTA_RESULT" || true"#;
    let top = format!("objective = 'Have an a'\nreviewer = 'cmd:{reviewer}'");
    let id = run(&world, &top, &[writer("a", "")], &["--land"])
        .expect(1)
        .says("it gave no structured result")
        .mission()
        .id()
        .to_owned();
    assert!(
        ["Have an a", "git diff", "- `a`: Do a"]
            .iter()
            .all(|part| world.await_mark("prompt").concat().contains(part))
    );
    world.write("../marks/verdict", r#"{"status": "blocked", "blockers": ["Too short."]}"#);
    world.regatta(&["retry", &id]).expect(1);
    world.regatta(&["retry", &id, "a"]).expect(2);
    assert_eq!(show(&world, &id).state(), "HELD");
    world
        .regatta(&["gate", &id])
        .expect(1)
        .says("the reviewer has not accepted")
        .says("Too short.");
    assert!(subjects(&world, "main").is_empty());

    world.write("../marks/verdict", r#"{"status": "done"}"#);
    world.sh("touch mine; git add .; git commit -qm Mine");
    world.regatta(&["retry", &id]).expect(0).says("The reviewer has accepted it.");
    assert_eq!(
        (subjects(&world, "main").len(), world.await_mark("seen").pop().unwrap()),
        (2, "a answer mine".to_owned())
    );
    assert_eq!(
        world.regatta(&["gate", &id, "--json"]).expect(0).json()["commit"],
        world.git(&["rev-parse", "main"])
    );
}

#[test]
fn a_proof_has_the_parallelism_that_was_reached_and_is_checked_offline() {
    let mut world = world();
    let meet = |id: &str, other: &str| {
        task(id, &format!(r#"touch "$MARKS/{id}"; {}; sleep 0.1; echo > {id}"#, until(other)), "")
    };
    let id =
        run(&world, "", &[meet("a", "b"), meet("b", "a"), writer("c", "needs = ['a', 'b']")], &[])
            .expect(0)
            .mission()
            .id()
            .to_owned();
    let exported = world.regatta(&["proof", &id]).expect(0);
    let (document, key) = (exported.json(), text(&exported.json()["publicKey"]).to_owned());
    assert_eq!(
        document["proof"]["gate"]["commit"],
        world.git(&["rev-parse", &format!("regatta/{id}")])
    );
    assert_eq!(
        world.regatta(&["proof", &id, "--out", "../proof.json", "--json"]).json()["publicKey"],
        key
    );

    world.set("REGATTA_HOME", "/dev/null/none").set("REGATTA_SERVER", "nowhere");
    world
        .regatta(&["verify", "../proof.json", "--key", &key])
        .expect(0)
        .says("3 agent runs: 2 at once at the peak");
    world
        .regatta(&["verify", "../proof.json", "--key", &"0".repeat(64)])
        .expect(1)
        .says("another key");
    world.write("../forged.json", exported.stdout.replace(r#""peak": 2"#, r#""peak": 3"#));
    world.regatta(&["verify", "../forged.json"]).expect(1).says("changed after it was signed");
    world.regatta(&["verify", "answer"]).expect(2).says("is not a proof");
}

#[test]
fn work_that_is_done_again_after_a_landing_waits_for_the_reviewer_too() {
    let world = world();
    world.write("../marks/verdict", r#"{"status": "done"}"#);
    let top = r#"objective = 'Have an a'
        reviewer = 'cmd:cp "$MARKS/verdict" "$REGATTA_RESULT"'"#;
    let id = run(&world, top, &[writer("a", "")], &["--land"]).expect(0).mission().id().to_owned();
    world.write("../marks/verdict", r#"{"status": "blocked"}"#);
    world.regatta(&["revert", &id, "a"]).expect(1);
    world.regatta(&["retry", &id, "a"]).expect(1);
    assert_eq!(subjects(&world, "main"), ["Do a", "Revert \"Do a\""]);
    world.write("../marks/verdict", r#"{"status": "done"}"#);
    world.regatta(&["retry", &id]).expect(0);
    assert_eq!(subjects(&world, "main").len(), 3);
}
