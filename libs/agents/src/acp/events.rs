//! Reads the events that the [client](super::client) prints.

use regatta_proto::Usage;
use serde_json::Value;

use crate::Transcript;
use crate::json::{count, items, text};
use crate::transcript::one_line;

const HOW_TO_ALLOW: &str =
    "allow it in the agent's own settings, or give `--permissions unrestricted`";
/// The protocol's error for an agent that is not logged in.
const AUTH_REQUIRED: i64 = -32000;

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    let update = &event["update"];
    // Qwen Code tells of each call's usage here.
    if let Some(call) = usage(&update["_meta"]["usage"]) {
        transcript.tally.add(call);
    }
    match text(&update["sessionUpdate"]) {
        "agent_message_chunk" => transcript.continue_message(text(&update["content"]["text"])),
        // The cost is the whole session's, with its earlier runs.
        "usage_update" if update["cost"]["currency"] == "USD" && !transcript.is_forked => {
            let usd = update["cost"]["amount"].as_f64().filter(|usd| *usd > 0.0);
            let cost_micro_usd = usd.map(|usd| (usd * 1e6).round() as u64);
            transcript.tally.total = Some(Usage { cost_micro_usd, ..Usage::default() });
        }
        "tool_call" | "tool_call_update" => return tool_call(transcript, update),
        "" if event["type"] == "permission" => {
            let request = &event["request"];
            let mut notes = tool_call(transcript, &request["toolCall"]);
            if event["allowed"] == false {
                notes.push(transcript.deny(tool_in(request).unwrap_or("a tool"), HOW_TO_ALLOW));
            }
            return notes;
        }
        "" => {
            let mut notes = transcript.end_message();
            notes.extend(step(transcript, event));
            return notes;
        }
        _ => {}
    }
    Vec::new()
}

/// An agent may name a call first, and give its arguments later.
fn tool_call(transcript: &mut Transcript, update: &Value) -> Vec<String> {
    let mut notes = transcript.end_message();
    (transcript.answered, transcript.used_tools) = (true, true);
    let action = one_line(update["rawInput"]["command"].as_str().unwrap_or(text(&update["title"])));
    if !action.is_empty() && action != transcript.report.last_action {
        notes.push(action);
    }
    notes
}

/// Where a call's title is only its arguments, the offer to allow its tool for good names that.
fn tool_in(request: &Value) -> Option<&str> {
    let call = &request["toolCall"];
    let for_good =
        items(&request["options"]).iter().find(|option| option["kind"] == "allow_always");
    let offered = || Some(for_good?["name"].as_str()?.split_once(": ")?.1);
    let title = call["title"].as_str().filter(|title| !title.starts_with('{'));
    call["name"].as_str().or(title).or_else(offered)
}

fn step(transcript: &mut Transcript, event: &Value) -> Option<String> {
    let (result, error) = (&event["result"], &event["error"]);
    match text(&event["type"]) {
        "session" => {
            transcript.started = true;
            transcript.report.session_id = one_line(text(&event["id"]));
            if transcript.report.model.is_empty() {
                transcript.report.model = one_line(text(&event["model"]));
            }
            return Some("started".to_owned());
        }
        "result" => {
            let cost_micro_usd = transcript.tally.total.and_then(|total| total.cost_micro_usd);
            if let Some(tokens) = usage(&result["usage"]) {
                transcript.tally.total = Some(Usage { cost_micro_usd, ..tokens });
            }
            let reason = text(&result["stopReason"]);
            transcript.concluded = reason != "cancelled";
            if reason != "end_turn" {
                transcript
                    .fail(None, &format!("its turn ended early: {}", reason.replace('_', " ")));
            }
        }
        "error" => {
            let status = match error["code"].as_i64() {
                Some(AUTH_REQUIRED) => Some(401),
                code => code.and_then(|code| u64::try_from(code).ok()),
            };
            let data = &error["data"];
            let detail =
                [data, &data["details"], &data["message"]].into_iter().find_map(Value::as_str);
            let words =
                Vec::from_iter([text(&error["message"])].into_iter().chain(detail)).join(": ");
            transcript.fail(status, &words);
            return Some(words);
        }
        _ => {}
    }
    None
}

/// Agents differ in whether their input includes what was cached, which their total tells.
fn usage(told: &Value) -> Option<Usage> {
    let [input, output, thought, read, written] =
        ["input", "output", "thought", "cachedRead", "cachedWrite"]
            .map(|kind| count(&told[format!("{kind}Tokens")]));
    let (total, cached) = (told["totalTokens"].as_u64()?, read.saturating_add(written));
    let is_apart = input.saturating_add(cached).saturating_add(output) <= total;
    let input_tokens = if is_apart { input } else { input.saturating_sub(cached) };
    let rest = total.saturating_sub(input_tokens).saturating_sub(cached);
    Some(Usage {
        input_tokens,
        output_tokens: rest.clamp(output, output.saturating_add(thought)),
        cache_read_tokens: read,
        cache_write_tokens: written,
        ..Usage::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_input_and_thoughts_are_counted_once() {
        for (input, output) in [(100, 10), (400, 10), (400, 15)] {
            let told = json!({"inputTokens": input, "outputTokens": output, "thoughtTokens": 5, "cachedReadTokens": 300, "totalTokens": 415});
            let Usage { input_tokens, output_tokens, cache_read_tokens, .. } =
                usage(&told).unwrap();
            assert_eq!([input_tokens, output_tokens, cache_read_tokens], [100, 15, 300]);
        }
    }
}
