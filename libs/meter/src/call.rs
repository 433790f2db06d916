//! What a request says of how much it can cost.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// For what a provider puts around a request's text, such as its instructions on tools.
const FRAMING_TOKENS: u64 = 4096;
/// Tools that run at the provider, where they have fees and add input of their own.
const SERVER_TOOLS: [&str; 7] = [
    "web_search",
    "web_fetch",
    "code_execution",
    "code_interpreter",
    "file_search",
    "image_generation",
    "advisor",
];
/// Inside a JSON string the quotes are escaped, so this finds only blocks that are not text.
static MEDIA: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = "image|document|file|image_url|input_image|input_file|input_audio|item_reference|compaction";
    Regex::new(&format!(r#"(?-u)"type"\s*:\s*"(?:{kinds})""#)).expect("the pattern is valid")
});

pub struct Call {
    pub model: String,
    /// Absent where only the model's own limit holds.
    pub max_input: Option<u64>,
    pub max_output: Option<u64>,
    /// Something that it asks for which the price table does not cover.
    pub extra: Option<String>,
    pub is_streamed: bool,
}

/// The fields that matter, in any of the three protocols.
#[derive(Deserialize)]
struct Request {
    model: String,
    stream: Option<bool>,
    max_tokens: Option<u64>,
    max_output_tokens: Option<u64>,
    max_completion_tokens: Option<u64>,
    n: Option<u64>,
    tools: Option<Vec<Tool>>,
    service_tier: Option<String>,
    speed: Option<String>,
    inference_geo: Option<String>,
    background: Option<bool>,
    previous_response_id: Option<IgnoredAny>,
    conversation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Tool {
    r#type: Option<String>,
}

impl Call {
    pub fn read(body: &[u8]) -> serde_json::Result<Self> {
        let request: Request = serde_json::from_slice(body)?;
        let mut tools = request.tools.into_iter().flatten().filter_map(|tool| tool.r#type);
        let server_tool = tools
            .find(|kind| kind == "mcp" || SERVER_TOOLS.iter().any(|tool| kind.starts_with(tool)));
        let is_usual = |value: &String| {
            matches!(
                &**value,
                "" | "auto" | "default" | "flex" | "standard" | "standard_only" | "global"
            )
        };
        let tier = [request.service_tier, request.speed, request.inference_geo]
            .into_iter()
            .flatten()
            .find(|value| !is_usual(value));
        let extras = [
            server_tool.map(|tool| format!("the provider's tool `{tool}`")),
            tier.map(|tier| format!("the `{tier}` service")),
            request.n.filter(|n| *n > 1).map(|_| "more than one choice".to_owned()),
            request.background.filter(|is_on| *is_on).map(|_| "a background call".to_owned()),
        ];
        // No token of text is shorter than a byte.
        let is_all_here = request.previous_response_id.or(request.conversation).is_none();
        let is_text = is_all_here && !MEDIA.is_match(body);
        Ok(Self {
            model: request.model,
            max_input: is_text.then(|| body.len() as u64 + FRAMING_TOKENS),
            max_output: request
                .max_tokens
                .max(request.max_output_tokens)
                .max(request.max_completion_tokens),
            extra: extras.into_iter().flatten().next(),
            is_streamed: request.stream == Some(true),
        })
    }
}

/// A streamed Chat Completions request, changed so that its reply says what it used.
pub fn asking_for_usage(body: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut request: serde_json::Map<String, Value> = serde_json::from_slice(body)?;
    request.insert("stream_options".to_owned(), json!({"include_usage": true}));
    serde_json::to_vec(&request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_is_bounded_by_its_length() {
        let is_bounded = |more: Value| {
            let body = json!({"model": "m", "messages": [more]}).to_string();
            Call::read(body.as_bytes()).unwrap().max_input.is_some()
        };
        assert!(is_bounded(json!({"type": "text", "text": r#"{"type": "image"}"#})));
        assert!(!is_bounded(json!({"type": "image", "source": {"type": "url"}})));
        assert_eq!(
            Call::read(br#"{"model": "m", "previous_response_id": "r"}"#).unwrap().max_input,
            None
        );
    }
}
