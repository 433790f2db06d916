//! What the doctor finds of the machine, or of a server's hosts.

use bytesize::ByteSize;
use regatta_agents::{Checkout, Kind};
use regatta_git::{Git, Repository};
use regatta_worker_host::Settings;
use regatta_worker_host::trial::{self, Readiness};

use super::Finding;
use crate::services;
use regatta_client::client::Client;
use regatta_client::config::{Config, List};
use regatta_client::error::Result;
use regatta_client::home::Home;
use regatta_client::lineup;

const OLDEST_GIT: (u32, u32) = (2, 38);
const TOO_LITTLE_DISK: u64 = 256 << 20;
const LITTLE_DISK: u64 = 2 << 30;

pub async fn git() -> Finding {
    let remedy = format!("install git {}.{} or later", OLDEST_GIT.0, OLDEST_GIT.1);
    let answer = match Git::isolated("/").command(["version"]).text().await {
        Ok(answer) => answer,
        Err(error) => return Finding::failed("git", error.to_string(), remedy),
    };
    let version = answer.trim_start_matches("git version ");
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    match (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= OLDEST_GIT {
        true => Finding::ok("git", version),
        false => Finding::failed("git", format!("{version} is too old"), remedy),
    }
}

/// An agent that is missing is a failure only if the settings ask for it, or if there is no other.
/// With the `host` that is on this machine, each is tried as a job would run it.
pub async fn agents(
    client: &Client,
    config: Option<&Config>,
    host: Option<&Settings>,
    repository: Option<&Repository>,
) -> Result<Vec<Finding>> {
    let configured = List::values(config.and_then(|config| config.agents.clone()));
    let helpers = config
        .into_iter()
        .flat_map(|config| [config.named_judge(), config.test_writer.as_deref()])
        .flatten();
    let (installed, mut findings, mut wanted) =
        (lineup::on_hosts(client).await?, Vec::new(), Vec::new());
    for entry in
        configured.iter().map(String::as_str).chain(helpers.filter(|name| !name.is_empty()))
    {
        match config.unwrap_or(&Config::default()).agent(entry) {
            Ok(agent) if !agent.command.is_empty() => findings.push(Finding::warning(
                "agent",
                format!("`{}` was not tried, since that would set it to work", agent.label()),
                "a short race shows whether it runs",
            )),
            Ok(agent) => wanted.extend(Kind::named(&agent.name)),
            Err(error) => findings.push(Finding::from_error("agents", error)),
        }
    }
    let is_of_note = |kind: &Kind| {
        wanted.contains(kind)
            || installed.contains(kind)
            || (configured.is_empty() && kind.has_sessions())
    };
    for kind in Kind::PROGRAMS.into_iter().filter(is_of_note) {
        let is_present = installed.contains(&kind);
        let races = wanted.contains(&kind)
            || (configured.is_empty()
                && (lineup::usual(&installed).contains(&kind) || installed.is_empty()));
        let finding = if races { Finding::failed } else { Finding::warning };
        let name = kind.name();
        findings.push(match host {
            _ if !is_present => finding(name, "not installed".to_owned(), kind.install_hint()),
            None => Finding::ok(name, "on a host; `regatta doctor` there checks its login"),
            Some(host) => match trial::agent(host, kind, checkout(repository).await?).await? {
                Readiness::Ready(detail) => Finding::ok(name, detail),
                Readiness::Broken(fault) => finding(
                    name,
                    format!("in a job, `{name} --version` {fault}"),
                    kind.install_hint(),
                ),
                Readiness::LoggedOut(version) => {
                    finding(name, format!("{version}, not logged in"), kind.login_hint())
                }
                Readiness::NoCredentials(version, cloud) => Finding::warning(
                    name,
                    format!(
                        "{version}, set to use {cloud}, for which a job would find no credentials"
                    ),
                    "log in to that cloud, unless this machine has a role there",
                ),
            },
        });
    }
    Ok(findings)
}

async fn checkout(repository: Option<&Repository>) -> Result<Checkout> {
    let Some(repository) = repository else { return Ok(Checkout::default()) };
    Ok(Checkout { roots: repository.checkouts(), untracked: repository.untracked_files().await? })
}

/// That of the `host` on this machine is tried for real.
pub async fn sandbox(client: &Client, host: Option<&Settings>) -> Result<Finding> {
    const KEPT: &str = "jobs write only to their worktree, and cannot read your credentials";
    let hosts = client.hosts().await?;
    if hosts.is_empty() {
        let remedy = "add one with `regatta serve worker-host`";
        return Ok(Finding::failed("hosts", "there are none", remedy));
    } else if let Some(open) = hosts.iter().find(|host| !host.confined) {
        return Ok(Finding::warning(
            "sandbox",
            format!("on the host {}, jobs can write wherever it can", open.name),
            "that takes macOS, or Linux 5.19 or later with Landlock on, and `confine` left true",
        ));
    }
    let Some(host) = host else { return Ok(Finding::ok("sandbox", KEPT)) };
    Ok(match trial::sandbox(host).await? {
        Ok(true) => Finding::ok(
            "sandbox",
            format!("{KEPT}; each has its own /tmp, and your caches under a layer"),
        ),
        Ok(false) => Finding::ok(
            "sandbox",
            format!("{KEPT}; /tmp is closed, and they use caches of Regatta's own"),
        ),
        Err(fault) => Finding::failed(
            "sandbox",
            format!("it does not work here: {fault}"),
            "give jobs an `image`, or set `confine = false` to run them without a sandbox",
        ),
    })
}

pub fn disk(config: &Config) -> Result<Finding> {
    let home = Home::open()?;
    let disk = rustix::fs::statvfs(home.path()).map_err(std::io::Error::from)?;
    let (free, quota) =
        (disk.f_bavail.saturating_mul(disk.f_frsize), services::limits(config).disk_quota);
    let detail = format!(
        "{} free at {}; the quota for worktrees is {}",
        ByteSize(free),
        home.path().display(),
        ByteSize(quota)
    );
    let remedy = "run `regatta gc`, or set REGATTA_HOME to a folder on a larger disk";
    Ok(match free {
        ..TOO_LITTLE_DISK => Finding::failed("disk", detail, remedy),
        TOO_LITTLE_DISK..LITTLE_DISK => Finding::warning("disk", detail, remedy),
        _ => Finding::ok("disk", detail),
    })
}
