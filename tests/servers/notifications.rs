//! Telling a person, by webhook and by command.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use regatta_testkit::{World, wait_for};
use ring::hmac;
use serde_json::Value;

use crate::common::*;
use crate::servers::api::up;

const KEEP: &str = r#"cat >> "$MARKS/told""#;

/// The cause of each notification that the command has been given.
fn told(world: &World) -> Vec<String> {
    let cause = |line: &String| {
        let sent: Value = serde_json::from_str(line).unwrap();
        let again = if sent["reminder"] == true { " again" } else { "" };
        format!("{}{again}", text(&sent["cause"]).trim_start_matches("CAUSE_"))
    };
    world.await_mark("told").iter().map(cause).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_is_signed_and_tried_again_and_its_text_is_safe_for_slack() {
    let posts: Arc<Mutex<Vec<(HeaderMap, String)>>> = Arc::default();
    let kept = posts.clone();
    let receive = async move |headers, body| {
        let mut posts = kept.lock().unwrap();
        posts.push((headers, body));
        if posts.len() == 1 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut world = laptop();
    world.set("REGATTA_WEBHOOK", format!("http://{}/hook", listener.local_addr().unwrap()));
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/hook", axum::routing::post(receive)))
            .into_future(),
    );

    let mission = race(&world, &[&format!("cmd:{ASK}")], &[]).expect(3).mission();
    world.regatta(&["resume", mission.id()]).expect(3);
    let posts = posts.lock().unwrap();
    let [(_, refused), (headers, body)] = posts.as_slice() else { panic!("{posts:?}") };
    assert_eq!(refused, body);
    let sent: Value = serde_json::from_str(body).unwrap();
    assert!(text(&sent["text"]).contains("cmd-1 asks: Which &lt;colour&gt;?"), "{sent}");

    let header = |name: &str| headers[&format!("webhook-{name}")].to_str().unwrap();
    let decode = |text: &str, prefix| {
        BASE64_STANDARD.decode(text.trim().strip_prefix(prefix).unwrap()).unwrap()
    };
    let key = hmac::Key::new(
        hmac::HMAC_SHA256,
        &decode(&world.read("../state/webhook-secret"), "whsec_"),
    );
    let signed = format!("{}.{}.{body}", header("id"), header("timestamp"));
    hmac::verify(&key, signed.as_bytes(), &decode(header("signature"), "v1,")).unwrap();
}

#[test]
fn each_cause_is_told_once_with_a_link_to_the_console() {
    let mut world = laptop();
    world.set("REGATTA_NOTIFY_COMMAND", KEEP);
    let won = race(&world, &[FIX], &[]).expect(0).mission();
    let sent: Value = serde_json::from_str(&world.await_mark("told")[0]).unwrap();
    assert_eq!(sent["url"], format!("http://127.0.0.1:7420/#/missions/{}", won.id()));
    assert!(
        text(&sent["text"]).contains("cmd-1 has won, and is tested")
            && text(&sent["text"]).ends_with(text(&sent["url"]))
    );
    let waiting = race(&world, &[FIX], &["--pick", "manual"]).expect(3).mission();
    world.regatta(&["resume", waiting.id()]).expect(3);
    race(&world, &[WRONG], &[]).expect(1);
    race(&world, &[FIX, "cmd:head -c 9000 /dev/zero > big"], &["--max-candidate-size", "1KB"])
        .expect(0);
    world.set("REGATTA_APPROVE_ABOVE", "1");
    (0..2).for_each(|_| drop(race(&world, &[FIX], &[]).expect(3)));
    assert_eq!(
        told(&world),
        [
            "FINISHED",
            "PICK_NEEDED",
            "NOTHING_PICKABLE",
            "WORKTREE_KEPT",
            "FINISHED",
            "APPROVAL_NEEDED"
        ]
    );
}

#[test]
fn only_a_decision_that_is_still_open_is_told_once_more_and_it_stays_open() {
    let mut world = laptop();
    world.set("REGATTA_NOTIFY_COMMAND", KEEP).set("REGATTA_REMIND_AFTER", "4s");
    let up = up(&world);
    world.set("REGATTA_SERVER", &up.url);
    let decided =
        race(&world, &[&format!("cmd:{ASK}; echo right > answer")], &[]).expect(3).mission();
    world.await_mark("told");
    world.regatta(&["answer", decided.id(), "Blue"]).expect(0);
    let left = race(&world, &[FIX], &["--pick", "manual"]).expect(3).mission();

    wait_for("a reminder", || told(&world).contains(&"PICK_NEEDED again".to_owned()).then_some(()));
    assert_eq!(told(&world), ["ANSWER_NEEDED", "FINISHED", "PICK_NEEDED", "PICK_NEEDED again"]);
    assert!(world.await_mark("told")[0].contains(&format!("{}/#/missions/", up.url)));
    assert_eq!(show(&world, left.id()).state(), "AWAITING_PICK");
}
