//! Attempts that wait for a usage limit to be reset.

use regatta_testkit::{World, wait_for};

use crate::common::*;

/// An agent that is refused for `seconds` from its first run, notes the time of each run, and then does the task.
fn limited_for(seconds: u32) -> String {
    format!(
        r#"cmd:date +%s >> "$MARKS/runs"; reset=$(( $(head -n 1 "$MARKS/runs") + {seconds} ))
        if [ "$(date +%s)" -lt $reset ]; then touch begun; echo "Claude AI usage limit reached|$reset"; exit 1; fi
        echo right > answer"#
    )
}

fn await_states(world: &World, states: &[&str]) -> String {
    let id = latest(world);
    wait_for("the attempts' states", || (show(world, &id).states() == states).then_some(()));
    id
}

#[test]
fn it_waits_without_a_slot_or_a_clock_and_through_a_restart_and_then_carries_on() {
    let mut world = laptop();
    world.set("REGATTA_CAPACITY", "1");
    let killed = world.start(&race_args(&[&limited_for(15), WRONG], &["--timeout", "5s"]));
    let id = await_states(&world, &["PARKED", "REJECTED"]);
    drop(killed);

    let mission = world.regatta(&["resume", &id, "--json"]).expect(0).mission();

    assert_eq!(
        (mission.winner(), mission.changed(&world)),
        ("cmd-1", vec!["answer".into(), "begun".into()])
    );
    assert_eq!(world.await_mark("runs").len(), 2);
}

#[test]
fn the_time_is_shown_and_told_and_the_user_can_decide_without_it() {
    let mut world = world();
    world
        .set("REGATTA_NOTIFY_COMMAND", r#"echo "$REGATTA_TEXT" >> "$MARKS/told""#)
        .set("TZ", "Asia/Tokyo");
    let running = world.start(&race_args(&[&limited_for(7200), FIX], &[]));
    let id = await_states(&world, &["PARKED", "PASSED"]);

    world
        .regatta(&["show", &id])
        .says("cmd-1: waits until ")
        .says(" JST: Claude AI usage limit")
        .says("regatta finish");
    if std::env::var_os("REGATTA_TEST_CLUSTER").is_none() {
        assert!(
            world.await_mark("told")[0]
                .contains("cmd-1 has reached a usage limit, and waits until 20")
        );
    }
    world.regatta(&["finish", &id]).expect(0);

    assert_eq!(running.finish().expect(0).says("parked").mission().winner(), "cmd-2");
}

#[test]
fn under_escalation_the_next_attempt_stands_in_for_it() {
    let mission = race(&laptop(), &[&limited_for(7200), FIX, BIG_FIX], &["--escalate", "1"])
        .expect(0)
        .mission();
    assert_eq!(mission.states(), ["STOPPED", "PASSED", "SKIPPED"]);
}
