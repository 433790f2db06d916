//! Any agent that speaks the Agent Client Protocol.
//!
//! The host's own program runs in the job's sandbox as the agent's [client], and prints what
//! happens as JSON events. So such an agent is supervised, logged and read like any other.

pub mod client;
mod events;

use std::io;

use regatta_proto::Permissions;

use crate::setup::Program;
use crate::{Invocation, Surroundings, gemini, home, opencode, qwen, state_folder};
use client::Plan;
pub(crate) use events::read;

/// The argument with which the host's program acts as the client.
pub const ARG: &str = "__acp";

/// The agents that have a name of their own, and the command of each.
pub const KNOWN: [(&str, &str); 5] = [
    ("qwen", "qwen --acp"),
    ("copilot", "copilot --acp"),
    ("goose", "goose acp"),
    ("kimi", "kimi acp"),
    ("vibe", "vibe-acp"),
];
/// A program, a variable that moves its state, and the folder in the user's home whose files it needs.
const STATE: [(&str, &str, Option<&str>); 5] = [
    ("copilot", "COPILOT_HOME", Some(".copilot")),
    ("goose", "XDG_DATA_HOME", None),
    ("goose", "XDG_STATE_HOME", None),
    ("kimi", "KIMI_SHARE_DIR", Some(".kimi")),
    ("vibe-acp", "VIBE_HOME", Some(".vibe")),
];

/// The name of the program that a command runs, if it does nothing else.
pub(crate) fn program(command: &str) -> &str {
    let is_simple = !command.contains([';', '&', '|', '$', '`', '(', '<', '>', '\n', '#']);
    let first = command.split_whitespace().next().filter(|_| is_simple).unwrap_or_default();
    // A relative path leads to a program of the repository's.
    first.strip_prefix('/').and_then(|path| path.rsplit('/').next()).unwrap_or(first)
}

pub(crate) fn invocation(around: &Surroundings) -> io::Result<Invocation> {
    let Surroundings { setup, confined, permissions, fork, .. } = *around;
    let (agent, mut model) = (&setup.agent, setup.agent.model.clone());
    let mut invocation = match Program::of(setup.kind, agent) {
        Program::Gemini => {
            Invocation { args: vec!["--skip-trust".into()], ..gemini::furnish(around)? }
        }
        Program::OpenCode => opencode::home::furnish(around)?,
        Program::Qwen => {
            // By the protocol it takes only a model that its settings list.
            model.clear();
            qwen::furnish(around)?
        }
        _ => furnish(around)?,
    };
    let more =
        shlex::try_join(invocation.args.iter().map(String::as_str)).map_err(io::Error::other)?;
    let plan = Plan {
        command: format!("{} {more}", agent.command),
        session: fork.map(str::to_owned),
        model,
        effort: agent.effort.clone(),
        may_edit: permissions != Permissions::ReadOnly,
        may_execute: confined,
        may_do_anything: permissions == Permissions::Unrestricted,
    };
    let client = std::env::current_exe()?;
    invocation.program = Some(client.display().to_string());
    invocation.args = vec![ARG.to_owned(), serde_json::to_string(&plan)?];
    invocation.readable.push(client);
    invocation.env.extend(agent.env.clone());
    Ok(invocation)
}

/// Has an agent keep its state in the job's home, beside links to its settings.
fn furnish(around: &Surroundings) -> io::Result<Invocation> {
    let (name, mut invocation) = (program(&around.setup.agent.command), Invocation::default());
    for (_, variable, folder) in STATE.into_iter().filter(|(program, ..)| *program == name) {
        invocation.set.insert(variable.to_owned(), around.home.into());
        if let Some(users) =
            folder.and_then(|folder| state_folder(&around.setup.env, variable, folder))
        {
            let is_setting = |name: &str| {
                [".json", ".toml", ".md", ".env"].iter().any(|end| name.ends_with(end))
                    || matches!(name, "agents" | "instructions" | "prompts" | "skills")
            };
            home::link(&users, around.home, is_setting)?;
            let entries = fs_err::read_dir(&users).into_iter().flatten().flatten();
            let linked = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_setting));
            invocation.readable.extend(linked.map(|entry| entry.path()));
        }
    }
    Ok(invocation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_command_is_given_its_programs_login() {
        let commands = [" qwen --acp", "/opt/bin/qwen", "./qwen", "qwen; cat login", "qwen $(x)"];
        assert_eq!(commands.map(program), ["qwen", "qwen", "./qwen", "", ""]);
    }
}
