//! Claude Code, in print mode with its JSON event stream.

pub mod cloud;
pub mod home;
pub mod keys;
mod login;

use regatta_money::reported;
use regatta_proto::time::{self, Timestamp};
use regatta_proto::{Agent, Permissions, Usage};
use serde_json::Value;

use crate::json::{count, items, text};
use crate::transcript::one_line;
use crate::{Invocation, Surroundings, Transcript, names_starting_with, refusal, session};

/// Not all of `CLAUDE_CODE_*`: inside a Claude Code session, some of those describe that session.
const VARIABLES: [&str; 16] = [
    "ANTHROPIC_",
    "API_TIMEOUT_MS",
    "BASH_DEFAULT_TIMEOUT_MS",
    "BASH_MAX_",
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
    "MCP_",
];
const HOW_TO_ALLOW: &str =
    "allow it under `permissions` in ~/.claude/settings.json or .claude/settings.local.json";

pub fn invocation(around: &Surroundings) -> Invocation {
    let Surroundings { setup, confined, permissions, home, fork, .. } = *around;
    let (Agent { model, effort, .. }, env) = (&setup.agent, &setup.env);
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
    let mut invocation = Invocation {
        is_interactive: first_message.is_some(),
        args: args.into_iter().map(str::to_owned).collect(),
        env: names_starting_with(env, &VARIABLES),
        // It is to wait for its work in the background for as long as the job may run.
        set: [("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS".to_owned(), "0".into())].into(),
        ..Invocation::default()
    };
    if confined && permissions == Permissions::Unrestricted {
        // Otherwise it refuses to bypass its checks under root.
        invocation.set.insert("IS_SANDBOX".to_owned(), "1".into());
    }
    if let Some(cloud) = cloud::in_use(env) {
        invocation.env.extend(names_starting_with(env, cloud.variables));
        invocation.readable = cloud.files(env);
        invocation.hosts = cloud.hosts.iter().map(|host| (*host).to_owned()).collect();
    }
    invocation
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
        ("system", "task_started") => {
            let (id, what) = (text(&event["task_id"]), text(&event["description"]));
            transcript.running.insert(id.to_owned(), one_line(what));
            Vec::new()
        }
        ("system", "task_notification") => {
            // What is stopped after its last turn was cut off, and not given up.
            if event["status"] != "stopped" || !transcript.concluded {
                transcript.running.remove(text(&event["task_id"]));
                // Its model is told next, in another turn.
                transcript.concluded = false;
            }
            Vec::new()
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
        ("rate_limit_event", _) => {
            let limit = &event["rate_limit_info"];
            let seconds = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
            let reset = seconds.map(|seconds| Timestamp { seconds, nanos: 0 });
            transcript.reset_time = reset.filter(|reset| reset.seconds > time::now().seconds);
            Vec::new()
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
    let denied = |denial: &Value| transcript.deny(text(&denial["tool_name"]), HOW_TO_ALLOW);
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
        web_searches: count(&model["webSearchRequests"]),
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
    use crate::Kind;
    use crate::setup::user;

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
    fn it_has_not_concluded_while_a_task_runs_or_once_one_is_cut_off() {
        let task = |subtype, status| json!({"type": "system", "subtype": subtype, "task_id": "t", "description": "Build", "status": status});
        let (start, result) = (task("task_started", ""), json!({"type": "result"}));
        let [stopped, completed] =
            ["stopped", "completed"].map(|status| task("task_notification", status));
        for (events, has_concluded) in [
            (vec![&start, &result], false),
            (vec![&start, &result, &stopped], false),
            (vec![&start, &result, &completed], false),
            (vec![&start, &result, &completed, &result], true),
            (vec![&start, &stopped, &result], true),
        ] {
            let events = Vec::from_iter(events.into_iter().cloned());
            assert_eq!(transcript(&events).has_concluded(), has_concluded, "{events:?}");
        }
    }

    fn started(variables: &[(&str, &str)], confined: bool) -> Invocation {
        let (home, setup) = user(Kind::Claude, &[], variables);
        invocation(&Surroundings {
            confined,
            ..Surroundings::plain(&setup, home.path(), home.path())
        })
    }

    #[test]
    fn commands_are_allowed_only_under_confinement() {
        let allows_bash = |confined| started(&[], confined).args.contains(&"Bash".to_owned());
        assert_eq!([allows_bash(true), allows_bash(false)], [true, false]);
    }

    #[test]
    fn it_gets_its_own_keys_and_a_clouds_only_if_that_is_switched_on() {
        let keys = ["ANTHROPIC_API_KEY", "AWS_PROFILE", "CLAUDE_CODE_ENTRYPOINT", "OPENAI_API_KEY"];
        assert_eq!(started(&keys.map(|name| (name, "1")), true).env, ["ANTHROPIC_API_KEY"]);
        let with =
            |value| started(&[("AWS_PROFILE", "work"), ("CLAUDE_CODE_USE_BEDROCK", value)], true);
        assert_eq!(with("1").env, ["CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE"]);
        assert_eq!((with("0").env.len(), with("0").hosts.len()), (1, 0));
    }
}
