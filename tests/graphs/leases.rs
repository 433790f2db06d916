//! Which tasks may run at once, and what each may change.

use rustix::process::Signal;

use crate::common::*;

/// An agent that fails if another is between the same two lines.
fn alone(script: &str) -> String {
    format!(r#"mkdir "$MARKS/busy" && {script} && sleep 0.2 && rm -r "$MARKS/busy""#)
}

#[test]
fn tasks_whose_paths_overlap_take_turns_and_the_others_run_at_once() {
    let world = world();
    let append = |id: &str, paths: &str| {
        task(id, &alone(&format!("mkdir -p src && echo {id} >> src/log")), paths)
    };
    let meet = |id: &str, other: &str| {
        task(
            id,
            &format!(r#"touch "$MARKS/{id}"; {}; echo > {id}.txt"#, until(other)),
            &format!("writes = '{id}.*'\nreads = 'answer'"),
        )
    };
    let tasks = [
        append("a", "writes = './src/'"),
        append("b", r"writes = 'src\log'"),
        task("reader", &alone("cp src/log copy"), "reads = 'src/*'\nwrites = 'copy'"),
        append("c", "writes = 'src/l?g'"),
        meet("left", "right"),
        meet("right", "left"),
    ];
    let mission = run(&world, "", &tasks, &[]).expect(0).mission();
    assert_eq!(
        [mission.file(&world, "src/log"), mission.file(&world, "copy")],
        ["a\nb\nc", "a\nb"]
    );
}

#[test]
fn the_attempts_of_a_race_share_their_lease() {
    let world = world();
    let meet = format!(
        r#"touch "$MARKS/$REGATTA_ATTEMPT_ID"; {}; {}; echo > a"#,
        until("cmd-1"),
        until("cmd-2")
    );
    run(&world, "", &[task("a", &meet, "writes = 'a'\nattempts = 2")], &[]).expect(0);
}

#[test]
fn work_outside_the_lease_is_ineligible_with_its_paths() {
    let world = world();
    let tasks = [
        format!(
            "[[tasks]]\nid = 'race'\nprompt = 'p'\nwrites = 'answer'\nagents = ['{BIG_FIX}', 'cmd:printf \"1\\n2\\n3\\n\" > answer']\n"
        ),
        task("mover", "mkdir in && mv .gitignore in/", "writes = 'in'"),
        task("reader", "echo > scribble", "writes = []"),
    ];
    let mission = run(&world, "", &tasks, &[]).expect(1).mission();
    assert_eq!(
        (mission.phases(), mission.changed(&world)),
        (vec!["DONE", "FAILED", "FAILED"], vec!["answer".to_owned()])
    );
    world.regatta(&["show", mission.id(), "race"]).says("writes outside its lease: notes");
    assert!(mission.failure("mover").ends_with("it writes outside its lease: .gitignore"));
    assert!(mission.failure("reader").ends_with("it is read-only, and changes scribble"));
}

fn holder() -> [String; 1] {
    [task(
        "holder",
        &format!(r#"echo $$ >> "$MARKS/started"; {WAIT}; echo holder >> log"#),
        "writes = 'log'",
    )]
}

#[test]
fn another_mission_waits_for_the_lease_and_starts_from_what_landed() {
    let world = world();
    let first = start_run(&world, "", &holder(), &["--land"]);
    world.await_mark("started");
    let earlier = latest(&world);
    let second = start_run(
        &world,
        "",
        &[task("next", "echo next >> log", "writes = 'log'"), writer("free", "writes = 'free'")],
        &["--land"],
    );
    regatta_testkit::wait_for("the second mission", || (latest(&world) != earlier).then_some(()));
    await_phase(&world, "free", &["DONE"]);
    assert_eq!(show(&world, &latest(&world)).phase("next"), "AWAITING_LEASE");
    world.mark("go");
    first.finish().expect(0);
    second.finish().expect(0);
    assert_eq!(
        (world.read("log"), subjects(&world, "main")),
        (
            "holder\nnext\n".to_owned(),
            ["Do free", "Do holder", "Do next"].map(String::from).to_vec()
        )
    );
}

#[test]
fn a_lease_lapses_with_its_holder_who_then_has_to_wait_in_turn() {
    let world = laptop();
    let first = start_run(&world, "", &holder(), &[]);
    world.await_mark("started");
    let gone = latest(&world);
    first.signal(Signal::KILL);
    first.finish();
    let script = format!(r#"echo > "$MARKS/second"; {}; echo next >> log"#, until("release"));
    let second = start_run(&world, "", &[task("next", &script, "writes = 'log'")], &[]);
    world.await_mark("second");
    let resumed = world.start(&["resume", &gone]);
    regatta_testkit::wait_for("the lease", || {
        (show(&world, &gone).phase("holder") == "AWAITING_LEASE").then_some(())
    });
    assert_eq!(world.await_mark("started").len(), 1);
    ["release", "go"].iter().for_each(|mark| world.mark(mark));
    second.finish().expect(0);
    resumed.finish().expect(0);
}

#[test]
fn a_lease_lasts_until_the_agents_that_lost_have_stopped() {
    let mut world = laptop();
    world.set("REGATTA_FIRST", "true");
    let stubborn = format!(r#"cmd:trap "" TERM; echo > "$MARKS/go"; {}"#, until("never"));
    let race = format!(
        "[[tasks]]\nid = 'a'\nprompt = 'p'\nwrites = 'a'\nagents = ['{stubborn}', 'cmd:{WAIT}; echo > a']\n"
    );
    run(&world, "", &[race, task("b", "echo b >> a", "writes = 'a'")], &[]).expect(0);
}

#[test]
fn an_interrupted_holder_goes_on_however_many_wait_behind_it() {
    let world = laptop();
    let waiters = (0..520)
        .map(|at| task(&format!("t{at}"), r#"echo > "$MARKS/next"; sleep 60"#, "writes = 'log'"));
    let running =
        start_run(&world, "", &holder().into_iter().chain(waiters).collect::<Vec<_>>(), &[]);
    world.await_mark("started");
    running.signal(Signal::INT);
    running.finish().expect(130);
    world.mark("go");
    let resumed = world.start(&["resume", &latest(&world)]);
    world.await_mark("next");
    resumed.signal(Signal::INT);
    resumed.finish().expect(130);
}
