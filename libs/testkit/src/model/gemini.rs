//! A turn as a streamed reply of the Gemini API, using Gemini CLI's tools.

use serde_json::{Value, json};

use super::{CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Turn, items};

pub fn tool_results(request: &Value) -> usize {
    items(&request["contents"])
        .flat_map(|content| items(&content["parts"]))
        .filter(|part| part["functionResponse"].is_object())
        .count()
}

pub fn events(turn: &Turn) -> Vec<Value> {
    let tool = |name: &str, args: Value| json!({"functionCall": {"name": name, "args": args}});
    let part = match turn {
        Turn::Shell(command) => tool("run_shell_command", json!({"command": command})),
        Turn::Create { path, line } => {
            tool("write_file", json!({"file_path": path, "content": format!("{line}\n")}))
        }
        Turn::Say(text) => json!({"text": text}),
        _ => unreachable!("the server sees to the other turns"),
    };
    let input = INPUT_TOKENS + CACHED_TOKENS;
    let usage = json!({
        "promptTokenCount": input, "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": input + OUTPUT_TOKENS,
    });
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": usage}),
    ]
}
