//! Settings, in layers: a flag beats a variable, which beats `regatta.toml`, which beats the
//! user's own config.

mod values;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::text_file;
use values::choice;
pub use values::{Kind, List, Pick, Size, Timeout};

const MAX_BYTES: usize = 1 << 20;
/// These widen what a job can reach or are about the machine, so a repository that was merely
/// cloned must not set them.
const USER_ONLY: [&str; 8] = [
    "env",
    "writable",
    "capacity",
    "confine",
    "cooldown",
    "disk_quota",
    "retention",
    "ledger_retention",
];

/// One layer of settings. What it leaves out falls to the next.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub agents: Option<List>,
    pub attempts: Option<NonZeroU32>,
    pub approaches: Option<List>,
    pub checks: Option<List>,
    pub setup: Option<String>,
    pub setup_inputs: Option<List>,
    pub build_folders: Option<List>,
    pub kind: Option<Kind>,
    pub pick: Option<Pick>,
    pub timeout: Option<Timeout>,
    pub idle_timeout: Option<Timeout>,
    pub check_timeout: Option<Timeout>,
    pub max_candidate_size: Option<Size>,
    pub labels: Option<List>,
    pub memory: Option<Size>,
    pub env: Option<List>,
    pub writable: Option<List>,
    pub capacity: Option<NonZeroU32>,
    pub confine: Option<bool>,
    pub cooldown: Option<Timeout>,
    pub disk_quota: Option<Size>,
    pub retention: Option<Timeout>,
    pub ledger_retention: Option<Timeout>,
}

impl Config {
    /// Every layer but the flags. `given` stands in for the `regatta.toml` at `repository`.
    pub fn load(given: Option<&Path>, repository: Option<&Path>) -> Result<Self> {
        let found = |path: Option<PathBuf>, trusted| match path.filter(|path| path.exists()) {
            Some(path) => Self::read(&path, trusted),
            None => Ok(Self::default()),
        };
        let project = match given {
            Some(path) => Self::read(path, true)?,
            None => found(repository.map(|root| root.join("regatta.toml")), false)?,
        };
        Ok(Self::from_variables()?.over(project).over(found(user_config_path(), true)?))
    }

    pub fn over(self, under: Self) -> Self {
        Self {
            agents: self.agents.or(under.agents),
            attempts: self.attempts.or(under.attempts),
            approaches: self.approaches.or(under.approaches),
            checks: self.checks.or(under.checks),
            setup: self.setup.or(under.setup),
            setup_inputs: self.setup_inputs.or(under.setup_inputs),
            build_folders: self.build_folders.or(under.build_folders),
            kind: self.kind.or(under.kind),
            pick: self.pick.or(under.pick),
            timeout: self.timeout.or(under.timeout),
            idle_timeout: self.idle_timeout.or(under.idle_timeout),
            check_timeout: self.check_timeout.or(under.check_timeout),
            max_candidate_size: self.max_candidate_size.or(under.max_candidate_size),
            labels: self.labels.or(under.labels),
            memory: self.memory.or(under.memory),
            env: self.env.or(under.env),
            writable: self.writable.or(under.writable),
            capacity: self.capacity.or(under.capacity),
            confine: self.confine.or(under.confine),
            cooldown: self.cooldown.or(under.cooldown),
            disk_quota: self.disk_quota.or(under.disk_quota),
            retention: self.retention.or(under.retention),
            ledger_retention: self.ledger_retention.or(under.ledger_retention),
        }
    }

    fn from_variables() -> Result<Self> {
        let list = |text: &str| {
            Ok(List::Many(
                text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect(),
            ))
        };
        let count = |text: &str| {
            text.parse().map_err(|_| format!("`{text}` is not a whole number above zero"))
        };
        let switch = |text: &str| {
            text.to_lowercase().parse().map_err(|_| format!("`{text}` is not `true` or `false`"))
        };
        Ok(Self {
            agents: variable("AGENTS", list)?,
            attempts: variable("ATTEMPTS", count)?,
            approaches: variable("APPROACHES", list)?,
            checks: variable("CHECKS", list)?,
            setup: variable("SETUP", |text| Ok(text.to_owned()))?,
            setup_inputs: variable("SETUP_INPUTS", list)?,
            build_folders: variable("BUILD_FOLDERS", list)?,
            kind: variable("KIND", choice)?,
            pick: variable("PICK", choice)?,
            timeout: variable("TIMEOUT", str::parse)?,
            idle_timeout: variable("IDLE_TIMEOUT", str::parse)?,
            check_timeout: variable("CHECK_TIMEOUT", str::parse)?,
            max_candidate_size: variable("MAX_CANDIDATE_SIZE", str::parse)?,
            labels: variable("LABELS", list)?,
            memory: variable("MEMORY", str::parse)?,
            env: variable("ENV", list)?,
            writable: variable("WRITABLE", list)?,
            capacity: variable("CAPACITY", count)?,
            confine: variable("CONFINE", switch)?,
            cooldown: variable("COOLDOWN", str::parse)?,
            disk_quota: variable("DISK_QUOTA", str::parse)?,
            retention: variable("RETENTION", str::parse)?,
            ledger_retention: variable("LEDGER_RETENTION", str::parse)?,
        })
    }

    fn read(path: &Path, trusted: bool) -> Result<Self> {
        Self::parse(&text_file::read_text(path, MAX_BYTES)?, path, trusted)
    }

    fn parse(text: &str, path: &Path, trusted: bool) -> Result<Self> {
        let fault = |offset: usize, cause: &str| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            Error::bad_input(format!("{}:{line}: {cause}", path.display()))
        };
        let explain = |error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            match unknown_key(error.message()) {
                Some((key, _)) if text[..offset].ends_with('[') => {
                    fault(offset, &format!("unknown table `{key}`"))
                        .with_hint("every key goes at the top level")
                }
                Some((key, nearest)) => fault(offset, &format!("unknown key `{key}`"))
                    .with_hint(format!("did you mean `{nearest}`?")),
                None => fault(
                    offset,
                    &error.message().trim().replace("a nonzero u32", "a whole number above zero"),
                )
                .with_hint("correct that line; docs/configuration.md has every key"),
            }
        };
        let config = toml::from_str(text).map_err(explain)?;
        let table = toml::de::DeTable::parse(text).map_err(explain)?;
        match table
            .get_ref()
            .keys()
            .find(|key| !trusted && USER_ONLY.contains(&key.get_ref().as_ref()))
        {
            Some(key) => Err(fault(
                key.span().start,
                &format!("a repository cannot set `{}`", key.get_ref()),
            )
            .with_hint(format!(
                "move it to {}, or vouch for this file with --config",
                user_config_path().unwrap_or_default().display()
            ))),
            None => Ok(config),
        }
    }
}

fn user_config_path() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("regatta/config.toml"))
}

fn variable<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let name = format!("REGATTA_{name}");
    let value = std::env::var_os(&name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| parse(&value.to_string_lossy())).transpose();
    parsed.map_err(|cause| {
        Error::bad_input(format!("{name}: {cause}")).with_hint("correct or unset the variable")
    })
}

/// From serde's "unknown field `x`, expected one of `a`, `b`": the key, and the nearest valid one.
fn unknown_key(message: &str) -> Option<(&str, &str)> {
    let (key, valid) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let likeness = |name: &str| strsim::jaro_winkler(&key.to_lowercase(), name);
    Some((
        key,
        valid.split('`').skip(1).step_by(2).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?,
    ))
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
