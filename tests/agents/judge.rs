//! Claude Code and Codex as the judge. The model's marks are scripted, so these show that the path
//! works, and nothing of how well a model judges.

use regatta_testkit::{ScriptedModel, Turn, World};
use serde_json::{Value, json};

use super::{both, done, shell, with_agents};
use crate::common::*;
use crate::picking::assurance::{project, race_on};

const READING: &str = "You are judging the candidates";
const TEST: &str = "one test that tells them apart";

fn by_default(model: &ScriptedModel) -> World {
    let mut world = with_agents(model);
    world.unset("REGATTA_JUDGE");
    world
}

fn marks(scores: &[u32]) -> Turn {
    let mark = |(letter, score): (char, &u32)| {
        (letter.to_string(), json!({"score": score, "comment": "Sound.", "tests_called_for": null}))
    };
    Turn::Give(('A'..).zip(scores).map(mark).chain([("differ".to_owned(), json!(false))]).collect())
}

/// Whose each request of the judge's was, by the way that it carries the schema.
fn readers(model: &ScriptedModel, text: &str) -> Vec<&'static str> {
    let reader = |request: &Value| match request["text"]["format"]["strict"] == true {
        true => "codex",
        false if request["tools"].to_string().contains("StructuredOutput") => "claude",
        false => "one without a schema",
    };
    let mut readers: Vec<_> = model
        .requests()
        .iter()
        .filter(|request| request.to_string().contains(text))
        .map(reader)
        .collect();
    readers.dedup();
    readers
}

#[test]
#[ignore = "needs the agent programs"]
fn the_other_maker_judges_a_lone_survivor_by_running_it() {
    let (fix, spoil) =
        (vec![shell("echo right > answer"), done()], vec![shell("echo no > answer"), done()]);
    for (claude, codex, judge) in [(fix.clone(), spoil.clone(), "codex"), (spoil, fix, "claude")] {
        let tries = shell(r#"git apply "$TMPDIR/A.diff" && cp answer "$MARKS/tried""#);
        let model =
            ScriptedModel::start(claude, codex).when(READING, vec![tries, marks(&[80]), done()]);
        let world = by_default(&model);
        let ran = race(&world, &[], &["--check", "! grep -q no answer", "--land"]).expect(0);
        let mission =
            ran.says("claude or codex judges").says("The judge's readings used").mission();
        assert_eq!((mission.assurance(), readers(&model, READING)), ("judged", vec![judge]));
        world.regatta(&["show", mission.id()]).says("80: Sound.");
        world.regatta(&["logs", mission.id()]).says("judge-vote-1").says("git apply");
        assert_eq!(world.await_mark("tried"), ["right"]);
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn either_writes_the_test_and_the_question_of_a_dispute() {
    let reading = |gives: &str| {
        let edit = format!(
            r#"sed -i 's/echo "$1"/echo {gives}/' lib.sh; echo 'test "$(name)" = {gives}' >> test.sh"#
        );
        vec![shell(&edit), done()]
    };
    for judge in ["claude", "codex"] {
        let asks =
            Turn::Give(json!({"question": "Upper or lower case?", "A": "one", "B": "the other"}));
        let model = ScriptedModel::start(reading("UP"), reading("low"))
            .when(READING, vec![marks(&[90, 90]), done()])
            .when(TEST, vec![shell(r#"echo 'test $(name) = UP' >> test.sh"#), asks, done()]);
        let world = project(by_default(&model));
        race_on(&world, "Change the case of names", &[], &["--land", "--judge", judge])
            .expect(3)
            .says("Upper or lower case?");
        assert_eq!([readers(&model, READING), readers(&model, TEST)], [[judge]; 2]);
        world.regatta(&["answer", "the other"]).expect(0).says("Landed on main");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn a_judge_is_paid_from_the_budget_or_left_out_and_then_nothing_unverified_lands() {
    let model =
        both(vec![shell("echo right > answer"), done()]).when(READING, vec![marks(&[80]), done()]);
    let within = |world: &World, budget| {
        race(world, &["claude:claude-opus-5-6"], &["--check", "true", "--land", "--budget", budget])
    };
    let held = within(&by_default(&model), "0.38").expect(3).says("the budget has no room for one");
    assert_eq!((held.mission().assurance(), readers(&model, READING).len()), ("unverified", 0));

    let before = model.tokens("claude");
    let judged =
        within(&by_default(&model), "10").expect(0).says("each attempt has $8.89").mission();
    assert_eq!(judged.assurance(), "judged");
    assert_eq!(
        text(&judged.0["spending"]["measured"]["tokens"]),
        (model.tokens("claude") - before).to_string()
    );
}

#[test]
#[ignore = "needs the agent programs"]
fn a_graphs_tasks_and_a_fan_outs_items_are_judged_too() {
    let model =
        both(vec![shell("echo right > answer"), done()]).when(READING, vec![marks(&[5]), done()]);
    let world = by_default(&model);
    let task = "[[tasks]]\nid = 'a'\nprompt = 'Mend it'\nagents = 'codex'".to_owned();
    run(&world, "", &[task], &[]).expect(1).says("was judged not to do the task");
    let recipe = ["Mend it", "--recipe", "migrate", "--agent", "codex", "--check", "true"];
    let rows = fanout(&world, "id,path\nanswer,answer\n", &recipe).expect(1).mission();
    assert!(rows.reason(0).contains("was judged not to do the task"), "{rows:?}");
}
