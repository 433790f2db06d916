//! The services as a command sees them, wherever they run.

use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::token_service_client::TokenServiceClient;
use regatta_proto::watch_mission_response::Update;
use regatta_proto::worker_host_service_client::WorkerHostServiceClient;
use regatta_proto::{
    Blob, Candidate, GetMissionRequest, Host, ItemRow, JobRecord, ListHostsRequest,
    ListJobsRequest, ListMissionsRequest, ListProposalsRequest, ListPullsRequest, ListRowsRequest,
    ListTokensRequest, Mission, Pull, Terms, Token, WatchMissionRequest,
};
use regatta_runtime::Connection;
use regatta_runtime::blobs::Blobs;
use regatta_runtime::transport::{self, Security};
use tonic::Status;
use tonic::transport::{Channel, Endpoint};

use crate::error::{Error, Result};
use crate::home::Home;

const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// As many as a service gives.
const PAGE_SIZE: i32 = 200;

/// A connection to the services, in this process or another.
#[derive(Clone)]
pub struct Client(pub Connection);

impl Client {
    /// Connects to a server, with the user's token.
    pub async fn connect(url: &str, security: &Security) -> Result<Self> {
        let endpoint = security.endpoint(url)?;
        let channel = endpoint.connect().await.map_err(|error| {
            Error::failed(format!("failed to connect to {url}: {}", transport::causes(&error)))
                .with_hint("check the address and --tls-ca; on this machine, start `regatta up` or leave out --server")
        })?;
        with_token(channel, &token_for(&endpoint)).map(Self)
    }

    /// The service that knows the hosts.
    pub fn parent_host(&self) -> ParentHostServiceClient<Connection> {
        ParentHostServiceClient::new(self.0.clone())
    }

    /// The service that knows the callers.
    pub fn tokens(&self) -> TokenServiceClient<Connection> {
        TokenServiceClient::new(self.0.clone())
    }

    /// The service that knows the missions.
    pub fn scheduler(&self) -> SchedulerServiceClient<Connection> {
        SchedulerServiceClient::new(self.0.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// This machine's host.
    pub fn worker_host(&self) -> WorkerHostServiceClient<Connection> {
        WorkerHostServiceClient::new(self.0.clone())
    }

    /// The service that keeps events and blobs.
    pub fn ledger(&self) -> LedgerServiceClient<Connection> {
        LedgerServiceClient::new(self.0.clone())
    }

    /// A new folder with the blobs from which a candidate is rebuilt.
    pub async fn objects_of(&self, candidate: &Candidate) -> Result<tempfile::TempDir> {
        let folder = tempfile::tempdir()?;
        self.blobs().download_all(candidate.objects().collect(), folder.path()).await?;
        Ok(folder)
    }

    /// A new file with a blob's content.
    pub async fn download(&self, blob: &Blob) -> Result<tempfile::NamedTempFile> {
        let file = tempfile::NamedTempFile::new()?;
        self.blobs().download(blob, file.path()).await?;
        Ok(file)
    }

    /// The ledger's blobs, as files.
    pub fn blobs(&self) -> Blobs {
        Blobs::new(self.0.clone())
    }

    /// The mission with exactly this id.
    pub async fn mission_by_id(&self, id: &str) -> Result<Mission, Status> {
        Ok(self
            .scheduler()
            .get_mission(GetMissionRequest { mission_id: id.to_owned() })
            .await?
            .into_inner())
    }

    /// The mission that was submitted with this request id, if one was.
    pub async fn submitted_as(&self, request_id: &str) -> Result<Option<Mission>> {
        let like = ListMissionsRequest {
            request_id: request_id.to_owned(),
            ..ListMissionsRequest::default()
        };
        let Some(listed) = self.missions_like(like, 1).await?.pop() else { return Ok(None) };
        Ok(Some(self.mission_by_id(&listed.id).await?))
    }

    /// Waits until nothing more happens to a mission without a caller. Returns the last report of it.
    pub async fn until_at_rest(&self, id: &str) -> Result<Option<Mission>> {
        let request =
            WatchMissionRequest { mission_id: id.to_owned(), skip_events: true, after_sequence: 0 };
        let mut updates = self.scheduler().watch_mission(request).await?.into_inner();
        let mut last = None;
        while let Some(response) = updates.message().await? {
            if let Some(Update::Mission(mission)) = response.update {
                last = Some(mission);
            }
        }
        Ok(last)
    }

    /// Up to `limit` missions, newest first.
    pub async fn missions(&self, limit: usize) -> Result<Vec<Mission>> {
        self.missions_like(ListMissionsRequest::default(), limit).await
    }

    /// Up to `limit` of the missions that a request's filters let through, newest first.
    pub async fn missions_like(
        &self,
        like: ListMissionsRequest,
        limit: usize,
    ) -> Result<Vec<Mission>> {
        pages(limit, async |page_size, page_token| {
            let page = self
                .scheduler()
                .list_missions(ListMissionsRequest { page_size, page_token, ..like.clone() })
                .await?
                .into_inner();
            Ok((page.missions, page.next_page_token))
        })
        .await
    }

    /// All of a mission's jobs.
    pub async fn jobs(&self, mission_id: &str) -> Result<Vec<JobRecord>> {
        pages(usize::MAX, async |page_size, page_token| {
            let request =
                ListJobsRequest { mission_id: mission_id.to_owned(), page_size, page_token };
            let page = self.scheduler().list_jobs(request).await?.into_inner();
            Ok((page.jobs, page.next_page_token))
        })
        .await
    }

    /// Every token that is known, without its secret.
    pub async fn all_tokens(&self) -> Result<Vec<Token>> {
        pages(usize::MAX, async |page_size, page_token| {
            let page = self
                .tokens()
                .list_tokens(ListTokensRequest { page_size, page_token })
                .await?
                .into_inner();
            Ok((page.tokens, page.next_page_token))
        })
        .await
    }

    /// The terms that wait for an approval.
    pub async fn proposals(&self) -> Result<Vec<Terms>> {
        pages(usize::MAX, async |page_size, page_token| {
            let request = ListProposalsRequest { page_size, page_token };
            let page = self.scheduler().list_proposals(request).await?.into_inner();
            Ok((page.proposals, page.next_page_token))
        })
        .await
    }

    /// Those of a repository, or of one mission there.
    pub async fn pulls(&self, repository: &str, mission_id: &str) -> Result<Vec<Pull>> {
        pages(usize::MAX, async |page_size, page_token| {
            let (repository, mission_id) = (repository.to_owned(), mission_id.to_owned());
            let request = ListPullsRequest { repository, mission_id, page_size, page_token };
            let page = self.scheduler().list_pulls(request).await?.into_inner();
            Ok((page.pulls, page.next_page_token))
        })
        .await
    }

    /// Those of a repository, or with an empty name all, newest first.
    pub async fn trials(&self, repository: &str) -> Result<Vec<regatta_proto::Trial>> {
        pages(usize::MAX, async |page_size, page_token| {
            let request = regatta_proto::ListTrialsRequest {
                repository: repository.to_owned(),
                page_size,
                page_token,
            };
            let page = self.scheduler().list_trials(request).await?.into_inner();
            Ok((page.trials, page.next_page_token))
        })
        .await
    }

    /// Hands over one at a time, since a fan-out may have more than memory should hold.
    pub async fn each_row(
        &self,
        mut request: ListRowsRequest,
        mut visit: impl AsyncFnMut(ItemRow) -> Result<()>,
    ) -> Result<()> {
        request.page_size = PAGE_SIZE;
        loop {
            let page = self.scheduler().list_rows(request.clone()).await?.into_inner();
            for entry in page.entries {
                visit(entry).await?;
            }
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Every host.
    pub async fn hosts(&self) -> Result<Vec<Host>> {
        pages(usize::MAX, async |page_size, page_token| {
            let request = ListHostsRequest { page_size, page_token };
            let page = self.parent_host().list_hosts(request).await?.into_inner();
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

/// The token to show to a server: that in `REGATTA_TOKEN`, or else on loopback the home's.
pub fn token_for(endpoint: &Endpoint) -> String {
    // The home's token is for this machine's `up`, and is shown to nobody else.
    let in_home = || {
        fs_err::read_to_string(Home::open().ok()?.token_path())
            .ok()
            .filter(|_| transport::is_loopback(endpoint))
    };
    std::env::var("REGATTA_TOKEN").ok().or_else(in_home).unwrap_or_default().trim().to_owned()
}

/// A connection whose calls all carry a token.
pub fn with_token(channel: Channel, token: &str) -> Result<Connection> {
    Connection::remote(channel, token).map_err(|_| {
        Error::bad_input("the token holds characters that no token has")
            .with_hint("check REGATTA_TOKEN")
    })
}
