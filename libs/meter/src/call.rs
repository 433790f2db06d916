//! What a request says of how much it can cost.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

/// The fields in which the three protocols limit a reply.
const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_output_tokens", "max_completion_tokens"];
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
pub struct Call {
    pub model: String,
    /// Absent where only the model's own limit holds.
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

        Ok(Self {
            model: request.model,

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
    let mut request: Fields = serde_json::from_slice(body)?;
    request.insert("stream_options".to_owned(), to_raw_value(&json!({"include_usage": true}))?);
    serde_json::to_vec(&request)
}

/// A request, changed so that its reply has at most `tokens`. That goes in the field which the
/// request has for it, or else in `usual_field`.
pub fn with_output_limit(
    body: &[u8],
    usual_field: &str,
    tokens: u64,
) -> serde_json::Result<Vec<u8>> {
    let mut request: Fields = serde_json::from_slice(body)?;
    let given =
        Vec::from_iter(OUTPUT_LIMITS.into_iter().filter(|name| request.contains_key(*name)));
    for name in if given.is_empty() { vec![usual_field] } else { given } {
        request.insert(name.to_owned(), to_raw_value(&tokens)?);
    }
    // Anthropic refuses a request that may think for as long as it may reply.
    if let Some(field) = request.get_mut("thinking") {
        let mut thinking: Value = serde_json::from_str(field.get())?;
        if thinking["budget_tokens"].as_u64() >= Some(tokens) {
            thinking["budget_tokens"] = (tokens / 2).into();
            *field = to_raw_value(&thinking)?;
        }
    }
    serde_json::to_vec(&request)
}

/// The values stay as they were written, since a provider's cache goes by their very bytes.
type Fields = BTreeMap<String, Box<RawValue>>;
