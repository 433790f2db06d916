//! The real agents' own interfaces, in panes.

use regatta_testkit::{Tmux, wait_for};

use super::others::{AIDER, AIDERS_EDIT, GEMINI, OPENCODE, with};
use super::*;

fn start(tmux: &Tmux, agents: &[&str]) {
    tmux.enter(&[&["regatta"], &race_args(agents, &["--panes", "tmux"])[..]].concat());
}

fn ended(world: &World) -> Mission {
    let id = latest(world);
    wait_for("the race to end", || {
        Some(show(world, &id)).filter(|mission| mission.state() != "RUNNING")
    })
}

#[test]
#[ignore = "needs the agent programs and tmux"]
fn they_can_be_typed_to_and_are_done_when_their_turn_ends() {
    let model = both(vec![shell(&format!("echo right > answer; {WAIT}")), done()]);
    let world = with_agents(&model);
    let tmux = Tmux::start(&world);
    start(&tmux, &["claude", "codex"]);
    wait_for("both to ask", || {
        Some(()).filter(|()| model.tokens("claude") > 0 && model.tokens("gpt") > 0)
    });
    // Its banner may have scrolled away, and this is always under its prompt.
    let (pane, _) = tmux.showing(&["accept edits on"]);
    tmux.press(&pane, &["Mind the gap"]);
    tmux.showing(&["Mind the gap"]);
    tmux.press(&pane, &["Enter"]);
    world.mark("go");
    let mission = ended(&world);
    assert_eq!(mission.states(), ["PASSED"; 2]);
    assert!(serde_json::to_string(&model.requests()).unwrap().contains("Mind the gap"));
    assert_eq!(mission.0["spending"]["measured"]["tokens"], model.tokens("").to_string());
    assert_eq!([0, 1].map(|at| text(&mission.attempt(at)["report"]["sessionId"]).len()), [36; 2]);
}

#[test]
#[ignore = "needs the agent programs and tmux"]
fn so_are_the_others() {
    let fix = vec![shell("echo right > answer"), done()];
    for (agent, script) in
        [(GEMINI, fix.clone()), (OPENCODE, fix), (AIDER, vec![Turn::Say(AIDERS_EDIT.to_owned())])]
    {
        let model = both(script);
        let world = with(agent.split(':').next().unwrap(), &model);
        let tmux = Tmux::start(&world);
        start(&tmux, &[agent]);
        assert_eq!(ended(&world).states(), ["PASSED"], "{agent}");
    }
}
