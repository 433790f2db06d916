//! The user's clean filters, such as git-crypt.

use regatta_testkit::World;

use crate::common::*;

/// `private/` is stored as `clean` gives it. The filter's name says nothing of what it does.
fn with_filter(world: World, clean: &str, smudge: &str) -> World {
    world.git(&["config", "filter.mine.clean", clean]);
    world.git(&["config", "filter.mine.smudge", smudge]);
    world.write(".gitattributes", "private/** filter=mine\n");
    world.write("private/old", "first\nnoise\n");
    world.commit("Add a private file");
    world
}

fn scrambled(world: World) -> World {
    let rot13 = "sed y/abcdefghijklmnopqrstuvwxyz/nopqrstuvwxyzabcdefghijklm/";
    with_filter(world, rot13, rot13)
}

fn writes(script: &str) -> String {
    format!("{FIX}; {script}")
}

#[test]
#[ignore = "needs git-crypt"]
fn git_crypt_encrypts_what_an_agent_writes_and_a_locked_repository_takes_nothing() {
    let world = laptop_with(&["git-crypt"]);
    world.write(".gitattributes", "private/** filter=git-crypt diff=git-crypt\n");
    world.write("private/old", "first\n");
    world.sh("git-crypt init; git add -A; git commit -qm Encrypt; git clone -q . ../locked");
    let agent = writes("printf 'hun%s\\n' ter2 > private/other; mv private/old private/moved");

    race(&world, &[&agent], &["--repo", "../locked"]).expect(1).says("would be committed in clear");
    race(&world, &[&writes("echo more >> private/old")], &[]).expect(1).says("its encrypted form");
    race(&world, &[&agent], &["--land"]).expect(0);
    assert!(!world.regatta(&["diff"]).stdout.contains("hunter2"));
    world.sh("git cat-file blob main:private/other > ../stored; grep -q GITCRYPT ../stored");
    assert_eq!(
        [world.read("private/other"), world.read("private/moved")],
        ["hunter2\n", "first\n"]
    );
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_file_is_cleaned_once_whatever_the_candidate_makes_of_the_attributes() {
    let world = scrambled(laptop());
    let agent = writes("test -e private/new || echo plain > private/new; rm -f .gitattributes");
    race(&world, &[&agent], &[]).expect(0);
    let again = world.regatta(&["continue", "Once more", "--json"]).expect(0).mission();
    assert_eq!(again.file(&world, "private/new").trim(), "cynva");
}

#[test]
fn a_patch_is_cleaned_too_and_so_is_an_edit_of_what_a_filter_only_strips() {
    let world = with_filter(laptop(), "sed /noise/d", "cat");
    world.write(
        "../new.patch",
        "--- /dev/null\n+++ b/private/new\n@@ -0,0 +1,2 @@\n+kept\n+noise\n",
    );
    let given = race(&world, &[], &["--patch", "../new.patch", "--check", "true"]).expect(0);
    assert_eq!(given.mission().file(&world, "private/new").trim(), "kept");
    let edit = writes("printf 'noise\\nsecond\\n' >> private/old");
    let edited = race(&world, &[&edit], &[]).expect(0).mission();
    assert_eq!(edited.file(&world, "private/old").trim(), "first\nsecond");
}

#[test]
fn a_file_whose_filter_cannot_be_run_is_refused_and_the_work_is_kept() {
    let world = scrambled(laptop());
    let (new, url) =
        (writes("echo plain > private/new"), format!("file://{}", world.path("repo").display()));
    let refused = |agent: &str, more: &[&str], why: &str| {
        race(&world, &[agent], more).expect(1).says(why).says("the work is kept in");
    };
    refused(
        &new,
        &["--repo", &url],
        "private/new has the git filter `mine`, which cannot be run here",
    );
    refused(&writes("echo plain >> private/old"), &[], "was edited in its encrypted form");
    let own = writes("echo 'key filter=mine' >> .gitattributes; echo plain > key");
    refused(&own, &[], "not by your checkout's attributes");
    world.git(&["config", "filter.mine.clean", "if test %f = private/new; then exit 1; fi; cat"]);
    refused(&new, &[], "which failed");
}

#[test]
fn a_filter_that_the_user_has_not_set_up_is_passed_over_as_git_does() {
    let world = laptop();
    world.write(".gitattributes", "*.ipynb filter=nbstripout\n");
    world.commit("Strip notebooks");
    let mission = race(&world, &[&writes("echo output > a.ipynb")], &[]).expect(0).mission();
    assert_eq!(mission.file(&world, "a.ipynb").trim(), "output");
}
