//! The console in Chromium, on missions of every kind. `tests/clients/every_page.py` does the looking, and with
//! `SCREENSHOTS=FOLDER` keeps a picture of each page.

use serde_json::json;

use super::*;
use crate::picking::replay;
use crate::servers::api::up;

const DATES: &str = r#"from datetime import date


def parse(text):
    """Reads a date such as 2026-12-31."""
    year, month, day = text.split("-")
    return date(int(year), int(month), int(day))
"#;
const TESTS: &str = r#"from datetime import date

from dates import parse


def test_plain():
    assert parse("2026-12-31") == date(2026, 12, 31)
"#;
/// Each agent's new lines, and its test.
const CHANGES: [(&str, &str, &str); 3] = [
    (
        "claude",
        "    if \"-W\" in text:\n        year, week, day = text.replace(\"W\", \"\").split(\"-\")\n        # Week 1 has the first Thursday.\n        return date.fromisocalendar(int(year), int(week), int(day))\n",
        "def test_week_before_new_year():\n    assert parse(\"2026-W01-1\") == date(2025, 12, 29)\n",
    ),
    (
        "codex",
        "    if \"-W\" in text:\n        year, week, day = text.replace(\"W\", \"\").split(\"-\")\n        first = date(int(year), 1, 1).toordinal()\n        return date.fromordinal(first + 7 * (int(week) - 1) + int(day) - 1)\n",
        "def test_week():\n    assert parse(\"2024-W02-1\") == date(2024, 1, 8)\n",
    ),
    (
        "hasty",
        "    text = text.replace(\"W\", \"\")\n",
        "def test_last_week():\n    assert parse(\"2026-W53-4\") == date(2026, 12, 31)\n",
    ),
];

#[test]
#[ignore = "needs the agent programs, Chromium, and Python with Playwright"]
fn every_page_works_and_each_decision_can_be_made() {
    let apply = |name: &str| format!(r#"cp "$MARKS"/{name}/* ."#);
    let script = |name: &str| {
        vec![
            shell("cat dates.py"),
            shell(&apply(name)),
            Turn::Say("It now reads ISO weeks, with a test.".into()),
        ]
    };
    let model = ScriptedModel::start(script("claude"), script("codex"));
    let world = with_agents(&model);
    world.write("dates.py", DATES);
    world.write("test_dates.py", TESTS);
    world.write(".gitignore", "__pycache__\n");
    world.commit("Read dates");
    for (name, lines, test) in CHANGES {
        world.write(
            &format!("../marks/{name}/dates.py"),
            DATES.replace("    year, month", &format!("{lines}    year, month")),
        );
        world.write(&format!("../marks/{name}/test_dates.py"), format!("{TESTS}\n\n{test}"));
    }
    let judge = r#"for it in A B; do grep -q fromiso "$TMPDIR/$it.diff" && said='92, "comment": "Leaves the calendar to the standard library."' \
        || said='55, "comment": "Assumes that the year starts on a Monday."'; printf '%s"%s": {"score": %s}' "${next:-{}" $it "$said"; next=,; done; echo }"#;
    let agents = json!({"hasty": {"command": apply("hasty")}, "reviewer": {"command": judge}});
    world.write(
        "../home/.config/regatta/config.toml",
        toml::to_string(&json!({"custom_agents": agents})).unwrap(),
    );
    world.install(
        std::env::var("REGATTA_TEST_PYTHON")
            .map(|python| PathBuf::from(python).with_file_name("pytest"))
            .unwrap()
            .as_path(),
    );

    let start =
        |task: &str, more: &[&str]| world.start(&[&["race", task, "--json"], more].concat());
    let both = ["--check", "pytest -q", "--agent", "claude", "--agent", "codex"];
    let compared = start(
        "Make the date parser accept ISO weeks",
        &[&both[..], &["--agent", "hasty", "--pick", "manual"]].concat(),
    );
    let edit =
        |name: &str, more: &str| task(name, &format!("sleep 0.5; echo {name} > {name}.py"), more);
    let tasks = [
        edit("schema", ""),
        edit("parser", "needs = 'schema'"),
        edit("storage", "needs = 'schema'"),
        edit("api", "needs = ['parser', 'storage']"),
        edit("docs", "needs = 'parser'"),
    ];
    let graph =
        run(&world, "objective = 'Store dates with their time zones'", &tasks, &[]).expect(0);
    let items: String = (1..=450).map(|number| format!("src/module_{number}.py\n")).collect();
    let each = r#"case $REGATTA_ITEM_ID in *3.py) echo Imports the old logger; false;; *) echo Clean; esac"#;
    let rows = fanout(&world, &items, &["--each", each, "--read-only"]).expect(1);
    let rivals = ["claude", "codex"].map(|agent| format!("cmd:{}", apply(agent)));
    let judged = [
        "--check",
        "true",
        "--agent",
        &rivals[0],
        "--agent",
        &rivals[1],
        "--judge",
        "reviewer",
        "--judge-votes",
        "1",
        "--pick",
        "manual",
    ];
    let judged = start("Read week dates without a new dependency", &judged).finish().expect(3);
    let asker = format!("cmd:{ASK}; echo right > answer");
    start("Colour the weekends", &["--check", CHECK, "--agent", &asker]).finish().expect(3);
    let compared = compared.finish().expect(3).mission();
    world.regatta(&["report", compared.id(), "--output", "../report.html"]).expect(0);

    let mut measured = laptop();
    measured.set("REGATTA_HOME", world.path("state"));
    replay::history(&measured, 2);
    replay::replay(&measured, &[&replay::writing("$n"), &replay::writing("1")], &[]).expect(0);

    let mut world = crate::picking::assurance::project(world);
    crate::picking::assurance::disputed_race(&world, r#""What is <b>the</b> name?""#, &[])
        .expect(3);
    world.set("REGATTA_APPROVE_ABOVE", "50");
    let dear =
        world.regatta(&[&["race", "Support every calendar", "--budget", "80"], &both[..]].concat());
    dear.expect(3).says("regatta approve");
    world.unset("REGATTA_APPROVE_ABOVE");
    let _up = up(&world);
    let given = json!({
        "race": compared.id(), "judged": judged.mission().id(), "graph": graph.mission().id(), "fanout": rows.mission().id(),
        "report": world.path("report.html"), "regatta": world.program(),
    });
    crate::clients::review::browse(&world, "every_page.py", given).finish_within(4).expect(0);
    assert_eq!(world.read("answer"), "right <img src=x onerror=alert(1)> and more\n");
}
