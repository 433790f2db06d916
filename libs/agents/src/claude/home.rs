//! Claude Code's settings and key, and what a job gets of them.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::cloud;
use crate::home::{self, DETOURS, merge, object, variable};
use crate::login::Store;
use crate::transcript::{items, text};
use crate::{Environment, Invocation, Kind, Login, Provider, Setup, Surroundings, keychain};

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// In the order in which it prefers them.
const KEYS: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];
const SHARED: [&str; 5] = ["agents", "commands", "hooks", "output-styles", "skills"];
const API: &str = "https://api.anthropic.com";
const LOGIN_HOSTS: [&str; 3] = ["*.anthropic.com", "claude.ai", "platform.claude.com"];
const LOGIN: &str = ".credentials.json";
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

/// Those that its settings set, which come before its environment.
pub fn variables(setup: &Setup) -> Environment {
    let layers = [users_settings(&setup.env), local_settings(setup)];
    layers.iter().flat_map(|settings| home::variables_in(&settings["env"])).collect()
}

pub fn provider(env: &Environment) -> Option<Provider> {
    let provider = KEYS.iter().find_map(|key| home::keyed(env, key, &[BASE_URL], API));
    provider.filter(|_| cloud::in_use(env).is_none())
}

pub fn furnish(around: &Surroundings, mut invocation: Invocation) -> io::Result<Invocation> {
    let (env, own) = (&around.setup.env, around.home);
    link_users_files(around)?;
    let (mut settings, mut pinned, mut state) =
        (users_settings(env), local_settings(around.setup), state(around));
    invocation.env.extend(variables_of_allowed_servers(around, [&settings, &pinned], &state));
    match around.route() {
        Some(route) => {
            let names = KEYS.iter().filter(|name| variable(env, name).is_some());
            invocation.set.extend(names.map(|name| ((*name).to_owned(), route.key.into())));
            invocation.set.insert(BASE_URL.to_owned(), route.url.into());
            for layer in [&mut settings, &mut pinned] {
                remove(layer, &["apiKeyHelper"]);
                layer
                    .get_mut("env")
                    .into_iter()
                    .for_each(|it| remove(it, &[BASE_URL, KEYS[0], KEYS[1]]));
                around.remove_keys("", layer);
            }
            remove(&mut state, &["primaryApiKey"]);
        }
        None => log_in(around, &mut invocation, &mut state)?,
    }
    if cfg!(target_os = "macos") && around.confined {
        hide_keychain(around, &mut invocation)?;
    }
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

/// The user's `.claude.json`, with the checkout's entry as the worktree's and no other project's.
fn state(around: &Surroundings) -> Value {
    let Setup { env, checkout, .. } = around.setup;
    let beside = variable(env, "CLAUDE_CONFIG_DIR").or(variable(env, "HOME")).unwrap_or_default();
    let mut state = object(&Path::new(&beside).join(".claude.json"));
    let mut project = checkout.own_file(".mcp.json").map_or(json!({}), |file| object(&file));
    for entry in
        checkout.roots.iter().rev().map(|root| &state["projects"][&*root.to_string_lossy()])
    {
        let kept = OF_PROJECT.iter().filter_map(|name| Some((*name, entry.get(name)?.clone())));
        merge(&mut project, kept.collect());
    }
    if around.pane.is_some() {
        // What it would otherwise ask before it starts. It knows a key by its last 20 characters.
        let key = around.route().map(|it| it.key.get(it.key.len().saturating_sub(20)..));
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
        [state, project].into_iter().filter_map(|it| it["mcpServers"].as_object()).flatten();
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
    let set =
        repositorys.iter().flat_map(|settings| home::variables_in(&settings["env"]).into_keys());
    for name in set.filter(is_detour) {
        pinned["env"][&name] = variable(env, &name).unwrap_or_default().into();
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

/// For a run without a proxy.
fn log_in(around: &Surroundings, invocation: &mut Invocation, state: &mut Value) -> io::Result<()> {
    let env = &around.setup.env;
    let urls =
        env.keys().filter(|name| name.starts_with("ANTHROPIC_") && name.ends_with("_BASE_URL"));
    let hosts = urls.filter_map(|name| home::host_of(&variable(env, name)?));
    invocation.hosts.extend(hosts.chain(LOGIN_HOSTS.map(str::to_owned)));
    if cloud::in_use(env).is_some() {
        return Ok(());
    }
    let moved = variable(env, Login::CLAUDES_FOLDER).or(variable(env, "CLAUDE_CONFIG_DIR"));
    let suffix = moved.as_ref().map(|path| format!("-{:.8}", hex::encode(Sha256::digest(path))));
    let in_keychain = |name: &str| {
        let service = format!("{name}{}", suffix.as_deref().unwrap_or_default());
        let item = keychain::Item::named(env, &service, None)?;
        Some((item.read()?, item))
    };
    let folder = moved.clone().map(Into::into).or(Kind::Claude.users_home(env)).unwrap_or_default();
    invocation.login = in_keychain("Claude Code-credentials")
        .map(|(_, item)| Login { file_name: LOGIN, store: Store::Keychain(item) })
        .or(Login::in_file(folder.clone(), LOGIN));
    if let Some((key, _)) = in_keychain("Claude Code") {
        state["primaryApiKey"] = key.into();
    }
    // In a sandbox, the host points both of these at a copy.
    invocation.set.insert(Login::CLAUDES_FOLDER.to_owned(), moved.unwrap_or_default().into());
    home::link(&folder, around.home, |name| name == LOGIN)
}

/// It uses its file only if `security` says that the Keychain has no login, and not if that fails.
fn hide_keychain(around: &Surroundings, invocation: &mut Invocation) -> io::Result<()> {
    const NOT_FOUND: &str = "#!/bin/sh\nexit 44\n";
    let folder = around.home.join("bin");
    home::make_folder(&folder)?;
    home::write(&folder.join("security"), NOT_FOUND)?;
    fs_err::set_permissions(folder.join("security"), std::fs::Permissions::from_mode(0o755))?;
    invocation.first_on_path = Some(folder);
    Ok(())
}

fn remove(object: &mut Value, names: &[&str]) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

pub fn users_settings(env: &Environment) -> Value {
    object(&Kind::Claude.users_home(env).unwrap_or_default().join("settings.json"))
}

/// The user's own for this project.
fn local_settings(setup: &Setup) -> Value {
    let mut settings = json!({});
    for file in PROJECT_SETTINGS.iter().filter_map(|name| setup.checkout.own_file(name)) {
        merge(&mut settings, object(&file));
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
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
    fn a_login_or_a_cloud_has_no_proxy() {
        let has_proxy = |names: &[&str]| {
            provider(&names.iter().map(|it| (it.to_string(), "1".into())).collect()).is_some()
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
