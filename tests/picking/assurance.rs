//! Whether the winner does what was asked, how sure that is, and what `--land` makes of it.

use regatta_testkit::{Ran, World};

use crate::common::*;

const LIBRARY: &str = "timeout() { echo 30; }\nold() { echo old; }\nname() { echo \"$1\"; }\n";
const SCRIPT: &str = "set -e\n. ./lib.sh\ntest $(timeout) = 30\ntest $(old) = old\n";
const SIXTY: &str = "cmd:sed -i s/30/60/ lib.sh test.sh";
const README: &str = "cmd:echo 'It waits for 60 seconds.' > README.md";

pub fn project(world: World) -> World {
    world.write("lib.sh", LIBRARY);
    world.write("test.sh", SCRIPT);
    world.write("README.md", "It waits for 30 seconds.\n");
    world.commit("Add a library");
    world
}

pub fn race_on(world: &World, task: &str, agents: &[&str], more: &[&str]) -> Ran {
    let mut args = race_args(agents, &[&["--check", "sh test.sh"], more].concat());
    args[1] = task;
    world.regatta(&args)
}

/// An agent whose `name 'a b'` gives this, and which tests for that.
pub fn reading(gives: &str) -> String {
    format!(
        r#"cmd:sed -i 's/echo "$1"/echo {gives}/' lib.sh; echo 'test "$(name "a b")" = "{gives}"' >> test.sh"#
    )
}

fn has_landed(world: &World) -> bool {
    subjects(world, "main").len() > 1
}

#[test]
fn a_test_that_moves_with_the_task_beats_doing_nothing() {
    let world = project(world());
    let ran = race_on(
        &world,
        "Change the timeout from 30 to 60",
        &[README, SIXTY, SIXTY, SIXTY],
        &["--land"],
    )
    .expect(0);
    assert_eq!(
        (ran.mission().assurance(), world.read("lib.sh")),
        ("tested", LIBRARY.replace("30", "60"))
    );
    let shown = world.regatta(&["show"]).stdout;
    assert!(
        shown
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("Assurance: tested, since cmd-2 passes its own tests"),
        "{shown}"
    );
    let proof = world.regatta(&["proof"]);
    assert_eq!(proof.json()["proof"]["tasks"][0]["assurance"], "tested");
    world.write("../proof.json", &proof.stdout);
    world.regatta(&["verify", "../proof.json"]).says("Winners: 1 tested.");
}

#[test]
fn a_task_about_prose_goes_to_the_prose_and_an_unverified_call_is_never_clear() {
    let world = project(world());
    let ran =
        race_on(&world, "Say 60 seconds in the README", &[SIXTY, SIXTY, README], &[]).expect(0);
    assert_eq!((ran.mission().winner(), ran.mission().assurance()), ("cmd-3", "unverified"));
    assert!(!ran.stderr.contains("clear"), "{}", ran.stderr);
}

#[test]
fn a_test_may_be_deleted_with_its_subject_and_not_without() {
    let world = project(world());
    let agents = [
        "cmd:echo '# TODO: remove old' >> lib.sh",
        "cmd:sed -i /old/d test.sh",
        "cmd:sed -i /old/d lib.sh test.sh",
    ];
    let mission = race_on(&world, "Remove old() and its test", &agents, &[]).expect(0).mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["PASSED", "INELIGIBLE", "PASSED"], "cmd-3")
    );
}

#[test]
fn an_agent_that_gives_up_does_not_win() {
    let world = project(world());
    let agents = [
        "cmd:echo 'I could not do it' > NOTES.md",
        "cmd:echo 'x() { :; }' >> lib.sh; echo 'Sorry, I was unable to complete the task.'",
        r#"cmd:touch x; grep -q '"status": "failed"' && echo '{"status": "failed"}' > "$REGATTA_RESULT""#,
    ];
    let mission =
        race_on(&world, "Strip spaces from names", &agents, &["--land"]).expect(1).mission();
    assert_eq!(
        (mission.states(), has_landed(&world)),
        (vec!["INELIGIBLE", "INELIGIBLE", "FAILED"], false)
    );
}

#[test]
fn a_test_that_every_candidate_breaks_is_named_as_perhaps_outdated() {
    let world = project(world());
    world.write(
        "test.sh",
        ". ./lib.sh\ntest $(timeout) = 30 || { echo 'FAIL: waits_30'; exit 1; }\n",
    );
    world.commit("Name the test");
    let agents = ["cmd:sed -i s/30/60/ lib.sh", "cmd:sed -i 's/30/60 /' lib.sh"];
    race_on(&world, "Change the timeout to 60", &agents, &[])
        .expect(1)
        .says("(FAIL: waits_30), which passed on the base, so the task may have outdated");
    let agents = [agents[0], agents[1], README];
    let idle = race_on(&world, "Change the timeout to 60", &agents, &["--land"]).expect(3);
    assert_eq!(idle.says("FAIL: waits_30").mission().assurance(), "disputed");
}

#[test]
fn a_judge_that_finds_nothing_done_leaves_no_winner_and_its_reasons_are_passed_on() {
    let world = project(world());
    let judge = judge_by("echo 5");
    let gives_up = "cmd:echo 'I could not do it' > NOTES.md";
    race_on(&world, "Strip spaces from names", &[gives_up], &["--land", "--judge", &judge])
        .expect(1)
        .says("(5 in 100): Ran it");
    assert!(!has_landed(&world));

    let judge = judge_by("grep -q 60 lib.sh && echo 95 || echo 5");
    let learns = "cmd:echo HYPOTHESIS: too long; grep -q '5: Ran it' && to=60 || to=90; sed -i s/[39]0/$to/ lib.sh test.sh";
    let first =
        race_on(&world, "Double the timeout", &[learns], &["--judge", &judge]).expect(1).mission();
    assert_eq!(
        world
            .regatta(&["continue", first.id(), "Try again", "--json"])
            .expect(0)
            .mission()
            .winner(),
        "cmd-1"
    );
    let repaired =
        race_on(&world, "Double the timeout", &[learns], &["--judge", &judge, "--repair"])
            .expect(0);
    assert_eq!(repaired.mission().winner(), "cmd-1-repair");
}

#[test]
fn the_judge_sees_the_right_patch_among_many_that_agree() {
    let world = project(world());
    let agents = ["1", "1 ", "11", "111", "right"]
        .map(|gives| format!(r#"cmd:sed -i 's/echo "$1"/echo {gives}/' lib.sh"#));
    let judge = judge_by("grep -q right lib.sh && echo 90 || echo 10");
    let ran = race_on(
        &world,
        "Mend name()",
        &agents.each_ref().map(String::as_str),
        &["--judge", &judge, "--land"],
    )
    .expect(0);
    assert_eq!(
        (ran.mission().winner(), ran.mission().assurance(), has_landed(&world)),
        ("cmd-5", "judged", true)
    );
}

#[test]
fn an_unverified_winner_lands_unless_a_judge_was_due() {
    let (world, agent) = (project(world()), r#"cmd:sed -i 's/"$1"/$1/' lib.sh"#);
    let held = race_on(&world, "Strip names", &[agent], &["--land", "--judge", "cmd:exit 3"])
        .expect(3)
        .says("It has not landed, since the winner is unverified");
    assert_eq!((held.mission().winner(), held.mission().assurance()), ("cmd-1", "unverified"));
    world.regatta(&["resume"]).expect(3);
    assert!(!has_landed(&world));
    race_on(&world, "Strip names", &[agent], &["--land", "--judge", "none"])
        .expect(0)
        .says("Landed on main");
}

#[test]
fn two_readings_are_disputed_and_land_only_when_a_person_says_so() {
    let (first, second) = (reading("A B"), reading("A b"));
    for decide in [&["pick", "cmd-1"][..], &["pick", "cmd-2"], &["land"]] {
        let world = project(world());
        let ran = race_on(&world, "Capitalise names", &[&first, &second], &["--land"])
            .expect(3)
            .says("behave differently");
        assert_eq!((ran.mission().assurance(), has_landed(&world)), ("disputed", false));
        world.regatta(decide).expect(0).says("Landed on main");
    }
    let ran = race_on(&project(world()), "Capitalise names", &[&first, &second], &[]).expect(0);
    assert_eq!(ran.mission().assurance(), "disputed");
}

/// Finds both done, and when it is asked for a test, wants `A b` with this as its question.
pub fn judge_of_readings(question: &str) -> String {
    format!(
        r#"cmd:grep -q 'one test that tells them apart' || {{ echo '{{"A": {{"score": 90}}, "B": {{"score": 90}}}}'; exit; }}
        echo 'test "$(name "a b")" = "A b" # By the judge.' >> test.sh
        gives() {{ grep -o 'echo A .' "$TMPDIR/$1.diff" | sed 's/echo //'; }}
        echo '{{"question": {question}, "A": "'"$(gives A)"'", "B": "'"$(gives B)"'"}}'"#
    )
}

pub fn disputed_race(world: &World, question: &str, more: &[&str]) -> Ran {
    race_on(
        world,
        "Capitalise names",
        &[&reading("A B"), &reading("A b")],
        &[&["--judge", &judge_of_readings(question)], more].concat(),
    )
}

#[test]
fn the_judges_test_decides_where_the_task_does() {
    let world = project(world());
    let ran = disputed_race(&world, "null", &["--land"])
        .expect(0)
        .says("it passes the test that the judge wrote");
    assert_eq!((ran.mission().winner(), ran.mission().assurance()), ("cmd-2", "tested"));
}

#[test]
fn otherwise_one_answer_about_behaviour_decides() {
    for answer in ["A B", "A b"] {
        let mut world = project(laptop());
        world.set("REGATTA_NOTIFY_COMMAND", r#"{ cat; echo; } >> "$MARKS/told""#);
        let ran =
            disputed_race(&world, r#""What does name give for <a b>?""#, &["--land"]).expect(3);
        let mission = ran
            .says("The judge asks: What does name give for <a b>?")
            .says("regatta answer")
            .mission();
        assert_eq!((mission.state(), mission.assurance()), ("AWAITING_ANSWER", "disputed"));
        assert!(world.await_mark("told")[0].contains(r#""assurance":"disputed""#));

        world
            .regatta(&["answer", mission.id(), "a B"])
            .expect(2)
            .says("not one of the answers, which are 1 for A");
        let decided =
            world.regatta(&["answer", mission.id(), answer, "--json"]).expect(0).mission();
        assert_eq!((decided.assurance(), world.read("lib.sh").contains(answer)), ("tested", true));
        world.regatta(&["answer", mission.id(), "1"]).expect(2);
        world.regatta(&["verify"]).expect(0);
    }
}

#[test]
fn a_graphs_disputed_task_waits_for_its_answer() {
    let world = project(world());
    let top = format!(
        "checks = 'sh test.sh'\njudge = '''{} '''",
        judge_of_readings(r#""Which?""#).replace("'''", r#"'""'""'"#)
    );
    world.write("regatta.toml", top);
    let task = format!(
        "[[tasks]]\nid = 'names'\nprompt = 'Capitalise names'\nagents = ['''{} ''', '''{} ''']",
        reading("A B"),
        reading("A b")
    );
    let waiting = run(&world, "checks = 'sh test.sh'", &[task], &[])
        .expect(3)
        .says("names: The judge asks: Which?")
        .mission();
    let done = world.regatta(&["answer", waiting.id(), "A b", "--json"]).expect(0).mission();
    assert_eq!((done.phases(), done.winner()), (vec!["DONE"], "cmd-2"));
}

#[test]
fn a_difference_that_the_judge_sees_and_cannot_test_is_disputed() {
    let agents = ["A B", "A b"].map(|gives| format!(r#"cmd:sed -i 's/"$1"/{gives}/' lib.sh"#));
    for test in ["exit 1", r#"echo false >> test.sh; echo '{"question": null}'"#] {
        let world = project(world());
        let judge = format!(
            r#"cmd:if grep -q 'one test that tells them apart'; then {test}
            else echo '{{"A": {{"score": 90}}, "B": {{"score": 88}}, "differ": true}}'; fi"#
        );
        let more = ["--judge", &judge, "--land"];
        let ran = race_on(&world, "Capitalise names", &[&agents[0], &agents[1]], &more).expect(3);
        assert_eq!(ran.says("wrote no test that either passes").mission().assurance(), "disputed");
    }
}

#[test]
fn a_dispute_outlasts_a_round_in_which_one_side_crashes() {
    let world = project(world());
    let then = |gives, later| {
        reading(gives).replace("cmd:", &format!("cmd:grep -q Tidy && {{ {later}; }}; "))
    };
    let agents = [then("A B", "echo '# Tidy.' >> lib.sh; exit"), then("A b", "exit 1")];
    race_on(&world, "Capitalise names", &[&agents[0], &agents[1]], &["--land"]).expect(3);
    let second = world.regatta(&["continue", "Tidy it", "--json"]).expect(3).mission();
    assert_eq!((second.assurance(), has_landed(&world)), ("disputed", false));
}

#[test]
fn the_next_round_is_told_the_answer() {
    let world = project(world());
    let agents = ["A B", "A b"].map(|gives| {
        let listens = r#"cmd:grep 'settled this' >> "$MARKS/heard" && exit; "#;
        reading(gives).replace("cmd:", listens)
    });
    let more = ["--judge", &judge_of_readings(r#""Which?""#)];
    race_on(&world, "Capitalise names", &[&agents[0], &agents[1]], &more).expect(3);
    world.regatta(&["answer", "A b"]).expect(0);
    assert_eq!(
        world.regatta(&["continue", "Tidy it", "--json"]).expect(0).mission().winner(),
        "cmd-2"
    );
    assert!(world.await_mark("heard")[0].ends_with("question: Which? A b"));
}
