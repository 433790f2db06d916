//! What becomes a candidate: an agent's leavings, a patch, a branch.

use crate::common::*;

const PATCH: &str = "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-wrong\n+right\n";

#[test]
fn entrants_keep_their_order_and_a_bad_patch_fails_only_itself() {
    let world = world();
    world.write("../good.patch", PATCH);
    world.write("../stale.patch", PATCH.replace("wrong", "long gone"));
    world.write("../prose.patch", "Dear maintainer,\n");
    world.git(&["checkout", "--quiet", "-b", "theirs"]);
    world.write("answer", "right\nand then some\n");
    let theirs = world.commit("Their fix");
    world.git(&["checkout", "--quiet", "main"]);

    let entrants = [
        "--patch",
        "../stale.patch",
        "--branch",
        "theirs",
        "--agent",
        WRONG,
        "--patch",
        "../good.patch",
        "--patch",
        "../prose.patch",
    ];
    let mission =
        race(&world, &[], &entrants).expect(0).says("patch-1: the patch does not apply").mission();
    assert_eq!(
        (mission.states(), mission.winner()),
        (vec!["FAILED", "PASSED", "REJECTED", "PASSED", "FAILED"], "patch-4")
    );
    assert_eq!([&mission.attempt(0)["commit"], &mission.attempt(1)["commit"]], ["", &theirs]);
}

#[test]
fn a_patch_applies_however_it_was_saved() {
    let world = world();
    let utf16: Vec<u8> = format!("\u{feff}{}", PATCH.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let mail = format!(
        "From 0 Mon Sep 17 00:00:00 2001\nSubject: [PATCH] Fix\n\n---\n answer | 2 +-\n\n{PATCH}-- \n2.47.0\n"
    );
    let forms = [
        PATCH.trim_end().into(),
        PATCH.replace("a/", "").replace("b/", "").into_bytes(),
        utf16,
        mail.replace("\n\n---", "\nContent-Transfer-Encoding: quoted-printable\n\n---")
            .replace("+right", "+ri=67=\nht")
            .into_bytes(),
        mail.into_bytes(),
    ];
    let mut args =
        ["race", "--json", "--check", "test \"$(cat answer)\" = right"].map(str::to_owned).to_vec();
    for (index, form) in forms.iter().enumerate() {
        world.write(&format!("../{index}.patch"), form);
        args.push(format!("--patch=../{index}.patch"));
    }
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    assert_eq!(world.regatta(&args).expect(0).mission().states(), ["PASSED"; 5]);
}

#[test]
fn a_branch_that_fell_behind_does_not_undo_the_base() {
    let world = world();
    for (branch, file) in [("behind", "answer"), ("clashing", "newer")] {
        world.git(&["checkout", "--quiet", "-b", branch]);
        world.write(file, "right\n");
        world.commit("Fix");
        world.git(&["checkout", "--quiet", "main"]);
    }
    world.write("newer", "work\n");
    world.commit("Move on");
    let ran = race(&world, &[], &["--branch", "behind", "--branch", "clashing"]).expect(0);
    assert_eq!(
        ran.says("the branch conflicts with the base in newer").mission().changed(&world),
        ["answer"]
    );
}

#[test]
fn a_repository_that_the_agent_made_is_captured_as_its_files() {
    let world = world();
    let nest = "git init -q a && touch a/x && git init -q b && touch b/y && git -C b add y && git -C b -c user.name=a -c user.email=a@example.com commit -qm y";
    let mission = race(&world, &[&format!("{FIX} && {nest}")], &[]).expect(0).mission();
    assert_eq!(mission.changed(&world), ["a/x", "answer", "b/y"]);
}

#[test]
fn every_kind_of_change_survives_the_trip_to_the_checkout() {
    let world = world();
    world.write("old", "some text\n".repeat(20));
    world.write("gone", "x\n");
    world.commit("Add files");
    world.write(".git/info/exclude", "private\n");
    let deeds = r"mv old './-new 日本'; rm gone; ln -s answer link; printf '\0\1' > binary; chmod +x answer; touch private";
    let mission = race(&world, &[&format!("{FIX}; {deeds}")], &[]).expect(0).mission();
    assert_eq!(mission.changed(&world), ["-new 日本", "answer", "binary", "gone", "link", "old"]);
    world.regatta(&["take", mission.id()]).expect(0);
    world.git(&["add", "--all"]);
    assert_eq!(world.git(&["write-tree"]), text(&mission.attempt(0)["candidate"]["tree"]));
}

#[test]
fn it_races_from_wherever_a_user_may_be() {
    let mut world = laptop();
    world.write("sub/file", "x\n");
    world.commit("Add a folder");
    world.git(&["tag", "v1"]);
    world.git(&["worktree", "add", "--quiet", "--detach", "../linked tree"]);
    world.git(&[
        "clone",
        "--quiet",
        "--depth=1",
        &format!("file://{}", world.path("repo").display()),
        "../shallow",
    ]);
    world.git(&["clone", "--quiet", "--bare", ".", "../bare.git"]);
    world.git(&["init", "--quiet", "--object-format=sha256", "../sha256"]);
    world.git(&["-C", "../sha256", "commit", "--quiet", "--allow-empty", "-m", "Start"]);
    world.git(&["-C", "../sha256", "tag", "v1"]);
    world.write("../home/.gitconfig", "[diff]\nnoprefix = true\nexternal = false\n[color]\nui = always\n[commit]\ngpgsign = true\n");
    world.set("GIT_DIR", "/nowhere").set("GIT_INDEX_FILE", "/nowhere/index");

    for place in ["sub", "../linked tree", "../shallow", "../bare.git", "../sha256"] {
        let agent = "cmd:git log >/dev/null && git describe --tags && test -z \"$(git status --porcelain)\" && echo right > answer";
        let mission = race(&world, &[agent], &["--repo", place]).expect(0).mission();
        world.regatta(&["diff", mission.id()]).says("diff --git a/answer b/answer");
    }
}

#[test]
fn a_file_that_only_its_attributes_would_change_is_no_change() {
    let world = world();
    world.write("dos.txt", "a\r\nb\r\n");
    world.commit("Add a file with CRLF");
    world.write(".gitattributes", "*.txt text\n");
    world.git(&["add", ".gitattributes"]);
    world.git(&["commit", "--quiet", "--message", "Ask for LF"]);
    let mission = race(&world, &["cmd:touch dos.txt", &format!("{FIX}; touch dos.txt")], &[])
        .expect(0)
        .mission();
    assert_eq!(
        (mission.states(), mission.changed(&world)),
        (vec!["UNCHANGED", "PASSED"], vec!["answer".to_owned()])
    );
}

#[test]
fn new_files_beside_the_setups_count_except_in_a_folder_that_is_all_its_own() {
    let world = world();
    let setup = "mkdir -p lib modules; touch lib/generated; n=0; while [ $((n += 1)) -le 100 ]; do : > modules/$n; done";
    let mission =
        race(&world, &[&format!("{FIX}; touch lib/new modules/cache")], &["--setup", setup])
            .expect(0)
            .mission();
    assert_eq!(mission.changed(&world), ["answer", "lib/new"]);
}

#[test]
fn build_output_stays_out_even_if_the_repository_does_not_ignore_it() {
    let world = world();
    let build = "mkdir -p target src/__pycache__; touch target/CACHEDIR.TAG target/app src/__pycache__/a.pyc";
    assert_eq!(
        race(&world, &[&format!("{FIX}; {build}")], &[]).expect(0).mission().changed(&world),
        ["answer"]
    );
}
