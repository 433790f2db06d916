//! Conversations that go on: after a question, in another round, and from and to the user's own.

use regatta_testkit::Running;

use super::*;

const AGENTS: [&str; 2] = ["claude", "codex"];
const QUESTION: &str =
    "```regatta-result\n{\"status\": \"question\", \"question\": \"Which colour?\"}\n```";

/// The latest request, which has all that the agent knows of its conversation.
fn history(model: &ScriptedModel) -> String {
    model.requests().last().unwrap().to_string()
}

/// A command whose output is in no prompt and no summary, and so only in the session.
fn secret() -> Turn {
    shell("echo right >> answer; echo $((6000 + 543))-in-the-session")
}

#[track_caller]
fn assert_knows(model: &ScriptedModel, all: &[&str]) {
    let history = history(model);
    for words in all {
        assert!(history.contains(words), "no {words:?} in the conversation");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn an_answer_and_feedback_resume_the_session_with_its_ancestors() {
    for agent in AGENTS {
        let model = both(vec![secret(), Turn::Say(QUESTION.into())]);
        let world = with_agents(&model);
        let mission = race(&world, &[agent], &[]).expect(3).says("Which colour?").mission();
        // As on another host, nothing of the first run is here but what the ledger has.
        world.sh("rm -rf ../state/host/jobs/*");
        world.regatta(&["answer", mission.id(), "Ultramarine"]).expect(3);
        assert_knows(&model, &["6543-in-the-session", "Ultramarine"]);
        world.regatta(&["finish", mission.id()]).expect(1);
        world.regatta(&["continue", mission.id(), "Vermilion"]).expect(3);
        assert_knows(&model, &["6543-in-the-session", "Ultramarine", "Vermilion"]);

        assert_eq!(
            world.sh("ls ../home/.claude/projects ../home/.codex/sessions 2> /dev/null || true"),
            ""
        );
        let logs = world.regatta(&["show", mission.id(), "--json"]).stdout;
        assert!(!logs.contains("sealed"), "{logs}");
        world.regatta(&["verify"]).expect(0);
    }
}

#[test]
#[ignore = "needs the agent programs, PostgreSQL and Redis"]
fn a_session_moves_to_another_host() {
    let model = both(vec![secret(), Turn::Say(QUESTION.into())]);
    let mut world = with_agents(&model);
    let codex_home = world.path("home/.codex").display().to_string();
    let env = [
        ("ANTHROPIC_API_KEY", ScriptedModel::KEY),
        ("ANTHROPIC_BASE_URL", model.url()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CODEX_HOME", &codex_home),
        ("SCRIPTED_KEY", ScriptedModel::KEY),
    ];
    let mut cluster = regatta_testkit::Cluster::start(&mut world, &[]);
    cluster.add_host("a", &env);
    let mission = race(&world, &AGENTS, &["--budget", "100"]).expect(3).mission();
    world.regatta(&["hosts", "remove", "workers.a"]).expect(0);
    cluster.take("a").finish();
    cluster.add_host("b", &env);
    for attempt in ["claude-1", "codex-2"] {
        world.regatta(&["answer", mission.id(), "Ultramarine", "--to", attempt]).expect(3);
        assert_knows(&model, &["6543-in-the-session", "Ultramarine"]);
        assert_eq!(crate::servers::cluster::agent_host(&world, mission.id()), "b");
    }
    let total = &world.regatta(&["spend", "--json"]).json()["total"];
    assert_eq!(text(&total["measured"]["tokens"]), model.tokens("").to_string());
}

#[test]
#[ignore = "needs the agent programs"]
fn a_race_forks_the_users_conversation_and_hands_the_winners_back() {
    for (agent, other) in [("claude", "codex"), ("codex", "claude")] {
        let model = both(vec![shell("echo $((7000 + 1))-of-my-own"), done()]);
        let world = with_agents(&model);
        let talk = |args: &[&str]| {
            Running::start(world.command(world.path("bin").join(agent), args)).finish().expect(0)
        };
        race(&world, &[agent], &["--from-session"]).expect(2).says("no saved conversation");
        match agent {
            "claude" => talk(&["-p", "My cat is called Halyard", "--allowedTools", "Bash"]),
            _ => talk(&["exec", "--sandbox", "danger-full-access", "My cat is called Halyard"]),
        };
        let own = "grep -rl Halyard ../home/.claude/projects ../home/.codex/sessions 2> /dev/null | sort | while read -r file; do cat \"$file\"; done";
        let before = world.sh(own);

        let fork = |agent| {
            let mission =
                race(&world, &[agent], &["--from-session", "--check", "true"]).expect(1).mission();
            assert_knows(&model, &["Halyard", "Give the right answer"]);
            mission
        };
        fork(other);
        let mission = fork(agent);
        assert_knows(&model, &["7001-of-my-own"]);
        assert_eq!(world.sh(own), before);

        let adopted = world.regatta(&["adopt", mission.id(), "1", "--json"]).expect(0).json();
        let id = text(&adopted["sessionId"]);
        match agent {
            "claude" => talk(&["-p", "--resume", id, "And my dog Spinnaker"]),
            _ => talk(&["exec", "resume", id, "And my dog Spinnaker"]),
        };
        assert_knows(&model, &["Halyard", "Give the right answer", "Spinnaker"]);
        fork(agent);
        assert_knows(&model, &["Spinnaker"]);
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn a_conflict_is_repaired_in_the_winners_own_session_and_within_its_budget() {
    for agent in AGENTS {
        let closing = "It is mended.\n```commit-message\nCorrect the answer\n\nIt was stale.\n```";
        let repair = vec![done(), shell("echo right > answer"), done()];
        let model =
            both(vec![secret(), Turn::Say(closing.into())]).when("conflict markers", repair);
        let world = with_agents(&model);
        let before = race(&world, &[agent], &["--budget", "100"]).expect(0).mission();
        world.write("answer", "theirs\n");
        world.commit("Move");
        let after = world.regatta(&["land", "--repair", "--json"]).expect(0).mission();
        assert_knows(&model, &["6543-in-the-session", "conflict markers"]);
        assert_eq!(world.git(&["log", "-1", "--format=%s"]), "Correct the answer");
        let tokens = |mission: &Mission| {
            text(&mission.0["spending"]["measured"]["tokens"]).parse::<u64>().unwrap()
        };
        assert!(tokens(&after) > tokens(&before));
    }
}
