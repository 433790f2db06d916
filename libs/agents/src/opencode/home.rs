//! OpenCode's settings, keys and logins, and what a job gets of them.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use regatta_proto::Permissions;
use serde_json::{Value, json};

use crate::home::{self, variable};
use crate::json::{self, items, merge, object, text};
use crate::login::Store;
use crate::{
    Environment, Invocation, Login, Provider, Surroundings, names_starting_with, state_folder,
};

const LOGIN: &str = "auth.json";
/// Has settings that beat the repository's.
const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
/// In the order in which it reads them.
const CONFIGS: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];
/// Providers whose URL its catalogue may not have: each one's id, the start of its variables, and the URL.
const KNOWN: [[&str; 3]; 9] = [
    ["anthropic", "ANTHROPIC", "https://api.anthropic.com/v1"],
    ["openai", "OPENAI", "https://api.openai.com/v1"],
    ["google", "GOOGLE_GENERATIVE_AI", "https://generativelanguage.googleapis.com/v1beta"],
    ["openrouter", "OPENROUTER", "https://openrouter.ai/api/v1"],
    ["deepseek", "DEEPSEEK", "https://api.deepseek.com"],
    ["groq", "GROQ", "https://api.groq.com/openai/v1"],
    ["mistral", "MISTRAL", "https://api.mistral.ai/v1"],
    ["xai", "XAI", "https://api.x.ai/v1"],
    ["opencode", "OPENCODE", "https://opencode.ai/zen/v1"],
];
/// Touches a file at the end of each turn. A subagent's session has turns too.
const PLUGIN: &str = "
const subagents = new Set();
export const Regatta = async () => ({
  event: async ({ event: { type, properties } }) => {
    if (type === 'session.created' && properties.info.parentID) subagents.add(properties.info.id);
    if (type === 'session.idle' && !subagents.has(properties.sessionID)) await Bun.write(FILE, '');
  },
});";

/// Its folder inside one that `variable` names, or else `default` in the user's home.
fn folder(env: &Environment, variable: &str, default: &str) -> PathBuf {
    state_folder(env, variable, default).unwrap_or_default().join("opencode")
}

fn logins(env: &Environment) -> PathBuf {
    folder(env, "XDG_DATA_HOME", ".local/share").join(LOGIN)
}

/// Its list of providers, as it last fetched that.
fn catalogue(env: &Environment) -> Value {
    object(&folder(env, "XDG_CACHE_HOME", ".cache").join("models.json"))
}

/// The user's settings that come before the repository's.
fn users_config(env: &Environment) -> Value {
    let (mut config, users) = (json!({}), folder(env, "XDG_CONFIG_HOME", ".config"));
    let files = CONFIGS.map(|name| users.join(name)).into_iter();
    for file in files.chain(env.get("OPENCODE_CONFIG").map(PathBuf::from)) {
        // The job's copy is in another folder.
        let beside = format!("{{file:{}/", file.parent().unwrap_or(&file).display());
        merge(&mut config, json::parse_object(home::read(&file).replace("{file:./", &beside)));
    }
    config
}

fn content(env: &Environment) -> Value {
    json::parse_object(variable(env, CONTENT).unwrap_or_default())
}

fn whole_config(env: &Environment) -> Value {
    let mut config = users_config(env);
    merge(&mut config, content(env));
    config
}

/// A setting's value, which may be `{env:NAME}` or `{file:PATH}`.
fn resolved(env: &Environment, setting: &Value) -> Option<String> {
    let setting = setting.as_str()?;
    let value =
        match setting.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')?.split_once(':')) {
            Some(("env", name)) => variable(env, name)?,
            Some(("file", path)) => {
                let path = path.replacen("~/", &format!("{}/", variable(env, "HOME")?), 1);
                home::read(&folder(env, "XDG_CONFIG_HOME", ".config").join(path)).trim().to_owned()
            }
            _ => setting.to_owned(),
        };
    Some(value).filter(|value| !value.is_empty())
}

/// Those that the user has a key for, in the settings, in its file of logins or in a variable.
pub fn providers(env: &Environment, model: &str) -> Vec<(String, Provider)> {
    let (config, logins) = (whole_config(env), object(&logins(env)));
    let catalogue = catalogue(env);
    let provider = |id: &str| {
        let (own, login) = (&config["provider"][id], &logins[id]);
        let known = KNOWN.iter().find(|[known, ..]| *known == id);
        let named = |end: &str| variable(env, &format!("{}_{end}", known?[1]));
        let in_variable = || {
            let mut names =
                [&own["env"], &catalogue[id]["env"]].into_iter().flat_map(items).map(text);
            let listed =
                names.find_map(|name| variable(env, name).filter(|_| home::is_credential(name)));
            listed
                .or(named("API_KEY"))
                .or(variable(env, "GEMINI_API_KEY").filter(|_| id == "google"))
        };
        let saved = login["key"].as_str().filter(|_| login["type"] == "api").map(str::to_owned);
        let key = resolved(env, &own["options"]["apiKey"]).or(saved).or_else(in_variable)?;
        let base_url = resolved(env, &own["options"]["baseURL"])
            .or(resolved(env, &own["api"]))
            .or(named("BASE_URL"))
            .or(known.map(|[.., url]| (*url).to_owned()))
            .or(catalogue[id]["api"].as_str().map(str::to_owned))?;
        (login["type"] != "oauth" && !base_url.contains('{') && !key.contains('{'))
            .then(|| (id.to_owned(), Provider { base_url, key: Some(key) }))
    };
    let set_up = [&config["provider"], &logins].into_iter().filter_map(Value::as_object).flatten();
    let ids = set_up.map(|(id, _)| id.as_str()).chain(KNOWN.map(|[id, ..]| id));
    // Any other's key in a variable, such as a forge's token, is used only if the model is its own.
    let ids = ids.chain(model.split_once('/').map(|(id, _)| id));
    BTreeSet::from_iter(ids).into_iter().filter_map(provider).collect()
}

/// Gives it a home, and says what it needs however it is run.
pub fn furnish(around: &Surroundings) -> io::Result<Invocation> {
    let Surroundings { setup, home: own, confined, permissions, .. } = *around;
    let (env, mut content) = (&setup.env, content(&setup.env));
    let mut invocation = Invocation {
        env: names_starting_with(env, &["OPENCODE_CONFIG_DIR", "OPENCODE_DISABLE_"]),
        hosts: ["opencode.ai", "models.dev"].map(str::to_owned).into(),
        ..Invocation::default()
    };
    for (id, route) in around.named_routes() {
        let options = json!({"baseURL": route.url, "apiKey": route.key});
        merge(&mut content, json!({"provider": {id: {"options": options}}}));
    }
    home::flatten(own, "opencode")?;
    let mut config = users_config(env);
    let (used, whole) = (provider_in_use(around), whole_config(env));
    // Of the keys and logins that no proxy can stand in for, it gets only the one that it will use.
    let is_direct = |id: &str| around.named_routes().all(|(proxied, _)| proxied != id);
    for layer in [&mut config, &mut content] {
        let providers = layer.get_mut("provider").and_then(Value::as_object_mut);
        let unused = providers
            .into_iter()
            .flatten()
            .filter(|(id, _)| is_direct(id) && Some(*id) != used.as_ref());
        unused
            .filter_map(|(_, provider)| provider.pointer_mut("/options/apiKey"))
            .for_each(|key| *key = "".into());
        around.remove_keys("", layer);
    }
    if let Some(id) = used.filter(|id| is_direct(id)) {
        use_directly(around, &id, &whole["provider"][&id], &mut invocation, &mut content)?;
    }
    if let Some(pane) = around.pane {
        let (plugin, file) = (own.join("turn-ended.js"), json!(pane.turn_ended));
        home::write(&plugin, &PLUGIN.replace("FILE", &file.to_string()))?;
        merge(&mut content, json!({"plugin": [format!("file://{}", plugin.display())]}));
    }
    // Whatever it would have to ask about ends its run, as if it had succeeded.
    let allowed = |is_allowed: bool| if is_allowed { "allow" } else { "deny" };
    let is_free = confined || permissions == Permissions::Unrestricted;
    let rules = json!({
        "edit": allowed(permissions != Permissions::ReadOnly),
        "bash": allowed(is_free),
        "external_directory": allowed(is_free),
    });
    invocation.set.extend([
        (CONTENT.to_owned(), content.to_string().into()),
        ("OPENCODE_PERMISSION".to_owned(), rules.to_string().into()),
        ("OPENCODE_DISABLE_AUTOUPDATE".to_owned(), "1".into()),
        ("XDG_CONFIG_HOME".to_owned(), config_home(around, &config)?.into()),
        ("XDG_DATA_HOME".to_owned(), own.into()),
        ("XDG_STATE_HOME".to_owned(), own.join("state").into()),
        // It first fetches a package for plugins, which without a network takes a minute to fail.
        ("npm_config_fetch_retries".to_owned(), "0".into()),
    ]);
    Ok(invocation)
}

/// That of the run's model. If none is named, OpenCode may choose one that the user has logged in to.
fn provider_in_use(around: &Surroundings) -> Option<String> {
    let (env, given) = (&around.setup.env, &around.setup.agent.model);
    let model = if given.is_empty() {
        resolved(env, &whole_config(env)["model"])
    } else {
        Some(given.clone())
    };
    match model {
        Some(model) => Some(model.split_once('/')?.0.to_owned()),
        None => {
            let is_direct = |id: &&String| around.named_routes().all(|(proxied, _)| proxied != *id);
            object(&logins(env)).as_object()?.keys().find(is_direct).cloned()
        }
    }
}

/// Lets the job reach a provider by itself. If that takes a credential, the repository's settings
/// are not read, since they could send it elsewhere.
fn use_directly(
    around: &Surroundings,
    id: &str,
    settings: &Value,
    invocation: &mut Invocation,
    content: &mut Value,
) -> io::Result<()> {
    let (env, options) = (&around.setup.env, &settings["options"]);
    let known = KNOWN.iter().find(|[known, ..]| *known == id).map(|[.., url]| (*url).to_owned());
    let url = resolved(env, &options["baseURL"]).or(known);
    invocation.hosts.extend(url.and_then(|url| home::host_of(&url)));
    if object(&logins(env)).get(id).is_some() {
        let store = Store::Entry(fs_err::canonicalize(logins(env))?, id.to_owned());
        invocation.login = Some(Login { file_name: LOGIN, store });
    }
    let catalogue = catalogue(env);
    let names = [&settings["env"], &catalogue[id]["env"]].into_iter().flat_map(items).map(text);
    let in_variables =
        Vec::from_iter(names.filter(|name| env.contains_key(*name)).map(str::to_owned));
    let key = resolved(env, &options["apiKey"]);
    if invocation.login.is_some() || key.is_some() || !in_variables.is_empty() {
        invocation.env.extend(in_variables);
        if let Some(key) = key {
            merge(content, json!({"provider": {id: {"options": {"apiKey": key}}}}));
        }
        invocation.set.insert("OPENCODE_DISABLE_PROJECT_CONFIG".to_owned(), "1".into());
        let files = ["AGENTS.md", "CLAUDE.md"].map(|name| around.worktree.join(name));
        let first = files.into_iter().find(|file| file.exists());
        merge(content, json!({"instructions": Vec::from_iter(first)}));
    }
    Ok(())
}

/// A folder that stands in for the user's settings, with `config` in place of OpenCode's own files.
fn config_home(around: &Surroundings, config: &Value) -> io::Result<PathBuf> {
    let (users, own) =
        (folder(&around.setup.env, "XDG_CONFIG_HOME", ".config"), around.home.join("config"));
    home::link(&users.with_file_name(""), &own, |name| name != "opencode")?;
    home::link(&users, &own.join("opencode"), |name| !CONFIGS.contains(&name))?;
    home::write(&own.join("opencode/opencode.json"), &config.to_string()).map(|()| own)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;
    use crate::setup::{proxied, user};

    const LOGINS: &str = r#"{"groq": {"type": "api", "key": "real-saved"}, "mine": {"type": "oauth", "access": "real-login"}}"#;

    fn job(model: &str) -> (Invocation, String) {
        let provider = |url: Option<&str>, key| json!({"options": {"baseURL": url, "apiKey": key}});
        let providers = json!({
            "own": provider(Some("http://own"), "real-written"),
            "filed": provider(Some("http://filed"), "{file:~/key}"),
            "nowhere": provider(None, "real-unplaced"),
        });
        let config = json!({"model": model, "provider": providers}).to_string();
        let files = [
            (".config/opencode/opencode.jsonc", &*config),
            (".local/share/opencode/auth.json", LOGINS),
            ("key", "real-filed\n"),
        ];
        let (home, setup) = user(Kind::OpenCode, &files, &[("XAI_API_KEY", "real-variable")]);
        let keys = setup.providers.iter().flat_map(|(_, provider)| provider.key.as_deref());
        assert_eq!(
            Vec::from_iter(keys),
            ["real-filed", "real-saved", "real-written", "real-variable"]
        );
        let invocation = proxied(&home, &setup);
        let login = invocation.login.as_ref().and_then(Login::read);
        let config = home::read(&home.path().join("job/config/opencode/opencode.json"));
        let held = format!("{:?} {login:?} {config}", invocation.set);
        (invocation, held)
    }

    #[test]
    fn a_job_holds_no_key_wherever_the_user_keeps_it() {
        let (invocation, held) = job("own/m");
        assert!(!held.contains("real-"), "{held}");
        assert!(!invocation.set.contains_key("OPENCODE_DISABLE_PROJECT_CONFIG"));
    }

    #[test]
    fn a_job_that_needs_a_login_holds_only_that_and_ignores_the_repositorys_settings() {
        let (invocation, held) = job("mine/m");
        assert_eq!(
            (held.matches("real-").count(), held.contains("real-login")),
            (1, true),
            "{held}"
        );
        assert_eq!(invocation.set["OPENCODE_DISABLE_PROJECT_CONFIG"], "1");
    }
}
