//! What Regatta knows of each coding agent: how to start it without a terminal, what it needs
//! from its surroundings, and how to read what it prints.

mod claude;
mod codex;
mod home;
mod login;
mod refusal;
pub mod session;
mod tally;
mod transcript;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use regatta_proto::{Agent, Permissions};

pub use home::{Provider, Route};
pub use login::Login;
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
    /// Any shell command.
    Command,
}

/// How to start an agent. It gets its prompt on standard input.
#[derive(Debug, Default)]
pub struct Invocation {
    /// The arguments after [`Kind::program`].
    pub args: Vec<String>,
    /// The host's variables that it needs, such as its key.
    pub env: Vec<String>,
    /// Variables to set over those.
    pub set: Environment,
    /// Where it has to be able to write, besides its worktree.
    pub writable: Vec<PathBuf>,
    /// The credentials that it has to read, which the sandbox otherwise hides.
    pub readable: Vec<PathBuf>,
    /// The hosts that it has to reach by itself, however closed its network is.
    pub hosts: Vec<String>,
}

/// What a run of an agent is given.
pub struct Surroundings<'a> {
    /// The host's variables.
    pub env: &'a Environment,
    /// Its own permission checks stay on unless it is in a sandbox.
    pub confined: bool,
    /// What it may do without asking.
    pub permissions: Permissions,
    /// A folder of the job's, which stands in for the one where the agent keeps its settings and sessions.
    pub home: &'a Path,
    /// The proxy that stands in for its provider.
    pub route: Option<Route<'a>>,
    /// Whether it has a budget, which the provider's own tools would get round.
    pub is_limited: bool,
    /// The id of a session in `home` to fork.
    pub fork: Option<&'a str>,
}

impl Kind {
    /// Every kind, in the order in which a default lineup has them.
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Command];

    /// The kind that `--agent` knows by this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Its name in `--agent` and in protos.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Command => "cmd",
        }
    }

    /// The program that has to be on the host.
    pub fn program(self) -> &'static str {
        match self {
            Self::Claude | Self::Codex => self.name(),
            Self::Command => "/bin/sh",
        }
    }

    /// How to get that program.
    pub fn install_hint(self) -> &'static str {
        match self {
            Self::Claude => "install Claude Code with `npm install -g @anthropic-ai/claude-code`",
            Self::Codex => "install Codex with `npm install -g @openai/codex`",
            Self::Command => "install a POSIX shell as /bin/sh",
        }
    }

    /// What to do when its provider does not know the user.
    pub fn login_hint(self) -> &'static str {
        match self {
            Self::Claude => "run `claude` and log in, or set ANTHROPIC_API_KEY",
            Self::Codex => "run `codex login`, or set CODEX_API_KEY",
            Self::Command => "log it in, or pass its key on with --env NAME",
        }
    }

    /// The arguments with which its program exits 0 if it is logged in, without calling its
    /// provider; none if `env` has a key of which it would not tell.
    pub fn login_check(self, env: &Environment) -> Option<&'static [&'static str]> {
        match self {
            Self::Claude => Some(&["auth", "status"]),
            Self::Codex if !codex::home::has_key(env) => Some(&["login", "status"]),
            Self::Codex | Self::Command => None,
        }
    }

    /// Whether Regatta can learn what it spends while it runs, and so hold it to a budget.
    pub fn can_be_capped(self) -> bool {
        self != Self::Command
    }

    /// Where it would send its calls, if a proxy can make them in its place. One cannot stand in for a login.
    pub fn provider(self, env: &Environment) -> Option<Provider> {
        match self {
            Self::Claude => claude::home::provider(env),
            Self::Codex => codex::home::provider(env),
            Self::Command => None,
        }
    }

    /// The folder in which the user's own runs of it keep their settings and sessions.
    pub fn users_home(self, env: &Environment) -> Option<PathBuf> {
        match self {
            Self::Claude => state_folder(env, "CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => state_folder(env, "CODEX_HOME", ".codex"),
            Self::Command => None,
        }
    }

    /// Furnishes the job's home for `agent`, and says how to start it.
    pub fn invocation(self, agent: &Agent, around: &Surroundings) -> io::Result<Invocation> {
        match self {
            Self::Claude => claude::home::furnish(around, claude::invocation(agent, around)),
            Self::Codex => codex::home::furnish(around, codex::invocation(agent, around)),
            Self::Command => Ok(Invocation {
                args: vec!["-c".to_owned(), agent.command.clone()],
                ..Invocation::default()
            }),
        }
    }
}

impl Invocation {
    /// Gives an agent of this kind the files in `folder`, which its prompt names.
    pub fn attach(&mut self, kind: Kind, folder: &Path, names: &[&str]) {
        let is_image = |name: &&&str| {
            let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
            matches!(&*extension, "png" | "jpg" | "jpeg" | "gif" | "webp")
        };
        match kind {
            // It asks before it reads anything outside its worktree.
            Kind::Claude => self.args.push(format!("--add-dir={}", folder.display())),
            // The option takes a list, so the `-` that stands for the prompt has to come first.
            Kind::Codex => {
                let images = names.iter().filter(is_image);
                self.args
                    .extend(images.map(|name| format!("--image={}", folder.join(name).display())));
            }
            Kind::Command => {}
        }
    }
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

#[cfg(test)]
fn bare<'a>(env: &'a Environment, home: &'a Path) -> Surroundings<'a> {
    Surroundings {
        env,
        confined: true,
        permissions: Permissions::Workspace,
        home,
        route: None,
        is_limited: false,
        fork: None,
    }
}
