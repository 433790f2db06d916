//! Agents by the names that people give them: those that Regatta knows, and those that settings describe.

use regatta_agents::{Kind, acp};
use regatta_proto::Agent;
use serde::Deserialize;

use super::{Config, List, Permissions};
use crate::error::{Error, Result};

/// Any program, under a name of its own.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct CustomAgent {
    command: String,
    #[serde(default)]
    interactive: String,
    #[serde(default)]
    model: String,
    env: Option<List>,
}

impl Config {
    /// From `NAME`, `NAME:MODEL`, `acp:SHELL` or `cmd:SHELL`. Options such as `,effort=high` follow
    /// the name or the model. All that follows `cmd:` or `acp:` is the command.
    pub fn agent(&self, text: &str) -> Result<Agent> {
        let (name, detail) = text.split_once(':').unwrap_or((text, ""));
        let (name, mut options) = without_options(name);
        let detail = match Kind::named(&name.trim().to_lowercase()) {
            Some(kind) if kind.takes_command() => detail,
            _ => {
                let (model, more) = without_options(detail);
                options.extend(more);
                model
            }
        };
        let mut agent = self.agent_named(name, detail)?;
        for option in options {
            let unknown = |why: String| {
                Error::bad_input(format!("`{option}` is not an option of an agent's{why}")).with_hint(
                    "write it as claude:opus,effort=high,permissions=read-only; give each agent an --agent of its own",
                )
            };
            match option
                .to_lowercase()
                .split_once('=')
                .map(|(key, value)| (key.trim(), value.trim()))
            {
                Some(("effort", effort)) if !effort.is_empty() => {
                    effort.clone_into(&mut agent.effort)
                }
                Some(("permissions", name)) => {
                    let given = Permissions::try_from(name.to_owned());
                    agent.set_permissions(given.map_err(|why| unknown(format!(": {why}")))?.into());
                }
                _ => return Err(unknown(String::new())),
            }
        }
        Ok(agent)
    }

    fn agent_named(&self, name: &str, detail: &str) -> Result<Agent> {
        let (name, model) = (name.trim().to_lowercase(), detail.trim().to_owned());
        let custom = || self.custom_agents.iter().flatten();
        match (Kind::named(&name), custom().find(|custom| custom.0.to_lowercase() == name)) {
            (Some(_), Some(_)) => Err(Error::bad_input(format!(
                "`{name}` is an agent of Regatta's, and also in `custom_agents`"
            ))
            .with_hint("give yours another name")),
            (Some(kind), _) if kind.takes_command() => {
                Ok(Agent { name, command: detail.to_owned(), ..Agent::default() })
            }
            (Some(_), _) => Ok(Agent { name, model, ..Agent::default() }),
            (_, Some((_, it))) => Ok(Agent {
                name: Kind::Command.name().to_owned(),
                alias: name,
                model: if model.is_empty() { it.model.clone() } else { model },
                command: it.command.clone(),
                interactive_command: it.interactive.clone(),
                env: List::words(it.env.clone()),
                ..Agent::default()
            }),
            (None, None) => match acp::KNOWN.iter().find(|(known, _)| *known == name) {
                Some((_, command)) => Ok(Agent {
                    name: Kind::Acp.name().to_owned(),
                    alias: name,
                    model,
                    command: (*command).to_owned(),
                    ..Agent::default()
                }),
                None => Err(self.no_such_agent(&name)),
            },
        }
    }

    fn no_such_agent(&self, name: &str) -> Error {
        let mut names =
            Vec::from_iter(self.custom_agents.iter().flatten().map(|custom| custom.0.as_str()));
        let built_in = Kind::ALL.into_iter().filter(|kind| !kind.takes_command()).map(Kind::name);
        built_in.chain(acp::KNOWN.map(|(name, _)| name)).for_each(|name| names.push(name));
        Error::bad_input(format!("there is no agent called `{name}`")).with_hint(format!(
            "use one of {}; 'acp:COMMAND' for one that speaks the Agent Client Protocol; or 'cmd:SHELL' for any other program",
            names.join(", ")
        ))
    }

    /// Adds the user's own to a repository's. A repository cannot put a command of its own under one of their names.
    pub(super) fn with_agents_of(mut self, users: &Self) -> Self {
        if let Some((own, users)) = self.custom_agents.as_mut().zip(users.custom_agents.clone()) {
            own.retain(|name, _| !users.keys().any(|own_name| own_name.eq_ignore_ascii_case(name)));
            own.extend(users);
        }
        self
    }

    /// The settings that give an agent permissions, or keys or logins without a budget, each with what to say of its value.
    pub(super) fn giving_keys(&self) -> impl Iterator<Item = (String, String)> {
        let given = self.custom_agents.iter().flatten().filter(|custom| custom.1.env.is_some());
        let lineup =
            List::values(self.agents.clone()).into_iter().map(|agent| ("agents", Some(agent)));
        let helpers = [("judge", self.judge.clone()), ("test_writer", self.test_writer.clone())];
        let unmetered = lineup.chain(helpers).filter_map(|(key, text)| {
            let agent = self.agent(&text?).ok()?;
            let kind = Kind::named(&agent.name)?;
            if matches!(
                agent.permissions(),
                regatta_proto::Permissions::Workspace | regatta_proto::Permissions::Unrestricted
            ) {
                return Some((
                    key.to_owned(),
                    format!(" to give {} permissions of its own", agent.known_as()),
                ));
            }
            let value = format!(" to {}, which uses your keys with no budget", agent.known_as());
            (kind != Kind::Command && !kind.can_be_capped()).then(|| (key.to_owned(), value))
        });
        given
            .map(|custom| (format!("custom_agents.{}.env", custom.0), String::new()))
            .chain(unmetered)
    }
}

/// What comes before the first comma, and what comes after each.
fn without_options(text: &str) -> (&str, Vec<&str>) {
    let mut parts = text.split(',');
    (parts.next().unwrap_or_default(), parts.map(str::trim).collect())
}
