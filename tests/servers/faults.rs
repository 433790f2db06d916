//! Faults in the middle of missions, against real processes, with each host on a machine of its own.

use std::time::Duration;

use regatta_proto::event::Detail;
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::{ListEntriesRequest, MissionState};
use regatta_testkit::{Cluster, World, wait_for};

use crate::common::*;
use crate::servers::api::connect;
use crate::servers::cluster::{agent_host, detach, explained, slow_agent};

const CLAIM_TIMEOUT: Duration = Duration::from_secs(4);

/// A cluster with two hosts, each on its own scheduler, and missions that are to land on a URL.
struct Scene {
    cluster: Cluster,
    world: World,
    url: String,
    missions: Vec<String>,
}

impl Scene {
    fn new() -> Self {
        let mut world = laptop();
        let mut cluster = Cluster::start_apart(
            &mut world,
            &[("REGATTA_CLAIM_TIMEOUT", &format!("{}s", CLAIM_TIMEOUT.as_secs()))],
        );
        cluster.add_host("a", &[("REGATTA_CAPACITY", "3")]);
        cluster.add_host(
            "b",
            &[("REGATTA_CAPACITY", "3"), ("REGATTA_SERVER", &cluster.url("scheduler-2"))],
        );
        Self { url: cluster.serve_repository(&world), cluster, world, missions: Vec::new() }
    }

    /// Submits a mission whose agents add a file named after it, once `gate` lets them.
    fn submit(&mut self, attempts: &str, gate: &str) -> String {
        let agent = format!(
            r#"cmd:echo $$ >> "$MARKS/started"; {gate}; echo $REGATTA_ATTEMPT_ID > $REGATTA_MISSION_ID"#
        );
        let key = self.missions.len().to_string();
        let id = detach(
            &self.world,
            &agent,
            &["--repo", &self.url, "--land", "-n", attempts, "--check", "true", "--task-key", &key],
        );
        self.missions.push(id.clone());
        id
    }

    /// A mission whose one agent is at work and stays so until `go`, with that agent's host.
    fn with_agent_at_work() -> (Self, String, String) {
        let mut scene = Self::new();
        let id = scene.submit("1", WAIT);
        scene.world.await_mark("started");
        let host = agent_host(&scene.world, &id);
        (scene, id, host)
    }

    fn events(&self, id: &str) -> Vec<Detail> {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut ledger = LedgerServiceClient::new(
                connect(&self.cluster.url("ledger"), Cluster::ROOT_TOKEN).await,
            );
            let (mut request, mut events) =
                (ListEntriesRequest { mission_id: id.into(), ..Default::default() }, Vec::new());
            loop {
                let page = ledger.list_entries(request.clone()).await.unwrap().into_inner();
                events.extend(page.entries.into_iter().filter_map(|entry| entry.event?.detail));
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    return events;
                }
            }
        })
    }

    /// Every mission ends by itself with one outcome, each lands once, and the ledger verifies.
    fn ends_well(&self) {
        self.world.mark("go");
        for id in &self.missions {
            let state = || {
                Some(
                    self.world.regatta(&["show", id, "--json"]).json()["state"]
                        .as_str()?
                        .to_owned(),
                )
            };
            assert_eq!(
                wait_for("the mission's end", || state()
                    .filter(|state| !state.ends_with("RUNNING"))),
                "MISSION_STATE_COMPLETE",
                "{:?}",
                show(&self.world, id).0["hold"]
            );
            let ended = |event: &&Detail| matches!(event, Detail::StateChanged(change) if change.state() == MissionState::Complete);
            let events = wait_for("its last event", || {
                Some(self.events(id)).filter(|events| events.iter().any(|event| ended(&event)))
            });
            let count = |is: fn(&&Detail) -> bool| events.iter().filter(is).count();
            assert_eq!(
                [
                    count(|event| matches!(event, Detail::Ranked(_))),
                    count(|event| matches!(event, Detail::Picked(_))),
                    count(ended)
                ],
                [1; 3]
            );
            assert_eq!(
                self.world.git(&["-C", "../served.git", "show", &format!("main:{id}")]),
                show(&self.world, id).winner()
            );
        }
        let commits = self.world.git(&["-C", "../served.git", "rev-list", "--count", "main"]);
        assert_eq!(commits, (self.missions.len() + 1).to_string(), "something landed twice");
        self.world.regatta(&["verify"]).expect(0);
    }
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn each_service_can_be_killed() {
    for name in ["scheduler", "scheduler-2", "ledger", "parent-host", "scoring", "a"] {
        let mut scene = Scene::new();
        for _ in 0..3 {
            scene.submit("2", WAIT);
        }
        scene.world.await_mark("started");
        // Once while agents wait, and then while results, verdicts and landings are in flight.
        scene.cluster.restart(name);
        scene.world.mark("go");
        std::thread::sleep(Duration::from_millis(700));
        drop(scene.cluster.take(name));
        std::thread::sleep(Duration::from_millis(700));
        scene.cluster.restart(name);
        scene.ends_well();
    }
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn one_scheduler_finishes_what_another_began() {
    let mut scene = Scene::new();
    scene.submit("4", WAIT);
    scene.world.await_mark("started");
    // Host `a` knows no other scheduler, so it is lost with it.
    drop(scene.cluster.take("scheduler"));
    scene.world.set("REGATTA_SERVER", scene.cluster.url("scheduler-2"));
    scene.ends_well();
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn redis_can_be_emptied_and_restarted() {
    let mut scene = Scene::new();
    // With the hosts' readers stopped, the tickets are certain to be in Redis when it is emptied.
    let hosts =
        |scene: &Scene, signal| ["a", "b"].map(|name| scene.cluster.process(name).signal(signal));
    hosts(&scene, rustix::process::Signal::STOP);
    std::thread::sleep(Duration::from_millis(1200));
    scene.submit("3", WAIT);
    wait_for("tickets", || {
        ["a", "b"]
            .iter()
            .any(|host| {
                scene.cluster.redis(&["XLEN", &format!("regatta:queue:workers.{host}")]) != "0"
            })
            .then_some(())
    });
    scene.cluster.redis(&["FLUSHALL"]);
    hosts(&scene, rustix::process::Signal::CONT);
    scene.world.await_mark("started");
    drop(scene.cluster.take("redis"));
    scene.submit("2", "true");
    scene.world.mark("go");
    std::thread::sleep(Duration::from_secs(1));
    scene.cluster.restart_redis();
    scene.ends_well();
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn postgres_can_be_down_for_longer_than_a_claim_and_no_agent_runs_twice() {
    let (mut scene, id, _) = Scene::with_agent_at_work();
    let following = scene.world.start(&["resume", &id]);
    scene.submit("2", "true");
    wait_for("three agents", || (scene.world.await_mark("started").len() == 3).then_some(()));
    scene.cluster.without_postgres(|_| std::thread::sleep(CLAIM_TIMEOUT + Duration::from_secs(1)));
    std::thread::sleep(CLAIM_TIMEOUT);
    scene.ends_well();
    following.finish().expect(0);
    assert_eq!(scene.world.await_mark("started").len(), 3);
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn a_host_that_was_cut_off_returns_with_a_result_that_is_recorded_and_not_used() {
    let (scene, id, host) = Scene::with_agent_at_work();
    scene.cluster.machine(&host).unplug();
    scene.world.mark("go");
    scene.ends_well();
    assert_ne!(agent_host(&scene.world, &id), host);

    scene.cluster.machine(&host).plug_in();
    let refused = |event: &Detail| matches!(event, Detail::ResultRefused(claim) if claim.host == format!("workers.{host}"));
    wait_for("the stale result", || scene.events(&id).iter().any(refused).then_some(()));
    scene.ends_well();
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn a_host_whose_disk_fills_gives_its_job_up_and_gets_no_more() {
    let (mut scene, _, host) = Scene::with_agent_at_work();
    scene.cluster.machine(&host).fill_disk();
    wait_for("the host to notice", || {
        scene.world.regatta(&["hosts"]).stdout.contains("its disk is full").then_some(())
    });
    let later = scene.submit("3", "true");
    scene.ends_well();
    assert!(
        explained(&scene.world, &later)
            .iter()
            .all(|job| job["job"]["host"] != format!("workers.{host}"))
    );

    scene.cluster.machine(&host).free_disk();
    wait_for("the host to recover", || {
        (!scene.world.regatta(&["hosts"]).stdout.contains("full")).then_some(())
    });
    drop(scene.cluster.take(if host == "a" { "b" } else { "a" }));
    scene.submit("1", "true");
    scene.ends_well();
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn a_ticket_that_is_delivered_twice_or_not_acknowledged_runs_its_job_once() {
    let mut scene = Scene::new();
    scene.world.regatta(&["hosts", "drain", "workers.b"]).expect(0);
    let id = scene.submit("4", WAIT);
    let stream = "regatta:queue:workers.a";
    // The fourth agent waits for a slot, so its ticket stays unacknowledged and is delivered again.
    let deliveries = || {
        scene
            .cluster
            .redis(&["XPENDING", stream, "hosts", "-", "+", "1"])
            .lines()
            .nth(3)?
            .parse::<u32>()
            .ok()
    };
    wait_for("a redelivery", || deliveries().filter(|count| *count > 1));
    let copy = "for _, e in ipairs(redis.call('XRANGE', KEYS[1], '-', '+')) do redis.call('XADD', KEYS[1], '*', unpack(e[2])) end";
    scene.cluster.redis(&["EVAL", copy, "1", stream]);
    scene.cluster.redis(&["XADD", stream, "*", "delivery", "garbage"]);
    scene.ends_well();
    assert_eq!(scene.world.await_mark("started").len(), 4);
    assert!(explained(&scene.world, &id).iter().all(|job| job["job"]["generation"] == 1));
    wait_for("the stream to empty", || {
        (scene.cluster.redis(&["XLEN", stream]) == "0").then_some(())
    });
}

#[test]
#[ignore = "needs root, a network namespace, PostgreSQL and Redis"]
fn a_job_that_keeps_killing_its_host_is_held_after_three_tries() {
    let mut scene = Scene::new();
    let id = detach(&scene.world, &slow_agent(), &[]);
    for tries in 1..=3 {
        wait_for("the next try", || {
            (scene.world.await_mark("started").len() == tries).then_some(())
        });
        scene.cluster.restart(&agent_host(&scene.world, &id));
    }
    wait_for("the hold", || (show(&scene.world, &id).state() == "HELD").then_some(()));
    scene.world.regatta(&["show", &id]).says("lost its host 3 times");
    assert_eq!(scene.world.await_mark("started").len(), 3);
    scene.world.mark("go");
    scene.world.regatta(&["resume", &id]).expect(0);
}
