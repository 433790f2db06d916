//! Codex, through `codex exec --json`. It reports tokens at the end, and never a cost.

use std::path::Path;

use regatta_proto::{Agent, Usage};
use serde_json::Value;

use crate::transcript::{count, items, one_line, text};
use crate::{Environment, Invocation, Transcript, names_starting_with, state_folder};

const VARIABLES: [&str; 4] = ["CODEX_API_KEY", "CODEX_CA_CERTIFICATE", "CODEX_HOME", "OPENAI_"];

pub fn invocation(
    Agent { model, effort, .. }: &Agent,
    confined: bool,
    env: &Environment,
) -> Invocation {
    // Codex's sandbox needs to mount, which a confined process cannot; so it is one or the other.
    let sandbox = if confined { "danger-full-access" } else { "workspace-write" };
    let mut args = vec!["exec", "--json", "--sandbox", sandbox, "-c", r#"approval_policy="never""#];
    // A job has a temporary folder of its own.
    args.extend(["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]);
    if !model.is_empty() {
        args.extend(["--model", model]);
    }
    let setting = format!(r#"model_reasoning_effort="{effort}""#);
    if !effort.is_empty() {
        args.extend(["-c", &setting]);
    }
    args.push("-");
    let home = state_folder(env, "CODEX_HOME", ".codex");
    let mut variables = names_starting_with(env, &VARIABLES);
    variables.extend(home.as_deref().and_then(provider_variables).unwrap_or_default());
    Invocation {
        args: args.into_iter().map(str::to_owned).collect(),
        env: variables,
        state_folders: home.into_iter().collect(),
        state_files: Vec::new(),
    }
}

/// Whether it would use a key from `env`, and so need no login.
pub fn has_key(env: &Environment) -> bool {
    let providers =
        state_folder(env, "CODEX_HOME", ".codex").and_then(|home| provider_variables(&home));
    env.contains_key("CODEX_API_KEY")
        || providers.into_iter().flatten().any(|name| env.contains_key(&name))
}

/// The variables from which the user's own providers take their keys and headers.
fn provider_variables(codex_home: &Path) -> Option<Vec<String>> {
    let config: toml::Table =
        fs_err::read_to_string(codex_home.join("config.toml")).ok()?.parse().ok()?;
    let names = config.get("model_providers")?.as_table()?.values().flat_map(|provider| {
        let headers = provider.get("env_http_headers").and_then(toml::Value::as_table);
        provider.get("env_key").into_iter().chain(headers.into_iter().flat_map(toml::Table::values))
    });
    Some(names.filter_map(toml::Value::as_str).map(str::to_owned).collect())
}

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    let item = &event["item"];
    transcript.answered |= !matches!(text(&item["type"]), "" | "error");
    transcript.used_tools |= matches!(text(&item["type"]), "command_execution" | "file_change");
    if let Some(step) = text(&event["type"]).strip_prefix("turn.") {
        transcript.concluded = matches!(step, "completed" | "failed");
    }
    match (text(&event["type"]), text(&item["type"])) {
        ("thread.started", _) => {
            transcript.report.session_id = one_line(text(&event["thread_id"]));
            vec!["started".to_owned()]
        }
        ("item.started", "command_execution") => vec![format!("Run {}", text(&item["command"]))],
        ("item.completed", "file_change") => items(&item["changes"])
            .iter()
            .map(|change| format!("Edit {}", text(&change["path"])))
            .collect(),
        ("item.completed", "agent_message") => {
            transcript.summarize(text(&item["text"]));
            vec![text(&item["text"]).to_owned()]
        }
        // These also appear in runs that succeed; only `turn.failed` is final.
        ("error", _) => vec![text(&event["message"]).to_owned()],
        ("turn.failed", _) => {
            // The status is only inside the message.
            transcript.fail(None, text(&event["error"]["message"]));
            Vec::new()
        }
        ("turn.completed", _) => {
            transcript.report.usage = Some(usage(&event["usage"]));
            Vec::new()
        }
        _ => Vec::new(),
    }
}

fn usage(usage: &Value) -> Usage {
    let (read, written) =
        (count(&usage["cached_input_tokens"]), count(&usage["cache_write_input_tokens"]));
    Usage {
        // The API counts cached tokens as input too.
        input_tokens: count(&usage["input_tokens"]).saturating_sub(read).saturating_sub(written),
        output_tokens: count(&usage["output_tokens"]),
        cache_read_tokens: read,
        cache_write_tokens: written,
        cost_micro_usd: None,
    }
}

#[cfg(test)]
mod tests {
    use regatta_proto::FailureKind;

    use super::*;
    use crate::Kind;

    #[test]
    fn only_a_failed_turn_is_a_failure() {
        let mut transcript = Transcript::new(Kind::Codex, None);
        transcript.read(r#"{"type":"error","message":"Reconnecting... 1/5"}"#);
        assert_eq!(transcript.failure(), None);
        transcript.read(
            r#"{"type":"turn.failed","error":{"message":"last status: 429 Too Many Requests"}}"#,
        );
        assert_eq!(transcript.failure().unwrap().kind(), FailureKind::RateLimit);
    }

    #[test]
    fn its_own_sandbox_is_off_only_under_confinement() {
        let sandbox =
            |confined| invocation(&Agent::default(), confined, &Environment::new()).args[3].clone();
        assert_eq!([sandbox(true), sandbox(false)], ["danger-full-access", "workspace-write"]);
    }

    #[test]
    fn a_provider_of_the_users_gets_its_key() {
        let home = tempfile::tempdir().unwrap();
        fs_err::write(
            home.path().join("config.toml"),
            "[model_providers.mine]\nenv_key = 'MY_KEY'",
        )
        .unwrap();
        let env = Environment::from([
            ("CODEX_HOME".into(), home.path().into()),
            ("OTHER_KEY".into(), "x".into()),
        ]);
        assert_eq!(invocation(&Agent::default(), true, &env).env, ["CODEX_HOME", "MY_KEY"]);
    }
}
