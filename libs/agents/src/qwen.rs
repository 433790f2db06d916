//! Qwen Code's settings, keys and login. It is run by the [protocol](crate::acp).

use std::io;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::home::{self, DETOURS, variable};
use crate::transcript::{items, text};
use crate::{Environment, Invocation, Login, Provider, Surroundings, state_folder};

const LOGIN: &str = "oauth_creds.json";
const BY_LOGIN: &str = "qwen-oauth";
const SHARED: [&str; 6] = ["QWEN.md", "AGENTS.md", "agents", "commands", "extensions", "skills"];
/// Each protocol's name, its variables for the key and the URL, and its usual URL.
const PROTOCOLS: [[&str; 4]; 2] = [
    [
        "openai",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
    ],
    ["anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"],
];

fn users_folder(env: &Environment) -> PathBuf {
    state_folder(env, "QWEN_HOME", ".qwen").unwrap_or_default()
}

fn settings(env: &Environment) -> Value {
    home::object(&users_folder(env).join("settings.json"))
}

/// Those of its settings and its `.env` that the host does not set.
pub fn variables(host: &Environment) -> Environment {
    let settings = settings(host);
    let auth = &settings["security"]["auth"];
    let [_, key, url, _] = PROTOCOLS[usize::from(auth["selectedType"] == "anthropic")];
    let saved = [(key, "apiKey"), (url, "baseUrl")].into_iter();
    let mut set = Environment::from_iter(
        saved.filter_map(|(name, field)| Some((name.to_owned(), auth[field].as_str()?.into()))),
    );
    set.extend(home::variables_in(&settings["env"]));
    set.extend(home::dotenv(&users_folder(host).join(".env")));
    set.retain(|name, _| !host.contains_key(name));
    set
}

/// A protocol's usual provider has its name. One in the settings has the JSON pointer to it.
pub fn providers(env: &Environment) -> Vec<(String, Provider)> {
    let (settings, mut found) = (settings(env), Vec::new());
    let chosen = settings["security"]["auth"]["selectedType"].as_str().unwrap_or(PROTOCOLS[0][0]);
    for [protocol, key, url, usual] in PROTOCOLS.into_iter().filter(|[name, ..]| *name == chosen) {
        found.extend(home::keyed(env, key, &[url], usual).map(|it| (protocol.to_owned(), it)));
        for (index, model) in items(&settings["modelProviders"][protocol]).iter().enumerate() {
            let (key, url) = (model["envKey"].as_str().unwrap_or(key), model["baseUrl"].as_str());
            let provider = home::keyed(env, key, &[], url.unwrap_or(usual));
            found.extend(provider.map(|it| (format!("/modelProviders/{protocol}/{index}"), it)));
        }
    }
    found
}

/// Gives it a home, and says what it needs.
pub fn furnish(around: &Surroundings) -> io::Result<Invocation> {
    let (env, own) = (&around.setup.env, around.home);
    let (users, mut settings) = (users_folder(env), settings(env));
    home::link(&users, own, |name| SHARED.contains(&name))?;
    let mut invocation = Invocation {
        env: ["OPENAI_MODEL", "QWEN_MODEL"].map(str::to_owned).into(),
        set: [("QWEN_HOME".to_owned(), own.into()), ("QWEN_RUNTIME_DIR".to_owned(), own.into())]
            .into(),
        readable: SHARED.iter().map(|name| users.join(name)).collect(),
        ..Invocation::default()
    };
    for (name, route) in around.named_routes() {
        if let Some([_, key, url, _]) =
            PROTOCOLS.into_iter().find(|[protocol, ..]| *protocol == name)
        {
            invocation.set.extend([(key.into(), route.key.into()), (url.into(), route.url.into())]);
        } else if let Some(model) = settings.pointer_mut(name) {
            home::merge(model, json!({"baseUrl": route.url, "envKey": "REGATTA_PROXY_KEY"}));
            invocation.set.insert("REGATTA_PROXY_KEY".to_owned(), route.key.into());
        }
    }
    let way = match text(&settings["security"]["auth"]["selectedType"]) {
        "" if around.routes.is_empty() => BY_LOGIN.to_owned(),
        "" => PROTOCOLS[0][0].to_owned(),
        chosen => chosen.to_owned(),
    };
    if way == BY_LOGIN {
        invocation.login = Login::in_file(users, LOGIN);
        invocation.pin(env, &DETOURS);
        invocation.hosts = ["*.qwen.ai", "*.aliyuncs.com"].map(str::to_owned).into();
    }
    // Keys that no proxy stands in for stay with the user.
    let variables = settings.get_mut("env").and_then(Value::as_object_mut);
    variables.into_iter().for_each(|it| it.retain(|name, _| !home::is_credential(name)));
    home::merge(&mut settings, json!({"security": {"auth": {"selectedType": way, "apiKey": ""}}}));
    if around.confined {
        invocation.set.insert("QWEN_SANDBOX".to_owned(), "false".into());
    }
    home::write(&own.join("settings.json"), &settings.to_string())?;
    let model = Some(around.setup.agent.model.clone()).filter(|it| !it.is_empty());
    invocation
        .args
        .extend(model.or(variable(env, "OPENAI_MODEL")).map(|it| format!("--model={it}")));
    Ok(invocation)
}
