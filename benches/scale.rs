//! 1,000 simulated hosts and 100,000 queued jobs on a real cluster, beside a tenth of each.

use std::time::{Duration, Instant};

use regatta_testkit::{Cluster, World};
use sqlx::{Connection, PgConnection};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

use crate::measure::{cpu_of, cpu_of_machine};
use crate::simulated::{self, Host};
use crate::{REGATTA, Result};

const JOBS_PER_HOST: usize = 100;
const JOBS_PER_MISSION: usize = 10;
const SUBMITTERS: usize = 4;
const HOSTS_PER_CONNECTION: usize = 50;
const JOB_TIME: Duration = Duration::from_secs(30);

pub fn run(_: &[String]) -> Result {
    let (runtime, mut costs) = (Runtime::new()?, Vec::new());
    for hosts in [100, 1000] {
        let cluster = Cluster::start(&mut World::as_shipped(REGATTA), &[]);
        costs.push(runtime.block_on(measure(&cluster, hosts))?);
    }
    println!("the cost for each job is {:.2} times as high", costs[1] / costs[0]);
    Ok(())
}

/// The hosts join over the time of one job, and are watched for that of the next. Returns the CPU for each job.
async fn measure(cluster: &Cluster, hosts: usize) -> Result<f64> {
    let connect =
        async |replica| simulated::connect(&cluster.url(replica), Cluster::ROOT_TOKEN).await;
    let (server, began, mut tasks) = (connect("scheduler").await?, Instant::now(), JoinSet::new());
    for server in std::iter::repeat_n(server, SUBMITTERS) {
        tasks.spawn(async move {
            for _ in 0..hosts * JOBS_PER_HOST / JOBS_PER_MISSION / SUBMITTERS {
                simulated::submit(&server, JOBS_PER_MISSION).await?;
            }
            Result::Ok(())
        });
    }
    while let Some(submitted) = tasks.join_next().await {
        submitted??;
    }
    let (took, mut database) =
        (began.elapsed(), PgConnection::connect(&cluster.database_url()).await?);
    let count = sqlx::query_scalar("SELECT COUNT(*) FROM live_jobs");
    let queued: i64 = count.fetch_one(&mut database).await?;
    println!("{queued} jobs were queued in {took:.0?}");

    let ((done, mut jobs), began) = (mpsc::unbounded_channel(), Instant::now());
    for group in 0..hosts / HOSTS_PER_CONNECTION {
        let server = connect(["scheduler", "scheduler-2"][group % 2]).await?;
        for number in group * HOSTS_PER_CONNECTION..(group + 1) * HOSTS_PER_CONNECTION {
            let (name, server, done) = (format!("host-{number}"), server.clone(), done.clone());
            tasks.spawn(async move {
                sleep(JOB_TIME.mul_f64(number as f64 / hosts as f64)).await;
                Host { name, server, slots: 1, job_time: JOB_TIME, done }.run().await
            });
        }
    }
    let (from, to) = (began + JOB_TIME * 7 / 6, began + JOB_TIME * 13 / 6);
    let others = || Result::Ok(cpu_of_machine()? - cpu_of(std::process::id())?[0]);
    sleep_until(from.into()).await;
    let before = others()?;
    sleep_until(to.into()).await;
    let cpu = others()? - before;
    // Until the jobs that were running at the end have been handed in.
    sleep(JOB_TIME * 7 / 6).await;
    if let Some(failed) = tasks.try_join_next() {
        failed??;
    }

    let (mut busy, mut started) = (Duration::ZERO, 0);
    for job in std::iter::from_fn(|| jobs.try_recv().ok()).filter(|job| !job.is_cleanup) {
        busy += (job.started + JOB_TIME).min(to).saturating_duration_since(job.started.max(from));
        started += u32::from((from..to).contains(&job.started));
    }
    let (each, share) = (cpu / f64::from(started), busy.div_duration_f64(JOB_TIME) / hosts as f64);
    println!(
        "{hosts} hosts: {:.1} % busy, {started} jobs in {JOB_TIME:?}, {:.1} ms of CPU for each, {:.2} cores in all",
        share * 100.0,
        each * 1000.0,
        cpu / JOB_TIME.as_secs_f64()
    );
    Ok(each)
}
