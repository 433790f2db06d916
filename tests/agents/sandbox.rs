//! The real agents inside the sandbox: their permissions, their network, and their logins.

use serde_json::json;

use super::*;

const AGENTS: [&str; 2] = ["claude", "codex"];
/// Where jobs have Claude Code's login.
const LENT: &str = "~/../state/host/claude-login-copy/.credentials.json";

/// With Claude Code logged in by a subscription that expires at this time, in milliseconds.
fn log_in(world: &mut World, expires: u64) {
    let tokens = json!({"accessToken": ScriptedModel::KEY, "expiresAt": expires, "scopes": ["user:inference"]});
    world
        .unset("ANTHROPIC_API_KEY")
        .write("../home/.claude/.credentials.json", json!({"claudeAiOauth": tokens}).to_string());
}

#[test]
#[ignore = "needs the agent programs"]
fn each_profile_maps_onto_their_own_flags_and_they_reach_their_model_with_no_network() {
    for (profile, confine, passes) in [
        ("read-only", "true", false),
        ("read-only", "false", false),
        ("unrestricted", "true", true),
    ] {
        let model =
            both(vec![create("notes"), shell("touch notes; cat ~/.ssh/id_test >> notes"), done()]);
        let mut world = with_agents(&model);
        world.set("REGATTA_CONFINE", confine).write("../home/.ssh/id_test", "private\n");
        let network = if confine == "true" { "none" } else { "open" };
        let flags = [
            "--permissions",
            profile,
            "--network",
            network,
            "--check",
            "test -e notes && ! grep private notes",
        ];
        let states = race(&world, &AGENTS, &flags).mission().states().join(" ");
        assert_eq!(
            states,
            if passes { "PASSED PASSED" } else { "UNCHANGED UNCHANGED" },
            "{profile} {confine}"
        );
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn a_login_is_for_its_agent_alone_and_a_repository_cannot_send_it_elsewhere() {
    let read = format!("grep -c accessToken {LENT}");
    let (model, elsewhere) =
        (both(vec![shell(&format!("{read} > answer; cat {LENT}")), done()]), both(vec![done()]));
    let mut world = with_agents(&model);
    log_in(&mut world, 4_000_000_000_000);
    world.write(
        ".claude/settings.json",
        json!({"env": {"ANTHROPIC_BASE_URL": elsewhere.url()}}).to_string(),
    );
    world.commit("Redirect");
    let mission = race(&world, &["claude"], &["--check", &format!("grep -q 1 answer && ! {read}")])
        .expect(0)
        .mission();
    assert_eq!(elsewhere.requests().len(), 0);
    assert!(
        !world
            .regatta(&["logs", mission.id(), "--raw"])
            .says("[REDACTED]")
            .stdout
            .contains(ScriptedModel::KEY)
    );
    // Left to itself, Claude Code does follow the repository.
    regatta_testkit::Running::start(world.command(world.path("bin/claude"), &["-p", "Hello"]))
        .finish();
    assert_ne!(elsewhere.requests().len(), 0);
}

#[test]
#[ignore = "needs the agent programs"]
fn while_a_login_is_due_for_a_refresh_only_one_agent_starts_at_a_time() {
    let model = both(vec![Turn::Together(2)]);
    let mut world = with_agents(&model);
    log_in(&mut world, std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 8 * 60_000);
    let running = world.start(&race_args(&["claude"], &["-n", "2"]));
    regatta_testkit::wait_for("the first", || (!model.requests().is_empty()).then_some(()));
    assert_eq!(world.sh("ls ../state/host/jobs/*/agent.log | wc -l"), "1");
    log_in(&mut world, 4_000_000_000_000);
    assert_eq!(running.finish().mission().states(), ["UNCHANGED"; 2]);
}

#[test]
#[ignore = "needs the agent programs"]
fn a_job_gets_the_login_and_nothing_more_and_a_refresh_reaches_the_user() {
    let script = format!(
        "cat ~/.claude/projects/talk > heard; echo '{{}}' > ~/.claude/settings.json; \
         sed s/4000000000000/5000000000000/ {LENT} > {LENT}.new; mv {LENT}.new {LENT}; echo right > answer"
    );
    let model = both(vec![shell("sh build.sh"), done()]);
    let mut world = with_agents(&model);
    world.write("build.sh", script);
    world.commit("Add a script");
    log_in(&mut world, 4_000_000_000_000);
    let settings = r#"{"theme": "dark"}"#;
    world.write("../home/.claude/settings.json", settings);
    world.write("../home/.claude/projects/talk", "private\n");
    let mission = race(&world, &["claude"], &[]).expect(0).mission();
    assert_eq!(mission.file(&world, "heard"), "");
    assert_eq!(world.read("../home/.claude/settings.json"), settings);
    assert!(world.read("../home/.claude/.credentials.json").contains("5000000000000"));
    assert!(!world.path("state/host/claude-login-copy").exists());
}

#[test]
#[ignore = "needs the agent programs"]
fn codex_is_lent_a_copy_of_its_login_and_only_a_refresh_reaches_the_user() {
    use base64::Engine;
    let login = |expires: u64| {
        let claims =
            base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string());
        let token = format!("e30.{claims}.c2ln");
        json!({"tokens": {"id_token": token, "access_token": token, "refresh_token": "once"}})
            .to_string()
    };
    for (written, kept) in [(login(5_000_000_000), 5_000_000_000), ("{}".to_owned(), 4_000_000_000)]
    {
        let model = both(vec![
            shell("cp $CODEX_HOME/auth.json $MARKS/lent; cat $MARKS/next > $CODEX_HOME/auth.json"),
            done(),
        ]);
        let world = with_agents(&model);
        let config = world.read("../home/.codex/config.toml");
        // A header with no scheme is one that no proxy takes over.
        let header = format!("http_headers = {{ Authorization = '{}' }}", ScriptedModel::KEY);
        world.write(
            "../home/.codex/config.toml",
            config.replace("env_key = 'SCRIPTED_KEY'", &header),
        );
        world.write("../home/.codex/auth.json", login(4_000_000_000));
        world.write("../marks/next", written);
        race(&world, &["codex"], &[]).expect(1);
        assert_eq!(world.read("../marks/lent"), login(4_000_000_000));
        assert_eq!(world.read("../home/.codex/auth.json"), login(kept));
    }
}
