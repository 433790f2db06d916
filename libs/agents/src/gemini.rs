//! Gemini CLI, with its JSON event stream. It tells of its tokens only at the end.

use std::io;
use std::path::PathBuf;

use regatta_proto::{Permissions, Usage};
use serde_json::{Value, json};

use crate::home::{self, DETOURS, KeyLogin, variable};
use crate::json::{self, count, text};
use crate::transcript::{call, one_line};
use crate::{
    Environment, Invocation, Login, Provider, Surroundings, Transcript, keychain,
    names_starting_with, state_folder,
};

const LOGIN: &str = "oauth_creds.json";
const SHARED: [&str; 6] =
    ["GEMINI.md", "commands", "extensions", "policies", "skills", "google_accounts.json"];
const PASSED: [&str; 5] =
    ["GEMINI_MODEL", "GOOGLE_CLOUD_", "GOOGLE_GEMINI_", "GOOGLE_GENAI_", "GOOGLE_VERTEX_"];
const GEMINI_API: KeyLogin = KeyLogin {
    name: "gemini-api-key",
    key_variable: "GEMINI_API_KEY",
    url_variable: "GOOGLE_GEMINI_BASE_URL",
    usual_url: "https://generativelanguage.googleapis.com",
};
const VERTEX: KeyLogin = KeyLogin {
    name: "vertex-ai",
    key_variable: "GOOGLE_API_KEY",
    url_variable: "GOOGLE_VERTEX_BASE_URL",
    usual_url: "https://aiplatform.googleapis.com",
};

fn users_folder(env: &Environment) -> PathBuf {
    state_folder(env, "GEMINI_CLI_HOME", "").unwrap_or_default().join(".gemini")
}

/// The way of logging in that the user has chosen, if any.
fn chosen(env: &Environment) -> Option<String> {
    let settings = json::object(&users_folder(env).join("settings.json"));
    settings["security"]["auth"]["selectedType"].as_str().map(str::to_owned)
}

/// Those of its `.env` that the host does not set, and a key that it has saved in the Keychain.
pub fn variables(host: &Environment) -> Environment {
    let (key, users) = (GEMINI_API.key_variable, users_folder(host));
    let files = [users.join(".env"), users.with_file_name(".env")];
    let mut set =
        files.iter().find(|file| file.exists()).map(|file| home::dotenv(file)).unwrap_or_default();
    if chosen(host).as_deref() == Some(GEMINI_API.name)
        && !host.contains_key(key)
        && !set.contains_key(key)
    {
        let item = keychain::Item::named(host, "gemini-cli-api-key", Some("default-api-key"));
        let saved = json::parse_object(item.and_then(|item| item.read()).unwrap_or_default());
        set.insert(key.to_owned(), text(&saved["token"]["accessToken"]).into());
    }
    set.retain(|name, _| !host.contains_key(name));
    set
}

/// The way in which it would log in, if that is with a key.
fn key_login(env: &Environment) -> Option<KeyLogin> {
    match chosen(env) {
        Some(name) => [GEMINI_API, VERTEX].into_iter().find(|way| way.name == name),
        None if variable(env, "GOOGLE_GENAI_USE_VERTEXAI").is_some_and(|value| value == "true") => {
            Some(VERTEX)
        }
        None => Some(GEMINI_API),
    }
}

pub fn providers(env: &Environment) -> Vec<(String, Provider)> {
    Vec::from_iter(key_login(env).and_then(|way| way.provider(env)))
}

/// Gives it a home, and says what it needs however it is run.
pub fn furnish(around: &Surroundings) -> io::Result<Invocation> {
    let (env, own) = (&around.setup.env, around.home);
    let users = users_folder(env);
    home::flatten(own, ".gemini")?;
    home::link(&users, own, |name| SHARED.contains(&name))?;
    let mut invocation = Invocation {
        env: names_starting_with(env, &PASSED),
        set: [("GEMINI_CLI_HOME".to_owned(), around.home.into())].into(),
        readable: SHARED.iter().map(|name| users.join(name)).collect(),
        ..Invocation::default()
    };
    let mut settings = json::object(&users.join("settings.json"));
    match key_login(env).zip(around.route()) {
        Some((way, route)) => {
            json::merge(&mut settings, json!({"security": {"auth": {"selectedType": way.name}}}));
            way.point_at(route, &mut invocation);
        }
        None => {
            invocation.login = Login::in_file(users, LOGIN);
            invocation.pin(
                env,
                &[&DETOURS[..], &[GEMINI_API.url_variable, VERTEX.url_variable]].concat(),
            );
            let server = variable(env, "CODE_ASSIST_ENDPOINT");
            let server = server.unwrap_or("https://cloudcode-pa.googleapis.com".to_owned());
            invocation
                .hosts
                .extend(home::host_of(&server).into_iter().chain(["*.googleapis.com".into()]));
            invocation.set.insert("CODE_ASSIST_ENDPOINT".to_owned(), server.into());
        }
    }
    if let Some(hooks) = around.hooks("AfterAgent") {
        json::merge(&mut settings, json!({"hooks": hooks}));
    }
    if around.confined {
        // Its own sandbox cannot start inside another.
        invocation.set.insert("GEMINI_SANDBOX".to_owned(), "false".into());
    }
    around.remove_keys("", &mut settings);
    home::write(&own.join("settings.json"), &settings.to_string())?;
    Ok(invocation)
}

pub fn invocation(around: &Surroundings) -> io::Result<Invocation> {
    let Surroundings { setup, confined, permissions, .. } = *around;
    // Without a sandbox it runs no command, unless it is unrestricted.
    let mode = match permissions {
        Permissions::ReadOnly => "default",
        Permissions::Workspace | Permissions::Unspecified if !confined => "auto_edit",
        _ => "yolo",
    };
    let mut args = vec!["--skip-trust".to_owned(), format!("--approval-mode={mode}")];
    args.push(match around.first_message() {
        Some(message) => format!("--prompt-interactive={message}"),
        None => "--output-format=stream-json".to_owned(),
    });
    let model = &setup.agent.model;
    args.extend((!model.is_empty()).then(|| format!("--model={model}")));
    Ok(Invocation { is_interactive: around.pane.is_some(), args, ..furnish(around)? })
}

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    if event["type"] == "message" {
        if event["role"] == "assistant" {
            transcript.continue_message(text(&event["content"]));
        }
        return Vec::new();
    }
    let mut notes = transcript.end_message();
    match text(&event["type"]) {
        "init" => {
            transcript.started = true;
            transcript.report.session_id = one_line(text(&event["session_id"]));
            transcript.report.model = one_line(text(&event["model"]));
            notes.push(format!("started with {}", transcript.report.model));
        }
        "tool_use" => {
            (transcript.answered, transcript.used_tools) = (true, true);
            notes.push(call(&event["tool_name"], &event["parameters"]));
        }
        "error" => notes.push(text(&event["message"]).to_owned()),
        "result" => {
            let stats = &event["stats"];
            transcript.concluded = true;
            transcript.tally.total = Some(Usage {
                input_tokens: count(&stats["input"]),
                cache_read_tokens: count(&stats["cached"]),
                // Only the total has its thinking.
                output_tokens: count(&stats["total_tokens"])
                    .saturating_sub(count(&stats["input_tokens"])),
                ..Usage::default()
            });
            if event["status"] == "error" {
                transcript.fail(None, text(&event["error"]["message"]));
            }
        }
        _ => {}
    }
    notes
}
