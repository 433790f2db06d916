//! Agents that would go on for ever, under a budget.

use serde_json::Value;

use regatta_testkit::wait_for;

use super::*;

const LINEUP: [&str; 2] = ["claude:m-claude", "codex:m-codex"];
/// Leaves each of two agents room for the worst case of a call, and a few calls.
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
        assert_eq!(attempt["stoppedByBudget"], true, "{attempt}");
        world.regatta(&["diff", mission.id(), text(&attempt["id"])]).says("+step");
    }
}

/// What the model server would bill for its calls of the models whose names start so, in dollars.
fn billed(model: &ScriptedModel, name: &str) -> f64 {
    let prices = regatta_money::built_in();
    let cost = |(model, input_tokens, output_tokens): (String, u64, u64)| {
        let usage = regatta_proto::Usage { input_tokens, output_tokens, ..Default::default() };
        regatta_money::Tariff::of(&prices, &model).cost(usage).unwrap()
    };
    model.calls().into_iter().filter(|call| call.0.starts_with(name)).map(cost).sum::<u64>() as f64
        / 1e6
}

fn verdict_of_one() -> Vec<Turn> {
    let mark = serde_json::json!({"score": 90, "comment": "Done.", "tests_called_for": null});
    vec![Turn::Give(serde_json::json!({"A": mark, "differ": false})), done()]
}

#[test]
#[ignore = "needs the agent programs"]
fn agents_that_never_stop_use_most_of_a_budget_at_list_prices_and_never_more() {
    // With the last, every reply is as long as it is allowed to be.
    for (budget, output_tokens, least) in [(5, 8000, 0.5), (20, 20_000, 0.8), (5, u64::MAX, 0.5)] {
        let model = both(vec![shell("echo step >> work")]).billing(output_tokens);
        let mut world = with_agents(&model);
        world.unset("REGATTA_JUDGE");

        let ran = race(&world, &["claude", "codex"], &["--budget", &budget.to_string()]).expect(1);

        let (mission, billed) = (ran.says("claude or codex judges").mission(), billed(&model, ""));
        eprintln!("${billed} of ${budget} in {} calls", model.calls().len());
        assert!(
            (least..=1.0).contains(&(billed / f64::from(budget))),
            "${billed} of ${budget}: {mission:?}"
        );
        assert_eq!(micro_usd(&mission.0["spending"]["measured"]) as f64 / 1e6, billed);
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn an_attempt_that_its_budget_stopped_is_judged_and_can_win() {
    let model = both(vec![shell("echo right > answer")])
        .when("You are judging", verdict_of_one())
        .billing(6000);
    let mut world = with_agents(&model);
    world
        .unset("REGATTA_JUDGE")
        .set("REGATTA_NOTIFY_COMMAND", r#"echo "$REGATTA_TEXT" >> "$MARKS/told""#);

    let mission =
        race(&world, &["claude"], &["--budget", "5", "--check", "true"]).expect(0).mission();

    assert_eq!(mission.assurance(), "judged");
    world.regatta(&["show", mission.id()]).says("claude-1: was stopped by its budget");
    assert!(world.await_mark("told")[0].contains("spent its share") && billed(&model, "") <= 5.0);
    world.set("REGATTA_JUDGE", "none");
    race(&world, &["claude"], &["--budget", "1", "--check", "true"])
        .expect(1)
        .says("neither a test nor a judge has found its work complete");
}

#[test]
#[ignore = "needs the agent programs"]
fn what_one_leaves_goes_to_the_other_and_then_to_another_round() {
    let work = shell(r#"until [ -e "$MARKS/checked" ]; do sleep 0.1; done; echo step >> work"#);
    let model = ScriptedModel::start(vec![create("notes"), done()], vec![work]).billing(8000);
    let world = with_agents(&model);
    let check = r#"[ ! -e notes ] || touch "$MARKS/checked"; false"#;

    let mission = race(&world, &["claude", "codex"], &["--budget", "5", "--check", check])
        .expect(1)
        .mission();

    assert!(billed(&model, "gpt") > 3.5 && billed(&model, "") <= 5.0, "{:?}", model.calls());
    world.regatta(&["continue", mission.id(), "More"]).expect(1);
    assert!(billed(&model, "") <= 5.0);
    let before = model.calls().len();
    world.regatta(&["continue", mission.id(), "More", "--attempt", "1", "--budget", "6"]).expect(1);
    assert!(model.calls().len() > before && billed(&model, "") <= 6.0);
}

#[test]
#[ignore = "needs the agent programs"]
fn a_budget_keeps_the_users_models_and_the_next_race_is_told_its_likely_cost() {
    let model = both(vec![shell("echo right > answer"), done()]).billing(1000);
    let world = with_agents(&model);
    world.write("../home/.claude/settings.json", r#"{"model": "sonnet"}"#);
    let config = world.read("../home/.codex/config.toml");
    world.write("../home/.codex/config.toml", format!("model = 'gpt-6.2-sol'\n{config}"));
    let flags = ["--budget", "5"];

    race(&world, &["claude", "codex,effort=low"], &flags).expect(0).says("no earlier race");

    let models =
        std::collections::BTreeSet::from_iter(model.calls().into_iter().map(|call| call.0));
    assert_eq!(Vec::from_iter(models), ["claude-sonnet-5-6", "gpt-6.2-sol"]);
    assert!(model.requests().iter().any(|request| request["reasoning"]["effort"] == "low"));
    let likely =
        format!("likely ${:.2}, going by 1 earlier race here; at most $5.00", billed(&model, ""));
    let again = race(&world, &["claude", "codex,effort=low"], &flags).expect(0);
    again.says(&likely);
    let escalating =
        ["race", "Again", "--agent", "claude", "-n", "3", "--escalate", "1", "--check", CHECK];
    world.regatta(&escalating).expect(0).says("Escalating saved 2 attempts: about $0.");
}

#[test]
#[ignore = "needs the agent programs"]
fn every_way_of_giving_a_key_goes_through_the_proxy_and_keeps_the_key_from_the_job() {
    let key = ScriptedModel::KEY;
    let login = format!(r#"{{"OPENAI_API_KEY": "{key}"}}"#);
    for (claude_file, claude, codex) in [
        (
            ".claude/settings.json",
            format!(r#"{{"apiKeyHelper": "echo {key}"}}"#),
            format!("auth = {{ command = 'sh', args = ['-c', 'echo {key}'] }}"),
        ),
        (
            ".claude.json",
            format!(r#"{{"primaryApiKey": "{key}"}}"#),
            "requires_openai_auth = true".to_owned(),
        ),
        (
            ".claude/settings.json",
            format!(r#"{{"env": {{"ANTHROPIC_AUTH_TOKEN": "{key}"}}}}"#),
            format!("http_headers = {{ Authorization = 'Bearer {key}' }}"),
        ),
    ] {
        let look = r#"echo step >> work; { env; cat "$CLAUDE_CONFIG_DIR"/*.json "$CODEX_HOME"/*.toml; } > "$MARKS/seen-$REGATTA_ATTEMPT_ID""#;
        let model = both(vec![shell(look)]).billing(10_000);
        let mut world = with_agents(&model);
        world.unset("ANTHROPIC_API_KEY").unset("SCRIPTED_KEY");
        world.write(&format!("../home/{claude_file}"), &claude);
        world.write("../home/.codex/auth.json", &login);
        let config =
            world.read("../home/.codex/config.toml").replace("env_key = 'SCRIPTED_KEY'", &codex);
        world.write("../home/.codex/config.toml", config);

        let ran = race(&world, &["claude", "codex"], &["--budget", "3"]).expect(1);

        assert!(!ran.stderr.contains("best effort"), "{}", ran.stderr);
        let mission = ran.mission();
        assert_stopped(&world, &mission);
        assert_eq!(micro_usd(&mission.0["spending"]["measured"]) as f64 / 1e6, billed(&model, ""));
        assert!(
            billed(&model, "") <= 3.0 && mission.0["spending"]["selfReported"] == false,
            "{claude}"
        );
        for attempt in ["claude-1", "codex-2"] {
            assert!(
                !world.read(&format!("../marks/seen-{attempt}")).contains(key),
                "{claude} {codex}"
            );
        }
        world.regatta(&["spend", "--by", "agent,model", "--csv"]).says("claude,claude-opus-5-6,");
    }
}

/// Gives both agents credentials of kinds that are no API key, as a subscription's are not.
fn subscribe(world: &mut World) {
    world.unset("ANTHROPIC_API_KEY").set("CLAUDE_CODE_OAUTH_TOKEN", ScriptedModel::KEY);
    let login = serde_json::json!({"OPENAI_API_KEY": null, "tokens": {
        "id_token": "e30.e30.e30", "access_token": ScriptedModel::KEY, "refresh_token": "", "account_id": "a",
    }, "last_refresh": "2999-01-01T00:00:00Z"});
    world.write("../home/.codex/auth.json", login.to_string());
    let config = world.read("../home/.codex/config.toml");
    let config = config.replace("env_key = 'SCRIPTED_KEY'", "requires_openai_auth = true");
    world.write("../home/.codex/config.toml", config);
}

#[test]
#[ignore = "needs the agent programs"]
fn without_a_key_their_own_count_stops_them_and_that_is_called_best_effort() {
    let model = endless();
    let mut world = with_prices(&model);
    subscribe(&mut world);

    let ran = race(&world, &LINEUP, &["--token-budget", "130k"]).expect(1);

    assert!(!ran.stderr.contains("metering proxy"), "{}", ran.stderr);
    let mission = ran.says("best effort").mission();
    assert_stopped(&world, &mission);
    world.regatta(&["show", mission.id()]).says("by the agents' own count");
    assert!((100_000..=180_000).contains(&model.tokens("m")), "{}", model.tokens("m"));
}

#[test]
#[ignore = "needs the agent programs"]
fn a_subscriptions_limit_parks_each_until_the_time_that_it_names() {
    // On the minute, since Codex tells no seconds.
    let reset = (regatta_proto::time::now().seconds / 60 + 2 * 24 * 60) * 60;
    let model =
        both(vec![shell("echo right > answer"), Turn::LimitedUntil(reset as u64, String::new())]);
    let mut world = with_agents(&model);
    subscribe(&mut world);
    world.set("TZ", "Asia/Kolkata");

    let running = world.start(&race_args(&["claude", "codex"], &[]));

    let id = latest(&world);
    let parked = wait_for("both to be parked", || {
        Some(show(&world, &id)).filter(|mission| mission.states() == ["PARKED"; 2])
    });
    for index in [0, 1] {
        let told = parked.attempt(index)["retryingAfter"]["resetTime"].clone();
        assert_eq!(
            serde_json::from_value::<regatta_proto::time::Timestamp>(told).unwrap().seconds,
            reset
        );
    }
    drop(running);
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
fn a_graph_pays_for_a_follow_up_and_for_a_hungry_task_only_from_what_is_left() {
    let result =
        r#"{"status": "done", "follow_ups": [{"id": "more", "prompt": "Go on for ever"}]}"#;
    let first = vec![
        shell("touch $REGATTA_TASK_ID"),
        Turn::Say(format!("```regatta-result\n{result}\n```")),
    ];
    let endless = vec![shell("echo step >> work")];
    let model = both(first).when("Go on for ever", endless).billing(8000);
    let task = |id, more| format!("[[tasks]]\nid = '{id}'\nagents = 'codex'\n{more}\n");

    let follow_up = run(&with_agents(&model), "budget = 3", &[task("first", "prompt = 'Go'")], &[])
        .expect(1)
        .mission();

    assert_eq!(follow_up.phases(), ["DONE", "FAILED"]);
    let spent = billed(&model, "");
    assert!((2.0..=3.0).contains(&spent), "{spent}");
    let tasks = [task("a", "prompt = 'Go'"), task("b", "prompt = 'Go on for ever'\nneeds = 'a'")];
    run(&with_agents(&model), "budget = 5\nmax_follow_ups = 0", &tasks, &[]).expect(1);
    assert!((4.0..=5.0).contains(&(billed(&model, "") - spent)), "{:?}", model.calls());
}

#[test]
#[ignore = "needs the agent programs"]
fn an_agent_that_is_stopped_while_its_subagent_works_has_not_passed() {
    let order = serde_json::json!({"description": "Help", "prompt": "Be the helper", "run_in_background": true});
    for (helper, flags, field, value) in [
        ("sleep 100", ["--timeout", "20s"], "/failure/kind", Value::from("FAILURE_KIND_TIMEOUT")),
        ("sleep 1", ["--attempt-budget", "0.03"], "/stoppedByBudget", true.into()),
    ] {
        let main = vec![shell("echo right > answer"), call("Agent", order.clone()), done()];
        let model = both(vec![shell(helper)]).when("Give the right answer", main);
        let mission =
            race(&with_prices(&model), &LINEUP[..1], &[&flags[..], &["--check", "true"]].concat())
                .expect(1)
                .mission();
        assert_eq!(mission.attempt(0).pointer(field), Some(&value), "{mission:?}");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn a_fan_outs_retries_and_a_pull_requests_missions_draw_on_one_budget() {
    let model = both(vec![shell("echo step >> work")]).billing(8000);
    let (world, forge) = crate::delivery::pulls::with_forge(with_agents(&model));
    world.write("regatta.toml", "judge = 'none'");
    let flags = ["--agent", "codex", "--budget", "2"];

    let first = fanout(&world, "a\n", &[&["Work"], &flags[..]].concat()).expect(1).mission();
    world.regatta(&["retry", first.id()]).expect(2).says("the budget is too small");
    let spent = billed(&model, "");
    assert!((1.5..=2.0).contains(&spent), "{spent}");

    open_pull(&world, &forge, "a", "touch a", true);
    let tend =
        [&["tend", "--adopt", "1", "--reviewer", "none", "--check", CHECK], &flags[..]].concat();
    world.regatta(&tend).expect(1).says("no repair passed");
    world.regatta(&tend).expect(1);
    assert!((1.5..=2.0).contains(&(billed(&model, "") - spent)));
}

#[test]
#[ignore = "needs the agent programs"]
fn a_replay_keeps_to_its_budget_and_offers_claude_no_search() {
    use crate::picking::replay::{history, replay};
    let model = both(vec![shell("echo 'value_2() { echo 2; }' >> lib.sh"), done()]).billing(500);
    let world = with_agents(&model);
    history(&world, 2);
    let offers_search = || sent(&model).contains("WebSearch");

    let ran = replay(&world, &["claude", "codex"], &["--budget", "8", "--json"]).expect(0);

    let report = ran.says("The likely cost is $").json();
    let agents = report["agents"].as_array().unwrap();
    assert_eq!(Vec::from_iter(agents.iter().map(|agent| &agent["rate"])), [0.5; 2], "{report}");
    let reported: u64 =
        agents.iter().map(|agent| agent["microUsdPerRight"].as_u64().unwrap()).sum();
    assert_eq!(reported, (billed(&model, "") * 1e6).round() as u64);
    assert!(!offers_search());
    race(&world, &["claude", "codex"], &["--check", "true"]).expect(0);
    assert!(offers_search());
}

#[test]
#[ignore = "needs the agent programs"]
fn intake_holds_a_repository_to_its_monthly_budget() {
    let model = endless();
    let (world, forge) = crate::delivery::pulls::with_forge(with_prices(&model));
    let issues = [(); 2].map(|()| crate::delivery::intake::labelled_issue(&forge, "maintainer"));
    let url = world.git(&["remote", "get-url", "origin"]);
    let flags = [
        "--repo",
        &url,
        "--agent",
        LINEUP[0],
        "--check",
        CHECK,
        "--monthly-budget",
        "0.3",
        "--once",
    ];

    for _ in 0..2 {
        world.regatta(&[&["intake"], &flags[..]].concat()).expect(0);
    }

    let spent = world.regatta(&["spend", "--json"]).json()["total"]["measured"]["microUsd"].clone();
    assert!((1..=300_000).contains(&text(&spent).parse::<u64>().unwrap()), "{spent}");
    assert!(forge.reports(issues[0])[0].contains("Regatta mission"));
    assert_eq!(forge.reports(issues[1]).len(), 1);
}
