//! OpenCode, through `opencode run`. Its events have no opening and no result, and usage for each step.

pub mod home;

use std::io;

use regatta_proto::{Agent, Usage};
use serde_json::Value;

use crate::json::{count, text};
use crate::transcript::{call, one_line};
use crate::{Invocation, Surroundings, Transcript};

pub fn invocation(around: &Surroundings) -> io::Result<Invocation> {
    let Agent { model, effort, .. } = &around.setup.agent;
    let mut args = match around.first_message() {
        Some(message) => vec![format!("--prompt={message}")],
        // A title of its own would cost a call that no event tells of.
        None => ["run", "--format=json", "--title=Regatta"].map(str::to_owned).to_vec(),
    };
    args.extend((!model.is_empty()).then(|| format!("--model={model}")));
    args.extend(
        (!effort.is_empty() && around.pane.is_none()).then(|| format!("--variant={effort}")),
    );
    Ok(Invocation { is_interactive: around.pane.is_some(), args, ..home::furnish(around)? })
}

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    let part = &event["part"];
    transcript.started = true;
    transcript.report.session_id = one_line(text(&event["sessionID"]));
    match text(&event["type"]) {
        "tool_use" => {
            transcript.used_tools = true;
            return vec![call(&part["tool"], &part["state"]["input"])];
        }
        "text" => {
            transcript.summarize(text(&part["text"]));
            return vec![text(&part["text"]).to_owned()];
        }
        "step_start" => transcript.concluded = false,
        "step_finish" => {
            let tokens = &part["tokens"];
            let step = Usage {
                input_tokens: count(&tokens["input"]),
                output_tokens: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
                cache_read_tokens: count(&tokens["cache"]["read"]),
                cache_write_tokens: count(&tokens["cache"]["write"]),
                // It gives 0 for a model whose price it does not know.
                cost_micro_usd: part["cost"]
                    .as_f64()
                    .filter(|dollars| *dollars > 0.0)
                    .map(|dollars| (dollars * 1e6).round() as u64),
                ..Usage::default()
            };
            transcript.tally.total =
                Some(transcript.tally.total.map_or(step, |sum| sum.plus(step)));
            (transcript.answered, transcript.concluded) = (true, part["reason"] == "stop");
        }
        "error" => {
            let error = &event["error"]["data"];
            transcript.fail(error["statusCode"].as_u64(), text(&error["message"]));
        }
        _ => {}
    }
    Vec::new()
}
