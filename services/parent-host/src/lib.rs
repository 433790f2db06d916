//! The parent-host: keeps each host's latest sample, and ranks the hosts for a job.
//!
//! It never learns what a job is for. Its state is soft: hosts report again within a second.

mod rendezvous;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use regatta_proto::parent_host_service_server::ParentHostService;
use regatta_proto::{
    Host, ListHostsRequest, ListHostsResponse, RankHostsRequest, RankHostsResponse,
    ReportHostRequest, ReportHostResponse,
};
use regatta_runtime::{Problem, paging};
use tokio::time::Instant;
use tonic::{Request, Response, Result};

/// The parent-host service.
#[derive(Clone, Default)]
pub struct ParentHost {
    reports: Arc<Mutex<BTreeMap<String, (Host, Instant)>>>,
}

impl ParentHost {
    fn reports(&self) -> MutexGuard<'_, BTreeMap<String, (Host, Instant)>> {
        self.reports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[tonic::async_trait]
impl ParentHostService for ParentHost {
    async fn report_host(
        &self,
        request: Request<ReportHostRequest>,
    ) -> Result<Response<ReportHostResponse>> {
        let host = request.into_inner().host.unwrap_or_default();
        if host.name.is_empty() {
            return Err(Problem::invalid("host.name", "a host needs a name").into());
        }
        if host.sample.is_some_and(|sample| !sample.load.is_finite() || sample.load < 0.0) {
            return Err(Problem::invalid(
                "host.sample.load",
                "the load must be a number, and not negative",
            )
            .into());
        }
        self.reports().insert(host.name.clone(), (host, Instant::now()));
        Ok(Response::new(ReportHostResponse {}))
    }

    async fn list_hosts(
        &self,
        request: Request<ListHostsRequest>,
    ) -> Result<Response<ListHostsResponse>> {
        let ListHostsRequest { page_size, page_token } = request.into_inner();
        let size = paging::size(page_size)?;
        let reports = self.reports();
        let following =
            reports.values().map(|(host, _)| host).filter(|host| host.name > page_token);
        let mut hosts: Vec<Host> = following.take(size + 1).cloned().collect();
        let more = paging::cut(&mut hosts, size, |host| host.name.len());
        let next_page_token =
            hosts.last().filter(|_| more).map(|host| host.name.clone()).unwrap_or_default();
        Ok(Response::new(ListHostsResponse { hosts, next_page_token }))
    }

    async fn rank_hosts(
        &self,
        request: Request<RankHostsRequest>,
    ) -> Result<Response<RankHostsResponse>> {
        let RankHostsRequest { key, needs } = request.into_inner();
        let reports = self.reports();
        let hosts = reports.values().map(|(host, reported)| (host, reported.elapsed()));
        Ok(Response::new(RankHostsResponse {
            ranking: rendezvous::rank(&key, &needs.unwrap_or_default(), hosts),
        }))
    }
}
