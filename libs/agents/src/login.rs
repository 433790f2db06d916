//! A subscription's login, which the jobs of an agent share with the user.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use crate::{Environment, Kind, claude, codex};

/// Both agents refresh a token some minutes before it expires.
const MARGIN: Duration = Duration::from_secs(10 * 60);

/// The file that has it.
pub struct Login(PathBuf);

impl Login {
    /// The variable that tells Claude Code which folder has its login.
    pub const CLAUDES_FOLDER: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";

    /// That of an agent which has one.
    pub fn of(kind: Kind, env: &Environment) -> Option<Self> {
        let name = if kind == Kind::Claude { claude::home::LOGIN } else { codex::home::LOGIN };
        Some(Self(kind.users_home(env)?.join(name))).filter(|it| it.0.exists())
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0
    }

    fn read(&self) -> Value {
        serde_json::from_slice(&fs_err::read(&self.0).unwrap_or_default()).unwrap_or_default()
    }

    /// Its tokens, to be kept out of logs.
    pub fn secrets(&self) -> Vec<String> {
        let login = self.read();
        let fields = [&login, &login["claudeAiOauth"], &login["tokens"]]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten();
        let is_secret =
            |name: &str| name.to_lowercase().ends_with("token") || name.ends_with("KEY");
        fields
            .filter(|(name, _)| is_secret(name))
            .filter_map(|(_, value)| Some(value.as_str()?.to_owned()))
            .collect()
    }

    /// Whether an agent that starts now would refresh it. A token for that is good for one use, so two must not try at once.
    pub fn is_due(&self) -> bool {
        let expires = Self::expiry(&self.read());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        expires.is_some_and(|seconds| seconds < (now + MARGIN).as_secs())
    }

    /// When the token in such a file's content expires, in seconds since 1970.
    pub fn expiry(login: &Value) -> Option<u64> {
        let in_token = || {
            let claims = BASE64_URL_SAFE_NO_PAD
                .decode(login["tokens"]["access_token"].as_str()?.split('.').nth(1)?)
                .ok()?;
            serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_u64()
        };
        login["claudeAiOauth"]["expiresAt"].as_u64().map(|millis| millis / 1000).or_else(in_token)
    }
}
