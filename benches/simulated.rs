//! Hosts that speak the real protocol and do no work, and missions for them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use regatta_proto::dispatch_service_client::DispatchServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::{
    AgentReport, ClaimJobRequest, Delivery, FinishJobRequest, JobResult, MissionSpec,
    ReadQueueRequest, ReportHostRequest, Sample, SubmitMissionRequest, Ticket,
};
use regatta_runtime::{Connection, ids};
use regatta_worker_host::Claims;
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;

use crate::Result;

/// Keeps the missions off real hosts.
const LABEL: &str = "simulated";
const AGENT: &str = "cmd";
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// How often an agent has done something new.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

pub async fn connect(url: &str, token: &str) -> Result<Connection> {
    Ok(Connection::remote(Endpoint::from_shared(url.to_owned())?.connect().await?, token)?)
}

/// Submits a race. Each entrant is a job that any host can take, and then one for that same host.
pub async fn submit(server: &Connection, entrants: usize) -> Result<String> {
    let entrant = json!({"agent": {"name": AGENT, "command": "true"}});
    let spec: MissionSpec = serde_json::from_value(json!({
        "source": {"url": "git://simulated.invalid/repository"},
        "base": "0".repeat(40),
        "tasks": [{"prompt": "Do nothing", "attempts": vec![entrant; entrants]}],
        "labels": [LABEL],
        "taskKey": ids::random(12),
    }))?;
    let request =
        SubmitMissionRequest { spec: Some(spec), exact: true, ..SubmitMissionRequest::default() };
    Ok(SchedulerServiceClient::new(server.clone()).submit_mission(request).await?.into_inner().id)
}

/// A job that a host has handed in.
pub struct Done {
    /// Whether it was a mission's last on this host, which takes no slot and no time.
    pub is_cleanup: bool,
    pub started: Instant,
    pub ended: Instant,
}

pub struct Host {
    pub name: String,
    pub server: Connection,
    pub slots: u32,
    /// How long a job holds its slot.
    pub job_time: Duration,
    pub done: UnboundedSender<Done>,
}

struct Load {
    /// The jobs that have a slot or wait for one.
    active: AtomicU32,
    slots: Semaphore,
    freed: Notify,
    claims: Claims,
    in_hand: Mutex<HashSet<(String, u32)>>,
}

impl Host {
    /// Joins, and takes jobs until it is dropped. It ends only with an error.
    pub async fn run(self) -> Result {
        let load = Arc::new(Load {
            active: AtomicU32::new(0),
            slots: Semaphore::new(self.slots as usize),
            freed: Notify::new(),
            claims: Claims::start(self.name.clone(), self.server.clone()),
            in_hand: Mutex::default(),
        });
        let host = Arc::new(self);
        tokio::try_join!(host.report(&load), host.clone().take_jobs(load.clone())).map(drop)
    }

    async fn report(&self, load: &Load) -> Result {
        loop {
            let active = load.active.load(Ordering::Relaxed);
            let host = regatta_proto::Host {
                name: self.name.clone(),
                agents: vec![AGENT.to_owned()],
                labels: vec![LABEL.to_owned()],
                sample: Some(Sample { capacity: self.slots, active, ..Sample::default() }),
                local: true,
                ..Default::default()
            };
            let request = ReportHostRequest { host: Some(host), ..Default::default() };
            ParentHostServiceClient::new(self.server.clone()).report_host(request).await?;
            let _ = timeout(SAMPLE_EVERY, load.freed.notified()).await;
        }
    }

    async fn take_jobs(self: Arc<Self>, load: Arc<Load>) -> Result {
        let (mut dispatch, mut jobs) =
            (DispatchServiceClient::new(self.server.clone()), JoinSet::new());
        loop {
            let read = dispatch.read_queue(ReadQueueRequest { host: self.name.clone() }).await?;
            for delivery in read.into_inner().deliveries {
                let ticket = delivery.ticket.clone().unwrap_or_default();
                let mut in_hand = load.in_hand.lock().unwrap_or_else(PoisonError::into_inner);
                if in_hand.insert((ticket.job_id, ticket.generation)) {
                    jobs.spawn(self.clone().serve(delivery, load.clone()));
                }
            }
            while let Some(outcome) = jobs.try_join_next() {
                outcome??;
            }
        }
    }

    /// Holds a claim for a job's time, with a real host's code. Says whether the job was told to stop.
    async fn work(&self, load: &Load, ticket: &Ticket) -> bool {
        let ((progress, reports), stop) =
            (watch::channel(AgentReport::default()), CancellationToken::new());
        let agent = async {
            for step in 1.. {
                sleep(PROGRESS_EVERY).await;
                progress.send_replace(AgentReport {
                    last_action: format!("step {step}"),
                    ..Default::default()
                });
            }
        };
        tokio::select! {
            never = load.claims.hold(ticket, reports, &stop) => match never {},
            _ = timeout(self.job_time, agent) => false,
            () = stop.cancelled() => true,
        }
    }

    async fn serve(self: Arc<Self>, delivery: Delivery, load: Arc<Load>) -> Result {
        let (Delivery { ticket, receipt, .. }, host) = (delivery, self.name.clone());
        let mut dispatch = DispatchServiceClient::new(self.server.clone());
        let is_cleanup = ticket.as_ref().is_some_and(|ticket| ticket.light);
        let (slots, job_time) = if is_cleanup { (0, Duration::ZERO) } else { (1, self.job_time) };
        load.active.fetch_add(slots, Ordering::Relaxed);
        let _slot = load.slots.acquire_many(slots).await?;
        let claim = ClaimJobRequest { ticket: ticket.clone(), host: host.clone(), receipt };
        match dispatch.claim_job(claim).await {
            // The job has gone to another host meanwhile.
            Err(status) if status.code() == tonic::Code::Aborted => {}
            claimed => {
                let started = claimed.map(|_| Instant::now())?;
                let stopped = !job_time.is_zero()
                    && self.work(&load, &ticket.clone().unwrap_or_default()).await;
                let result = Some(JobResult { stopped, ..JobResult::default() });
                let done = Done { is_cleanup, started, ended: Instant::now() };
                dispatch.finish_job(FinishJobRequest { ticket, result, host }).await?;
                // Nobody may be counting any more.
                let _ = self.done.send(done);
            }
        }
        if load.active.fetch_sub(slots, Ordering::Relaxed) == self.slots && slots > 0 {
            load.freed.notify_one();
        }
        Ok(())
    }
}
