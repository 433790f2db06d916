//! Disk use: the quota, retention, work that must be kept, and a disk that fills.

use std::path::Path;

use regatta_testkit::{Running, World};

use crate::common::*;

fn worktrees(world: &World) -> u64 {
    world.regatta(&["gc", "--dry-run", "--json"]).expect(0).json()["worktrees"].as_u64().unwrap()
}

#[test]
fn work_that_was_not_captured_outlasts_every_limit_until_it_is_discarded() {
    let mut world = laptop();
    let agent = r#"cmd:pwd > "$MARKS/place"; head -c 9999 /dev/zero > large"#;
    let mission = race(&world, &[agent], &["--max-candidate-size", "1KiB"]).expect(1).mission();
    let place = world.await_mark("place").remove(0);
    world.set("REGATTA_DISK_QUOTA", "1B").set("REGATTA_RETENTION", "1ms");
    race(&world, &[FIX], &[]).expect(0);
    world.regatta(&["gc"]).says(&format!("Kept {place}")).says("holds work that is in no commit");
    world.regatta(&["gc", "--dry-run", "--discard", mission.id()]).says("1 idle worktree");
    assert!(Path::new(&place).join("large").exists());
    world.regatta(&["gc", "--discard", mission.id()]).expect(0);
    assert!(!Path::new(&place).exists());
}

#[test]
fn the_quota_takes_the_least_recently_used_worktrees() {
    let mut world = laptop();
    world.write("large", vec![b'x'; 4 << 20]);
    world.commit("Add a large file");
    world.git(&["clone", "--quiet", ".", "../other"]);
    race(&world, &[FIX], &["-n", "3", "--repo", "../other"]).expect(0);
    assert_eq!(worktrees(&world), 3);
    // The reserve for a full disk takes 4 MiB, and each worktree a little more.
    world.set("REGATTA_DISK_QUOTA", "11MiB");
    world.sh("touch -t 200001010000 ../state/host/measured");
    race(&world, &[FIX], &[]).expect(0);
    let left = world.regatta(&["gc", "--dry-run", "--json"]).json();
    assert_eq!(
        (&left["worktrees"], text(&left["freed"][0]["source"])),
        (&1.into(), world.path("repo").to_str().unwrap())
    );
}

#[test]
fn what_has_not_been_used_for_the_retention_period_goes() {
    let world = laptop();
    world.git(&["clone", "--quiet", ".", "../other"]);
    race(&world, &[FIX], &["-n", "2", "--repo", "../other"]).expect(0);
    world.sh("touch -t 200001010000 ../state/host/mirrors/*/source ../state/host/mirrors/*/worktrees/*/base");
    race(&world, &[FIX], &[]).expect(0);
    world.regatta(&["gc", "--dry-run"]).says("1 idle worktree and 1 mirror");
}

#[test]
fn the_ledger_keeps_blobs_until_told_and_then_leaves_tombstones() {
    let world = world();
    let ended = race(&world, &[FIX], &[]).expect(0).mission();
    let waiting = race(&world, &[BIG_FIX], &["--pick", "manual"]).expect(3).mission();
    world.regatta(&["gc", "--ledger-retention", "1d"]).expect(0).says("0 blobs");
    world.regatta(&["gc", "--ledger-retention", "1ms", "--dry-run"]).expect(0).says("2 blobs");
    world.regatta(&["diff", ended.id()]).expect(0);
    world.regatta(&["gc", "--ledger-retention", "1ms"]).expect(0).says("2 blobs");
    world.regatta(&["diff", ended.id()]).expect(2).says("has expired");
    world.regatta(&["diff", waiting.id()]).expect(0);
    world.regatta(&["verify"]).expect(0);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_fails_the_job_clearly_and_the_mission_can_be_resumed() {
    for (agent, check) in [
        (r#"echo right > answer; sh "$MARKS/fill""#, CHECK),
        ("echo right > answer", r#"grep -q right answer && sh "$MARKS/fill""#),
    ] {
        let world = laptop();
        ["unshare", "mount"].iter().for_each(|tool| world.install(&which::which(tool).unwrap()));
        world.install(world.program());
        world.write(
            "../marks/fill",
            r#"test -e "$MARKS/full" || { touch "$MARKS/full"; cat /dev/zero > filler.ignored; }"#,
        );
        let script = r#"mount -t tmpfs -o size=32m disk "$REGATTA_HOME"
            regatta race Fix --agent "cmd:$1" --check "$2"; echo "race $?"
            rm "$REGATTA_HOME"/host/mirrors/*/worktrees/*/tree/filler.ignored
            id=$(regatta list --json | sed -n 's/^      "id": "\(.*\)",$/\1/p')
            regatta resume $id --json > /dev/null && regatta land $id && regatta verify"#;
        let command =
            world.command("unshare", &["--mount", "sh", "-c", script, "sh", agent, check]);
        Running::start(command)
            .finish()
            .expect(0)
            .says("race 4")
            .says("is full")
            .says("The ledger is whole");
        assert_eq!(world.read("answer"), "right\n");
        world.git(&["fsck", "--strict"]);
    }
}
