//! Durable jobs that do nothing, beside Temporal's server running workflows of one activity.
//!
//! It needs `temporal` on the `PATH`, and a `python3` there that has `temporalio`.

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use regatta_testkit::{Cluster, Running, World, wait_for};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::JoinSet;

use crate::measure::{Figures, cpu_of, cpu_of_machine};
use crate::simulated::{self, Done, Host};
use crate::{REGATTA, Result};

const ROUNDS: usize = 3;
const SUBMITTERS: usize = 32;
const MISSIONS: usize = 16 * SUBMITTERS;
const LONE_MISSIONS: usize = 50;
/// Between lone missions, for the one before to be put away.
const PAUSE: Duration = Duration::from_millis(50);
/// As shipped, Temporal looks for new tasks at most 20 times a second, which is most of a lone workflow's wait.
const UNTHROTTLED: [&str; 2] =
    ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"];

/// One side's figures in one round.
#[derive(serde::Deserialize)]
struct Round {
    missions_a_second: f64,
    jobs_a_second: f64,
    /// From submit to start, for each lone mission.
    seconds: Vec<f64>,
    /// Of everything but the process that submits and works.
    #[serde(default)]
    cpu_seconds: f64,
}

pub fn run(sides: &[String]) -> Result {
    let runtime = Runtime::new()?;
    let mut rounds: [Vec<Round>; 4] = Default::default();
    for round in 0..ROUNDS {
        for side in (0..4).map(|turn| (turn + round) % 4) {
            let mut world = World::as_shipped(REGATTA);
            rounds[side].push(match side {
                0 if crate::is_wanted("temporal", sides) => temporal(&world, &[])?,
                1 if crate::is_wanted("temporal", sides) => temporal(&world, &UNTHROTTLED)?,
                2 if crate::is_wanted("sqlite", sides) => {
                    let up = world.start(&["up", "--listen", "127.0.0.1:0"]);
                    wait_for("regatta up", || up.stdout().contains("Serving").then_some(()));
                    let (url, token) =
                        (world.read("../state/address"), world.read("../state/token"));
                    runtime.block_on(regatta(&url, token.trim()))?
                }
                3 if crate::is_wanted("postgres", sides) => {
                    let cluster = Cluster::start(&mut world, &[]);
                    runtime.block_on(regatta(&cluster.url("scheduler"), Cluster::ROOT_TOKEN))?
                }
                _ => continue,
            });
        }
    }
    println!("{:22}  jobs/s  missions/s  servers' CPU each  to start: median, 99th", "");
    let names =
        ["Temporal, SQLite", "Temporal, unthrottled", "Regatta, SQLite", "PostgreSQL and Redis"];
    let mut first = None;
    for (name, rounds) in names.iter().zip(rounds).filter(|(_, rounds)| !rounds.is_empty()) {
        let median =
            |figure: fn(&Round) -> f64| Figures::new(rounds.iter().map(figure).collect()).median();
        let (jobs, missions) =
            (median(|round| round.jobs_a_second), median(|round| round.missions_a_second));
        let cpu = median(|round| round.cpu_seconds) * 1000.0 / (MISSIONS + LONE_MISSIONS) as f64;
        let waits = Figures::new(
            rounds
                .iter()
                .flat_map(|round| &round.seconds)
                .map(|seconds| seconds * 1000.0)
                .collect(),
        );
        let (usual, worst) = (waits.median(), waits.percentile(99));
        let (their_jobs, their_wait) = *first.get_or_insert((jobs, usual));
        println!(
            "{name:22}{jobs:8.0}{missions:12.0}{cpu:16.1} ms{usual:15.1} ms{worst:6.1} ms; {:.1} times the jobs, {:.2} of the wait",
            jobs / their_jobs,
            usual / their_wait
        );
    }
    Ok(())
}

/// Its database is set up as Regatta's is: a write-ahead log, synced at each commit.
fn temporal(world: &World, settings: &[&str]) -> Result<Round> {
    let program = which::which("temporal").map_err(|_| "`temporal` is not on the PATH")?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let options = "server start-dev --headless --log-level error --ip 127.0.0.1 --db-filename ../temporal.db \
                   --sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=FULL --port";
    let mut command = world.command(program, &Vec::from_iter(options.split_whitespace()));
    command.arg(&port).args(settings).env("TEMPORAL_VERSION_CHECK_DISABLED", "1");
    let (server, address) = (Running::start(command), format!("127.0.0.1:{port}"));
    wait_for("Temporal", || {
        TcpStream::connect(&address).ok().filter(|_| server.stdout().contains("Server:"))
    });

    let mut client = Command::new("python3");
    client.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workflows.py"), &address]);
    client.args([SUBMITTERS, MISSIONS, LONE_MISSIONS].map(|number| number.to_string()));
    let before = cpu_of(server.id())?[0];
    let round: Round = serde_json::from_value(Running::start(client).finish().expect(0).json())?;
    Ok(Round { cpu_seconds: cpu_of(server.id())?[0] - before, ..round })
}

async fn regatta(url: &str, token: &str) -> Result<Round> {
    let (server, (done, mut jobs)) =
        (simulated::connect(url, token).await?, mpsc::unbounded_channel());
    let (name, job_time) = ("simulated".to_owned(), Duration::ZERO);
    let host = Host {
        name,
        server: simulated::connect(url, token).await?,
        slots: 1 << 20,
        job_time,
        done,
    };
    let others = || Result::Ok(cpu_of_machine()? - cpu_of(std::process::id())?[0]);
    let measure = async {
        // Until the host has joined, there is none that could take it.
        tokio::time::sleep(Duration::from_secs(1)).await;
        simulated::submit(&server, 1).await?;
        until_cleaned(&mut jobs, 1).await?;
        let (before, mut seconds) = (others()?, Vec::new());
        for _ in 0..LONE_MISSIONS {
            tokio::time::sleep(PAUSE).await;
            let start = Instant::now();
            simulated::submit(&server, 1).await?;
            seconds.push((until_cleaned(&mut jobs, 1).await?[0].started - start).as_secs_f64());
        }
        let (start, mut submitters) = (Instant::now(), JoinSet::new());
        for server in std::iter::repeat_n(server.clone(), SUBMITTERS) {
            submitters.spawn(async move {
                for _ in 0..MISSIONS / SUBMITTERS {
                    simulated::submit(&server, 1).await?;
                }
                Result::Ok(())
            });
        }
        submitters.join_all().await.into_iter().collect::<Result>()?;
        let count = until_cleaned(&mut jobs, MISSIONS).await?.len();
        let [jobs_a_second, missions_a_second] =
            [count, MISSIONS].map(|done| done as f64 / start.elapsed().as_secs_f64());
        Ok(Round { missions_a_second, jobs_a_second, seconds, cpu_seconds: others()? - before })
    };
    tokio::select! {
        round = measure => round,
        failed = host.run() => Err(failed.err().unwrap_or("the host ended".into())),
    }
}

/// The jobs that are handed in until so many missions are over.
async fn until_cleaned(
    jobs: &mut UnboundedReceiver<Done>,
    mut missions: usize,
) -> Result<Vec<Done>> {
    let mut done = Vec::new();
    while missions > 0 {
        let job =
            tokio::time::timeout(Duration::from_secs(30), jobs.recv()).await?.ok_or("no host")?;
        missions -= usize::from(job.is_cleanup);
        done.push(job);
    }
    Ok(done)
}
