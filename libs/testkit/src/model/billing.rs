//! Counting and limiting calls as a provider does, for the Messages and Responses protocols.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

const BYTES_PER_TOKEN: u64 = 4;

pub struct Billing {
    /// What each reply has, unless its request allows fewer.
    pub output_tokens: u64,
    pub calls: Vec<(String, u64, u64)>,
}

impl Billing {
    /// Puts a call's own usage in its `events`, and cuts it short at the request's limit.
    pub fn charge(&mut self, request: &Value, events: &mut [Value]) {
        let limit = request["max_tokens"].as_u64().or(request["max_output_tokens"].as_u64());
        let input = request.to_string().len() as u64 / BYTES_PER_TOKEN;
        let output = self.output_tokens.min(limit.unwrap_or(u64::MAX));
        let is_cut_short = output < self.output_tokens;
        self.calls.push((request["model"].as_str().unwrap().to_owned(), input, output));
        for event in events {
            match event["type"].as_str().unwrap() {
                "message_start" => {
                    event["message"]["usage"] = json!({"input_tokens": input, "output_tokens": 1})
                }
                "message_delta" => {
                    event["usage"] = json!({"output_tokens": output});
                    if is_cut_short {
                        event["delta"]["stop_reason"] = "max_tokens".into();
                    }
                }
                "response.completed" => {
                    event["response"]["usage"] = json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output});
                    if is_cut_short {
                        event["type"] = "response.incomplete".into();
                        event["response"]["incomplete_details"] =
                            json!({"reason": "max_output_tokens"});
                    }
                }
                _ => {}
            }
        }
    }
}

/// A subscription's answer once its limit is reached.
pub fn usage_limit(path: &str, reset: u64) -> Response {
    let kind = if path == "/v1/messages" { "rate_limit_error" } else { "usage_limit_reached" };
    let error = json!({"type": kind, "message": "The limit has been reached", "resets_at": reset, "plan_type": "plus"});
    let headers = [
        ("anthropic-ratelimit-unified-status", "rejected".to_owned()),
        ("anthropic-ratelimit-unified-representative-claim", "five_hour".to_owned()),
        ("anthropic-ratelimit-unified-reset", reset.to_string()),
    ];
    (StatusCode::TOO_MANY_REQUESTS, headers, Json(json!({"type": "error", "error": error})))
        .into_response()
}
