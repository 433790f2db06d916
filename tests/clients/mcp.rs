//! Other programs as clients: MCP with the protocol's own, and the example in Python.

use regatta_testkit::{ScriptedModel, Turn, World, wait_for};
use serde_json::{Value, json};

use crate::common::*;
use crate::picking::assurance;
use crate::servers::api::up;

fn call(world: &World, server: &[&str], calls: Value) -> Value {
    python(world, "tests/clients/mcp_client.py", &[&[&*calls.to_string()], server].concat())
        .finish()
        .expect(0)
        .json()
}

#[track_caller]
fn refused(result: &Value, words: &str) {
    assert!(result["failed"] == true && text(&result["text"]).contains(words), "{result}");
}

#[test]
#[ignore = "needs Python with mcp in REGATTA_TEST_PYTHON"]
fn an_agent_starts_follows_and_reads_missions_and_directs_only_its_own() {
    let world = laptop();
    world.sh("git clone -q . ../given; git clone -q . ../other; echo unsaved > .gitignore");
    let theirs = race(&world, &[FIX], &["--pick", "manual"]).expect(3).mission();
    world.write("../home/.config/regatta/config.toml", "budget = 5");
    let asker = format!("cmd:{ASK}; echo right > answer");
    let done = call(
        &world,
        &[world.program().to_str().unwrap(), "mcp", "--repo", "../given"],
        json!([
            ["race", {"task": "--land", "agents": [WRONG, "cmd:echo said so; echo right > answer"], "checks": [CHECK]}],
            ["diff", {}],
            ["logs", {}],
            ["continue_race", {"id": "latest", "text": "Again", "attempt": "1"}],
            ["race", {"task": "Ask", "agents": [asker], "checks": [CHECK]}],
            ["answer", {"id": "latest", "attempt": "1", "text": "Blue"}],
            ["run_mission", {"toml": format!("checks = 'true'\n{}", writer("a", ""))}],
            ["list_missions", {}],
            ["cancel", {"id": theirs.id()}],
            ["run_mission", {"toml": writer("a", "inputs = 'answer'")}],
            ["race", {"task": " "}],
            ["race", {"task": "There", "agents": [FIX], "checks": [CHECK], "repo": world.path("given")}],
            ["race", {"task": "There", "agents": [FIX], "repo": "../other"}],
            ["run_mission", {"toml": writer("a", ""), "repo": format!("file://{}", world.path("other").display())}],
        ]),
    );
    let tools = "answer cancel continue_race diff list_missions logs mission race run_mission";
    assert_eq!(done["tools"], json!(Vec::from_iter(tools.split(' '))));
    let results = &done["results"];
    assert_eq!(
        [0, 3, 4, 5, 6].map(|at| &results[at]["state"]),
        ["complete", "complete", "awaiting answer", "complete", "complete"],
        "{results}"
    );
    assert_eq!(
        (
            world.git(&["show", &format!("{}:answer", text(&results[0]["branch"]))]),
            world.read("answer")
        ),
        ("right".into(), "wrong\n".into())
    );
    for (at, words) in [(1, "+right"), (2, "said so"), (3, "round 2"), (7, theirs.id())] {
        assert!(text(&results[at]["text"]).contains(words), "{}", results[at]);
    }
    refused(&results[8], "was not started through this server");
    refused(&results[9], "cannot have `inputs`");
    refused(&results[10], "the task is empty");
    assert!(text(&results[0]["text"]).contains("without your uncommitted changes"));
    assert_eq!(results[11]["winner"], "cmd-1");
    [12, 13].iter().for_each(|at| refused(&results[at], "not one of this server's repositories"));
}

#[test]
#[ignore = "needs Python with mcp in REGATTA_TEST_PYTHON"]
fn a_command_waits_for_a_person_if_it_has_no_sandbox_or_is_passed_a_key() {
    let mut world = laptop();
    let race = json!(["race", {"task": "Fix it", "agents": [FIX], "checks": [CHECK]}]);
    let results = |world: &World, calls: Value| {
        call(world, &[world.program().to_str().unwrap(), "mcp"], calls)["results"].clone()
    };
    refused(&results(world.set("REGATTA_CONFINE", "false"), json!([race]))[0], "without a sandbox");

    world.unset("REGATTA_CONFINE").set("REGATTA_ENV", "MY_KEY").set("MY_KEY", "made-up-123");
    refused(&results(&world, json!([race]))[0], "cannot be capped");
    let waiting = world.regatta(&["approve", "--json"]).json();
    let with_key = |terms: &&Value| terms["spec"]["access"]["env"][0] == "MY_KEY";
    let terms = waiting["proposals"].as_array().unwrap().iter().find(with_key).unwrap();
    world.regatta(&["approve", "--no-start", text(&terms["spec"]["digest"])]).expect(0);
    let done = results(&world, json!([race, ["continue_race", {"id": "latest", "text": "More"}]]));
    assert_eq!(done[0]["winner"], "cmd-1", "{done}");
    refused(&done[1], "nothing limits what another round spends");
}

#[test]
#[ignore = "needs Python with mcp in REGATTA_TEST_PYTHON"]
fn it_spends_only_its_allowance_and_the_rest_waits_for_a_person() {
    let edit = json!({"edits": [{"path": "answer", "new": "right"}]});
    let (mut world, model) =
        (laptop(), ScriptedModel::start(Vec::new(), vec![Turn::Say(edit.to_string())]));
    world
        .set("OPENAI_BASE_URL", format!("{}/v1", model.url()))
        .set("OPENAI_API_KEY", ScriptedModel::KEY);
    // A race makes two calls of $4.05, one of them to judge, and none starts with less than $12.50.
    let prices = "[prices.dear]\ninput = 1000\ncache_read = 1000\noutput = 1000\ncontext = 10000\nmax_output = 10000\n";
    world.write("../home/.config/regatta/config.toml", prices);
    let race = |task: &str, budget: Option<u32>| json!(["race", {"task": task, "agents": ["openai:dear"], "checks": [CHECK], "budget": budget}]);
    let regatta = world.program().to_str().unwrap();
    refused(
        &call(&world, &[regatta, "mcp"], json!([race("Unasked", Some(25))]))["results"][0],
        "was given no --budget",
    );
    assert_eq!(model.requests().len(), 0);

    let calls = json!([race("Greedy", Some(99)), race("One", None), race("Two", None), race("Three", None), ["continue_race", {"id": "latest", "text": "More"}]]);
    let results = &call(&world, &[regatta, "mcp", "--budget", "27"], calls)["results"];
    refused(&results[0], "it wants $99.00, and $27.00 of its allowance is left");
    assert_eq!([&results[1]["state"], &results[2]["state"]], ["complete"; 2], "{results}");
    refused(&results[3], "each attempt would have $10.80");
    assert!(text(&results[4]["scoreboard"]).contains("The budget is $18.90"), "{results}");
    assert_eq!(model.requests().len(), 5);

    let waiting = world.regatta(&["approve", "--json"]).json();
    assert_eq!(waiting["proposals"].as_array().unwrap().len(), 2);
    world.regatta(&["approve", text(&waiting["proposals"][0]["spec"]["digest"])]).expect(0);
}

#[test]
#[ignore = "needs Python with mcp in REGATTA_TEST_PYTHON"]
fn over_http_it_takes_a_token_that_is_good_for_nothing_else() {
    let mut world = laptop();
    world.regatta(&["mcp", "--listen", "0.0.0.0:0"]).expect(2).says("only on loopback");
    let running = world.start(&["mcp", "--listen", "127.0.0.1:0", "--json"]);
    let serving: Value = wait_for("the server", || serde_json::from_str(&running.stdout()).ok());
    let (url, token) = (text(&serving["url"]), world.read(text(&serving["tokenFile"])));
    let calls = json!([["race", {"task": "Fix it", "agents": [FIX], "checks": [CHECK]}]]);
    assert_eq!(call(&world, &[url, token.trim()], calls)["results"][0]["winner"], "cmd-1");
    python(&world, "tests/clients/mcp_client.py", &["[]", url, "guess"]).finish().expect(1);
    let up = up(&world);
    world
        .set("REGATTA_TOKEN", token.trim())
        .regatta(&["approve", "--server", &up.url])
        .expect(2)
        .says("the token is missing or wrong");
}

#[test]
#[ignore = "needs Python with grpcio-tools in REGATTA_TEST_PYTHON"]
fn the_python_example_races_from_the_protos_alone() {
    let mut world = laptop();
    let up = up(&world);
    world.set("REGATTA_TOKEN", &up.token);
    let ran = python(&world, "examples/race.py", &[up.url.trim_start_matches("http://")])
        .finish()
        .expect(0);
    ran.says("job_finished").says("cmd-2 won");
    assert_eq!(show(&world, "latest").file(&world, "greeting.txt"), "hello");
}

#[test]
#[ignore = "needs Python with mcp in REGATTA_TEST_PYTHON"]
fn an_agent_passes_on_the_answer_that_decides_a_dispute() {
    let mut world = assurance::project(laptop());
    world.set("REGATTA_JUDGE", assurance::judge_of_readings(r#""Which?""#));
    let agents = ["A B", "A b"].map(assurance::reading);
    let calls = json!([
        ["race", {"task": "Capitalise names", "agents": agents, "checks": ["sh test.sh"]}],
        ["answer", {"id": "latest", "text": "A b"}],
    ]);
    let results = call(&world, &[world.program().to_str().unwrap(), "mcp"], calls).to_string();
    assert!(
        results.contains("The judge asks: Which?") && results.contains("disputed"),
        "{results}"
    );
    let decided = show(&world, &latest(&world));
    assert_eq!((decided.state(), decided.winner()), ("COMPLETE", "cmd-2"));
}
