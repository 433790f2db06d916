//! How many jobs a host runs at once, and which.

use std::collections::HashSet;

use regatta_testkit::{World, wait_for};
use serde_json::Value;

use crate::common::*;

/// A task that says that it has started, and goes on when its own mark or `go` is there.
fn waiting(id: &str, more: &str) -> String {
    let wait = format!(r#"until [ -e "$MARKS/go" ] || [ -e "$MARKS/{id}" ]; do sleep 0.1; done"#);
    task(id, &format!(r#"echo {id} >> "$MARKS/started"; {wait}; echo > {id}"#), more)
}

fn started(world: &World, count: usize) -> Vec<String> {
    wait_for("the agents", || {
        Some(world.await_mark("started")).filter(|started| started.len() >= count)
    })
}

fn agents(world: &World) -> Value {
    world.regatta(&["hosts", "--json"]).expect(0).json()["hosts"][0]["allowances"][0].clone()
}

#[test]
fn priorities_are_honoured_within_the_cap_which_hosts_names() {
    let mut world = laptop();
    world.set("REGATTA_CAPACITY", "1");
    let running = start_run(
        &world,
        "",
        &[waiting("low", "priority = -1"), waiting("plain", ""), waiting("high", "priority = 9")],
        &[],
    );
    started(&world, 1);
    assert_eq!(
        agents(&world),
        serde_json::json!({"jobs": "agents", "running": 1, "limit": 1, "binding": "cap"})
    );
    world.regatta(&["hosts"]).says("1 agents (cap)");
    world.mark("go");
    running.finish().expect(0);
    assert_eq!(started(&world, 3), ["high", "plain", "low"]);
}

#[test]
fn a_large_mission_does_not_starve_a_small_one() {
    let mut world = laptop();
    world.set("REGATTA_CAPACITY", "3");
    let large = start_run(
        &world,
        "",
        &(0..6).map(|number| waiting(&format!("large{number}"), "")).collect::<Vec<_>>(),
        &[],
    );
    started(&world, 3);
    let small = start_run(&world, "", &[waiting("small", "")], &[]);
    let commands_waiting = || {
        let wishes = fs_err::read_dir(world.path("state/host/slots/wishes")).unwrap().flatten();
        wishes
            .map(|entry| entry.file_name().into_string().unwrap().split_off(7))
            .collect::<HashSet<_>>()
            .len()
    };
    // One freed slot goes to the check of its base, and the next to its agent.
    for freed in 0..2 {
        wait_for("both to wait", || {
            (commands_waiting() == 2 || started(&world, 3).contains(&"small".into())).then_some(())
        });
        world.mark(&started(&world, 3)[freed]);
        started(&world, 4 + freed);
    }
    assert!(started(&world, 5)[..5].contains(&"small".to_owned()));
    world.mark("go");
    [large, small].into_iter().for_each(|mission| drop(mission.finish().expect(0)));
}

#[test]
fn a_providers_limit_holds() {
    let mut world = laptop();
    world.set("REGATTA_PROVIDER_LIMITS", "cmd=1");
    let alone = |id: &str| {
        task(
            id,
            &format!(r#"mkdir "$MARKS/busy" && sleep 0.2 && rm -r "$MARKS/busy" && echo > {id}"#),
            "",
        )
    };
    run(&world, "", &["a", "b", "c"].map(alone), &[]).expect(0);
    world
        .set("REGATTA_PROVIDER_LIMITS", "robot=1")
        .regatta(&["hosts"])
        .expect(2)
        .says("no agent called `robot`");
}

#[test]
fn few_file_descriptors_mean_fewer_jobs_and_no_failures() {
    let world = laptop();
    world.install(world.program());
    let tasks: Vec<String> = (0..24)
        .map(|number| task(&format!("t{number}"), &format!("sleep 0.3; echo > t{number}"), ""))
        .collect();
    world.write("../mission.toml", format!("checks = 'true'\n{}", tasks.concat()));
    let output = world.sh("ulimit -n 200; regatta hosts; regatta run ../mission.toml");
    assert!(output.contains("agents (file descriptors)") && output.contains("24 done"), "{output}");
}
