//! Token counts as providers and agents write them.

use regatta_proto::Usage;
use serde_json::Value;

/// Reads a `usage` object of the Anthropic Messages protocol, of OpenAI's Responses or Chat
/// Completions, or of Codex. A count that is missing is zero.
pub fn reported(usage: &Value) -> Usage {
    let count = |paths: &[&str]| {
        paths.iter().find_map(|path| usage.pointer(path)?.as_u64()).unwrap_or_default()
    };
    // OpenAI counts these as input too, and Anthropic does not.
    let read = count(&[
        "/input_tokens_details/cached_tokens",
        "/prompt_tokens_details/cached_tokens",
        "/cached_input_tokens",
    ]);
    let written = count(&[
        "/input_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_write_tokens",
        "/cache_write_input_tokens",
    ]);
    let input = count(&["/input_tokens", "/prompt_tokens"]);
    Usage {
        input_tokens: input.saturating_sub(read).saturating_sub(written),
        output_tokens: count(&["/output_tokens", "/completion_tokens"]),
        cache_read_tokens: read.max(count(&["/cache_read_input_tokens"])),
        cache_write_tokens: written.max(count(&["/cache_creation_input_tokens"])),
        cache_write_1h_tokens: count(&["/cache_creation/ephemeral_1h_input_tokens"]),
        web_searches: count(&["/server_tool_use/web_search_requests"]),
        cost_micro_usd: None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_dialect_says_the_same() {
        let expected =
            Usage { input_tokens: 10, cache_read_tokens: 30, output_tokens: 5, ..Usage::default() };
        for usage in [
            json!({"input_tokens": 10, "cache_read_input_tokens": 30, "output_tokens": 5}),
            json!({"input_tokens": 40, "input_tokens_details": {"cached_tokens": 30}, "output_tokens": 5}),
            json!({"prompt_tokens": 40, "prompt_tokens_details": {"cached_tokens": 30}, "completion_tokens": 5}),
            json!({"input_tokens": 40, "cached_input_tokens": 30, "output_tokens": 5}),
        ] {
            assert_eq!(reported(&usage), expected, "{usage}");
        }
    }
}
