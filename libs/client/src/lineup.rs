//! A race's entrants: as they were given, from the config, or from what is installed.

use std::path::PathBuf;

use regatta_agents::Kind;
use regatta_engine::task::MAX_ATTEMPTS;
use regatta_graph::paths;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{AttemptSpec, Branch, Patch, TaskSpec};
use regatta_secrets::Secrets;

use crate::client::Client;
use crate::config::{Config, List};
use crate::error::{Error, Result};
use crate::submission::Submission;
use crate::text_file;

const MAX_PATCH_BYTES: usize = 32 << 20;

/// One `--agent`, `--patch` or `--branch`.
#[derive(Clone, Debug)]
pub enum Entry {
    /// As [`Config::agent`] takes it.
    Agent(String),
    /// A file with a diff against the base.
    Patch(PathBuf),
    /// A branch or a commit.
    Branch(String),
}

/// The agents' programs that some host has.
pub async fn on_hosts(client: &Client) -> Result<Vec<Kind>> {
    let hosts = client.hosts().await?;
    let is_present =
        |kind: &Kind| hosts.iter().flat_map(|host| &host.agents).any(|agent| agent == kind.name());
    Ok(Kind::PROGRAMS.into_iter().filter(is_present).collect())
}

/// The lineup when none is given: of the `installed`, those that a budget can hold, or else all.
pub fn usual(installed: &[Kind]) -> Vec<Kind> {
    let can_be_capped = installed.iter().any(|kind| kind.can_be_capped());
    installed.iter().copied().filter(|kind| kind.can_be_capped() == can_be_capped).collect()
}

/// Its names, of which there must be one.
pub async fn installed(client: &Client) -> Result<Vec<String>> {
    names_among(&on_hosts(client).await?)
}

/// The same among these.
pub(crate) fn names_among(installed: &[Kind]) -> Result<Vec<String>> {
    let names: Vec<String> = usual(installed).iter().map(|kind| kind.name().to_owned()).collect();
    if names.is_empty() {
        let ways = [Kind::Claude, Kind::Codex].map(Kind::install_hint);
        return Err(Error::bad_input("no agent was given, and none is on the PATH")
            .with_hint(format!("{}; or race any program with --agent 'cmd:…'", ways.join(", or ")))
            .in_field("agents"));
    }
    Ok(names)
}

/// The attempts, with `per_agent` of them for each agent. Patches are stored in the ledger.
pub async fn attempts(
    entries: &[Entry],
    per_agent: usize,
    Submission { origin, config, .. }: &Submission,
    client: &Client,
) -> Result<Vec<AttemptSpec>> {
    let copies = |entry: &Entry| if matches!(entry, Entry::Agent(_)) { per_agent } else { 1 };
    let count: usize = entries.iter().map(copies).sum();
    if count > MAX_ATTEMPTS {
        return Err(Error::bad_input(format!(
            "a race has 1 to {MAX_ATTEMPTS} attempts, not {count}"
        ))
        .with_hint("lower -n, or enter fewer")
        .in_field("attempts"));
    }
    let mut attempts = Vec::new();
    for entry in entries {
        let entrant = match entry {
            Entry::Agent(text) => {
                Entrant::Agent(config.agent(text).map_err(|error| error.in_field("agents"))?)
            }
            Entry::Patch(path) => {
                let diff = text_file::read_patch(path, MAX_PATCH_BYTES)?;
                patch(path.display().to_string(), &diff, config, client).await?
            }
            Entry::Branch(name) => {
                let unknown = || {
                    Error::bad_input(format!("there is no branch or commit `{name}`"))
                        .with_hint("`git branch --all` lists them")
                };
                Entrant::Branch(Branch {
                    name: name.clone(),
                    commit: origin.commit(name).await.ok_or_else(unknown)?,
                })
            }
        };
        attempts.extend(std::iter::repeat_n(
            AttemptSpec { entrant: Some(entrant), ..AttemptSpec::default() },
            copies(entry),
        ));
    }
    Ok(attempts)
}

/// Stores a diff in the ledger, unless it adds a credential.
pub async fn patch(name: String, diff: &[u8], config: &Config, client: &Client) -> Result<Entrant> {
    let fixtures = List::values(config.allow_secrets.clone());
    let is_fixture = |file: &str| {
        fixtures
            .iter()
            .flat_map(|pattern| paths::normalize(pattern))
            .flatten()
            .any(|pattern| paths::covers(&pattern, file))
    };
    if let Some(secret) =
        Secrets::shaped().added_by(diff)?.into_iter().find(|secret| !is_fixture(&secret.path))
    {
        return Err(Error::bad_input(format!(
            "{name} adds {} at {}:{}, so it is kept out of the ledger",
            secret.name, secret.path, secret.line
        ))
        .with_hint("replace a real one; for a fixture, add its path to `allow_secrets`"));
    }
    Ok(Entrant::Patch(Patch { name, diff: Some(client.blobs().upload_bytes(diff).await?) }))
}

/// Each of `repair_models` is `NAME:MODEL`, for all the attempts by that agent.
pub fn set_repair_models(tasks: &mut [TaskSpec], config: &Config) -> Result<()> {
    for text in &List::words(config.repair_models.clone()) {
        let repairer =
            config.agent(text).ok().filter(|agent| !agent.model.is_empty()).ok_or_else(|| {
                Error::bad_input(format!(
                    "`{text}` does not name an agent and a model to repair with"
                ))
                .with_hint("write it as claude:opus")
            })?;
        for entrant in tasks
            .iter_mut()
            .flat_map(|task| &mut task.attempts)
            .flat_map(|attempt| &mut attempt.entrant)
        {
            if let Entrant::Agent(agent) = entrant
                && agent.known_as() == repairer.known_as()
            {
                agent.repair_model.clone_from(&repairer.model);
            }
        }
    }
    Ok(())
}
