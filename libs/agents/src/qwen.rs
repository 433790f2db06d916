//! Qwen Code's settings, keys and login. It is run by the [protocol](crate::acp).

use std::io;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::home::{self, DETOURS, KeyLogin, variable};
use crate::json::{self, items};
use crate::{Environment, Invocation, Login, Provider, Surroundings, state_folder};

const LOGIN: &str = "oauth_creds.json";
const BY_LOGIN: &str = "qwen-oauth";
const SHARED: [&str; 6] = ["QWEN.md", "AGENTS.md", "agents", "commands", "extensions", "skills"];
const OPENAI: KeyLogin = KeyLogin {
    name: "openai",
    key_variable: "OPENAI_API_KEY",
    url_variable: "OPENAI_BASE_URL",
    usual_url: "https://dashscope.aliyuncs.com/compatible-mode/v1",
};
const ANTHROPIC: KeyLogin = KeyLogin {
    name: "anthropic",
    key_variable: "ANTHROPIC_API_KEY",
    url_variable: "ANTHROPIC_BASE_URL",
    usual_url: "https://api.anthropic.com",
};

fn users_folder(env: &Environment) -> PathBuf {
    state_folder(env, "QWEN_HOME", ".qwen").unwrap_or_default()
}

fn settings(env: &Environment) -> Value {
    json::object(&users_folder(env).join("settings.json"))
}

/// Those of its settings and its `.env` that the host does not set.
pub fn variables(host: &Environment) -> Environment {
    let settings = settings(host);
    let auth = &settings["security"]["auth"];
    let way = if auth["selectedType"] == ANTHROPIC.name { ANTHROPIC } else { OPENAI };
    let saved = [(way.key_variable, "apiKey"), (way.url_variable, "baseUrl")].into_iter();
    let mut set = Environment::from_iter(
        saved.filter_map(|(name, field)| Some((name.to_owned(), auth[field].as_str()?.into()))),
    );
    set.extend(json::variables_in(&settings["env"]));
    set.extend(home::dotenv(&users_folder(host).join(".env")));
    set.retain(|name, _| !host.contains_key(name));
    set
}

/// The way in which it would log in, if that is with a key. An `OPENAI_API_KEY` alone is OpenAI's,
/// and must not go to Qwen's server.
fn key_login(env: &Environment, settings: &Value) -> Option<KeyLogin> {
    match settings["security"]["auth"]["selectedType"].as_str() {
        Some(name) => [OPENAI, ANTHROPIC].into_iter().find(|way| way.name == name),
        None => variable(env, OPENAI.url_variable).map(|_| OPENAI),
    }
}

/// A provider in its settings goes by the JSON pointer to it.
pub fn providers(env: &Environment) -> Vec<(String, Provider)> {
    let settings = settings(env);
    let Some(way) = key_login(env, &settings) else { return Vec::new() };
    let listed = items(&settings["modelProviders"][way.name]).iter().enumerate().filter_map(
        |(index, model)| {
            let key = model["envKey"].as_str().unwrap_or(way.key_variable);
            let provider =
                home::keyed(env, key, &[], model["baseUrl"].as_str().unwrap_or(way.usual_url))?;
            Some((format!("/modelProviders/{}/{index}", way.name), provider))
        },
    );
    way.provider(env).into_iter().chain(listed).collect()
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
    let by_key = key_login(env, &settings);
    for (name, route) in around.named_routes() {
        if let Some(model) = settings.pointer_mut(name) {
            json::merge(model, json!({"baseUrl": route.url, "envKey": "REGATTA_PROXY_KEY"}));
            invocation.set.insert("REGATTA_PROXY_KEY".to_owned(), route.key.into());
        } else if let Some(way) = by_key {
            way.point_at(route, &mut invocation);
        }
    }
    let chosen = settings["security"]["auth"]["selectedType"].as_str();
    let way = chosen.or(by_key.map(|way| way.name)).unwrap_or(BY_LOGIN).to_owned();
    if way == BY_LOGIN {
        invocation.login = Login::in_file(users, LOGIN);
        invocation.pin(env, &DETOURS);
        invocation.hosts = ["*.qwen.ai", "*.aliyuncs.com"].map(str::to_owned).into();
    }
    // Keys that no proxy stands in for stay with the user.
    let variables = settings.get_mut("env").and_then(Value::as_object_mut);
    variables
        .into_iter()
        .for_each(|variables| variables.retain(|name, _| !home::is_credential(name)));
    json::merge(&mut settings, json!({"security": {"auth": {"selectedType": way, "apiKey": ""}}}));
    around.remove_keys("", &mut settings);
    if around.confined {
        // Its own sandbox cannot start inside another.
        invocation.set.insert("QWEN_SANDBOX".to_owned(), "false".into());
    }
    home::write(&own.join("settings.json"), &settings.to_string())?;
    let model = Some(around.setup.agent.model.clone()).filter(|model| !model.is_empty());
    invocation
        .args
        .extend(model.or(variable(env, "OPENAI_MODEL")).map(|model| format!("--model={model}")));
    Ok(invocation)
}

#[cfg(test)]
mod tests {
    use regatta_proto::Agent;

    use crate::{Checkout, Kind, Setup};

    #[test]
    fn openais_key_is_not_sent_to_qwens_server() {
        let urls = |names: &[&str]| {
            let (_home, user) = crate::setup::user(
                Kind::Acp,
                &[],
                &Vec::from_iter(names.iter().map(|name| (*name, "given"))),
            );
            let agent = Agent { command: "qwen --acp".into(), ..Agent::default() };
            let setup = Setup::read(Kind::Acp, &agent, &user.env, Checkout::default());
            Vec::from_iter(setup.providers.into_iter().map(|(_, provider)| provider.base_url))
        };
        assert_eq!(urls(&["OPENAI_API_KEY"]), [""; 0]);
        assert_eq!(urls(&["OPENAI_API_KEY", "OPENAI_BASE_URL"]), ["given"]);
    }
}
