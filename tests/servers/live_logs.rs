//! The logs of jobs that are still running.

use regatta_testkit::wait_for;

use crate::common::*;

#[test]
fn a_log_is_followed_from_an_agents_first_line_to_a_checks_last() {
    let world = world();
    let agent = format!("cmd:echo one; printf tw; {WAIT}; echo o; echo right > answer");
    let check = format!("{CHECK} || exit 1; echo checking; {}; printf checked", until("on"));
    let racing = world.start(&race_args(&[&agent], &["--check", &check]));
    let id = latest(&world);
    let following = world.start(&["logs", &id, "1", "--follow"]);
    let sees = |line: &str| wait_for(line, || following.stdout().contains(line).then_some(()));

    sees("one\n");
    world.regatta(&["logs", &id]).expect(0).says("cmd-1: agent, so far ==\none\n");
    world.mark("go");
    sees("checking\n");
    world.mark("on");

    racing.finish().expect(0);
    let printed = following.finish().expect(0).stdout;
    let lines = Vec::from_iter(printed.lines().filter(|line| !line.starts_with("== ")));
    assert_eq!(lines, ["one", "two", "checking", "checked"], "{printed}");
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_running_jobs_log_has_none_of_its_own_secrets_on_any_replica() {
    let (world, cluster) = crate::servers::cluster::cluster(&["a"], &[]);
    world.write(".worktreeinclude", ".env.ignored\n");
    world.write(".env.ignored", "API_KEY=k7Qm2Zx9Lp4Rt8Vw1Yb5\n");
    world.commit("Include a file");
    let id = crate::servers::cluster::detach(&world, &format!("cmd:cat .env.ignored; {WAIT}"), &[]);

    let read =
        || world.regatta(&["logs", &id, "--server", &cluster.url("scheduler-2")]).expect(0).stdout;
    let log = wait_for("the line", || Some(read()).filter(|log| log.contains("API_KEY=")));

    assert!(!log.contains("k7Qm"), "{log}");
    world.regatta(&["cancel", &id]);
}
