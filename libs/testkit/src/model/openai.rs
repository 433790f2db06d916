//! A turn as a streamed reply of the OpenAI Responses protocol, using Codex's tools.

use serde_json::{Value, json};

use super::{CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, Turn, items};

pub fn tool_results(request: &Value) -> usize {
    items(&request["input"]).filter(|item| item["type"] == "function_call_output").count()
}

pub fn events(turn: &Turn, serial: usize) -> Vec<Value> {
    let exec = |cmd: &str| {
        let arguments = json!({"cmd": cmd}).to_string();
        json!({"type": "function_call", "call_id": format!("call_{serial}"), "name": "exec_command", "arguments": arguments})
    };
    let item = match turn {
        Turn::Shell(command) => exec(command),
        Turn::Call(name, arguments) => {
            let (namespace, name) =
                name.rsplit_once('.').map_or((None, &**name), |(a, b)| (Some(a), b));
            let (id, arguments) = (format!("call_{serial}"), arguments.to_string());
            json!({"type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": arguments})
        }
        Turn::Create { path, line } => exec(&format!(
            "apply_patch <<'P'\n*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\nP"
        )),
        Turn::Say(text) => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        }
        _ => unreachable!("the server sees to the other turns"),
    };
    // This protocol counts cached tokens as input too.
    let input = INPUT_TOKENS + CACHED_TOKENS;
    let usage = json!({
        "input_tokens": input, "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS, "total_tokens": input + OUTPUT_TOKENS,
    });
    let id = format!("resp_{serial}");
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
