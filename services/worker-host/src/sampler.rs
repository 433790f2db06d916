//! Tells the parent-host what this host has and how busy it is.

use std::sync::Arc;
use std::time::Duration;

use regatta_agents::Kind;
use regatta_proto::{ReportHostRequest, Sample};
use regatta_runtime::metrics;
use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, System};
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use crate::governor::Load;
use crate::{Host, Serves, cooldown, files};

const INTERVAL: Duration = Duration::from_secs(1);
/// A cluster's host also reports when a slot is freed, but no more often than this.
const MIN_INTERVAL: Duration = Duration::from_millis(25);
/// With less free disk than this, a cluster's host asks for no more jobs.
const MIN_FREE_BYTES: u64 = 32 << 20;

struct Sampler {
    system: Option<System>,
    /// The agents and the load, which change slowly, and when they were looked at.
    agents: Vec<String>,
    proxied: Vec<String>,
    looked: Option<Instant>,
}

/// Reports once, so that the host can be given jobs at once, and then goes on in the background.
pub async fn start(host: Arc<Host>) -> Result<(), Status> {
    let mut sampler = Sampler {
        system: System::new().ok(),
        agents: Vec::new(),
        proxied: Vec::new(),
        looked: None,
    };
    send(
        &host,
        ReportHostRequest { host: Some(sampler.sample(&host)), joining: true, leaving: false },
    )
    .await?;
    tokio::spawn(async move {
        loop {
            sleep(MIN_INTERVAL).await;
            match host.settings.serves {
                Serves::Owner => sleep(INTERVAL).await,
                Serves::Cluster(_) => drop(timeout(INTERVAL, host.governor.slot_freed()).await),
            }
            let report = ReportHostRequest {
                host: Some(sampler.sample(&host)),
                ..ReportHostRequest::default()
            };
            if let Err(status) = send(&host, report).await {
                tracing::warn!("failed to report to the parent-host: {}", status.message());
                sleep(INTERVAL).await;
            }
        }
    });
    Ok(())
}

pub async fn leave(host: &Host) {
    let gone = regatta_proto::Host { name: host.settings.name.clone(), ..Default::default() };
    // If this does not arrive, the host's sample goes stale, which comes to the same.
    let _ = timeout(
        INTERVAL,
        send(host, ReportHostRequest { host: Some(gone), joining: false, leaving: true }),
    )
    .await;
}

async fn send(host: &Host, report: ReportHostRequest) -> Result<(), Status> {
    if host.parent_host.clone().report_host(report).await?.into_inner().removed {
        host.closing.cancel();
    }
    Ok(())
}

impl Sampler {
    fn sample(&mut self, host: &Host) -> regatta_proto::Host {
        let settings = &host.settings;
        if self.looked.is_none_or(|looked| looked.elapsed() > MINIMUM_CPU_UPDATE_INTERVAL) {
            let installed = |kind: &Kind| {
                kind.is_built_in()
                    || which::which_in(kind.program(), settings.environment.get("PATH"), "/")
                        .is_ok()
            };
            self.agents = Kind::ALL
                .into_iter()
                .filter(installed)
                .map(|kind| kind.name().to_owned())
                .collect();
            let has_key = |name: &&String| {
                Kind::named(name).is_some_and(|kind| kind.provider(&settings.environment).is_some())
            };
            self.proxied = self.agents.iter().filter(has_key).cloned().collect();
            self.looked = Some(Instant::now());
            if let Some(system) = &mut self.system {
                system.refresh_cpu_usage();
            }
        }
        let Load { allowances, capacity, active, waiting, memory } = host.governor.load();
        for (figure, count) in [("capacity", capacity), ("active", active), ("waiting", waiting)] {
            metrics::set_slots(figure, count);
        }
        let local = matches!(settings.serves, Serves::Owner);
        let disk_is_full =
            || files::free_space(&settings.folder).is_some_and(|free| free < MIN_FREE_BYTES);
        let closed = match local {
            false if host.closing.is_cancelled() => "shutting down",
            false if disk_is_full() => "its disk is full",
            _ => "",
        };
        let system = self.system.as_ref();
        regatta_proto::Host {
            name: settings.name.clone(),
            agents: self.agents.clone(),
            proxied: self.proxied.clone(),
            cooldowns: cooldown::all(&host.cooldowns_folder(), settings.limits.cooldown),
            confined: settings.confined,
            sample: system.map(|system| Sample {
                capacity,
                active,
                waiting,
                load: f64::from(system.global_cpu_usage()) / 100.0,
            }),
            labels: settings.labels.clone(),
            memory,
            allowances,
            local,
            closed: closed.to_owned(),
            report_time: None,
            standing: None,
            has_own_token: false,
        }
    }
}
