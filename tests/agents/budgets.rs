//! Agents that would go on for ever, under a budget.

use serde_json::Value;

use super::*;

const LINEUP: [&str; 2] = ["claude:m-claude", "codex:m-codex"];
/// At a dollar for a million tokens, so that the model server's count is in millionths too.
const CALL: u64 = 4050;
const RESERVE: u64 = 200_000;
/// Leaves each of two agents a share of three calls.
const TOTAL: &str = "0.424";

fn endless() -> ScriptedModel {
    both(vec![shell("echo step >> work; env > \"$MARKS/env-$REGATTA_ATTEMPT_ID\"; sleep 0.3")])
}

fn with_prices(model: &ScriptedModel) -> World {
    let world = with_agents(model);
    let row = |name| {
        format!(
            "[prices.m-{name}]\ninput = 1\noutput = 1\ncontext = 190_000\nmax_output = 10_000\n"
        )
    };
    world.write("../home/.config/regatta/config.toml", row("claude") + &row("codex"));
    world
}

fn micro_usd(amount: &Value) -> u64 {
    text(&amount["microUsd"]).parse().unwrap()
}

fn assert_stopped(world: &World, mission: &Mission) {
    for index in [0, 1] {
        let attempt = mission.attempt(index);
        assert_eq!(attempt["failure"]["kind"], "FAILURE_KIND_BUDGET", "{attempt}");
        world.regatta(&["diff", mission.id(), text(&attempt["id"])]).says("+step");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn the_proxy_stops_them_at_their_share_and_keeps_the_key_from_them() {
    let model = endless();
    let mut world = with_prices(&model);
    world.set("REGATTA_NOTIFY_COMMAND", r#"echo "$REGATTA_TEXT" >> "$MARKS/told""#);
    let ran = race(&world, &LINEUP, &["--budget", TOTAL]).expect(1);
    let mission = ran.says("a metering proxy refuses").mission();
    assert_stopped(&world, &mission);
    assert_eq!([model.tokens("m-claude"), model.tokens("m-codex")], [3 * CALL; 2]);
    assert_eq!(micro_usd(&mission.0["spending"]["measured"]), 6 * CALL);
    for attempt in ["claude-1", "codex-2"] {
        assert!(!world.await_mark(&format!("env-{attempt}")).concat().contains(ScriptedModel::KEY));
    }
    assert_eq!(
        world.await_mark("told").iter().filter(|line| line.contains("spent its share")).count(),
        2
    );
    world
        .regatta(&["spend", "--by", "agent,model", "--csv"])
        .says("claude,m-claude,0.01215,12150,0");

    world
        .regatta(&["continue", mission.id(), "More"])
        .expect(2)
        .says("too little of the budget is left");
    world
        .regatta(&["continue", mission.id(), "More", "--attempt", "1", "--budget", "0.228"])
        .expect(1);
    assert_eq!(model.tokens("m"), 7 * CALL);
}

#[test]
#[ignore = "needs the agent programs"]
fn without_a_key_their_own_account_stops_them_and_that_is_called_best_effort() {
    let model = endless();
    let mut world = with_prices(&model);
    // Credentials of kinds that are no API key, as a subscription's are not.
    world.unset("ANTHROPIC_API_KEY").set("CLAUDE_CODE_OAUTH_TOKEN", ScriptedModel::KEY);
    let login = serde_json::json!({"OPENAI_API_KEY": null, "tokens": {
        "id_token": "e30.e30.e30", "access_token": ScriptedModel::KEY, "refresh_token": "", "account_id": "a",
    }, "last_refresh": "2999-01-01T00:00:00Z"});
    world.write("../home/.codex/auth.json", login.to_string());
    let config = world.read("../home/.codex/config.toml");
    world.write(
        "../home/.codex/config.toml",
        config.replace("env_key = 'SCRIPTED_KEY'", "requires_openai_auth = true"),
    );

    let ran = race(&world, &LINEUP, &["--token-budget", "424k"]).expect(1);
    assert!(!ran.stderr.contains("metering proxy"), "{}", ran.stderr);
    assert_stopped(&world, &ran.says("best effort").mission());
    for name in ["m-claude", "m-codex"] {
        assert!((3 * CALL..=12_000 + RESERVE).contains(&model.tokens(name)), "{name}");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn after_a_crash_only_the_one_that_had_started_is_charged_and_the_holders_day_counts_it() {
    let model = both(vec![shell(&format!(r#"echo > "$MARKS/started"; {WAIT}"#))]);
    let mut world = with_prices(&model);
    world.set("REGATTA_CAPACITY", "1").set("REGATTA_MONTHLY_BUDGET", "0.6");
    race(&world, &LINEUP, &[]).expect(2).says("policy requires a budget in dollars");
    let running = world.start(&race_args(&LINEUP, &["--budget", TOTAL]));
    world.await_mark("started");
    let another = || race(&world, &LINEUP, &["--budget", TOTAL, "--task-key", "another"]).expect(2);
    another().says("may spend $0.60 a month, and $0.176 of that is neither spent nor reserved");
    drop(running);

    let id = latest(&world);
    world.regatta(&["cancel", &id]).says("unknown");
    let report = world.regatta(&["spend", "--json"]).json();
    assert_eq!(
        (micro_usd(&report["total"]["assumed"]), &report["total"]["unknown"]),
        (212_000, &1.into())
    );
    assert_eq!((report["total"].get("measured"), report.get("reserved")), (None, None));
    another().says("$0.388 of that");
}

#[test]
#[ignore = "needs the agent programs"]
fn a_graph_pays_for_a_follow_up_only_from_what_is_left() {
    let result = r#"{"status": "done", "follow_ups": [{"id": "more", "prompt": "More"}]}"#;
    let model = both(vec![
        shell("touch $REGATTA_TASK_ID"),
        Turn::Say(format!("```regatta-result\n{result}\n```")),
    ]);
    let world = with_prices(&model);
    let tasks = ["[[tasks]]\nid = 'first'\nprompt = 'Go'\nagents = 'codex:m-codex'\n".to_owned()];
    let tight = run(&world, "budget = 0.206", &tasks, &[]).expect(1).mission();
    assert!(tight.failure("more").starts_with("too little of the budget is left"), "{tight:?}");
    assert_eq!(model.tokens("m"), 2 * CALL);
    assert_eq!(
        run(&world, "budget = 0.3", &tasks, &[]).expect(0).mission().changed(&world),
        ["first", "more"]
    );
}

#[test]
#[ignore = "needs the agent programs"]
fn an_agent_that_is_stopped_while_its_subagent_works_has_not_passed() {
    let order = serde_json::json!({"description": "Help", "prompt": "Be the helper", "run_in_background": true});
    for (helper, flags, kind) in [
        ("sleep 100", ["--timeout", "20s"], "FAILURE_KIND_TIMEOUT"),
        ("sleep 1", ["--attempt-budget", "0.03"], "FAILURE_KIND_BUDGET"),
    ] {
        let main = vec![shell("echo right > answer"), call("Agent", order.clone()), done()];
        let model = both(vec![shell(helper)]).when("Give the right answer", main);
        let mission = race(&with_prices(&model), &LINEUP[..1], &flags).expect(1).mission();
        assert_eq!(mission.attempt(0)["failure"]["kind"], kind, "{mission:?}");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn a_fan_outs_retries_and_a_pull_requests_missions_draw_on_one_budget() {
    let model = endless();
    let (world, forge) = crate::delivery::pulls::with_forge(with_prices(&model));
    world.write("regatta.toml", "judge = 'none'");
    let flags = ["--agent", LINEUP[0], "--budget", "0.216"];
    let first = fanout(&world, "a\n", &[&["Work"], &flags[..]].concat()).expect(1).mission();
    // Its four calls have left less than the reserve for another.
    world.regatta(&["retry", first.id()]).expect(2).says("with $0.1998 to spend");

    open_pull(&world, &forge, "a", "touch a", true);
    let tend =
        [&["tend", "--adopt", "1", "--reviewer", "none", "--check", CHECK], &flags[..]].concat();
    world.regatta(&tend).expect(1).says("no repair passed");
    world.regatta(&tend).expect(1).says("with $0.1998 to spend");
    assert_eq!(model.tokens("m"), 8 * CALL);
}
