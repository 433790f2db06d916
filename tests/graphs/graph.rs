//! A graph of tasks from start to finish.

use rustix::process::Signal;

use crate::common::*;

#[test]
fn each_task_starts_from_the_winners_that_it_needs_and_all_end_on_one_branch() {
    let world = world();
    let tasks = [
        writer("lexer", "writes = 'lexer'"),
        format!(
            "[[tasks]]\nid = 'fix'\nprompt = 'Do fix'\nagents = ['{WRONG}', '{FIX}']\nchecks = '{CHECK}'\nneeds = 'lexer'\n"
        ),
        task("docs", "cat lexer answer > docs", "needs = ['lexer', 'fix']\nkind = 'docs'"),
    ];
    let mission = run(&world, "objective = 'Parse it'", &tasks, &[]).expect(0).mission();
    assert_eq!((mission.state(), text(&mission.node("fix")["winner"])), ("COMPLETE", "cmd-2"));
    assert_eq!(mission.file(&world, "docs"), "lexer\nright");
    assert_eq!(subjects(&world, &mission.branch()), ["Do lexer", "Do fix", "Do docs"]);
    let trailers =
        world.git(&["log", "-1", "--format=%(trailers)", text(&mission.node("fix")["commit"])]);
    assert_eq!(
        trailers,
        format!("Regatta-Mission: {}\nRegatta-Task: fix\nRegatta-Attempt: cmd-2", mission.id())
    );
    assert_eq!(world.git(&["status", "--porcelain"]) + &subjects(&world, "main").concat(), "");

    let id = mission.id();
    insta::assert_snapshot!(masked(&world, &world.regatta(&["show", id]).stdout), @r"
    Mission MISSION_ID (complete): Parse it

      task   state  winner  assurance   change           time  commit
      lexer  done   cmd-1   unverified  +1 -0 in 1 file  TIME  COMMIT
      fix    done   cmd-2   tested      +1 -1 in 1 file  TIME  COMMIT
      docs   done   cmd-1   unverified  +2 -0 in 1 file  TIME  COMMIT

    Tasks: 3 done. Together: +4 -1 in 3 files.
    Branch: regatta/MISSION_ID

      regatta show MISSION_ID TASK  # see a task's attempts and their evidence
      regatta diff MISSION_ID       # read the whole change
      regatta land MISSION_ID       # land it, a commit for each task
      regatta proof MISSION_ID      # export the signed evidence
    ");
    world.regatta(&["show", id, "fix"]).says("cmd-2 is the only survivor");
    world.regatta(&["diff", id, "fix/cmd-1"]).says("+worse");
    world
        .regatta(&["logs", id, "fix"])
        .says("fix/cmd-2: check `grep -q right answer`, exit status 0");
    world.regatta(&["stats"]).says(FIX);
    world.regatta(&["verify"]).expect(0);
    world.regatta(&["take", id]).expect(0);
    assert_eq!(world.read("docs"), "lexer\nright\n");
}

#[test]
fn a_failed_task_blocks_only_what_needs_it_and_retry_runs_just_that_part() {
    let world = world();
    let tasks = [
        task("free", r#"echo ran >> "$MARKS/free"; echo free > free"#, ""),
        task("shaky", r#"cat > "$MARKS/prompt"; test -e "$MARKS/go" && cp free shaky"#, ""),
        writer("next", "needs = 'shaky'"),
        writer("last", "needs = 'next'"),
    ];
    let held = run(&world, "", &tasks, &[]).expect(1).says("`shaky` failed").mission();
    assert_eq!(
        (held.phases(), held.changed(&world)),
        (vec!["DONE", "FAILED", "BLOCKED", "BLOCKED"], vec!["free".to_owned()])
    );
    world.regatta(&["land", held.id()]).expect(2).says("not complete");
    world.regatta(&["retry", held.id(), "free"]).expect(2).says("has not failed");

    world.mark("go");
    let mission = world.regatta(&["retry", held.id(), "--json"]).expect(0).mission();
    assert_eq!(mission.changed(&world), ["free", "last", "next", "shaky"]);
    assert_eq!((world.await_mark("free").len(), &mission.node("shaky")["round"]), (1, &2.into()));
    assert!(world.await_mark("prompt").concat().contains("An earlier round of this task failed"));
}

#[test]
fn an_agent_is_told_its_role_the_objective_what_came_before_and_its_inputs() {
    let world = world();
    world.write("../design.png", b"\x89PNG\n");
    let top = "objective = 'Ship the parser'\n[roles.writer]\nprompt = 'You write well.'\nmodel = 'large'\neffort = 'high'";
    let tasks = [
        task(
            "first",
            r#"echo 1 > one; echo '{"status": "done", "summary": "Made it one."}' > "$REGATTA_RESULT""#,
            "",
        ),
        task(
            "second",
            r#"cat > prompt; echo "$REGATTA_TASK_ID $REGATTA_MODEL $REGATTA_EFFORT" > told; cp "$REGATTA_INPUTS/design.png" ."#,
            "needs = 'first'\nrole = 'writer'\ninputs = 'design.png'\nwrites = ['prompt', 'told', '*.png']",
        ),
    ];
    let mission = run(&world, top, &tasks, &[]).expect(0).mission();
    let prompt = mission.file(&world, "prompt");
    for part in [
        "You write well.",
        "Ship the parser",
        "- `first`: Do first\n  Made it one.",
        "inputs/design.png",
        "*.png, prompt, told",
    ] {
        assert!(
            prompt.starts_with("Do second\n") && prompt.contains(part),
            "{part} is not in {prompt}"
        );
    }
    assert_eq!(mission.file(&world, "told"), "second large high");
    assert_eq!(world.git(&["cat-file", "-s", &format!("{}:design.png", mission.branch())]), "5");
    assert!(world.git(&["log", "--format=%s", &mission.branch()]).contains("Make it one"));
}

#[test]
fn a_kind_sets_the_stages_and_the_evidence() {
    let world = world();
    let racers = r#"agents = ['cmd:echo a > a.sh', 'cmd:echo b > a.md; echo b > b.md']"#;
    let tasks = [
        format!("[[tasks]]\nid = 'docs'\nprompt = 'Write'\nkind = 'docs'\n{racers}\n"),
        writer("bug", "kind = 'bugfix'"),
        task(
            "mend",
            "grep -q 'Do not edit' && echo 'HYPOTHESIS: a typo'; echo x > mend",
            "kind = 'repair'",
        ),
        task("look", "echo All is well.", "kind = 'review'"),
    ];
    let mission = run(&world, "", &tasks, &[]).expect(1).says("look: All is well.").mission();
    assert_eq!(mission.phases(), ["DONE", "FAILED", "DONE", "DONE"]);
    assert!(mission.failure("bug").contains("a bug fix needs one"));
    assert_eq!(mission.node("mend")["attempts"][0]["report"]["hypothesis"], "a typo");
    let jobs = crate::servers::cluster::explained(&world, mission.id());
    let kinds = |task: &str| {
        jobs.iter()
            .filter(|job| job["job"]["taskId"] == task)
            .map(|job| text(&job["job"]["kind"]))
            .collect::<String>()
    };
    assert!(mission.node("docs")["winner"] == "cmd-2" && !kinds("look").contains("CHECK"));
}

#[test]
fn a_check_that_cannot_start_refuses_the_mission_before_any_agent_runs() {
    let world = world();
    run(&world, "checks = 'no-such-tool'", &[task("a", r#"touch "$MARKS/ran""#, "")], &[])
        .expect(2)
        .says("cannot start");
    assert!(!world.path("marks/ran").exists());
}

#[test]
fn a_person_picks_for_a_task_and_the_graph_goes_on() {
    let world = world();
    let tasks = [format!(
        "[[tasks]]\nid = 'fix'\nprompt = 'Fix'\nagents = ['{FIX}', '{BIG_FIX}', 'cmd:echo > stray']\nwrites = ['answer', 'notes']\n"
    )];
    let id = run(&world, "pick = 'manual'", &tasks, &[])
        .expect(3)
        .says("fix/cmd-1")
        .mission()
        .id()
        .to_owned();
    world.regatta(&["pick", &id, "fix"]).expect(2).says("fix/ATTEMPT");
    world.regatta(&["pick", &id, "fix/cmd-3"]).expect(1);
    assert_eq!(
        world.regatta(&["pick", &id, "fix/cmd-2", "--json"]).expect(0).mission().changed(&world),
        ["answer", "notes"]
    );
}

fn half_done() -> [String; 3] {
    [
        task("first", r#"echo ran >> "$MARKS/first"; echo 1 > first"#, ""),
        task(
            "slow",
            &format!(r#"echo step >> slow; echo $$ >> "$MARKS/started"; {WAIT}"#),
            "needs = 'first'\nwrites = 'slow'",
        ),
        writer("last", "needs = 'slow'"),
    ]
}

#[test]
fn an_interrupted_or_killed_graph_resumes_with_its_work() {
    for (signal, world) in [(Signal::INT, world()), (Signal::KILL, laptop())] {
        let running = start_run(&world, "", &half_done(), &["--land"]);
        world.await_mark("started");
        running.signal(signal);
        running.finish();
        assert_eq!(show(&world, &latest(&world)).state(), "INTERRUPTED");
        world.mark("go");
        world.regatta(&["resume", &latest(&world)]).expect(0);
        assert_eq!(subjects(&world, "main"), ["Do first", "Do slow", "Do last"]);
        assert_eq!(
            (world.read("slow"), world.await_mark("first").len()),
            ("step\nstep\n".to_owned(), 1)
        );
        world.regatta(&["verify"]).expect(0);
    }
}

#[test]
fn a_cancelled_graph_stops_its_agents_and_starts_no_more() {
    let world = world();
    let running = start_run(&world, "", &half_done(), &[]);
    let agent = world.await_mark("started").remove(0);
    world.regatta(&["cancel", &latest(&world)]).expect(0);
    let mission = running.finish().expect(1).mission();
    assert_eq!(
        (mission.state(), mission.phase("last"), regatta_testkit::is_alive(&agent)),
        ("CANCELLED", "WAITING", false)
    );
    world.regatta(&["diff", mission.id(), "slow"]).says("+step");
    world.regatta(&["retry", mission.id()]).expect(2).says("cancelled");
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_task_runs_on_the_host_that_it_asks_for_or_says_why_not() {
    let (world, _cluster) = crate::servers::cluster::cluster(&["a", "b"], &[]);
    let on = |id: &str, host: &str, needs: &str| {
        task(id, &format!("ls > {id}"), &format!("host = 'workers.{host}'\nneeds = [{needs}]"))
    };
    let tasks = [
        on("one", "a", ""),
        on("two", "b", "'one'"),
        on("three", "a", "'two'"),
        on("four", "gone", ""),
    ];
    let mission = run(&world, "", &tasks, &[])
        .expect(0)
        .says("reassigned from workers.gone")
        .says("there is no such host")
        .mission();
    let jobs = crate::servers::cluster::explained(&world, mission.id());
    let agents = jobs
        .iter()
        .filter(|job| job["job"]["kind"] == "JOB_KIND_ATTEMPT")
        .map(|job| text(&job["job"]["host"]));
    assert_eq!(agents.take(3).collect::<Vec<_>>(), ["workers.a", "workers.b", "workers.a"]);
    assert!(mission.file(&world, "three").contains("one\nthree\ntwo"));
}

#[test]
fn a_red_base_is_announced_and_a_result_that_cannot_be_delivered_can_be_taken() {
    let world = laptop();
    let tasks = [task("fix", "echo right > answer", ""), writer("more", "needs = 'fix'")];
    let mission = run(&world, &format!("checks = '{CHECK}'"), &tasks, &[])
        .expect(0)
        .says("already fails on the base")
        .mission();
    world.git(&["branch", "--force", &mission.branch(), "main"]);
    world
        .regatta(&["revert", mission.id(), "more"])
        .expect(1)
        .says("could not be left as the branch");
    world.regatta(&["take", mission.id()]).expect(0);
    assert_eq!(world.git(&["status", "--porcelain"]), " M answer");
}
