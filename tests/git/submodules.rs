//! Submodules: in worktrees, in candidates, and on their way back.

use regatta_testkit::World;

use crate::common::*;

const DEEP: &str = "grep -q right 'vendor/my lib/inner/value'";
const DEEP_FIX: &str = "cmd:echo right > 'vendor/my lib/inner/value'";

/// `vendor/my lib` is a submodule, and `inner` one of that. Their upstreams are beside the repository.
fn with_submodules(world: World) -> World {
    world.sh("git config --global protocol.file.allow always
        for name in inner lib; do
            git init -q -b main ../$name; echo wrong > ../$name/value
            git -C ../$name add -A; git -C ../$name commit -qm Start
        done
        git -C ../lib submodule add -q ../inner; git -C ../lib commit -qm 'Add inner'
        git submodule add -q ../lib 'vendor/my lib'; git submodule update -q --init --recursive
        git commit -qm 'Add lib'");
    world
}

#[test]
fn jobs_get_them_nested_and_with_unpushed_commits() {
    let world = with_submodules(world());
    world.sh("cd 'vendor/my lib/inner'; echo right > value; git commit -qam Unpushed
        cd ..; git commit -qam Unpushed; cd ../..; git commit -qam Unpushed");
    let agent = r#"cmd:test -z "$(git status --porcelain)" && git submodule update --init --recursive &&
        git -C 'vendor/my lib/inner' log --format=%s | grep -q Unpushed && cp 'vendor/my lib/inner/value' answer"#;
    for _ in 0..2 {
        let mission =
            race(&world, &[agent], &["--check", CHECK, "--check", DEEP]).expect(0).mission();
        assert_eq!(mission.changed(&world), ["answer"]);
    }
}

#[test]
fn a_job_cannot_read_the_variables_in_one() {
    let world = with_submodules(laptop());
    world.write("vendor/my lib/inner/.env", "A=1\n");
    let inner = r#""$MARKS/../repo/vendor/my lib/inner""#;
    let agent = format!("cmd:cat {inner}/value && ! grep A=1 {inner}/.env && echo right > answer");
    race(&world, &[&agent], &[]).expect(0);
}

#[test]
fn a_change_inside_one_is_captured_checked_and_landed() {
    let world = with_submodules(world());
    let committed =
        format!("{DEEP_FIX}; cd 'vendor/my lib'; touch a b; git add a; git commit -qm Mine");
    let ran = race(&world, &[DEEP_FIX, &committed, FIX], &["--check", DEEP]).expect(0);
    let mission = ran.says("Submodule: vendor/my lib/inner moves to").mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["PASSED", "PASSED", "REJECTED"], "cmd-1")
    );
    assert_eq!(mission.changed(&world), ["vendor/my lib"]);
    let on_branch = format!("{}:value", mission.branch());
    assert_eq!(world.git(&["-C", "vendor/my lib/inner", "show", &on_branch]), "right");
    world.regatta(&["diff", mission.id()]).says("+++ b/vendor/my lib/inner/value").says("+right");
    assert_eq!(world.git(&["status", "--porcelain"]), "");

    world.regatta(&["pick", mission.id(), "cmd-2"]).expect(0);
    world.write("vendor/my lib/inner/value", "mine\n");
    world.regatta(&["land", mission.id()]).expect(1).says("would overwrite uncommitted work");
    assert!(
        world.read("vendor/my lib/inner/value") == "mine\n"
            && !world.path("repo/vendor/my lib/a").exists()
    );
    world.write("vendor/my lib/inner/value", "wrong\n");
    world.regatta(&["land", mission.id()]).expect(0);
    world.sh(&format!(
        "{DEEP}; test -e 'vendor/my lib/b'; git submodule foreach -q --recursive git fsck"
    ));
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn a_target_that_moved_the_same_submodule_is_merged_inside_it() {
    let world = with_submodules(world());
    let mission = race(&world, &[DEEP_FIX], &["--check", DEEP]).expect(0).mission();
    world.sh("cd 'vendor/my lib'; echo newer > value; git commit -qam Newer; cd ../..; git commit -qam Newer");
    world.regatta(&["land", mission.id()]).expect(0).says("merged and checked again");
    assert_eq!(
        [world.read("vendor/my lib/value"), world.read("vendor/my lib/inner/value")],
        ["newer\n", "right\n"]
    );
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_change_inside_one_can_be_taken_snapshotted_and_given_as_a_patch() {
    let world = with_submodules(world());
    let mission = race(&world, &[DEEP_FIX], &["--check", DEEP]).expect(0).mission();
    world.write("../deep.patch", world.regatta(&["diff", mission.id()]).stdout);
    race(&world, &[], &["--patch", "../deep.patch", "--check", DEEP]).expect(0);
    world.regatta(&["take", mission.id()]).expect(0);
    let copy = "cmd:cp 'vendor/my lib/inner/value' answer";
    assert_eq!(
        race(&world, &[copy], &["--include-dirty"]).expect(0).mission().changed(&world),
        ["answer"]
    );
}

#[test]
fn an_agent_may_move_one_to_a_known_commit_or_remove_it() {
    let world = with_submodules(laptop());
    world.sh("cd 'vendor/my lib'; echo right > value; git commit -qam Two; git tag v2; git checkout -q HEAD~");
    let bump = "cmd:git -C 'vendor/my lib' checkout -q v2; echo right > answer";
    let mission = race(&world, &[bump], &[]).expect(0).mission();
    let link = world.git(&["rev-parse", &format!("{}:vendor/my lib", mission.branch())]);
    assert_eq!(link, world.git(&["-C", "vendor/my lib", "rev-parse", "v2"]));

    let mission =
        race(&world, &[&format!("{FIX}; rm -r vendor .gitmodules")], &[]).expect(0).mission();
    assert_eq!(mission.changed(&world), [".gitmodules", "answer", "vendor/my lib"]);
}

#[test]
fn it_races_from_inside_one_and_from_a_linked_worktree() {
    let world = with_submodules(laptop());
    let inside = ["--repo", "vendor/my lib", "--check", "grep -q right inner/value"];
    race(&world, &["cmd:echo right > inner/value"], &inside).expect(0);
    world.git(&["worktree", "add", "--quiet", "../linked"]);
    race(&world, &[DEEP_FIX], &["--repo", "../linked", "--check", DEEP]).expect(0);
}

#[test]
fn what_the_source_lacks_is_fetched_or_named() {
    let world = with_submodules(laptop());
    world.sh("git clone -q . ../plain; git clone -q --bare . ../bare.git");
    let reads = "cmd:test -e 'vendor/my lib/inner/value' && echo right > answer";
    race(&world, &[reads], &["--repo", "../plain"])
        .expect(1)
        .says("not initialised stay empty in worktrees too: vendor/my lib");
    race(&world, &[reads], &["--repo", "../bare.git"]).expect(0);

    let url = format!("file://{}", world.path("bare.git").display());
    race(&world, &[DEEP_FIX], &["--repo", &url, "--check", DEEP, "--land"]).expect(0);
    world.sh(&format!("git clone -q --recursive {url} ../fresh; cd ../fresh; {DEEP}"));

    world.sh(&format!(
        "git update-index --cacheinfo '160000,{},vendor/my lib'; git commit -qm Lost",
        "1".repeat(40)
    ));
    race(&world, &[FIX], &[]).expect(2).says("of the submodule vendor/my lib could not be fetched");
}

#[test]
fn one_that_is_moved_or_emptied_stays_a_submodule() {
    let world = with_submodules(laptop());
    let emptied = format!("{FIX}; rm -rf 'vendor/my lib'; mkdir 'vendor/my lib'");
    assert_eq!(race(&world, &[&emptied], &[]).expect(0).mission().changed(&world), ["answer"]);

    let moved = "cmd:git mv 'vendor/my lib' moved; echo right > moved/value";
    let mission =
        race(&world, &[moved], &["--check", "grep -q right moved/value"]).expect(0).mission();
    world.git(&["commit", "--quiet", "--allow-empty", "--message", "Move on"]);
    world.regatta(&["land", mission.id()]).expect(0);
    let link = world.git(&["ls-tree", "--object-only", "main", "moved"]);
    assert_eq!(
        world.git(&["-C", ".git/modules/vendor/my lib", "show", &format!("{link}:value")]),
        "right"
    );
}

#[test]
fn a_patch_may_move_one_to_a_commit_that_has_to_be_fetched() {
    let world = with_submodules(laptop());
    let old = world.git(&["-C", "../lib", "rev-parse", "HEAD"]);
    let new = world.sh("cd ../lib; echo right > value; git commit -qam Two; git rev-parse HEAD");
    world.sh(&format!("git update-index --cacheinfo '160000,{new},vendor/my lib'; git diff --cached > ../bump.patch; git reset -q"));
    assert!(world.read("../bump.patch").contains(&old));
    race(&world, &[], &["--patch", "../bump.patch", "--check", "grep -q right vendor/*/value"])
        .expect(0);
}

#[test]
fn it_lands_in_another_worktrees_own_submodules() {
    let world = with_submodules(laptop());
    world.sh(
        "git worktree add -q ../linked; git -C ../linked submodule update -q --init --recursive",
    );
    let mission = race(&world, &[DEEP_FIX], &["--check", DEEP]).expect(0).mission();
    world.regatta(&["land", mission.id(), "--target", "linked"]).expect(0);
    assert_eq!(world.sh(&format!("cd ../linked; {DEEP}; git status --porcelain")), "");
}
