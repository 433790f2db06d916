//! Repositories as people have them: cut down, oddly named, oddly configured, and dirty.

use regatta_testkit::World;

use crate::common::*;

/// Everything of the user's that a race must leave alone.
fn checkout(world: &World) -> String {
    world.sh("git --no-optional-locks status --porcelain --ignored; git diff; git diff --cached; git stash list; git rev-parse HEAD")
}

#[test]
fn a_cut_down_clone_races_on_every_file_and_lands() {
    for options in
        ["--sparse", "--depth=1", "--filter=blob:none --sparse", "--filter=tree:0 --sparse"]
    {
        let world = world();
        world.write("far/away", "old\n");
        world.commit("Add a folder");
        world.write("far/away", "right\n");
        world.commit("Change it");
        world.sh(&format!(
            r#"git config uploadpack.allowFilter true; git clone -q {options} "file://$PWD" ../clone"#
        ));
        let agent = "cmd:cp far/away answer; echo more >> far/away";
        let mission = race(&world, &[agent], &["--repo", "../clone"]).expect(0).mission();
        if options.contains("sparse") {
            world
                .regatta(&["take", mission.id()])
                .expect(1)
                .says("outside your sparse checkout: far/away");
        }
        world.sh("cd ../clone; touch newer; git add newer; git commit -qm Newer");
        world.regatta(&["land", mission.id()]).expect(0);
        let after =
            world.sh("cd ../clone; git status --porcelain; cat answer; git show main:far/away");
        assert_eq!(after, "right\nright\nmore", "{options}");
        assert_eq!(world.path("clone/far").exists(), !options.contains("sparse"));
    }
}

#[test]
fn a_partial_clone_that_cannot_fetch_says_so() {
    let world = world();
    world.write("far/away", "x\n");
    world.commit("Add a folder");
    world.sh(r#"git config uploadpack.allowFilter true; git clone -q --filter=blob:none --sparse "file://$PWD" ../clone
        git -C ../clone remote set-url origin /nowhere"#);
    race(&world, &[FIX], &["--repo", "../clone"]).expect(2).says("the partial clone lacks files");
}

#[test]
fn any_format_branch_and_path_races_and_lands() {
    let mut world = laptop();
    world.set("REGATTA_HOME", world.path("-my \"state\": 日本"));
    for (place, options) in
        [("../-a 'b' \"c\" 日本", "-b 幹/trunk"), ("../sha256", "--object-format=sha256 -b master")]
    {
        world.set("PLACE", place);
        world.sh(&format!(r#"git init -q {options} "$PLACE"; cd "$PLACE"; echo wrong > answer; echo x > ./-n; git add -A; git commit -qm Start"#));
        let agent = r#"cmd:echo right > answer; mv ./-n ./'-q "uote" *'; git add -A; git stash -q"#;
        race(&world, &[agent], &["--repo", place, "--land"]).expect(0);
        assert_eq!(
            world.sh(r#"cd "$PLACE"; git status --porcelain; cat answer ./-q*"#),
            "right\nx"
        );
    }
    world.git(&["clone", "--quiet", "--bare", ".", "../bare.git"]);
    race(&world, &[FIX], &["--repo", "../bare.git", "--land"]).expect(0);
    assert_eq!(world.git(&["-C", "../bare.git", "show", "main:answer"]), "right");
}

#[test]
fn line_ends_are_stored_as_the_users_git_would() {
    let world = world();
    world.write("dos", "a\r\nb\r\n");
    world.commit("Add a file with CRLF");
    world.sh("git config --global core.autocrlf true; rm answer; git checkout -q answer");
    let agent =
        r"cmd:printf 'right\r\n' > answer; printf 'c\r\n' >> dos; git stash -q; git stash pop -q";
    let mission = race(&world, &[agent], &[]).expect(0).mission();
    let stored = world.sh(&format!("git show {0}:answer {0}:dos", mission.branch()));
    assert_eq!(stored, "right\na\r\nb\r\nc");
    world.regatta(&["take", mission.id()]).expect(0);
    assert_eq!([world.read("answer"), world.read("dos")], ["right\r\n", "a\r\nb\r\nc\r\n"]);
}

#[test]
fn no_identity_setting_or_other_hook_of_the_users_gets_in_the_way() {
    let world = world();
    for hook in ["post-commit", "post-checkout", "reference-transaction"] {
        world.write(&format!("../hooks/{hook}"), "#!/bin/sh\nexit 1\n");
    }
    world.write("untracked", "x\n");
    let settings = "[user]\nuseConfigOnly = true\n[commit]\ngpgsign = true\n[diff]\nnoprefix = true\nexternal = false\n\
                    [color]\nui = always\n[status]\nshowUntrackedFiles = no\n[apply]\nwhitespace = error\n";
    world.write("../home/.gitconfig", settings);
    world.git(&["config", "core.hooksPath", "../hooks"]);
    let agent = "cmd:echo 'right ' > answer && git commit -qam Mine";
    race(&world, &[agent], &[]).expect(0).says("without your uncommitted changes");
    let mission = race(&world, &[agent], &["--include-dirty"]).expect(0).mission();
    world.regatta(&["take", mission.id()]).expect(0);
    assert_eq!(world.read("answer"), "right \n");
}

#[test]
fn it_runs_from_a_hook() {
    let world = laptop();
    world.install(world.program());
    world.git(&["worktree", "add", "--quiet", "../linked"]);
    let hook = format!(
        "#!/bin/sh\nregatta race Fix --include-dirty --agent '{FIX}; git commit -qam Mine' --check '{CHECK}'\n"
    );
    world.write(".git/hooks/pre-commit", hook);
    world.sh("cd ../linked; echo staged > staged; git add staged; git commit -qam Staged");
    assert_eq!(world.git(&["show", "--name-only", "--format=%s", "linked"]), "Staged\n\nstaged");
    assert_eq!(show(&world, &latest(&world)).file(&world, "answer"), "right");
}

#[test]
fn include_dirty_starts_from_a_snapshot_and_leaves_the_checkout_alone() {
    let world = world();
    world.write("gone", "x\n");
    world.commit("Add a file");
    world.sh("echo ri > staged; git add staged; echo ght >> staged; echo new > new; rm gone; touch a.ignored");
    let before = checkout(&world);
    let agent =
        r"cmd:test -e new && ! test -e gone && ! test -e a.ignored && tr -d '\n' < staged > answer";
    let ran = race(&world, &[agent], &["--include-dirty"]).expect(0);
    let mission = ran.says("with your uncommitted changes").mission();
    assert_eq!((mission.changed(&world), checkout(&world)), (vec!["answer".to_owned()], before));

    world.regatta(&["land", mission.id()]).expect(0).says("Only the winner's change");
    assert_eq!(world.git(&["show", "--name-only", "--format="]), "answer");
    assert_eq!(world.git(&["status", "--porcelain"]), " D gone\nAM staged\n?? new");
    race(&world, &[FIX], &["--include-dirty", "--base", "HEAD~"])
        .expect(2)
        .says("HEAD as the base");
}

#[test]
fn no_job_ever_runs_in_the_checkout() {
    let mut world = laptop();
    world.set("REGATTA_HOME", world.path("repo/state.ignored")).set("REGATTA_CONFINE", "false");
    let before = world.git(&["rev-parse", "HEAD"]);
    race(&world, &[&format!("{FIX}; rm -rf .git; ! git commit --allow-empty -m Escaped")], &[])
        .expect(0);
    assert_eq!(world.git(&["rev-parse", "HEAD"]), before);

    world.sh("for folder in state.ignored/host/mirrors/*/worktrees; do rm -rf $folder; touch $folder; done");
    race(&world, &[FIX], &[]).expect(4);
    assert_eq!(world.read("answer"), "wrong\n");
}
