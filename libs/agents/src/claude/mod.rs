//! Claude Code, in print mode with its JSON event stream.

pub mod home;

use std::path::Path;

use regatta_money::reported;
use regatta_proto::{Agent, Permissions, Usage};
use serde_json::Value;

use crate::transcript::{count, items, one_line, text};
use crate::{Invocation, Surroundings, Transcript, names_starting_with, refusal, session};

/// Not all of `CLAUDE_CODE_*`: inside a Claude Code session, some of those describe that session.
const VARIABLES: [&str; 12] = [
    "ANTHROPIC_",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_CLIENT_",
    "CLAUDE_CODE_DISABLE_",
    "CLAUDE_CODE_EFFORT_",
    "CLAUDE_CODE_MAX_",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_SKIP_",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "CLAUDE_CODE_USE_",
    "DISABLE_",
    "MAX_THINKING_TOKENS",
];
/// A cloud's variables, folder and domain are for it only if Claude Code is set to use that cloud.
const CLOUDS: [(&str, &[&str], &str, &str); 2] = [
    ("CLAUDE_CODE_USE_BEDROCK", &["AWS_"], ".aws", "*.amazonaws.com"),
    (
        "CLAUDE_CODE_USE_VERTEX",
        &["CLOUD_ML_REGION", "GOOGLE_", "VERTEX_"],
        ".config/gcloud",
        "*.googleapis.com",
    ),
];

pub fn invocation(Agent { model, effort, .. }: &Agent, around: &Surroundings) -> Invocation {
    let Surroundings { env, confined, permissions, home, fork, .. } = *around;
    let first_message = around.first_message();
    let mut args = match &first_message {
        Some(message) => vec![message.as_str()],
        None => vec!["-p", "--output-format", "stream-json", "--verbose"],
    };
    args.push("--permission-mode");
    args.extend(match permissions {
        Permissions::ReadOnly => &["dontAsk", "--disallowedTools", "Edit,Write,NotebookEdit"][..],
        Permissions::Unrestricted => &["bypassPermissions"],
        _ => &["acceptEdits"],
    });
    // Without a sandbox it runs no command, unless it is unrestricted, and no hook from the repository.
    args.extend(if confined { ["--allowedTools", "Bash"] } else { ["--setting-sources", "user"] });
    if !model.is_empty() {
        args.extend(["--model", model]);
    }
    if !effort.is_empty() {
        args.extend(["--effort", effort]);
    }
    let forked = fork.map(|id| home.join(session::claude_file(id)).display().to_string());
    if let Some(file) = &forked {
        args.extend(["--resume", file, "--fork-session"]);
    }
    let clouds = CLOUDS.iter().filter(|(switch, ..)| home::host_turns_on(env, switch));
    let of_clouds = clouds.clone().flat_map(|(_, prefixes, ..)| *prefixes);
    let prefixes: Vec<&str> = VARIABLES.iter().chain(of_clouds).copied().collect();
    let in_home = |path: &str| Some(Path::new(env.get("HOME")?).join(path));
    Invocation {
        is_interactive: first_message.is_some(),
        args: args.into_iter().map(str::to_owned).collect(),
        env: names_starting_with(env, &prefixes),
        // Otherwise it refuses to bypass its checks under root.
        set: (confined && permissions == Permissions::Unrestricted)
            .then(|| ("IS_SANDBOX".to_owned(), "1".into()))
            .into_iter()
            .collect(),
        readable: clouds.clone().filter_map(|(_, _, folder, _)| in_home(folder)).collect(),
        hosts: clouds.map(|(.., domain)| (*domain).to_owned()).collect(),
        ..Invocation::default()
    }
}

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    if let Some(session_id) = event["session_id"].as_str() {
        transcript.report.session_id = one_line(session_id);
    }
    match (text(&event["type"]), text(&event["subtype"])) {
        ("system", "init") => {
            transcript.concluded = false;
            transcript.started = true;
            transcript.report.model = one_line(text(&event["model"]));
            vec![format!("started with {}", transcript.report.model)]
        }
        ("system", "api_retry") => {
            vec![format!("retry {} after {}", event["attempt"], text(&event["error"]))]
        }
        ("assistant", _) => {
            // An error from the provider comes as a reply too, and a background task can start another turn.
            transcript.answered |= event["message"]["model"] != "<synthetic>";
            transcript.concluded = false;
            let notes = reply(transcript, &event["message"]);
            if event["error"].is_string() {
                let status = refusal::status_in(&format!("error: {}", text(&event["error"])));
                transcript
                    .fail(status, notes.first().map_or(text(&event["error"]), String::as_str));
            }
            notes
        }
        ("result", _) => result(transcript, event),
        _ => Vec::new(),
    }
}

fn reply(transcript: &mut Transcript, message: &Value) -> Vec<String> {
    // These figures date from the start of the reply. The session file and the result have true ones.
    count_reply(transcript, message);
    transcript.used_tools |=
        items(&message["content"]).iter().any(|block| block["type"] == "tool_use");
    let note = |block: &Value| match text(&block["type"]) {
        "text" => Some(text(&block["text"]).to_owned()),
        "tool_use" => {
            let keys = ["command", "file_path", "pattern", "url", "description"];
            let subject =
                keys.iter().find_map(|key| block["input"][key].as_str()).unwrap_or_default();
            Some(format!("{} {subject}", text(&block["name"])))
        }
        _ => None,
    };
    items(&message["content"]).iter().filter_map(note).collect()
}

fn result(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    // After a fork, only these figures leave the earlier runs out.
    let recent = by_model(&event["model_usage_since_last_result"]);
    transcript.tally.total = match transcript.is_forked {
        true => transcript.tally.total.into_iter().chain(recent).reduce(Usage::plus),
        false => {
            // `usage` leaves out a request that a limit cut short; the figures by model have it.
            let tokens =
                by_model(&event["modelUsage"]).unwrap_or_else(|| reported(&event["usage"]));
            Some(Usage { cost_micro_usd: cost(&event["total_cost_usd"]), ..tokens })
        }
    };
    let mut models = event["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
    // It prices a model that it does not know like its default one.
    if models.any(|model| model["costBasis"] == "unknown") {
        transcript.tally.total.iter_mut().for_each(|total| total.cost_micro_usd = None);
    }

    transcript.concluded = true;
    // The subtype says "success" even after an API error.
    if event["is_error"] == true {
        let causes =
            [&event["result"], &event["errors"][0], &event["terminal_reason"], &event["subtype"]];
        let cause =
            causes.into_iter().map(text).find(|cause| !cause.is_empty()).unwrap_or_default();
        transcript.fail(event["api_error_status"].as_u64(), cause);
    } else {
        transcript.failure = None;
        match &event["structured_output"] {
            Value::Null => transcript.summarize(text(&event["result"])),
            structured => transcript.summarize(&structured.to_string()),
        }
    }
    let denied = |denial: &Value| format!("was denied the use of {}", text(&denial["tool_name"]));
    items(&event["permission_denials"]).iter().map(denied).collect()
}

/// Notes the usage of a reply, as the stream or the session file has it.
pub fn count_reply(transcript: &mut Transcript, message: &Value) {
    if message["model"] != "<synthetic>" {
        transcript.tally.note(
            text(&message["id"]),
            text(&message["model"]),
            reported(&message["usage"]),
        );
    }
}

fn by_model(models: &Value) -> Option<Usage> {
    let usage = |model: &Value| Usage {
        input_tokens: count(&model["inputTokens"]),
        output_tokens: count(&model["outputTokens"]),
        cache_read_tokens: count(&model["cacheReadInputTokens"]),
        cache_write_tokens: count(&model["cacheCreationInputTokens"]),
        cache_write_1h_tokens: count(&model["cacheCreationEphemeral1hInputTokens"]),
        cost_micro_usd: cost(&model["costUSD"]),
    };
    models.as_object()?.values().map(usage).reduce(Usage::plus)
}

fn cost(usd: &Value) -> Option<u64> {
    usd.as_f64().map(|usd| (usd * 1e6).round() as u64)
}

#[cfg(test)]
mod tests {
    use regatta_proto::FailureKind;
    use serde_json::json;

    use super::*;
    use crate::{Environment, Kind, bare};

    fn transcript(events: &[Value]) -> Transcript {
        let mut transcript = Transcript::new(Kind::Claude, Some("/work".as_ref()));
        events.iter().for_each(|event| drop(transcript.read(&event.to_string())));
        transcript
    }

    #[test]
    fn a_reply_is_counted_once_and_has_no_cost_yet() {
        let block = |id, block| {
            let message = json!({"id": id, "content": [block], "usage": {"input_tokens": 10}});
            json!({"type": "assistant", "session_id": "s", "message": message})
        };
        let edit =
            json!({"type": "tool_use", "name": "Edit", "input": {"file_path": "/work/src/a.rs"}});
        let talk = json!({"type": "text", "text": "Looking."});
        let transcript = transcript(&[block("1", &talk), block("1", &edit), block("2", &edit)]);
        let report = transcript.report();
        assert_eq!(
            (report.session_id.as_str(), report.last_action.as_str()),
            ("s", "Edit src/a.rs")
        );
        assert_eq!(
            transcript.usage(&Default::default()),
            Some(Usage { input_tokens: 20, ..Usage::default() })
        );
    }

    #[test]
    fn an_error_is_a_failure_whatever_the_subtype_says() {
        for (status, words, kind) in [
            (json!(401), "Failed to authenticate.", FailureKind::Login),
            (json!(null), "Not logged in · Please run /login", FailureKind::Login),
            (json!(429), "Slow down.", FailureKind::RateLimit),
            (json!(500), "Oops.", FailureKind::Agent),
        ] {
            let result = json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": status, "result": words});
            let failure = transcript(&[result]).failure.unwrap();
            assert_eq!((failure.kind(), failure.message.as_str()), (kind, words));
        }
    }

    #[test]
    fn commands_are_allowed_only_under_confinement() {
        let allows_bash = |confined| {
            let env = Environment::new();
            invocation(&Agent::default(), &Surroundings { confined, ..bare(&env, "".as_ref()) })
                .args
                .contains(&"Bash".to_owned())
        };
        assert_eq!([allows_bash(true), allows_bash(false)], [true, false]);
    }

    #[test]
    fn it_gets_its_own_keys_and_no_others() {
        let passed = |names: &[&str]| {
            let env = names.iter().map(|name| (name.to_string(), "1".into())).collect();
            invocation(&Agent::default(), &bare(&env, "".as_ref())).env
        };
        let keys = ["ANTHROPIC_API_KEY", "AWS_PROFILE", "CLAUDE_CODE_ENTRYPOINT", "OPENAI_API_KEY"];
        assert_eq!(passed(&keys), ["ANTHROPIC_API_KEY"]);
        assert_eq!(
            passed(&["AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK"]),
            ["AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK"]
        );
    }

    #[test]
    fn a_cloud_that_is_switched_off_gives_it_nothing() {
        let env = Environment::from([
            ("AWS_PROFILE".to_owned(), "work".into()),
            ("CLAUDE_CODE_USE_BEDROCK".to_owned(), "0".into()),
        ]);
        let given = invocation(&Agent::default(), &bare(&env, "".as_ref()));
        assert_eq!(given.env, ["CLAUDE_CODE_USE_BEDROCK"]);
        assert!(given.hosts.is_empty());
    }
}
