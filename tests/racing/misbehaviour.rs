//! Agents that wreck their repository, hang, flood, or fail without saying so in their exit status.

use regatta_testkit::{World, is_alive, wait_for};

use crate::common::*;

const RESULT: &str = r#"echo '{"type":"result","is_error":false,"result":"Done."}'"#;

/// Puts a script in Claude Code's place.
fn with_claude(script: &str) -> World {
    let mut world = laptop();
    world.set("REGATTA_COOLDOWN", "50ms");
    world.write("../bin/claude", format!("#!/bin/sh\n{script}\n"));
    world
}

#[test]
fn work_is_captured_whatever_the_agent_does_to_git() {
    let clash = "git commit -qam mine && git checkout -qb side HEAD~ && echo side > answer && git commit -qam side && git checkout -q -";
    let world = world();
    for (deed, changed, note) in [
        ("git commit -qam mine", &["answer"][..], ""),
        ("git checkout -qb elsewhere && git commit -qam mine", &["answer"], ""),
        ("git commit -qam mine && git reset -q HEAD~", &["answer"], ""),
        ("rm -rf .git", &["answer"], ""),
        ("rm -rf .git && git init -q && git add answer", &["answer"], ""),
        (
            "git update-index --assume-unchanged answer && echo answer >> .git/info/exclude",
            &["answer"],
            "",
        ),
        ("touch new && git stash -q", &["answer", "new"], "its stash"),
        ("touch new && git stash -qu", &["answer", "new"], "its stash"),
        (
            "git commit -qam mine && echo more >> .gitignore && git stash -q",
            &[".gitignore", "answer"],
            "its stash",
        ),
        (
            "touch a.ignored && git add -f a.ignored && git commit -qam mine",
            &["a.ignored", "answer"],
            "",
        ),
        ("touch gone && git add gone && git commit -qm gone && rm gone", &["answer"], ""),
        ("git sparse-checkout set --no-cone /answer", &["answer"], ""),
        (
            "git checkout -q . && git worktree add -q inner && cd inner && echo right > answer && git commit -qam mine",
            &["answer"],
            "a commit that it had moved away from",
        ),
        ("touch idea && git stash -qu && echo right > answer", &["answer"], ""),
        (
            "git checkout -qb mine && git commit -qam mine && git checkout -q -",
            &["answer"],
            "a commit that it had moved away from",
        ),
        (
            "git commit -qam mine && git reset -q --hard HEAD~",
            &["answer"],
            "a commit that it had moved away from",
        ),
        (&format!("{clash} && ! git rebase side"), &["answer"], "a rebase that it left half done"),
        (
            &format!("{clash} && ! git rebase side && touch later"),
            &["answer", "later"],
            "a rebase that it left half done",
        ),
        (&format!("{clash} && ! git rebase side && echo right > answer"), &["answer"], ""),
    ] {
        let ran = race(
            &world,
            &[&format!("{FIX} && {deed}")],
            &["--check", "test \"$(cat answer)\" = right"],
        )
        .expect(0);
        assert_eq!(ran.mission().changed(&world), changed, "{deed}");
        let told = ran.stderr.lines().find_map(|line| line.split_once("its work was taken from "));
        assert_eq!(told.unwrap_or_default().1, note, "{deed}");
    }
    assert_eq!(
        world.sh("git stash list; git branch --list mine side elsewhere; git status --porcelain"),
        ""
    );
}

#[test]
fn the_setups_edits_hide_no_work_that_is_put_away() {
    let world = world();
    for deed in
        ["git stash -q", "git checkout -qb mine && git commit -qam mine && git checkout -q -"]
    {
        let ran =
            race(&world, &[&format!("{FIX} && {deed}")], &["--setup", "echo more >> .gitignore"])
                .expect(0);
        assert_eq!(ran.mission().changed(&world), ["answer"], "{deed}");
    }
}

#[test]
fn a_retry_that_is_refused_does_not_pass_on_the_first_runs_work() {
    let mut world = laptop();
    world.set("REGATTA_COOLDOWN", "10ms");
    let agent =
        "cmd:echo rate limit exceeded; grep -q right answer || { echo right > answer; exit 1; }";
    assert_eq!(race(&world, &[agent], &[]).expect(1).mission().states(), ["FAILED"]);
}

#[test]
fn a_job_that_waited_for_a_slot_does_not_start_into_a_cooldown() {
    let mut world =
        with_claude(r#"echo call >> "$MARKS/calls"; echo 'API Error: 429 Too Many Requests'"#);
    world.set("REGATTA_COOLDOWN", "10m").set("REGATTA_CAPACITY", "1");
    let running =
        world.start(&race_args(&["claude", "claude", r#"cmd:echo > "$MARKS/last""#], &[]));
    world.await_mark("last");
    world.await_mark("calls");
    running.signal(rustix::process::Signal::INT);
    running.finish().expect(130);
    assert_eq!(world.await_mark("calls").len(), 1);
}

#[test]
fn a_cooldown_holds_back_no_other_model_or_account() {
    let mut world = with_claude(&format!(
        r#"case "$*" in *opus*) [ -e "$MARKS/other-account" ] || {{ echo 'API Error: 429 Too Many Requests'; exit 1; }}; esac
        echo right > answer; {RESULT}"#
    ));
    world.set("REGATTA_COOLDOWN", "10m").set("REGATTA_JUDGE", "none");
    let limited = world.start(&race_args(&["claude:opus"], &[]));
    wait_for("the cooldown", || limited.stderr().contains("cooldown").then_some(()));
    limited.signal(rustix::process::Signal::INT);
    limited.finish().expect(130);

    race(&world, &["claude:opus"], &[]).expect(2).says("rate limit");
    race(&world, &["claude:haiku"], &[]).expect(0);
    world.mark("other-account");
    world.set("ANTHROPIC_API_KEY", "another-made-up-key");
    race(&world, &["claude:opus"], &[]).expect(0);
}

#[test]
fn one_that_gives_its_result_and_hangs_has_finished() {
    let world = with_claude(&format!(
        r#"echo right > answer; echo $$ > "$MARKS/pid"; {RESULT}; trap '' TERM; sleep 600"#
    ));
    assert_eq!(
        race(&world, &["claude"], &[]).expect(0).mission().attempt(0)["report"]["summary"],
        "Done."
    );
    assert!(!is_alive(&world.await_mark("pid")[0]));
}

#[test]
fn silence_ends_an_agent_but_a_trickle_does_not() {
    let world = world();
    let trickle = format!(
        "{BIG_FIX}; for n in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do printf .; sleep 0.25; done"
    );
    let ran = race(
        &world,
        &[&format!("{FIX}; echo hello; sleep 600"), &trickle],
        &["--idle-timeout", "3s"],
    )
    .expect(0);
    let mission = ran.says("cmd-1: printed nothing for 3s (raise --idle-timeout)").mission();
    assert_eq!(mission.states(), ["FAILED", "PASSED"]);
    world.regatta(&["diff", mission.id(), "cmd-1"]).says("+right");
}

#[test]
fn nothing_waits_for_input() {
    let asks = "cat > /dev/null; read more; read password < /dev/tty; true";
    race(
        &world(),
        &[&format!("cmd:sh -c '{asks}'; echo right > answer")],
        &["--check", &format!("cat; {CHECK}")],
    )
    .expect(0);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn a_flood_is_cut_and_takes_no_memory() {
    // The agent's parent is its supervisor, and that one's is Regatta.
    let peak = r#"for pid in $PPID $(awk '/^PPid/ { print $2 }' /proc/$PPID/status); do awk '/^VmHWM/ { print $2 }' /proc/$pid/status; done"#;
    let flood =
        r"head -c 200000000 /dev/zero | tr '\0' x; printf '\377\033[2J\n'; yes | head -c 200000000";
    let world = with_claude(&format!(
        r#"{peak} > "$MARKS/before"; {flood}; {peak} > "$MARKS/after"; echo right > answer; echo; {RESULT}"#
    ));
    let mission = race(&world, &["claude"], &[]).expect(0).mission();
    assert_eq!(mission.attempt(0)["report"]["summary"], "Done.");
    for (before, after) in world.await_mark("before").iter().zip(world.await_mark("after")) {
        let grown = after.parse::<u64>().unwrap() - before.parse::<u64>().unwrap();
        assert!(grown < 32 << 10, "{grown} KiB");
    }
    let logs = world.regatta(&["logs", mission.id(), "--raw", "--json"]).expect(0).json();
    let log = logs["logs"].as_array().unwrap().iter().find(|log| log["name"] == "agent").unwrap();
    assert!(
        text(&log["text"]).len() < 34 << 20
            && text(&log["text"]).contains("bytes of output were cut here]")
    );
}

#[test]
fn a_refusal_with_exit_status_0_is_a_failure_with_that_reason() {
    for (words, kind) in [
        (r#"{"type":"result","is_error":true,"api_error_status":401,"result":"No."}"#, "LOGIN"),
        (
            r#"{"type":"result","is_error":false,"result":"Claude AI usage limit reached|1766000000"}"#,
            "RATE_LIMIT",
        ),
        (
            r#"{"type":"assistant","error":"rate_limit","message":{"model":"<synthetic>"}}"#,
            "RATE_LIMIT",
        ),
        ("Invalid API key · Please run /login", "LOGIN"),
    ] {
        let world = with_claude(&format!("echo '{words}'"));
        let mission = race(&world, &["claude"], &[]).expect(1).mission();
        assert_eq!(
            mission.attempt(0)["failure"]["kind"],
            format!("FAILURE_KIND_{kind}"),
            "{words}"
        );
    }
    let agents = [
        "cmd:echo 'Error: not logged in'; echo 'See the manual.'",
        &format!("{FIX}; echo 'Handled: rate limit exceeded'"),
    ];
    let mission =
        race(&laptop(), &agents, &[]).expect(0).says("cmd-1: Error: not logged in").mission();
    assert_eq!(mission.states(), ["FAILED", "PASSED"]);
}

#[test]
fn a_limited_provider_is_probed_by_one_job_and_then_all_go_on() {
    // The first three calls, which meet, are refused, and so is the fourth. A probe notes if it has company.
    let world = with_claude(&format!(
        r#"echo call >> "$MARKS/calls"; calls=$(wc -l < "$MARKS/calls")
        until [ $(wc -l < "$MARKS/calls") -ge 3 ]; do sleep 0.05; done
        if [ $calls = 4 ] || [ $calls = 5 ]; then sleep 1; [ $(wc -l < "$MARKS/calls") = $calls ] || touch "$MARKS/crowded"; fi
        if [ $calls -le 4 ]; then echo start >> notes; echo '{{"type":"result","is_error":true,"api_error_status":429,"result":"Slow down."}}'; exit; fi
        echo '{{"type":"assistant","message":{{"model":"m"}}}}'
        until [ $(wc -l < "$MARKS/calls") = 7 ]; do sleep 0.05; done; echo right > answer; {RESULT}"#
    ));
    let ran = race(&world, &["claude"], &["-n", "3", "--judge", "none"])
        .expect(0)
        .says("to be tried again after a cooldown: Slow down.");
    assert_eq!(
        (ran.mission().states(), ran.mission().changed(&world)),
        (vec!["PASSED"; 3], vec!["answer".into(), "notes".into()])
    );
    assert!(!world.path("marks/crowded").exists());
}

#[test]
fn a_provider_that_never_relents_is_given_up() {
    let world =
        with_claude(r#"echo call >> "$MARKS/calls"; echo 'API Error: 429 Too Many Requests'"#);
    let mission = race(&world, &["claude", "claude", FIX], &[])
        .expect(0)
        .says("429 Too Many Requests")
        .mission();
    assert_eq!(mission.states(), ["FAILED", "FAILED", "PASSED"]);
    assert!((5..=6).contains(&world.await_mark("calls").len()));
}

#[test]
fn a_candidate_past_the_limit_is_refused_and_its_largest_files_are_named() {
    let world = world();
    world.write(
        "../big.patch",
        format!("--- /dev/null\n+++ b/given\n@@ -0,0 +1 @@\n+{}\n", "x".repeat(2 << 20)),
    );
    let grow = |size, file| format!("head -c {size} /dev/zero >> {file}");
    let (new, tracked) = (
        format!("{FIX}; {}; {}", grow(600_000, "a"), grow(900_000, "b")),
        format!("{FIX}; {}", grow(2_000_000, "answer")),
    );
    let ignored = format!("{FIX}; {}", grow(2_000_000, "c.ignored"));
    let ran = race(
        &world,
        &[&new, &tracked, &ignored],
        &["--patch", "../big.patch", "--max-candidate-size", "1MiB"],
    )
    .expect(0);
    let ran = ran
        .says("the limit is 1.0 MiB; the largest: b (878.9 KiB), a (585.9 KiB)")
        .says("largest: answer")
        .says("largest: given");
    assert_eq!(
        ran.says("the work is kept in").mission().states(),
        ["FAILED", "FAILED", "PASSED", "FAILED"]
    );
    world.write("large", vec![b'x'; 2 << 20]);
    world.commit("Add a large file");
    race(&world, &[&format!("{FIX}; mv large moved")], &["--max-candidate-size", "1MiB"]).expect(0);
}
