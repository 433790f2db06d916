//! What every job is held to: its environment, its time, its process tree and its writes.

use regatta_testkit::is_alive;

use crate::common::*;

/// Starts a process that leaves the job's session, forgets its environment and ignores SIGTERM.
pub const DAEMON: &str = r#"(env -i setsid /bin/sh -c 'trap "" TERM; echo $$ >> "$0"; while :; do sleep 1; done' "$MARKS/pids" &);
    until [ -s "$MARKS/pids" ]; do sleep 0.05; done"#;

#[test]
fn jobs_see_only_allowed_variables() {
    let mut world = laptop();
    world
        .set("GITHUB_TOKEN", "secret")
        .set("ANTHROPIC_API_KEY", "secret")
        .set("WANTED", "passed on");
    let dump = |name| format!(r#"env > "$MARKS/{name}"; echo right > answer"#);
    let more = [
        "--check",
        &dump("check"),
        "--setup",
        "test -n \"$WANTED\"",
        "--env",
        "WANTED",
        "--env",
        "MARKS",
    ];
    race(&world, &[&format!("cmd:{}", dump("agent"))], &more).expect(0);
    for job in ["agent", "check"] {
        let env = world.await_mark(job).join("\n");
        assert!(
            env.contains("WANTED=passed on")
                && !env.contains("secret")
                && !env.contains("REGATTA_HOME"),
            "{env}"
        );
    }
}

#[test]
fn a_timeout_ends_the_whole_tree_and_keeps_the_work() {
    let world = world();
    let slow = format!("{FIX}; {DAEMON}; sleep 600");
    let mission = race(&world, &[&slow, BIG_FIX], &["--timeout", "3s"])
        .expect(0)
        .says("cmd-1: timed out after 3s")
        .mission();
    assert_eq!((mission.states(), mission.winner()), (vec!["FAILED", "PASSED"], "cmd-2"));
    assert!(!is_alive(&world.await_mark("pids")[0]));
    world.regatta(&["diff", mission.id(), "cmd-1"]).says("+right");
}

#[test]
fn what_an_agent_leaves_running_ends_with_it() {
    let world = laptop();
    race(&world, &[&format!("{FIX}; {DAEMON}")], &[]).expect(0);
    assert!(!is_alive(&world.await_mark("pids")[0]));
}

#[test]
fn a_check_has_its_own_timeout() {
    let world = laptop();
    let more = ["--check", "grep -q wrong answer || sleep 600", "--check-timeout", "1s"];
    race(&world, &[FIX], &more).expect(1).says("cmd-1 timed out in");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux confines writes")]
fn jobs_write_only_where_they_may() {
    let mut world = laptop();
    let places =
        ["repo/escaped", "repo/.git/escaped", "home/escaped", "state/escaped", "tmp/escaped"]
            .map(|place| world.path(place));
    let escape: String =
        places.iter().map(|place| format!("touch '{}'; ", place.display())).collect();
    let agent = format!(r#"cmd:{escape} echo right > "$TMPDIR/a" && mv "$TMPDIR/a" answer"#);
    let more = ["--setup", &format!("{escape} true"), "--check", &format!("{escape} {CHECK}")];

    let ran = race(&world, &[&agent], &more).expect(0);
    assert!(
        !ran.stderr.contains("without a sandbox"),
        "this test needs Linux 5.19 or later with Landlock on"
    );
    assert_eq!(places.each_ref().map(|place| place.exists()), [false; 5]);

    world.set("REGATTA_CONFINE", "false");
    race(&world, &[&agent], &more).expect(0).says("without a sandbox");
    assert_eq!(places.each_ref().map(|place| place.exists()), [true; 5]);
}

#[test]
fn an_agents_text_cannot_steer_the_terminal() {
    let world = laptop();
    let agent = r"cmd:printf 'a\033]0;title\007b\033[2J\377\rc\n'; exit 1";
    let ran =
        world.regatta(&["race", "Fix \x1b[31mit", "--agent", agent, "--check", CHECK]).expect(1);
    let id = latest(&world);
    let later =
        [&["show", &id][..], &["logs", &id], &["list"]].map(|args| world.regatta(args).stdout);
    let all = [ran.stdout, ran.stderr, later.concat()].concat();
    assert!(!all.contains(['\x1b', '\x07', '\r']) && all.contains(r"\rc"), "{all:?}");
}

#[test]
fn an_agent_that_signals_its_supervisor_is_not_started_again() {
    let mut world = laptop();
    // In the sandbox it could not.
    world.set("REGATTA_CONFINE", "false");
    race(&world, &[r#"cmd:echo run >> "$MARKS/runs"; kill $PPID; sleep 600"#], &[])
        .expect(1)
        .says("killed by signal 15");
    assert_eq!(world.await_mark("runs"), ["run"]);
}
