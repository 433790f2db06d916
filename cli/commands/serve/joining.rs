//! How a worker-host joins a cluster. It trades the token that hosts share for one of its own, which it keeps in its home.

use std::io::Write;

use regatta_client::config::List;
use regatta_client::error::{Error, Result, cause};
use regatta_client::home::Home;
use regatta_proto::token_service_client::TokenServiceClient;
use regatta_proto::{Caller, GetCallerRequest, JoinHostRequest};
use regatta_runtime::{Connection, is_transient};
use regatta_worker_host::{Serves, StartError, WorkerHost};
use tonic::{Code, Status};

use super::Serving;
use crate::services;

impl Serving<'_> {
    /// Starts the host, or says why it cannot join just now. Also gives the host's own connection.
    pub(super) async fn join(&self) -> Result<Result<(WorkerHost, Connection), String>> {
        let (home, mut config) = (Home::open()?, self.context.config(None)?);
        config.labels = List::given(self.args.labels.clone()).or(config.labels);
        let (offered, may_do_without) = (config.access(&config)?, config.confine == Some(false));
        let has_image = !offered.image.is_empty();

        let (name, scheduler) =
            match self.identity(&home, self.connect(&self.context.server(), "server")?).await {
                Err(status) if is_transient(&status) => return Ok(Err(cause(&status))),
                identity => identity?,
            };
        let settings =
            services::host_settings(&home, config, name, Serves::Cluster(offered.into()))?;
        match settings.confined || has_image {
            true => {}
            false if may_do_without => tracing::warn!(
                "jobs run without a sandbox, so they can read and write whatever this host can"
            ),
            false => {
                return Err(Error::failed("this system has no sandbox, and a cluster's host runs no job without one")
                    .with_hint("turn Landlock on, name a container image in REGATTA_IMAGE, or set REGATTA_CONFINE=false"));
            }
        }

        match WorkerHost::start(settings, scheduler.clone()).await {
            Err(StartError::Join(status)) if is_transient(&status) => Ok(Err(cause(&status))),
            host => Ok(Ok((host.map_err(services::host_error)?, scheduler))),
        }
    }

    /// The host's name, and a connection that can act as it.
    async fn identity(
        &self,
        home: &Home,
        shared: Connection,
    ) -> Result<(String, Connection), Status> {
        let caller = caller_on(&shared).await?;
        let machine = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        let name = format!("{}.{}", caller.name, self.args.name.clone().unwrap_or_else(machine));
        if caller.root {
            return Ok((name, shared));
        }
        let path = home.path().join("host-token");
        if let Some(own) =
            fs_err::read_to_string(&path).ok().and_then(|token| shared.with_token(&token).ok())
        {
            match caller_on(&own).await {
                Ok(caller) if caller.name == name => return Ok((name, own)),
                Err(status) if status.code() != Code::Unauthenticated => return Err(status),
                _ => {}
            }
        }
        let request = JoinHostRequest { host: name.clone() };
        let token =
            TokenServiceClient::new(shared.clone()).join_host(request).await?.into_inner().secret;
        // A temporary file is its owner's alone.
        let mut file = tempfile::NamedTempFile::new_in(home.path())?;
        file.write_all(token.as_bytes())?;
        file.persist(path).map_err(std::io::Error::from)?;
        Ok((name, shared.with_token(&token).map_err(|error| Status::internal(error.to_string()))?))
    }
}

async fn caller_on(connection: &Connection) -> Result<Caller, Status> {
    Ok(TokenServiceClient::new(connection.clone())
        .get_caller(GetCallerRequest {})
        .await?
        .into_inner())
}
