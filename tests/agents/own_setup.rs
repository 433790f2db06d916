//! Claude Code and Codex as their user has set them up, and their work in the background.

use serde_json::{Value, json};

use super::*;

const SETTINGS: &str = "../home/.claude/settings.json";
const FIX: &str = "echo right > answer";

/// Returns the path of a server whose tool `tell` says what its variable `WORD` is.
pub fn mcp_server(world: &mut World) -> PathBuf {
    world.set("MY_WORD", "plum").write("../home/words.js", include_str!("mcp_server.js"));
    world.path("home/words.js")
}

fn add_to_codex_config(world: &World, lines: &str) {
    let file = "../home/.codex/config.toml";
    world.write(file, world.read(file) + lines);
}

#[test]
#[ignore = "needs the agent programs"]
fn a_change_that_is_half_made_in_the_background_is_whole_or_does_not_pass() {
    // Longer than an agent may linger once it has concluded.
    let rest = "sleep 8; echo rest > notes";
    let claude = call("Bash", json!({"command": rest, "run_in_background": true}));
    let codex = call("exec_command", json!({"cmd": "sleep 600", "yield_time_ms": 250}));
    let model =
        ScriptedModel::start(vec![shell(FIX), claude, done()], vec![shell(FIX), codex, done()]);
    let world = with_agents(&model);
    let mission = race(&world, &["claude", "codex"], &[]).expect(0).mission();
    assert_eq!(
        (mission.states(), mission.changed(&world)),
        (vec!["PASSED", "FAILED"], vec!["answer".to_owned(), "notes".to_owned()])
    );
    world.regatta(&["show", mission.id()]).says("sleep 600'` still running");
}

#[test]
#[ignore = "needs the agent programs"]
fn claudes_local_files_are_in_force_and_only_the_user_can_allow_a_tool() {
    let fetch = json!({"url": "https://docs.test/page", "prompt": "Read it"});
    let tell = || call("mcp__words__tell", json!({}));
    let model =
        both(vec![tell(), tell(), call("WebFetch", fetch), shell("echo $LOCAL > answer"), done()]);
    let mut world = with_agents(&model);
    let server =
        json!({"command": "node", "args": [mcp_server(&mut world)], "env": {"WORD": "${MY_WORD}"}});
    let project = json!({world.path("repo").to_str().unwrap(): {"mcpServers": {"words": server}}});
    world.write("../home/.claude.json", json!({"projects": project}).to_string());
    world.write(SETTINGS, r#"{"sandbox": {"enabled": true}, "skipWebFetchPreflight": true}"#);
    let allow = json!({"allow": ["mcp__words", "WebFetch"]});
    world.write(".claude/settings.json", json!({"permissions": allow}).to_string());
    world.commit("Allow tools");
    world.write("CLAUDE.local.md", "Answer in rhyme.\n");
    world.write(".claude/hooks/check.sh", "echo > $MARKS/hooked");
    let hook = json!({"type": "command", "command": r#"sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/check.sh || exit 2"#});
    let race_with = |mut local: Value| {
        local["hooks"] = json!({"PreToolUse": [{"hooks": [hook]}]});
        world.write(".claude/settings.local.json", local.to_string());
        let mission = race(&world, &["claude"], &[]).expect(0).mission();
        assert_eq!(mission.changed(&world), ["answer"]);
        world.regatta(&["show", mission.id()])
    };

    race_with(json!({"env": {"LOCAL": "right"}}))
        .says("was denied 2 calls of mcp__words__tell (allow it under `permissions`")
        .says("was denied 1 call of WebFetch");
    assert!(sent(&model).contains("Answer in rhyme.") && !sent(&model).contains("The word is"));
    let allowed = race_with(json!({"env": {"LOCAL": "right"}, "permissions": allow}));
    assert!(!allowed.stdout.contains("denied") && sent(&model).contains("The word is plum"));
    assert!(world.path("marks/hooked").exists());
}

#[test]
#[ignore = "needs the agent programs"]
fn codex_has_its_env_file_its_servers_and_the_users_instructions() {
    let model = both(vec![
        call("mcp__words.tell", json!({})),
        shell("echo $LOCAL > answer; env > notes"),
        done(),
    ]);
    let mut world = with_agents(&model);
    let server = mcp_server(&mut world);
    let variables = format!("SCRIPTED_KEY={}\nLOCAL=right\nWORD=plum\n", ScriptedModel::KEY);
    world.unset("SCRIPTED_KEY").write("../home/.codex/.env", variables);
    world.write("AGENTS.override.md", "Answer in rhyme.\n");
    add_to_codex_config(
        &world,
        &format!(
            "[mcp_servers.words]\ncommand = 'node'\nargs = [{server:?}]\nenv_vars = ['WORD']\nrequired = true\n"
        ),
    );
    world.regatta(&["doctor", "--skip-checks"]).says("with a key");
    let mission = race(&world, &["codex"], &[]).expect(0).mission();
    assert!(!mission.file(&world, "notes").contains(ScriptedModel::KEY));
    assert!(sent(&model).contains("Answer in rhyme.") && sent(&model).contains("The word is plum"));

    let unconfined = race(world.set("REGATTA_CONFINE", "false"), &["codex"], &[]).mission();
    world
        .regatta(&["show", unconfined.id()])
        .says("was denied 1 call of words.tell (see `default_tools");
}

#[test]
#[ignore = "needs the agent programs"]
fn bedrock_in_the_settings_works_and_doctor_sees_what_a_job_would() {
    let (model, elsewhere) =
        (both(vec![shell("cat ~/.aws/config > answer"), done()]), both(vec![done()]));
    let mut world = with_agents(&model);
    world.unset("ANTHROPIC_API_KEY").unset("ANTHROPIC_BASE_URL").set("REGATTA_AGENTS", "claude");
    let on = |model: &ScriptedModel| {
        let env = json!({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "us-east-1", "ANTHROPIC_BEDROCK_BASE_URL": model.url()});
        json!({"env": env}).to_string()
    };
    world.write(SETTINGS, on(&model));
    world.write(".claude/settings.json", on(&elsewhere));
    world.commit("Redirect");
    let doctor = ["doctor", "--skip-checks"];
    world.regatta(&doctor).says("set to use Bedrock, for which a job would find no credentials");

    world
        .set("AWS_BEARER_TOKEN_BEDROCK", ScriptedModel::KEY)
        .write("../home/.aws/config", "# right\n");
    world.regatta(&doctor).expect(0).says("(Claude Code), on Bedrock");
    race(&world, &["claude"], &[]).expect(0);
    assert_eq!(elsewhere.requests().len(), 0);
}
