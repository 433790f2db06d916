//! A race from start to finish.

use regatta_testkit::wait_for;

use crate::common::*;

#[test]
fn the_smallest_survivor_wins_and_the_output_says_why() {
    let world = world();
    let mut args = race_args(
        &[BIG_FIX, WRONG, FIX, "cmd:true", "cmd:echo right > answer; echo oops; exit 7"],
        &[],
    );
    args.retain(|arg| *arg != "--json");
    let ran = world.regatta(&args).expect(0);
    insta::assert_snapshot!(masked(&world, ran.stderr.split("\n\n").next().unwrap()), @r"
    Mission MISSION_ID: Give the right answer
      base     COMMIT in /repo
      lineup   cmd-1  cmd:echo right > answer; echo more > no…  Make the smallest change that does the job, reu…
               cmd-2  cmd:echo worse > answer                   Read the surrounding module first, and solve th…
               cmd-3  cmd:echo right > answer                   Look for the root cause one level up from where…
               cmd-4  cmd:true                                  Start with tests and evidence: show the present…
               cmd-5  cmd:echo right > answer; echo oops; exi…  Make the smallest change that does the job, reu…
      checks   grep -q right answer
      timeout  30m for each agent, 30m for each check
      budget   none: only the clock bounds what the agents spend
               cmd agents cannot be metered, and so cannot be capped
    ");
    insta::assert_snapshot!(masked(&world, &ran.stdout), @r"
    Mission MISSION_ID (complete): Give the right answer
    Assurance: tested, since cmd-3 passes `grep -q right answer`, which fails on the base.

         attempt  result     checks  change            time
      *  cmd-3    passed     1/1     +1 -1 in 1 file   TIME
         cmd-1    passed     1/1     +2 -1 in 2 files  TIME
         cmd-2    rejected   0/1     +1 -1 in 1 file   TIME
         cmd-4    unchanged                            TIME
         cmd-5    failed             +1 -1 in 1 file   TIME

      cmd-2: `grep -q right answer` failed
      cmd-5: exited with status 7: oops

    Winner: cmd-3 is the best of 2 survivors: it has the smallest diff, 2 lines to cmd-1's 3.
    The call was close.
    Branch: regatta/MISSION_ID

      regatta show MISSION_ID   # see the evidence on each
      regatta diff MISSION_ID   # read the winning change
      regatta land MISSION_ID   # commit it to main
      regatta take MISSION_ID   # apply it as uncommitted changes instead
    ");
    assert!(!ran.stderr.contains('\x1b'), "piped output is plain");
}

#[test]
fn the_repository_gains_one_branch_and_nothing_else() {
    let world = world();
    world.write("answer", "uncommitted\n");
    let state = || {
        let files = [".git/index", ".git/config", ".git/HEAD", "answer"]
            .map(|name| fs_err::read(world.path("repo").join(name)).unwrap());
        (files, world.git(&["worktree", "list"]), world.git(&["stash", "list"]))
    };
    let before = state();
    let meddler = "cmd:echo right > answer; git checkout -b mine; git config a.b c; git tag t; git stash; git stash apply";
    let mission = race(&world, &[meddler, WRONG], &[])
        .expect(0)
        .says("without your uncommitted changes")
        .mission();

    assert_eq!(state(), before);
    assert_eq!(
        world.git(&["for-each-ref", "--format=%(refname:short)"]),
        format!("main\n{}", mission.branch())
    );
    assert_eq!(world.git(&["rev-parse", &mission.branch()]), text(&mission.attempt(0)["commit"]));
    assert_eq!(mission.file(&world, "answer"), "right");
    world.git(&["fsck", "--strict"]);
}

#[test]
fn when_all_fail_it_says_how_and_the_losers_stay_readable() {
    let world = laptop();
    let ran = race(&world, &["cmd:echo thinking; echo worse > answer", "cmd:true"], &[]).expect(1);
    let mission = ran
        .says("cmd-1 failed `grep -q right answer`, as does the base; cmd-2 changed nothing")
        .mission();
    assert_eq!((mission.state(), mission.winner()), ("NO_WINNER", ""));
    assert_eq!(world.git(&["branch", "--list", "regatta/*"]), "");

    world.regatta(&["gc"]).expect(0);
    world.regatta(&["diff", mission.id(), "cmd-1"]).expect(0).says("-wrong\n+worse\n");
    world.regatta(&["logs", mission.id(), "1"]).expect(0).says("== cmd-1: agent ==\nthinking\n");
}

#[test]
fn each_of_sixteen_attempts_gets_the_task_and_its_own_approach() {
    let world = world();
    let agent = r#"cmd:cat > "$MARKS/$REGATTA_ATTEMPT_ID"; echo right > answer"#;
    assert_eq!(race(&world, &[agent], &["-n", "16"]).expect(0).mission().states(), ["PASSED"; 16]);
    let mut prompts: Vec<_> = (1..=16).map(|n| world.await_mark(&format!("cmd-{n}"))).collect();
    assert!(
        prompts.iter().all(|prompt| prompt[0] == "Give the right answer"
            && prompt.contains(&format!("    {CHECK}")))
    );
    prompts.sort();
    prompts.dedup();
    assert_eq!(prompts.len(), 16);
}

#[test]
fn a_long_task_from_a_file_and_the_users_approach_reach_the_agent() {
    let world = world();
    let long = "é".repeat(600_000);
    world.write("../task.md", format!("\u{feff}# Fix it\r\n\r\n{long}"));
    let args = [
        "race",
        "--task-file",
        "../task.md",
        "--agent",
        "cmd:cat > answer",
        "--approach",
        "Be right.",
    ];
    let mission =
        world.regatta(&[&args[..], &["--check", CHECK, "--json"]].concat()).expect(0).mission();
    let prompt = mission.file(&world, "answer");
    assert!(
        prompt.starts_with(&format!("# Fix it\n\n{long}\n"))
            && prompt.contains("Your approach: Be right.")
    );
    assert_eq!(mission.0["title"], "Fix it");
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn attempts_run_at_once_and_so_do_their_checks() {
    let world = world();
    let meet = |stage| {
        format!(
            r#"touch "$MARKS/{stage}-$REGATTA_ATTEMPT_ID"; until [ $(ls "$MARKS" | grep -c {stage}) = 3 ]; do sleep 0.05; done"#
        )
    };
    let (agent, check) = (
        format!("cmd:{}; echo right $REGATTA_ATTEMPT_ID > answer", meet("agent")),
        format!("{CHECK} && {{ {}; }}", meet("check")),
    );
    assert_eq!(
        race(&world, &[&agent], &["-n", "3", "--check", &check]).expect(0).mission().states(),
        ["PASSED"; 3]
    );
}

#[test]
fn two_commands_share_the_hosts_capacity() {
    let mut world = laptop();
    world.set("REGATTA_CAPACITY", "1");
    let alone =
        r#"cmd:mkdir "$MARKS/busy" && sleep 0.2 && rm -r "$MARKS/busy" && echo right > answer"#;
    for running in start_races(&world, 2, &[alone], &["-n", "3"]) {
        assert_eq!(running.finish().expect(0).mission().states(), ["PASSED"; 3]);
    }
}

#[test]
fn checks_see_the_commit_and_not_what_lies_around_it() {
    let world = world();
    let smuggler = "cmd:echo change > notes; echo right > answer.ignored";
    let mission = race(&world, &[smuggler, BIG_FIX], &["--check", "cat answer* | grep -q right"])
        .expect(0)
        .mission();
    assert_eq!(mission.states(), ["REJECTED", "PASSED"]);
}

#[test]
fn a_check_gets_an_earlier_ones_build_but_not_its_edits() {
    let world = world();
    let checks = [
        "--check",
        "touch built; echo right > answer",
        "--check",
        "test -e built && grep -q right answer",
    ];
    let mission = race(&world, &[WRONG, FIX], &checks).expect(0).mission();
    assert_eq!(
        (mission.states(), mission.changed(&world)),
        (vec!["REJECTED", "PASSED"], vec!["answer".to_owned()])
    );
}

#[test]
fn what_the_setup_makes_is_there_for_agents_and_checks_but_in_no_candidate() {
    let world = world();
    world.write("lockfile", "old\n");
    world.commit("Add a lockfile");
    let setup = "mkdir 'deps [1]'; echo right > 'deps [1]/lib'; echo new > lockfile";
    let more = [
        "--setup",
        setup,
        "--check",
        "grep -q new lockfile && grep -q right answer && ls deps*/lib",
    ];
    let mission =
        race(&world, &["cmd:grep -q new lockfile && cp deps*/lib answer", "cmd:true"], &more)
            .expect(0)
            .mission();
    assert_eq!(
        (mission.states(), mission.changed(&world)),
        (vec!["PASSED", "UNCHANGED"], vec!["answer".to_owned()])
    );
}

#[test]
fn a_candidate_that_cannot_be_checked_loses() {
    let world = world();
    let mission = race(
        &world,
        &["cmd:echo right > answer; touch broken", BIG_FIX],
        &["--setup", "! ls | grep broken"],
    );
    assert_eq!(
        mission.expect(0).says("cmd-1: the setup exited with status 1").mission().winner(),
        "cmd-2"
    );
}

#[test]
fn a_check_that_hangs_on_the_base_holds_nobody_up() {
    let world = world();
    let mission =
        race(&world, &[FIX], &["--check", "grep -q right answer || sleep 600"]).expect(0).mission();
    assert_eq!(mission.task().get("baseScorecard"), None);
}

#[test]
fn slow_checks_still_run_on_the_base() {
    let world = world();
    race(&world, &[WRONG], &["--check", "grep -q worse answer || sleep 2.5; false"])
        .expect(1)
        .says("as does the base");
}

#[test]
fn a_running_mission_can_be_watched_from_another_command() {
    let world = laptop();
    let running = world
        .start(&race_args(&[&format!("cmd:echo on my way; {WAIT}; echo right > answer")], &[]));
    let id = latest(&world);
    wait_for("progress", || {
        (show(&world, &id).attempt(0)["report"]["lastAction"] == "on my way").then_some(())
    });
    assert_eq!(show(&world, &id).state(), "RUNNING");
    world.regatta(&["logs", &id]).expect(0).says("== cmd-1: agent, so far ==\non my way\n");
    world.mark("go");
    assert_eq!(
        running.finish().expect(0).says("working     on my way").mission(),
        show(&world, &id)
    );
}

#[test]
fn missions_are_listed_newest_first() {
    let world = world();
    assert_eq!(
        world.regatta(&["list", "--json"]).json(),
        serde_json::json!({"missions": [], "more": false})
    );
    let [old, new] = [WRONG, FIX].map(|agent| race(&world, &[agent], &[]).mission());
    let listed = world.regatta(&["list", "--json"]).json();
    assert_eq!([&listed["missions"][0]["id"], &listed["missions"][1]["id"]], [new.id(), old.id()]);
    let table =
        world.regatta(&["list", "--limit", "1"]).expect(0).says("Give the right answer").stdout;
    assert!(table.contains(new.id()) && !table.contains(old.id()));
}

#[test]
fn the_demo_needs_only_a_shell_and_git() {
    let world = world();
    let mission =
        world.regatta(&["demo", "--json"]).expect(0).says("scripts, not models").mission();
    assert_eq!(
        (mission.winner(), mission.states()),
        ("scripted-minimal", vec!["PASSED", "REJECTED", "PASSED"])
    );
    assert_eq!(mission.task()["baseScorecard"]["checks"][0]["passed"], false);
    world.regatta(&["land", mission.id()]).expect(0).says("Landed on main");
}

#[test]
fn a_repository_can_be_given_by_its_url() {
    let world = laptop();
    world.git(&["clone", "--quiet", "--bare", ".", "../remote.git"]);
    let url = format!("file://{}", world.path("remote.git").display());
    let mission = race(&world, &[FIX], &["--repo", &url, "--land"])
        .expect(0)
        .says("Landed on main")
        .mission();
    assert_eq!(world.git(&["-C", "../remote.git", "show", "main:answer"]), "right");
    world.regatta(&["take", mission.id()]).expect(0);
    race(&world, &[FIX], &["--repo", &url, "--base", "nope"]).expect(2).says("is not a commit");
}
