//! Mixed missions for half an hour, on a cluster with faults and on one `regatta up`. Nothing may grow.
//!
//! It takes the number of minutes. The processes that are measured are never the ones that are killed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use regatta_testkit::{Cluster, Running, World, wait_for};

use crate::measure::{Figures, disk_of, megabytes, process};
use crate::{REGATTA, Result};

/// From the start of one pair of missions to that of the next.
const PACE: Duration = Duration::from_secs(4);
const ROUNDS_PER_FAULT: usize = 7;
/// A host's mirror keeps every candidate until the quota is reached, so that has to happen within the run.
const QUOTA: &str = "8MiB";
/// How much more the last third may have than the middle one.
const GROWTH: f64 = 1.15;
const GRAPH: &str = "checks = 'true'
[[tasks]]\nid = 'first'\nprompt = 'Write'\nagents = 'cmd:sleep 0.5; echo $REGATTA_JOB_ID > first'\nwrites = 'first'
[[tasks]]\nid = 'second'\nprompt = 'Copy'\nagents = 'cmd:cp first second'\nneeds = 'first'\n";

pub fn run(minutes: &[String]) -> Result {
    let length = Duration::from_secs(60 * minutes.first().map_or(Ok(30), |given| given.parse())?);
    let [mut remote, mut local] = [(); 2].map(|()| World::as_shipped(REGATTA));
    let settings = [("REGATTA_CLAIM_TIMEOUT", "5s"), ("REGATTA_DISK_QUOTA", QUOTA)];
    let mut cluster = Cluster::start(&mut remote, &settings);
    cluster.add_host("steady", &[]);
    cluster.add_host("shaky", &[("REGATTA_SERVER", &cluster.url("scheduler-2"))]);
    let up = local.set("REGATTA_DISK_QUOTA", QUOTA).start(&["up", "--listen", "127.0.0.1:0"]);
    wait_for("regatta up", || up.stdout().contains("Serving").then_some(()));
    let address = local.read("../state/address");
    local.set("REGATTA_SERVER", address);

    let (began, mut samples) = (Instant::now(), BTreeMap::<String, Vec<f64>>::new());
    let (mut rounds, mut faults) = (0, 0);
    while began.elapsed() < length {
        let next = Instant::now() + PACE;
        let missions = [&remote, &local].map(|world| submit(world, rounds));
        if rounds % ROUNDS_PER_FAULT == 0 {
            break_something(&mut cluster, faults);
            faults += 1;
        }
        for (world, id) in [&remote, &local].into_iter().zip(missions) {
            // A stream can break off while the database is away.
            let ends = || world.regatta(&["resume", &id]);
            let ended = std::iter::repeat_with(ends).take(20).find(|ran| ran.status != Some(4));
            ended.unwrap_or_else(ends).expect(if rounds % 4 == 3 { 1 } else { 0 });
        }
        rounds += 1;
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
        for (name, figure) in sample(&cluster, &up, &local)? {
            samples.entry(name).or_default().push(figure);
        }
    }
    for world in [&remote, &local] {
        world.start(&["verify"]).finish_within(3).expect(0);
    }
    println!(
        "{} missions and {faults} faults; each ended as it should, and the ledgers verify",
        2 * rounds
    );
    report(samples)
}

/// A race, a graph, a fan-out, or a race that nobody wins.
fn submit(world: &World, round: usize) -> String {
    world.write("../graph.toml", GRAPH);
    world.write("../items", String::from_iter((0..10).map(|item| format!("{item}\n"))));
    let (right, wrong) =
        ("cmd:sleep 0.5; echo right $REGATTA_JOB_ID > answer", "cmd:echo worse > answer");
    let race = |agent| {
        vec!["race", "Answer", "--agent", agent, "--agent", wrong, "--check", "grep right answer"]
    };
    let args = match round % 4 {
        0 => race(right),
        1 => vec!["run", "../graph.toml"],
        2 => vec!["fanout", "--inventory", "../items", "--each", "sleep 0.1", "--execute"],
        _ => race("cmd:sleep 0.5; exit 1"),
    };
    let mission = world.regatta(&[&args[..], &["--detach", "--json"]].concat()).expect(0).json();
    mission["id"].as_str().unwrap_or_default().to_owned()
}

fn break_something(cluster: &mut Cluster, number: usize) {
    std::thread::sleep(Duration::from_millis(300));
    match number % 5 {
        0 => cluster.restart("shaky"),
        1 => cluster.restart("scheduler-2"),
        2 => drop(cluster.redis(&["FLUSHALL"])),
        3 => cluster.without_postgres(|_| std::thread::sleep(Duration::from_secs(1))),
        _ => cluster.restart("scoring"),
    }
}

fn sample(cluster: &Cluster, up: &Running, local: &World) -> Result<Vec<(String, f64)>> {
    let mut figures = Vec::new();
    let services = ["scheduler", "parent-host", "ledger", "steady", "redis"];
    for (name, running) in
        services.map(|service| (service, cluster.process(service))).into_iter().chain([("up", up)])
    {
        let folder = process(running.id());
        let memory = megabytes(&folder.join("status"), "RssAnon").ok_or("a process has ended")?;
        figures.push((format!("memory, MB: {name}"), memory));
        figures.push((
            format!("descriptors: {name}"),
            fs_err::read_dir(folder.join("fd"))?.count() as f64,
        ));
    }
    figures.push(("disk, MB: steady".to_owned(), disk_of(&cluster.home("steady"))?));
    figures.push(("disk, MB: up's host".to_owned(), disk_of(&local.path("state/host"))?));
    let entries = "local n = 0 for _, key in ipairs(redis.call('KEYS', '*')) do n = n + 1 + redis.call('XLEN', key) end return n";
    figures.push((
        "Redis's keys and entries".to_owned(),
        cluster.redis(&["EVAL", entries, "0"]).parse()?,
    ));
    Ok(figures)
}

fn report(samples: BTreeMap<String, Vec<f64>>) -> Result {
    println!("{:28} the 90th percentile of each third", "");
    let mut grown = Vec::new();
    for (name, all) in samples {
        let third = |at: usize| all[all.len() * at / 3..all.len() * (at + 1) / 3].to_vec();
        let [first, middle, last] = [0, 1, 2].map(|at| Figures::new(third(at)).percentile(90));
        println!("{name:28}{first:8.1}{middle:8.1}{last:8.1}");
        grown.extend((last > middle * GROWTH + 1.0).then_some(name));
    }
    if grown.is_empty() { Ok(()) } else { Err(format!("these grew: {}", grown.join("; ")).into()) }
}
