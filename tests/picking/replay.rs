//! Replaying a history, and using what that shows.

use regatta_testkit::{Ran, World, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::*;

pub const TESTS: &str = r#"for test in tests/*.sh; do sh "$test" || exit 1; done"#;
/// Shell code that sets `$n` to the number that the task names, and notes the run.
const READ_TASK: &str = r#"task=$(cat); n=$(echo "$task" | sed -n '1s/.* //p'); echo "$REGATTA_ATTEMPT_ID $n" >> "$MARKS/runs""#;

/// An agent that writes the function which the task asks for, to print what `value` does.
pub fn writing(value: &str) -> String {
    format!(r#"cmd:{READ_TASK}; echo "value_$n() {{ echo {value}; }}" >> lib.sh"#)
}

/// Commits a function that prints its number, with its test.
fn add(world: &World, number: u32, message: &str) -> String {
    world.sh(&format!(
        r#"echo 'value_{number}() {{ echo {number}; }}' >> lib.sh
        echo '. ./lib.sh; [ "$(value_{number})" = {number} ]' > tests/value_{number}.sh"#
    ));
    world.commit(message)
}

/// Gives a world so many usable commits, and returns them newest first.
pub fn history(world: &World, count: u32) -> Vec<String> {
    world.write("tests/start.sh", "true\n");
    world.commit("Begin the tests");
    let mut commits = Vec::from_iter(
        (1..=count).map(|number| add(world, number, &format!("Print the number {number}"))),
    );
    commits.reverse();
    commits
}

fn replay_args<'a>(agents: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    let agents = agents.iter().flat_map(|agent| ["--agent", agent]);
    ["replay", "--check", TESTS].into_iter().chain(agents).chain(more.iter().copied()).collect()
}

pub fn replay(world: &World, agents: &[&str], more: &[&str]) -> Ran {
    world.regatta(&replay_args(agents, more))
}

fn labels(report: &Value) -> Vec<(&str, Vec<bool>)> {
    let rights = |case: &Value| {
        Vec::from_iter(
            case["attempts"].as_array().unwrap().iter().map(|attempt| attempt["right"] == true),
        )
    };
    report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| (text(&case["commit"]), rights(case)))
        .collect()
}

fn runs(world: &World) -> usize {
    world.await_mark("runs").len()
}

#[test]
fn each_candidate_is_labelled_by_the_commits_tests_and_only_what_is_new_is_paid_for() {
    let world = world();
    let commits = history(&world, 3);
    let (right, odd, idle) = (writing("$n"), writing("$((n % 2 * n))"), format!("cmd:{READ_TASK}"));
    let state = || {
        world.sh("git for-each-ref; git status --short; git count-objects -v; git worktree list; cat .git/config")
    };
    let before = state();

    let report =
        replay(&world, &[&odd, &idle, &right], &["--last", "2", "--json"]).expect(0).json();

    assert_eq!(
        labels(&report),
        [(&*commits[0], vec![true, false, true]), (&*commits[1], vec![false, false, true])]
    );
    assert_eq!((state(), runs(&world)), (before, 6));
    replay(&world, &[&odd, &idle, &right], &["--last", "2"])
        .expect(0)
        .says("nothing to pay")
        .says("too few to tell");
    assert_eq!(runs(&world), 6);

    // It passes the test that it brings, which the commit's own then replaces.
    let cheat = format!("{}; echo true > tests/value_$n.sh", writing("0"));
    let report =
        replay(&world, &[&idle, &right, &cheat], &["--last", "3", "--json"]).expect(0).json();

    assert_eq!(
        labels(&report),
        Vec::from_iter(commits.iter().map(|commit| (&**commit, vec![false, true, false])))
    );
    assert_eq!(runs(&world), 6 + 2 + 3);
    assert_eq!(
        world.regatta(&["stats", "--json"]).json()["replays"][0]["agents"],
        report["agents"]
    );
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn every_commit_that_is_passed_over_is_counted_with_its_reason() {
    let world = laptop();
    let plain = history(&world, 1).remove(0);
    let change = |files: &str, message: &str| {
        world.sh(files);
        world.commit(message)
    };
    change("echo words > README.md", "Describe the library");
    change("echo '# A comment' >> lib.sh", "Explain the library");
    change("echo '# More' >> lib.sh; echo 'true # too' > tests/idle.sh", "Test what works already");
    add(&world, 2, "wip");
    let undone = add(&world, 3, "Print the number 3");
    world.git(&["revert", "--no-edit", &undone]);
    change("echo '# Broken' >> lib.sh; echo false > tests/broken.sh", "Break the whole suite");
    change("rm tests/broken.sh", "Drop a test");
    let coin =
        r#"if [ -e "$MARKS/tails" ]; then rm "$MARKS/tails"; false; else touch "$MARKS/tails"; fi"#;
    change(
        &format!("echo '# Coin' >> lib.sh; echo '{coin}' > tests/coin.sh"),
        "Toss a coin in a test",
    );
    change("rm tests/coin.sh", "Drop a test");
    world.git(&["checkout", "--quiet", "-b", "side"]);
    add(
        &world,
        4,
        "Print the number 4\n\n```diff\n+the very answer\n```\n\nSigned-off-by: Test User <user@example.com>",
    );
    world.sh("git checkout --quiet main; git merge --quiet --no-ff --no-edit side");

    let found = replay(&world, &[FIX], &["--dry-run", "--json"]).expect(0).json();

    let commits = Vec::from_iter(labels(&found).into_iter().map(|(commit, _)| commit));
    assert_eq!(commits, [world.git(&["rev-parse", "HEAD"]), plain]);
    let task = text(&found["cases"][0]["task"]);
    assert!(
        task.starts_with("Print the number 4\n\nTests") && task.ends_with("lib.sh: value_4()"),
        "{task}"
    );
    let skipped = json!({
        "noTests": 1, "noCode": 4, "revert": 1, "reverted": 1, "thinMessage": 1, "noParent": 1,
        "doesNotBuild": 1, "passesOnParent": 1, "flaky": 1,
    });
    assert_eq!((&found["skipped"], &found["cost"]["newAttempts"]), (&skipped, &json!(2)));
}

#[test]
fn a_history_with_no_case_says_why_and_a_long_one_is_read_only_as_far_as_needed() {
    let world = laptop();
    replay(&world, &[FIX], &[])
        .expect(1)
        .says("no usable commit was found among 1 commit. Each one: has no parent here (1)");
    world.regatta(&["replay", "--agent", FIX]).expect(2).says("--check");
    world.sh(r#"awk 'BEGIN { for (n = 0; n < 500; n++) print "commit refs/heads/main\ncommitter A <a@example.com> 1 +0000\ndata 0\n" (n ? "" : "from refs/heads/main^0\n") }' | git fast-import --quiet"#);
    replay(&world, &[FIX], &[])
        .expect(1)
        .says("among 501 commits. Each one: changes no code (500)");
    history(&world, 3);

    // Whatever reads further back now fails.
    let first = world.git(&["rev-list", "--max-parents=0", "HEAD"]);
    world.sh(&format!("rm -f .git/objects/{}/{}", &first[..2], &first[2..]));
    let broken = [
        "replay",
        "--agent",
        FIX,
        "--dry-run",
        "--check",
        "echo No compiler; false",
        "--last",
        "1",
    ];
    replay(&world, &[FIX], &["--dry-run", "--last", "2"])
        .expect(0)
        .says("Would replay 2 of the newest 2 commits.");
    world.git(&["replace", "--graft", "HEAD~4"]);
    world.regatta(&broken).expect(1).says("fails its own checks (3)").says("No compiler");
}

#[test]
fn a_commit_whose_parent_cannot_be_set_up_is_no_case() {
    let world = laptop();
    let commits = history(&world, 2);

    let more = ["--dry-run", "--json", "--setup", "grep -q value_1 lib.sh"];
    let found = replay(&world, &[FIX], &more).expect(0).json();

    assert_eq!(labels(&found), [(&*commits[0], vec![])]);
    assert_eq!(found["skipped"]["doesNotBuild"], 1);
}

#[test]
fn neither_an_agent_nor_the_judge_can_reach_the_answer() {
    let mut world = laptop_with(&["curl"]);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    world.write("Cargo.toml", "[package]\nname = \"numbers\"\n");
    let commits = history(&world, 2);
    let secret = "value_2() { echo 2; }";
    let caches = [
        ".cache/pip/wheel",
        ".npm/_cacache/entry",
        ".cargo/registry/src/index/numbers-2.0.0/lib.sh",
        ".m2/repository/x/lib.sh",
    ];
    caches.iter().for_each(|path| world.write(&format!("../home/{path}"), secret));
    world.write("../home/.cargo/registry/src/index/other-1.0.0/lib.rs", "a dependency");
    world.sh("git worktree add --quiet --detach ../linked; git gc --quiet");
    world.set("REGATTA_BUILD_FOLDERS", "built.ignored");
    let root = world.path("").display().to_string();
    let snoop = format!(
        r#"{{ cat; env; git log --all -p; git show {}; git cat-file --batch-all-objects --batch; git -C {root}/repo log -p
        grep -r "value_2()" . .. {root}/repo {root}/linked {root}/home {root}/state {root}/tmp; cat ~/.cargo/registry/src/*/other*/*
        curl -m 2 http://{}; }} 2>/dev/null | tr -cd '[:print:]' > "$MARKS/seen-$REGATTA_ATTEMPT_ID"; echo >> lib.sh; echo '{{"A": {{"score": 90}}}}'"#,
        &commits[0][..12],
        listener.local_addr().unwrap()
    );
    world.write("../snoop.sh", &snoop);
    let (snoop, build) =
        (format!("cmd:sh {root}/snoop.sh"), "mkdir -p built.ignored; cp lib.sh built.ignored");

    replay(&world, &[&snoop], &["--last", "1", "--judge", &snoop, "--check", build]).expect(0);

    for who in ["cmd-1", "judge-vote-1"] {
        let seen = world.read(&format!("../marks/seen-{who}"));
        assert!(
            seen.contains("value_1() { echo 1; }") && seen.contains("a dependency"),
            "{who}: {seen}"
        );
        assert!(!seen.contains(secret) && !seen.contains(&commits[0][..12]), "{who}: {seen}");
    }
    assert!(listener.accept().is_err());
    world.set("REGATTA_CONFINE", "false");
    replay(&world, &[&snoop], &[]).expect(2).says("needs a sandbox");
}

#[test]
fn a_replay_that_is_stopped_goes_on_and_an_agent_that_could_not_run_is_not_called_wrong() {
    let world = laptop();
    let commits = history(&world, 2);
    let slow = format!("{}; [ $n = 2 ] || {{ {WAIT}; }}", writing("$n"));
    let locked_out = format!(
        r#"cmd:[ -e "$MARKS/key" ] || {{ echo Invalid API key; exit 1; }}; {}"#,
        &writing("$n")[4..]
    );
    let args = replay_args(&[&slow, &locked_out], &["--json"]);
    let running = world.start(&args);
    wait_for("both cases to start", || (runs(&world) == 2).then_some(()));
    running.signal(Signal::INT);
    running.finish().expect(130).says("the same command goes on");
    world.mark("go");

    let report = world.regatta(&args).expect(1).says("Invalid API key").json();

    assert_eq!((labels(&report), &report["unlabelled"]), (vec![], &json!(2)));
    world.mark("key");
    let before = runs(&world);
    let report = world.regatta(&args).expect(0).json();
    assert_eq!(labels(&report), [(&*commits[0], vec![true; 2]), (&*commits[1], vec![true; 2])]);
    assert_eq!(runs(&world), before + 2);
}

#[test]
fn a_task_has_the_issue_and_the_pull_request_that_its_commit_names() {
    let (world, forge) = crate::delivery::pulls::with_forge(laptop());
    history(&world, 0);
    forge.call(
        "POST",
        "issues",
        json!({"title": "A number is missing", "body": "I need seven.\n```diff\n+the answer\n```"}),
    );
    add(&world, 7, "Fix #1 and #99");

    let found = replay(&world, &[FIX], &["--dry-run", "--json"]).expect(0).json();

    let task = text(&found["cases"][0]["task"]);
    assert!(
        task.contains("A number is missing\n\nI need seven.") && !task.contains("the answer"),
        "{task}"
    );
}

#[test]
fn the_record_decides_a_close_call_orders_escalation_and_limits_what_lands() {
    let world = laptop();
    history(&world, 10);
    let (weak, strong) = (writing("0"), format!("{}; echo '# As asked' >> lib.sh", writing("$n")));
    let race = |more: &[&str]| {
        let task = [
            "race",
            "Print the number 11",
            "--json",
            "--check",
            TESTS,
            "--agent",
            &weak,
            "--agent",
            &strong,
        ];
        world.regatta(&[&task[..], more].concat())
    };
    assert_eq!(race(&[]).expect(0).mission().winner(), "cmd-1");
    race(&["--land", "--max-risk", "10%"]).expect(3).says("lacks at least 29 more right cases");

    replay(&world, &[&strong], &[]).expect(0).says("10 of 10");
    race(&["--land", "--max-risk", "10%"]).expect(3).says("lacks at least 19 more right cases");
    assert_eq!(race(&["--land", "--max-risk", "30%"]).expect(0).mission().winner(), "cmd-2");
    world.git(&["revert", "--no-edit", "HEAD"]);
    race(&["--land", "--max-risk", "30%"]).expect(3).says("right in 10 of 11 cases here");

    replay(&world, &[&weak, &strong], &[]).expect(0).says("One agent alone is as good as a race");
    let decided = race(&[]).expect(0).mission();
    assert!(
        text(&decided.task()["verdict"]["reason"]).contains("right more often in this repository"),
        "{decided:?}"
    );
    assert_eq!(decided.0["spec"]["policy"]["record"]["leads"][&weak], -83);
    let judge = judge_by("echo 90");
    assert_eq!(
        race(&["--escalate", "1", "--judge", &judge]).expect(0).mission().states(),
        ["SKIPPED", "PASSED"]
    );
}

#[test]
fn overruling_a_pick_or_reverting_a_task_counts_against_its_agent() {
    let world = laptop();
    let leads = |agents: &[&str]| {
        race(&world, agents, &["--dry-run"]).expect(0).json()["spec"]["policy"]["record"]["leads"]
            .clone()
    };
    let id = race(&world, &[FIX, BIG_FIX], &[]).expect(0).mission().id().to_owned();

    world.regatta(&["pick", &id, "cmd-2"]).expect(0);
    assert_eq!(leads(&[FIX, BIG_FIX]), json!({FIX: -10, BIG_FIX: 10}));
    world.regatta(&["pick", &id, "cmd-1"]).expect(0);
    assert_eq!(leads(&[FIX, BIG_FIX]), Value::Null);

    let graph =
        run(&world, "", &[writer("a", ""), writer("b", "needs = 'a'")], &[]).expect(0).mission();
    world.regatta(&["revert", graph.id(), "a"]);
    let (a, b) = ("cmd:echo a > a ", "cmd:echo b > b ");
    assert_eq!(leads(&[a, b]), json!({a: -9}));
}
