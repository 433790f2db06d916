//! Gemini CLI, with its JSON event stream. It tells of its tokens only at the end.

use std::io;

use regatta_proto::{Agent, Permissions, Usage};
use serde_json::{Value, json};

use crate::home::{self, variable};
use crate::transcript::{call, count, one_line, text};
use crate::{Invocation, Surroundings, Transcript, names_starting_with, state_folder};

const LOGIN: &str = "oauth_creds.json";
const SHARED: [&str; 6] =
    ["GEMINI.md", "commands", "extensions", "skills", "google_accounts.json", LOGIN];

pub fn invocation(agent: &Agent, around: &Surroundings) -> io::Result<Invocation> {
    let Surroundings { env, confined, permissions, .. } = *around;
    let users = state_folder(env, "GEMINI_CLI_HOME", "").unwrap_or_default().join(".gemini");
    let own = around.home.join(".gemini");
    home::link(&users, &own, |name| SHARED.contains(&name))?;
    let mut settings = Value::Object(home::object(&users.join("settings.json")));
    if settings.pointer("/security/auth/selectedType").is_none()
        && env.contains_key("GEMINI_API_KEY")
    {
        let mut security = settings["security"].as_object().cloned().unwrap_or_default();
        security.insert("auth".to_owned(), json!({"selectedType": "gemini-api-key"}));
        settings["security"] = security.into();
    }
    if let Some(hooks) = around.hooks("AfterAgent") {
        settings["hooks"] = hooks;
    }
    home::write(&own.join("settings.json"), &settings.to_string())?;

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
    args.extend((!agent.model.is_empty()).then(|| format!("--model={}", agent.model)));
    let own_server = variable(env, "GOOGLE_GEMINI_BASE_URL").and_then(|url| home::host_of(&url));
    let passed = [
        "GEMINI_API_KEY",
        "GEMINI_MODEL",
        "GOOGLE_API_KEY",
        "GOOGLE_CLOUD_",
        "GOOGLE_GEMINI_",
        "GOOGLE_GENAI_",
    ];
    Ok(Invocation {
        is_interactive: around.pane.is_some(),
        args,
        env: names_starting_with(env, &passed),
        set: [("GEMINI_CLI_HOME".to_owned(), around.home.into())].into(),
        writable: vec![users.join(LOGIN)],
        readable: SHARED.iter().map(|name| users.join(name)).collect(),
        hosts: own_server.into_iter().chain(["*.googleapis.com".to_owned()]).collect(),
        ..Invocation::default()
    })
}

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    const MAX_DRAFT_BYTES: usize = 4 << 20;
    if event["type"] == "message" {
        if event["role"] == "assistant" && transcript.draft.len() < MAX_DRAFT_BYTES {
            transcript.draft += text(&event["content"]);
        }
        return Vec::new();
    }
    let mut notes =
        Vec::from_iter(Some(std::mem::take(&mut transcript.draft)).filter(|it| !it.is_empty()));
    if let Some(message) = notes.first() {
        transcript.answered = true;
        transcript.summarize(message);
    }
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
