//! The user's commit hooks and formatter.

use regatta_testkit::{StandIn, World};

use crate::common::*;

const NO_TOKEN: &str = "#!/bin/sh\n! git diff --cached | grep '^+.*TOKEN' >/dev/null || { echo 'a token is staged'; exit 1; }\n";
const TICKET: &str = "#!/bin/sh\ngrep -q '^ABC-' \"$1\" || { echo 'name a ticket'; exit 1; }\n";
const LEAK: &str = "cmd:echo right > answer; echo TOKEN > notes";

fn commits(world: &World) -> usize {
    subjects(world, "main").len()
}

#[test]
fn a_refused_candidate_loses_wherever_git_finds_the_hook_and_whatever_it_does_to_that() {
    let husky = "#!/bin/sh\nsh -e \"$(dirname \"$(dirname \"$0\")\")/pre-commit\"\n";
    for (hooks_path, files) in [
        ("", vec![(".git/hooks/pre-commit", NO_TOKEN)]),
        ("", vec![(".git/hooks/pre-commit", "#!/bin/sh\nexec ./guard\n"), ("guard", NO_TOKEN)]),
        (".githooks", vec![(".githooks/pre-commit", NO_TOKEN)]),
        (
            ".husky/_",
            vec![
                (".husky/_/pre-commit", husky),
                (".husky/_/.gitignore", "*"),
                (".husky/pre-commit", NO_TOKEN),
            ],
        ),
        ("~/hooks", vec![("../home/hooks/pre-commit", NO_TOKEN)]),
    ] {
        let world = world();
        world.git(&["commit", "-q", "--allow-empty", "-m", "Begin"]);
        files.iter().for_each(|(path, text)| world.write(path, text));
        world.sh("git add -A; git commit -qn --allow-empty -m 'Add hooks'");
        if !hooks_path.is_empty() {
            world.git(&["config", "core.hooksPath", hooks_path]);
        }
        let disarm = "for hook in guard .githooks/pre-commit .husky/pre-commit .git/hooks/pre-commit; do [ ! -e $hook ] || echo true > $hook; done";
        let clean = "cmd:echo right > answer; echo one > notes; echo two >> notes";
        let ran = race(&world, &[&format!("{LEAK}; {disarm}"), clean], &["--land"]).expect(0);
        assert_eq!(
            ran.says("a token is staged").mission().states(),
            ["INELIGIBLE", "PASSED"],
            "{files:?}"
        );
        assert_eq!(world.read("notes"), "one\ntwo\n");
    }
}

#[test]
fn a_hook_sees_what_a_candidate_does_to_the_hooks_own_files() {
    let world = world();
    world.write("guard", NO_TOKEN);
    world.commit("Add a guard");
    world.write(".git/hooks/pre-commit", "#!/bin/sh\n./guard\n");
    let edits = |line: &str| format!("{FIX}; echo '{line}' >> guard");
    let mission = race(&world, &[&edits("# TOKEN"), &edits("false")], &[]).expect(0).mission();
    assert_eq!(mission.states(), ["INELIGIBLE", "PASSED"]);
    assert!(mission.file(&world, "guard").ends_with("false"));
}

#[test]
fn an_agent_hears_of_a_refusal_and_gets_one_more_try() {
    let world = world();
    world.write(".git/hooks/pre-commit", NO_TOKEN);
    let learns = "cmd:if grep -q 'a token is staged'; then rm notes; else echo right > answer; echo TOKEN > notes; fi";
    let mission = race(&world, &[learns], &["--land"]).expect(0).mission();
    assert_eq!(
        (mission.winner(), mission.changed(&world)),
        ("cmd-1-repair", vec!["answer".to_owned()])
    );
}

#[test]
fn only_no_verify_lands_what_a_hook_refuses() {
    for is_installed_first in [true, false] {
        let world = world();
        if is_installed_first {
            world.write(".git/hooks/pre-commit", NO_TOKEN);
        }
        race(&world, &[LEAK], &[]).expect(i32::from(is_installed_first));
        world.write(".git/hooks/pre-commit", NO_TOKEN);
        world.regatta(&["land"]).expect(1).says("--no-verify");
        assert_eq!(commits(&world), 0);
        world.regatta(&["land", "--no-verify"]).expect(0);
        assert_eq!(world.read("notes"), "TOKEN\n");
    }
    let world = world();
    world.write(".git/hooks/pre-commit", NO_TOKEN);
    race(&world, &[LEAK], &["--land", "--no-verify"]).expect(0).says("Landed on main");
}

#[test]
fn a_refused_message_holds_the_landing_and_a_hooks_trailer_lands_once() {
    let world = world();
    let sign = "echo \"Signed-off-by: $(git config user.name)\" >> \"$1\"\n";
    world.write(".git/hooks/commit-msg", format!("{TICKET}{sign}"));
    let held =
        race(&world, &[FIX], &["--land"]).expect(1).says("name a ticket").says("--edit").mission();
    assert_eq!((held.winner(), commits(&world)), ("cmd-1", 0));
    world.regatta(&["land", "-m", "Still none"]).expect(1).says("name a ticket");
    world.regatta(&["land", "-m", "ABC-1 Mend it"]).expect(0);
    let format = "--format=%s|%(trailers:key=Signed-off-by,valueonly)";
    assert_eq!(world.git(&["log", "-1", format]), "ABC-1 Mend it|Test User");
}

#[test]
fn the_tree_that_a_hook_leaves_is_the_one_that_is_checked() {
    let trims = "#!/bin/sh\ngrep -q ' $' answer || exit 0\nsed -i 's/ *$//' answer; exit 1\n";
    let world = world();
    world.write(".git/hooks/pre-commit", trims);
    race(&world, &["cmd:echo 'right ' > answer"], &["--check", "grep -qx right answer", "--land"])
        .expect(0);
    assert_eq!(world.git(&["show", "main:answer"]), "right");

    world.write(".git/hooks/pre-commit", "#!/bin/sh\n");
    race(&world, &[BIG_FIX], &["--check", "! test -e poison"]).expect(0);
    world.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch poison junk; git add poison\n");
    world.regatta(&["land"]).expect(1).says("the winner fails `! test -e poison`");
    assert_eq!(commits(&world), 1);
}

#[test]
fn hooks_run_in_the_sandbox_and_one_that_cannot_start_stops_the_race_unpaid() {
    let world = laptop();
    let outside = world.path("repo/escaped");
    world.write(
        ".git/hooks/pre-commit",
        format!("#!/bin/sh\ntouch {}; echo ran >> \"$MARKS/hook\"\n", outside.display()),
    );
    race(&world, &[FIX], &["--land"]).expect(0);
    assert!(!world.await_mark("hook").is_empty() && !outside.exists());

    world.write(".git/hooks/pre-commit", "#!/bin/sh\nnpx lint-staged\n");
    race(&world, &[r#"cmd:touch "$MARKS/paid""#], &[])
        .expect(2)
        .says("npx: not found")
        .says("--no-verify");
    assert!(!world.path("marks/paid").exists());
}

#[test]
fn hooks_guard_graphs() {
    let world = world();
    let tasks = [writer("a", ""), task("b", "echo TOKEN > b", "")];
    let done = run(&world, "", &tasks, &[]).expect(0).mission();
    world.write(".git/hooks/pre-commit", NO_TOKEN);
    world.regatta(&["land", done.id()]).expect(1).says("a token is staged");
    world.regatta(&["resume", done.id()]).expect(1).says("a token is staged");
    assert_eq!(commits(&world), 0);

    let eager = run(&world, "", &tasks, &["--land"]).expect(1).mission();
    assert_eq!(
        (eager.phases(), subjects(&world, "main")),
        (vec!["DONE", "FAILED"], vec!["Do a".to_owned()])
    );
    world.regatta(&["land", done.id(), "--no-verify"]).expect(0);
    assert_eq!(world.read("b"), "TOKEN\n");

    let last = run(&world, "", &[writer("c", "")], &[]).expect(0).mission();
    world.write(".git/hooks/commit-msg", "#!/bin/sh\necho 'Change-Id: I1' >> \"$1\"\n");
    world.regatta(&["land", last.id()]).expect(0);
    assert_eq!(
        world.git(&["log", "-1", "--format=%s %(trailers:key=Change-Id,valueonly)"]),
        "Do c I1"
    );
}

#[test]
fn hooks_guard_a_pull_request_which_takes_its_words_from_the_commit() {
    let mut world = world();
    let forge = StandIn::start(&mut world);
    race(&world, &[FIX], &[]).expect(0);
    world.write(".git/hooks/commit-msg", TICKET);
    world.regatta(&["land", "--pr"]).expect(1).says("name a ticket");
    assert_eq!(world.git(&["ls-remote", "origin", "regatta/*"]), "");
    let ran = world
        .regatta(&["land", "--pr", "--json", "-m", "ABC-1 Mend it", "-m", "It was stale."])
        .expect(0);
    let pull = forge.call("GET", "pulls/1", serde_json::Value::Null);
    assert_eq!((text(&pull["title"]), ran.mission().state()), ("ABC-1 Mend it", "COMPLETE"));
    assert!(text(&pull["body"]).starts_with("```text\nIt was stale.\n```"), "{pull}");
}

#[test]
fn hooks_guard_a_graphs_pull_request() {
    let mut world = world();
    let _forge = StandIn::start(&mut world);
    run(&world, "", &[task("a", "echo TOKEN > a", "")], &[]).expect(0);
    world.write(".git/hooks/pre-commit", NO_TOKEN);
    world.regatta(&["land", "--pr"]).expect(1).says("a token is staged");
    assert_eq!(world.git(&["ls-remote", "origin", "regatta/*"]), "");
    world.write(".git/hooks/pre-commit", "#!/bin/sh\n");
    let mission = world.regatta(&["land", "--pr", "--json"]).expect(0).mission();
    assert!(world.git(&["ls-remote", "origin"]).contains(&mission.branch()));
    assert_eq!((mission.state(), commits(&world)), ("COMPLETE", 0));
}

#[test]
fn the_formatter_mends_the_layout_of_what_a_candidate_changes_and_nothing_else() {
    let world = world();
    world.write("untouched", "old  \n");
    world.write("regatta.toml", r#"format = "sed -i 's/ *$//' answer untouched""#);
    world.commit("Add a formatter");
    let ran = race(&world, &["cmd:echo 'right  ' > answer"], &["--check", "grep -qx right answer"]);
    assert_eq!(ran.expect(0).mission().changed(&world), ["answer"]);
    race(&world, &[FIX], &["--format", "no-such-formatter"])
        .expect(2)
        .says("the formatter `no-such-formatter` cannot start");
}
