//! The most tokens that a request's input can have.
//!
//! No token of text is shorter than a byte, so its length is a bound, but one about four times too
//! high. An agent sends the whole conversation with every call, and the provider has counted most of
//! that already. So the bound is an earlier call's count, and the length of whatever is new.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::RawValue;

/// For what a provider puts around a request's text, such as its instructions on tools.
const FRAMING_TOKENS: u64 = 4096;
/// Providers scale an image down, and by their docs none then has as many tokens as this.
const IMAGE_TOKENS: u64 = 40_000;
/// With another value in one of these fields, the same text may be counted otherwise.
const SETTINGS: [&str; 5] = ["model", "thinking", "reasoning", "context_management", "truncation"];
/// These bring in input that the provider has stored.
const REFERENCES: [&str; 3] = ["previous_response_id", "conversation", "prompt"];

/// Inside a JSON string the quotes are escaped, so these patterns match no text of a message's.
static IMAGE: LazyLock<Regex> = LazyLock::new(|| typed("image|image_url|input_image"));
static OF_ANY_SIZE: LazyLock<Regex> =
    LazyLock::new(|| typed("document|file|input_file|input_audio|item_reference|compaction"));
static IMAGE_DATA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""data"\s*:\s*"[^"]*"|"data:image/[^"]*""#).expect("the pattern is valid")
});
/// Its keys are random, so that no agent can make two parts look alike.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

fn typed(kinds: &str) -> Regex {
    Regex::new(&format!(r#""type"\s*:\s*"(?:{kinds})""#)).expect("the pattern is valid")
}

/// A request as its *parts*: each message, each tool, and each other field.
#[derive(Default)]
pub struct Input {
    settings: u64,
    parts: Vec<Part>,
}

struct Part {
    /// Of its text and its place. A part that the provider may have left uncounted has none.
    hash: Option<u64>,
    /// None where only the model's own limit holds.
    max_tokens: Option<u64>,
}

/// An input, and how many tokens the provider found in it and in its reply.
pub struct Counted {
    settings: u64,
    hashes: HashSet<u64>,
    tokens: u64,
}

impl Input {
    pub fn read(body: &[u8]) -> serde_json::Result<Self> {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body)?;
        let mut parts = Vec::new();
        for (name, value) in fields.iter().filter(|(_, value)| value.get() != "null") {
            if REFERENCES.contains(&name.as_str()) {
                parts.push(Part { hash: None, max_tokens: None });
            }
            let items = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![*value]);
            parts.extend(items.iter().enumerate().map(|(index, item)| {
                let (text, is_deferred) = (item.get(), item.get().contains(r#""defer_loading""#));
                let hash = (!is_deferred).then(|| HASHER.hash_one((name, index, text)));
                Part { hash, max_tokens: max_tokens(text) }
            }));
        }
        let settings = SETTINGS.map(|name| fields.get(name).map(|value| value.get()));
        Ok(Self { settings: HASHER.hash_one(settings), parts })
    }

    /// The tightest bound that its own length or one of the `earlier` calls gives.
    pub fn max_tokens<'a>(&self, earlier: impl Iterator<Item = &'a Counted>) -> Option<u64> {
        let beyond = |known: &HashSet<u64>| -> Option<u64> {
            let is_new = |part: &&Part| part.hash.is_none_or(|hash| !known.contains(&hash));
            self.parts.iter().filter(is_new).map(|part| part.max_tokens).sum()
        };
        let alike = earlier.filter(|counted| counted.settings == self.settings);
        let bounds = alike.filter_map(|counted| Some(counted.tokens + beyond(&counted.hashes)?));
        Some(bounds.chain(beyond(&HashSet::new())).min()? + FRAMING_TOKENS)
    }

    pub fn counted(self, tokens: u64) -> Counted {
        let hashes = self.parts.iter().filter_map(|part| part.hash).collect();
        Counted { settings: self.settings, hashes, tokens }
    }
}

fn max_tokens(part: &str) -> Option<u64> {
    let images = IMAGE.find_iter(part).count();
    let pixels: usize = IMAGE_DATA.find_iter(part).take(images).map(|data| data.len()).sum();
    (!OF_ANY_SIZE.is_match(part))
        .then(|| (part.len() - pixels) as u64 + images as u64 * IMAGE_TOKENS)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn input(request: Value) -> Input {
        Input::read(request.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn what_the_provider_has_counted_is_bounded_by_its_count_and_the_rest_by_its_length() {
        let (old, new) = ("o".repeat(100_000), "n".repeat(998));
        let counted = [input(json!({"model": "m", "messages": [old]})).counted(25_000)];
        let bound =
            |request| input(request).max_tokens(counted.iter()).map(|all| all - FRAMING_TOKENS);
        let image = json!({"type": "image", "source": {"data": "A".repeat(900_000)}});

        assert_eq!(bound(json!({"model": "m", "messages": [old, new]})), Some(26_000));
        assert_eq!(bound(json!({"model": "m", "messages": [old, old]})), Some(125_002));
        assert_eq!(bound(json!({"model": "n", "messages": [old]})), Some(100_005));
        assert_eq!(bound(json!({"model": "m", "messages": [new]})), Some(1003));
        assert_eq!(bound(json!({"model": "m", "messages": [old, image]})), Some(65_028));
        assert_eq!(bound(json!({"model": "m", "messages": [old, {"type": "document"}]})), None);
        assert_eq!(bound(json!({"model": "m", "messages": [old], "conversation": "c"})), None);
    }
}
