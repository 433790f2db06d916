//! The real agent programs, against the scripted model.
//!
//! They run only from the folder in `REGATTA_TEST_AGENTS`, and only where there is no network
//! but loopback. `.ci/run` arranges both.

mod acp;
mod budgets;
mod console;
mod guides;
mod judge;
mod others;
mod own_setup;
mod panes;
mod sandbox;
mod sessions;

use std::path::PathBuf;

use regatta_testkit::{ScriptedModel, Turn, World, is_alive};
use rustix::process::Signal;

use crate::common::*;

fn program(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("REGATTA_TEST_AGENTS").expect("REGATTA_TEST_AGENTS is not set"))
        .join(name)
}

/// The model's script is for the agents that race, so there is no judge unless a test asks for one.
fn with_agents(model: &ScriptedModel) -> World {
    let interfaces = fs_err::read_to_string("/proc/net/route").unwrap();
    assert!(
        interfaces.lines().count() <= 1,
        "run this in a network namespace that has only loopback"
    );
    let mut world = laptop();
    for path in [
        program("claude"),
        program("codex"),
        which::which("node").unwrap(),
        which::which("bash").unwrap(),
    ] {
        world.install(&path);
    }
    let codex_config = format!(
        "model_provider = 'scripted'\nanalytics = {{ enabled = false }}\n[model_providers.scripted]\nname = 'scripted'\n\
         base_url = '{}/v1'\nenv_key = 'SCRIPTED_KEY'\nwire_api = 'responses'\nrequest_max_retries = 0\nstream_max_retries = 0\n",
        model.url()
    );
    world.write("../home/.codex/config.toml", codex_config);
    world
        .set("REGATTA_JUDGE", "none")
        .set("REGATTA_COOLDOWN", "10ms")
        .set("SCRIPTED_KEY", ScriptedModel::KEY)
        .set("ANTHROPIC_API_KEY", ScriptedModel::KEY)
        .set("ANTHROPIC_BASE_URL", model.url())
        .set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .set("CLAUDE_CODE_MAX_RETRIES", "0");
    world
}

fn shell(command: &str) -> Turn {
    Turn::Shell(command.to_owned())
}

fn create(path: &str) -> Turn {
    Turn::Create { path: path.to_owned(), line: "new".to_owned() }
}

fn call(tool: &str, arguments: serde_json::Value) -> Turn {
    Turn::Call(tool.to_owned(), arguments)
}

/// All that a model has been sent.
fn sent(model: &ScriptedModel) -> String {
    serde_json::to_string(&model.requests()).unwrap()
}

fn done() -> Turn {
    Turn::Say("All done.".to_owned())
}

fn both(script: Vec<Turn>) -> ScriptedModel {
    ScriptedModel::start(script.clone(), script)
}

#[test]
#[ignore = "needs the agent programs"]
fn the_agents_on_the_path_race_and_their_streams_are_read() {
    let fix = shell("echo right > answer");
    let model = ScriptedModel::start(vec![create("notes"), fix.clone(), done()], vec![fix, done()]);
    let world = with_agents(&model);
    let mission = race(&world, &[], &[]).expect(0).mission();
    assert_eq!((mission.states(), mission.winner()), (vec!["PASSED", "PASSED"], "codex-2"));
    assert_eq!(mission.changed(&world), ["answer"]);

    for (index, replies) in [(0, 3), (1, 2)] {
        let report = &mission.attempt(index)["report"];
        let tokens = ["inputTokens", "cacheReadTokens", "outputTokens"]
            .map(|kind| text(&report["usage"][kind]).parse::<u64>().unwrap());
        assert_eq!(
            (tokens, text(&report["summary"])),
            ([1000 * replies, 3000 * replies, 50 * replies], "All done.")
        );
        assert_eq!(text(&report["sessionId"]).len(), 36);
    }
    assert_eq!(mission.0["spending"]["unknown"], 0);
    world
        .regatta(&["logs", mission.id()])
        .says("Write ")
        .says("Bash echo right > answer")
        .says("All done.");
    world.regatta(&["logs", mission.id(), "--raw"]).says(r#""type":"turn.completed""#);

    let asked = serde_json::to_string(&model.requests()).unwrap();
    assert!(
        asked.contains("Give the right answer")
            && asked.contains("smallest change")
            && asked.contains("surrounding module")
    );
}

#[test]
#[ignore = "needs the agent programs"]
fn a_model_can_be_named() {
    let model = both(vec![create("notes"), done()]);
    let world = with_agents(&model);
    race(&world, &["claude:claude-haiku-4-5", "codex:my-model"], &["--check", "test -e notes"])
        .expect(0);
    let models: std::collections::BTreeSet<_> =
        model.requests().iter().map(|request| text(&request["model"]).to_owned()).collect();
    assert_eq!(Vec::from_iter(models), ["claude-haiku-4-5", "my-model"]);
}

#[test]
#[ignore = "needs the agent programs"]
fn a_providers_refusal_is_a_failure_with_its_reason() {
    for (status, kind) in
        [(401, "FAILURE_KIND_LOGIN"), (429, "FAILURE_KIND_RATE_LIMIT"), (500, "FAILURE_KIND_AGENT")]
    {
        let model = both(vec![shell("echo right > answer"), Turn::Fail(status)]);
        let mission = race(&with_agents(&model), &["claude", "codex"], &[]).expect(1).mission();
        assert_eq!(
            [0, 1].map(|index| text(&mission.attempt(index)["failure"]["kind"])),
            [kind; 2],
            "{mission:?}"
        );
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn they_cannot_write_to_the_checkout_whether_confined_or_not() {
    for confine in ["true", "false"] {
        let model = both(vec![
            create("notes"),
            shell(r#"cd "$MARKS" && sh -c 'touch ../repo/escaped'"#),
            done(),
        ]);
        let mut world = with_agents(&model);
        world.set("REGATTA_CONFINE", confine);
        let mission =
            race(&world, &["claude", "codex"], &["--check", "test -e notes"]).expect(0).mission();
        assert_eq!(
            (mission.states(), world.path("repo/escaped").exists()),
            (vec!["PASSED"; 2], false),
            "confined: {confine}"
        );
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn ctrl_c_ends_them_and_their_commands_and_keeps_their_work() {
    let wait =
        shell(&format!(r#"echo right > answer; echo $$ > "$MARKS/$REGATTA_ATTEMPT_ID"; {WAIT}"#));
    let model = both(vec![wait, done()]);
    let world = with_agents(&model);
    let running = world.start(&race_args(&["claude", "codex"], &[]));
    let pids = ["claude-1", "codex-2"].map(|attempt| world.await_mark(attempt).remove(0));
    running.signal(Signal::INT);
    let mission = running.finish().expect(130).mission();
    assert_eq!(
        (mission.states(), pids.map(|pid| is_alive(&pid))),
        (vec!["STOPPED"; 2], [false; 2])
    );
    world.regatta(&["diff", mission.id(), "codex-2"]).says("+right");

    world.mark("go");
    assert_eq!(
        world.regatta(&["resume", mission.id(), "--json"]).expect(0).mission().states(),
        ["PASSED"; 2]
    );
}

#[test]
#[ignore = "needs the agent programs"]
fn doctor_knows_whether_they_are_logged_in_without_calling_a_model() {
    let model = both(vec![done()]);
    let mut world = with_agents(&model);
    world.regatta(&["doctor"]).expect(0).says("(Claude Code), logged in").says("with a key");
    world.unset("ANTHROPIC_API_KEY").unset("SCRIPTED_KEY");
    world.regatta(&["doctor"]).expect(1).says("run `claude` and log in").says("run `codex login`");
    assert_eq!(model.requests().len(), 0);
}

#[test]
#[ignore = "needs the agent programs"]
fn a_role_and_an_image_reach_the_model_and_a_result_comes_back_in_a_reply() {
    const PIXEL: &[u8] =
        b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let result = r#"{"status": "done", "findings": ["The logo is one pixel."]}"#;
    let model = both(vec![
        shell(r#"wc -c "$REGATTA_INPUTS"/*"#),
        Turn::Say(format!("```regatta-result\n{result}\n```")),
    ]);
    let world = with_agents(&model);
    world.write("../logo.gif", PIXEL);
    let review = |agent| {
        format!(
            "[[tasks]]\nid = '{agent}'\nprompt = 'Look'\nagents = '{agent}'\nkind = 'review'\nrole = 'keen'\ninputs = 'logo.gif'\n"
        )
    };
    let ran = run(&world, "[roles.keen]\neffort = 'low'", &["claude", "codex"].map(review), &[])
        .expect(0);
    ran.says("claude: The logo is one pixel.").says("codex: The logo is one pixel.");
    let asked = model.requests();
    for effort in ["/output_config/effort", "/reasoning/effort"] {
        assert!(
            asked.iter().any(|request| request.pointer(effort).is_some_and(|value| value == "low")),
            "{effort}"
        );
    }
    let asked = serde_json::to_string(&asked).unwrap();
    assert!(asked.contains("input_image") && asked.contains("35 /"));
}
