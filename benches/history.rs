//! `regatta list` and `show` in a home with 10,000 missions, beside one with 10.
//!
//! Each home has ten real races. The larger one's other missions are copies of their rows.

#![expect(clippy::print_stdout, reason = "the report is the point")]

use std::time::Instant;

use regatta_testkit::World;
use sqlx::{Connection, SqliteConnection};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const REGATTA: &str = env!("CARGO_BIN_EXE_regatta");
const RACES: usize = 10;
const ROUNDS: usize = 41;
/// Makes 999 older copies of each mission, whose ids start with a letter that no real one has.
const COPY: &str = "
    CREATE TEMP TABLE copies AS
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 999)
        SELECT id AS original, printf('u%03d%s', n, substr(id, 5)) AS copy, 10 * n + position AS place
        FROM missions, numbers;
    UPDATE missions SET position = position + 10000;
    INSERT INTO missions SELECT copy, place, NULL, request_digest, spec, create_time_us, traceparent
        FROM missions JOIN copies ON original = id;
    INSERT INTO journals SELECT copy, effects, events, head_sequence, head_hash
        FROM journals JOIN copies ON original = mission_id;
    INSERT INTO tasks (mission_id, id, generation, state, update_time_us)
        SELECT copy, id, generation, state, update_time_us FROM tasks JOIN copies ON original = mission_id";

fn main() -> Result<()> {
    let homes = [raced(), raced()];
    tokio::runtime::Runtime::new()?.block_on(async {
        let url = format!("sqlite://{}", homes[1].0.path("state/scheduler/scheduler.db").display());
        let mut database = SqliteConnection::connect(&url).await?;
        sqlx::raw_sql(COPY).execute(&mut database).await?;
        database.close().await
    })?;

    println!("{:20}{:>10}{:>10}  ratio", "", "10", "10,000");
    for command in ["list", "show", "show ID", "show PREFIX", "list --search ID"] {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (all, (world, id)) in times.iter_mut().zip(&homes) {
                let line = command.replace("ID", id).replace("PREFIX", &id[..6]);
                let mut run = world.command(REGATTA, &Vec::from_iter(line.split(' ')));
                let start = Instant::now();
                let output = run.output()?;
                all.push(start.elapsed());
                if !String::from_utf8(output.stdout)?.contains(id) {
                    return Err(format!("`regatta {line}` did not show {id}").into());
                }
            }
        }
        let [few, many] = times.map(|mut all| {
            all.sort();
            all[ROUNDS / 2].as_secs_f64() * 1000.0
        });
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
