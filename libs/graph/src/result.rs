//! The structured result that an agent may give. These types are its JSON Schema.

use regatta_proto::{AgentResult, AgentStatus, Paths, TaskKind, TaskSpec};
use schemars::JsonSchema;
use serde::Deserialize;

/// The most that a result may have, with its operations.
pub const MAX_BYTES: usize = 4 << 20;
/// The most that it may have without them, since the rest travels with every view of the task.
const MAX_REPORT_BYTES: usize = 256 << 10;
/// The variable that names the file to write it to.
pub const VARIABLE: &str = "REGATTA_RESULT";
/// The label of a fenced block that holds it, for an agent that cannot write files.
pub const FENCE: &str = "regatta-result";

/// What an agent reports at the end of a task.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Regatta agent result")]
pub struct Written {
    status: Status,
    /// What was done. The tasks that need this one are told, and it goes into the commit's message.
    #[serde(default)]
    summary: String,
    /// What was found out, a sentence or two each.
    #[serde(default)]
    findings: Vec<String>,
    /// What keeps the task from being done.
    #[serde(default)]
    blockers: Vec<String>,
    /// With the status `question`: what a person has to answer before the work can go on.
    #[serde(default)]
    question: String,
    /// For a fan-out's item: which of the recipe's kinds of row applies.
    #[serde(default)]
    row: String,
    /// How to undo the work, if reverting its commit is not enough.
    #[serde(default)]
    rollback: String,
    /// Tasks to add to the mission. Each needs this one.
    #[serde(default)]
    follow_ups: Vec<FollowUp>,
    /// Edits to make after the agent's own: all of them, or none.
    #[serde(default)]
    operations: Vec<Operation>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Done,
    Blocked,
    Failed,
    Question,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Feature,
    Bugfix,
    Refactor,
    Docs,
    Review,
    Repair,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FollowUp {
    id: String,
    prompt: String,
    kind: Option<Kind>,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    reads: Vec<String>,
    writes: Option<Vec<String>>,
}

/// One edit.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, tag = "op", rename_all = "lowercase")]
pub enum Operation {
    /// Make a file, or replace all of it.
    Write {
        /// From the repository's root.
        path: String,
        /// The whole text.
        content: String,
    },
    /// Replace a text that a file has exactly once.
    Replace {
        /// From the repository's root.
        path: String,
        /// The text as it is.
        old: String,
        /// The text as it is to be.
        new: String,
    },
    /// Apply a unified diff.
    Diff {
        /// As `git diff` prints it.
        diff: String,
    },
}

/// Reads a result, or says where it departs from the schema.
pub fn parse(json: &str) -> Result<(AgentResult, Vec<Operation>), String> {
    if json.len() > MAX_BYTES {
        return Err(format!("it has more than {} MiB", MAX_BYTES >> 20));
    }
    let Written {
        status,
        summary,
        findings,
        blockers,
        question,
        row,
        rollback,
        follow_ups,
        operations,
    } = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| error.to_string())?;
    let status = match status {
        Status::Done => AgentStatus::Done,
        Status::Blocked => AgentStatus::Blocked,
        Status::Failed => AgentStatus::Failed,
        Status::Question if question.trim().is_empty() => {
            return Err("it has no `question`".to_owned());
        }
        Status::Question => AgentStatus::Question,
    };
    let follow_ups = follow_ups.into_iter().map(Into::into).collect();
    let result = AgentResult {
        status: status.into(),
        summary,
        findings,
        blockers,
        rollback,
        follow_ups,
        question,
        row,
    };
    if serde_json::json!(result).to_string().len() > MAX_REPORT_BYTES {
        return Err(format!(
            "without its operations it has more than {} KiB",
            MAX_REPORT_BYTES >> 10
        ));
    }
    Ok((result, operations))
}

/// What the last block with the label [`FENCE`] holds.
pub fn in_reply(reply: &str) -> Option<&str> {
    let opening = format!("```{FENCE}");
    let is_own_line = |at: &usize| reply[..*at].trim_end_matches(' ').ends_with('\n') || *at == 0;
    let start = reply.rmatch_indices(&opening).map(|(at, _)| at).find(is_own_line)?;
    // A JSON string has no raw line end, so no fence inside one can close the block.
    reply[start + opening.len()..].split("\n```").next()
}

impl From<FollowUp> for TaskSpec {
    fn from(FollowUp { id, prompt, kind, needs, reads, writes }: FollowUp) -> Self {
        let kind = kind.and_then(|name| {
            TaskKind::from_str_name(&format!("TASK_KIND_{name:?}").to_uppercase())
        });
        let (kind, writes) =
            (kind.unwrap_or_default().into(), writes.map(|patterns| Paths { patterns }));
        Self { id, prompt, kind, needs, reads, writes, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_found_in_a_reply_and_held_to_the_schema() {
        let json = r#"{"status": "done", "summary": "```", "follow_ups": [{"id": "a", "prompt": "p", "kind": "docs"}]}"#;
        let reply = format!("Use a ```{FENCE} block.\n```{FENCE}\n{json}\n```\nBye.");
        let (result, _) = parse(in_reply(&reply).unwrap()).unwrap();
        assert_eq!((&*result.summary, result.follow_ups[0].kind()), ("```", TaskKind::Docs));
        assert_eq!(in_reply(&format!("Use a ```{FENCE} block.")), None);
        for (json, cause) in [
            (r#"{"summary": ""}"#, "missing field `status`"),
            (r#"{"status": "ok"}"#, "unknown variant `ok`"),
            (r#"{"status": "question"}"#, "it has no `question`"),
            (
                r#"{"status": "done", "follow_ups": [{"id": "a", "prompt": "", "agents": []}]}"#,
                "unknown field `agents`",
            ),
        ] {
            assert!(parse(json).unwrap_err().starts_with(cause), "{json}");
        }
    }
}
