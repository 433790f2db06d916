//! The worktree pool and `gc`.

use crate::common::*;

const WHERE: &str = r#"pwd >> "$MARKS/places""#;

#[test]
fn a_worktree_is_reused_and_is_clean_at_the_new_base() {
    let world = laptop();
    world.write("kept/file", "x\n");
    world.commit("Add a folder");
    let mess = "mkdir -p junk/deep; touch junk/deep/x a.ignored kept/b.ignored; chmod 555 junk/deep; chmod 400 kept/file; \
                  git init -q kept; git config left.over 1; git branch leftover; rm .gitignore; echo '*' > .git/info/exclude";
    race(&world, &[&format!("{FIX}; {WHERE}; {mess}")], &["--check", mess]).expect(0);
    world.write("newer", "x\n");
    world.commit("Move on");

    let inspect = r#"{ git status --porcelain --ignored; git branch --list leftover; git config left.over; cat answer; ls -A . kept;
        ls -l kept/file | head -c 3; echo; } > "$MARKS/seen""#;
    race(&world, &[&format!("cmd:{WHERE}; {inspect}; echo right > answer")], &[]).expect(0);
    assert_eq!(
        world.await_mark("seen").join(" "),
        "wrong .: .git .gitignore answer kept newer  kept: file -rw"
    );
    let places = world.await_mark("places");
    assert!(
        places[0] == places[1] && places[0].starts_with(world.path("state").to_str().unwrap()),
        "{places:?}"
    );
}

#[test]
fn commands_at_once_never_share_a_worktree() {
    let mut world = laptop();
    world.set("REGATTA_CAPACITY", "12");
    let agent = format!(
        r#"cmd:{WHERE}; until [ $(wc -l < "$MARKS/places") = 12 ]; do sleep 0.05; done; echo right > answer"#
    );
    for running in start_races(&world, 4, &[&agent], &["-n", "3"]) {
        running.finish().expect(0);
    }
    let places: std::collections::HashSet<_> = world.await_mark("places").into_iter().collect();
    assert_eq!(places.len(), 12);
    assert_eq!(world.regatta(&["gc", "--json"]).json()["worktrees"], 12);
    world.regatta(&["verify"]).expect(0).says("4 missions");
}

#[test]
fn gc_frees_only_what_is_idle() {
    let world = laptop();
    let done = race(&world, &[FIX, BIG_FIX], &[]).expect(0).mission();
    let running =
        world.start(&race_args(&[&format!("cmd:{WHERE}; {WAIT}; echo right > answer")], &[]));
    let place = world.await_mark("places").remove(0);
    world
        .regatta(&["gc"])
        .expect(0)
        .says(&format!("Kept {place}"))
        .says("1 idle worktree and 0 mirrors");
    world.mark("go");
    running.finish().expect(0);

    world.regatta(&["gc", "--dry-run"]).says("Would free").says("1 idle worktree");
    assert!(std::path::Path::new(&place).exists());
    world.regatta(&["gc"]).says("Freed").says("1 idle worktree and 1 mirror");
    assert!(!std::path::Path::new(&place).exists());

    world.write("newer", "x\n");
    world.commit("Move on");
    world.regatta(&["pick", done.id(), "cmd-2"]).expect(0);
    world.regatta(&["land", done.id()]).expect(0).says("merged and checked again");
    assert_eq!(world.read("notes"), "more\n");
}

#[test]
fn a_new_repository_at_an_old_path_is_not_confused_with_it() {
    let world = laptop();
    race(&world, &[BIG_FIX], &[]).expect(0);
    fs_err::remove_dir_all(world.path("repo")).unwrap();
    world.write("other", "x\n");
    world.git(&["init", "--quiet"]);
    world.commit("Start again");
    assert_eq!(race(&world, &[FIX], &[]).expect(0).mission().changed(&world), ["answer"]);
}
