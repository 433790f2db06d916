//! Starting more attempts only when they are needed.

use regatta_testkit::World;

use crate::common::*;

/// An agent that notes that it ran and what it was told, and then runs `script`.
fn noting(script: &str) -> String {
    format!(
        r#"cmd:echo "$REGATTA_ATTEMPT_ID" >> "$MARKS/ran"; cat > "$MARKS/told-$REGATTA_ATTEMPT_ID"; {script}"#
    )
}

fn ran(world: &World) -> Vec<String> {
    let mut ids = world.await_mark("ran");
    ids.sort();
    ids
}

#[test]
fn the_next_start_only_after_these_fall_short_and_hear_why_but_see_no_patch() {
    let world = world();
    let (wrong, right) = (noting("echo telltale > answer"), noting("echo right > answer"));

    let mission =
        race(&world, &[&wrong, &noting("true"), &right, &wrong, &right], &["--escalate", "2"])
            .expect(0)
            .mission();

    assert_eq!(mission.states(), ["REJECTED", "UNCHANGED", "PASSED", "REJECTED", "SKIPPED"]);
    assert_eq!(ran(&world), ["cmd-1", "cmd-2", "cmd-3", "cmd-4"]);
    let told = world.read("../marks/told-cmd-3");
    assert!(
        told.contains(&format!("One failed `{CHECK}`")) && told.contains("One changed nothing"),
        "{told}"
    );
    assert!(
        !told.contains("telltale") && !world.read("../marks/told-cmd-2").contains("fell short")
    );
    world.regatta(&["show", mission.id()]).says("Escalating saved 1 attempt.");
    world.regatta(&["continue", mission.id(), "More"]).expect(0);
    assert!(!ran(&world).contains(&"cmd-5".to_owned()));
    world.regatta(&["verify", mission.id()]).expect(0);
}

#[test]
fn passing_the_checks_is_not_enough_to_stop_and_a_judges_word_is() {
    let world = laptop();
    let lineup = ["echo idle > answer", "echo right > answer", "echo right > answer; touch more"]
        .map(noting);
    let lineup = lineup.each_ref().map(String::as_str);
    let judge = judge_by("grep -q right answer && echo 90 || echo 10");
    let flags = ["--escalate", "1", "--check", "true"];

    let judged =
        race(&world, &lineup, &[&flags[..], &["--judge", &judge]].concat()).expect(0).mission();

    assert_eq!(
        (judged.winner(), judged.assurance(), judged.states()[2]),
        ("cmd-2", "judged", "SKIPPED")
    );
    assert!(
        world
            .read("../marks/told-cmd-2")
            .contains("was judged not to do the task (10 in 100): Ran it.")
    );
    let unjudged = race(&world, &lineup, &flags).expect(0).mission();
    assert_eq!((unjudged.states(), unjudged.assurance()), (vec!["PASSED"; 3], "unverified"));
}

#[test]
fn a_graph_and_a_fan_out_escalate_for_each_task_by_a_setting() {
    let world = laptop();
    let lineup = format!("agents = {:?}", [WRONG, FIX, BIG_FIX]);
    let task = format!("[[tasks]]\nid = 'a'\nprompt = 'Mend it'\nchecks = '{CHECK}'\n{lineup}");
    let graph = run(&world, "escalate = 1", &[task], &[]).expect(0).mission();
    assert_eq!(graph.states(), ["REJECTED", "PASSED", "SKIPPED"]);

    world.write("regatta.toml", "escalate = 1");
    let (right, spare) = (noting("echo right > answer"), noting("false"));
    let flags =
        ["Mend it", "--recipe", "migrate", "--check", CHECK, "--agent", &right, "--agent", &spare];
    fanout(&world, "a\n", &flags).expect(0);
    assert_eq!(ran(&world), ["cmd-1"]);
}

#[test]
fn an_attempt_has_its_own_effort_and_permissions_but_not_from_a_repository() {
    let world = laptop();
    let write = r#"echo "$REGATTA_EFFORT" > "$MARKS/$REGATTA_ATTEMPT_ID"; echo right > answer"#;
    let lineup =
        [format!("cmd,permissions=read-only:{write}"), format!("cmd, Effort=HIGH:{write}")];

    let mission = race(&world, &[&lineup[0], &lineup[1]], &[]).expect(0).mission();

    assert_eq!(
        (mission.states(), world.await_mark("cmd-2")),
        (vec!["FAILED", "PASSED"], vec!["high".to_owned()])
    );
    race(&world, &["claude,codex"], &[]).expect(2).says("an --agent of its own");
    race(&world, &["claude:opus,permissions=all"], &[]).expect(2).says("read-only");
    world.write("regatta.toml", "agents = ['claude,permissions=unrestricted']");
    race(&world, &[], &[])
        .expect(2)
        .says("a repository cannot set `agents` to give claude permissions");
}
