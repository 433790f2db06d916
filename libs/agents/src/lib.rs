//! What Regatta knows of each coding agent: how to start it without a terminal, what it needs
//! from its surroundings, and how to read what it prints.

mod aider;
pub mod chat;
mod claude;
mod codex;
mod gemini;
mod home;
mod login;
mod opencode;
mod refusal;
pub mod session;
mod tally;
mod transcript;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use regatta_proto::{Agent, JobKind, JobRecord, Mission, Permissions};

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
    /// Any shell command.
    Command,
}

/// How to start an agent.
#[derive(Debug, Default)]
pub struct Invocation {
    /// In place of [`Kind::program`].
    pub program: Option<String>,
    /// Its standard input is the pane's terminal. Otherwise that has its prompt.
    pub is_interactive: bool,
    /// The arguments after the program.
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
    /// A file with its prompt.
    pub prompt_file: &'a Path,
    /// Present if it runs where a person can type to it.
    pub pane: Option<InPane<'a>>,
}

/// What an agent needs in order to run interactively.
#[derive(Clone, Copy)]
pub struct InPane<'a> {
    /// Its first message.
    pub prompt: &'a str,
    /// Which it is to trust without asking.
    pub worktree: &'a Path,
    /// A file for it to touch whenever its turn ends.
    pub turn_ended: &'a Path,
}

impl Surroundings<'_> {
    /// In a pane: its prompt as an argument, which cannot be of any length.
    fn first_message(&self) -> Option<String> {
        const MAX_BYTES: usize = 64 << 10;
        let prompt = self.pane?.prompt;
        Some(
            match prompt.len() <= MAX_BYTES
                && prompt.starts_with(char::is_alphanumeric)
                && !prompt.contains('\0')
            {
                true => prompt.to_owned(),
                false => format!("Read {} and do what it says.", self.prompt_file.display()),
            },
        )
    }

    /// In a pane: the `hooks` of an agent's settings, by which it tells that its turn has ended.
    fn hooks(&self, event: &str) -> Option<serde_json::Value> {
        let file = self.pane?.turn_ended.display().to_string().replace('\'', r"'\''");
        Some(
            serde_json::json!({event: [{"hooks": [{"type": "command", "command": format!("touch '{file}'")}]}]}),
        )
    }
}

impl Kind {
    /// Every kind, in the order in which a default lineup has them.
    pub const ALL: [Self; 8] = [
        Self::Claude,
        Self::Codex,
        Self::Gemini,
        Self::OpenCode,
        Self::Aider,
        Self::Ollama,
        Self::OpenAi,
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
            Self::Command => "cmd",
        }
    }

    /// The program that has to be on the host.
    pub fn program(self) -> &'static str {
        match self {
            Self::Ollama | Self::OpenAi => "regatta",
            Self::Command => "/bin/sh",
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
                attempt.map_or(&job.attempt_id, |it| &it.label)
            }
        };
        Self::named(label.split([':', '-']).next()?)
    }

    /// Whether it is Regatta's own agent, which every host has.
    pub fn is_built_in(self) -> bool {
        matches!(self, Self::Ollama | Self::OpenAi)
    }

    /// Whether it prints JSON events, and not plain text.
    pub fn has_events(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Gemini | Self::OpenCode)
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
            Self::Command => "install a POSIX shell as /bin/sh",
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
            Self::Command => "log it in, or pass its key on with --env NAME",
        }
    }

    /// The arguments with which its program exits 0 if it is logged in, without calling its
    /// provider; none if `env` has a key of which it would not tell.
    pub fn login_check(self, env: &Environment) -> Option<&'static [&'static str]> {
        match self {
            Self::Claude => Some(&["auth", "status"]),
            Self::Codex if !codex::home::has_key(env) => Some(&["login", "status"]),
            _ => None,
        }
    }

    /// Whether Regatta can learn what it spends while it runs, and so hold it to a budget.
    pub fn can_be_capped(self) -> bool {
        self.has_sessions() || self.is_built_in()
    }

    /// Where it would send its calls, if a proxy can make them in its place. One cannot stand in for a login.
    pub fn provider(self, env: &Environment) -> Option<Provider> {
        match self {
            Self::Claude => claude::home::provider(env),
            Self::Codex => codex::home::provider(env),
            Self::Ollama => Some(chat::ollama(env)),
            Self::OpenAi => Some(chat::openai(env)),
            _ => None,
        }
    }

    /// The folder in which the user's own runs of it keep their settings and sessions.
    pub fn users_home(self, env: &Environment) -> Option<PathBuf> {
        match self {
            Self::Claude => state_folder(env, "CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => state_folder(env, "CODEX_HOME", ".codex"),
            _ => None,
        }
    }

    /// Furnishes the job's home for `agent`, and says how to start it.
    pub fn invocation(self, agent: &Agent, around: &Surroundings) -> io::Result<Invocation> {
        match self {
            Self::Claude => claude::home::furnish(around, claude::invocation(agent, around)),
            Self::Codex => codex::home::furnish(around, codex::invocation(agent, around)),
            Self::Gemini => gemini::invocation(agent, around),
            Self::OpenCode => opencode::invocation(agent, around),
            Self::Aider => aider::invocation(agent, around),
            Self::Ollama | Self::OpenAi => chat::invocation(around),
            Self::Command => {
                let is_interactive = around.pane.is_some() && !agent.interactive_command.is_empty();
                let command =
                    if is_interactive { &agent.interactive_command } else { &agent.command };
                let args = vec!["-c".to_owned(), command.clone()];
                Ok(Invocation {
                    is_interactive,
                    args,
                    env: agent.env.clone(),
                    ..Invocation::default()
                })
            }
        }
    }
}

impl Invocation {
    /// Holds the agent's last message to a JSON Schema, which `file` has too, if its kind can be.
    pub fn require_reply(&mut self, kind: Kind, schema: &serde_json::Value, file: &Path) {
        match kind {
            Kind::Claude => self.args.push(format!("--json-schema={schema}")),
            Kind::Codex => self.args.push(format!("--output-schema={}", file.display())),
            Kind::Ollama | Kind::OpenAi => {
                drop(self.set.insert(chat::SCHEMA.to_owned(), file.into()))
            }
            _ => {}
        }
    }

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
            Kind::Gemini => self.args.push(format!("--include-directories={}", folder.display())),
            _ => {}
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
        prompt_file: home,
        pane: None,
    }
}
