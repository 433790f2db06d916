//! A turn as a streamed reply of the Anthropic Messages protocol, using Claude Code's tools.

use serde_json::{Value, json};

use super::{CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Turn, items};

pub fn tool_results(request: &Value) -> usize {
    items(&request["messages"])
        .flat_map(|message| items(&message["content"]))
        .filter(|block| block["type"] == "tool_result")
        .count()
}

pub fn events(turn: &Turn, serial: usize, request: &Value) -> Vec<Value> {
    let tool = |name: &str, input: Value| {
        let block =
            json!({"type": "tool_use", "id": format!("toolu_{serial}"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop_reason) = match turn {
        Turn::Shell(command) => tool("Bash", json!({"command": command})),
        Turn::Create { path, line } => {
            tool("Write", json!({"file_path": path, "content": format!("{line}\n")}))
        }
        Turn::Call(name, input) => tool(name, input.clone()),
        Turn::Give(value) => tool("StructuredOutput", value.clone()),
        Turn::Say(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        _ => unreachable!("the server sees to the other turns"),
    };
    let usage = json!({"input_tokens": INPUT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1});
    let message = json!({
        "id": format!("msg_{serial}"), "type": "message", "role": "assistant", "model": request["model"],
        "content": [], "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}

/// The same reply in one piece.
pub fn whole(turn: &Turn, serial: usize, request: &Value) -> Value {
    let events = events(turn, serial, request);
    let (mut message, mut block) =
        (events[0]["message"].clone(), events[1]["content_block"].clone());
    match events[2]["delta"]["partial_json"].as_str() {
        Some(input) => block["input"] = serde_json::from_str(input).unwrap(),
        None => block["text"] = events[2]["delta"]["text"].clone(),
    }
    (message["model"], message["content"]) = (json!("on-bedrock"), json!([block]));
    message["stop_reason"] = events[4]["delta"]["stop_reason"].clone();
    message["usage"]["output_tokens"] = OUTPUT_TOKENS.into();
    message
}
