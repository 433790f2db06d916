//! `--land pr`, grants and `--issue`, against the stand-in for GitHub.

use regatta_testkit::{Fault, StandIn, World};
use serde_json::json;

use crate::common::*;

const PR: [&str; 2] = ["--land", "pr"];

pub fn with_forge(mut world: World) -> (World, StandIn) {
    let forge = StandIn::start(&mut world);
    (world, forge)
}

#[test]
fn an_issue_is_raced_into_a_pull_request_with_the_scoreboard() {
    let (world, forge) = with_forge(world());
    let issue = forge.call(
        "POST",
        "issues",
        json!({"title": "Give the right answer", "body": "Now, ``` @everyone"}),
    );
    let (url, before) = (text(&issue["html_url"]), forge.git(&["rev-parse", "main"]));
    for (id, login) in ["author", "maintainer", "stranger"].into_iter().enumerate() {
        let comment = json!({"id": id, "user": {"login": login}, "author_association": "NONE", "body": "Soon"});
        forge.add("issues/1/comments", comment);
    }
    let agent = "cmd:grep -q @everyone && echo right > answer";
    let ran = world.regatta(&[
        "race", "--issue", url, "--agent", agent, "--agent", WRONG, "--check", CHECK, "--land",
        "pr", "--draft", "--json",
    ]);
    let mission = ran.expect(0).says("Pull request: http://").mission();
    let pull = &forge.entries()[1];
    assert_eq!(
        [&pull["title"], &pull["draft"], &pull["html_url"]],
        [&json!("Give the right answer"), &json!(true), &mission.0["pull"]["url"]]
    );
    for part in [
        &format!("Closes {url}\n\n### Task\n\n````text\n"),
        "A comment by author:\n\nSoon\n\nA comment by maintainer:\n\nSoon\n````",
        "cmd-2    rejected",
        "Winner: cmd-1",
        "Cost: unknown",
    ] {
        assert!(text(&pull["body"]).contains(part), "{part} in {}", pull["body"]);
    }
    assert_eq!(
        forge.git(&["show", "--format=%an", "--name-only", &mission.branch()]),
        "Test User\n\nanswer"
    );
    assert_eq!(
        [forge.git(&["rev-parse", "main"]), world.git(&["rev-parse", "main"])],
        [before.as_str(); 2]
    );
    assert_eq!(show(&world, mission.id()).0["pull"], mission.0["pull"]);
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn no_lost_answer_crash_or_retry_opens_a_second() {
    let (world, forge) = with_forge(laptop());
    forge.fail("POST", Fault::Lost);
    race(&world, &[FIX], &PR).expect(0);
    assert_eq!(forge.entries().len(), 1);

    // The client dies just as the forge is about to open it, and then someone closes it.
    let running = world.start(&race_args(&[&format!("cmd:{WAIT}; echo right > answer")], &PR));
    forge.fail("POST", Fault::After(format!("kill -9 {}", running.id())));
    world.mark("go");
    assert_eq!(running.finish().status, None);
    let id = latest(&world);
    assert_eq!(show(&world, &id).0["pull"]["state"], "PULL_STATE_INTENDED");
    forge.set(2, "state", "closed");
    world.regatta(&["resume", &id]).expect(0).says("pull/2 (closed)");
    world.regatta(&["land", &id, "--pr"]).expect(0);
    assert_eq!(forge.entries().len(), 2);
}

#[test]
fn a_grant_limits_what_is_published() {
    let (mut world, forge) = with_forge(laptop());
    let granted = format!(
        "[[grants]]\nrepository = '{}'\nbase = 'main'\nbranch_prefix = 'bots/'\ndraft = true",
        world.git(&["remote", "get-url", "origin"])
    );
    world.write("../home/.config/regatta/config.toml", granted);
    race(&world, &[FIX], &["--land", "pr", "--draft"])
        .expect(2)
        .says("no grant allows a draft from regatta/");
    let mission = race(&world, &[FIX], &[]).expect(0).mission();
    world.set("REGATTA_BRANCH_PREFIX", "bots/");
    world
        .regatta(&["land", mission.id(), "--pr"])
        .expect(2)
        .says("what is allowed is a draft from bots/");
    world
        .regatta(&["land", mission.id(), "--pr", "--draft", "--target", "other"])
        .expect(2)
        .says("no grant");
    assert_eq!(
        (forge.entries().len(), forge.git(&["branch", "--format=%(refname:short)"])),
        (0, "main".into())
    );
    world.regatta(&["land", mission.id(), "--pr", "--draft"]).expect(0);
}

#[test]
fn nothing_is_published_that_was_not_raced_and_checked() {
    let (world, forge) = with_forge(laptop());
    let failed = race(&world, &[FIX, WRONG], &["--pick", "manual"]).expect(3).mission();
    world.regatta(&["pick", failed.id(), "2"]).expect(0);
    world.regatta(&["land", failed.id(), "--pr"]).expect(1).says("did not pass the checks");
    world.sh("git commit -q --allow-empty -m Private");
    let mission = race(&world, &[FIX], &PR).expect(1).says("would publish them too").mission();
    assert_eq!(forge.entries().len(), 0);
    world.git(&["push", "--quiet", "origin", "main"]);
    world.regatta(&["resume", mission.id()]).expect(0).says("pull/1");
}

#[test]
fn an_intent_ends_with_its_mission_and_a_closed_pull_request_takes_no_later_round() {
    let (world, forge) = with_forge(laptop());
    let agent = "cmd:echo right > answer; echo $REGATTA_JOB_ID > round";
    let first = race(&world, &[agent], &PR).expect(0).mission();
    forge.set(1, "state", "closed");
    world.regatta(&["continue", first.id(), "Once more"]);
    world.regatta(&["land", first.id(), "--pr"]).expect(1).says("has an earlier result");

    world.sh("git commit -q --allow-empty -m Private");
    let second = race(&world, &[FIX], &PR).expect(1).mission();
    world.regatta(&["abandon", second.id()]).expect(0);
    world.git(&["push", "--quiet", "origin", "main"]);
    world.regatta(&["land", second.id(), "--pr"]).expect(2).says("was given up");
    assert_eq!(forge.entries().len(), 1);
}

#[test]
fn a_protected_branch_suggests_a_pull_request_and_a_graph_can_have_one() {
    let (world, forge) = with_forge(laptop());
    let refuse = "#!/bin/sh\n! grep -q ' refs/heads/main' || { echo 'error: GH006: Protected branch update failed for refs/heads/main.'; exit 1; }";
    world.write("../forge/acme/app.git/hooks/pre-receive", refuse);
    let url = world.git(&["remote", "get-url", "origin"]);
    let mission = race(&world, &[FIX], &["--repo", &url, "--land"])
        .expect(1)
        .says("--pr` opens a pull request")
        .mission();
    world.regatta(&["land", mission.id(), "--pr"]).expect(0).says("pull/1");

    let graph =
        run(&world, "", &[writer("a", ""), writer("b", "needs = 'a'")], &PR).expect(0).mission();
    assert_eq!(forge.git(&["log", "--format=%s", &graph.branch()]), "Do b\nDo a\nStart");
}

#[test]
fn a_token_goes_only_to_the_host_that_it_is_for() {
    let (mut world, forge) = with_forge(laptop());
    world.set("GH_HOST", "elsewhere.example").set("GH_TOKEN", StandIn::TOKEN);
    race(&world, &[FIX], &PR).expect(1).says("Bad credentials").says("GH_HOST");
    assert_eq!(forge.entries().len(), 0);
}
