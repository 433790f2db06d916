//! Claude Code's settings and key, and what a job gets of them.

use std::io;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::home::{self, object, variable};
use crate::{Environment, Invocation, Kind, Login, Provider, Surroundings};

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// In the order in which it prefers them.
const KEYS: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];
const CLOUDS: [&str; 4] = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE"];
const SHARED: [&str; 6] = ["agents", "commands", "hooks", "output-styles", "rules", "skills"];
const API: &str = "https://api.anthropic.com";
const LOGIN_HOSTS: [&str; 3] = ["*.anthropic.com", "claude.ai", "platform.claude.com"];
const PINNED: &str = "pinned.json";
pub const LOGIN: &str = ".credentials.json";

pub fn provider(env: &Environment) -> Option<Provider> {
    let settings = settings(env);
    let is_used = |cloud| is_on(&settings, env, &format!("CLAUDE_CODE_USE_{cloud}"));
    let key = KEYS.iter().find_map(|name| setting(&settings, env, name));
    let base_url = setting(&settings, env, BASE_URL).unwrap_or(API.to_owned());
    (key.is_some() && !CLOUDS.iter().any(is_used)).then_some(Provider { base_url, key })
}

pub fn furnish(around: &Surroundings, mut invocation: Invocation) -> io::Result<Invocation> {
    let Surroundings { env, home: own, route, .. } = *around;
    let users = Kind::Claude.users_home(env).unwrap_or_default();
    home::link(&users, own, |name| {
        SHARED.contains(&name) || name.ends_with(".md") || (name == LOGIN && route.is_none())
    })?;
    home::link(&users.join("plugins"), &own.join("plugins"), |name| {
        !matches!(name, "store" | "data")
    })?;

    let moved = variable(env, "CLAUDE_CONFIG_DIR");
    let beside = moved.clone().or(variable(env, "HOME")).unwrap_or_default();
    let mut state = object(&Path::new(&beside).join(".claude.json"));
    state.remove("projects");
    let mut settings = settings(env);
    // These beat the repository's own settings, which could send the calls, and so a login, elsewhere.
    let base_url = route
        .map(|it| it.url.to_owned())
        .or(setting(&settings, env, BASE_URL))
        .unwrap_or(API.to_owned());
    let mut pinned = json!({"env": {BASE_URL: base_url}});
    if let Some((pane, hooks)) = around.pane.zip(around.hooks("Stop")) {
        pinned["hooks"] = hooks;
        // What it would otherwise ask before it starts. It knows a key by its last 20 characters.
        let key = route.map(|it| it.key.get(it.key.len().saturating_sub(20)..));
        let worktree = pane.worktree.display().to_string();
        state.extend([
            ("hasCompletedOnboarding".to_owned(), true.into()),
            ("projects".to_owned(), json!({worktree: {"hasTrustDialogAccepted": true}})),
            ("customApiKeyResponses".to_owned(), json!({"approved": Vec::from_iter(key)})),
        ]);
    }
    home::write(&own.join(PINNED), &pinned.to_string())?;
    invocation.args.push(format!("--settings={}", own.join(PINNED).display()));
    match route {
        Some(route) => {
            let names = KEYS.iter().filter(|name| setting(&settings, env, name).is_some());
            invocation.set.extend(names.map(|name| ((*name).to_owned(), route.key.into())));
            invocation.set.insert(BASE_URL.to_owned(), route.url.into());
            route.apply(provider(env), env, &mut invocation);
            if let Some(variables) = settings.get_mut("env").and_then(Value::as_object_mut) {
                variables.retain(|name, _| name != BASE_URL && !KEYS.contains(&name.as_str()));
            }
            settings.remove("apiKeyHelper");
            state.remove("primaryApiKey");
        }
        None => {
            // In a sandbox, the host points this at a copy of the login.
            let place = moved.unwrap_or_default().into();
            invocation.set.insert(Login::CLAUDES_FOLDER.to_owned(), place);
            invocation
                .hosts
                .extend(LOGIN_HOSTS.map(str::to_owned).into_iter().chain(home::host_of(&base_url)));
        }
    }
    home::write(&own.join("settings.json"), &Value::Object(settings).to_string())?;
    home::write(&own.join(".claude.json"), &Value::Object(state).to_string())?;
    invocation.set.insert("CLAUDE_CONFIG_DIR".to_owned(), own.into());
    Ok(invocation)
}

/// Whether the host has a switch among its variables, and neither that nor the settings turn it off.
pub fn host_turns_on(env: &Environment, switch: &str) -> bool {
    env.contains_key(switch) && is_on(&settings(env), env, switch)
}

fn is_on(settings: &Map<String, Value>, env: &Environment, switch: &str) -> bool {
    setting(settings, env, switch).is_some_and(|value| !matches!(&*value, "0" | "false"))
}

/// A variable as Claude Code sees it: its settings come before its environment.
fn setting(settings: &Map<String, Value>, env: &Environment, name: &str) -> Option<String> {
    match settings.get("env").and_then(|variables| variables.get(name)) {
        Some(Value::String(value)) => Some(value.clone()).filter(|value| !value.is_empty()),
        Some(value) => Some(value.to_string()),
        None => variable(env, name),
    }
}

fn settings(env: &Environment) -> Map<String, Value> {
    Kind::Claude
        .users_home(env)
        .map(|users| object(&users.join("settings.json")))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use regatta_proto::Agent;

    use super::*;
    use crate::{Route, bare};

    #[test]
    fn a_job_gets_the_users_settings_without_their_key_or_their_sessions() {
        let folder = tempfile::tempdir().unwrap();
        let (users, own) = (folder.path().join(".claude"), folder.path().join("job"));
        fs_err::create_dir_all(users.join("projects")).unwrap();
        let settings = r#"{"theme": "dark", "env": {"ANTHROPIC_API_KEY": "real", "ANTHROPIC_BASE_URL": "http://gateway"}}"#;
        for (name, text) in
            [("settings.json", settings), ("CLAUDE.md", "Be brief."), (LOGIN, "real")]
        {
            fs_err::write(users.join(name), text).unwrap();
        }
        let env = Environment::from([
            ("HOME".into(), folder.path().into()),
            (KEYS[1].into(), "old".into()),
        ]);
        assert_eq!(
            provider(&env),
            Some(Provider { base_url: "http://gateway".into(), key: Some("real".into()) })
        );

        let route = Some(Route { url: "http://proxy", key: "throwaway" });
        let invocation = Kind::Claude
            .invocation(&Agent::default(), &Surroundings { route, ..bare(&env, &own) })
            .unwrap();
        assert_eq!(
            [&invocation.set[KEYS[1]], &invocation.set[BASE_URL]],
            ["throwaway", "http://proxy"]
        );
        assert_eq!(
            fs_err::read_to_string(own.join("settings.json")).unwrap(),
            r#"{"env":{},"theme":"dark"}"#
        );
        assert_eq!(
            ["CLAUDE.md", LOGIN, "projects"].map(|name| own.join(name).exists()),
            [true, false, false]
        );
    }

    #[test]
    fn a_login_or_a_cloud_has_no_proxy() {
        let has_proxy = |names: &[&str]| {
            provider(&names.iter().map(|it| (it.to_string(), "1".into())).collect()).is_some()
        };
        let found = [&[KEYS[0]][..], &[], &[KEYS[1], "CLAUDE_CODE_USE_BEDROCK"]].map(has_proxy);
        assert_eq!(found, [true, false, false]);
    }
}
