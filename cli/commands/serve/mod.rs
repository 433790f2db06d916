mod console;
mod joining;

use std::time::Duration;

use regatta_ledger::Ledger;
use regatta_parent_host::ParentHost;
use regatta_proto::ledger_service_server::{self, LedgerServiceServer};
use regatta_proto::parent_host_service_server::{self, ParentHostServiceServer};
use regatta_proto::scoring_service_server::{self, ScoringServiceServer};
use regatta_proto::worker_host_service_server::{self, WorkerHostServiceServer};
use regatta_runtime::Connection;
use regatta_runtime::auth::{AskScheduler, Authenticator};
use regatta_runtime::server::{self, Server};
use regatta_scheduler::{Gatekeeper, Peers, Scheduler};
use regatta_scoring::Scoring;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tonic::service::Routes;

use super::up;
use crate::context::Context;
use crate::interrupts::Interrupts;
use crate::services;
use crate::serving::{self, ListenArgs, StorageArgs, missing, required, secret};
use regatta_client::client;
use regatta_client::config::Timeout;
use regatta_client::error::{Error, Exit, Result};

const JOIN_EVERY: Duration = Duration::from_secs(1);
/// How long stopped jobs get to hand in their work.
const LAST_CALL: Duration = Duration::from_secs(20);

/// Run one service of a cluster; its token is in REGATTA_TOKEN
#[derive(clap::Args)]
pub struct Args {
    pub service: Service,
    #[command(flatten)]
    listen: ListenArgs,
    #[command(flatten)]
    storage: StorageArgs,
    /// For the scheduler: where the ledger is
    #[arg(long, value_name = "URL", env = "REGATTA_LEDGER_URL", hide_env_values = true)]
    ledger_url: Option<String>,
    /// For the scheduler: where the parent-host is
    #[arg(long, value_name = "URL", env = "REGATTA_PARENT_HOST_URL", hide_env_values = true)]
    parent_host_url: Option<String>,
    /// For the scheduler: where scoring is
    #[arg(long, value_name = "URL", env = "REGATTA_SCORING_URL", hide_env_values = true)]
    scoring_url: Option<String>,
    /// For a worker-host: its name, after its token's and a dot [default: the machine's]
    #[arg(long, value_name = "NAME", env = "REGATTA_HOST_NAME", hide_env_values = true)]
    name: Option<String>,
    /// For a worker-host: a label that missions can ask for
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// For a worker-host: how long its jobs may go on after SIGTERM
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "10m",
        env = "REGATTA_DRAIN_TIMEOUT",
        hide_env_values = true
    )]
    drain_timeout: Timeout,
    #[command(flatten)]
    console: console::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Service {
    Scheduler,
    ParentHost,
    WorkerHost,
    Scoring,
    Ledger,
    Console,
}

/// One run of `serve`.
struct Serving<'a> {
    context: &'a Context,
    args: Args,
    token: String,
    interrupts: Interrupts,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    // A console that lets nobody sign in has no use for one.
    let is_needed = args.service != Service::Console || args.console.has_provider();
    let token = secret("REGATTA_TOKEN")?.or((!is_needed).then(String::new)).ok_or_else(|| {
        Error::bad_input("this service needs a token in REGATTA_TOKEN")
            .with_hint("a worker-host's comes from `regatta tokens create NAME --role host`; the others share the cluster's secret")
    })?;
    let mut serving = Serving { context, args, token, interrupts: Interrupts::catch()? };
    match serving.args.service {
        Service::Scheduler => serving.scheduler().await?,
        Service::WorkerHost => serving.worker_host().await?,
        Service::Console => serving.console().await?,
        Service::Scoring => {
            serving
                .leaf(
                    Routes::new(ScoringServiceServer::new(Scoring)),
                    scoring_service_server::SERVICE_NAME,
                    async || true,
                )
                .await?
        }
        Service::ParentHost => {
            let parent = ParentHost::open(&serving.args.storage.database()?)
                .await
                .map_err(services::store_error)?;
            let routes = Routes::new(ParentHostServiceServer::new(parent.clone()));
            serving
                .leaf(routes, parent_host_service_server::SERVICE_NAME, async || {
                    parent.is_ready().await
                })
                .await?;
        }
        Service::Ledger => {
            let blobs = serving.args.storage.blobs()?.ok_or_else(|| missing("blobs"))?;
            let ledger = Ledger::open(&serving.args.storage.database()?, blobs)
                .await
                .map_err(services::store_error)?;
            let routes = Routes::new(LedgerServiceServer::new(ledger.clone()));
            serving
                .leaf(routes, ledger_service_server::SERVICE_NAME, async || ledger.is_ready().await)
                .await?;
        }
    }
    Ok(Exit::Success)
}

impl Serving<'_> {
    /// A service that calls the scheduler only to check tokens.
    async fn leaf(
        &mut self,
        routes: Routes,
        name: &'static str,
        is_ready: impl AsyncFn() -> bool,
    ) -> Result<()> {
        let authenticator = AskScheduler::new(
            self.connect(&self.context.server(), "server")?,
            Some(self.token.clone()),
        );
        let server = self.listen(crate::serving::PORT, routes, &[name], authenticator).await?;
        serving::until_signal(&server, &mut self.interrupts, is_ready).await;
        server.stop().await;
        Ok(())
    }

    async fn scheduler(&mut self) -> Result<()> {
        // Each host takes a connection to it and one to Redis, and the usual soft limit is 1,024.
        let maximum = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
            tracing::info!(%error, "the limit on open files stays as it is");
        }
        let ledger = self.connect(&self.args.ledger_url, "ledger-url")?;
        let parent_host = self.connect(&self.args.parent_host_url, "parent-host-url")?;
        let scoring = self.connect(&self.args.scoring_url, "scoring-url")?;
        let peers = Peers {
            ledger: ledger.clone(),
            parent_host: parent_host.clone(),
            scoring,
            queue: self.args.storage.queue()?,
        };
        let rules = services::rules(&self.context.config(None)?, None)?;
        let scheduler = Scheduler::open(self.args.storage.scheduler_mode()?, peers, rules)
            .await
            .map_err(services::store_error)?;
        if let Some(secret) = secret("REGATTA_HOST_TOKEN")? {
            scheduler.seed_host_token("workers", &secret).await?;
        }
        let routes = services::with_scheduler(Routes::default(), &scheduler);
        let routes = server::forward(routes, ledger_service_server::SERVICE_NAME, ledger);
        let routes = server::forward(routes, parent_host_service_server::SERVICE_NAME, parent_host);
        let gatekeeper = Gatekeeper {
            scheduler: scheduler.clone(),
            root_token: self.token.clone(),
            local: false,
        };
        let server =
            self.listen(crate::serving::PORT, routes, &up::SERVICES[..5], gatekeeper).await?;
        serving::until_signal(&server, &mut self.interrupts, async || scheduler.is_ready().await)
            .await;
        server.stop().await;
        Ok(())
    }

    async fn worker_host(&mut self) -> Result<()> {
        let (host, scheduler) = loop {
            match self.join().await? {
                Ok(joined) => break joined,
                Err(cause) => tracing::warn!("waiting for the cluster: {cause}"),
            }
            if tokio::time::timeout(JOIN_EVERY, self.interrupts.next()).await.is_ok() {
                return Ok(());
            }
        };
        let routes = Routes::new(WorkerHostServiceServer::new(host.clone()));
        let server = self
            .listen(
                0,
                routes,
                &[worker_host_service_server::SERVICE_NAME],
                AskScheduler::new(scheduler, None),
            )
            .await?;
        tokio::select! {
            () = serving::until_signal(&server, &mut self.interrupts, async || true) => {}
            () = host.closing() => server.set_ready(false).await,
        }

        tracing::info!("draining");
        tokio::select! {
            () = host.drain() => {}
            () = self.interrupts.next() => {}
            () = tokio::time::sleep(self.args.drain_timeout.0) => {}
        }
        host.stop_jobs();
        let _ = tokio::time::timeout(LAST_CALL, host.drain()).await;
        host.leave().await;
        server.stop().await;
        Ok(())
    }

    /// A connection that is made when first used, so that services can start in any order.
    fn connect(&self, url: &Option<String>, flag: &str) -> Result<Connection> {
        client::with_token(
            self.context.security().endpoint(required(url, flag)?)?.connect_lazy(),
            &self.token,
        )
    }

    async fn listen(
        &self,
        port: u16,
        routes: Routes,
        names: &[&'static str],
        authenticator: impl Authenticator,
    ) -> Result<Server> {
        let server = Server::start(
            self.args.listen.options(port, self.context.security())?,
            routes,
            names,
            authenticator,
        )
        .await?;
        self.announce(&server);
        Ok(server)
    }

    fn announce(&self, server: &Server) {
        match self.context.printer.json {
            true => self.context.printer.result(&json!({"url": server.url}), ""),
            false => tracing::info!(url = server.url, "serving"),
        }
    }
}
