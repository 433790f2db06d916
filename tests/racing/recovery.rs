//! Ctrl-C, `kill -9`, sleep, `cancel` and `resume`.

use std::time::Duration;

use regatta_testkit::{Running, World, is_alive, wait_for};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::*;
use crate::safety::launcher::DAEMON;

const COUNT: &str = r#"echo $$ >> "$MARKS/$REGATTA_ATTEMPT_ID""#;

/// A race in which `cmd-1` has lost, and `cmd-2` has done half its work and waits for `go`.
fn half_way(world: &World, before_waiting: &str) -> (Running, String) {
    let quick = format!("cmd:{COUNT}; echo worse > answer");
    let slow =
        format!("cmd:echo step >> half; {before_waiting}; {COUNT}; {WAIT}; echo right > answer");
    let running = world.start(&race_args(&[&quick, &slow], &[]));
    let id = latest(world);
    world.await_mark("cmd-2");
    wait_for("cmd-1 to lose", || (show(world, &id).states()[0] == "REJECTED").then_some(()));
    (running, id)
}

fn runs(world: &World) -> [usize; 2] {
    ["cmd-1", "cmd-2"].map(|attempt| world.await_mark(attempt).len())
}

fn await_death(pid: &str) {
    wait_for("a process to die", || (!is_alive(pid)).then_some(()));
}

fn kill(running: Running) {
    running.signal(Signal::KILL);
    running.finish();
}

#[test]
fn ctrl_c_keeps_the_work_and_resume_carries_on_from_it() {
    for signal in [Signal::INT, Signal::TERM] {
        let world = world();
        let (running, id) = half_way(&world, "true");
        running.signal(signal);
        let stopped = running.finish().expect(130).says(&format!("regatta resume {id}")).mission();
        assert_eq!(
            (stopped.state(), stopped.states()),
            ("INTERRUPTED", vec!["REJECTED", "STOPPED"])
        );
        assert!(!is_alive(&world.await_mark("cmd-2")[0]));
        world.regatta(&["diff", &id, "cmd-2"]).says("+step");

        world.mark("go");
        let mission = world.regatta(&["resume", &id, "--json"]).expect(0).mission();
        assert_eq!((runs(&world), mission.file(&world, "half")), ([1, 2], "step\nstep".into()));
        world.regatta(&["verify"]).expect(0);
    }
}

#[test]
fn kept_work_outlives_its_worktree() {
    let world = laptop();
    let (running, id) = half_way(&world, "true");
    running.signal(Signal::INT);
    running.finish().expect(130);
    fs_err::remove_dir_all(world.path("state/host")).unwrap();
    world.mark("go");
    assert_eq!(
        world.regatta(&["resume", &id, "--json"]).expect(0).mission().file(&world, "half"),
        "step\nstep"
    );
}

#[test]
fn kill_9_leaves_no_process_and_resume_finishes() {
    let world = laptop();
    let (running, id) = half_way(&world, DAEMON);
    kill(running);
    await_death(&world.await_mark("cmd-2")[0]);
    await_death(&world.await_mark("pids")[0]);
    assert_eq!(show(&world, &id).state(), "INTERRUPTED");
    world.regatta(&["gc"]).says("it holds work that is in no commit");

    world.mark("go");
    let mission = world.regatta(&["resume", &id, "--json"]).expect(0).mission();
    assert_eq!((runs(&world), mission.file(&world, "half")), ([1, 2], "step\nstep".into()));
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn strays_are_swept_even_if_their_supervisor_was_killed_too() {
    let world = laptop();
    let (running, id) = half_way(
        &world,
        r#"[ -e "$MARKS/go" ] || { sleep 600 & printf '%s\n' $PPID $! > "$MARKS/pids"; }"#,
    );
    let [supervisor, stray] = world.await_mark("pids").try_into().unwrap();
    running.signal(Signal::STOP);
    kill_process(Pid::from_raw(supervisor.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    kill(running);
    await_death(&world.await_mark("cmd-2")[0]);
    assert!(is_alive(&stray));

    world.mark("go");
    world.regatta(&["resume", &id]).expect(0);
    assert!(!is_alive(&stray));
}

#[test]
fn an_agent_that_finished_unseen_is_not_run_again() {
    let world = laptop();
    let (running, id) = half_way(&world, "true");
    running.signal(Signal::STOP);
    world.mark("go");
    await_death(&world.await_mark("cmd-2")[0]);
    kill(running);
    assert_eq!(world.regatta(&["resume", &id, "--json"]).expect(0).mission().winner(), "cmd-2");
    assert_eq!(runs(&world), [1, 1]);
}

#[test]
fn a_kill_at_any_moment_still_lands_once() {
    for delay in (0..600).step_by(40) {
        let world = laptop();
        let mut running = world.start(&race_args(&[FIX, WRONG], &["--land"]));
        wait_for("the lineup", || running.stderr().contains("lineup").then_some(()));
        let id = latest(&world);
        for _ in 0..2 {
            // Not a wait for anything: this picks the moment.
            std::thread::sleep(Duration::from_millis(delay));
            drop(running);
            running = world.start(&["resume", &id]);
        }
        running.finish().expect(0).says("Landed on main");
        assert_eq!(
            [world.git(&["rev-list", "--count", "main"]), world.git(&["status", "--porcelain"])],
            ["2", ""]
        );
        world.regatta(&["verify"]).expect(0);
        assert!(
            !world.regatta(&["gc"]).stdout.contains("Kept"),
            "a worktree leaked after {delay} ms"
        );
        assert_eq!(
            fs_err::read_dir(world.path("state/host/jobs")).unwrap().count(),
            0,
            "after {delay} ms"
        );
    }
}

#[test]
fn a_sleep_restarts_nothing_and_nobody_takes_the_mission_over() {
    let world = laptop();
    let (running, id) = half_way(&world, "true");
    running.signal(Signal::STOP);
    let second = world.start(&["resume", &id]);
    // Longer than a host's sample stays fresh, which is the longest period that Regatta has.
    std::thread::sleep(Duration::from_secs(11));
    running.signal(Signal::CONT);
    world.mark("go");
    running.finish().expect(0);
    second.finish().expect(0);
    assert_eq!(runs(&world), [1, 1]);
}

#[test]
fn cancel_stops_another_commands_race_for_good() {
    let world = world();
    let (running, id) = half_way(&world, "true");
    assert_eq!(world.regatta(&["cancel", &id, "--json"]).expect(0).mission().state(), "CANCELLED");
    assert!(!is_alive(&world.await_mark("cmd-2")[0]));
    assert_eq!(running.finish().expect(1).mission().state(), "CANCELLED");
    world.regatta(&["resume", &id]).expect(2).says("was cancelled");
    world.regatta(&["take", &id, "cmd-2"]).expect(0);
    assert_eq!(world.read("half"), "step\n");
}

#[test]
fn cancel_after_a_crash_keeps_the_work_and_starts_no_agent() {
    let world = laptop();
    let (running, id) = half_way(&world, "true");
    kill(running);
    world.regatta(&["cancel", &id]).expect(0);
    world.regatta(&["diff", &id, "cmd-2"]).says("+step");
    assert_eq!(runs(&world), [1, 1]);
    world.regatta(&["gc"]).says("2 idle worktrees and 1 mirror");
}

#[test]
fn a_passing_fault_of_the_surroundings_ends_no_attempt() {
    let world = laptop();
    let (running, id) = half_way(&world, "true");
    kill(running);
    world.mark("go");
    fs_err::rename(world.path("repo/.git"), world.path("moved.git")).unwrap();
    world.regatta(&["resume", &id]).expect(4).says("put the repository back");
    fs_err::rename(world.path("moved.git"), world.path("repo/.git")).unwrap();
    let mission = world.regatta(&["resume", &id, "--json"]).expect(0).mission();
    assert_eq!((runs(&world), mission.file(&world, "half")), ([1, 2], "step\nstep".into()));
}

#[test]
fn a_pick_does_not_wait_for_another_races_agents() {
    let mut world = laptop();
    world.set("REGATTA_CAPACITY", "1");
    let waiting = race(&world, &[FIX], &["--pick", "manual"]).expect(3).mission();
    let _busy = world.start(&race_args(&[&format!("cmd:{COUNT}; {WAIT}")], &[]));
    world.await_mark("cmd-1");
    world.regatta(&["pick", waiting.id(), "1"]).expect(0);
}
