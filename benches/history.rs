//! `regatta list` and `show` in a home with 10,000 missions, beside one with 10.
//!
//! Each home has ten real races. The larger one's other missions are copies of their rows.

use std::time::Instant;

use regatta_testkit::World;
use sqlx::{Connection, SqliteConnection};

use crate::measure::in_turns;
use crate::{REGATTA, Result};

const RACES: usize = 10;
const ROUNDS: usize = 41;
/// Makes 999 older copies of each mission, whose ids start with a letter that no real one has.
const COPY: &str = "
    CREATE TEMP TABLE copies AS
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 999)
        SELECT id AS original, printf('u%03d%s', n, substr(id, 5)) AS copy, 10 * n + position AS place
        FROM missions, numbers;
    UPDATE missions SET position = position + 10000;
    INSERT INTO missions (id, position, request_id, request_digest, spec, create_time_us, traceparent)
        SELECT copy, place, NULL, request_digest, spec, create_time_us, traceparent
        FROM missions JOIN copies ON original = id;
    INSERT INTO journals SELECT copy, effects, events, head_sequence, head_hash
        FROM journals JOIN copies ON original = mission_id;
    INSERT INTO tasks (mission_id, id, generation, state, update_time_us)
        SELECT copy, id, generation, state, update_time_us FROM tasks JOIN copies ON original = mission_id";

pub fn run(_: &[String]) -> Result {
    let homes = [raced(), raced()];
    tokio::runtime::Runtime::new()?.block_on(async {
        let url = format!("sqlite://{}", homes[1].0.path("state/scheduler/scheduler.db").display());
        let mut database = SqliteConnection::connect(&url).await?;
        sqlx::raw_sql(COPY).execute(&mut database).await?;
        database.close().await
    })?;

    println!("{:20}{:>10}{:>10}  ratio", "", "10", "10,000");
    for command in ["list", "show", "show ID", "show PREFIX", "list --search ID"] {
        let sides = in_turns(ROUNDS, |side, _| {
            let (world, id) = &homes[side];
            let line = command.replace("ID", id).replace("PREFIX", &id[..6]);
            let mut run = world.command(REGATTA, &Vec::from_iter(line.split(' ')));
            let start = Instant::now();
            match String::from_utf8(run.output()?.stdout)?.contains(id) {
                true => Ok(start.elapsed().as_secs_f64() * 1000.0),
                false => Err(format!("`regatta {line}` did not show {id}").into()),
            }
        })?;
        let [few, many] = sides.map(|side| side.median());
        println!("{command:20}{few:7.1} ms{many:7.1} ms {:6.2}", many / few);
    }
    Ok(())
}

/// With the id of its last race.
fn raced() -> (World, String) {
    let (world, mut id) = (World::as_shipped(REGATTA), String::new());
    for number in 0..RACES {
        let (task, agent) = (format!("Task {number}"), "cmd:echo $REGATTA_JOB_ID > answer");
        let race = ["race", &task, "--agent", agent, "-n", "4", "--check", "true", "--json"];
        id = world.regatta(&race).expect(0).json()["id"].as_str().unwrap_or_default().to_owned();
    }
    (world, id)
}
