//! Codex's settings and key, and what a job gets of them.

use std::io;

use toml::{Table, Value};

use crate::home::{self, variable};
use crate::{Environment, Invocation, Kind, Provider, Surroundings};

const KEY: &str = "CODEX_API_KEY";
pub const LOGIN: &str = "auth.json";
const SHARED: [&str; 6] = ["agents", "hooks", "hooks.json", "plugins", "prompts", "rules"];
/// Ways for a provider to get a key that a proxy cannot take over.
const OTHER_KEYS: [&str; 4] = ["auth", "aws", "env_http_headers", "requires_openai_auth"];

/// Whether it would use a key from `env`, and so need no login.
pub fn has_key(env: &Environment) -> bool {
    env.contains_key(KEY) || provider_variables(env).iter().any(|name| env.contains_key(name))
}

/// The variables from which the user's own providers take their keys and headers.
pub fn provider_variables(env: &Environment) -> Vec<String> {
    let config = config(env);
    let providers = config.get("model_providers").and_then(Value::as_table);
    let names = providers.into_iter().flat_map(Table::values).flat_map(|provider| {
        let headers = provider.get("env_http_headers").and_then(Value::as_table);
        provider.get("env_key").into_iter().chain(headers.into_iter().flat_map(Table::values))
    });
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}

pub fn provider(env: &Environment) -> Option<Provider> {
    let config = config(env);
    let text = |table: &Table, key| table.get(key)?.as_str().map(str::to_owned);
    let Some(name) = provider_name(&config) else {
        let base_url = text(&config, "openai_base_url").or(variable(env, "OPENAI_BASE_URL"));
        let key = variable(env, KEY).or_else(|| key_of_login(env))?;
        let base_url = base_url.unwrap_or("https://api.openai.com/v1".to_owned());
        return Some(Provider { base_url, key: Some(key) });
    };
    let own = config.get("model_providers")?.get(name)?.as_table()?;
    let is_used = |key: &&str| own.get(*key).is_some_and(|value| value.as_bool() != Some(false));
    let key = match text(own, "env_key") {
        Some(name) => Some(variable(env, &name)?),
        None if OTHER_KEYS.iter().any(is_used) || own.contains_key("http_headers") => return None,
        None => text(own, "experimental_bearer_token"),
    };
    Some(Provider { base_url: text(own, "base_url")?, key })
}

pub fn furnish(around: &Surroundings, mut invocation: Invocation) -> io::Result<Invocation> {
    let Surroundings { env, home: own, route, is_limited, .. } = *around;
    let users = Kind::Codex.users_home(env).unwrap_or_default();
    home::link(&users, own, |name| {
        SHARED.contains(&name) || name.ends_with(".md") || (name == LOGIN && route.is_none())
    })?;
    home::link(&users.join("skills"), &own.join("skills"), |name| name != ".system")?;
    invocation.set.insert("CODEX_HOME".to_owned(), own.into());
    let Some(route) = route else {
        // Codex rewrites the file in place, so a refresh reaches the user's own.
        invocation.writable.push(users.join(LOGIN));
        invocation
            .hosts
            .extend(["chatgpt.com", "*.chatgpt.com", "*.openai.com"].map(str::to_owned));
        // As it is, so that Codex can say what is wrong with one that does not parse.
        home::write(&own.join("config.toml"), &config_text(env))?;
        return Ok(invocation);
    };

    let mut config = config(env);
    let name = provider_name(&config).map(str::to_owned);
    match name.and_then(|name| config.get_mut("model_providers")?.get_mut(&name)?.as_table_mut()) {
        Some(provider) => {
            let variable =
                provider.get("env_key").and_then(Value::as_str).unwrap_or("REGATTA_PROXY_KEY");
            let variable = variable.to_owned();
            provider.remove("experimental_bearer_token");
            provider.insert("base_url".to_owned(), route.url.into());
            provider.insert("env_key".to_owned(), variable.clone().into());
            invocation.set.insert(variable, route.key.into());
        }
        None => {
            config.insert("openai_base_url".to_owned(), route.url.into());
            invocation.set.insert(KEY.to_owned(), route.key.into());
        }
    }
    if is_limited {
        config.insert("web_search".to_owned(), "disabled".into());
        config.remove("service_tier");
    }
    route.apply(provider(env), env, &mut invocation);
    home::write(&own.join("config.toml"), &config.to_string())?;
    Ok(invocation)
}

/// The provider that is in use, unless it is OpenAI.
fn provider_name(config: &Table) -> Option<&str> {
    let of_profile =
        || config.get("profiles")?.get(config.get("profile")?.as_str()?)?.get("model_provider");
    of_profile().or(config.get("model_provider"))?.as_str().filter(|name| *name != "openai")
}

/// The key that `codex login --with-api-key` stored.
fn key_of_login(env: &Environment) -> Option<String> {
    let text = fs_err::read_to_string(Kind::Codex.users_home(env)?.join(LOGIN)).ok()?;
    let login: serde_json::Value = serde_json::from_str(&text).ok()?;
    login["OPENAI_API_KEY"].as_str().filter(|_| login["tokens"].is_null()).map(str::to_owned)
}

fn config(env: &Environment) -> Table {
    config_text(env).trim_start_matches('\u{feff}').parse().unwrap_or_default()
}

fn config_text(env: &Environment) -> String {
    let file = Kind::Codex.users_home(env).map(|users| users.join("config.toml"));
    file.and_then(|file| fs_err::read_to_string(file).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use regatta_proto::Agent;

    use super::*;
    use crate::{Route, bare};

    const MINE: &str =
        "model_provider = 'mine'\n[model_providers.mine]\nbase_url = 'http://mine/v1'\n";

    fn user(files: &[(&str, &str)]) -> (tempfile::TempDir, Environment) {
        let users = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs_err::write(users.path().join(name), text).unwrap());
        let keys =
            ["MY_KEY", "OPENAI_API_KEY", "OTHER_KEY"].map(|name| (name.into(), "real".into()));
        let env = Environment::from_iter(
            keys.into_iter().chain([("CODEX_HOME".into(), users.path().into())]),
        );
        (users, env)
    }

    #[test]
    fn a_proxy_stands_in_for_a_key_and_not_for_a_login() {
        let key = |files: &[(&str, &str)]| provider(&user(files).1).map(|it| it.key);
        assert_eq!(key(&[(LOGIN, r#"{"OPENAI_API_KEY": "k"}"#)]), Some(Some("k".into())));
        assert_eq!(key(&[(LOGIN, r#"{"OPENAI_API_KEY": "k", "tokens": {}}"#)]), None);
        assert_eq!(key(&[("config.toml", MINE)]), Some(None));
        assert_eq!(key(&[("config.toml", &format!("{MINE}requires_openai_auth = true"))]), None);
    }

    #[test]
    fn a_provider_of_the_users_gets_its_key_or_the_throwaway_one() {
        let (users, env) = user(&[("config.toml", &format!("{MINE}env_key = 'MY_KEY'"))]);
        let own = users.path().join("job");
        let direct = Kind::Codex.invocation(&Agent::default(), &bare(&env, &own)).unwrap();
        assert_eq!(direct.env, ["CODEX_HOME", "OPENAI_API_KEY", "MY_KEY"]);

        let route = Some(Route { url: "http://proxy", key: "throwaway" });
        let routed = Kind::Codex
            .invocation(&Agent::default(), &Surroundings { route, ..bare(&env, &own) })
            .unwrap();
        assert_eq!([&routed.set["MY_KEY"], &routed.set["OPENAI_API_KEY"]], ["throwaway"; 2]);
        assert!(fs_err::read_to_string(own.join("config.toml")).unwrap().contains("http://proxy"));
    }
}
