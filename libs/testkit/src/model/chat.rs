//! A turn as a reply of OpenAI's Chat Completions, using OpenCode's tools or Qwen Code's.

use serde_json::{Value, json};

use super::{CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Turn, items};

pub fn replies(request: &Value) -> usize {
    // Qwen Code opens with a reply that it makes up itself.
    let is_made_up = |message: &Value| message["content"].to_string().contains("Got it. Thanks");
    items(&request["messages"])
        .filter(|message| message["role"] == "assistant" && !is_made_up(message))
        .count()
}

fn usage() -> Value {
    json!({
        "prompt_tokens": INPUT_TOKENS + CACHED_TOKENS, "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    })
}

/// With the message under `field`.
fn choice(turn: &Turn, serial: usize, request: &Value, field: &str) -> Value {
    let is_qwen =
        items(&request["tools"]).any(|tool| tool["function"]["name"] == "run_shell_command");
    let tool = |name: &str, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let call = json!({"index": 0, "id": format!("call_{serial}"), "type": "function", "function": function});
        (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
    };
    let (message, reason) = match turn {
        Turn::Call(name, arguments) => tool(name, arguments.clone()),
        Turn::Shell(command) if is_qwen => {
            tool("run_shell_command", json!({"command": command, "is_background": false}))
        }
        Turn::Shell(command) => tool("bash", json!({"command": command, "description": "Run it"})),
        Turn::Create { path, line } => {
            tool("write", json!({"filePath": path, "content": format!("{line}\n")}))
        }
        Turn::Say(text) => (json!({"role": "assistant", "content": text}), "stop"),
        _ => unreachable!("the server sees to the other turns"),
    };
    json!({"index": 0, field: message, "finish_reason": reason})
}

pub fn whole(turn: &Turn, serial: usize) -> Value {
    json!({"choices": [choice(turn, serial, &Value::Null, "message")], "usage": usage()})
}

/// A stream says what it used only if asked.
pub fn chunks(turn: &Turn, serial: usize, request: &Value) -> Vec<Value> {
    let is_asked = request["stream_options"]["include_usage"] == true;
    vec![
        json!({"choices": [choice(turn, serial, request, "delta")], "usage": null}),
        json!({"choices": [], "usage": is_asked.then(usage)}),
        json!("[DONE]"),
    ]
}
