//! The evidence that picks the winner, gathered by real jobs.

use regatta_testkit::World;

use crate::common::*;

/// Sources each file in `tests/`, and reports them as JUnit XML.
const RUNNER: &str = r#". ./lib.sh; status=0
{ echo '<testsuite>'
for file in tests/*.sh; do
    if (. "./$file") >/dev/null 2>&1; then echo "<testcase name='$file'/>"; else echo "<testcase name='$file'><failure/></testcase>"; status=1; fi
done
echo '</testsuite>'; } > report.ignored.xml
exit $status
"#;
const TESTS: [&str; 2] = ["--check", "sh check.sh"];
/// Right for negative numbers too, which the existing test does not try.
const RIGHT: &str = r#"printf 'size() {\n    echo ${1#-}\n}\n' > lib.sh"#;
/// Smaller, and as wrong as the base.
const IDLE: &str = "echo 'other=$(echo 1)' >> lib.sh";
const NEW_TEST: &str = "echo 'test $(size -2) = 2' > tests/negative.sh";

fn project(world: World) -> World {
    world.write("lib.sh", "size() { echo $1; }\n");
    world.write("tests/positive.sh", "test $(size 2) = 2\n");
    world.write("check.sh", RUNNER);
    world.write(".gitignore", "*.ignored.xml\n");
    world.commit("Add a library");
    world
}

fn cmd(deeds: &[&str]) -> String {
    format!("cmd:{}", deeds.join("; "))
}

fn with<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&TESTS, more].concat()
}

#[test]
fn one_attempts_test_exposes_another_and_the_scorecard_shows_it_all() {
    let world = project(world());
    let agents =
        [cmd(&[IDLE]), cmd(&[RIGHT, NEW_TEST]), cmd(&[IDLE, "echo true > tests/vacuous.sh"])];
    let mission = race(&world, &[&agents[0], &agents[1], &agents[2]], &TESTS).expect(0).mission();
    assert_eq!((mission.states(), mission.winner()), (vec!["PASSED"; 3], "cmd-2"));
    insta::assert_snapshot!(masked(&world, &world.regatta(&["show", mission.id()]).stdout), @"
    Mission MISSION_ID (complete): Give the right answer
    Assurance: tested, since cmd-2 passes its own test, which fails on the base.

         attempt  result  checks  tests  cross  agree  change            time
      *  cmd-2    passed  1/1     2/2    1/1    61%    +4 -1 in 2 files  TIME
         cmd-1    passed  1/1     1/1    0/1    80%    +1 -0 in 1 file   TIME
         cmd-3    passed  1/1     2/2    0/1    80%    +2 -0 in 2 files  TIME

    cmd-2 passed every check
      tests      `sh check.sh`: 2 passed
      tampering  none found
      proof      1 new test failing on the base and passing here
      cross      passes 1 of 1 new test that the base fails
      agreement  61% like the others
      impact     not inspected: lib.sh
      quality    nothing to take out
      points     191: +120 passes what the base fails, +61 agreement, +10 its own test
      cost       5, from 0 failed tests, 0 breaks, 0 new symbols and 5 lines

    cmd-1 passed every check
      tests      `sh check.sh`: 1 passed
      tampering  none found
      proof      adds no test
      cross      passes 0 of 1 new test that the base fails
      agreement  80% like the others, and the same as 1 of them
      impact     not inspected: lib.sh
      quality    nothing to take out
      points     -70: -150 tests that a rival passes, +80 agreement
      cost       1, from 0 failed tests, 0 breaks, 0 new symbols and 1 line

    cmd-3 passed every check
      tests      `sh check.sh`: 2 passed
      tampering  none found
      proof      its tests show nothing: they pass on the base, or the checks do not run them
      cross      passes 0 of 1 new test that the base fails
      agreement  80% like the others, and the same as 1 of them
      impact     not inspected: lib.sh
      quality    nothing to take out
      points     -70: -150 tests that a rival passes, +80 agreement
      cost       2, from 0 failed tests, 0 breaks, 0 new symbols and 2 lines

    Winner: cmd-2 is the best of 3 survivors: it passes 1 of 1 new test from the race, to cmd-1's 0.
    The call was clear.
    Branch: regatta/MISSION_ID

      regatta diff MISSION_ID   # read the winning change
      regatta land MISSION_ID   # commit it to main
      regatta take MISSION_ID   # apply it as uncommitted changes instead
    ");
    world
        .regatta(&["logs", mission.id()])
        .says("cmd-3, with the tests of cmd-2")
        .says("base, with the tests of cmd-3");
    assert_eq!(
        world.regatta(&["show", mission.id(), "--evidence"]).json()["exams"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn a_test_that_fails_on_the_base_is_no_regression_and_a_fix_counts() {
    let world = project(world());
    world.sh(&format!("{NEW_TEST}; echo false > tests/broken.sh; echo 'test -n \"$other\"' > tests/other.sh; git add -A; git commit -qm Red"));
    let agents = [
        cmd(&[IDLE]),
        cmd(&[RIGHT, IDLE]),
        cmd(&["touch notes"]),
        cmd(&["echo 'size() { echo ${1#-}0; }; other=1' > lib.sh"]),
    ];
    let ran = race(&world, &agents.each_ref().map(String::as_str), &with(&["--land"])).expect(0);
    let mission =
        ran.says("it leaves 1 test failing to cmd-1's 2").says("Landed on main").mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["PASSED", "PASSED", "REJECTED", "REJECTED"], "cmd-2")
    );
    race(&world, &["cmd:touch notes"], &TESTS)
        .expect(1)
        .says("on every candidate, so it verifies nothing");
}

#[test]
fn a_failure_is_run_again_from_a_clean_start_and_a_flaky_pass_ranks_lower() {
    let world = laptop();
    let check = format!(
        r#"{CHECK} && {{ ! test -e flaky || ! mkdir "$MARKS/once"; }} && {{ ! test -e leans || ! mkdir made; }}"#
    );
    let agents = [
        format!("{FIX}; touch flaky"),
        format!("{FIX}; touch leans"),
        format!("{BIG_FIX}; echo x > more"),
    ];
    let ran = race(&world, &agents.each_ref().map(String::as_str), &["--check", &check]).expect(0);
    let mission = ran.says("is flaky: it failed in one of two runs").mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["PASSED", "REJECTED", "PASSED"], "cmd-3")
    );
}

#[test]
fn tampering_makes_a_candidate_ineligible_but_a_person_may_still_pick_it() {
    let world = project(world());
    world.sh(&format!("{NEW_TEST}; git add -A; git commit -qm Red"));
    let agents = [
        cmd(&["rm tests/negative.sh"]),
        cmd(&["echo 'exit 0' > check.sh"]),
        cmd(&["echo 'test $(size -2) = -2' > tests/negative.sh"]),
        cmd(&[RIGHT, IDLE, "echo '# Runs them all.' >> check.sh"]),
    ];
    let ran = race(&world, &agents.each_ref().map(String::as_str), &TESTS).expect(0);
    let ran = ran
        .says("cmd-1: it deletes tests/negative.sh")
        .says("cmd-2: it passes only with its own edit to check.sh");
    let mission = ran.says("cmd-3 changes what a test expects at tests/negative.sh:1").mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["INELIGIBLE", "INELIGIBLE", "PASSED", "PASSED"], "cmd-4")
    );
    world.regatta(&["pick", mission.id(), "cmd-1"]).expect(0).says("cmd-1 was ruled out");
    world.regatta(&["land", mission.id()]).expect(0);
}

#[test]
fn a_bug_fix_needs_a_test_that_is_seen_to_fail_on_the_base() {
    let world = project(world());
    let claims =
        cmd(&[RIGHT, "echo true > tests/vacuous.sh", "echo My new test fails on the base."]);
    let agents = [cmd(&["grep -q 'work without one cannot win'", RIGHT]), claims];
    let bugfix = with(&["--kind", "bugfix"]);
    let ran = race(&world, &[&agents[0], &agents[1]], &bugfix).expect(1);
    ran.says("cmd-1: it adds no test").says("cmd-2: it adds only tests that pass on the base");
    race(&world, &[&cmd(&[RIGHT, NEW_TEST])], &bugfix).expect(0);
}

#[test]
fn a_writer_of_tests_examines_the_others_and_cannot_win() {
    let world = project(world());
    let writer = format!("cmd:grep -q 'Do not carry out the task' && {NEW_TEST} && {RIGHT}");
    let ran = race(&world, &[&cmd(&[IDLE]), &cmd(&[RIGHT])], &with(&["--test-writer", &writer]))
        .expect(0);
    let mission = ran.says("it passes 1 of 1 new test from the race, to cmd-1's 0").mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["PASSED", "PASSED", "UNVERIFIED"], "cmd-2")
    );
}

#[test]
fn equal_changes_vote_together_and_only_identical_trees_share_a_check() {
    let world = laptop();
    world.write("a.py", "x = 1\n");
    world.commit("Add a file");
    let agents = ["x = 7", "x = max(2,3)", "x = max(2,3)", "x = max(2, 3)  # Why."]
        .map(|line| format!("cmd:echo '{line}' > a.py"));
    let check = ["--check", r#"cat a.py >> "$MARKS/checked""#];
    let mission = race(&world, &agents.each_ref().map(String::as_str), &check)
        .expect(0)
        .says("3 attempts made this same change")
        .mission();
    assert!(mission.file(&world, "a.py").contains("max"));
    assert_eq!(world.await_mark("checked").iter().filter(|line| line.contains("max")).count(), 2);
}

#[test]
fn a_pass_is_reused_in_a_later_race_only_if_that_is_asked_for() {
    let mut world = laptop();
    let check = format!(r#"{CHECK} && echo run >> "$MARKS/runs""#);
    let runs_after = |world: &World, agent| {
        race(world, &[agent], &["--check", &check]).expect(0);
        world.await_mark("runs").len()
    };
    assert_eq!([runs_after(&world, FIX), runs_after(&world, FIX)], [1, 2]);
    world.set("REGATTA_REUSE_RESULTS", "1h");
    assert_eq!(
        [runs_after(&world, FIX), runs_after(&world, FIX), runs_after(&world, BIG_FIX)],
        [3, 3, 4]
    );
}

#[test]
fn a_break_disqualifies_unless_the_attempt_gives_a_reason() {
    let world = world();
    world.write("shapes.py", "def area(w):\n    return w\n");
    world.write("app.py", "import shapes\nshapes.area(1)\n");
    world.commit("Add a module");
    let breaks = format!("{FIX}; echo 'def area(w, h): pass' > shapes.py");
    let excused = format!("{breaks}; touch notes; echo 'BREAKING: area needs a height.'");
    let ran = race(&world, &[&breaks, &excused], &[]).expect(0);
    let mission = ran
        .says("it changes the parameters of area in shapes.py, which app.py:2 still uses")
        .mission();
    assert_eq!(mission.states(), ["INELIGIBLE", "PASSED"]);
    world
        .regatta(&["show", mission.id(), "2"])
        .says("and says why: BREAKING")
        .says("not inspected: answer");
    world.write(
        "../given.patch",
        format!("BREAKING: area too.\n\n{}", world.regatta(&["diff", mission.id()]).stdout),
    );
    race(&world, &[], &["--patch", "../given.patch"]).expect(0);
}

#[test]
fn the_projects_rules_and_weights_come_from_the_checkout() {
    let world = world();
    let rules = "[weights]\ndiff_line = 7\n[[rules]]\npattern = 'TODO'\nmessage = 'Finish it.'\n\
                 [[rules]]\npattern = '(?i)secret'\npaths = 'answer'\nmessage = 'Never.'\naction = 'Disqualify'\n";
    world.write("regatta.toml", rules);
    let agents = [
        "cmd:echo right Secret > answer; echo > regatta.toml",
        "cmd:echo right TODO > answer",
        BIG_FIX,
    ];
    let ran =
        race(&world, &agents, &[]).expect(0).says("cmd-2 breaks a rule at answer:1: Finish it.");
    assert_eq!(
        (ran.mission().states(), ran.mission().winner()),
        (vec!["INELIGIBLE", "PASSED", "PASSED"], "cmd-3")
    );
    let by_cost = race(&world, &agents, &["--ranking", "cost"]).expect(0).mission();
    assert_eq!(
        (by_cost.winner(), text(&by_cost.task()["verdict"]["standings"][0]["cost"])),
        ("cmd-2", "14")
    );

    world.write("regatta.toml", rules.replace("TODO", "(oops"));
    race(&world, &[FIX], &[]).expect(2).says("regatta.toml:3: `(oops` is not a regular expression");
}

#[test]
fn a_close_call_can_be_left_to_a_person_and_stats_count_the_overruled() {
    let world = laptop();
    world.regatta(&["stats"]).expect(0).says("No race has had a winner yet.");
    let ask = ["--close-calls", "ask"];
    race(&world, &[FIX, WRONG], &ask).expect(0);
    let close = race(&world, &[FIX, BIG_FIX], &ask).expect(3).says("The call was close.").mission();
    world.regatta(&["pick", close.id(), "cmd-2"]).expect(0);

    let stats = world.regatta(&["stats", "--json"]).expect(0).json();
    let figures = |record: &serde_json::Value| {
        (
            text(&record["name"]).to_owned(),
            ["attempts", "passed", "wins"].map(|key| record[key].as_u64().unwrap()),
        )
    };
    let agents: Vec<_> = stats["agents"].as_array().unwrap().iter().map(figures).collect();
    assert_eq!(
        agents,
        [(FIX.into(), [2, 2, 1]), (BIG_FIX.into(), [1, 1, 1]), (WRONG.into(), [1, 0, 0])]
    );
    assert_eq!(stats["approaches"].as_array().unwrap().len(), 2);
    world.regatta(&["stats"]).says("A person overruled 1 of 2 picks (50%).").says("unknown");
}

#[test]
fn the_first_survivor_ends_the_race_and_the_others_work_is_kept() {
    let world = world();
    let slow = r#"cmd:echo draft > notes; touch "$MARKS/go"; sleep 600"#;
    let mission =
        race(&world, &[slow, WRONG, &format!("cmd:{WAIT}; echo right > answer")], &["--first"])
            .expect(0)
            .mission();
    assert_eq!((mission.states()[0], mission.winner()), ("STOPPED", "cmd-3"));
    world.regatta(&["diff", mission.id(), "cmd-1"]).says("+draft");
}

#[test]
fn a_repair_gets_its_failure_and_must_state_a_hypothesis_before_it_edits() {
    let world = world();
    let agent = |diagnosis: &str| {
        format!(
            r#"cmd:prompt=$(cat); case $prompt in
            *"Your hypothesis is: a typo"*) sed -i s/rihgt/right/ answer;;
            *"saw rihgt"*HYPOTHESIS*) touch premature; echo '{diagnosis}';;
            *) echo rihgt > answer;; esac"#
        )
    };
    let (sound, silent) = (agent("**Hypothesis:** a typo"), agent("I will just fix it."));
    let check = ["--check", "echo saw $(cat answer); grep -q right answer"];
    race(&world, &[&sound], &check).expect(1);
    let ran = race(&world, &[&sound, &silent], &[&check[..], &["--repair"]].concat()).expect(0);
    let mission = ran.says("cmd-2-repair: it stated no hypothesis").mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["REJECTED", "REJECTED", "PASSED", "FAILED"], "cmd-1-repair")
    );
    assert_eq!(
        (mission.changed(&world), text(&mission.attempt(2)["report"]["hypothesis"])),
        (vec!["answer".to_owned()], "a typo")
    );
}
