//! Terms, their digest, approvals, and what else admission refuses.

use regatta_testkit::World;

use crate::common::*;

const TELLTALE: &str = r#"cmd:echo ran >> "$MARKS/ran"; echo right > answer"#;

fn digest(world: &World, more: &[&str]) -> String {
    let terms = race(world, &[TELLTALE], &[more, &["--dry-run"]].concat()).expect(0).json();
    text(&terms["spec"]["digest"]).to_owned()
}

fn needs_approval(world: &World) {
    race(world, &[TELLTALE], &[]).expect(3).says("wants an approval above $5.00");
}

#[test]
fn a_command_can_be_held_to_the_terms_that_were_read() {
    let world = world();
    let read = digest(&world, &[]);
    race(&world, &[TELLTALE], &["--terms", &read, "--setup", "true"])
        .expect(2)
        .says("not the one given");
    race(&world, &[TELLTALE], &["--terms", &read[..8]]).expect(2);
    assert!(!world.path("marks/ran").exists());
    let mission = race(&world, &[TELLTALE], &["--terms", &read[..16]]).expect(0).mission();
    assert_eq!(mission.0["spec"]["digest"], read);
}

#[test]
fn an_approval_is_for_one_mission_with_exactly_those_terms() {
    let mut world = laptop();
    world.set("REGATTA_APPROVE_ABOVE", "5");
    let read = digest(&world, &[]);
    needs_approval(&world);
    world.regatta(&["approve"]).expect(0).says(&read).says("Give the right answer").says(TELLTALE);
    world.regatta(&["approve", &read[..6]]).expect(2).says("too little of a digest");
    world.regatta(&["approve", &read, "--no-start"]).expect(0);

    race(&world, &[TELLTALE], &["--land"]).expect(3);
    assert!(!world.path("marks/ran").exists());
    race(&world, &[TELLTALE], &[]).expect(0);
    needs_approval(&world);
    world.regatta(&["approve", &read, "--reject"]).expect(0);
    world.regatta(&["approve", &read]).expect(2).says("no terms");

    world.regatta(&["approve", &digest(&world, &["--land"])]).expect(0).says("Landed on main");
    assert_eq!((world.await_mark("ran").len(), world.read("answer")), (2, "right\n".into()));
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn on_a_cluster_a_submitter_cannot_approve() {
    let (mut world, _cluster) =
        crate::servers::cluster::cluster(&["a"], &[("REGATTA_APPROVE_ABOVE", "5")]);
    let [submitter, approver] = ["submit", "approve"].map(|role| {
        world
            .regatta(&["tokens", "create", role, "--role", role])
            .expect(0)
            .stdout
            .trim()
            .to_owned()
    });
    world.set("REGATTA_TOKEN", &submitter);
    let read = digest(&world, &[]);
    needs_approval(&world);
    world.regatta(&["approve", &read]).expect(2).says("approve");
    world.set("REGATTA_TOKEN", approver).regatta(&["approve", &read]).expect(0);
    let id = latest(&world);
    let mission = world
        .set("REGATTA_TOKEN", submitter)
        .regatta(&["resume", &id, "--json"])
        .expect(0)
        .mission();
    assert_eq!(mission.file(&world, "answer"), "right");
    world
        .regatta(&["spend", "--by", "holder,agent", "--csv"])
        .expect(0)
        .says("submit,cmd,unknown,unknown,1,,");
}

#[test]
fn a_repository_cannot_set_the_policy_that_it_is_under() {
    let world = laptop();
    for line in [
        "approve_above = 900",
        "require_budget = false",
        "webhook = 'http://localhost/'",
        "notify_command = 'x'",
        "[prices.opus]",
    ] {
        world.write("regatta.toml", line);
        race(&world, &[FIX], &[]).expect(2).says("regatta.toml");
    }
}

#[test]
fn a_task_has_one_open_race_and_none_while_a_note_waits() {
    let world = world();
    let agent = format!(r#"cmd:echo > "$MARKS/started"; {WAIT}; echo right > answer"#);
    let first = world.start(&race_args(&[&agent], &["--task-key", "bug-7"]));
    world.await_mark("started");
    let id = latest(&world);
    let second = || race(&world, &[FIX], &["--task-key", "bug-7"]);
    second().expect(2).says(&format!("mission {id} is racing on this task already"));
    world.regatta(&["steer", &id, "Be brief", "--when-idle"]).expect(0);
    second().expect(2).says("has not been delivered").says("--withdraw");
    assert_eq!(latest(&world), id);

    world.mark("go");
    first.finish().expect(0);
    second().expect(0);
}
