//! Agents that settings describe, and the built-in one.

use regatta_testkit::{ScriptedModel, Turn, World};
use serde_json::{Value, json};

use crate::common::*;

#[test]
fn a_described_agent_races_under_its_name_and_alone_gets_its_key() {
    let mut world = laptop();
    world.set("FIXER_PASS", "right");
    let command = r#"grep -q answer "$REGATTA_PROMPT_FILE" && printenv() { env | grep ^$1; } && echo $REGATTA_MODEL > model && printenv FIXER_PASS > answer"#;
    world.write("regatta.toml", format!("[custom_agents.Fixer]\ncommand = '''{command}'''\nmodel = 'small'\nenv = 'FIXER_PASS'\n"));
    race(&world, &["fixer"], &[])
        .expect(2)
        .says("regatta.toml:4: a repository cannot set `custom_agents.Fixer.env`");
    world.regatta(&["trust"]).expect(0).says("FIXER_PASS");
    let check = format!(r#"{CHECK} && test -z "$FIXER_PASS""#);
    let mission = race(&world, &["fixer", "fixer:large"], &["--check", &check, "--pick", "manual"])
        .expect(3)
        .mission();
    assert_eq!(mission.states(), ["PASSED"; 2]);
    assert_eq!(
        [&mission.attempt(0)["id"], &mission.attempt(1)["label"]],
        ["fixer-1", "fixer:large"]
    );
    world.regatta(&["diff", "latest", "2"]).says("+large");
    race(&world, &["fixe"], &[]).expect(2).says("use one of Fixer, claude");
}

#[test]
fn a_repository_cannot_choose_an_agent_that_holds_real_keys() {
    let world = laptop();
    for (key, value) in [("agents", "['cmd:true', 'Aider:gpt']"), ("test_writer", "'aider'")] {
        world.write("regatta.toml", format!("{key} = {value}"));
        race(&world, &[FIX], &[]).expect(2).says(&format!("cannot set `{key}` to aider"));
    }
    world.regatta(&["trust"]).expect(0).says("test_writer");
}

fn on(replies: &[Value]) -> (World, ScriptedModel) {
    let say = |reply: &Value| Turn::Say(reply.as_str().map_or(reply.to_string(), str::to_owned));
    let (mut world, model) =
        (laptop(), ScriptedModel::start(Vec::new(), replies.iter().map(say).collect()));
    world.set("OLLAMA_HOST", model.url()).set("OLLAMA_API_KEY", ScriptedModel::KEY);
    world
        .set("OPENAI_BASE_URL", format!("{}/v1", model.url()))
        .set("OPENAI_API_KEY", ScriptedModel::KEY);
    (world, model)
}

#[test]
fn the_built_in_agent_reads_files_and_is_told_when_its_edits_do_not_fit() {
    let edit = |path: &str, old: &str| json!({"edits": [{"path": path, "old": old, "new": "right"}], "summary": "Mended."});
    let (world, model) = on(&[
        json!({"read": ["notes/long", "env.ignored", "/etc/passwd", "notes", "."]}),
        edit("../outside", ""),
        edit("answer", "absent"),
        json!(format!("Here:\n```json\n{}\n```", edit("answer", "wrong"))),
    ]);
    world.write("notes/long", "padding\n".repeat(2000) + "the last line");
    world.write(".worktreeinclude", "env.ignored\n");
    world.write("env.ignored", "private words");
    world.commit("Add notes");
    let flags = ["--token-budget", "50M", "--network", "none"];
    let mission = race(&world, &["ollama:qwen:0.5b", "openai:local"], &flags).expect(0).mission();
    assert_eq!(
        (mission.states(), mission.file(&world, "answer")),
        (vec!["PASSED"; 2], "right".into())
    );
    assert_eq!(
        mission.0["spending"]["measured"]["tokens"],
        (model.tokens("qwen:0.5b") + model.tokens("local")).to_string()
    );
    let asked = json!(model.requests()).to_string();
    for (words, is_sent) in [
        ("the last line", true),
        ("0 times", true),
        (r"answer\nnotes/\n", true),
        ("not a path inside", true),
        ("private words", false),
        ("root:", false),
    ] {
        assert_eq!(asked.contains(words), is_sent, "{words}");
    }
}

#[test]
fn the_built_in_agent_judges_by_default_with_a_schema() {
    let edit = json!({"edits": [{"path": "answer", "old": "wrong", "new": "right"}]});
    let (world, model) = on(&[edit]);
    let marks = Turn::Give(json!({"A": {"score": 80, "comment": "Sound."}}));
    let model = model.when("You are judging", vec![marks]);
    let mission = race(&world, &["ollama:m"], &["--check", "true"]).expect(0).mission();
    let schema = &model.requests()[1]["response_format"]["json_schema"]["schema"];
    assert_eq!((mission.assurance(), &schema["required"]), ("judged", &json!(["A", "differ"])));
}

#[test]
fn the_built_in_agent_says_what_keeps_it_from_working() {
    let (mut world, _model) = on(&[json!("I would rather not.")]);
    race(&world, &["ollama"], &[]).expect(2).says("as in ollama:MODEL");
    race(&world, &["ollama:m"], &[]).expect(1).says("gave no edits that fit in 8 turns");
    race(world.set("OPENAI_API_KEY", "another"), &["openai:m"], &[])
        .expect(1)
        .says("set OPENAI_API_KEY");
}
