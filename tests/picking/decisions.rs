//! Picking and abandoning: a decision holds only for what its maker was shown.

use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::{PickWinnerRequest, ViewDecisionRequest};
use regatta_runtime::Problem;

use crate::common::*;
use crate::servers::api::{connect, up};

const GROWING: &str = "cmd:echo right >> answer";
const MANUAL: [&str; 2] = ["--pick", "manual"];

#[tokio::test]
async fn a_changed_candidate_a_replay_and_a_second_picker_each_fail_with_their_reason() {
    let mut world = laptop();
    let up = up(&world);
    world.set("REGATTA_SERVER", &up.url);
    let mission = race(&world, &[GROWING, BIG_FIX], &MANUAL).expect(3).mission();
    let scheduler = SchedulerServiceClient::new(connect(&up.url, &up.token).await);
    let view = async || {
        let request = ViewDecisionRequest { mission_id: mission.id().into(), ..Default::default() };
        scheduler.clone().view_decision(request).await.unwrap().into_inner().token
    };
    let pick = async |attempt: &str, token: &str| {
        let request = PickWinnerRequest {
            mission_id: mission.id().into(),
            attempt_id: attempt.into(),
            token: token.into(),
            ..Default::default()
        };
        scheduler
            .clone()
            .pick_winner(request)
            .await
            .err()
            .map(|status| Problem::from(status).reason)
    };

    assert_eq!(pick("cmd-1", "").await.unwrap(), "TOKEN_UNKNOWN");
    let stale = view().await;
    world.regatta(&["continue", mission.id(), "More", "--attempt", "1"]).expect(3);
    assert_eq!(pick("cmd-1", &stale).await.unwrap(), "VIEW_CHANGED");

    let (first, second) = (view().await, view().await);
    assert_eq!(pick("cmd-1", &first).await, None);
    assert_eq!(pick("cmd-1", &first).await.unwrap(), "TOKEN_USED");
    assert_eq!(pick("cmd-2", &second).await.unwrap(), "ALREADY_DECIDED");
}

#[test]
fn the_command_refuses_a_candidate_that_changed_since_this_user_saw_it() {
    let mut world = laptop();
    let up = up(&world);
    world.set("REGATTA_SERVER", &up.url).set("REGATTA_TOKEN", &up.token);
    let mission = race(&world, &[GROWING], &MANUAL).expect(3).mission();
    let (own, others) = (world.path("state"), world.path("other"));
    world.set("REGATTA_HOME", others).regatta(&["continue", mission.id(), "More"]).expect(3);

    world.set("REGATTA_HOME", own);
    for decision in [&["pick", mission.id(), "1"][..], &["abandon", mission.id()]] {
        world.regatta(decision).expect(2).says("has changed since you were last shown it");
    }
    world.regatta(&["diff", mission.id()]).expect(0);
    world.regatta(&["pick", mission.id(), "1"]).expect(0);
    assert_eq!(mission.file(&world, "answer"), "wrong\nright\nright");
}

#[test]
fn abandoning_keeps_everything_and_publishes_nothing() {
    let world = world();
    let mission = race(&world, &[FIX], &["--pick", "manual", "--land"]).expect(3).mission();
    let id = mission.id();
    assert_eq!(world.regatta(&["abandon", id, "--json"]).expect(0).mission().state(), "ABANDONED");
    for later in [&["pick", id, "1"][..], &["continue", id, "More"], &["abandon", id]] {
        world.regatta(later).expect(2).says("was abandoned");
    }
    world.regatta(&["diff", id]).expect(0).says("+right");
    world.regatta(&["verify", id]).expect(0);
    assert_eq!(world.git(&["log", "--all", "--format=%s"]), "Start");
}

#[test]
fn that_no_change_was_needed_can_be_picked() {
    let world = world();
    let ran = race(&world, &["cmd:true", WRONG], &["--land"]).expect(1);
    let mission = ran.says("agree that no change was needed").mission();
    world.regatta(&["pick", mission.id(), "1"]).expect(0).says("no change was needed");
    assert_eq!(world.git(&["log", "--all", "--format=%s"]), "Start");
}

#[test]
fn a_candidate_whose_evidence_is_damaged_cannot_be_picked_and_another_can() {
    let world = laptop();
    let mission = race(&world, &[FIX, BIG_FIX], &MANUAL).expect(3).mission();
    let digest = text(&mission.attempt(0)["candidate"]["diff"]["digest"]);
    world.sh(&format!("rm ../state/ledger/blobs/*/*{}", &digest[8..]));
    world.regatta(&["pick", mission.id(), "1"]).expect(2).says("its evidence is no longer whole");
    world.regatta(&["pick", mission.id(), "2"]).expect(0);
}
