//! Tells the parent-host what this host has and how busy it is.

use std::sync::Arc;
use std::time::Duration;

use regatta_agents::Kind;
use regatta_proto::{ReportHostRequest, Sample};
use sysinfo::System;

use crate::Host;

const INTERVAL: Duration = Duration::from_secs(1);

/// Reports once, so that the host can be given jobs at once, and then goes on in the background.
pub async fn start(host: Arc<Host>) {
    let mut system = System::new().ok();
    report(&host, &mut system).await;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            report(&host, &mut system).await;
        }
    });
}

async fn report(host: &Host, system: &mut Option<System>) {
    let settings = &host.settings;
    let installed = |kind: &Kind| {
        which::which_in(kind.program(), settings.environment.get("PATH"), "/").is_ok()
    };
    let sample = system.as_mut().map(|system| {
        system.refresh_cpu_usage();
        Sample {
            capacity: settings.capacity,
            active: host.capacity.active() as u32,
            waiting: host.capacity.waiting() as u32,
            load: f64::from(system.global_cpu_usage()) / 100.0,
        }
    });
    let report = regatta_proto::Host {
        name: settings.name.clone(),
        agents: Kind::ALL
            .into_iter()
            .filter(installed)
            .map(|kind| kind.name().to_owned())
            .collect(),
        confined: settings.confined,
        sample,
    };
    if let Err(status) =
        host.parent_host.clone().report_host(ReportHostRequest { host: Some(report) }).await
    {
        tracing::warn!("failed to report to the parent-host: {}", status.message());
    }
}
