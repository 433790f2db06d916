//! The key that Claude Code would use, so that a proxy can use it in its place.
//!
//! It prefers a cloud, then each of [`KEYS`], then `apiKeyHelper`, then a subscription, and last
//! the key that a Console login has saved.

use std::path::Path;

use serde_json::{Value, json};

use super::cloud;
use super::home::{local_settings, state_file, users_settings};
use super::login::{self, LOGIN};
use crate::home::{self, variable};
use crate::json::{self, items, object, variables_in};
use crate::{Environment, KeyCommand, Kind, Provider, Setup};

pub const BASE_URL: &str = "ANTHROPIC_BASE_URL";
pub const KEYS: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];
pub const API: &str = "https://api.anthropic.com";
/// An administrator's settings, which beat all that a job is given.
const MANAGED: [&str; 2] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
];

/// Those that its settings set, which come before its environment, and a key that its login has saved.
pub fn variables(setup: &Setup) -> Environment {
    let (host, layers) = (&setup.env, [users_settings(&setup.env), local_settings(setup)]);
    let mut set: Environment =
        layers.iter().flat_map(|settings| variables_in(&settings["env"])).collect();
    let others = [KEYS[0], KEYS[1], "CLAUDE_CODE_OAUTH_TOKEN"];
    if others.iter().all(|name| variable(host, name).or(variable(&set, name)).is_none())
        && helper(setup).is_none()
    {
        set.extend(saved_key(host).map(|key| (KEYS[1].to_owned(), key.into())));
    }
    set
}

/// That of a Console account, unless there is a subscription too.
fn saved_key(env: &Environment) -> Option<String> {
    let in_file = || {
        // The file is large, and seldom has one.
        let state =
            Some(home::read(&state_file(env))).filter(|text| text.contains("primaryApiKey"))?;
        json::parse_object(state)["primaryApiKey"].as_str().map(str::to_owned)
    };
    let key = login::in_keychain(env, "Claude Code").map(|(key, _)| key).or_else(in_file)?;
    let login = match login::in_keychain(env, "Claude Code-credentials") {
        Some((login, _)) => json::parse_object(login),
        None => object(&Kind::Claude.users_home(env)?.join(LOGIN)),
    };
    (!items(&login["claudeAiOauth"]["scopes"]).contains(&json!("user:inference"))).then_some(key)
}

fn helper(setup: &Setup) -> Option<String> {
    let layers = [local_settings(setup), users_settings(&setup.env)];
    let line = layers.iter().find_map(|settings| settings["apiKeyHelper"].as_str())?;
    (!line.trim().is_empty()).then(|| line.to_owned())
}

/// `apiKeyHelper`, unless a variable has a key.
pub fn command(setup: &Setup) -> Option<KeyCommand> {
    let env = &setup.env;
    let line = helper(setup).filter(|_| KEYS.iter().all(|name| variable(env, name).is_none()))?;
    let millis =
        variable(env, "CLAUDE_CODE_API_KEY_HELPER_TTL_MS").and_then(|text| text.parse().ok());
    Some(KeyCommand {
        words: vec!["/bin/sh".to_owned(), "-c".to_owned(), line],
        folder: setup.checkout.roots.first().cloned().or(env.get("HOME").map(Into::into))?,
        lifetime: KeyCommand::lifetime_of(millis),
    })
}

pub fn provider(setup: &Setup) -> Option<Provider> {
    let env = &setup.env;
    let key = KEYS.iter().find_map(|name| variable(env, name));
    let is_managed = MANAGED.iter().any(|file| routes_calls(&object(Path::new(file))));
    let can_be_proxied =
        cloud::in_use(env).is_none() && !is_managed && (key.is_some() || command(setup).is_some());
    can_be_proxied
        .then(|| Provider { base_url: variable(env, BASE_URL).unwrap_or(API.to_owned()), key })
}

/// Whether settings say where calls go, or with what key.
fn routes_calls(settings: &Value) -> bool {
    let set: Environment = variables_in(&settings["env"]);
    !settings["apiKeyHelper"].is_null()
        || cloud::in_use(&set).is_some()
        || [BASE_URL, KEYS[0], KEYS[1]].iter().any(|name| set.contains_key(*name))
}
