//! Claude Code's settings, and what a job gets of them.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::keys::{API, BASE_URL, KEYS};
use super::login::{hide_keychain, log_in};
use crate::home::{self, DETOURS, variable};
use crate::json::{items, merge, object, remove, text, variables_in};
use crate::{Environment, Invocation, Kind, Setup, Surroundings};

const SHARED: [&str; 5] = ["agents", "commands", "hooks", "output-styles", "skills"];
/// A project's settings and instructions, each of which a user may keep out of git.
const PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const INSTRUCTIONS: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
/// What a job gets of the checkout's entry in `.claude.json`.
const OF_PROJECT: [&str; 5] = [
    "allowedTools",
    "mcpServers",
    "disabledMcpServers",
    "enabledMcpjsonServers",
    "disabledMcpjsonServers",
];

pub fn state_file(env: &Environment) -> PathBuf {
    let beside = variable(env, "CLAUDE_CONFIG_DIR").or(variable(env, "HOME")).unwrap_or_default();
    Path::new(&beside).join(".claude.json")
}

pub fn furnish(around: &Surroundings, mut invocation: Invocation) -> io::Result<Invocation> {
    let (env, own) = (&around.setup.env, around.home);
    link_users_files(around)?;
    let (mut settings, mut pinned, mut state) =
        (users_settings(env), local_settings(around.setup), state(around));
    invocation.env.extend(variables_of_allowed_servers(around, [&settings, &pinned], &state));
    match around.route() {
        Some(route) => {
            let has_helper = around.setup.key_command().is_some();
            let names = KEYS
                .iter()
                .filter(|name| variable(env, name).is_some() || (has_helper && **name == KEYS[1]));
            invocation.set.extend(names.map(|name| ((*name).to_owned(), route.key.into())));
            invocation.set.insert(BASE_URL.to_owned(), route.url.into());
            for layer in [&mut settings, &mut pinned] {
                remove(layer, &["apiKeyHelper"]);
                layer
                    .get_mut("env")
                    .into_iter()
                    .for_each(|variables| remove(variables, &[BASE_URL, KEYS[0], KEYS[1]]));
                around.remove_keys("", layer);
            }
            remove(&mut state, &["primaryApiKey"]);
            around.remove_keys("", &mut state);
        }
        None => log_in(around, &mut invocation, &mut state)?,
    }
    if cfg!(target_os = "macos") && around.confined {
        hide_keychain(around, &mut invocation)?;
    }
    pinned.get_mut("hooks").into_iter().for_each(|hooks| find_scripts(around.setup, hooks));
    merge(&mut pinned, overrides(around));
    // A file that is given as an option beats the repository's.
    invocation.args.push(format!("--settings={}", own.join("pinned.json").display()));
    for (name, content) in
        [("pinned.json", pinned), ("settings.json", settings), (".claude.json", state)]
    {
        home::write(&own.join(name), &content.to_string())?;
    }
    invocation.set.insert("CLAUDE_CONFIG_DIR".to_owned(), own.into());
    Ok(invocation)
}

fn link_users_files(around: &Surroundings) -> io::Result<()> {
    let (users, own) =
        (Kind::Claude.users_home(&around.setup.env).unwrap_or_default(), around.home);
    home::link(&users, own, |name| SHARED.contains(&name) || name.ends_with(".md"))?;
    home::link(&users.join("plugins"), &own.join("plugins"), |name| {
        !matches!(name, "store" | "data")
    })?;
    home::link(&users.join("rules"), &own.join("rules"), |_| true)?;
    // As rules they stay out of the worktree, and so out of the result.
    for name in INSTRUCTIONS.iter().filter(|name| !around.worktree.join(name).exists()) {
        if let Some(file) = around.setup.checkout.own_file(name) {
            home::point(
                &own.join("rules").join(format!("project-{}", name.replace('/', "-"))),
                &file,
            )?;
        }
    }
    Ok(())
}

/// A hook whose script is missing can block every tool, and a worktree lacks those that git does not
/// track. So commands are led to the checkout's.
fn find_scripts(setup: &Setup, hooks: &mut Value) {
    let in_checkout = |word: &str| {
        let bare = word.replace(['"', '\'', '{', '}'], "");
        let path = bare.trim_start_matches("$CLAUDE_PROJECT_DIR/").trim_start_matches("./");
        let file = setup.checkout.own_file(path).filter(|_| path.starts_with(".claude/"))?;
        Some(shlex::try_quote(file.to_str()?).ok()?.into_owned())
    };
    match hooks {
        Value::String(command) => {
            let words = command.split(' ').map(|word| in_checkout(word).unwrap_or(word.to_owned()));
            *command = Vec::from_iter(words).join(" ");
        }
        Value::Array(inner) => inner.iter_mut().for_each(|item| find_scripts(setup, item)),
        Value::Object(inner) => inner.values_mut().for_each(|item| find_scripts(setup, item)),
        _ => {}
    }
}

/// The user's `.claude.json`, with the checkout's entry as the worktree's and no other project's.
fn state(around: &Surroundings) -> Value {
    let Setup { env, checkout, .. } = around.setup;
    let mut state = object(&state_file(env));
    let mut project = checkout.own_file(".mcp.json").map_or(json!({}), |file| object(&file));
    for entry in
        checkout.roots.iter().rev().map(|root| &state["projects"][&*root.to_string_lossy()])
    {
        let kept = OF_PROJECT.iter().filter_map(|name| Some((*name, entry.get(name)?.clone())));
        merge(&mut project, kept.collect());
    }
    if around.pane.is_some() {
        // What it would otherwise ask before it starts. It knows a key by its last 20 characters.
        let key = around.route().map(|route| route.key.get(route.key.len().saturating_sub(20)..));
        project["hasTrustDialogAccepted"] = true.into();
        state["hasCompletedOnboarding"] = true.into();
        state["customApiKeyResponses"] = json!({"approved": Vec::from_iter(key)});
    }
    state["projects"] = json!({around.worktree.to_string_lossy(): project});
    state
}

/// The variables that the MCP servers whose tools the user has allowed are set up to use.
fn variables_of_allowed_servers(
    around: &Surroundings,
    layers: [&Value; 2],
    state: &Value,
) -> Vec<String> {
    let project = &state["projects"][&*around.worktree.to_string_lossy()];
    let rules = layers.into_iter().flat_map(allow_rules).chain(items(&project["allowedTools"]));
    let allowed = Vec::from_iter(
        rules.filter_map(|rule| text(rule).strip_prefix("mcp__")?.split("__").next()),
    );
    let servers =
        [state, project].into_iter().filter_map(|file| file["mcpServers"].as_object()).flatten();
    let used = servers.filter(|(name, _)| allowed.contains(&name.as_str()));
    let settings: String = used.map(|(_, server)| server.to_string()).collect();
    let references = settings.split("${").skip(1).filter_map(|rest| rest.split([':', '}']).next());
    references.map(str::to_owned).collect()
}

fn allow_rules(settings: &Value) -> &[Value] {
    items(&settings["permissions"]["allow"])
}

/// What has to hold whatever the repository's settings say.
fn overrides(around: &Surroundings) -> Value {
    let env = &around.setup.env;
    let base_url = around.route().map(|route| route.url.to_owned()).or(variable(env, BASE_URL));
    let mut pinned = json!({"env": {BASE_URL: base_url.unwrap_or(API.to_owned())}});
    let repositorys = PROJECT_SETTINGS.map(|name| object(&around.worktree.join(name)));
    // These could send the calls, and so a login or a cloud's credentials, elsewhere.
    let is_detour = |name: &String| {
        let starts = [
            "CLAUDE_CODE_USE_",
            "CLAUDE_CODE_CUSTOM_OAUTH",
            "AWS_ENDPOINT",
            "ANTHROPIC_FOUNDRY_RESOURCE",
        ];
        DETOURS.contains(&name.as_str())
            || starts.iter().any(|start| name.starts_with(start))
            || (name.starts_with("ANTHROPIC_") && name.ends_with("_BASE_URL") && name != BASE_URL)
    };
    let set = repositorys.iter().flat_map(|settings| variables_in(&settings["env"]).into_keys());
    for name in set.filter(is_detour) {
        pinned["env"][&name] = variable(env, &name).unwrap_or_default().into();
    }
    if !around.may_look_up {
        pinned["permissions"] = json!({"deny": ["WebSearch", "WebFetch"]});
        pinned["env"]["ENABLE_CLAUDEAI_MCP_SERVERS"] = "false".into();
    }
    if around.confined {
        // Its own sandbox cannot start inside another.
        pinned["sandbox"] = json!({"enabled": false});
    }
    if let Some(hooks) = around.hooks("Stop") {
        // In a pane the worktree is trusted, which would put the repository's permissions in force.
        let users = [users_settings(env), local_settings(around.setup)];
        let is_the_repositorys = |rule: &&Value| {
            ["mcp__", "Web"].iter().any(|start| text(rule).starts_with(start))
                && !users.iter().any(|settings| allow_rules(settings).contains(rule))
        };
        let rules = repositorys.iter().flat_map(allow_rules).filter(is_the_repositorys);
        merge(&mut pinned, json!({"hooks": hooks, "permissions": {"ask": Vec::from_iter(rules)}}));
    }
    pinned
}

pub fn users_settings(env: &Environment) -> Value {
    object(&Kind::Claude.users_home(env).unwrap_or_default().join("settings.json"))
}

/// The user's own for this project.
pub fn local_settings(setup: &Setup) -> Value {
    let mut settings = json!({});
    for file in PROJECT_SETTINGS.iter().filter_map(|name| setup.checkout.own_file(name)) {
        merge(&mut settings, object(&file));
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Provider;
    use crate::claude::login::LOGIN;
    use crate::setup::{proxied, user};

    #[test]
    fn a_job_gets_the_users_settings_without_their_key_or_their_sessions() {
        let settings = r#"{"theme": "dark", "env": {"ANTHROPIC_API_KEY": "real", "ANTHROPIC_BASE_URL": "http://gateway"}}"#;
        let files = [
            (".claude/settings.json", settings),
            (".claude/CLAUDE.md", "Be brief."),
            (".claude/.credentials.json", "real"),
            (".claude/projects/talk", "private"),
        ];
        let (home, setup) = user(Kind::Claude, &files, &[(KEYS[1], "old")]);
        let gateway = Provider { base_url: "http://gateway".into(), key: Some("real".into()) };
        assert_eq!(setup.providers[0].1, gateway);

        let (invocation, own) = (proxied(&home, &setup), home.path().join("job"));
        let given = [&invocation.set[KEYS[1]], &invocation.set[BASE_URL]];
        assert_eq!(given, ["throwaway", "http://proxy"]);
        assert_eq!(object(&own.join("settings.json")), json!({"theme": "dark", "env": {}}));
        let present = ["CLAUDE.md", LOGIN, "projects"].map(|name| own.join(name).exists());
        assert_eq!(present, [true, false, false]);
    }

    #[test]
    fn the_key_of_a_console_account_goes_to_the_proxy() {
        let (home, setup) =
            user(Kind::Claude, &[(".claude.json", r#"{"primaryApiKey": "real"}"#)], &[]);
        assert_eq!(setup.providers[0].1.key.as_deref(), Some("real"));
        assert_eq!(proxied(&home, &setup).set[KEYS[1]], "throwaway");
        assert!(!home::read(&home.path().join("job/.claude.json")).contains("real"));
    }

    #[test]
    fn a_login_or_a_cloud_has_no_proxy() {
        let has_proxy = |names: &[&str]| {
            Kind::Claude
                .provider(&names.iter().map(|name| (name.to_string(), "1".into())).collect())
                .is_some()
        };
        let found = [&[KEYS[0]][..], &[], &[KEYS[1], "CLAUDE_CODE_USE_BEDROCK"]].map(has_proxy);
        assert_eq!(found, [true, false, false]);
    }

    #[test]
    fn only_a_server_that_the_user_has_allowed_gets_its_variables() {
        let servers =
            json!({"mcpServers": {"a": {"env": {"K": "${A_KEY:-x}"}}, "b": {"url": "${B_KEY}"}}});
        let files = [
            (".claude.json", &*servers.to_string()),
            (".claude/settings.json", r#"{"permissions": {"allow": ["mcp__a__find"]}}"#),
        ];
        let (home, setup) = user(Kind::Claude, &files, &[("A_KEY", "1"), ("B_KEY", "2")]);
        let given = proxied(&home, &setup).set;
        assert_eq!(["A_KEY", "B_KEY"].map(|name| given.contains_key(name)), [true, false]);
    }

    #[test]
    fn in_a_pane_the_user_is_asked_about_what_only_the_repository_allows() {
        let allowing = |rules: &[&str]| json!({"permissions": {"allow": rules}}).to_string();
        let files = [
            (".claude/settings.json", &*allowing(&["WebSearch"])),
            ("work/.claude/settings.json", &allowing(&["WebSearch", "WebFetch", "mcp__db"])),
        ];
        let (home, setup) = user(Kind::Claude, &files, &[]);
        let work = home.path().join("work");
        let pane = Some(crate::InPane { prompt: "", turn_ended: &work });
        let pinned = overrides(&Surroundings { pane, ..Surroundings::plain(&setup, &work, &work) });
        assert_eq!(pinned["permissions"]["ask"], json!(["WebFetch", "mcp__db"]));
    }
}
