//! Large worktrees, as overlays on one checkout, clones of it and plain folders. Jobs must not be able to tell.

use regatta_testkit::World;

use crate::common::*;

/// Every kind of change, each made so that a look at sizes and times would miss it if it can be.
const EDITS: &str = "cp -p answer $TMPDIR/old; echo right > answer; touch -r $TMPDIR/old answer; \
    git mv d1 moved; rm -r d2; mkdir d2; echo 2 > d2/f2; rm -r d3; ln -s d4 d3; rm d4/f4; mkdir d4/f4; echo > d4/f4/in; \
    rm -r d5; echo > d5; chmod +x d6/f6; mkdir -p 'new/:(odd)*'; echo > 'new/:(odd)*/-a b'; echo > d7/x.ignored; mkdir d8/empty";
/// Names every file and folder, and the content of each.
const LIST: &str = "ls -RA -I .git; git add -A -f; git write-tree";

/// Its home's name has a comma, which a mount's options have to escape.
fn large(copy_on_write: bool) -> World {
    let mut world = laptop();
    let home = world.path("odd, home");
    world.set("REGATTA_HOME", home).set("REGATTA_COPY_ON_WRITE", copy_on_write.to_string());
    for number in 0..1000 {
        world.write(&format!("d{}/f{number}", number % 100), format!("{number}\n"));
    }
    world.commit("Grow");
    world
}

fn layers(world: &World) -> usize {
    world.sh("ls ../odd*/host/mirrors/*/layers 2>/dev/null | wc -l").trim().parse().unwrap()
}

fn is_mounted(world: &World) -> bool {
    world.read("/proc/self/mounts").contains(world.path("odd").to_str().unwrap())
}

/// The listing that a fresh agent sees.
fn seen(world: &World) -> String {
    let agent = format!(r#"cmd:{{ {LIST}; }} > "$MARKS/seen"; echo right > answer"#);
    race(world, &[&agent], &[]).expect(0);
    world.read("../marks/seen").trim_end().to_owned()
}

fn captures_and_resets(world: &World) {
    let check = format!(r#"{CHECK} && {{ {LIST}; }} > "$MARKS/checked""#);
    let mission = race(world, &[&format!("cmd:{EDITS}")], &["--check", &check]).expect(0).mission();
    let wanted = world
        .sh(&format!("git clone -q . ../copy; cd ../copy; {EDITS}; git add -A; git write-tree"));
    assert_eq!(mission.attempt(0)["candidate"]["tree"], wanted);
    assert_eq!(
        world.read("../marks/checked").trim_end(),
        world.sh(&format!("cd ../copy; git clean -qfdx; {LIST}"))
    );
    assert_eq!(seen(world), world.sh(LIST));

    // A file that came after the first checkout leaves no trace when it is deleted.
    world.sh("git rm -qr d9; mkdir later; echo > later/file");
    world.commit("Move on");
    let agent = format!("{FIX}; rm later/file; mkdir d9");
    assert_eq!(
        race(world, &[&agent], &[]).expect(0).mission().changed(world),
        ["answer", "later/file"]
    );
    assert_eq!(seen(world), world.sh(LIST));

    // Too much to be done path by path.
    let agent = format!("{FIX}; rm -r d[1-5]?");
    assert_eq!(race(world, &[&agent], &[]).expect(0).mission().changed(world).len(), 501);
    assert_eq!(seen(world), world.sh(LIST));
}

#[test]
fn a_plain_folder_is_captured_and_reset_whatever_was_done_to_it() {
    let world = large(false);
    captures_and_resets(&world);
    assert_eq!(layers(&world), 0);
}

#[test]
#[ignore = "needs root"]
fn so_is_an_overlay() {
    let world = large(true);
    captures_and_resets(&world);
    assert_eq!((layers(&world), is_mounted(&world)), (1, false));
    world.regatta(&["gc"]).expect(0);
    assert_eq!(layers(&world), 0);
}

#[test]
#[ignore = "needs root and xfsprogs"]
#[cfg(target_os = "linux")]
fn so_is_a_clone_which_shares_its_blocks_until_it_is_written() {
    let world = large(true);
    world.install(&which::which("xfs_io").unwrap());
    world.sh("ln -s d1/f1 link; chmod +x d7/f7");
    world.commit("Add a link and a program");
    regatta_testkit::on_xfs(&world.path("odd, home"), || {
        let agent = r#"cmd:echo $REGATTA_ATTEMPT_ID >> d1/f1; echo >> "$MARKS/wrote"
            until [ $(wc -l < "$MARKS/wrote") = 2 ]; do sleep 0.05; done
            [ $(wc -l < link) = 2 ] && [ -x d7/f7 ] && echo right > answer"#;
        assert_eq!(
            race(&world, &[agent], &["-n", "2"]).expect(0).mission().states(),
            ["PASSED"; 2]
        );
        let blocks = |path: &str| {
            let each = format!("for it in ../odd*/host/mirrors/*/worktrees/[12]/tree/{path}");
            world.sh(&format!(r#"{each}; do xfs_io -rc 'fsync' -c 'fiemap' "$it" | tail -n 1; done | sort -u | wc -l"#))
        };
        assert_eq!([blocks("d2/f2"), blocks("d1/f1")], ["1", "2"]);
        captures_and_resets(&world);
        assert_eq!(layers(&world), 0);
    });
}

#[test]
#[ignore = "needs root"]
fn attempts_share_a_layer_and_none_can_change_it_or_see_anothers_work() {
    let world = large(true);
    let agent = r#"cmd:echo $REGATTA_ATTEMPT_ID >> d1/f1; echo >> "$MARKS/wrote"
        until [ $(wc -l < "$MARKS/wrote") = 3 ]; do sleep 0.05; done
        ! echo > "$(cat "$MARKS/layer")"/files/tree/d1/f1 && [ $(wc -l < d1/f1) = 2 ] && echo right > answer"#;
    race(&world, &[FIX], &[]).expect(0);
    world.sh("ls -d $PWD/../odd*/host/mirrors/*/layers/* > $MARKS/layer");
    assert_eq!(race(&world, &[agent], &["-n", "3"]).expect(0).mission().states(), ["PASSED"; 3]);
    assert_eq!(world.sh("cat ../odd*/host/mirrors/*/layers/*/files/tree/d1/f1"), "1");
}

#[test]
#[ignore = "needs root"]
fn a_setup_and_a_build_outlast_a_mount_and_the_build_is_never_stale() {
    let world = large(true);
    let check = r#"mkdir -p target; touch target/CACHEDIR.TAG
        if [ ! -e target/built -o answer -nt target/built ]; then cp answer target/built; else echo >> "$MARKS/kept"; fi
        test -e installed.ignored && cmp=$(cat answer) && grep -qx "$cmp" target/built || echo >> "$MARKS/stale"
        grep -q right target/built"#;
    let flags =
        ["--check", check, "--setup", r#"echo >> "$MARKS/setups"; echo > installed.ignored"#];
    race(&world, &[FIX], &flags).expect(0);
    race(&world, &["cmd:echo > other"], &flags).expect(1);
    assert!(!world.path("marks/stale").exists() && world.path("marks/kept").exists());
    assert_eq!((world.await_mark("setups").len(), layers(&world)), (1, 1));
}

#[test]
#[ignore = "needs root"]
fn work_in_an_overlay_outlasts_a_crash_and_a_restart_of_the_machine() {
    let world = large(true);
    let agent = format!(
        r#"cmd:[ -e early ] && echo right > answer && exit; echo > early; echo > "$MARKS/began"; {WAIT}"#
    );
    let running = world.start(&race_args(&[&agent], &[]));
    world.await_mark("began");
    drop(running);
    assert!(is_mounted(&world));
    world.install(&which::which("umount").unwrap());
    world.sh("umount -l ../odd*/host/mirrors/*/worktrees/1/mount");
    world.regatta(&["gc"]).expect(0).says("changes/tree");
    let mission = world.regatta(&["resume", "--json"]).expect(0).mission();
    assert_eq!(mission.changed(&world), ["answer", "early"]);

    world.sh("cd ../odd*/host/mirrors/*/layers/*; echo earlier > boot; : > files/tree/d1/f1");
    assert_eq!(seen(&world), world.sh(LIST));
    assert!(!is_mounted(&world));
}
