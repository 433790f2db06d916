//! The live view, as a real terminal shows it.

use regatta_testkit::{Running, wait_for};

use crate::common::*;

#[test]
#[ignore = "needs tmux"]
fn each_attempt_has_one_live_line_and_then_the_scoreboard_replaces_them() {
    let world = laptop();
    world.install(&which::which("tmux").expect("tmux is not on the PATH"));
    let socket = world.path("tmp/tmux");
    let tmux = |args: &[&str]| {
        Running::start(world.command("tmux", &[&["-S", socket.to_str().unwrap()], args].concat()))
            .finish()
            .expect(0)
    };
    let agent =
        format!("cmd:echo one; sleep 0.5; echo now at step two; {WAIT}; echo right > answer");
    let race = [
        env!("CARGO_BIN_EXE_regatta"),
        "race",
        "Fix it",
        "--agent",
        &agent,
        "--agent",
        WRONG,
        "--check",
        CHECK,
    ];
    tmux(
        &[
            &["new-session", "-d", "-x", "120", "-y", "40", "sh", "-c", r#""$@"; sleep 60"#, "sh"]
                [..],
            &race,
        ]
        .concat(),
    );
    let screen_with = |texts: &[&str]| {
        wait_for(texts[0], || {
            Some(tmux(&["capture-pane", "-p"]).stdout)
                .filter(|screen| texts.iter().all(|text| screen.contains(text)))
        })
    };

    let live = screen_with(&["now at step two\n", "rejected"]);
    world.mark("go");
    let finished = screen_with(&["regatta take"]);
    tmux(&["kill-server"]);
    let lines: Vec<Vec<&str>> = live
        .trim_end()
        .rsplit("\n\n")
        .next()
        .unwrap()
        .lines()
        .map(|line| line.split_whitespace().take(2).collect())
        .collect();
    assert_eq!(lines, [["cmd-1", "working"], ["cmd-2", "rejected"]], "{live}");
    assert!(finished.contains("*  cmd-1") && !finished.contains("working"), "{finished}");
}
