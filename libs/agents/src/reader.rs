//! An agent's log as a person reads it: what it said and did, with the end of what each tool answered.

use serde_json::Value;

use crate::json::{items, text};
use crate::{Kind, Transcript, one_line};

const OUTPUT_LINES: usize = 5;

/// Reads a log from its start.
pub struct Reader(Transcript);

impl Reader {
    /// For a log of this kind of agent's.
    pub fn new(kind: Kind) -> Self {
        Self(Transcript::new(kind, None))
    }

    /// The lines to show for one line of the log.
    pub fn read(&mut self, line: &str) -> Vec<String> {
        let (kind, notes) = (self.0.kind, self.0.read(line));
        if !kind.has_events() {
            return notes;
        }
        let event = serde_json::from_str(line).unwrap_or_default();
        let output = Vec::from_iter(
            outputs(kind, &event)
                .into_iter()
                .flat_map(str::lines)
                .filter(|line| !line.trim().is_empty()),
        );
        let (left_out, last) = output.split_at(output.len().saturating_sub(OUTPUT_LINES));
        let gap =
            (!left_out.is_empty()).then(|| format!("    … and {} earlier lines", left_out.len()));
        let last = last.iter().map(|line| format!("    {}", one_line(&from_root(line))));
        notes.iter().map(|note| from_root(note)).chain(gap).chain(last).collect()
    }
}

/// What tools have answered in an event.
fn outputs(kind: Kind, event: &Value) -> Vec<&str> {
    match (kind, text(&event["type"])) {
        (Kind::Claude, "user") => {
            let results = items(&event["message"]["content"])
                .iter()
                .filter(|block| block["type"] == "tool_result");
            results
                .flat_map(|result| {
                    [&result["content"]]
                        .into_iter()
                        .chain(items(&result["content"]).iter().map(|block| &block["text"]))
                })
                .map(text)
                .collect()
        }
        (Kind::Codex, "item.completed") => vec![text(&event["item"]["aggregated_output"])],
        (Kind::Gemini, "tool_result") => vec![text(&event["output"])],
        (Kind::OpenCode, "tool_use") => vec![text(&event["part"]["state"]["output"])],
        _ => Vec::new(),
    }
}

/// Shortens each path in a worktree to the path from its root.
fn from_root(line: &str) -> String {
    let shorten = |word: &str| {
        let (before, _) = word.split_once('/')?;
        let (_, path) = word.split_once("/host/mirrors/")?.1.split_once("/tree/")?;
        Some(format!("{before}{path}"))
    };
    line.split_inclusive(char::is_whitespace)
        .map(|word| shorten(word).unwrap_or(word.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_followed_by_the_end_of_its_answer_and_paths_start_at_the_root() {
        let input = json!({"file_path": "/home/me/regatta/host/mirrors/a1/worktrees/2/tree/src/tree/lib.rs"});
        let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Read", "input": input}]}});
        let answer = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "1\n2\n3\n4\n5\n6\n7\n"}]}});
        let mut reader = Reader::new(Kind::Claude);
        let shown = [call, answer].map(|event| reader.read(&event.to_string()).join("|"));
        assert_eq!(
            shown,
            ["Read src/tree/lib.rs", "    … and 2 earlier lines|    3|    4|    5|    6|    7"]
        );
    }
}
