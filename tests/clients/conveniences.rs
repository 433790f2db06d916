//! Naming a mission by less than its id, editing a candidate by hand, and help outside `--help`.

use regatta_testkit::{Running, World};

use crate::common::*;

fn keyed(world: &World, key: &str) -> String {
    race(world, &[FIX, BIG_FIX], &["--task-key", key, "--pick", "manual"])
        .expect(3)
        .mission()
        .id()
        .to_owned()
}

#[test]
fn the_latest_is_this_sessions_and_then_this_repositorys() {
    let mut world = world();
    world.regatta(&["show"]).expect(2).says("has no mission yet");
    let session = |digit: &str| format!("{}-0000-0000-0000-000000000000", digit.repeat(8));
    let first = keyed(world.set("CLAUDE_CODE_SESSION_ID", session("1")), "a");
    let second = keyed(world.set("CLAUDE_CODE_SESSION_ID", session("2")), "b");
    world.sh("git clone -q . ../other");
    race(&world, &[FIX], &["--repo", "../other"]).expect(0);
    for (digit, wanted) in [("1", &first), ("2", &second), ("3", &second)] {
        let shown =
            world.set("CLAUDE_CODE_SESSION_ID", session(digit)).regatta(&["show", "--json"]);
        assert_eq!(shown.expect(0).mission().id(), wanted);
    }
    let picked = world.regatta(&["pick", "2", "--json"]).expect(0).mission();
    assert_eq!((picked.id(), picked.winner()), (&*second, "cmd-2"));
    assert_eq!(show(&world, &first[..6]).id(), first);
    world.regatta(&["show", "%"]).expect(2).says("there is no mission");

    world.regatta(&["take", "2"]).expect(2).says("as in `latest 2`");
    for command in ["continue", "answer", "steer"] {
        world.regatta(&[command, &first[..5]]).expect(2).says("there is nothing to tell it");
    }
    let mut outside = world.command(world.program(), &["cancel"]);
    outside.current_dir(world.path("tmp"));
    Running::start(outside).finish().expect(2).says("no mission was started from this terminal");

    let listed = |more: &[&str]| world.regatta(&[&["list", "--json"], more].concat()).json();
    assert_eq!(listed(&["--search", "OTHER"])["missions"].as_array().unwrap().len(), 1);
    assert_eq!([&listed(&["--limit", "2"])["more"], &listed(&["--all"])["more"]], [true, false]);
}

#[test]
#[ignore = "needs root"]
fn the_latest_is_found_where_the_sessions_leader_is_outside_the_container() {
    let world = laptop();
    let (unshare, regatta) = (which::which("unshare").unwrap(), world.program().to_str().unwrap());
    let inside = |args: &[&str]| {
        let args = [&["--pid", "--fork", "--mount-proc", regatta], args].concat();
        Running::start(world.command(&unshare, &args)).finish().expect(0).mission()
    };
    let raced = inside(&race_args(&[FIX], &[]));
    assert_eq!(inside(&["show", "--json"]).id(), raced.id());
}

#[test]
fn a_start_that_several_ids_have_names_none() {
    let world = laptop();
    let mut starts = std::collections::HashSet::new();
    let preview = || {
        world.regatta(&["fanout", "--glob", "*", "--each", "true", "--json"]).mission().id()[..1]
            .to_owned()
    };
    let shared = std::iter::repeat_with(preview)
        .filter(|start| start.parse::<u8>().is_err())
        .find(|start| !starts.insert(start.clone()))
        .unwrap();
    world.regatta(&["cancel", &shared]).expect(2).says("several missions start with");
}

#[test]
fn what_is_changed_in_a_shell_is_a_new_candidate_and_all_are_scored_again() {
    let mut world = world();
    let agent = r#"cmd:echo run >> "$MARKS/runs"; echo worse > answer; echo kept > notes"#;
    race(&world, &[agent], &[]).expect(1);
    world.set("SHELL", "/no/shell").regatta(&["shell", "1"]).expect(2).says("set SHELL");
    assert_eq!(world.set("SHELL", "sh").sh("ls ../state/shells"), "");
    world
        .regatta(&["shell", "1", "-c", "grep -q kept notes"])
        .expect(0)
        .says("Nothing was changed");
    let failed = world.regatta(&["shell", "1", "-c", "echo mine > draft; false"]).expect(1);
    assert_eq!(world.sh("cat ../state/shells/*/tree/draft"), "mine", "{failed:?}");

    let stash = "echo later > answer; git stash -q";
    world.regatta(&["shell", "1", "-c", stash]).expect(0).says("a stash or another branch");

    world.write(".git/info/exclude", "*.swp\n");
    let edit = "echo right > answer; git commit -qam Fix; echo new > extra; echo > .extra.swp";
    let mission = world.regatta(&["shell", "1", "-c", edit, "--json"]).expect(0).mission();
    assert_eq!((mission.states(), mission.winner()), (vec!["REJECTED", "PASSED"], "cmd-1-edit-1"));
    assert_eq!(mission.changed(&world), ["answer", "extra", "notes"]);
    let mission = world.regatta(&["shell", "2", "-c", "rm extra", "--json"]).expect(0).mission();
    assert_eq!((mission.winner(), world.await_mark("runs").len()), ("cmd-1-edit-2", 1));

    world.regatta(&["land"]).expect(0);
    assert_eq!(
        (world.read("answer"), world.git(&["status", "--short"])),
        ("right\n".into(), String::new())
    );
    world.regatta(&["verify"]).expect(0);
    world.regatta(&["shell", "1", "-c", "true"]).expect(2).says("has not landed");
}

#[test]
fn there_are_completions_and_man_pages() {
    let world = laptop();
    for shell in ["bash", "zsh", "fish"] {
        world.regatta(&["completions", shell]).expect(0).says("task-file");
    }
    world.regatta(&["man", "../man"]).expect(0);
    assert!(world.read("../man/regatta-pick.1").contains("regatta pick codex\\-2"));
}
