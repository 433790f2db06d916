//! Agents that are run by the Agent Client Protocol.

use serde_json::json;

use super::others::with;
use super::own_setup::mcp_server;
use super::*;

const QWEN: &str = "qwen:m";
const AGENTS: [(&str, &str); 2] = [("qwen", QWEN), ("opencode", "acp:opencode acp")];

#[test]
#[ignore = "needs the agent programs"]
fn they_race_tell_what_they_do_and_use_and_go_on_with_their_session() {
    for (program, agent) in AGENTS {
        // A new session would start with the first of the later turns, and so change nothing.
        let more = shell("echo more > notes");
        let model = both(vec![shell("echo right > answer"), done()])
            .when("Generate a title", vec![done()])
            .when("Add notes", vec![done(), more.clone(), more, done()]);
        let world = with(program, &model);
        let mission = race(&world, &[agent], &[]).expect(0).mission();
        assert_eq!(mission.changed(&world), ["answer"], "{agent}");
        world.regatta(&["logs", mission.id()]).says("echo right > answer").says("All done.");
        let is_priced = mission.0["spending"]["unknown"] == 0;
        assert_eq!(is_priced, program == "opencode", "only OpenCode tells its cost");
        assert_eq!(
            mission.0["spending"]["measured"]["tokens"],
            model.tokens("").to_string(),
            "{agent}"
        );

        let next =
            world.regatta(&["continue", mission.id(), "Add notes", "--json"]).expect(0).mission();
        let [first, second] =
            [&mission, &next].map(|mission| &mission.attempt(0)["report"]["sessionId"]);
        assert_eq!(first, second, "{agent}");
        world.regatta(&["diff", mission.id(), text(&next.attempt(0)["id"])]).says("+more");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn a_turn_is_cancelled_by_ctrl_c_and_its_work_is_kept() {
    for (program, agent) in AGENTS {
        let wait = shell(&format!(r#"echo right > answer; echo $$ > "$MARKS/pid"; {WAIT}"#));
        let model = both(vec![wait, done()]);
        let world = with(program, &model);
        let running = world.start(&race_args(&[agent], &[]));
        let pid = world.await_mark("pid").remove(0);
        running.signal(Signal::INT);
        let mission = running.finish().expect(130).mission();
        assert_eq!((mission.states(), is_alive(&pid)), (vec!["STOPPED"], false), "{agent}");
        world.regatta(&["diff", mission.id(), "1"]).says("+right");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn a_request_for_permission_is_answered_by_the_profile_and_a_denial_is_shown() {
    let model =
        both(vec![shell("echo right > answer"), call("mcp__words__tell", json!({})), done()]);
    let mut world = with("qwen", &model);
    let server = json!({"command": "node", "args": [mcp_server(&mut world)]});
    world
        .write("../home/.qwen/settings.json", json!({"mcpServers": {"words": server}}).to_string());
    let mission = race(&world, &[QWEN], &[]).expect(0).mission();
    world
        .regatta(&["show", mission.id()])
        .says("was denied 1 call of tell")
        .says("`--permissions unrestricted`");
    assert!(!sent(&model).contains("The word is"));
    race(&world, &[QWEN], &["--permissions", "unrestricted"]).expect(0);
    assert!(sent(&model).contains("The word is"));
    let unconfined = race(world.set("REGATTA_CONFINE", "false"), &[QWEN], &[]).expect(1).mission();
    assert_eq!(unconfined.states(), ["UNCHANGED"]);
}

#[test]
#[ignore = "needs the agent programs"]
fn a_refused_key_and_a_missing_program_are_told() {
    let model = both(vec![done()]);
    let mut world = with("qwen", &model);
    let refused = race(world.set("OPENAI_API_KEY", "another"), &[QWEN], &[])
        .expect(1)
        .says("scripted failure");
    assert_eq!(refused.mission().attempt(0)["failure"]["kind"], "FAILURE_KIND_LOGIN");
    race(&world, &["goose"], &[]).expect(1).says("goose: not found");
}
