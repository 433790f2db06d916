//! An agent as its user has set it up: its variables, its providers, and the user's own files.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use regatta_proto::Agent;

use crate::home::variable;
use crate::{
    Environment, Invocation, Kind, Surroundings, acp, aider, chat, claude, codex, gemini, opencode,
    qwen,
};

/// Where an agent's calls go, and with what key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    /// As the agent's own settings would have it.
    pub base_url: String,
    /// Absent for a server that asks for none.
    pub key: Option<String>,
}

/// A command of the user's that prints a provider's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyCommand {
    /// The program, and its arguments.
    pub words: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
    /// How long a key is used for.
    pub lifetime: Duration,
}

impl KeyCommand {
    /// Both Claude Code and Codex keep a key for five minutes, unless they are set to do otherwise.
    pub(crate) fn lifetime_of(millis: Option<u64>) -> Duration {
        Duration::from_millis(millis.unwrap_or(300_000))
    }
}

/// The user's checkout of the repository, if the host has one.
#[derive(Default)]
pub struct Checkout {
    /// Its root, and after it that of the main checkout if it is a linked one.
    pub roots: Vec<PathBuf>,
    /// The files and folders in those that git does not track.
    pub untracked: Vec<PathBuf>,
}

impl Checkout {
    /// A file that is the user's own. One that git tracks is the repository's, and has no such trust.
    pub(crate) fn own_file(&self, name: &str) -> Option<PathBuf> {
        let is_own = |file: &PathBuf| self.untracked.iter().any(|path| file.starts_with(path));
        self.roots.iter().map(|root| root.join(name)).find(|file| is_own(file) && file.is_file())
    }
}

/// The programs whose settings Regatta knows. Some can be run either directly or by the protocol.
#[derive(Clone, Copy)]
pub(crate) enum Program {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Aider,
    Qwen,
    Other,
}

impl Program {
    pub fn of(kind: Kind, agent: &Agent) -> Self {
        match (kind, acp::program(&agent.command)) {
            (Kind::Claude, _) => Self::Claude,
            (Kind::Codex, _) => Self::Codex,
            (Kind::Gemini, _) | (Kind::Acp, "gemini") => Self::Gemini,
            (Kind::OpenCode, _) | (Kind::Acp, "opencode") => Self::OpenCode,
            (Kind::Aider, _) => Self::Aider,
            (Kind::Acp, "qwen") => Self::Qwen,
            _ => Self::Other,
        }
    }
}

/// What the user's own runs of an agent would have.
pub struct Setup {
    pub(crate) kind: Kind,
    pub(crate) agent: Agent,
    pub(crate) checkout: Checkout,
    /// The host's variables, with those that the agent's own files set.
    pub env: Environment,
    /// The providers that a proxy can stand in for, by the agent's names for them.
    pub providers: Vec<(String, Provider)>,
}

impl Setup {
    /// Reads the settings of an `agent` of this kind, on a host with these variables.
    pub fn read(kind: Kind, agent: &Agent, host: &Environment, checkout: Checkout) -> Self {
        let (program, env) = (Program::of(kind, agent), host.clone());
        let mut setup = Self { kind, agent: agent.clone(), checkout, env, providers: Vec::new() };
        setup.env.extend(match program {
            Program::Claude => claude::keys::variables(&setup),
            Program::Codex => codex::home::variables(host),
            Program::Gemini => gemini::variables(host),
            Program::Aider => aider::variables(host),
            Program::Qwen => qwen::variables(host),
            _ => Environment::new(),
        });
        let only = |provider: Option<Provider>| {
            Vec::from_iter(provider.map(|provider| (String::new(), provider)))
        };
        setup.providers = match (program, kind) {
            (Program::Claude, _) => only(claude::keys::provider(&setup)),
            (Program::Codex, _) => only(codex::home::provider(&setup)),
            (Program::Gemini, _) => gemini::providers(&setup.env),
            (Program::OpenCode, _) => opencode::home::providers(host, &agent.model),
            (Program::Aider, _) => aider::providers(&setup.env),
            (Program::Qwen, _) => qwen::providers(&setup.env),
            (_, Kind::Ollama) => only(Some(chat::ollama(host))),
            (_, Kind::OpenAi) => only(Some(chat::openai(host))),
            _ => Vec::new(),
        };
        setup
    }

    /// The command that gives its provider's key, where it has no fixed one.
    pub fn key_command(&self) -> Option<KeyCommand> {
        match self.kind {
            Kind::Claude => claude::keys::command(self),
            Kind::Codex => codex::home::key_command(self),
            _ => None,
        }
    }

    /// The arguments with which its program exits 0 if it is logged in, without calling its provider.
    pub fn login_check(&self) -> Option<&'static [&'static str]> {
        match self.kind {
            Kind::Claude => Some(&["auth", "status"]),
            Kind::Codex if !codex::home::has_key(self) => Some(&["login", "status"]),
            _ => None,
        }
    }

    /// The cloud that it is set to use, and whether a job would find credentials for that.
    pub fn cloud(&self) -> Option<(&'static str, bool)> {
        claude::cloud::in_use(&self.env)
            .filter(|_| self.kind == Kind::Claude)
            .map(|cloud| (cloud.name, cloud.has_credentials(self)))
    }
}

impl Surroundings<'_> {
    /// Furnishes the job's home, and says how to start the agent.
    pub fn invocation(&self) -> io::Result<Invocation> {
        let Setup { kind, agent, env, .. } = self.setup;
        let mut invocation = match kind {
            Kind::Claude => claude::home::furnish(self, claude::invocation(self))?,
            Kind::Codex => codex::home::furnish(self, codex::invocation(self))?,
            Kind::Gemini => gemini::invocation(self)?,
            Kind::OpenCode => opencode::invocation(self)?,
            Kind::Aider => aider::invocation(self)?,
            Kind::Ollama | Kind::OpenAi => chat::invocation(self)?,
            Kind::Acp => acp::invocation(self)?,
            Kind::Command => {
                let is_interactive = self.pane.is_some() && !agent.interactive_command.is_empty();
                let command =
                    if is_interactive { &agent.interactive_command } else { &agent.command };
                let (args, env) = (vec!["-c".to_owned(), command.clone()], agent.env.clone());
                return Ok(Invocation { is_interactive, args, env, ..Invocation::default() });
            }
        };
        for (name, value) in invocation.env.iter().filter_map(|name| env.get_key_value(name)) {
            let harmless = value.to_str().map(|value| self.without_keys(name, value).into());
            invocation.set.entry(name.clone()).or_insert(harmless.unwrap_or(value.clone()));
        }
        // Calls to the proxy must not go to a web proxy.
        for name in ["NO_PROXY", "no_proxy"].into_iter().filter(|_| !self.routes.is_empty()) {
            let others = [name, "NO_PROXY", "no_proxy"].iter().find_map(|name| variable(env, name));
            let hosts = match others {
                Some(others) if others == "*" => others,
                Some(others) => format!("{others},127.0.0.1"),
                None => "127.0.0.1".to_owned(),
            };
            invocation.set.insert(name.to_owned(), hosts.into());
        }
        Ok(invocation)
    }
}

/// A user's home with these files, and the setup of an agent there with these variables too.
#[cfg(test)]
pub(crate) fn user(
    kind: Kind,
    files: &[(&str, &str)],
    variables: &[(&str, &str)],
) -> (tempfile::TempDir, Setup) {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs_err::create_dir_all(home.path().join(name).parent().unwrap()).unwrap();
        fs_err::write(home.path().join(name), text).unwrap();
    }
    let given = variables.iter().map(|(name, value)| (name.to_string(), value.into()));
    let host = given.chain([("HOME".to_owned(), home.path().into())]).collect();
    let setup = Setup::read(kind, &Agent::default(), &host, Checkout::default());
    (home, setup)
}

/// How such an agent is started, with a proxy for each provider, in the folder `job` of that home.
#[cfg(test)]
pub(crate) fn proxied(home: &tempfile::TempDir, setup: &Setup) -> Invocation {
    let (job, route) =
        (home.path().join("job"), crate::Route { url: "http://proxy", key: "throwaway" });
    let routes = vec![route; setup.providers.len()];
    Surroundings { routes, ..Surroundings::plain(setup, &job, &job) }.invocation().unwrap()
}
