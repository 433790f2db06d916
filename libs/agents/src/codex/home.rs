//! Codex's settings and key, and what a job gets of them.

use std::io;
use std::path::Path;

use toml::{Table, Value};

use crate::home::{self, variable};
use crate::{Environment, Invocation, KeyCommand, Kind, Login, Provider, Setup, Surroundings};

const KEY: &str = "CODEX_API_KEY";
const LOGIN: &str = "auth.json";
const SHARED: [&str; 6] = ["agents", "hooks", "hooks.json", "plugins", "prompts", "rules"];
/// It reads the first of these that a folder has.
const INSTRUCTIONS: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];

/// Those of the `.env` in its home, which beat its environment. It takes none of its own from there.
pub fn variables(host: &Environment) -> Environment {
    let mut set = home::dotenv(&Kind::Codex.users_home(host).unwrap_or_default().join(".env"));
    set.retain(|name, _| !name.to_uppercase().starts_with("CODEX_"));
    set
}

/// Whether it would use a key from its environment, and so need no login.
pub fn has_key(setup: &Setup) -> bool {
    let named = variables_named_in(&config(setup), "model_providers");
    setup.env.contains_key(KEY)
        || key_command(setup).is_some()
        || named.iter().any(|name| setup.env.contains_key(name))
}

/// The variables that the user has given it, its providers or its MCP servers.
pub fn named_variables(setup: &Setup) -> Vec<String> {
    let config = config(setup);
    let named = ["model_providers", "mcp_servers"].map(|table| variables_named_in(&config, table));
    named.concat().into_iter().chain(variables(&setup.env).into_keys()).collect()
}

fn variables_named_in(config: &Table, table: &str) -> Vec<String> {
    let entries = config.get(table).and_then(Value::as_table).into_iter().flat_map(Table::values);
    let is_on = |entry: &&Value| entry.get("enabled").and_then(Value::as_bool) != Some(false);
    let names = entries.filter(is_on).flat_map(|entry| {
        let headers = entry.get("env_http_headers").and_then(Value::as_table);
        let listed = entry.get("env_vars").and_then(Value::as_array).into_iter().flatten();
        let single =
            ["env_key", "bearer_token_env_var"].into_iter().filter_map(|key| entry.get(key));
        single.chain(listed).chain(headers.into_iter().flat_map(Table::values))
    });
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}

pub fn provider(setup: &Setup) -> Option<Provider> {
    let (env, config) = (&setup.env, config(setup));
    let text = |table: &Table, key| table.get(key)?.as_str().map(str::to_owned);
    let Some(name) = provider_name(&config) else {
        let base_url = text(&config, "openai_base_url").or(variable(env, "OPENAI_BASE_URL"));
        let key = variable(env, KEY).or_else(|| key_of_login(env))?;
        let base_url = base_url.unwrap_or("https://api.openai.com/v1".to_owned());
        return Some(Provider { base_url, key: Some(key) });
    };
    let own = config.get("model_providers")?.get(name)?.as_table()?;
    let key = match text(own, "env_key") {
        Some(name) => Some(variable(env, &name)?),
        // Each request is signed for its host.
        None if own.contains_key("aws") => return None,
        None if own.get("requires_openai_auth") == Some(&true.into()) => {
            Some(variable(env, KEY).or_else(|| key_of_login(env))?)
        }
        None => {
            match (authorization(own, "env_http_headers"), authorization(own, "http_headers")) {
                (Some(name), _) => Some(variable(env, name)?.strip_prefix("Bearer ")?.to_owned()),
                (_, Some(value)) => Some(value.strip_prefix("Bearer ")?.to_owned()),
                _ => text(own, "experimental_bearer_token"),
            }
        }
    };
    Some(Provider { base_url: text(own, "base_url")?, key })
}

/// What one of a provider's tables of headers has for `Authorization`.
fn authorization<'a>(provider: &'a Table, table: &str) -> Option<&'a str> {
    let mut headers = provider.get(table)?.as_table()?.iter();
    headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization"))?.1.as_str()
}

/// The `auth` of the provider that is in use.
pub fn key_command(setup: &Setup) -> Option<KeyCommand> {
    let config = config(setup);
    let auth = config.get("model_providers")?.get(provider_name(&config)?)?.get("auth")?;
    let args = auth.get("args").and_then(Value::as_array).into_iter().flatten();
    let words = [auth.get("command")?].into_iter().chain(args).filter_map(Value::as_str);
    let folder = auth.get("cwd").and_then(Value::as_str).unwrap_or_default();
    Some(KeyCommand {
        words: words.map(str::to_owned).collect(),
        folder: Kind::Codex.users_home(&setup.env)?.join(folder),
        lifetime: match auth.get("refresh_interval_ms").and_then(Value::as_integer) {
            Some(0) => std::time::Duration::MAX,
            millis => KeyCommand::lifetime_of(millis.map(i64::unsigned_abs)),
        },
    })
}

pub fn furnish(around: &Surroundings, mut invocation: Invocation) -> io::Result<Invocation> {
    let Surroundings { setup, home: own, is_limited, .. } = *around;
    let users = Kind::Codex.users_home(&setup.env).unwrap_or_default();
    home::link(&users, own, |name| {
        SHARED.contains(&name) || name.ends_with(".md") || name.ends_with(".config.toml")
    })?;
    home::link(&users.join("skills"), &own.join("skills"), |name| name != ".system")?;
    add_users_instructions(around, &users)?;
    invocation.set.insert("CODEX_HOME".to_owned(), own.into());
    let mut config = config(setup);
    let Some(route) = around.route() else {
        invocation.login = Login::in_file(users.clone(), LOGIN);
        invocation
            .hosts
            .extend(["chatgpt.com", "*.chatgpt.com", "*.openai.com"].map(str::to_owned));
        // One that does not parse is left as it is, so that Codex can say what is wrong with it.
        let given = home::read(&users.join("config.toml"));
        let text = if given.parse::<Table>().is_ok() { config.to_string() } else { given };
        home::write(&own.join("config.toml"), &text)?;
        return Ok(invocation);
    };

    let name = provider_name(&config).map(str::to_owned);
    match name.and_then(|name| config.get_mut("model_providers")?.get_mut(&name)?.as_table_mut()) {
        Some(provider) => {
            let variable =
                provider.get("env_key").and_then(Value::as_str).unwrap_or("REGATTA_PROXY_KEY");
            let variable = variable.to_owned();
            provider.retain(|name, _| {
                !["experimental_bearer_token", "auth", "requires_openai_auth"].contains(&name)
            });
            for table in ["http_headers", "env_http_headers"] {
                if let Some(Value::Table(headers)) = provider.get_mut(table) {
                    headers.retain(|name, _| !name.eq_ignore_ascii_case("authorization"));
                }
            }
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
    home::write(&own.join("config.toml"), &around.without_keys("", &config.to_string()))?;
    Ok(invocation)
}

/// Those that the user keeps out of git go after the ones that they have for all projects.
fn add_users_instructions(around: &Surroundings, users: &Path) -> io::Result<()> {
    let missing = INSTRUCTIONS.iter().take_while(|name| !around.worktree.join(name).exists());
    let Some(own) = missing.filter_map(|name| around.setup.checkout.own_file(name)).next() else {
        return Ok(());
    };
    let general =
        INSTRUCTIONS.iter().map(|name| home::read(&users.join(name))).find(|text| !text.is_empty());
    let both = format!("{}\n\n{}", general.unwrap_or_default(), home::read(&own));
    home::write(&around.home.join(INSTRUCTIONS[0]), &both)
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

/// The user's, under the one for this project that they keep out of git.
fn config(setup: &Setup) -> Table {
    let users = Kind::Codex.users_home(&setup.env).map(|users| users.join("config.toml"));
    let mut config = Table::new();
    for file in users.into_iter().chain(setup.checkout.own_file(".codex/config.toml")) {
        merge(&mut config, home::read(&file).parse().unwrap_or_default());
    }
    // The keys of providers that are not in use stay with the user.
    let used = provider_name(&config).map(str::to_owned);
    let providers = config.get_mut("model_providers").and_then(Value::as_table_mut);
    for (_, provider) in
        providers.into_iter().flatten().filter(|(name, _)| Some(*name) != used.as_ref())
    {
        let is_key = |name: &str| {
            ["env_key", "env_http_headers", "http_headers", "experimental_bearer_token"]
                .contains(&name)
        };
        provider
            .as_table_mut()
            .into_iter()
            .for_each(|providers| providers.retain(|name, _| !is_key(name)));
    }
    config
}

fn merge(base: &mut Table, over: Table) {
    for (name, value) in over {
        match (base.get_mut(&name), value) {
            (Some(Value::Table(base)), Value::Table(over)) => merge(base, over),
            (_, value) => drop(base.insert(name, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::setup::{proxied, user};

    const CONFIG: &str = ".codex/config.toml";
    const MINE: &str =
        "model_provider = 'mine'\n[model_providers.mine]\nbase_url = 'http://mine/v1'\n";

    #[test]
    fn a_proxy_stands_in_for_a_key_and_not_for_a_login() {
        let key = |file, text| {
            provider(&user(Kind::Codex, &[(file, text)], &[]).1).map(|provider| provider.key)
        };
        assert_eq!(key(".codex/auth.json", r#"{"OPENAI_API_KEY": "k"}"#), Some(Some("k".into())));
        assert_eq!(key(".codex/auth.json", r#"{"OPENAI_API_KEY": "k", "tokens": {}}"#), None);
        assert_eq!(key(CONFIG, MINE), Some(None));
        let with_login = format!("{MINE}requires_openai_auth = true");
        assert_eq!(key(CONFIG, &with_login), None);
    }

    #[test]
    fn a_provider_of_the_users_gets_the_throwaway_key_and_no_other_gets_any() {
        let config = format!(
            "{MINE}env_key = 'MY_KEY'\n[mcp_servers.a]\nenv_vars = ['A_KEY']\n[model_providers.b]\nenv_key = 'B_KEY'"
        );
        let files =
            [(CONFIG, &*config), (".codex/.env", "MY_KEY=real\nCODEX_API_KEY=no\nMODE=fast")];
        let host = [("MY_KEY", "old"), ("OPENAI_API_KEY", "real"), ("A_KEY", "a"), ("B_KEY", "b")];
        let (home, setup) = user(Kind::Codex, &files, &host);
        let given = proxied(&home, &setup).set;
        let values = ["MY_KEY", "MODE", "A_KEY"].map(|name| &given[name]);
        assert_eq!(values, ["throwaway", "fast", "a"]);
        assert_eq!(
            ["B_KEY", "OPENAI_API_KEY", KEY].map(|name| given.contains_key(name)),
            [false; 3]
        );
        assert!(home::read(&home.path().join("job/config.toml")).contains("http://proxy"));
    }
}
