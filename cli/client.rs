//! The services as a command sees them, wherever they run.

use std::net::IpAddr;
use std::time::Duration;

use regatta_git::Repository;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::worker_host_service_client::WorkerHostServiceClient;
use regatta_proto::{
    Attempt, GetMissionRequest, Host, JobRecord, ListHostsRequest, ListJobsRequest,
    ListMissionsRequest, Mission,
};
use regatta_runtime::Connection;
use regatta_runtime::blobs::Blobs;
use tonic::transport::Endpoint;

use crate::error::{Error, Result};
use crate::home::Home;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// As many as a service gives.
const PAGE_SIZE: i32 = 200;

#[derive(Clone)]
pub struct Client(pub Connection);

impl Client {
    /// Connects to a `regatta up` on this machine.
    pub async fn connect(url: &str, home: &Home) -> Result<Self> {
        let hint = "give the address that `regatta up` printed, such as http://127.0.0.1:7420";
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let endpoint = Endpoint::from_shared(url.clone())
            .map_err(|_| Error::bad_input(format!("`{url}` is not a URL")).with_hint(hint))?;
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let loopback =
            host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        // The token travels in plain text, and a mission names its repository by a local path.
        if !loopback || endpoint.uri().scheme_str() != Some("http") {
            return Err(Error::bad_input(format!(
                "{url} is not an http:// address on this machine"
            ))
            .with_hint(hint));
        }
        let channel = endpoint.connect_timeout(CONNECT_TIMEOUT).connect().await;
        let channel = channel.map_err(|_| {
            Error::failed(format!("nothing answers at {url}"))
                .with_hint("start `regatta up`, or leave out --server")
        })?;
        let token = std::env::var("REGATTA_TOKEN")
            .ok()
            .or_else(|| fs_err::read_to_string(home.token_path()).ok());
        let connection = Connection::remote(channel, token.unwrap_or_default().trim());
        connection.map(Self).map_err(|_| {
            Error::bad_input("the token holds characters that no token has")
                .with_hint("check REGATTA_TOKEN")
        })
    }

    pub fn scheduler(&self) -> SchedulerServiceClient<Connection> {
        SchedulerServiceClient::new(self.0.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn worker_host(&self) -> WorkerHostServiceClient<Connection> {
        WorkerHostServiceClient::new(self.0.clone())
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::new(self.0.clone())
    }

    /// The mission with this id, which may also be given as its branch.
    pub async fn mission(&self, id: &str) -> Result<Mission> {
        let mission_id = id.strip_prefix("regatta/").unwrap_or(id).to_owned();
        Ok(self.scheduler().get_mission(GetMissionRequest { mission_id }).await?.into_inner())
    }

    /// Up to `limit` missions, newest first.
    pub async fn missions(&self, limit: usize) -> Result<Vec<Mission>> {
        pages(limit, async |page_size, page_token| {
            let page = self
                .scheduler()
                .list_missions(ListMissionsRequest { page_size, page_token })
                .await?
                .into_inner();
            Ok((page.missions, page.next_page_token))
        })
        .await
    }

    pub async fn jobs(&self, mission_id: &str) -> Result<Vec<JobRecord>> {
        pages(usize::MAX, async |page_size, page_token| {
            let request =
                ListJobsRequest { mission_id: mission_id.to_owned(), page_size, page_token };
            let page = self.scheduler().list_jobs(request).await?.into_inner();
            Ok((page.jobs, page.next_page_token))
        })
        .await
    }

    pub async fn hosts(&self) -> Result<Vec<Host>> {
        pages(usize::MAX, async |page_size, page_token| {
            let request = ListHostsRequest { page_size, page_token };
            let page = ParentHostServiceClient::new(self.0.clone())
                .list_hosts(request)
                .await?
                .into_inner();
            Ok((page.hosts, page.next_page_token))
        })
        .await
    }
}

async fn pages<T>(
    limit: usize,
    page: impl AsyncFn(i32, String) -> Result<(Vec<T>, String)>,
) -> Result<Vec<T>> {
    let (mut all, mut token) = (Vec::new(), String::new());
    while all.len() < limit {
        let (items, next) = page((limit - all.len()).min(PAGE_SIZE as usize) as i32, token).await?;
        all.extend(items);
        if next.is_empty() {
            break;
        }
        token = next;
    }
    Ok(all)
}

/// The attempt with this id, or at this position counting from 1.
pub fn attempt<'a>(mission: &'a Mission, given: &str) -> Result<&'a Attempt> {
    let by_position = || mission.attempts().nth(given.parse::<usize>().ok()?.checked_sub(1)?);
    mission.attempts().find(|attempt| attempt.id == given).or_else(by_position).ok_or_else(|| {
        let ids: Vec<&str> = mission.attempts().map(|attempt| attempt.id.as_str()).collect();
        Error::bad_input(format!("mission {} has no attempt `{given}`", mission.id))
            .with_hint(format!("give one of {}", ids.join(", ")))
    })
}

/// The repository that a mission ran on.
pub async fn repository(mission: &Mission) -> Result<Repository> {
    let path =
        mission.spec.as_ref().and_then(|spec| spec.source.as_ref()?.path()).unwrap_or_default();
    Repository::discover(path.as_ref()).await.map_err(|_| {
        Error::failed(format!("the mission's repository is no longer at {path}")).with_hint(
            format!(
                "`regatta diff {} | git apply` brings the change into any checkout",
                mission.id
            ),
        )
    })
}
