//! `verify`, against a ledger that was tampered with.

use regatta_testkit::World;
use sqlx::Connection;

use crate::common::*;

fn tamper(world: &World, sql: &'static str) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let url = format!("sqlite://{}", world.path("state/ledger/ledger.db").display());
        let mut database = sqlx::SqliteConnection::connect(&url).await.unwrap();
        assert!(sqlx::raw_sql(sql).execute(&mut database).await.unwrap().rows_affected() > 0);
        database.close().await.unwrap();
    });
}

#[test]
fn an_edited_dropped_or_reordered_event_is_found() {
    for (sql, problem) in [
        (
            "UPDATE entries SET body = replace(body, 'right answer', 'wrong answer')",
            "event 1 does not match its hash",
        ),
        ("DELETE FROM entries WHERE sequence = 3", "event 3 is missing"),
        ("DELETE FROM entries WHERE sequence = (SELECT MAX(sequence) FROM entries)", "is missing"),
        ("DELETE FROM entries", "events 1 to"),
        (
            "UPDATE entries SET sequence = -sequence WHERE sequence IN (2, 3);
             UPDATE entries SET sequence = sequence + 5 WHERE sequence < 0",
            "event 2 is out of order: it was recorded as event 3",
        ),
    ] {
        let world = laptop();
        let mission = race(&world, &[FIX], &[]).expect(0).mission();
        world.regatta(&["verify", mission.id()]).expect(0).says("The ledger is whole");
        tamper(&world, sql);
        world.regatta(&["verify", mission.id()]).expect(1).says(problem);
        assert_eq!(world.regatta(&["verify", "--json"]).expect(1).json()["whole"], false);
    }
}

#[test]
fn a_damaged_blob_is_found_and_never_used() {
    let world = laptop();
    let mission = race(&world, &[FIX], &[]).expect(0).mission();
    let path = |blob: &str| {
        let digest = text(&mission.attempt(0)["candidate"][blob]["digest"]);
        format!("../state/ledger/blobs/{}/{digest}", &digest[..2])
    };
    world.write(&path("diff"), world.read(&path("diff")).replace("+right", "+rogue"));
    fs_err::remove_file(world.path("repo").join(path("pack"))).unwrap();

    world.regatta(&["verify"]).expect(1).says("is damaged; event").says("is missing; event");
    for command in ["diff", "take", "land"] {
        assert_eq!(
            world.regatta(&[command, mission.id()]).expect(4).says("regatta verify").stdout,
            ""
        );
    }
    assert_eq!(world.read("answer"), "wrong\n");
}

#[test]
fn nothing_more_is_done_on_a_chain_that_was_cut() {
    let world = laptop();
    let mission = race(&world, &[FIX], &["--pick", "manual"]).expect(3).mission();
    tamper(&world, "DELETE FROM entries WHERE sequence > 5");
    world
        .regatta(&["pick", mission.id(), "cmd-1"])
        .expect(2)
        .says("no longer whole")
        .says("regatta verify");
    assert_eq!(world.git(&["branch", "--list", "regatta/*"]), "");
}
