//! What an earlier release stored opens whole, and its unfinished missions finish.
//!
//! Two archives each have a repository, and what the binary of the commit 8754f39 stored while it ran four
//! missions there: in its home, or as a dump of PostgreSQL. Oldest first, they are a race that landed
//! on a moved target with a partly red suite; an interrupted race; a fan-out that was interrupted
//! after its first item; and a graph that was killed after it had landed the first of three tasks.
//! The third has a race whose draft pull request was opened and judged, with its head as `pushed`.

use prost::Message;
use regatta_proto::source::Location;
use regatta_proto::{MissionSpec, Pull, Source};
use regatta_testkit::{Cluster, Postgres, StandIn, World};
use serde_json::json;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::common::*;

fn unpack(name: &str) -> World {
    let mut world = laptop_with(&["tar", "gzip"]);
    let archive = format!("{}/tests/upgrade/{name}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    world.sh(&format!("rm -r .git .gitignore; tar -xzf '{archive}' -C .. --no-same-owner"));
    // The stored terms pass this on, and the agents sleep for so long.
    world.set("PAUSE", "0");
    world
}

/// Runs `dump`, and then points what is stored at where the repository and the forge are now.
#[tokio::main(flavor = "current_thread")]
async fn restore(world: &World, url: &str, dump: String) {
    sqlx::any::install_default_drivers();
    let mut database = AnyConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(dump)).execute(&mut database).await.unwrap();
    let stored = sqlx::query_as::<_, (String, Vec<u8>)>("SELECT id, spec FROM missions");
    for (id, spec) in stored.fetch_all(&mut database).await.unwrap() {
        let location = Some(Location::Path(world.path("repo").display().to_string()));
        let spec = MissionSpec {
            source: Some(Source { location }),
            ..MissionSpec::decode(&*spec).unwrap()
        };
        let update = sqlx::query("UPDATE missions SET spec = $1 WHERE id = $2");
        update.bind(spec.encode_to_vec()).bind(id).execute(&mut database).await.unwrap();
    }
    for (stored,) in sqlx::query_as::<_, (Vec<u8>,)>("SELECT pull FROM pulls")
        .fetch_all(&mut database)
        .await
        .unwrap()
    {
        let remote = world.git(&["remote", "get-url", "origin"]);
        let repository = remote.trim_start_matches("http://").trim_end_matches(".git").to_owned();
        let pull = Pull { repository: repository.clone(), ..Pull::decode(&*stored).unwrap() };
        let update = sqlx::query("UPDATE pulls SET repository = $1, pull = $2");
        update.bind(repository).bind(pull.encode_to_vec()).execute(&mut database).await.unwrap();
    }
    database.close().await.unwrap();
}

fn restore_home(world: &World) {
    let database = format!("sqlite://{}", world.path("state/scheduler/scheduler.db").display());
    restore(world, &database, String::new());
}

fn finish_all(world: &World) {
    let listed = world.regatta(&["list", "--json"]).expect(0).json();
    let [graph, fanout, race, landed] = [0, 1, 2, 3].map(|at| text(&listed["missions"][at]["id"]));
    let resume = |id| world.regatta(&["resume", id, "--json"]).expect(0).mission();
    assert_eq!(show(world, landed).0["landing"]["state"], "LANDING_STATE_LANDED");
    assert_eq!(resume(race).file(world, "answer"), "right");
    assert_eq!(resume(fanout).rows(), ["a done", "b done", "c done"]);
    assert_eq!(resume(graph).phases(), ["DONE"; 3]);
    assert_eq!(subjects(world, "main"), ["Other", "Mend the first", "Do a", "Do b", "Do c"]);
    world.regatta(&["verify"]).expect(0);
}

#[test]
fn a_home_of_format_1_opens_and_its_missions_finish() {
    let world = unpack("format-1-home");
    restore_home(&world);
    finish_all(&world);
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_database_of_format_1_opens_and_its_missions_finish() {
    let (mut world, postgres) = (unpack("format-1-postgres"), Postgres::alone());
    restore(&world, &postgres.url(), world.read("../dump.sql"));
    let cluster = Cluster::start(&mut laptop(), &[]);
    world.set("REGATTA_DATABASE_URL", postgres.url()).set("REGATTA_REDIS_URL", cluster.redis_url());
    let server = crate::servers::api::up(world.set("REGATTA_CLAIM_TIMEOUT", "3s"));
    finish_all(world.set("REGATTA_SERVER", &server.url));
}

#[test]
fn a_pull_request_of_format_1_is_merged_on_its_stored_verdict() {
    let mut world = unpack("format-1-pull");
    let forge = StandIn::start(&mut world);
    restore_home(&world);
    let branch = world.git(&["branch", "--list", "--format=%(refname:short)", "regatta/*"]);
    let id = branch.trim_start_matches("regatta/");
    forge.git(&["branch", "--force", &branch, "pushed"]);
    forge.call("POST", "pulls", json!({"title": "Answer", "head": branch, "base": "main"}));
    world
        .regatta(&["tend", "--reviewer", "none", "--check", CHECK, "--max-reviews", "0"])
        .expect(0);
    assert_eq!(forge.git(&["show", "main:answer"]), "right");
    assert_eq!(show(&world, id).0["pull"]["state"], "PULL_STATE_MERGED");
    world.regatta(&["verify"]).expect(0);
}
