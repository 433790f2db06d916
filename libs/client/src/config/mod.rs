//! Settings, in layers: a flag beats a variable, which beats `regatta.toml`, which beats the
//! user's own config.

#[macro_use]
mod values;
mod access;
mod agents;
mod committed;
mod money;
mod policy;
mod publishing;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use regatta_money::{Dollars, Tokens};
use regatta_runtime::ids;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::home::Home;
use crate::text_file;
use crate::toml_file::TomlFile;
pub use access::{Networks, Permissions};
use agents::CustomAgent;
pub use money::{Holder, amount};
pub use policy::{CloseCalls, JudgeMode, Ranking, Risk};
use policy::{Rule, Weights};
use publishing::PullGrant;
pub use values::{
    Choice, Governor, Kind, List, Pick, ProviderLimits, SigningKey, Size, Timeout, Url, choice,
};
use values::{count, list, switch, text};

const FILE_NAME: &str = "regatta.toml";
const MAX_BYTES: usize = 1 << 20;
/// These widen what a job can reach, or are about the machine or its owner's rules, so a repository
/// that was merely cloned must not set them.
const USER_ONLY: &[&str] = &[
    "no_verify",
    "env",
    "writable",
    "readable",
    "network",
    "permissions",
    "job_memory",
    "job_processes",
    "job_disk",
    "image",
    "sql",
    "project_database",
    "capacity",
    "governor",
    "provider_limits",
    "confine",
    "copy_on_write",
    "cooldown",
    "disk_quota",
    "retention",
    "ledger_retention",
    "prices",
    "require_budget",
    "daily_budget",
    "monthly_budget",
    "daily_tokens",
    "monthly_tokens",
    "holders",
    "approve_above",
    "grants",
    "webhook",
    "webhook_secret",
    "notify_command",
    "console_url",
    "remind_after",
];

/// Declares each setting once: its key, its type, and how its variable is read if it has one.
macro_rules! settings {
    ($($key:ident: $type:ty $(= $read:expr)?,)*) => {
        /// One layer of settings. What it leaves out falls to the next.
        #[derive(Clone, Debug, Default, Deserialize, PartialEq)]
        #[serde(deny_unknown_fields)]
        pub struct Config {
            $(
                #[doc = concat!("`", stringify!($key), "` in docs/reference/configuration.md.")]
                pub $key: Option<$type>,
            )*
        }

        impl Config {
            /// These settings, and those of `under` where they have none.
            pub fn over(self, under: Self) -> Self {
                Self { $($key: self.$key.or(under.$key),)* }
            }

            fn from_variables() -> Result<Self> {
                Ok(Self { $($key: None $(.or(variable(stringify!($key), $read)?))?,)* })
            }
        }
    };
}

settings! {
    agents: List = list,
    custom_agents: BTreeMap<String, CustomAgent>,
    attempts: NonZeroU32 = count,
    escalate: NonZeroU32 = count,
    approaches: List = list,
    checks: List = list,
    setup: String = text,
    format: String = text,
    preview: String = text,
    preview_idle_timeout: Timeout = str::parse,
    screenshots: List = list,
    no_verify: bool = switch,
    setup_inputs: List = list,
    build_folders: List = list,
    kind: Kind = choice,
    pick: Pick = choice,
    timeout: Timeout = str::parse,
    idle_timeout: Timeout = str::parse,
    check_timeout: Timeout = str::parse,
    max_candidate_size: Size = str::parse,
    labels: List = list,
    memory: Size = str::parse,
    ranking: Ranking = choice,
    weights: Weights,
    rules: Vec<Rule>,
    close_calls: CloseCalls = choice,
    max_risk: Risk = str::parse,
    first: bool = switch,
    repair: bool = switch,
    repair_models: List = list,
    test_writer: String = text,
    judge: String = text,
    judge_mode: JudgeMode = choice,
    judge_votes: NonZeroU32 = count,
    judge_timeout: Timeout = str::parse,
    reuse_results: Timeout = str::parse,
    budget: Dollars = str::parse,
    token_budget: Tokens = str::parse,
    attempt_budget: Dollars = str::parse,
    attempt_tokens: Tokens = str::parse,
    allow_secrets: List = list,
    branch_prefix: String = text,
    draft: bool = switch,
    grants: Vec<PullGrant>,
    env: List = list,
    writable: List = list,
    readable: List = list,
    network: Networks = str::parse,
    permissions: Permissions = choice,
    job_memory: Size = str::parse,
    job_processes: NonZeroU32 = count,
    job_disk: Size = str::parse,
    image: String = text,
    sql: bool = switch,
    project_database: String = text,
    capacity: NonZeroU32 = count,
    governor: Governor = choice,
    provider_limits: ProviderLimits = str::parse,
    confine: bool = switch,
    copy_on_write: bool = switch,
    cooldown: Timeout = str::parse,
    disk_quota: Size = str::parse,
    retention: Timeout = str::parse,
    ledger_retention: Timeout = str::parse,
    prices: BTreeMap<String, regatta_money::Entry>,
    require_budget: bool = switch,
    daily_budget: Dollars = str::parse,
    monthly_budget: Dollars = str::parse,
    daily_tokens: Tokens = str::parse,
    monthly_tokens: Tokens = str::parse,
    holders: BTreeMap<String, Holder>,
    approve_above: Dollars = str::parse,
    webhook: Url = str::parse,
    webhook_secret: SigningKey = str::parse,
    notify_command: String = text,
    console_url: Url = str::parse,
    remind_after: Timeout = str::parse,
}

impl Config {
    /// Every layer but the flags. `given` stands in for the `regatta.toml` at `repository`.
    pub fn load(given: Option<&Path>, repository: Option<&Path>) -> Result<Self> {
        let project = repository.filter(|_| given.is_none()).map(|root| root.join(FILE_NAME));
        Self::read_if_there(project, false)?.among_other_layers(given)
    }

    /// A repository's settings with the variables over them, and the user's own config under them.
    /// `given` stands in for them.
    pub(crate) fn among_other_layers(self, given: Option<&Path>) -> Result<Self> {
        let users = Self::read_if_there(user_config_path(), true)?;
        let project = match given {
            Some(path) => Self::read(path, true)?,
            None => self.within_budgets_of(&users),
        };
        Ok(Self::from_variables()?.over(project.with_agents_of(&users)).over(users))
    }

    fn read_if_there(path: Option<PathBuf>, trusted: bool) -> Result<Self> {
        path.filter(|path| path.exists())
            .map_or(Ok(Self::default()), |path| Self::read(&path, trusted))
    }

    fn read(path: &Path, trusted: bool) -> Result<Self> {
        let text = text_file::read_text(path, MAX_BYTES)?;
        let is_vouched_for =
            || Some(fs_err::read_to_string(trust_file(path).ok()?).ok()? == ids::sha256(&text));
        Self::parse(&text, path, trusted || is_vouched_for() == Some(true))
    }

    /// Lets a repository's file, as it is now, set what only the user's own may. Returns those of its settings.
    pub fn trust(path: &Path) -> Result<toml::Table> {
        let (text, file) = (text_file::read_text(path, MAX_BYTES)?, trust_file(path)?);
        let giving =
            Vec::from_iter(Self::parse(&text, path, true)?.giving_keys().map(|parsed| parsed.0));
        fs_err::create_dir_all(file.with_file_name(""))?;
        fs_err::write(file, ids::sha256(&text))?;
        let mut keys: toml::Table = toml::from_str(&text).unwrap_or_default();
        keys.retain(|key, _| {
            USER_ONLY.contains(&key)
                || giving.iter().any(|given| given.split('.').next() == Some(key))
        });
        Ok(keys)
    }

    fn parse(text: &str, path: &Path, trusted: bool) -> Result<Self> {
        let file = TomlFile { path, text };
        let config: Self = file.parse(
            "docs/reference/configuration.md",
            "[weights], [network], [[rules]], [[grants]], [custom_agents.NAME], [prices.MODEL] and [holders.NAME]",
        )?;
        let keys: toml::Table = toml::from_str(text).unwrap_or_default();
        let own = USER_ONLY
            .iter()
            .filter(|key| keys.contains_key(**key))
            .map(|key| ((*key).to_owned(), String::new()));
        let claimed = own.chain(config.giving_keys()).next();
        match claimed.filter(|_| !trusted) {
            Some((key, value)) => Err(file
                .fault(&key, &format!("a repository cannot set `{key}`{value}"))
                .with_hint(format!(
                    "move it to {}, or read this file and run `regatta trust`",
                    user_config_path().unwrap_or_default().display()
                ))),
            None => Ok(config),
        }
    }
}

/// Has the digest of the text that was trusted at a path.
pub fn trust_file(path: &Path) -> Result<PathBuf> {
    let name = ids::sha256(std::path::absolute(path)?.as_os_str().as_encoded_bytes());
    Ok(Home::open()?.path().join("trusted").join(name))
}

/// Where the user's own settings are.
pub fn user_config_path() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("regatta/config.toml"))
}

fn variable<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let name = format!("REGATTA_{}", name.to_uppercase());
    let value = std::env::var_os(&name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| parse(&value.to_string_lossy())).transpose();
    parsed.map_err(|cause| {
        Error::bad_input(format!("{name}: {cause}")).with_hint("correct or unset the variable")
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(text, Path::new("regatta.toml"), false)
    }

    #[test]
    fn a_list_may_be_one_string_and_a_choice_any_case() {
        let config = parse("checks = 'make'\npick = 'Manual'\ntimeout = '1h30m'").unwrap();
        assert_eq!(List::values(config.checks), ["make"]);
        assert_eq!(
            (config.pick, config.timeout),
            (Some(Pick::Manual), Some(Timeout(Duration::from_secs(5400))))
        );
    }

    #[test]
    fn a_fault_is_given_with_its_line() {
        for (text, message, hint) in [
            ("\nchekcs = []", "regatta.toml:2: unknown key `chekcs`", "did you mean `checks`?"),
            (
                "Check-Timeout = '1s'",
                "regatta.toml:1: unknown key `Check-Timeout`",
                "did you mean `check_timeout`?",
            ),
            (
                "\n\ntimeout = 'soon'",
                "regatta.toml:3: `soon` is not a duration",
                "correct that line",
            ),
            (
                "pick = 'best'",
                "regatta.toml:1: `best` is not one of auto, manual",
                "correct that line",
            ),
            ("checks = 3", "regatta.toml:1: expected a string or a list", "correct that line"),
            ("setup = 'a'\nchecks = ['b", "regatta.toml:2: ", "correct that line"),
            (
                "\nwritable = ['/']",
                "regatta.toml:2: a repository cannot set `writable`",
                "move it to",
            ),
        ] {
            let error = parse(text).unwrap_err();
            assert!(
                error.message.starts_with(message) && error.hint.starts_with(hint),
                "{error:?}"
            );
        }
    }
}
