//! What the doctor finds of the machine, or of a server's hosts.

use std::process::Stdio;
use std::time::Duration;

use bytesize::ByteSize;
use regatta_agents::Kind;
use regatta_git::Git;

use super::Finding;
use crate::client::Client;
use crate::config::{Config, List};
use crate::error::Result;
use crate::home::Home;
use crate::{lineup, services};

const OLDEST_GIT: (u32, u32) = (2, 38);
const AGENT_PATIENCE: Duration = Duration::from_secs(20);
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
pub async fn agents(
    client: &Client,
    config: Option<&Config>,
    are_here: bool,
) -> Result<Vec<Finding>> {
    let configured = List::values(config.and_then(|config| config.agents.clone()));
    let helpers = config
        .into_iter()
        .flat_map(|config| [config.named_judge(), config.test_writer.as_deref()])
        .flatten();
    let (installed, mut findings, mut wanted) =
        (lineup::on_hosts(client).await?, Vec::new(), Vec::new());
    for entry in configured.iter().map(String::as_str).chain(helpers.filter(|it| !it.is_empty())) {
        match config.unwrap_or(&Config::default()).agent(entry) {
            Ok(agent) => wanted.extend(Kind::named(&agent.name)),
            Err(error) => findings.push(Finding::from_error("agents", error)),
        }
    }
    let is_of_note =
        |kind: &Kind| kind.has_sessions() || installed.contains(kind) || wanted.contains(kind);
    for kind in Kind::PROGRAMS.into_iter().filter(is_of_note) {
        let is_present = installed.contains(&kind);
        let races = wanted.contains(&kind)
            || (configured.is_empty()
                && (lineup::usual(&installed).contains(&kind) || installed.is_empty()));
        let trouble = if races { Finding::failed } else { Finding::warning };
        findings.push(match is_present {
            false => trouble(kind.name(), "not installed".to_owned(), kind.install_hint()),
            true if !are_here => {
                Finding::ok(kind.name(), "on a host; `regatta doctor` there checks its login")
            }
            true => match login(kind).await {
                Ok(detail) => Finding::ok(kind.name(), detail),
                Err((detail, remedy)) => trouble(kind.name(), detail, remedy),
            },
        });
    }
    Ok(findings)
}

/// The agent's version and how it is logged in, or else what is wrong and its remedy.
async fn login(kind: Kind) -> Result<String, (String, &'static str)> {
    let run = async |args: &[&str]| {
        let mut command = tokio::process::Command::new(kind.program());
        let output = command.args(args).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(AGENT_PATIENCE, output).await.ok()?.ok()?;
        output
            .status
            .success()
            .then(|| regatta_agents::one_line(&String::from_utf8_lossy(&output.stdout)))
    };
    let broken = (format!("`{} --version` fails", kind.program()), kind.install_hint());
    let version = run(&["--version"]).await.ok_or(broken)?;
    match kind.login_check(&services::environment()) {
        None if !kind.has_sessions() => Ok(format!("{version}; its login shows only in a race")),
        None => Ok(format!("{version}, with a key")),
        Some(args) if run(args).await.is_some() => Ok(format!("{version}, logged in")),
        Some(_) => Err((format!("{version}, not logged in"), kind.login_hint())),
    }
}

pub async fn confinement(client: &Client) -> Result<Finding> {
    let hosts = client.hosts().await?;
    Ok(match hosts.iter().find(|host| !host.confined) {
        _ if hosts.is_empty() => {
            Finding::failed("hosts", "there are none", "add one with `regatta serve worker-host`")
        }
        None => Finding::ok(
            "sandbox",
            "jobs write only to their worktree and to caches, and cannot read your credentials",
        ),
        Some(host) => Finding::warning(
            "sandbox",
            format!("on the host {}, jobs can write wherever it can", host.name),
            "that takes Linux 5.19 or later with Landlock on, and `confine` left true",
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
