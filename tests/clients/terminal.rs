//! What a real terminal shows: the live lines, the full-screen view, panes and the pager.

use regatta_testkit::{Tmux, World, wait_for};

use crate::common::*;

fn racing<'a>(agents: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    let mut words = [vec!["regatta"], race_args(agents, more)].concat();
    words.retain(|word| *word != "--json");
    words
}

#[test]
#[ignore = "needs tmux"]
fn each_attempt_has_one_live_line_and_then_the_scoreboard_replaces_them() {
    let world = laptop();
    let tmux = Tmux::start(&world);
    let agent = format!(
        "cmd:echo one; sleep 0.5; echo now at step $((1 + 1)); {WAIT}; echo right > answer"
    );
    tmux.enter(&racing(&[&agent, WRONG], &[]));
    let (_, live) = tmux.showing(&["now at step 2", "rejected"]);
    world.mark("go");
    let (_, finished) = tmux.showing(&["regatta take"]);
    let lines = live.lines().map(|line| line.split_whitespace().take(2).collect::<Vec<_>>());
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    assert_eq!(lines[lines.len() - 2..], [["cmd-1", "working"], ["cmd-2", "rejected"]], "{live}");
    assert!(finished.contains("*  cmd-1") && !finished.contains("working"), "{finished}");
}

#[test]
#[ignore = "needs tmux"]
fn the_full_screen_view_has_keys_to_finish_continue_pick_and_land() {
    let world = laptop();
    let slow = format!(
        r"cmd:grep -q Hurry || {{ printf 'thinking\033]2;taken\a hard\n'; {WAIT}; }}; echo right indeed > answer"
    );
    let running = world.start(&race_args(&[FIX, &slow], &["--pick", "manual"]));
    latest(&world);
    let tmux = Tmux::start(&world);
    tmux.enter(&["regatta", "watch"]);
    tmux.showing(&["cmd-1 passed", "cmd-2 working", "thinking"]);
    assert!(!tmux.run(&["list-panes", "-F", "#{pane_title}"]).contains("taken"));
    tmux.run(&["set-buffer", "p\nverify only\n"]);
    tmux.run(&["paste-buffer", "-p"]);
    tmux.press("%0", &["c", "Kept"]);
    tmux.showing(&["another round: Kept", "cmd-2 working"]);
    tmux.press("%0", &["Escape"]);
    tmux.showing(&["finish"]);
    for (keys, texts) in [
        (&["f", "y"][..], &["awaiting pick", "without waiting for it"][..]),
        (&["c", "Hurry up", "Enter"], &["awaiting pick, round 2", "cmd-2 passed"]),
        (&["2"], &["[2 Scoreboard]", "+1 -1 in 1 file", "Hurry up"]),
        (&["Right", "Tab"], &["[3 Diff]", "- wrong", "+ right indeed"]),
        (&["p"], &["Pick cmd-2?"]),
        (&["y"], &["(complete", "* cmd-2"]),
        (&["l", "y"], &["(landed"]),
        (&["q"], &["Winner: "]),
    ] {
        tmux.press("%0", keys);
        tmux.showing(texts);
    }
    drop(running);
    assert_eq!(world.read("answer"), "right indeed\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_diff_is_paged_and_coloured_unless_that_is_turned_off() {
    let mut world = laptop();
    race(&world, &[FIX], &[]).expect(0);
    world.set("PAGER", r#"cat > "$MARKS/$TO""#).regatta(&["diff"]).says("+right");
    let tmux = Tmux::start(&world);
    tmux.enter(&["env", "TO=coloured", "regatta", "diff"]);
    tmux.enter(&["env", "TO=plain", "NO_COLOR=1", "regatta", "diff"]);
    let has = |mark: &str, line: &str| {
        wait_for(line, || world.await_mark(mark).into_iter().find(|written| written == line))
    };
    has("coloured", "\x1b[32m+right\x1b[0m");
    has("plain", "+right");
}

/// Its agent `typist` writes down what it is told in a pane, and fails the check elsewhere.
fn with_typist() -> World {
    let mut world = laptop();
    let typist = r#"[custom_agents.typist]
        command = "echo headless > answer"
        interactive = 'echo "$REGATTA_ATTEMPT_ID listens"; touch ../../../../escaped; read word; echo $word > answer'"#;
    world.write("../home/.config/regatta/config.toml", typist);
    world.set("REGATTA_CAPACITY", "5");
    world
}

#[test]
#[ignore = "needs tmux"]
fn four_agents_get_panes_to_be_typed_to_and_the_fifth_runs_headless() {
    let world = with_typist();
    race(&world, &["typist"], &["--panes", "tmux"]).expect(2).says("from inside tmux");
    let tmux = Tmux::start(&world);
    tmux.enter(&racing(&["typist"], &["-n", "5", "--panes", "tmux"]));
    tmux.showing(&["rejected"]);
    let panes = || {
        tmux.run(&["list-panes", "-F", "#{pane_id}"])
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let shows = |pane: &String| {
        tmux.run(&["capture-pane", "-p", "-J", "-t", pane]).contains("cannot touch")
    };
    let open = wait_for("four panes", || {
        Some(panes()).filter(|all| all.len() == 4 && all.iter().all(shows))
    });
    tmux.run(&["kill-pane", "-t", &open[0]]);
    open[1..].iter().for_each(|pane| tmux.press(pane, &["all right", "Enter"]));
    tmux.showing(&["regatta take"]);
    let mission = show(&world, "latest");
    let mut states = mission.states();
    states.sort_unstable();
    assert_eq!(
        (states, panes()),
        (vec!["PASSED", "PASSED", "PASSED", "REJECTED", "UNCHANGED"], vec![])
    );
    world.regatta(&["logs"]).says(" listens");
}

#[test]
#[ignore = "needs tmux and Zellij"]
fn zellij_has_panes_too() {
    let mut world = with_typist();
    world.install(&which::which("zellij").expect("zellij is not on the PATH"));
    let settings = "default_shell \"sh\"\nshow_startup_tips false\nshow_release_notes false\non_force_close \"quit\"\nsession_serialization false\n";
    world.write("../home/.config/zellij/config.kdl", settings);
    world.set("ZELLIJ_SOCKET_DIR", world.path("tmp/zellij"));
    let tmux = Tmux::start(&world);
    tmux.enter(&["zellij"]);
    tmux.showing(&["Pane #1"]);
    tmux.enter(&racing(&["typist"], &["--panes", "zellij"]));
    tmux.showing(&["typist-1 listens"]);
    tmux.press("%0", &["all right", "Enter"]);
    tmux.showing(&["Winner: typist-1"]);
    tmux.press("%0", &["C-q"]);
}
