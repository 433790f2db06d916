//! Mission files: what is refused, what a dry run shows, and drafting one.

use crate::common::*;

#[test]
fn a_fault_is_refused_with_its_line_before_anything_runs() {
    let world = laptop();
    let two = |first: &str, second: &str| {
        format!("checks = 'true'\n{}{}", writer("a", first), writer("b", second))
    };
    for (text, complaint) in [
        (
            two("needs = 'b'", "needs = 'a'"),
            ":7: these tasks need each other in a cycle: a -> b -> a",
        ),
        (two("", "needs = [\n'a',\n'c']"), ":15: `b` needs `c`, and no task has that id"),
        (two("", "").replace("id = 'b'", "id = 'A'"), ":10: two tasks have the id `A`"),
        (
            two("", "writes = ['ok', 'src/../../x']"),
            ":13: the path `src/../../x` leaves the repository",
        ),
        (two("reads = '/etc'", ""), ":7: the path `/etc` leaves the repository"),
        (two("inputs = '../home/.gitconfig'", ""), ":7: the input `../home/.gitconfig` leaves"),
        (two("need = 'b'", ""), ":7: unknown key `need`"),
        (two("role = 'x'", ""), ":7: there is no role `x`"),
        (two("kind = 'review'\nwrites = 'a'", ""), ":8: a review can change nothing"),
        (two("", "").replace("cmd:echo b", "robot:b"), ":12: there is no agent called `robot`"),
        (writer("a", ""), ":2: `a` has no check"),
        ("tasks = []".to_owned(), ":1: a mission must have a task"),
    ] {
        world.write("mission.toml", &text);
        world.regatta(&["run", "mission.toml"]).expect(2).says(&format!("mission.toml{complaint}"));
    }
    assert_eq!(world.regatta(&["list", "--json"]).json()["missions"], serde_json::json!([]));
}

#[test]
fn a_dry_run_shows_order_parallelism_and_conflicts_however_the_file_was_saved() {
    let world = laptop();
    let tasks = [
        writer("api", r"writes = '.\src\api\'"),
        writer("all", "writes = 'src/**/*.rs'"),
        writer("web", "writes = 'web'\nattempts = 3"),
        writer("docs", "needs = ['api', 'all']\nreads = 'src'\nkind = 'Docs'"),
    ];
    world.write(
        "mission.toml",
        format!("\u{feff}checks = 'true'\n{}", tasks.concat()).replace('\n', "\r\n"),
    );
    let shown = world.regatta(&["run", "mission.toml", "--dry-run"]).expect(0).stdout;
    insta::assert_snapshot!(shown.split_once("  digest").unwrap().0, @r"
    The mission is valid: 4 tasks in 3 steps, with up to 2 tasks and 4 agents at once.

      step  tasks
      1     api, web
      2     all
      3     docs

    These take turns, since their paths conflict:
      api (src/api) and all (src/**/*.rs)

    These have no `writes`, so a clash shows only when they are merged: docs

      budget   none: only the clock bounds what the agents spend
               cmd agents cannot be metered, and so cannot be capped
    ");
}

const PLANNER: &str = r#"cmd:case $REGATTA_TASK_ID in
    plan) grep -q 'Greet the world' && cp "$MARKS/plan" "$REGATTA_RESULT" ;;
    *) ls > "$REGATTA_TASK_ID" ;;
esac"#;

#[test]
fn a_plan_is_drafted_for_editing_or_run_straight_away() {
    let mut world = world();
    world.set("REGATTA_CHECKS", "true");
    let follow_ups = serde_json::json!([
        {"id": "hello", "prompt": "Say \"hello\"\n\nIt's polite.", "writes": ["hello"]},
        {"id": "world", "prompt": "Say world", "needs": ["hello", "plan"], "kind": "docs"},
    ]);
    world.write(
        "../marks/plan",
        serde_json::json!({"status": "done", "follow_ups": follow_ups}).to_string(),
    );
    let plan = |more: &[&str]| {
        world.regatta(&[&["plan", "Greet the world", "--agent", PLANNER], more].concat())
    };
    plan(&["--detach"]).expect(2).says("add --run");
    plan(&[]).expect(0).says("Wrote 2 tasks to mission.toml").says("regatta run mission.toml");
    let draft: toml::Table = world.read("mission.toml").parse().unwrap();
    assert_eq!(
        (draft["objective"].as_str(), draft["tasks"][0]["prompt"].as_str()),
        (Some("Greet the world"), follow_ups[0]["prompt"].as_str())
    );
    assert_eq!(world.git(&["branch", "--list", "regatta/*"]), "");
    plan(&[]).expect(2).says("exists already");

    let mission = plan(&["--out", "../other.toml", "--run", "--json"]).expect(0).mission();
    assert_eq!(mission.file(&world, "world"), "answer\nhello\nworld");
}

#[test]
fn the_published_schemas_are_the_programs_own() {
    for name in ["mission", "result"] {
        let schema = laptop().regatta(&["schema", name]).expect(0).stdout;
        let path = format!("{}/docs/reference/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs_err::write(&path, &schema).unwrap();
        }
        assert!(
            fs_err::read_to_string(&path).unwrap() == schema,
            "{path} is stale; run UPDATE_DOCS=1 cargo test schemas"
        );
    }
}
