//! The services apart, on PostgreSQL and Redis. What a cluster has in common with a laptop is
//! tested by running other files' tests on one; see [`world`].

use std::io::{Read, Write};
use std::net::TcpStream;

use regatta_testkit::{Cluster, Running, World, wait_for};
use rustix::process::Signal;
use serde_json::Value;

use crate::common::*;

pub fn cluster(hosts: &[&str], env: &[(&str, &str)]) -> (World, Cluster) {
    let mut world = laptop();
    let mut cluster = Cluster::start(&mut world, env);
    hosts.iter().for_each(|name| cluster.add_host(name, &[]));
    (world, cluster)
}

/// Every job of a mission, with its placements.
pub fn explained(world: &World, id: &str) -> Vec<Value> {
    world.regatta(&["hosts", "--explain", id, "--json"]).expect(0).json()["jobs"]
        .as_array()
        .unwrap()
        .clone()
}

/// The host of the mission's latest agent, without the token's name.
pub fn agent_host(world: &World, id: &str) -> String {
    let jobs = explained(world, id);
    let job = jobs.iter().rfind(|job| job["job"]["kind"] == "JOB_KIND_ATTEMPT").unwrap();
    text(&job["job"]["host"]).trim_start_matches("workers.").to_owned()
}

pub fn detach(world: &World, agent: &str, more: &[&str]) -> String {
    race(world, &[agent], &[more, &["--detach"]].concat()).expect(0).mission().id().to_owned()
}

/// An agent that does half its work, says so, and waits for `go`.
pub fn slow_agent() -> String {
    format!(r#"cmd:echo step >> half; echo $$ >> "$MARKS/started"; {WAIT}; echo right > answer"#)
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn only_what_the_cluster_lacks_is_uploaded_and_a_detached_winner_comes_back() {
    let (world, cluster) = cluster(&["a"], &[]);
    world.write(
        "large",
        (0..20_000u64)
            .map(|n| format!("{:x}\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)))
            .collect::<String>(),
    );
    world.commit("Add a large file");
    let sizes = |mission: &Mission| -> Vec<u64> {
        let bundles = mission.0["spec"]["source"]["upload"]["bundles"].as_array().unwrap();
        bundles.iter().map(|bundle| text(&bundle["pack"]["size"]).parse().unwrap()).collect()
    };
    let first = sizes(&race(&world, &[FIX], &[]).expect(0).mission());
    assert_eq!(sizes(&race(&world, &[FIX], &[]).expect(0).mission()), first);
    world.write("small", "x\n");
    world.commit("Add a small file");

    let id = detach(&world, &slow_agent(), &[]);
    world.await_mark("started");
    world.mark("go");
    let mission = world
        .regatta(&["resume", &id, "--json", "--server", &cluster.url("scheduler-2")])
        .expect(0)
        .mission();
    assert!(
        matches!(sizes(&mission)[..], [large, small] if large == first[0] && large > 100_000 && small < 1000)
    );
    assert_eq!(mission.changed(&world), ["answer", "half"]);
    world.regatta(&["verify"]).expect(0);
    assert_eq!(cluster.redis(&["XLEN", "regatta:queue:workers.a"]), "0");
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_url_is_fetched_and_landed_on_by_hosts_even_if_it_moves() {
    let (world, mut cluster) = cluster(&["a", "b"], &[]);
    let url = cluster.serve_repository(&world);
    let id = detach(&world, &slow_agent(), &["--repo", &url, "--land"]);
    world.await_mark("started");
    world.write("newer", "x\n");
    let tip = world.commit("Move on");
    world.git(&["push", "--quiet", &url, "main"]);
    world.mark("go");

    world.regatta(&["resume", &id]).expect(0).says("merged and checked again");
    let served = |args: &[&str]| world.git(&[&["-C", "../served.git"], args].concat());
    assert_eq!(
        [served(&["rev-parse", "main^"]), served(&["show", "main:answer"])],
        [tip, "right".into()]
    );
    assert_eq!(served(&["show", &format!("regatta/{id}:answer")]), "right");

    let later = race(&world, &["cmd:touch later"], &["--repo", &url]).expect(0).mission();
    world
        .write("../served.git/hooks/pre-receive", "#!/bin/sh\nrm \"$0\"; echo protected; exit 1\n");
    world.regatta(&["land", later.id()]).expect(1).says("main was left as it is");
    world.regatta(&["land", later.id()]).expect(0).says("Landed on main");
    assert_eq!(served(&["rev-list", "--count", "main"]), "4");
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_job_that_never_fits_is_refused_and_one_that_may_fit_waits() {
    let (world, mut cluster) = cluster(&[], &[]);
    let early = detach(&world, FIX, &["--label", "gpu", "--task-key", "early"]);
    cluster.add_host("plain", &[]);
    world
        .regatta(&["hosts", "--explain", &early])
        .says("has no host")
        .says("the label `gpu` is missing");
    race(&world, &[FIX], &["--label", "gpu"])
        .expect(2)
        .says("on the largest, workers.plain, the label `gpu` is missing");
    race(&world, &[FIX], &["--memory", "900TiB"]).expect(2).says("of memory and not 900.0 TiB");
    race(&world, &["claude"], &[]).expect(2).says("the agent `claude` is not installed");
    race(&world, &[FIX], &[]).expect(0);

    cluster.add_host("large", &[("REGATTA_LABELS", "gpu, linux")]);
    world.regatta(&["resume", &early]).expect(0);
    let placement = &explained(&world, &early)[1]["placements"][0]["jobPlaced"];
    assert_eq!(
        [&placement["host"], &placement["ranking"][1]["fit"]],
        ["workers.large", "FIT_NEVER"]
    );
    assert!(placement["ranking"][0]["score"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn hosts_are_listed_drained_and_removed() {
    let (world, mut cluster) = cluster(&["a", "b"], &[]);
    world
        .regatta(&["hosts", "drain", "workers.a"])
        .expect(0)
        .says("workers.a  draining")
        .says("workers.b  ready");
    let mission = race(&world, &[FIX], &["-n", "6"]).expect(0).mission();
    assert!(explained(&world, mission.id()).iter().all(|job| job["job"]["host"] == "workers.b"));
    world.regatta(&["hosts", "drain", "workers.a", "--undo"]).expect(0).says("workers.a  ready");
    world.regatta(&["hosts", "remove", "workers.nope"]).expect(2).says("there is no host");

    assert!(
        !world.regatta(&["hosts", "remove", "workers.b"]).expect(0).stdout.contains("workers.b")
    );
    cluster.take("b").finish().expect(0);
    assert_eq!(agent_host(&world, race(&world, &[FIX], &[]).expect(0).mission().id()), "a");
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn work_that_waits_on_a_busy_host_moves_to_an_idle_one() {
    let (world, mut cluster) = cluster(&[], &[]);
    cluster.add_host("busy", &[("REGATTA_CAPACITY", "1")]);
    let id = detach(&world, &slow_agent(), &["-n", "2"]);
    world.await_mark("started");
    cluster.add_host("idle", &[]);
    wait_for("the second agent", || (world.await_mark("started").len() == 2).then_some(()));
    world.mark("go");
    assert_eq!(
        world.regatta(&["resume", &id, "--json"]).expect(0).mission().states(),
        ["PASSED"; 2]
    );
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn on_sigterm_a_host_finishes_its_jobs_or_hands_their_work_on() {
    for (drain_timeout, work) in [("10m", "step"), ("1s", "step\nstep")] {
        let (world, mut cluster) =
            cluster(&["a", "b"], &[("REGATTA_DRAIN_TIMEOUT", drain_timeout)]);
        let id = detach(&world, &slow_agent(), &[]);
        world.await_mark("started");
        let leaving = cluster.take(&agent_host(&world, &id));
        leaving.signal(Signal::TERM);
        match drain_timeout {
            "1s" => {
                wait_for("the next host", || (world.await_mark("started").len() == 2).then_some(()))
            }
            _ => wait_for("the drain", || {
                world.regatta(&["hosts"]).stdout.contains("shutting down").then_some(())
            }),
        }
        world.mark("go");
        leaving.finish().expect(0);
        assert_eq!(
            world.regatta(&["resume", &id, "--json"]).expect(0).mission().file(&world, "half"),
            work
        );
        assert_eq!(
            world.regatta(&["hosts", "--json"]).json()["hosts"].as_array().unwrap().len(),
            1
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn services_have_metrics_json_logs_and_a_readiness_that_follows_the_database() {
    let (world, mut cluster) = cluster(&["a"], &[]);
    race(&world, &[FIX], &[]).expect(0);
    let (mut socket, mut metrics) =
        (TcpStream::connect(cluster.ops_address("scheduler")).unwrap(), String::new());
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    socket.read_to_string(&mut metrics).unwrap();
    assert!(
        metrics.contains(r#"regatta_rpc_calls_total{method="SubmitMission",code="Ok"} 1"#),
        "{metrics}"
    );
    assert!(metrics.contains(r#"regatta_jobs{state="pending"}"#), "{metrics}");
    let log = cluster.process("ledger").stderr();
    assert_eq!(
        serde_json::from_str::<Value>(log.lines().next().unwrap()).unwrap()["level"],
        "INFO"
    );

    let becomes = |cluster: &Cluster, answer: &str| {
        wait_for(answer, || {
            (world.regatta(&["health", &cluster.ops_address("ledger")]).stdout.trim() == answer)
                .then_some(())
        });
    };
    cluster.without_postgres(|cluster| becomes(cluster, "not ready"));
    becomes(&cluster, "ready");
    for name in ["scheduler", "ledger", "parent-host", "scoring"] {
        cluster.process(name).signal(Signal::TERM);
        cluster.take(name).finish().expect(0);
    }
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn up_uses_the_stores_that_it_is_given() {
    let mut world = laptop();
    let mut cluster = Cluster::start(&mut laptop(), &[]);
    ["scheduler", "scheduler-2"].into_iter().for_each(|name| drop(cluster.take(name)));
    world
        .set("REGATTA_DATABASE_URL", cluster.database_url())
        .set("REGATTA_REDIS_URL", cluster.redis_url());
    let up = crate::servers::api::up(&world);
    race(&world, &[FIX], &["--server", &up.url, "--land"]).expect(0);
    assert_eq!(
        (
            cluster.redis(&["TYPE", "regatta:queue:local"]).as_str(),
            world.path("state/scheduler").exists()
        ),
        ("stream", false)
    );
}

#[test]
#[ignore = "needs PostgreSQL, Redis and SeaweedFS"]
fn blobs_can_be_kept_in_a_bucket() {
    let store = laptop();
    let weed = which::which("weed").expect("SeaweedFS is not on the PATH");
    let identity = r#"{"identities": [{"name": "test", "credentials": [{"accessKey": "id", "secretKey": "secret"}], "actions": ["Admin"]}]}"#;
    store.write("s3.json", identity);
    let args = [
        "server",
        "-ip=127.0.0.1",
        "-dir=.",
        "-master.volumeSizeLimitMB=64",
        "-master.telemetry=false",
        "-s3",
        "-s3.config=s3.json",
    ];
    let _server = Running::start(store.command(&weed, &args));
    let shell = |command: &str| {
        let script = format!("echo '{command}' | {} shell -master=127.0.0.1:9333", weed.display());
        Running::start(store.command("sh", &["-c", &script])).finish().stdout
    };
    wait_for("S3", || TcpStream::connect("127.0.0.1:8333").ok());
    wait_for("the bucket", || {
        shell("s3.bucket.create -name regatta").contains("created").then_some(())
    });

    let env = [
        ("REGATTA_BLOBS", "s3://regatta/team"),
        ("AWS_ENDPOINT", "http://127.0.0.1:8333"),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "id"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    let (world, _cluster) = cluster(&["a"], &env);
    // Large enough to be sent in parts.
    let mission =
        race(&world, &[&format!("{FIX}; yes {} | head -c 12000000", "x".repeat(999))], &["--land"])
            .expect(0)
            .mission();
    assert!(world.regatta(&["logs", mission.id()]).expect(0).stdout.len() > 12_000_000);
    world.regatta(&["verify"]).expect(0);
    let digest = text(&mission.attempt(0)["candidate"]["diff"]["digest"]);
    shell(&format!("fs.rm /buckets/regatta/team/{}/{digest}", &digest[..2]));
    world.regatta(&["verify"]).expect(1).says(&format!("blob {digest} is missing"));
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn an_attempt_that_returns_to_a_host_brings_its_newer_work() {
    let (world, mut cluster) = cluster(&["a"], &[("REGATTA_DRAIN_TIMEOUT", "1s")]);
    let running = world.start(&race_args(&[&slow_agent()], &[]));
    let runs = |count| {
        wait_for("the next run", || (world.await_mark("started").len() == count).then_some(()))
    };
    runs(1);
    running.signal(Signal::INT);
    let id = running.finish().expect(130).mission().id().to_owned();

    // Host `a` keeps the first run's worktree while the second run happens on `b`.
    cluster.add_host("b", &[]);
    cluster.process("a").signal(Signal::STOP);
    world.regatta(&["hosts", "drain", "workers.a"]).expect(0);
    let following = world.start(&["resume", &id, "--json"]);
    runs(2);
    cluster.process("a").signal(Signal::CONT);
    world.regatta(&["hosts", "drain", "workers.a", "--undo"]).expect(0);
    cluster.process("b").signal(Signal::TERM);
    runs(3);
    world.mark("go");
    assert_eq!(following.finish().expect(0).mission().file(&world, "half"), "step\nstep\nstep");
}
