//! What is kept from jobs: files, sockets and variables.

use std::path::{Path, PathBuf};

use regatta_agents::{Environment, Kind, Setup};
use regatta_secrets::Secrets;

use crate::Settings;

/// From the user's home.
const CREDENTIALS: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pgpass .pypirc .vault-token \
    .password-store .terraform.d/credentials.tfrc.json .cargo/credentials .cargo/credentials.toml .gem/credentials \
    .env .bash_history .zsh_history .claude.json* .aider.conf.yml .aider.model.settings.yml .aider/oauth-keys.env .gemini .mozilla .local/share/keyrings .local/share/opencode \
    .qwen .copilot .kimi .vibe .cache/huggingface/token .cache/huggingface/stored_tokens .gradle/daemon Library/Keychains Library/Cookies";
/// From the folder of the user's settings.
const SETTINGS: &str = "gcloud gh hub glab-cli op rclone git/credentials containers/auth.json google-chrome chromium \
    opencode/config.json opencode/opencode.json opencode/opencode.jsonc";
/// Package managers' settings, from the user's home, the folder of their settings, or a checkout.
const REGISTRIES: &str =
    ".npmrc .yarnrc.yml .pip/pip.conf pip/pip.conf pip.conf uv/uv.toml uv.toml pnpm/rc";
/// Agents' settings that a checkout may have, with keys in them.
const AGENTS_LOCAL: [&str; 4] =
    [".claude/settings.local.json", ".codex/config.toml", ".mcp.json", ".aider.conf.yml"];
/// From an agent's own folder: logins, settings that may hold keys, and conversations.
const AGENTS_OWN: &str = ".credentials.json .claude.json* settings.json backups projects history.jsonl \
    .env auth.json config.toml sessions archived_sessions file-history paste-cache shell-snapshots session-env debug plans todos";
/// Sockets and tickets by which a program could leave the sandbox or act as the user, and Claude Code's output.
const SESSIONS: &str = "/run/docker.sock /run/containerd /run/podman /run/user /run/dbus /run/systemd/private /run/secrets \
    /tmp/tmux-* /tmp/zellij-* /tmp/ssh-* /tmp/krb5cc_* /tmp/claude-*";
/// The starts of the names of model keys and forge tokens.
const KEYS: &str = "ANTHROPIC_ CLAUDE_CODE_OAUTH OPENAI_API_KEY CODEX_API_KEY GEMINI_API_KEY GOOGLE_API_KEY OPENROUTER_API_KEY \
    AZURE_OPENAI_API_KEY DEEPSEEK_API_KEY GROQ_API_KEY MISTRAL_API_KEY XAI_API_KEY GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN \
    GITHUB_ENTERPRISE_TOKEN GITLAB_TOKEN GOOGLE_GENERATIVE_AI_API_KEY OPENCODE_API_KEY";

/// The paths that the sandbox hides.
pub fn hidden(settings: &Settings) -> Vec<PathBuf> {
    let env = &settings.environment;
    let under = |folder: Option<PathBuf>, names: &'static str| {
        folder
            .into_iter()
            .flat_map(move |folder| names.split(' ').map(move |name| folder.join(name)))
    };
    let [home, config] = users_folders(env);
    let agents = Kind::ALL.into_iter().flat_map(|kind| under(kind.users_home(env), AGENTS_OWN));
    let named = [
        "SSH_AUTH_SOCK",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "KUBECONFIG",
        "OPENCODE_CONFIG",
        "REGATTA_TLS_KEY",
        "ZELLIJ_SOCKET_DIR",
    ]
    .into_iter()
    .filter_map(|name| env.get(name));
    let others = SESSIONS
        .split(' ')
        .map(PathBuf::from)
        .chain(named.map(PathBuf::from))
        .filter(|path| path.is_absolute());
    let own = [settings.folder.clone(), super::temporary::parent()];
    under(home, CREDENTIALS)
        .chain(under(config, SETTINGS))
        .chain(agents)
        .chain(others)
        .chain(own)
        .chain(settings.private.clone())
        .collect()
}

/// The user's home, and the folder of their settings.
fn users_folders(env: &Environment) -> [Option<PathBuf>; 2] {
    let home = env.get("HOME").map(PathBuf::from);
    let config = env.get("XDG_CONFIG_HOME").map(PathBuf::from);
    [home.clone(), config.or(home.map(|home| home.join(".config")))]
}

/// Those of a checkout's `untracked` files that hold its variables, such as `.env.local`.
pub fn variable_files(untracked: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let has_variables = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        (name.starts_with(".env")
            || name.ends_with(".env")
            || AGENTS_LOCAL.iter().any(|local| file.ends_with(local)))
            && file.is_file()
    };
    // An untracked folder is listed without what it has.
    let inside = untracked.iter().flat_map(|path| {
        [".env", "settings.local.json", "config.toml"].map(|name| path.join(name))
    });
    untracked.iter().cloned().chain(inside).filter(has_variables)
}

/// Package managers' settings that hold a registry's credentials. Any others stay readable, since
/// they may name the only registry that can be reached.
pub fn registry_logins(env: &Environment, untracked: &[PathBuf]) -> Vec<PathBuf> {
    let names = || REGISTRIES.split(' ');
    let users = users_folders(env).into_iter().flatten();
    let users = users.flat_map(|folder| names().map(move |name| folder.join(name)));
    let projects = untracked.iter().filter(|file| names().any(|name| file.ends_with(name)));
    let holds_login =
        |file: &PathBuf| fs_err::read_to_string(file).is_ok_and(|text| has_login(&text));
    users.chain(projects.cloned()).filter(holds_login).collect()
}

/// Whether it has a setting such as `_authToken`, or a URL with a user in it.
pub fn has_login(settings: &str) -> bool {
    let has_user = |rest: &str| {
        rest.split(['/', ' ', '\n']).next().is_some_and(|authority| authority.contains('@'))
    };
    ["_auth", "_password", "npmAuth"].iter().any(|key| settings.contains(key))
        || settings.split("://").skip(1).any(has_user)
}

/// Whether only agents may be given a variable, whatever a mission asks for.
pub fn is_for_agents(name: &str, host: &Environment) -> bool {
    let is_a_providers = |kind: Kind| {
        kind.provider(host)
            .and_then(|provider| provider.key)
            .is_some_and(|key| host.get(name).is_some_and(|value| *value == *key))
    };
    KEYS.split(' ').any(|start| name.starts_with(start))
        || Kind::ALL.into_iter().any(is_a_providers)
}

/// Stands for the keys and logins that a host's agents use, and tells nothing of them.
pub fn account(host: &Environment) -> String {
    let starts = || KEYS.split(' ').chain(["CLAUDE_CONFIG_DIR", "CODEX_HOME"]);
    let own = host.iter().filter(|(name, _)| starts().any(|start| name.starts_with(start)));
    format!("{:.8}", regatta_runtime::ids::sha256(format!("{:?}", Vec::from_iter(own))))
}

/// The secrets that a host knows of from the start.
pub fn secrets(settings: &Settings) -> Secrets {
    let env = &settings.environment;
    let variables = env.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str()?)));
    let database = settings.project_database.iter().map(|url| ("", url.as_str()));
    Secrets::new(regatta_secrets::among(variables.chain(database)))
}

/// Those that an agent's own files add.
pub fn secrets_of(setup: &Setup) -> Vec<String> {
    let variables =
        setup.env.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str()?)));
    let keys =
        setup.providers.iter().filter_map(|(_, provider)| Some(("KEY", provider.key.as_deref()?)));
    regatta_secrets::among(variables.chain(keys))
}

/// The values to keep secret in a file such as `.env`.
pub fn secrets_in(file: &Path, content: &[u8]) -> Vec<String> {
    let is_variables = file.file_name().is_some_and(|name| name.to_string_lossy().contains("env"));
    let text = if is_variables { String::from_utf8_lossy(content) } else { "".into() };
    let pairs = text.lines().filter_map(|line| line.trim_start_matches("export ").split_once('='));
    regatta_secrets::among(pairs.map(|(name, value)| (name.trim(), bare(value.trim()))))
}

/// A variable's value without its quotes, or a comment after it.
fn bare(value: &str) -> &str {
    let quoted = ['"', '\''].into_iter().find_map(|quote| {
        let rest = value.strip_prefix(quote)?;
        let is_end = |(at, _): &(usize, &str)| !rest[..*at].ends_with('\\');
        Some(rest.match_indices(quote).find(is_end).map_or(rest, |(at, _)| &rest[..at]))
    });
    let comment = value.match_indices('#').find(|(at, _)| value[..*at].ends_with([' ', '\t']));
    quoted.unwrap_or(comment.map_or(value, |(at, _)| value[..at].trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_known_without_its_quotes_and_comment() {
        for line in [
            "A_KEY=abc#12345 # live",
            "export A_KEY = 'abc#12345'\t# it's live\r\n",
            "\u{feff}A_KEY=\"abc#12345\"",
        ] {
            assert_eq!(secrets_in(Path::new(".env"), line.as_bytes()), ["abc#12345"], "{line}");
        }
    }
}
