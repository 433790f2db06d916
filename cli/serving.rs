//! What `up` and `serve` share: their settings, and a server's life.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use regatta_ledger::BlobStore;
use regatta_queue::Queue;
use regatta_runtime::server::{Options, Server};
use regatta_runtime::transport::Security;
use regatta_scheduler::Mode;
use regatta_store::Location;

use crate::interrupts::Interrupts;
use regatta_client::config::Timeout;
use regatta_client::error::{Error, Result};

/// Where a scheduler listens unless it is told otherwise.
pub const PORT: u16 = 7420;

const MIN_SECRET_LENGTH: usize = 16;
const READINESS_EVERY: Duration = Duration::from_secs(1);
/// Hosts' renewals are stored once a second, so a much shorter timeout would void live claims.
const MIN_CLAIM_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct ListenArgs {
    /// Where to serve the API; port 0 picks a free one [default: 127.0.0.1:7420; port 7430 for a console, and any for a worker-host]
    #[arg(long, value_name = "ADDR", env = "REGATTA_LISTEN", hide_env_values = true)]
    listen: Option<String>,
    /// Where to serve /metrics and health checks, in plain text and without a token
    #[arg(long, value_name = "ADDR", env = "REGATTA_OPS_LISTEN", hide_env_values = true)]
    ops_listen: Option<String>,
    /// Let in only clients with a certificate from --tls-ca
    #[arg(long, env = "REGATTA_MUTUAL_TLS", hide_env_values = true)]
    mutual_tls: bool,
}

#[derive(clap::Args, Default)]
pub struct StorageArgs {
    /// PostgreSQL, for the scheduler, the parent-host and the ledger
    #[arg(long, value_name = "URL", env = "REGATTA_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Redis, for the scheduler
    #[arg(long, value_name = "URL", env = "REGATTA_REDIS_URL", hide_env_values = true)]
    redis_url: Option<String>,
    /// The ledger's blobs: a folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "PLACE", env = "REGATTA_BLOBS", hide_env_values = true)]
    blobs: Option<String>,
    /// How long a host may be silent before its jobs go to others [default: 30s]
    #[arg(long, value_name = "DURATION", env = "REGATTA_CLAIM_TIMEOUT", hide_env_values = true)]
    claim_timeout: Option<Timeout>,
}

impl ListenArgs {
    pub fn on_any_port() -> Self {
        Self { listen: Some("127.0.0.1:0".to_owned()), ops_listen: None, mutual_tls: false }
    }

    pub fn options(&self, default_port: u16, security: Security) -> Result<Options> {
        let resolve = |text: &String| {
            let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
            address.ok_or_else(|| {
                Error::bad_input(format!("`{text}` is not an address"))
                    .with_hint("give one such as 127.0.0.1:7420")
            })
        };
        Ok(Options {
            listen: self
                .listen
                .as_ref()
                .map_or(Ok(SocketAddr::from(([127, 0, 0, 1], default_port))), resolve)?,
            ops_listen: self.ops_listen.as_ref().map(resolve).transpose()?,
            security: Security { mutual: self.mutual_tls, ..security },
            pages: None,
        })
    }
}

impl StorageArgs {
    /// Whether any of a cluster's stores was named.
    pub fn is_shared(&self) -> bool {
        self.database_url.is_some() || self.redis_url.is_some()
    }

    pub fn database(&self) -> Result<Location> {
        self.database_url().map(Location::Postgres)
    }

    pub fn scheduler_mode(&self) -> Result<Mode> {
        let claim_timeout = self.claim_timeout.map_or(Duration::from_secs(30), |timeout| timeout.0);
        if claim_timeout < MIN_CLAIM_TIMEOUT {
            return Err(Error::bad_input(format!(
                "--claim-timeout must be at least {}s",
                MIN_CLAIM_TIMEOUT.as_secs()
            )));
        }
        Ok(Mode::Cluster { database_url: self.database_url()?, claim_timeout })
    }

    pub fn queue(&self) -> Result<Queue> {
        Queue::redis(required(&self.redis_url, "redis-url")?).map_err(|error| {
            Error::bad_input(format!("--redis-url: {error}"))
                .with_hint("give one such as redis://redis:6379")
        })
    }

    /// The place that was named for blobs, if one was.
    pub fn blobs(&self) -> Result<Option<BlobStore>> {
        let open = |place: &String| {
            place
                .strip_prefix("s3://")
                .map_or_else(|| BlobStore::folder(place.into()), BlobStore::bucket)
        };
        self.blobs
            .as_ref()
            .map(open)
            .transpose()
            .map_err(|error| Error::bad_input(format!("--blobs: {error}")))
    }

    fn database_url(&self) -> Result<String> {
        match required(&self.database_url, "database-url")? {
            url if url.starts_with("postgres") => Ok(url.to_owned()),
            _ => Err(Error::bad_input("--database-url is not PostgreSQL's")
                .with_hint("give one such as postgres://regatta@db/regatta")),
        }
    }
}

pub fn required<'a>(value: &'a Option<String>, flag: &str) -> Result<&'a str> {
    value.as_deref().filter(|value| !value.is_empty()).ok_or_else(|| missing(flag))
}

pub fn missing(flag: &str) -> Error {
    let variable = format!("REGATTA_{}", flag.to_uppercase().replace('-', "_"));
    Error::bad_input(format!("this service needs --{flag}"))
        .with_hint(format!("give the flag, or set {variable}"))
}

/// Keeps the server's readiness true to `is_ready` until a signal comes, and then turns it off.
pub async fn until_signal(
    server: &Server,
    interrupts: &mut Interrupts,
    is_ready: impl AsyncFn() -> bool,
) {
    let watch = async {
        loop {
            server
                .set_ready(
                    tokio::time::timeout(READINESS_EVERY * 3, is_ready()).await.unwrap_or(false),
                )
                .await;
            tokio::time::sleep(READINESS_EVERY).await;
        }
    };
    tokio::select! {
        () = interrupts.next() => {}
        () = watch => {}
    }
    server.set_ready(false).await;
}

/// The secret in a variable, if that is set.
pub fn secret(variable: &str) -> Result<Option<String>> {
    match std::env::var(variable).unwrap_or_default().trim() {
        "" => Ok(None),
        secret if secret.len() < MIN_SECRET_LENGTH => Err(Error::bad_input(format!(
            "{variable} is shorter than {MIN_SECRET_LENGTH} characters"
        ))
        .with_hint("`openssl rand -hex 24` makes a good one")),
        secret => Ok(Some(secret.to_owned())),
    }
}
