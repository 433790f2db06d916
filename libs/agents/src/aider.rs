//! aider. It prints plain text, in which its usage is rounded, so only its proxy can tell the cost.

use std::io;
use std::path::{Path, PathBuf};

use regatta_proto::{Agent, Permissions};
use serde_json::{Map, Value, json};

use crate::json::{self, items, text};
use crate::{Environment, Invocation, Provider, Surroundings, home, names_starting_with};

/// Regatta makes the commit, and nothing of aider's own belongs in it.
const FLAGS: &str = "--no-auto-commits --no-dirty-commits --no-gitignore --no-check-update --no-show-release-notes \
    --no-show-model-warnings --no-analytics --no-detect-urls";
const CONFIG: &str = ".aider.conf.yml";
const MODELS: &str = ".aider.model.settings.yml";
const METADATA: &str = ".aider.model.metadata.json";
/// The start of each provider's variables, those of them that give its URL, and its usual URL.
const PROVIDERS: [(&str, &[&str], &str); 8] = [
    ("ANTHROPIC_", &["ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"], "https://api.anthropic.com"),
    ("OPENAI_", &["OPENAI_BASE_URL", "OPENAI_API_BASE"], "https://api.openai.com/v1"),
    ("GEMINI_", &["GEMINI_API_BASE"], "https://generativelanguage.googleapis.com/v1beta"),
    ("OPENROUTER_", &["OPENROUTER_API_BASE"], "https://openrouter.ai/api/v1"),
    ("DEEPSEEK_", &["DEEPSEEK_API_BASE"], "https://api.deepseek.com/beta"),
    ("GROQ_", &["GROQ_API_BASE"], "https://api.groq.com/openai/v1"),
    ("MISTRAL_", &["MISTRAL_AZURE_API_BASE", "MISTRAL_API_BASE"], "https://api.mistral.ai/v1"),
    ("XAI_", &["XAI_API_BASE"], "https://api.x.ai/v1"),
];
/// Its options that set variables, in the order in which it applies them.
const SETTERS: [&str; 5] =
    ["set-env", "api-key", "anthropic-api-key", "openai-api-key", "openai-api-base"];

fn users_home(env: &Environment) -> PathBuf {
    env.get("HOME").cloned().unwrap_or_default().into()
}

fn config(env: &Environment) -> Map<String, Value> {
    serde_norway::from_str(&home::read(&users_home(env).join(CONFIG))).unwrap_or_default()
}

/// The user's settings for each model.
fn models(env: &Environment) -> Value {
    serde_norway::from_str(&home::read(&users_home(env).join(MODELS))).unwrap_or_default()
}

/// The value of one of its options that takes one.
fn option(env: &Environment, name: &str) -> Option<String> {
    let in_config = || Some(config(env).get(name)?.as_str()?.to_owned());
    home::variable(env, &format!("AIDER_{}", variable_for(name))).or_else(in_config)
}

fn variable_for(option: &str) -> String {
    option.to_uppercase().replace('-', "_")
}

/// Those that its `.env` files and its options set, which beat its environment.
pub fn variables(host: &Environment) -> Environment {
    let given = option(host, "env-file").map(|path| path.trim_start_matches("~/").to_owned());
    let files = [".aider/oauth-keys.env", ".env"].into_iter().chain(given.as_deref());
    let mut set: Environment =
        files.flat_map(|name| home::dotenv(&users_home(host).join(name))).collect();
    set.extend(set_by_options(&host.clone().into_iter().chain(set.clone()).collect()));
    set
}

fn set_by_options(env: &Environment) -> Environment {
    let (config, mut set) = (Value::Object(config(env)), Environment::new());
    for option in SETTERS {
        let in_config = items(&config[option]).iter().chain([&config[option]]).map(text);
        let in_variable = home::variable(env, &format!("AIDER_{}", variable_for(option)));
        for value in in_config.chain(in_variable.as_deref()).filter(|value| !value.is_empty()) {
            let (name, value) = match (option, value.split_once('=')) {
                ("set-env", Some((name, value))) => (name.trim().to_owned(), value),
                ("api-key", Some((name, key))) => {
                    (format!("{}_API_KEY", variable_for(name.trim())), key)
                }
                _ => (variable_for(option), value),
            };
            set.insert(name, value.trim().into());
        }
    }
    set
}

/// Those that the user has a key for, by the start of their variables. One that a model's own
/// settings give goes by the JSON pointer to those.
pub fn providers(env: &Environment) -> Vec<(String, Provider)> {
    let provider = |(start, urls, usual): (&str, _, _)| {
        Some((start.to_owned(), home::keyed(env, &format!("{start}API_KEY"), urls, usual)?))
    };
    let of_model = |(index, model): (usize, &Value)| {
        let maker = text(&model["name"]).split_once('/').map_or("openai", |(maker, _)| maker);
        let (start, own) = (variable_for(maker) + "_", &model["extra_params"]);
        let (url, key) = (own["api_base"].as_str(), own["api_key"].as_str());
        url.or(key)?;
        let usual = PROVIDERS.iter().find(|provider| provider.0 == start);
        let usual = usual.map(|(_, urls, usual)| {
            urls.iter().find_map(|name| home::variable(env, name)).unwrap_or((*usual).to_owned())
        });
        let base_url = url.map(str::to_owned).or(usual)?;
        let key = key.map(str::to_owned).or(home::variable(env, &format!("{start}API_KEY")))?;
        Some((format!("/{index}/extra_params"), Provider { base_url, key: Some(key) }))
    };
    let models = models(env);
    let of_models = items(&models).iter().enumerate().filter_map(of_model);
    PROVIDERS.into_iter().filter_map(provider).chain(of_models).collect()
}

/// It has no setting for the folder that it writes to, so it gets a home of its own.
fn furnish(around: &Surroundings) -> io::Result<Invocation> {
    let (env, own, users) = (&around.setup.env, around.home, users_home(&around.setup.env));
    home::link(&users, own, |name| name == METADATA)?;
    let mut config = config(env);
    config.retain(|option, _| !SETTERS.contains(&option.as_str()));
    home::write(&own.join(CONFIG), &Value::Object(config).to_string())?;

    let starts = [&PROVIDERS.map(|(start, ..)| start)[..], &["AIDER_", "OLLAMA_API_"]].concat();
    let mut passed = names_starting_with(env, &starts);
    let options = SETTERS.map(|option| format!("AIDER_{}", variable_for(option)));
    passed.retain(|name| !home::is_credential(name) && !options.contains(name));
    // No proxy stands in for other providers, and a repository's settings could send their keys elsewhere.
    let has_settings =
        [CONFIG, MODELS, ".env"].iter().any(|name| around.worktree.join(name).exists());
    let others = set_by_options(env).into_keys().chain(["OLLAMA_API_KEY".to_owned()]);
    passed.extend(others.filter(|name| !has_settings || !home::is_credential(name)));

    let (mut set, mut models) = (Environment::new(), models(env));
    for (start, route) in around.named_routes() {
        if let Some(own) = models.pointer_mut(start) {
            json::merge(own, json!({"api_base": route.url, "api_key": route.key}));
            continue;
        }
        let urls =
            PROVIDERS.iter().filter(|provider| provider.0 == start).flat_map(|provider| provider.1);
        set.extend(urls.map(|name| ((*name).to_owned(), route.url.into())));
        set.insert(format!("{start}API_KEY"), route.key.into());
    }
    home::write(&own.join(MODELS), &json!(items(&models)).to_string())?;
    // It reads this file last, so that a `.env` in the worktree does not undo these.
    let lines = set.iter().map(|(name, value)| format!("{name}={}\n", value.display()));
    home::write(&own.join("proxy.env"), &lines.collect::<String>())?;
    set.insert("HOME".to_owned(), own.into());
    let urls = passed.iter().filter(|name| name.ends_with("_BASE") && !set.contains_key(*name));
    Ok(Invocation {
        args: vec![format!("--env-file={}", own.join("proxy.env").display())],
        hosts: urls.filter_map(|name| home::host_of(&home::variable(env, name)?)).collect(),
        readable: vec![users.join(METADATA)],
        env: passed,
        set,
        ..Invocation::default()
    })
}

pub fn invocation(around: &Surroundings) -> io::Result<Invocation> {
    let (Agent { model, effort, .. }, own) = (&around.setup.agent, around.home);
    let env = &around.setup.env;
    // It would ask OpenRouter itself whether the key has credit, be refused, and take a free model.
    if model.is_empty() && option(env, "model").is_none() && env.contains_key("OPENROUTER_API_KEY")
    {
        let message = "with an OpenRouter key aider needs a model; name one, as in aider:openrouter/MAKER/MODEL";
        return Err(io::Error::other(message));
    }
    let mut invocation = furnish(around)?;
    let file = |flag: &str, path: &Path| format!("--{flag}={}", path.display());
    let args = &mut invocation.args;
    args.extend(FLAGS.split(' ').chain(["--yes-always"]).map(str::to_owned));
    args.extend(
        ["chat-history-file", "input-history-file"].map(|flag| file(flag, &own.join(flag))),
    );
    args.extend((!model.is_empty()).then(|| format!("--model={model}")));
    args.extend((!effort.is_empty()).then(|| format!("--reasoning-effort={effort}")));
    args.extend(
        (around.permissions == Permissions::ReadOnly).then(|| "--chat-mode=ask".to_owned()),
    );
    match around.pane {
        // It exits after a message that is given as an option, and stays after commands from a file.
        Some(pane) => {
            let script = own.join("first-message");
            let (task, name) =
                (around.prompt_file.display(), around.prompt_file.file_name().unwrap_or_default());
            let commands =
                format!("/read-only \"{task}\"\n/code Do what the read-only file {name:?} says.\n");
            home::write(&script, &format!("{commands}/run touch {:?}\n", pane.turn_ended))?;
            args.push(file("load", &script));
            invocation.is_interactive = true;
        }
        None => {
            args.extend([
                "--no-pretty".to_owned(),
                "--no-fancy-input".to_owned(),
                file("message-file", around.prompt_file),
            ]);
            // Otherwise it breaks its lines at 80.
            invocation.set.insert("COLUMNS".to_owned(), "1000".into());
        }
    }
    Ok(invocation)
}

/// The caches of its map of the repository, which it always keeps at the root.
pub fn caches(worktree: &Path) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(worktree).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(".aider.tags.cache."))
        .map(|entry| entry.path())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;
    use crate::setup::{proxied, user};

    #[test]
    fn a_job_holds_no_key_that_a_repository_could_send_elsewhere() {
        let config = "\u{feff}model: m\r\nopenai-api-key: real-1\r\napi-key:\r\n- groq=real-2\r\n- other=unproxied\r\n";
        let models = "- name: openai/mine\n  extra_params:\n    api_base: http://mine\n";
        let files =
            [(CONFIG, config), (".env", "XAI_API_KEY=real-3\nBANK_KEY=real-4"), (MODELS, models)];
        let (home, setup) = user(Kind::Aider, &files, &[("AIDER_ANTHROPIC_API_KEY", "real-5")]);
        let keys = setup.providers.iter().flat_map(|(_, provider)| provider.key.as_deref());
        assert_eq!(Vec::from_iter(keys), ["real-5", "real-1", "real-2", "real-3", "real-1"]);
        // The job's home is its worktree here, so it has the settings that a repository might.
        let given = format!("{:?}", proxied(&home, &setup).set);
        assert!(!given.contains("real-") && !given.contains("unproxied"), "{given}");
        assert_eq!(home::read(&home.path().join("job").join(CONFIG)), r#"{"model":"m"}"#);
        assert!(home::read(&home.path().join("job").join(MODELS)).contains("http://proxy"));

        let (empty, job) = (home.path().join("empty"), home.path().join("job"));
        let elsewhere = Surroundings::plain(&setup, &empty, &job).invocation().unwrap();
        assert_eq!(elsewhere.set["OTHER_API_KEY"], "unproxied");
    }
}
