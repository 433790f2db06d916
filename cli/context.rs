//! What every command is given: its output, its settings, and a way to reach the services.

use std::path::{Path, PathBuf};

use regatta_runtime::Connection;

use crate::client::Client;
use crate::config::Config;
use crate::error::Result;
use crate::home::Home;
use crate::services::Services;
use crate::ui::Printer;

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
    /// Use the services of a running `regatta up`
    #[arg(long, global = true, value_name = "URL", env = "REGATTA_SERVER", hide_env_values = true)]
    server: Option<String>,
}

pub struct Context {
    pub printer: Printer,
    args: GlobalArgs,
    services: Option<Services>,
}

impl Context {
    pub fn new(args: GlobalArgs) -> Self {
        Self { printer: Printer::new(args.json), args, services: None }
    }

    /// The settings, with those of `repository` if the command is about one.
    pub fn config(&self, repository: Option<&Path>) -> Result<Config> {
        Config::load(self.args.config.as_deref(), repository)
    }

    /// Connects to the server, or else starts the services here. Call it once.
    pub async fn connect(&mut self) -> Result<Client> {
        let home = Home::open()?;
        if let Some(url) = self.args.server.as_deref().filter(|url| !url.is_empty()) {
            return Client::connect(url, &home).await;
        }
        let services = self.services.insert(Services::start(&home, &self.config(None)?).await?);
        Ok(Client(Connection::in_process(services.routes.clone())))
    }

    /// Lets the last jobs tidy up before the process ends.
    pub async fn close(self) {
        if let Some(services) = self.services {
            services.worker_host.drain().await;
        }
    }
}
