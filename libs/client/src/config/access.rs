//! The settings that say what jobs may reach.

use std::str::FromStr;

use regatta_proto::{Access, Network};
use serde::Deserialize;

use super::{Config, List};
use crate::error::{Error, Result};

/// What an agent may do without asking.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub enum Permissions {
    /// It may only read.
    ReadOnly,
    /// It may change its worktree.
    Workspace,
    /// It may do all that the sandbox allows.
    Unrestricted,
}

choices!(Permissions: "read-only" ReadOnly, "workspace" Workspace, "unrestricted" Unrestricted);

impl From<Permissions> for regatta_proto::Permissions {
    fn from(permissions: Permissions) -> Self {
        match permissions {
            Permissions::ReadOnly => Self::ReadOnly,
            Permissions::Workspace => Self::Workspace,
            Permissions::Unrestricted => Self::Unrestricted,
        }
    }
}

/// `open`, `none` or hosts: for every kind of job, or for each.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected \"open\", \"none\", a list of hosts, or those for `agent`, `setup` and `check`"
)]
#[expect(missing_docs, reason = "its fields are the kinds of job")]
pub enum Networks {
    /// The same for every kind of job.
    All(List),
    /// One for each kind.
    Each { agent: Option<List>, setup: Option<List>, check: Option<List> },
}

impl FromStr for Networks {
    type Err = String;

    /// As a variable or a flag has it: `none`, `a.example,b.example`, or `check=none agent=a.example`.
    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains('=') {
            return Ok(Self::All(List::One(text.to_owned())));
        }
        let mut each: [Option<List>; 3] = Default::default();
        for part in text.split_whitespace() {
            let named = part.split_once('=').and_then(|(kind, hosts)| {
                Some((["agent", "setup", "check"].iter().position(|name| *name == kind)?, hosts))
            });
            let (at, hosts) =
                named.ok_or(format!("`{part}` does not start with agent=, setup= or check="))?;
            each[at] = Some(List::One(hosts.to_owned()));
        }
        let [agent, setup, check] = each;
        Ok(Self::Each { agent, setup, check })
    }
}

impl Config {
    /// With the paths of `places`, which for a cluster are only those of the flags.
    pub fn access(&self, places: &Self) -> Result<Access> {
        let env = List::words(self.env.clone());
        if let Some((name, _)) = env.iter().find_map(|entry| entry.split_once('=')) {
            return Err(Error::bad_input(
                "--env takes a variable's name, since its value would be recorded",
            )
            .with_hint(format!("export {name}, and give --env {name}")));
        }
        let [agent_network, setup_network, check_network] = match self.network.clone() {
            None => Default::default(),
            Some(Networks::All(all)) => [(); 3].map(|()| network(Some(all.clone()))),
            Some(Networks::Each { agent, setup, check }) => [agent, setup, check].map(network),
        };
        let permissions =
            regatta_proto::Permissions::from(self.permissions.unwrap_or(Permissions::Workspace));
        Ok(Access {
            env,
            writable: absolute(&places.writable)?,
            readable: absolute(&places.readable)?,
            agent_network,
            setup_network,
            check_network,
            permissions: permissions.into(),
            withheld: None,
            repositories: Vec::new(),
            job_memory: self.job_memory.map_or(0, |size| size.0.max(1)),
            job_processes: self.job_processes.map_or(0, |count| count.get().into()),
            job_disk: self.job_disk.map_or(0, |size| size.0.max(1)),
            image: self.image.clone().unwrap_or_default(),
            allow_secrets: List::values(self.allow_secrets.clone()),
            sql: self.sql == Some(true),
        })
    }
}

fn network(given: Option<List>) -> Option<Network> {
    let mut hosts: Vec<String> =
        List::words(Some(given?)).iter().map(|host| host.to_lowercase()).collect();
    hosts.retain(|host| host != "none");
    (hosts != ["open"]).then_some(Network { hosts })
}

fn absolute(paths: &Option<List>) -> Result<Vec<String>> {
    let resolve = |path: &String| {
        let path = path
            .strip_prefix("~/")
            .zip(dirs::home_dir())
            .map_or(path.into(), |(rest, home)| home.join(rest));
        let found = fs_err::canonicalize(path).map_err(|error| {
            Error::bad_input(error)
                .with_hint("a writable or readable path has to exist; create it first")
        })?;
        Ok(found.display().to_string())
    };
    List::values(paths.clone()).iter().map(resolve).collect()
}
