//! A race's entrants: from the flags in the order given, from the config, or from what is installed.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command};
use regatta_agents::Kind;
use regatta_graph::paths;
use regatta_proto::attempt_spec::Entrant;
use regatta_proto::{Agent, AttemptSpec, Branch, Patch, TaskSpec};
use regatta_scheduler::MAX_ATTEMPTS;
use regatta_secrets::Secrets;

use crate::client::Client;
use crate::config::List;
use crate::error::{Error, Result};
use crate::submission::Submission;
use crate::text_file;

const MAX_PATCH_BYTES: usize = 32 << 20;

/// One `--agent`, `--patch` or `--branch`.
#[derive(Clone, Debug)]
pub enum Entry {
    Agent(String),
    Patch(PathBuf),
    Branch(String),
}

/// The three flags as one list. Derived arguments would lose their order among each other.
#[derive(Clone, Debug, Default)]
pub struct Entries(pub Vec<Entry>);

const FLAGS: [(&str, &str, &str); 3] = [
    (
        "agent",
        "NAME[:MODEL]",
        "An agent to race: `claude`, `codex`, or `cmd:SHELL` for any program [default: those on PATH]",
    ),
    ("patch", "FILE", "A ready-made candidate, as a diff against the base"),
    ("branch", "REF", "A ready-made candidate, as a branch or commit"),
];

impl clap::Args for Entries {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|(name, value, help)| {
            Arg::new(name).long(name).value_name(value).help(help).action(ArgAction::Append)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Entries {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |flag, entry: fn(String) -> Entry| {
            let values = matches.get_many::<String>(flag).into_iter().flatten().cloned();
            matches.indices_of(flag).into_iter().flatten().zip(values.map(entry))
        };
        let patches = given("patch", |path| Entry::Patch(path.into()));
        let mut entries: Vec<_> = given("agent", Entry::Agent)
            .chain(patches)
            .chain(given("branch", Entry::Branch))
            .collect();
        entries.sort_by_key(|(position, _)| *position);
        Ok(Self(entries.into_iter().map(|(_, entry)| entry).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|entries| *self = entries)
    }
}

/// The agents, other than `cmd`, that some host has.
pub async fn on_hosts(client: &Client) -> Result<Vec<Kind>> {
    let hosts = client.hosts().await?;
    let is_present =
        |kind: &Kind| hosts.iter().flat_map(|host| &host.agents).any(|agent| agent == kind.name());
    Ok(Kind::ALL.into_iter().filter(|kind| *kind != Kind::Command).filter(is_present).collect())
}

/// The names of those, of which there must be one. They are the lineup when none is given.
pub async fn installed(client: &Client) -> Result<Vec<String>> {
    let names: Vec<String> =
        on_hosts(client).await?.iter().map(|kind| kind.name().to_owned()).collect();
    if names.is_empty() {
        let named = Kind::ALL.into_iter().filter(|kind| *kind != Kind::Command);
        let ways: Vec<&str> = named.map(Kind::install_hint).collect();
        return Err(Error::bad_input("no agent was given, and none is on the PATH").with_hint(
            format!("{}; or race any program with --agent 'cmd:…'", ways.join(", or ")),
        ));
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
    let fixtures = List::values(config.allow_secrets.clone());
    let copies = |entry: &Entry| if matches!(entry, Entry::Agent(_)) { per_agent } else { 1 };
    let count: usize = entries.iter().map(copies).sum();
    if count > MAX_ATTEMPTS {
        return Err(Error::bad_input(format!(
            "a race has 1 to {MAX_ATTEMPTS} attempts, not {count}"
        ))
        .with_hint("lower -n, or enter fewer"));
    }
    let mut attempts = Vec::new();
    for entry in entries {
        let entrant = match entry {
            Entry::Agent(text) => Entrant::Agent(agent(text)?),
            Entry::Patch(path) => {
                let file = tempfile::NamedTempFile::new()?;
                let diff = text_file::read_bytes(path, MAX_PATCH_BYTES)?;
                let mut added = Secrets::shaped().added_by(&*diff)?.into_iter();
                let is_fixture = |file: &str| {
                    fixtures
                        .iter()
                        .flat_map(|it| paths::normalize(it))
                        .flatten()
                        .any(|it| paths::covers(&it, file))
                };
                if let Some(it) = added.find(|it| !is_fixture(&it.path)) {
                    return Err(Error::bad_input(format!(
                        "{} adds {} at {}:{}, so it is kept out of the ledger",
                        path.display(),
                        it.name,
                        it.path,
                        it.line
                    ))
                    .with_hint(
                        "replace a real one; for a fixture, add its path to `allow_secrets`",
                    ));
                }
                fs_err::write(file.path(), diff)?;
                Entrant::Patch(Patch {
                    name: path.display().to_string(),
                    diff: Some(client.blobs().upload(file.path()).await?),
                })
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

/// Each of `given` is `NAME:MODEL`, for all the attempts by that agent.
pub fn set_repair_models(tasks: &mut [TaskSpec], given: &[String]) -> Result<()> {
    for text in given {
        let repairer = agent(text).ok().filter(|it| !it.model.is_empty()).ok_or_else(|| {
            Error::bad_input(format!("`{text}` does not name an agent and a model to repair with"))
                .with_hint("write it as claude:opus")
        })?;
        for entrant in
            tasks.iter_mut().flat_map(|task| &mut task.attempts).flat_map(|it| &mut it.entrant)
        {
            if let Entrant::Agent(agent) = entrant
                && agent.name == repairer.name
            {
                agent.repair_model.clone_from(&repairer.model);
            }
        }
    }
    Ok(())
}

pub fn agent(text: &str) -> Result<Agent> {
    let (name, detail) = text.split_once(':').unwrap_or((text, ""));
    let name = name.trim().to_lowercase();
    match Kind::named(&name) {
        Some(Kind::Command) => Ok(Agent { name, command: detail.to_owned(), ..Agent::default() }),
        Some(_) => Ok(Agent { name, model: detail.trim().to_owned(), ..Agent::default() }),
        None => {
            Err(Error::bad_input(format!("there is no agent called `{name}`")).with_hint(format!(
                "use `claude` ({}), `codex` ({}), or 'cmd:SHELL' for any other program",
                Kind::Claude.install_hint(),
                Kind::Codex.install_hint()
            )))
        }
    }
}
