//! Fan-outs of a command: inventories, rows, and accounting for every item whatever happens.

use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::{ExchangeItemRequest, Row, Ticket};
use regatta_runtime::{Problem, ids};
use regatta_testkit::wait_for;
use rustix::process::Signal;

use crate::common::*;

const NOTE: &str = r#"echo "$REGATTA_ITEM_ID" >> "$MARKS/ran""#;

fn numbers(count: usize) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

#[test]
fn it_previews_unless_told_to_execute_and_a_preview_cannot_be_applied() {
    let world = world();
    world.write("../items.csv", "id,size\na,1\nb,2\nc,3\n");
    let ran = world.regatta(&[
        "fanout",
        "--inventory",
        "../items.csv",
        "--each",
        NOTE,
        "--limit",
        "2",
        "--json",
    ]);
    let preview = ran
        .expect(0)
        .says("2 of 3 from")
        .says(r#"{"id":"b","size":"2"}"#)
        .says("--execute")
        .mission();
    assert_eq!(
        (preview.state(), text(&preview.0["verdict"]), preview.rows().len()),
        ("PREVIEWED", "hold", 0)
    );
    world.regatta(&["resume", preview.id()]).expect(0);
    world.regatta(&["land", preview.id()]).expect(2).says("again with --execute");
    world.regatta(&["apply", preview.id()]).expect(2).says("a preview has no rows");
    assert!(!world.path("marks/ran").exists());
}

#[test]
fn an_item_that_fails_is_a_hold_that_stops_no_other_and_can_be_run_again() {
    let world = world();
    let each = format!(
        r#"{NOTE}; cat; test "$REGATTA_ITEM_ID" != b || test -e "$MARKS/go" || {{ echo broken; exit 7; }}"#
    );
    let first = fanout(&world, "ID;n\na;1\nb;2\nc;3\n", &["--each", &each])
        .expect(1)
        .says("1 item of 3 is held")
        .mission();
    assert_eq!(
        (first.rows(), text(&first.0["verdict"])),
        (vec!["a done".into(), "b hold".into(), "c done".into()], "hold")
    );
    let [done, held] = [0, 1].map(|at| &first.0["rows"][at]);
    assert_eq!((first.reason(1), &held["exitCode"]), ("exited with status 7: broken", &7.into()));
    assert_eq!(
        (text(&done["output"]), text(&done["evidence"][0]["name"])),
        ("{\"id\":\"a\",\"n\":\"1\"}\n", "exit")
    );
    assert!(!text(&done["host"]).is_empty() && text(&done["startTime"]) < text(&done["endTime"]));

    world.mark("go");
    assert_eq!(
        world.regatta(&["resume", first.id(), "--json"]).expect(1).mission().0["rows"],
        first.0["rows"]
    );
    let second = world.regatta(&["retry", first.id(), "--json"]).expect(0).mission();
    assert_eq!(
        (second.rows(), text(&second.0["spec"]["fanout"]["retryOf"])),
        (vec!["b done".into()], first.id())
    );
    assert_eq!(world.await_mark("ran").len(), 4);
    world.regatta(&["retry", second.id()]).expect(2).says("no item is held");
    world.regatta(&["gate", first.id()]).expect(1);
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn an_inventory_that_is_not_whole_runs_nothing_whatever_the_limit() {
    let world = world();
    let run = |command| {
        world.regatta(&[
            "fanout",
            "--from-command",
            command,
            "--each",
            NOTE,
            "--limit",
            "1",
            "--execute",
            "--json",
        ])
    };
    for (command, cause) in [
        ("echo a; echo b; kill -9 $$", "INVENTORY_INCOMPLETE"),
        (r#"echo '{"id": 1}'; printf '{"id'"#, "INVENTORY_INCOMPLETE"),
        ("true", "INVENTORY_EMPTY"),
    ] {
        let mission = run(command).expect(1).mission();
        assert_eq!(
            (text(&mission.0["verdict"]), text(&mission.0["tally"]["cause"])),
            ("hold", &*format!("HOLD_CAUSE_{cause}"))
        );
        world.regatta(&["resume", mission.id()]).expect(1);
    }
    fanout(&world, "id,n\na,1\n,2\nb,3\na,4\n", &["--each", NOTE, "--limit", "1"])
        .expect(2)
        .says("line 3 has no id; lines 2 and 5 have the id `a`");
    assert!(!world.path("marks/ran").exists());
    assert_eq!(run("echo a; echo b").expect(0).mission().rows(), ["a done"]);
}

#[test]
fn an_items_text_stays_data_in_commands_and_tables() {
    let world = world();
    let ids = [r#"$(touch "$MARKS/ran")"#, "=1+1", "a|b\n<i>"];
    let mission = fanout(
        &world,
        &serde_json::json!(ids).to_string(),
        &["--each", r#"echo "$REGATTA_ITEM_ID""#],
    )
    .expect(0)
    .mission();
    assert_eq!((mission.reason(0), world.path("marks/ran").exists()), (ids[0], false));
    let table = |format| world.regatta(&["rows", mission.id(), "--format", format]).expect(0);
    assert_eq!(table("csv").says("\n'=1+1,done,'=1+1,exit,").stdout.lines().count(), 4);
    table("md").says("3 of 3 items have a row: 3 done").says("\n| a\\|b \\<i\\> | done |");
    assert_eq!(table("json").json()["rows"], mission.0["rows"]);
}

#[test]
fn each_item_starts_from_the_base_and_read_only_ones_share_a_tree() {
    let world = laptop();
    let spoil = "grep -q wrong answer && test ! -e new && echo x > answer && touch new && yes | head -c 9000";
    let scratch = fanout(&world, &numbers(4), &["--each", spoil]).expect(0).mission();
    assert_eq!(world.regatta(&["rows", scratch.id(), "--output", "3"]).stdout.len(), 9000);
    assert_eq!(
        world.git(&["status", "--porcelain"]) + &world.git(&["branch", "--list", "regatta/*"]),
        ""
    );

    let meet = r#"pwd >> "$MARKS/places"; until [ $(wc -l < "$MARKS/places") -ge 6 ]; do sleep 0.05; done; ! touch new"#;
    fanout(&world, &numbers(6), &["--each", meet, "--read-only", "--concurrency", "6"]).expect(0);
    let mut places = world.await_mark("places");
    places.dedup();
    assert_eq!(places.len(), 1);
    assert!(!world.regatta(&["gc"]).stdout.contains("Kept"));
}

#[test]
fn no_more_than_the_concurrency_run_at_once() {
    let world = world();
    let each = r#"if mkdir "$MARKS/1"; then n=1; else mkdir "$MARKS/2" && n=2; fi && sleep 0.1 && rm -r "$MARKS/$n""#;
    fanout(&world, &numbers(8), &["--each", each]).expect(0);
}

#[test]
fn after_a_kill_or_ctrl_c_resume_runs_only_the_items_without_a_row() {
    for signal in [Signal::KILL, Signal::INT] {
        let world = laptop();
        let each = format!(r#"{NOTE}; test "$REGATTA_ITEM_ID" -le 20 || {{ {WAIT}; }}"#);
        let running = start_fanout(&world, &numbers(40), &["--each", &each]);
        wait_for("two that wait", || (world.await_mark("ran").len() == 22).then_some(()));
        running.signal(signal);
        running.finish();
        let stopped = show(&world, &latest(&world));
        assert_eq!(
            (stopped.rows().len(), text(&stopped.0["tally"]["cause"])),
            (20, "HOLD_CAUSE_RESULTS_MISSING")
        );

        world.write("../items", "changed\n");
        world.mark("go");
        let mission = world.regatta(&["resume", stopped.id(), "--json"]).expect(0).mission();
        assert_eq!(mission.rows(), (1..=40).map(|id| format!("{id} done")).collect::<Vec<_>>());
        assert_eq!(world.await_mark("ran").len(), 42);
        world.regatta(&["verify"]).expect(0);
    }
}

#[test]
fn an_item_may_name_its_own_repository() {
    let world = world();
    world.sh(
        "git init -q ../other; cd ../other; echo other > answer; git add .; git commit -qm Start",
    );
    let mission =
        fanout(&world, "id,repo\na,../other\nb,\nc,../other\n", &["--each", "cat answer"])
            .expect(0)
            .mission();
    assert_eq!([0, 1, 2].map(|row| mission.reason(row)), ["other", "wrong", "other"]);
    fanout(&world, "id,repo\na,../other\nb,../none\n", &["--each", NOTE])
        .expect(1)
        .says("the item `b` could not be looked up");
    assert!(!world.path("marks/ran").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis"]
async fn a_row_that_is_a_second_or_of_another_item_is_rejected_and_a_lost_hosts_item_goes_on_elsewhere()
 {
    let (world, mut cluster) =
        crate::servers::cluster::cluster(&["a"], &[("REGATTA_CLAIM_TIMEOUT", "3s")]);
    let each = format!(r#"{NOTE}; test "$REGATTA_ITEM_ID" != 2 || {{ {WAIT}; }}"#);
    let running = start_fanout(&world, &numbers(3), &["--each", &each, "--concurrency", "1"]);
    wait_for("the second", || (world.await_mark("ran").len() == 2).then_some(()));
    let id = latest(&world);
    let ticket = Ticket {
        mission_id: id.clone(),
        task_id: "_lane-2".into(),
        job_id: format!("{id}-_lane-2-1"),
        generation: 1,
        ..Ticket::default()
    };
    let dispatch = DispatchServiceClient::new(
        crate::servers::api::connect(
            &cluster.url("scheduler"),
            regatta_testkit::Cluster::ROOT_TOKEN,
        )
        .await,
    );
    for (position, id, reason) in [
        (1, "1", "DUPLICATE_ROW"),
        (9, "9", "UNKNOWN_ITEM"),
        (2, "3", "ITEM_MISMATCH"),
        (3, "3", "ITEM_MISMATCH"),
    ] {
        let row = Row {
            id: id.into(),
            position,
            item_digest: ids::sha256(format!(r#"{{"id":"{id}"}}"#)),
            ..Row::default()
        };
        let answer = dispatch
            .clone()
            .exchange_item(ExchangeItemRequest { ticket: Some(ticket.clone()), row: Some(row) })
            .await;
        assert_eq!(Problem::from(answer.unwrap_err()).reason, reason);
    }
    drop(cluster.take("a"));
    cluster.add_host("b", &[]);
    world.mark("go");
    let mission = running.finish().expect(0).mission();
    assert_eq!(
        [0, 1, 2].map(|at| text(&mission.0["rows"][at]["host"])),
        ["workers.a", "workers.b", "workers.b"]
    );
}

#[test]
fn however_it_is_retried_each_item_is_done_once() {
    let world = world();
    let each = format!(r#"test -e "$MARKS/$REGATTA_ITEM_ID" && {NOTE}"#);
    let first = fanout(&world, "a\nb\n", &["--each", &each]).expect(1).mission();
    let retry = |status| world.regatta(&["retry", first.id(), "--json"]).expect(status);
    world.mark("a");
    assert_eq!(retry(1).mission().rows(), ["a done", "b hold"]);
    world.mark("b");
    assert_eq!(retry(0).mission().rows(), ["b done"]);
    retry(2).says("no item is held any more");
    assert_eq!(world.await_mark("ran"), ["a", "b"]);
}

#[test]
fn an_id_stays_as_it_was_typed() {
    let (world, ids) = (world(), ["3.1", "3.10", "12345678901234567890123"]);
    let each = r#"grep -q ":$REGATTA_ITEM_ID}""#;
    let mission =
        fanout(&world, &format!("[{}]", ids.join(", ")), &["--each", each]).expect(0).mission();
    assert_eq!(mission.rows(), ids.map(|id| format!("{id} done")));
}
