//! The flags that enter agents and ready-made candidates in a race.

use clap::{Arg, ArgAction, ArgMatches, Command};
use regatta_client::lineup::Entry;

/// The three flags as one list. Derived arguments would lose their order among each other.
#[derive(Clone, Debug, Default)]
pub struct Entries(pub Vec<Entry>);

const FLAGS: [(&str, &str, &str); 3] = [
    (
        "agent",
        "NAME[:MODEL]",
        "An agent to race: claude, codex, gemini, opencode, aider, qwen, copilot, goose, kimi, vibe, ollama, openai, one of your own, `acp:COMMAND` or `cmd:SHELL`. Options follow the name or the model, as in claude:opus,effort=high,permissions=unrestricted [default: those on PATH]",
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
