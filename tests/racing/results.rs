//! An agent's structured result.

use serde_json::{Value, json};

use crate::common::*;

/// A task whose agent runs `script` and then gives this result.
fn reporting(id: &str, script: &str, result: Value, more: &str) -> String {
    task(id, &format!("{script}\ncat > \"$REGATTA_RESULT\" <<'END'\n{result}\nEND\n"), more)
}

#[test]
fn an_agent_says_how_it_went_and_a_result_outside_the_schema_fails() {
    let world = world();
    let tasks = [
        reporting(
            "look",
            "",
            json!({"status": "done", "findings": ["The answer is \u{1b}[2Jwrong."]}),
            "writes = []",
        ),
        reporting(
            "undo",
            "echo > undo",
            json!({"status": "done", "rollback": "Drop the table."}),
            "",
        ),
        reporting(
            "stuck",
            "echo > stuck",
            json!({"status": "blocked", "blockers": ["No key.", "No door."]}),
            "",
        ),
        reporting("odd", "echo > odd", json!({"status": "fine"}), ""),
    ];
    let mission =
        run(&world, "", &tasks, &[]).expect(1).says("look: The answer is wrong.").mission();
    assert_eq!(
        (mission.phases(), mission.changed(&world)),
        (vec!["DONE", "DONE", "FAILED", "FAILED"], vec!["undo".to_owned()])
    );
    assert!(mission.failure("stuck").ends_with("it says that it is blocked: No key.; No door."));
    assert!(mission.failure("odd").contains("not valid: unknown variant `fine`"));
    assert!(world.git(&["log", "-1", &mission.branch()]).contains("To roll back: Drop the table."));
}

#[test]
fn follow_ups_join_the_graph_within_the_limit() {
    let world = world();
    let endless = r#"ls > "$REGATTA_TASK_ID"
        echo "{\"status\": \"done\", \"follow_ups\": [{\"id\": \"${REGATTA_TASK_ID}x\", \"prompt\": \"More\"}]}" > "$REGATTA_RESULT""#;
    let lost =
        json!({"status": "done", "follow_ups": [{"id": "f", "prompt": "p", "needs": ["nobody"]}]});
    let tasks = [reporting("b", "", lost, "writes = []"), task("a", endless, "needs = 'b'")];
    let ran = run(&world, "max_follow_ups = 2", &tasks, &[]).expect(0);
    let mission = ran
        .says("axx: its follow-ups were left out: the mission may have 2 in all")
        .says("b: its follow-ups were left out: `f` needs `nobody`")
        .mission();
    assert_eq!(mission.file(&world, "axx"), "a\nanswer\nax\naxx");
}

#[test]
fn operations_in_a_reply_are_applied_all_or_none() {
    let world = world();
    world.write("notes", "one\ntwo\n");
    world.commit("Add notes");
    let replying = |id: &str, operations: Value| {
        let result = json!({"status": "done", "operations": operations});
        task(
            id,
            &format!("cat <<'END'\nHere you are.\n```regatta-result\n{result}\n```\nEND\n"),
            "",
        )
    };
    let write = |path: &str| json!({"op": "write", "path": path, "content": "new\n"});
    let diff = "--- a/notes\n+++ b/notes\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n";
    let replace =
        |old: &str| json!({"op": "replace", "path": "answer", "old": old, "new": "right"});
    let tasks = [
        replying("good", json!([write("./a/b"), replace("wrong"), {"op": "diff", "diff": diff}])),
        replying("half", json!([write("half"), replace("absent")])),
        replying("out", json!([write("../out")])),
        replying("git", json!([write(".git/config")])),
    ];
    let mission = run(&world, "", &tasks, &[]).expect(1).mission();
    assert_eq!(mission.phases(), ["DONE", "FAILED", "FAILED", "FAILED"]);
    assert_eq!(
        ["a/b", "answer", "notes"].map(|path| mission.file(&world, path)),
        ["new", "right", "one\nthree"]
    );
    assert!(
        mission
            .failure("half")
            .contains("operation 2 does not apply, so none was: answer has the old text 0 times")
    );
    assert_eq!(mission.node("half")["attempts"][0]["commit"], "");
}
