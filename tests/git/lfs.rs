//! Git LFS.

use regatta_testkit::World;

use crate::common::*;

const COPY: &str = "cmd:cp data.bin answer";

/// `data.bin` is in Git LFS, and holds the right answer.
fn with_lfs(world: World) -> World {
    world.install(&which::which("git-lfs").expect("git-lfs is not on the PATH"));
    world.sh("git lfs install; git lfs track '*.bin'; echo right > data.bin; git add -A; git commit -qm Data");
    world
}

#[test]
#[ignore = "needs Git LFS"]
fn jobs_get_the_content_and_new_files_go_through_it() {
    let world = with_lfs(world());
    let agent =
        format!(r#"{COPY}; test "$(git status --porcelain)" = " M answer" && echo new > new.bin"#);
    let checks = ["--check", "grep -q right answer && grep -qx new new.bin"];
    let mission = race(&world, &[&agent], &checks).expect(0).mission();
    assert_eq!(mission.changed(&world), ["answer", "new.bin"]);
    assert!(mission.file(&world, "new.bin").starts_with("version https://git-lfs"));

    world.regatta(&["gc"]);
    world.sh("echo later > later.bin; git add -A; git commit -qm Later");
    world.regatta(&["land", mission.id()]).expect(0).says("merged and checked again");
    assert_eq!(
        (world.read("new.bin"), world.git(&["status", "--porcelain"])),
        ("new\n".into(), "".into())
    );
    world.git(&["lfs", "fsck"]);

    let edit = ["--check", "grep -qx edited data.bin"];
    let mission = race(&world, &["cmd:echo edited > data.bin"], &edit).expect(0).mission();
    world.regatta(&["take", mission.id()]).expect(0);
    assert_eq!(world.read("data.bin"), "edited\n");
}

#[test]
#[ignore = "needs Git LFS"]
fn content_that_is_not_here_is_fetched_or_named() {
    let world = with_lfs(laptop());
    let url = format!("file://{}", world.path("remote.git").display());
    world.sh(&format!(
        "git init -q --bare -b main ../remote.git; git push -q {url} main; GIT_LFS_SKIP_SMUDGE=1 git clone -q {url} ../pointers"
    ));
    race(&world, &[COPY], &["--repo", "../pointers"]).expect(0);
    race(&world, &[&format!("{COPY}; echo new > new.bin")], &["--repo", &url, "--land"]).expect(0);
    world.sh(&format!(
        "git clone -q {url} ../fresh; grep -qx new ../fresh/new.bin
        GIT_LFS_SKIP_SMUDGE=1 git clone -q {url} ../cut-off; rm -r ../remote.git/lfs"
    ));
    race(&world, &[COPY], &["--repo", "../cut-off"])
        .expect(2)
        .says("the Git LFS file data.bin is missing");
}

#[test]
fn without_it_there_is_an_error_and_no_pointer() {
    let world = world();
    world.write(".gitattributes", "*.bin filter=lfs\n");
    world.write(
        "data.bin",
        format!(
            "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 6\n",
            "a".repeat(64)
        ),
    );
    world.commit("Add a pointer");
    race(&world, &[r#"cmd:touch "$MARKS/ran""#], &[])
        .expect(2)
        .says("Git LFS, which is not installed");
    assert!(!world.path("marks/ran").exists());
    world.regatta(&["doctor"]).expect(1).says("Git LFS, which is not installed");
}
