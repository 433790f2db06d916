//! A thousand short jobs on four hosts, through real services, PostgreSQL and Redis.
//!
//! Every time comes from the scheduler's own records of the jobs.

use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::time::{Timestamp, to_micros};
use regatta_proto::{
    JobKind, JobRecord, ListJobsRequest, Mission, MissionSpec, SubmitMissionRequest,
    WatchMissionRequest,
};
use regatta_runtime::Connection;
use regatta_testkit::{Cluster, World};

use crate::measure::Figures;
use crate::{REGATTA, Result, simulated};

type Scheduler = SchedulerServiceClient<Connection>;

const HOSTS: [&str; 4] = ["a", "b", "c", "d"];
const CAPACITY: &str = "2";
/// Each is four jobs: prepare, attempt, check and cleanup.
const MISSIONS: usize = 250;
const LONE_MISSIONS: usize = 100;

pub fn run(_: &[String]) -> Result {
    let mut world = World::as_shipped(REGATTA);
    let mut cluster = Cluster::start(&mut world, &[("REGATTA_CAPACITY", CAPACITY)]);
    HOSTS.iter().for_each(|name| cluster.add_host(name, &[]));
    let race =
        ["race", "Answer", "--agent", "cmd:echo right > answer", "--check", "true", "--json"];
    let spec = serde_json::from_value::<Mission>(world.regatta(&race).expect(0).json())?
        .spec
        .unwrap_or_default();

    tokio::runtime::Runtime::new()?.block_on(async {
        let server = simulated::connect(&cluster.url("scheduler"), Cluster::ROOT_TOKEN).await?;
        let mut scheduler = Scheduler::new(server);
        let mut lone = Vec::new();
        for _ in 0..LONE_MISSIONS {
            lone.extend(race_all(&mut scheduler, &spec, 1).await?);
        }
        let burst = race_all(&mut scheduler, &spec, MISSIONS).await?;
        let jobs: Vec<&JobRecord> = burst.iter().flatten().collect();
        let first = jobs.iter().map(|job| seconds(job.create_time)).fold(f64::MAX, f64::min);
        let took = jobs.iter().map(|job| seconds(job.finish_time)).fold(0.0, f64::max) - first;

        println!(
            "{} hosts of {CAPACITY} slots, {} cores",
            HOSTS.len(),
            std::thread::available_parallelism()?
        );
        println!(
            "{} jobs in {took:.1}s: {:.1} jobs a second",
            jobs.len(),
            jobs.len() as f64 / took
        );
        for host in HOSTS.map(|name| format!("workers.{name}")) {
            let count = jobs.iter().filter(|job| job.host == host).count();
            println!(
                "  {host}: {count} jobs; longest idle while work waited: {:.2}s",
                longest_idle(&jobs, &host, first, first + took)
            );
        }
        println!("submit to start, one mission at a time: {}", percentiles(&lone));
        println!("submit to start, all {MISSIONS} at once: {}", percentiles(&burst));
        Ok(())
    })
}

/// Submits missions one after another, waits for them all, and returns each one's jobs.
async fn race_all(
    scheduler: &mut Scheduler,
    spec: &MissionSpec,
    count: usize,
) -> Result<Vec<Vec<JobRecord>>> {
    let mut ids = Vec::new();
    for number in 0..count {
        let spec = Some(MissionSpec { task_key: number.to_string(), ..spec.clone() });
        let request = SubmitMissionRequest { spec, ..SubmitMissionRequest::default() };
        ids.push(scheduler.submit_mission(request).await?.into_inner().id);
    }
    let mut missions = Vec::new();
    for mission_id in ids {
        let request = WatchMissionRequest {
            mission_id: mission_id.clone(),
            skip_events: true,
            after_sequence: 0,
        };
        let mut updates = scheduler.watch_mission(request).await?.into_inner();
        while updates.message().await?.is_some() {}
        let jobs = scheduler
            .list_jobs(ListJobsRequest { mission_id, ..Default::default() })
            .await?
            .into_inner()
            .jobs;
        if let Some(failure) = jobs.iter().find_map(|job| job.result.as_ref()?.failure.as_ref()) {
            return Err(failure.message.clone().into());
        }
        missions.push(jobs);
    }
    Ok(missions)
}

/// The longest stretch, in steps of 10 ms, in which a host ran nothing while some job waited.
fn longest_idle(jobs: &[&JobRecord], host: &str, from: f64, to: f64) -> f64 {
    const STEP: f64 = 0.01;
    let (mut longest, mut stretch) = (0.0, 0.0);
    for now in (0..).map(|step| from + f64::from(step) * STEP).take_while(|now| *now < to) {
        let busy = jobs.iter().any(|job| {
            job.host == host && (seconds(job.start_time)..seconds(job.finish_time)).contains(&now)
        });
        let waiting = jobs.iter().any(|job| {
            job.kind() != JobKind::Cleanup
                && (seconds(job.create_time)..seconds(job.start_time)).contains(&now)
        });
        stretch = if waiting && !busy { stretch + STEP } else { 0.0 };
        longest = f64::max(longest, stretch);
    }
    longest
}

/// Of the time from a mission's submit to the start of its first job.
fn percentiles(missions: &[Vec<JobRecord>]) -> String {
    let wait = |jobs: &Vec<JobRecord>| seconds(jobs[0].start_time) - seconds(jobs[0].create_time);
    let waits = Figures::new(missions.iter().map(wait).collect());
    format!("median {:.3}s, 99th percentile {:.3}s", waits.median(), waits.percentile(99))
}

fn seconds(time: Option<Timestamp>) -> f64 {
    to_micros(time.unwrap_or_default()) as f64 / 1e6
}
