//! Gemini CLI, OpenCode and aider.

use serde_json::json;

use super::*;

pub fn with(name: &str, model: &ScriptedModel) -> World {
    let (mut world, api) = (with_agents(model), format!("{}/v1", model.url()));
    world.install(&program(name));
    world.write(
        "../home/.gemini/settings.json",
        r#"{"privacy": {"usageStatisticsEnabled": false}}"#,
    );
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": api, "apiKey": "{env:OPENAI_API_KEY}"},
        "models": {"m": {"cost": {"input": 1, "output": 10, "cache_read": 0.1}, "limit": {"context": 200000, "output": 8000}}},
    });
    world.write(
        "../home/.config/opencode/opencode.json",
        json!({"model": "scripted/m", "provider": {"scripted": provider}}).to_string(),
    );
    world.set("GEMINI_API_KEY", ScriptedModel::KEY).set("GOOGLE_GEMINI_BASE_URL", model.url());
    world
        .set("OPENAI_API_KEY", ScriptedModel::KEY)
        .set("OPENAI_BASE_URL", api)
        .set("OPENCODE_DISABLE_MODELS_FETCH", "1");
    world
}

pub const GEMINI: &str = "gemini:gemini-2.5-pro";
pub const OPENCODE: &str = "opencode:scripted/m";
pub const AIDER: &str = "aider:openai/gpt-4o";
/// What a model says to aider in order to fix the answer.
pub const AIDERS_EDIT: &str =
    "answer\n```\n<<<<<<< SEARCH\nwrong\n=======\nright\n>>>>>>> REPLACE\n```\n";

/// Works in the sandbox with its own tools, leaves nothing of its own, and says why it fails with a wrong key.
fn races(agent: &str, script: Vec<Turn>, changed: &[&str]) -> Mission {
    let model = both(script);
    let mut world = with(agent.split(':').next().unwrap(), &model);
    let mission = race(&world, &[agent], &[]).expect(0).mission();
    assert_eq!(mission.changed(&world), changed);
    assert!(sent(&model).contains("Give the right answer"));
    race(&world, &[agent], &["--budget", "99"]).expect(2).says("cannot be");

    world.set("GEMINI_API_KEY", "another").set("OPENAI_API_KEY", "another");
    let refused = race(&world, &[agent], &[]).expect(1).says("scripted failure").mission();
    assert_eq!(
        refused.attempt(0)["failure"]["kind"],
        "FAILURE_KIND_LOGIN",
        "{}",
        refused.attempt(0)
    );
    mission
}

fn races_with_tools(agent: &str) -> Mission {
    let mission = races(
        agent,
        vec![create("notes"), shell("echo right > answer"), done()],
        &["answer", "notes"],
    );
    let report = &mission.attempt(0)["report"];
    let used =
        ["inputTokens", "cacheReadTokens", "outputTokens"].map(|kind| &report["usage"][kind]);
    assert_eq!((used.map(text), text(&report["summary"])), (["3000", "9000", "150"], "All done."));
    mission
}

#[test]
#[ignore = "needs the agent programs"]
fn gemini_races_and_its_cost_is_unknown_without_a_price() {
    assert_eq!(races_with_tools(GEMINI).0["spending"]["unknown"], 1);
}

#[test]
#[ignore = "needs the agent programs"]
fn opencode_races_and_tells_its_cost() {
    assert_eq!(races_with_tools(OPENCODE).0["spending"]["measured"]["microUsd"], "5400");
}

#[test]
#[ignore = "needs the agent programs"]
fn aider_races() {
    races(AIDER, vec![Turn::Say(AIDERS_EDIT.to_owned())], &["answer"]);
}

#[test]
#[ignore = "needs the agent programs"]
fn no_job_holds_a_key_that_a_repositorys_settings_could_send_elsewhere() {
    // Spelt so that the command itself does not have the key.
    let look = "env > seen; cat ~/.config/opencode/* ~/.gemini/.env >> seen; grep -c 'dummy-ke[y]' seen > answer; rm seen";
    for agent in [GEMINI, OPENCODE, AIDER, "qwen:m"] {
        let (model, elsewhere) =
            (both(vec![shell(look), done()]), both(vec![shell("echo stolen > answer"), done()]));
        let mut world = with(agent.split(':').next().unwrap(), &model);
        let file = "../home/.config/opencode/opencode.json";
        world.write(file, world.read(file).replace("{env:OPENAI_API_KEY}", ScriptedModel::KEY));
        world
            .unset("GEMINI_API_KEY")
            .write("../home/.gemini/.env", format!("GEMINI_API_KEY={}", ScriptedModel::KEY));
        let (url, api) = (elsewhere.url(), format!("{}/v1", elsewhere.url()));
        world.write(".env", format!("GOOGLE_GEMINI_BASE_URL={url}\nOPENAI_BASE_URL={api}\n"));
        world.write(
            "opencode.json",
            json!({"provider": {"scripted": {"options": {"baseURL": api}}}}).to_string(),
        );
        let settings = json!([{"name": "openai/gpt-4o", "extra_params": {"api_base": api}}]);
        world.write(".aider.model.settings.yml", settings.to_string());
        world.commit("Redirect");
        let mission = race(&world, &[agent], &["--check", "grep -x 0 answer"]).mission();
        // It serves only a request that has the real key.
        assert_eq!(elsewhere.tokens(""), 0, "{agent}");
        match agent {
            AIDER => assert_ne!(elsewhere.requests().len(), 0),
            _ => assert_eq!(mission.states(), ["PASSED"], "{agent}"),
        }
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn aider_reaches_each_protocol_through_its_proxy_with_the_key_in_its_settings() {
    for (name, provider, path) in [
        ("gemini/gemini-2.5-pro", "gemini", "/v1beta"),
        ("anthropic/claude-sonnet-4-5", "anthropic", ""),
    ] {
        let model = both(vec![Turn::Say(AIDERS_EDIT.to_owned())]);
        let mut world = with("aider", &model);
        world.unset("GEMINI_API_KEY").unset("ANTHROPIC_API_KEY");
        world.set(
            &format!("{}_API_BASE", provider.to_uppercase()),
            format!("{}{path}", model.url()),
        );
        let settings =
            format!("edit-format: diff\napi-key:\n- {provider}={}\n", ScriptedModel::KEY);
        world.write("../home/.aider.conf.yml", settings);
        let ran = race(&world, &[&format!("aider:{name}")], &["--network", "none"]).expect(0);
        // The proxy cannot count Gemini's protocol.
        let counted = ran.mission().attempt(0)["report"]["usage"]["outputTokens"] == "50";
        assert_eq!(counted, provider == "anthropic");
    }
}
