//! The flags that say what jobs may reach.

use regatta_client::config::{Config, List, Networks, Permissions};

use super::choice;

#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub struct AccessArgs {
    /// Pass this variable on to agents, the setup and the checks
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Let them write to this path too
    #[arg(long, value_name = "PATH")]
    writable: Vec<String>,
    /// Let them read this path, which the sandbox hides
    #[arg(long, value_name = "PATH")]
    readable: Vec<String>,
    /// `open`, `none` or hosts with commas; for each kind, as 'check=none setup=pypi.org' [default: open]
    #[arg(long, value_name = "POLICY")]
    network: Option<Networks>,
    /// What agents may do without asking [default: workspace]
    #[arg(long, ignore_case = true, value_parser = choice::<Permissions>())]
    permissions: Option<Permissions>,
    /// Run jobs in this container image, with Podman or Docker
    #[arg(long)]
    image: Option<String>,
    /// Let agents read the project's database through `regatta sql`
    #[arg(long)]
    sql: bool,
}

impl AccessArgs {
    pub fn layer(&self) -> Config {
        let [env, writable, readable] =
            [&self.env, &self.writable, &self.readable].map(|list| List::given(list.clone()));
        let (network, image) = (self.network.clone(), self.image.clone());
        Config {
            env,
            writable,
            readable,
            network,
            image,
            permissions: self.permissions,
            sql: self.sql.then_some(true),
            ..Config::default()
        }
    }
}
