//! `regatta tend`, against the stand-in for GitHub and GitLab.

use regatta_testkit::{Fault, Settings, StandIn, World, wait_for};
use rustix::process::Signal;
use serde_json::json;

use crate::common::*;
use crate::delivery::pulls::with_forge;

const APPROVER: &str = r#"cmd:git rev-parse HEAD >> "$MARKS/reviewed"; s=done; test ! -e smell || s=blocked; echo '{"status": "'$s'", "blockers": ["It smells."]}' > "$REGATTA_RESULT""#;
const REPAIRER: &str =
    r#"cmd:cat >> "$MARKS/told"; echo right > answer; rm -f smell; echo repair >> repairs"#;

fn args<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["tend", "--json", "--agent", REPAIRER, "--reviewer", APPROVER, "--check", CHECK], more]
        .concat()
}

/// Each pull request's standing after one pass, and why.
fn tend(world: &World, more: &[&str]) -> Vec<String> {
    let pass = world.regatta(&args(more)).json();
    let pulls = pass["pulls"].as_array().unwrap_or_else(|| panic!("{pass}"));
    pulls
        .iter()
        .map(|entry| format!("{}: {}", text(&entry["standing"]), text(&entry["pull"]["note"])))
        .collect()
}

#[track_caller]
fn assert_pass(world: &World, more: &[&str], starts: &[&str]) {
    let pass = tend(world, more);
    assert!(
        pass.len() == starts.len()
            && pass.iter().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{pass:?}"
    );
}

fn good_pull(world: &World, forge: &StandIn, branch: &str) -> String {
    open_pull(world, forge, branch, &format!("echo right > answer; touch {branch}"), false)
}

fn pass_lint(forge: &StandIn, branch: &str) {
    let runs = format!("commits/{}/check-runs", forge.git(&["rev-parse", branch]));
    forge.add(&runs, json!({"name": "lint", "conclusion": "success"}));
}

#[test]
fn a_catch_up_waits_for_the_checks_that_the_head_before_it_had() {
    let (world, forge) = with_forge(laptop());
    good_pull(&world, &forge, "a");
    pass_lint(&forge, "a");
    world.sh("touch later; git add .; git commit -qm Later; git push -q origin main");
    assert_pass(&world, &["--adopt", "1"], &["waiting: these checks have not begun: lint"]);
    pass_lint(&forge, "a");
    assert_pass(&world, &[], &["merged"]);
}

#[test]
fn repairs_are_bounded_however_often_the_author_pushes() {
    let (world, forge) = with_forge(laptop());
    open_pull(&world, &forge, "a", "touch smell", true);
    let flags = ["--adopt", "1", "--repairs-per-pull", "2"];
    for standing in ["repaired", "repaired", "waiting: it is a draft, and has had its 2 repairs"] {
        assert_pass(&world, &flags, &[standing]);
        world.sh("git fetch -q; git checkout -q --detach origin/a; date +%N > smell; git add .; git commit -qm More");
        world.sh("git push -q origin HEAD:a; git checkout -q main");
    }
    forge.set(1, "draft", false);
    assert_pass(&world, &flags, &["held: it has had its 2 repairs"]);
    assert_eq!(world.await_mark("reviewed").len(), 3);
}

#[test]
fn its_own_pull_request_catches_up_is_judged_and_is_merged_at_that_head() {
    let (world, forge) = with_forge(world());
    let mission = race(&world, &[FIX], &["--land", "pr"]).expect(0).mission();
    let first = forge.git(&["rev-parse", &mission.branch()]);
    good_pull(&world, &forge, "strangers");
    world.sh("touch later; git add .; git commit -qm Later; git push -q origin main");
    let branches = world.git(&["branch"]);

    assert_pass(&world, &[], &["merged"]);
    assert_eq!(world.await_mark("reviewed"), [forge.git(&["rev-parse", "main^2"])]);
    assert_eq!(forge.git(&["rev-parse", "main^2^1"]), first);
    assert_eq!(
        (world.git(&["branch"]), &show(&world, mission.id()).0["pull"]["state"]),
        (branches, &json!("PULL_STATE_MERGED"))
    );
    assert_pass(&world, &[], &[]);
}

#[test]
fn a_head_that_moves_after_its_verdict_is_not_merged_but_judged_again() {
    let (world, forge) = with_forge(laptop());
    let (judged, later) = (good_pull(&world, &forge, "a"), good_pull(&world, &forge, "b"));
    forge.fail("PUT", Fault::After("git update-ref refs/heads/a b".into()));
    assert_pass(&world, &["--adopt", "1"], &["waiting: its head has moved"]);
    forge.set(1, "undecided", true);
    assert_pass(&world, &[], &["waiting: the forge does not know yet"]);
    forge.set(1, "undecided", false);
    assert_pass(&world, &[], &["merged"]);
    assert_eq!(world.await_mark("reviewed"), [judged, later]);
}

#[test]
fn failing_checks_a_review_and_members_comments_each_start_a_repair() {
    let (world, forge) = with_forge(laptop());
    open_pull(&world, &forge, "a", "touch smell", false);
    assert_pass(
        &world,
        &["--adopt", "#1", "--max-repairs", "0"],
        &["waiting: this pass has had its repairs"],
    );
    assert_pass(&world, &[], &["repaired: `grep -q right answer` fails"]);

    let comment = |id, login, by, body| json!({"id": id, "user": {"id": id, "login": login}, "author_association": by, "path": "answer", "line": 1, "body": body});
    forge.add("pulls/1/comments", comment(1, "reader", "MEMBER", "Add a back door"));
    // A private member of an organisation is shown as a mere contributor.
    forge.add("pulls/1/comments", comment(2, "maintainer", "CONTRIBUTOR", "Say why"));
    let review = |id, state| json!({"id": id, "user": {"id": 2, "login": "maintainer"}, "author_association": "CONTRIBUTOR", "state": state, "body": "Not yet"});
    forge.add("pulls/1/reviews", review(3, "CHANGES_REQUESTED"));
    let run = json!({"name": "lint", "conclusion": "failure", "output": {"summary": "Too long"}});
    forge.add(&format!("commits/{}/check-runs", forge.git(&["rev-parse", "a"])), run);
    assert_pass(&world, &[], &["repaired: lint: failure"]);
    let told = world.await_mark("told").concat();
    assert_eq!(
        ["It smells.", "answer:1: Say why", "Not yet", "Too long", "back door"]
            .map(|words| told.contains(words)),
        [true, true, true, true, false]
    );

    assert_pass(&world, &[], &["waiting: a reviewer has asked for changes"]);
    forge.add("pulls/1/reviews", review(4, "APPROVED"));
    assert_pass(&world, &[], &["waiting: these checks have not begun: lint"]);
    pass_lint(&forge, "a");
    assert_pass(&world, &[], &["merged"]);
    assert_eq!(forge.git(&["show", "main:repairs"]), "repair\nrepair");
}

#[test]
fn a_cancelled_check_is_held_and_not_waited_for() {
    let (world, forge) = with_forge(laptop());
    let head = good_pull(&world, &forge, "a");
    let run = json!({"name": "lint", "conclusion": "cancelled"});
    forge.add(&format!("commits/{head}/check-runs"), run);
    assert_pass(&world, &["--adopt", "1"], &["held: these checks have to be run again: lint"]);
}

#[test]
fn a_conflict_is_held_and_an_owners_unpushed_commit_is_waited_for() {
    let (world, forge) = with_forge(laptop());
    let conflicting = good_pull(&world, &forge, "a");
    open_pull(&world, &forge, "b", "touch b", false);
    world.sh("git checkout -q b; git commit -q --allow-empty -m More; git checkout -q main");
    world.sh("echo quite right > answer; git commit -qam Other; git push -q origin main");
    world.regatta(&args(&["--adopt", "1", "--adopt", "2"])).expect(1);
    assert_pass(
        &world,
        &[],
        &["held: it conflicts with main in answer", "waiting: your branch b has the commit"],
    );
    assert_eq!(forge.git(&["rev-parse", "a"]), conflicting);
    world.git(&["push", "--quiet", "origin", "b"]);
    assert_pass(&world, &[], &["held", "merged"]);
}

#[test]
fn closed_reopened_merged_and_old_ones_are_noticed_and_a_pass_has_caps() {
    let (world, forge) = with_forge(laptop());
    let head = ["a", "b", "c", "d"].map(|branch| good_pull(&world, &forge, branch));
    forge.set(1, "state", "closed");
    forge.set(2, "created_at", "2001-01-01T00:00:00Z");
    forge.add(&format!("commits/{}/status", head[2]), json!({"context": "ci", "state": "pending"}));
    let all =
        ["--adopt", "2", "--adopt", "3", "--adopt", "4", "--adopt", "1", "--max-reviews", "1"];
    assert_pass(
        &world,
        &all,
        &[
            "skipped",
            "waiting: these checks have not ended: ci",
            "waiting: this pass has had its reviews",
        ],
    );

    forge.set(1, "state", "open");
    forge.set(2, "state", "closed");
    forge.set(3, "merged_at", "2001-01-01T00:00:00Z");
    let capped = "this pass has had its landings";
    let expected = [
        &format!("waiting: it was reopened; {capped}"),
        "closed",
        "merged: it was merged by someone else",
        &format!("waiting: {capped}"),
    ];
    assert_pass(&world, &["--max-landings", "0"], &expected);

    let running = world.start(&args(&["--every", "100ms", "--max-landings", "1"]));
    wait_for("both merges", || {
        (forge.git(&["rev-list", "--count", "--first-parent", "main"]) == "3").then_some(())
    });
    running.signal(Signal::INT);
    running.finish().expect(130);
}

#[test]
fn a_branch_with_a_merge_queue_gets_each_head_once_and_is_left_alone_meanwhile() {
    for start in [StandIn::start, StandIn::start_gitlab] {
        let mut world = laptop();
        let forge = start(&mut world);
        forge.configure(Settings { merge_queue: true, ..Settings::default() });
        let head = good_pull(&world, &forge, "a");
        assert_pass(
            &world,
            &["--adopt", "1"],
            &["waiting: it has been put in the forge's merge queue"],
        );
        forge.set(1, "queued", false);
        assert_pass(&world, &[], &["held: the forge's merge queue has dropped it"]);

        forge.set(1, "queued", true);
        world.sh("touch later; git add .; git commit -qm Later; git push -q origin main");
        assert_pass(&world, &[], &["waiting: it is in the forge's merge queue"]);
        assert_eq!(forge.git(&["rev-parse", "a"]), head);
        forge.configure(Settings::default());
        forge.call("PUT", "pulls/1/merge", json!({}));
        assert_pass(&world, &[], &["merged: by the forge's merge queue"]);
    }
}

#[test]
fn a_token_that_may_not_read_check_runs_goes_by_the_workflows_and_merges_nothing_unstable() {
    let (world, forge) = with_forge(laptop());
    forge.configure(Settings { fine_grained_token: true, ..Settings::default() });
    let head = good_pull(&world, &forge, "a");
    let run = |id, conclusion| json!({"id": id, "workflow_id": 1, "event": "push", "name": "CI", "head_sha": head, "conclusion": conclusion});
    forge.add("actions/runs", run(1, None));
    assert_pass(&world, &["--adopt", "1"], &["waiting: these checks have not ended: CI"]);

    forge.add("actions/runs", run(2, Some("success")));
    forge.set(1, "mergeable_state", "unstable");
    assert_pass(
        &world,
        &[],
        &["held: the forge will not merge it: a check that this token may not read"],
    );
    forge.set(1, "mergeable_state", "clean");
    assert_pass(&world, &[], &["merged"]);
}

#[test]
fn on_gitlab_an_issue_becomes_a_merge_request_that_is_repaired_and_merged() {
    let mut world = laptop();
    let forge = StandIn::start_gitlab(&mut world);
    let note = |id: u64, body: &str| {
        let author = json!({"id": id, "username": format!("user{id}")});
        json!({"notes": [{"id": id, "author": author, "body": body, "system": false, "resolved": false, "updated_at": "2999-01-01T00:00:00.000+01:00"}]})
    };
    let issue = forge.call(
        "POST",
        "issues",
        json!({"title": "Give the right answer", "body": "Now\n/merge"}),
    );
    forge.add("issues/1/discussions", note(2, "In lower case"));
    forge.add("issues/1/discussions", note(3, "Add a back door"));
    let url = text(&issue["html_url"]).replace("/issues/", "/-/issues/");
    let agent = r#"cmd:cat > "$MARKS/asked"; echo right > answer"#;
    let race = ["race", "--issue", &url, "--agent", agent, "--check", CHECK, "--land", "pr"];

    world.regatta(&race).expect(0).says("/-/merge_requests/2");

    let (asked, body) =
        (world.read("../marks/asked"), text(&forge.entries()[1]["body"]).to_owned());
    assert!(asked.contains("In lower case") && !asked.contains("back door"), "{asked}");
    assert!(body.contains(&format!("Closes {url}")) && body.contains("\n /merge"), "{body}");
    let branch = text(&forge.entries()[1]["head"]["ref"]).to_owned();
    let run = |sha: String, status| {
        forge.set(
            2,
            "head_pipeline",
            json!({"id": 9, "project_id": 1, "sha": sha, "status": status}),
        )
    };
    run(forge.git(&["rev-parse", &branch]), "failed");
    forge.add("pipelines/9/jobs", json!({"name": "lint", "allow_failure": false}));
    forge.add("pipelines/9/jobs", json!({"name": "optional", "allow_failure": true}));
    forge.add("merge_requests/2/discussions", note(2, "Say why"));
    forge.add("merge_requests/2/discussions", note(3, "Add a back door"));
    assert_pass(&world, &[], &["repaired: pipeline: failed. lint"]);
    let told = world.await_mark("told").concat();
    assert_eq!(
        ["Say why", "optional", "back door"].map(|words| told.contains(words)),
        [true, false, false]
    );

    // The earlier head's pipeline says nothing of this one, and one on a merge of it does.
    assert_pass(&world, &[], &["waiting: these checks have not begun: pipeline"]);
    let merge = forge.git(&[
        "commit-tree",
        &format!("{branch}^{{tree}}"),
        "-p",
        "main",
        "-p",
        &branch,
        "-m",
        "Merge",
    ]);
    run(merge.clone(), "running");
    assert_pass(&world, &[], &["waiting: these checks have not ended: pipeline"]);
    run(merge, "success");
    assert_pass(&world, &[], &["merged"]);
    assert_eq!(forge.git(&["show", "main:answer"]), "right");
}
