//! Finding credentials in text: values that are known to be secret, and text that has a credential's shape.

mod diff;
mod shapes;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use diff::Addition;
use shapes::{LONGEST, SHAPES, Shape};

/// What stands in a secret's place. It needs no escaping in JSON.
pub const REDACTED: &str = "[REDACTED]";
/// A shorter value would be found by chance.
const SHORTEST_KNOWN: usize = 8;
const SECRET_WORDS: [&str; 8] =
    ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "CREDENTIALS"];

/// What to look for.
#[derive(Clone)]
pub struct Secrets {
    starts: AhoCorasick,
    /// For each pattern of `starts`, with none for a known value.
    shapes: Vec<Option<&'static Shape>>,
    known: Vec<String>,
}

/// A secret in a text.
#[derive(Debug, PartialEq, Eq)]
pub struct Found {
    /// Where it is.
    pub span: Range<usize>,
    /// What it is, as a phrase.
    pub name: &'static str,
    /// Whether it is known to be real, and not only shaped so.
    pub is_known: bool,
}

/// The values to keep secret among variables: those whose names say so, and passwords in URLs.
pub fn among<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let secret = |(name, value): (&str, &'a str)| {
        let last = name.rsplit('_').next().unwrap_or_default().to_uppercase();
        // A path says where a secret is, and is none.
        let is_named = SECRET_WORDS.contains(&&*last)
            && !value.starts_with(['/', '~', '$'])
            && !name.to_uppercase().contains("PUBLIC");
        let in_url = || Some(value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1);
        // A plain word, such as `postgres`, is all over any log.
        let value = if is_named { value } else { in_url()? }.trim();
        Some(value.to_owned())
            .filter(|word| word.len() >= 20 || !word.bytes().all(|byte| byte.is_ascii_alphabetic()))
    };
    variables.into_iter().filter_map(secret).collect()
}

impl Secrets {
    /// The shapes, and these values both as they are and as JSON has them.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let forms = |value: String| {
            let quoted = Value::from(value.as_str()).to_string();
            [quoted[1..quoted.len() - 1].to_owned(), value]
        };
        let mut known: Vec<String> = values
            .into_iter()
            .filter(|value| (SHORTEST_KNOWN..LONGEST / 2).contains(&value.len()))
            .flat_map(forms)
            .collect();
        known.sort();
        known.dedup();
        let shaped = SHAPES
            .iter()
            .flat_map(|shape| shape.starts.iter().map(move |start| (*start, Some(shape))));
        let (patterns, shapes): (Vec<&str>, Vec<_>) =
            shaped.chain(known.iter().map(|value| (value.as_str(), None))).unzip();
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
        Self {
            starts: builder.build(patterns).expect("the patterns are few and short"),
            shapes,
            known,
        }
    }

    /// The shapes alone.
    pub fn shaped() -> &'static Self {
        static SHAPED: LazyLock<Secrets> = LazyLock::new(|| Secrets::new([]));
        &SHAPED
    }

    /// The same, with more values.
    pub fn with(&self, more: Vec<String>) -> Self {
        Self::new(more.into_iter().chain(self.known.clone()))
    }

    /// Each secret in a text, in order.
    pub fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Found> + 'a {
        self.find_from(text, 0, true)
    }

    /// With `whole_words`, a shape does not count in the middle of other letters.
    fn find_from<'a>(
        &'a self,
        text: &'a [u8],
        mut from: usize,
        whole_words: bool,
    ) -> impl Iterator<Item = Found> + 'a {
        std::iter::from_fn(move || {
            loop {
                let hit = self.starts.find(aho_corasick::Input::new(text).range(from..))?;
                let (before, start) = (&text[..hit.start()], hit.start());
                // An escape such as `\n`, or a colour's code, ends in a letter too.
                let is_apart = match before {
                    _ if !whole_words || !text[start].is_ascii_alphanumeric() => true,
                    [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm'] => true,
                    [.., last] => !last.is_ascii_alphanumeric(),
                    [] => true,
                };
                let found = match self.shapes[hit.pattern()] {
                    None => Some(Found {
                        span: hit.range(),
                        name: "one of your own secrets",
                        is_known: true,
                    }),
                    Some(shape) => is_apart
                        .then(|| (shape.rest)(&text[hit.end()..]))
                        .flatten()
                        .map(|rest| Found {
                            span: start..hit.end() + rest,
                            name: shape.name,
                            is_known: false,
                        }),
                };
                from = found.as_ref().map_or(start + 1, |secret| secret.span.end);
                if found.is_some() {
                    return found;
                }
            }
        })
    }

    /// A text without its secrets.
    pub fn redact(&self, text: &str) -> String {
        let mut clean = Vec::new();
        self.copy_part(text.as_bytes(), 0..text.len(), &mut clean)
            .expect("a vector takes everything");
        String::from_utf8_lossy(&clean).into_owned()
    }

    /// Copies a stream without its secrets, however its reads divide them. Says whether there were any.
    pub fn copy(&self, mut from: impl Read, mut to: impl Write) -> io::Result<bool> {
        const CHUNK: u64 = 256 << 10;
        /// What has been copied, but says whether the next byte starts a word.
        const CONTEXT: usize = 2;
        let (mut window, mut done, mut has_any) = (Vec::new(), 0, false);
        loop {
            let is_last = from.by_ref().take(CHUNK).read_to_end(&mut window)? < CHUNK as usize;
            let sure = if is_last { window.len() } else { window.len() - 2 * LONGEST };
            let (end, found) = self.copy_part(&window, done..sure, &mut to)?;
            has_any |= found;
            if is_last {
                return Ok(has_any);
            }
            window.drain(..end - CONTEXT);
            done = CONTEXT;
        }
    }

    /// Copies a part, and on to the end of a secret that starts in it. Returns where that is, and whether it had any.
    fn copy_part(
        &self,
        text: &[u8],
        part: Range<usize>,
        to: &mut impl Write,
    ) -> io::Result<(usize, bool)> {
        let mut done = part.start;
        for found in
            self.find_from(text, part.start, true).take_while(|secret| secret.span.start < part.end)
        {
            to.write_all(&text[done..found.span.start])?;
            to.write_all(if text[found.span.start] == b':' { b"://" } else { b"" })?;
            to.write_all(REDACTED.as_bytes())?;
            done = found.span.end;
        }
        to.write_all(&text[done.min(part.end)..part.end])?;
        Ok((done.max(part.end), done > part.start))
    }

    /// Redacts every text in a message. One that has none costs only a look at its encoding.
    pub fn scrub<M: prost::Message + Serialize + DeserializeOwned>(&self, message: M) -> M {
        // There a text follows its length, which may be a letter, and runs on into the next field's tag.
        let encoded = message.encode_to_vec();
        let has_start =
            |start| self.starts.find_iter(&encoded).any(|hit| &encoded[hit.range()] == start);
        if self.find_from(&encoded, 0, false).next().is_none()
            && ![&b"AKIA"[..], b"ASIA", b"AIza"].into_iter().any(has_start)
        {
            return message;
        }
        let mut json = serde_json::json!(message);
        let redacted: Vec<(usize, String)> = (texts(&mut json).into_iter().enumerate())
            .filter_map(|(at, text)| {
                Some((at, self.redact(text))).filter(|redacted| redacted.1 != *text)
            })
            .collect();
        let swap = |json: &mut Value, places: &mut [(usize, String)]| {
            let mut texts = texts(json);
            places.iter_mut().for_each(|(at, text)| std::mem::swap(texts[*at], text));
        };
        // JSON writes numbers, times and enums as texts too. One that reads like a secret must
        // stay as it is, and not take the others with it.
        let mut groups = vec![redacted];
        while let Some(mut group) = groups.pop() {
            swap(&mut json, &mut group);
            if M::deserialize(&json).is_err() {
                swap(&mut json, &mut group);
                if group.len() > 1 {
                    groups.extend([group.split_off(group.len() / 2), group]);
                }
            }
        }
        serde_json::from_value(json).unwrap_or(message)
    }
}

fn texts(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter_mut().flat_map(texts).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests;
