//! Durable appends to the ledger, beside plain batched inserts into the same table, as it grows.
//!
//! It takes `sqlite` or `postgres`, and otherwise uses both.

use std::time::Instant;

use regatta_ledger::{BlobStore, Ledger};
use regatta_proto::event::Detail;
use regatta_proto::ledger_service_server::LedgerService;
use regatta_proto::{AppendEventsRequest, Claim, Event, time};
use regatta_runtime::ids;
use regatta_store::{Database, Location, Schema};
use regatta_testkit::Postgres;
use sqlx::AssertSqlSafe;

use crate::measure::Figures;
use crate::{Result, is_wanted};

const SIZES: [i64; 3] = [0, 1_000_000, 10_000_000];
/// One event, a usual step's, and the most that the scheduler sends at once.
const BATCHES: [u32; 3] = [1, 8, 64];
const MISSIONS: usize = 25;
const APPENDS_PER_MISSION: u32 = 20;
const FILLED_AT_ONCE: i64 = 250_000;
/// Adds rows `$1` to `$2`, 50 for each mission. The missions' ids are spread as random ones are.
const FILL: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT CAST($1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < $2)
    INSERT INTO entries SELECT CAST(n / 50 * 2654435761 % 4294967296 AS TEXT), n % 50 + 1, $3, $4 FROM numbers";

#[tokio::main]
pub async fn run(named: &[String]) -> Result {
    for name in ["sqlite", "postgres"].into_iter().filter(|name| is_wanted(name, named)) {
        println!("{name}");
        measure((name == "postgres").then(Postgres::alone)).await?;
    }
    Ok(())
}

async fn measure(postgres: Option<Postgres>) -> Result {
    let folder = tempfile::tempdir()?;
    let location = match &postgres {
        Some(server) => Location::Postgres(server.url()),
        None => Location::File(folder.path().join("ledger.db")),
    };
    let ledger = Ledger::open(&location, BlobStore::folder(folder.path().join("blobs"))?).await?;
    let plain = Database::open(&location, &Schema { service: "bench", migrations: &[] }).await?;
    let (body, hash) = (serde_json::to_string(&event("0123456789", 1))?, ids::sha256(""));

    println!("    stored  batch  appends/s  inserts/s  ratio");
    let mut stored = 0;
    for size in SIZES {
        while stored < size {
            let fill = sqlx::query(FILL).bind(stored).bind(stored + FILLED_AT_ONCE - 1);
            fill.bind(&body).bind(&hash).execute(plain.write_once()).await?;
            stored += FILLED_AT_ONCE;
        }
        rustix::fs::sync();
        for batch in BATCHES {
            let mut times = [Vec::new(), Vec::new()];
            for _ in 0..MISSIONS {
                let (ours, theirs, mut after) = (mission_id(), mission_id(), None);
                for before in (0..APPENDS_PER_MISSION).map(|append| append * batch) {
                    let sequences = before + 1..=before + batch;
                    let events = sequences.clone().map(|sequence| event(&ours, sequence)).collect();
                    let request = AppendEventsRequest { mission_id: ours.clone(), after, events };
                    let start = Instant::now();
                    after =
                        ledger.append_events(tonic::Request::new(request)).await?.into_inner().head;
                    times[0].push(start.elapsed().as_secs_f64());

                    let values = regatta_store::values(batch as usize, 3);
                    let sql = AssertSqlSafe(format!("INSERT INTO entries VALUES {values}"));
                    let insert = sequences
                        .fold(sqlx::query(sql).bind(&theirs), |insert, sequence| {
                            insert.bind(i64::from(sequence)).bind(&body).bind(&hash)
                        });
                    let start = Instant::now();
                    insert.execute(plain.write_once()).await?;
                    times[1].push(start.elapsed().as_secs_f64());
                }
            }
            let [appends, inserts] = times.map(|all| f64::from(batch) / Figures::new(all).median());
            println!("{size:10} {batch:6} {appends:10.0} {inserts:10.0} {:6.2}", appends / inserts);
        }
    }
    Ok(())
}

/// One that falls among those of [`FILL`], and is none of them.
fn mission_id() -> String {
    format!("{}x", fastrand::u32(..))
}

fn event(mission_id: &str, sequence: u32) -> Event {
    let claim = Claim { host: "workers.a".to_owned(), generation: 1, ..Claim::default() };
    Event {
        mission_id: mission_id.to_owned(),
        sequence,
        time: Some(time::now()),
        job_id: format!("{mission_id}-attempt-{sequence}"),
        attempt_id: "claude-1".to_owned(),
        detail: Some(Detail::JobStarted(claim)),
        ..Event::default()
    }
}
