//! What Regatta knows of each coding agent: how to start it without a terminal, what it needs
//! from its surroundings, and how to read what it prints.

pub mod acp;
mod aider;
pub mod chat;
mod claude;
mod codex;
mod gemini;
mod home;
mod invocation;
mod json;
mod keychain;
mod login;
mod opencode;
mod qwen;
mod reader;
mod refusal;
mod reset;
pub mod session;
mod setup;
mod tally;
mod transcript;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use regatta_proto::{Agent, JobKind, JobRecord, Mission};

pub use invocation::{InPane, Invocation, Route, Surroundings};
pub use login::Login;
pub use reader::Reader;
pub use setup::{Checkout, KeyCommand, Provider, Setup};
pub use tally::SessionLog;
pub use transcript::{Transcript, one_line};

/// A host's environment variables.
pub type Environment = BTreeMap<String, OsString>;

/// The agents that can race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// OpenCode.
    OpenCode,
    /// aider.
    Aider,
    /// The built-in agent, on Ollama.
    Ollama,
    /// The built-in agent, on any server with OpenAI's Chat Completions.
    OpenAi,
    /// Any program that speaks the Agent Client Protocol.
    Acp,
    /// Any shell command.
    Command,
}

impl Kind {
    /// Every kind, in the order in which a default lineup has them.
    pub const ALL: [Self; 9] = [
        Self::Claude,
        Self::Codex,
        Self::Gemini,
        Self::OpenCode,
        Self::Aider,
        Self::Ollama,
        Self::OpenAi,
        Self::Acp,
        Self::Command,
    ];
    /// Those that a user installs.
    pub const PROGRAMS: [Self; 5] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode, Self::Aider];

    /// The kind that `--agent` knows by this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Its name in `--agent` and in protos.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Aider => "aider",
            Self::Ollama => "ollama",
            Self::OpenAi => "openai",
            Self::Acp => "acp",
            Self::Command => "cmd",
        }
    }

    /// The program that has to be on the host.
    pub fn program(self) -> &'static str {
        match self {
            Self::Ollama | Self::OpenAi => "regatta",
            Self::Acp | Self::Command => "/bin/sh",
            _ => self.name(),
        }
    }

    /// The kind whose output a job's agent log has.
    pub fn of_job(mission: &Mission, job: &JobRecord) -> Option<Self> {
        let label = match job.kind() {
            JobKind::Vote => &mission.spec.as_ref()?.judge_of(job)?.name,
            _ => {
                let task = mission
                    .tasks
                    .iter()
                    .find(|task| mission.graph.is_none() || task.id == job.task_id)?;
                // An earlier round's attempt is no longer listed, but a default id starts with its agent.
                let attempt = task.attempts.iter().find(|attempt| attempt.id == job.attempt_id);
                attempt.map_or(&job.attempt_id, |attempt| &attempt.label)
            }
        };
        let name = label.split([':', '-', ',']).next()?;
        let is_it = |agent: &&Agent| agent.known_as() == name;
        Self::named(mission.spec.as_ref()?.agents().find(is_it).map_or(name, |agent| &agent.name))
    }

    /// Whether it is Regatta's own agent, which every host has.
    pub fn is_built_in(self) -> bool {
        matches!(self, Self::Ollama | Self::OpenAi)
    }

    /// Whether the user gives its command.
    pub fn takes_command(self) -> bool {
        matches!(self, Self::Acp | Self::Command)
    }

    /// Whether it has an interface of its own to show in a pane.
    pub fn can_be_seen(self) -> bool {
        !self.is_built_in() && self != Self::Acp
    }

    /// Whether it prints JSON events, and not plain text.
    pub fn has_events(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Gemini | Self::OpenCode | Self::Acp)
    }

    /// Whether Regatta can read its sessions, and so move and fork them.
    pub fn has_sessions(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }

    /// The files of its own that it has left in a worktree.
    pub fn leavings(self, worktree: &Path) -> Vec<PathBuf> {
        if self == Self::Aider { aider::caches(worktree) } else { Vec::new() }
    }

    /// How to get that program.
    pub fn install_hint(self) -> &'static str {
        match self {
            Self::Claude => "install Claude Code with `npm install -g @anthropic-ai/claude-code`",
            Self::Codex => "install Codex with `npm install -g @openai/codex`",
            Self::Gemini => "install Gemini CLI with `npm install -g @google/gemini-cli`",
            Self::OpenCode => "install OpenCode with `npm install -g opencode-ai`",
            Self::Aider => "install aider with `pipx install aider-chat`",
            Self::Ollama | Self::OpenAi => "upgrade Regatta on the host",
            Self::Acp | Self::Command => "install a POSIX shell as /bin/sh",
        }
    }

    /// What to do when its provider does not know the user.
    pub fn login_hint(self) -> &'static str {
        match self {
            Self::Claude => "run `claude` and log in, or set ANTHROPIC_API_KEY",
            Self::Codex => "run `codex login`, or set CODEX_API_KEY",
            Self::Gemini => "run `gemini` and log in, or set GEMINI_API_KEY",
            Self::OpenCode => "run `opencode auth login`, or set its provider's key",
            Self::Aider => "set its provider's key, such as OPENAI_API_KEY",
            Self::Ollama => "set OLLAMA_API_KEY",
            Self::OpenAi => "set OPENAI_API_KEY",
            Self::Acp | Self::Command => "log it in, or pass its key on with --env NAME",
        }
    }

    /// Whether Regatta can learn what it spends while it runs, and so hold it to a budget.
    pub fn can_be_capped(self) -> bool {
        self.has_sessions() || self.is_built_in()
    }

    /// Where it would send its calls on this host, if it [can be capped](Self::can_be_capped) and a
    /// proxy can make them in its place. One cannot stand in for a login.
    pub fn provider(self, host: &Environment) -> Option<Provider> {
        let read = || Setup::read(self, &Agent::default(), host, Checkout::default());
        Some(self.can_be_capped().then(read)?.providers.pop()?.1)
    }

    /// The folder in which the user's own runs of it keep their settings and sessions.
    pub fn users_home(self, env: &Environment) -> Option<PathBuf> {
        match self {
            Self::Claude => state_folder(env, "CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => state_folder(env, "CODEX_HOME", ".codex"),
            _ => None,
        }
    }
}

/// Whether `agent` is of a kind that [can be held to a budget](Kind::can_be_capped). An unknown one is not.
pub fn can_be_capped(agent: &Agent) -> bool {
    Kind::named(&agent.name).is_some_and(Kind::can_be_capped)
}

/// The folder that `variable` names, or else `default` in the user's home.
fn state_folder(env: &Environment, variable: &str, default: &str) -> Option<PathBuf> {
    env.get(variable)
        .map(PathBuf::from)
        .or_else(|| Some(PathBuf::from(env.get("HOME")?).join(default)))
}

fn names_starting_with(env: &Environment, prefixes: &[&str]) -> Vec<String> {
    env.keys()
        .filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
        .cloned()
        .collect()
}
