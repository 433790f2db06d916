//! The commands in the five-minute start and in the guides, run as they are written.

use regatta_testkit::Running;

use super::*;

fn follow(page: &str) -> World {
    let model = both(vec![
        shell(r#"echo right > answer; echo "$REGATTA_JOB_ID" > "$REGATTA_TASK_ID.txt""#),
        done(),
    ]);
    let world = with_agents(&model);
    world.install(world.program());
    world.write("regatta.toml", "checks = 'grep -q . answer'");
    world.write("README.md", "A project.\n");
    world.commit("Add a check");
    for block in page.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()) {
        Running::start(world.command("sh", &["-exc", block])).finish_within(2).expect(0);
    }
    world
}

#[test]
#[ignore = "needs the agent programs"]
fn the_start_ends_with_a_landing() {
    assert_eq!(follow(include_str!("../../docs/guides/start.md")).read("answer"), "right\n");
}

#[test]
#[ignore = "needs the agent programs"]
fn each_guide_works() {
    let world = follow(include_str!("../../docs/guides/everyday.md"));
    assert!(world.read("../race.html").contains("codex-2"));
    world.regatta(&["list", "--search", "by hand"]).says("Reject empty dates");
}
