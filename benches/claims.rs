//! What 10,000 running jobs cost a real cluster, beside a tenth as many, and how soon they hear of a cancel.

use std::time::{Duration, Instant};

use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::token_service_client::TokenServiceClient;
use regatta_proto::{CancelMissionRequest, JobState, JoinHostRequest};
use regatta_testkit::{Cluster, World};
use sqlx::{Connection, PgConnection};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::measure::{Figures, cpu_of, cpu_of_machine};
use crate::simulated::{self, Host};
use crate::{REGATTA, Result};

const JOBS_PER_HOST: usize = 40;
const JOBS_PER_MISSION: usize = 10;
const CANCELS: usize = 20;
/// Until the jobs that started last have made their first report.
const SETTLING: Duration = Duration::from_secs(20);
const WATCHED: Duration = Duration::from_secs(60);

pub fn run(_: &[String]) -> Result {
    let mut costs = Vec::new();
    for jobs in [1000, 10_000] {
        let (mut cluster, runtime) =
            (Cluster::start(&mut World::as_shipped(REGATTA), &[]), Runtime::new()?);
        let sql = |cluster: &Cluster, sql: &'static str| {
            runtime.block_on(async {
                sqlx::raw_sql(sql)
                    .execute(&mut PgConnection::connect(&cluster.database_url()).await?)
                    .await
            })
        };
        sql(&cluster, "ALTER SYSTEM SET shared_preload_libraries = 'pg_stat_statements'")?;
        cluster.without_postgres(|_| {});
        sql(&cluster, "CREATE EXTENSION pg_stat_statements")?;
        costs.push(runtime.block_on(measure(&cluster, jobs))?);
    }
    println!("ten times the jobs cost {:.2} times the CPU", costs[1] / costs[0]);
    Ok(())
}

/// Returns the cores that the cluster uses while the jobs run.
async fn measure(cluster: &Cluster, jobs: usize) -> Result<f64> {
    let ((done, mut ended), mut hosts) = (mpsc::unbounded_channel(), JoinSet::new());
    for number in 0..jobs / JOBS_PER_HOST {
        let shared = simulated::connect(
            &cluster.url(["scheduler", "scheduler-2"][number % 2]),
            Cluster::HOST_TOKEN,
        )
        .await?;
        let name = format!("workers.{number}");
        let joined = TokenServiceClient::new(shared.clone())
            .join_host(JoinHostRequest { host: name.clone() })
            .await?;
        let (server, job_time) =
            (shared.with_token(&joined.get_ref().secret)?, Duration::from_secs(3600));
        hosts.spawn(
            Host { name, server, slots: JOBS_PER_HOST as u32, job_time, done: done.clone() }.run(),
        );
    }
    let (server, mut missions) =
        (simulated::connect(&cluster.url("scheduler"), Cluster::ROOT_TOKEN).await?, Vec::new());
    for _ in 0..jobs / JOBS_PER_MISSION {
        missions.push(simulated::submit(&server, JOBS_PER_MISSION).await?);
    }
    let mut database = PgConnection::connect(&cluster.database_url()).await?;
    let running = || {
        sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM live_jobs WHERE state = $1")
            .bind(JobState::Running as i64)
    };
    while running().fetch_one(&mut database).await? < jobs as i64 {
        hosts.try_join_next().transpose()?.transpose()?;
        sleep(Duration::from_secs(1)).await;
    }
    sleep(SETTLING).await;

    let others = || Result::Ok(cpu_of_machine()? - cpu_of(std::process::id())?[0]);
    sqlx::raw_sql("SELECT pg_stat_statements_reset()").execute(&mut database).await?;
    let before = others()?;
    sleep(WATCHED).await;
    let cores = (others()? - before) / WATCHED.as_secs_f64();
    let counts = "SELECT CAST(SUM(calls) FILTER (WHERE query ~* '^ *SELECT') AS BIGINT),
        CAST(SUM(calls) FILTER (WHERE query ~* '^ *(INSERT|UPDATE|DELETE)') AS BIGINT) FROM pg_stat_statements";
    let (reads, writes): (i64, i64) = sqlx::query_as(counts).fetch_one(&mut database).await?;
    if !ended.is_empty() || running().fetch_one(&mut database).await? != jobs as i64 {
        return Err("some jobs have lost their claims".into());
    }

    let mut waits = Vec::new();
    for mission_id in missions.into_iter().step_by(jobs / JOBS_PER_MISSION / CANCELS) {
        let (asked, mut stopped) = (Instant::now(), Vec::new());
        SchedulerServiceClient::new(server.clone())
            .cancel_mission(CancelMissionRequest { mission_id })
            .await?;
        while stopped.len() < JOBS_PER_MISSION {
            stopped.extend(
                ended.recv().await.filter(|job| !job.is_cleanup).map(|job| job.ended - asked),
            );
        }
        waits.extend(stopped.iter().max().map(Duration::as_secs_f64));
    }
    let (waits, seconds) = (Figures::new(waits), WATCHED.as_secs() as i64);
    println!(
        "{jobs} jobs: {} reads and {} writes a second, {cores:.2} cores; a cancel reaches a mission's last job in {:.2} s ({})",
        reads / seconds,
        writes / seconds,
        waits.median(),
        waits.range()
    );
    Ok(cores)
}
