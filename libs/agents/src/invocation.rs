//! What a run of an agent is given, and how it is then started.

use std::path::{Path, PathBuf};

use regatta_proto::Permissions;
use serde_json::Value;

use crate::{Environment, Kind, Login, Setup, chat};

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
    /// A folder of programs that stand in for the system's.
    pub first_on_path: Option<PathBuf>,
    /// The credentials that it has to read, which the sandbox otherwise hides.
    pub readable: Vec<PathBuf>,
    /// The hosts that it has to reach by itself, however closed its network is.
    pub hosts: Vec<String>,
    /// The login that it has to be lent, where no proxy stands in for its provider.
    pub login: Option<Login>,
}

/// What a run of an agent is given.
pub struct Surroundings<'a> {
    /// The agent as its user has set it up.
    pub setup: &'a Setup,
    /// Where it works.
    pub worktree: &'a Path,
    /// Its own permission checks stay on unless it is in a sandbox.
    pub confined: bool,
    /// What it may do without asking.
    pub permissions: Permissions,
    /// A folder of the job's, which stands in for the one where the agent keeps its settings and sessions.
    pub home: &'a Path,
    /// The proxy that stands in for each of [`Setup::providers`].
    pub routes: Vec<Route<'a>>,
    /// Whether it has a budget, which the provider's own tools would get round.
    pub is_limited: bool,
    /// Whether its provider may search the web, or a forge, for it. A closed network does not stop that.
    pub may_look_up: bool,
    /// The id of a session in `home` to fork.
    pub fork: Option<&'a str>,
    /// A file with its prompt.
    pub prompt_file: &'a Path,
    /// Present if it runs where a person can type to it.
    pub pane: Option<InPane<'a>>,
}

/// A proxy, and the throwaway key that it takes.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    /// Stands in for a provider's base URL.
    pub url: &'a str,
    /// Stands in for its key.
    pub key: &'a str,
}

/// What an agent needs in order to run interactively.
#[derive(Clone, Copy)]
pub struct InPane<'a> {
    /// Its first message.
    pub prompt: &'a str,
    /// A file for it to touch whenever its turn ends.
    pub turn_ended: &'a Path,
}

impl<'a> Surroundings<'a> {
    /// Those of a sandboxed run with the usual permissions, and no proxy, budget, session or pane.
    pub fn plain(setup: &'a Setup, worktree: &'a Path, home: &'a Path) -> Self {
        Self {
            setup,
            worktree,
            confined: true,
            permissions: Permissions::Workspace,
            home,
            routes: Vec::new(),
            is_limited: false,
            may_look_up: true,
            fork: None,
            prompt_file: home,
            pane: None,
        }
    }

    /// The proxy of an agent that has one provider.
    pub(crate) fn route(&self) -> Option<Route<'a>> {
        self.routes.first().copied()
    }

    /// Each provider's name, with its proxy.
    pub(crate) fn named_routes(&self) -> impl Iterator<Item = (&str, Route<'a>)> {
        let names = self.setup.providers.iter().map(|(name, _)| name.as_str());
        names.zip(self.routes.iter().copied())
    }

    /// Puts the throwaway key in place of a real one in a variable or a setting. A short key, such
    /// as `ollama`, is also an ordinary word, so it is replaced only where `name` suggests a key.
    pub(crate) fn without_keys(&self, name: &str, value: &str) -> String {
        const UNMISTAKABLE: usize = 16;
        let is_for_a_key =
            ["key", "token", "auth"].iter().any(|word| name.to_lowercase().contains(word));
        let pairs = self.setup.providers.iter().zip(&self.routes);
        pairs.fold(value.to_owned(), |value, ((_, provider), route)| match &provider.key {
            Some(key) if key.len() >= UNMISTAKABLE || (is_for_a_key && *key == value) => {
                value.replace(key, route.key)
            }
            _ => value,
        })
    }

    /// The same for all of a JSON value, which has this name.
    pub(crate) fn remove_keys(&self, name: &str, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.without_keys(name, text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.remove_keys(name, item)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, field)| self.remove_keys(name, field))
            }
            _ => {}
        }
    }

    /// In a pane: its prompt as an argument, which cannot be of any length.
    pub(crate) fn first_message(&self) -> Option<String> {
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

    /// In a pane: the `hooks` of an agent's settings, by which it tells that it is done. It is not
    /// while it waits for work in the background.
    pub(crate) fn hooks(&self, event: &str) -> Option<Value> {
        let file = self.pane?.turn_ended.display().to_string().replace('\'', r"'\''");
        let command = format!(r#"grep -q '"background_tasks":\[{{' || touch '{file}'"#);
        Some(serde_json::json!({event: [{"hooks": [{"type": "command", "command": command}]}]}))
    }
}

impl Invocation {
    /// Holds the agent's last message to a JSON Schema, which `file` has too, if its kind can be.
    pub fn require_reply(&mut self, kind: Kind, schema: &Value, file: &Path) {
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
