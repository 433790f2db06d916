//! A subscription's login. A job is lent a copy, and a refresh of either reaches the other.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use crate::json;
use crate::keychain;

/// Agents refresh a token some minutes before it expires.
const MARGIN: Duration = Duration::from_secs(10 * 60);

/// The user's own login.
#[derive(Clone, Debug)]
pub struct Login {
    /// The name that the copy has to have in a job's home.
    pub file_name: &'static str,
    pub(crate) store: Store,
}

#[derive(Clone, Debug)]
pub(crate) enum Store {
    File(PathBuf),
    /// One provider's entry in a file that has others'.
    Entry(PathBuf, String),
    Keychain(keychain::Item),
}

impl Login {
    /// The variable that tells Claude Code which folder has its login.
    pub const CLAUDES_FOLDER: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";

    /// The one in this file of the user's `folder`, if there is one.
    pub(crate) fn in_file(folder: PathBuf, file_name: &'static str) -> Option<Self> {
        let file = fs_err::canonicalize(folder.join(file_name)).ok()?;
        Some(Self { file_name, store: Store::File(file) })
    }

    /// How often it is worth reading. The Keychain takes a process each time.
    pub fn read_interval(&self) -> Duration {
        Duration::from_millis(if matches!(self.store, Store::Keychain(_)) { 2000 } else { 200 })
    }

    /// What a job's copy holds; nothing once the user has logged out.
    pub fn read(&self) -> Option<String> {
        match &self.store {
            Store::File(file) => fs_err::read_to_string(file).ok(),
            Store::Entry(file, name) => {
                Some(serde_json::json!({name: json::object(file).get(name)?}).to_string())
            }
            Store::Keychain(item) => item.read(),
        }
    }

    /// Takes over a job's refreshed copy.
    pub fn write(&self, copy: &str) -> io::Result<()> {
        let (file, text) = match &self.store {
            Store::Keychain(item) => return item.write(copy),
            Store::File(file) => (file, copy.to_owned()),
            Store::Entry(file, name) => {
                let (mut all, copy) = (json::object(file), json::parse_object(copy.to_owned()));
                // Another kind of entry could make the agent fetch settings, and so run code.
                for field in ["access", "refresh", "expires"] {
                    json::merge(&mut all, serde_json::json!({name: {field: copy[name][field]}}));
                }
                (file, format!("{all:#}"))
            }
        };
        let mut draft = tempfile::NamedTempFile::new_in(file.with_file_name(""))?;
        draft.write_all(text.as_bytes())?;
        Ok(draft.persist(file).map(drop)?)
    }

    /// Its tokens, to be kept out of logs.
    pub fn secrets(&self) -> Vec<String> {
        let login = json::parse_object(self.read().unwrap_or_default());
        let is_secret = |name: &str| {
            let name = name.to_lowercase();
            ["token", "key", "access", "refresh"].iter().any(|end| name.ends_with(end))
        };
        let fields = levels(&login).filter_map(Value::as_object).flatten();
        let secrets = fields.filter(|(name, _)| is_secret(name));
        secrets.filter_map(|(_, value)| Some(value.as_str()?.to_owned())).collect()
    }

    /// Whether an agent that starts now would refresh it. A token for that is good for one use, so two must not try at once.
    pub fn is_due(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let expires = self.read().and_then(|login| Self::expiry(&login));
        expires.is_some_and(|seconds| seconds < (now + MARGIN).as_secs())
    }

    /// When the token in a login's text expires, in seconds since 1970.
    pub fn expiry(login: &str) -> Option<u64> {
        levels(&serde_json::from_str(login).ok()?).find_map(own_expiry)
    }

    /// The text of a `login` with the tokens that `other` has refreshed, if it has any. Claude
    /// Code keeps its MCP servers' tokens beside its own.
    pub fn refreshed(login: &str, other: &str) -> Option<String> {
        let mut login = serde_json::from_str(login).ok()?;
        take_later(&mut login, &serde_json::from_str(other).ok()?).then(|| login.to_string())
    }
}

/// Of the token directly in an object, in seconds since 1970.
fn own_expiry(object: &Value) -> Option<u64> {
    let in_token = || {
        let claims = object["tokens"]["access_token"].as_str()?.split('.').nth(1)?;
        serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?["exp"]
            .as_u64()
    };
    let millis =
        ["expiresAt", "expiry_date", "expires"].iter().find_map(|name| object[name].as_f64());
    millis.map(|millis| millis as u64 / 1000).or_else(in_token)
}

/// Says whether it has taken anything.
fn take_later(own: &mut Value, other: &Value) -> bool {
    match (own_expiry(own), own) {
        (Some(expiry), own) if Some(expiry) < own_expiry(other) => {
            *own = other.clone();
            true
        }
        (None, Value::Object(fields)) => {
            fields.iter_mut().fold(false, |any, (name, own)| take_later(own, &other[name]) | any)
        }
        _ => false,
    }
}

/// A login, and the objects directly inside it.
fn levels(login: &Value) -> impl Iterator<Item = &Value> {
    [login].into_iter().chain(login.as_object().into_iter().flat_map(|fields| fields.values()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_token_is_taken_from_the_side_that_has_refreshed_it() {
        let login = |own: u64, server: u64| {
            json!({"claudeAiOauth": {"expiresAt": own}, "mcpOAuth": {"a": {"expiresAt": server}}})
                .to_string()
        };
        assert_eq!(
            Login::refreshed(&login(2000, 1000), &login(1000, 3000)),
            Some(login(2000, 3000))
        );
        assert_eq!(Login::refreshed(&login(2000, 1000), &login(1000, 1000)), None);
        assert_eq!(Login::refreshed(&login(2000, 1000), "{\"half"), None);
    }

    #[test]
    fn a_job_gets_one_entry_and_can_only_refresh_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let entry = |token, expires| json!({"type": "oauth", "access": token, "refresh": token, "expires": expires});
        let other = json!({"type": "api", "key": "real"});
        fs_err::write(&file, json!({"a": entry("old", 1000), "b": other}).to_string()).unwrap();
        let login = Login { file_name: "", store: Store::Entry(file.path().into(), "a".into()) };
        assert_eq!(login.secrets(), ["old", "old"]);
        assert_eq!(Login::expiry(&login.read().unwrap()), Some(1));

        let copy = json!({"a": entry("new", 2000), "b": {}, "http://else": {"type": "wellknown"}});
        login.write(&copy.to_string()).unwrap();
        assert_eq!(json::object(file.path()), json!({"a": entry("new", 2000), "b": other}));
    }
}
