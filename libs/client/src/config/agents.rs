//! Agents by the names that people give them: those that Regatta knows, and those that settings describe.

use regatta_agents::{Kind, acp};
use regatta_proto::Agent;
use serde::Deserialize;

use super::{Config, List};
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
    /// From `NAME`, `NAME:MODEL`, `acp:SHELL` or `cmd:SHELL`.
    pub fn agent(&self, text: &str) -> Result<Agent> {
        let (name, detail) = text.split_once(':').unwrap_or((text, ""));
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

    /// The settings that let an agent without a budget use keys or logins, each with what to say of its value.
    pub(super) fn giving_keys(&self) -> impl Iterator<Item = (String, String)> {
        let given = self.custom_agents.iter().flatten().filter(|custom| custom.1.env.is_some());
        let lineup =
            List::values(self.agents.clone()).into_iter().map(|agent| ("agents", Some(agent)));
        let helpers = [("judge", self.judge.clone()), ("test_writer", self.test_writer.clone())];
        let unmetered = lineup.chain(helpers).filter_map(|(key, text)| {
            let agent = self.agent(&text?).ok()?;
            let kind = Kind::named(&agent.name)?;
            let value = format!(" to {}, which uses your keys with no budget", agent.known_as());
            (kind != Kind::Command && !kind.can_be_capped()).then(|| (key.to_owned(), value))
        });
        given
            .map(|custom| (format!("custom_agents.{}.env", custom.0), String::new()))
            .chain(unmetered)
    }
}
