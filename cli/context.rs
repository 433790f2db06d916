//! What every command is given: its output, its settings, and a way to reach the services.

use std::path::{Path, PathBuf};

use regatta_proto::worker_host_service_server::WorkerHostServiceServer;
use regatta_runtime::Connection;
use regatta_runtime::transport::Security;
use regatta_worker_host::{Panes, WorkerHost};
use tonic::service::Routes;

use crate::services::{self, Services};
use crate::serving::StorageArgs;
use crate::ui::Printer;
use regatta_client::client::Client;
use regatta_client::config::Config;
use regatta_client::draft::Options;
use regatta_client::error::Result;
use regatta_client::home::Home;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// Print one JSON document on standard output, and everything else on standard error
    #[arg(long, global = true)]
    pub json: bool,
    /// Read this file in place of the repository's regatta.toml
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "REGATTA_CONFIG",
        hide_env_values = true
    )]
    config: Option<PathBuf>,
    /// Use a cluster's scheduler, or a running `regatta up`; the token is in REGATTA_TOKEN
    #[arg(long, global = true, value_name = "URL", env = "REGATTA_SERVER", hide_env_values = true)]
    server: Option<String>,
    /// Trust this certificate authority in place of the system's
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "REGATTA_TLS_CA",
        hide_env_values = true
    )]
    tls_ca: Option<PathBuf>,
    /// The certificate to serve with, and to show to a server that asks for one
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "REGATTA_TLS_CERT",
        hide_env_values = true,
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "REGATTA_TLS_KEY",
        hide_env_values = true,
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// Allow plain text beyond loopback
    #[arg(long, global = true, env = "REGATTA_PLAINTEXT", hide_env_values = true)]
    plaintext: bool,
}

pub struct Context {
    pub printer: Printer,
    args: GlobalArgs,
    services: Option<Services>,
    /// Beside a server: the host that lets the user try a candidate on this machine.
    own_host: Option<WorkerHost>,
    /// For the services that this process starts.
    pub panes: Option<Panes>,
}

impl Context {
    pub fn new(args: GlobalArgs) -> Self {
        Self { printer: Printer::new(args.json), args, services: None, own_host: None, panes: None }
    }

    /// The settings, with those of `repository` if the command is about one.
    pub fn config(&self, repository: Option<&Path>) -> Result<Config> {
        self.options().config(repository)
    }

    pub fn options(&self) -> Options {
        Options {
            config_file: self.args.config.clone(),
            is_remote: self.server().is_some(),
            ..Options::default()
        }
    }

    pub fn server(&self) -> Option<String> {
        self.args.server.clone().filter(|url| !url.is_empty())
    }

    pub fn security(&self) -> Security {
        let GlobalArgs { tls_ca, tls_cert, tls_key, plaintext, .. } = &self.args;
        Security {
            identity: tls_cert.clone().zip(tls_key.clone()),
            authority: tls_ca.clone(),
            mutual: false,
            plaintext: *plaintext,
        }
    }

    /// Connects to the server, or else starts the services here. Call it once.
    pub async fn connect(&mut self) -> Result<Client> {
        if let Some(url) = self.server() {
            return Client::connect(&url, &self.security()).await;
        }
        let services = Services::start(
            &Home::open()?,
            self.config(None)?,
            &StorageArgs::default(),
            self.panes.take(),
        )
        .await?;
        let services = self.services.insert(services);
        Ok(Client(Connection::in_process(services.routes.clone())))
    }

    /// A worker-host on this machine, which reads candidates from the ledger that `client` leads to.
    pub async fn own_host(&mut self, client: &Client) -> Result<Connection> {
        if self.services.is_some() {
            return Ok(client.0.clone());
        }
        let settings = services::own_host_settings(&Home::open()?, self.config(None)?)?;
        let host =
            WorkerHost::open(settings, client.0.clone()).await.map_err(services::host_error)?;
        let host = self.own_host.insert(host).clone();
        Ok(Connection::in_process(Routes::new(WorkerHostServiceServer::new(host))))
    }

    /// Before the process ends: sends what a person should hear of, and if `may_wait` lets the last jobs tidy up.
    pub async fn close(self, may_wait: bool) {
        if let Some(host) = self.own_host {
            host.drain().await;
        }
        if let Some(services) = self.services {
            if may_wait {
                services.worker_host.drain().await;
            }
            services.scheduler.finish_notifying().await;
        }
    }
}
