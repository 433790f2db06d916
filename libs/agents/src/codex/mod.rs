//! Codex, through `codex exec --json`. It prints its tokens only at the end, and never a cost.

pub mod home;

use regatta_money::reported;
use regatta_proto::{Agent, Permissions};
use serde_json::Value;

use crate::json::{items, text};
use crate::transcript::one_line;
use crate::{Invocation, Surroundings, Transcript, names_starting_with};

const VARIABLES: [&str; 6] = [
    "CODEX_API_KEY",
    "CODEX_CA_CERTIFICATE",
    "CODEX_HOME",
    "OPENAI_BASE_URL",
    "OPENAI_ORGANIZATION",
    "OPENAI_PROJECT",
];
const HOW_TO_ALLOW: &str =
    "see `default_tools_approval_mode` for its server in ~/.codex/config.toml";

pub fn invocation(around: &Surroundings) -> Invocation {
    let Surroundings { setup, confined, permissions, fork, .. } = *around;
    let (Agent { model, effort, .. }, env) = (&setup.agent, &setup.env);
    // Codex's sandbox needs to mount, which a confined process cannot; so it is one or the other.
    let sandbox = match permissions {
        Permissions::ReadOnly if !confined => "read-only",
        Permissions::Workspace | Permissions::Unspecified if !confined => "workspace-write",
        _ => "danger-full-access",
    };
    let first_message = around.first_message();
    let in_pane = around.pane.map(|pane| {
        let [worktree, file] = [around.worktree, pane.turn_ended]
            .map(|path| toml::Value::from(path.display().to_string()));
        [
            format!(r#"projects={{{worktree}={{trust_level="trusted"}}}}"#),
            format!(r#"notify=["sh", "-c", 'touch "$0"', {file}]"#),
            "check_for_update_on_startup=false".to_owned(),
        ]
    });
    let mut args = match &in_pane {
        Some(settings) => settings.iter().flat_map(|setting| ["-c", setting]).collect(),
        None => vec!["exec", "--json"],
    };
    args.extend(["--sandbox", sandbox, "-c", r#"approval_policy="never""#]);
    // A job has a temporary folder of its own.
    args.extend(["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]);
    if !around.may_look_up {
        args.extend(["-c", r#"web_search="disabled""#, "-c", "features.apps=false"]);
    }
    if !model.is_empty() {
        args.extend(["--model", model]);
    }
    let setting = format!(r#"model_reasoning_effort="{effort}""#);
    if !effort.is_empty() {
        args.extend(["-c", &setting]);
    }
    // A session that is resumed works in its old folder, and a fork in the present one.
    args.extend(fork.into_iter().flat_map(|id| ["fork", id]));
    args.push(first_message.as_deref().unwrap_or("-"));
    Invocation {
        is_interactive: first_message.is_some(),
        args: args.into_iter().map(str::to_owned).collect(),
        env: [names_starting_with(env, &VARIABLES), home::named_variables(setup)].concat(),
        ..Invocation::default()
    }
}

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    let item = &event["item"];
    transcript.answered |= !matches!(text(&item["type"]), "" | "error");
    transcript.used_tools |= matches!(text(&item["type"]), "command_execution" | "file_change");
    if let Some(step) = text(&event["type"]).strip_prefix("turn.") {
        transcript.concluded = matches!(step, "completed" | "failed");
    }
    note_what_runs(transcript, event);
    match (text(&event["type"]), text(&item["type"])) {
        ("item.completed", "command_execution") if item["status"] == "declined" => {
            vec![transcript.deny("a command", "see the rules in ~/.codex/rules")]
        }
        ("item.completed", "mcp_tool_call") => {
            let tool = format!("{}.{}", text(&item["server"]), text(&item["tool"]));
            let is_denied = text(&item["error"]["message"]).contains("approval");
            vec![if is_denied { transcript.deny(&tool, HOW_TO_ALLOW) } else { tool }]
        }
        ("thread.started", _) => {
            transcript.started = true;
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
        // After a fork this includes the earlier runs.
        ("turn.completed", _) if !transcript.is_forked => {
            transcript.tally.total = Some(reported(&event["usage"]));
            Vec::new()
        }
        _ => Vec::new(),
    }
}

/// Codex waits for neither commands nor subagents at the end of its turn.
fn note_what_runs(transcript: &mut Transcript, event: &Value) {
    let item = &event["item"];
    let subagents = item["agents_states"].as_object().into_iter().flatten();
    let subagents = subagents.map(|(id, state)| (id.as_str(), "a subagent", &state["status"]));
    let command = (item["type"] == "command_execution")
        .then(|| (text(&item["id"]), text(&item["command"]), &item["status"]));
    for (id, what, status) in subagents.chain(command) {
        let is_closed = item["tool"] == "close_agent";
        match matches!(text(status), "in_progress" | "pending_init" | "running") && !is_closed {
            true => transcript.running.insert(id.to_owned(), one_line(what)),
            false => transcript.running.remove(id),
        };
    }
}

#[cfg(test)]
mod tests {
    use regatta_proto::FailureKind;

    use super::*;
    use crate::Kind;
    use crate::setup::user;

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
        let (home, setup) = user(Kind::Codex, &[], &[]);
        let plain = || Surroundings::plain(&setup, home.path(), home.path());
        let sandbox = |confined| invocation(&Surroundings { confined, ..plain() }).args[3].clone();
        assert_eq!([sandbox(true), sandbox(false)], ["danger-full-access", "workspace-write"]);
    }
}
