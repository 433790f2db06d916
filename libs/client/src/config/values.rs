//! The kinds of value that settings have, read alike from flags, variables and files.

#![expect(missing_docs, reason = "a comment on one of these would be copied into the JSON Schemas")]

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use regatta_proto::TaskKind;
use schemars::JsonSchema;
use serde::Deserialize;

/// A setting that is one of a few words.
pub trait Choice: Copy + 'static {
    /// Each word, with its value.
    const ALL: &[(&str, Self)];
}

/// Names the values of a choice, and has files read it as flags do.
macro_rules! choices {
    ($type:ty: $($word:literal $value:ident),*) => {
        impl crate::config::Choice for $type {
            const ALL: &[(&str, Self)] = &[$(($word, Self::$value)),*];
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                crate::config::choice(&text)
            }
        }
    };
}

/// Has files read these as flags and variables do.
macro_rules! read_as_text {
    ($($type:ty),*) => {$(
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[schemars(inline)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum List {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(try_from = "String")]
#[schemars(!try_from, inline, rename_all = "lowercase")]
pub enum Kind {
    Feature,
    Bugfix,
    Refactor,
    Docs,
    Review,
    Repair,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(try_from = "String")]
#[schemars(!try_from, inline, rename_all = "lowercase")]
pub enum Pick {
    Auto,
    Manual,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub enum Governor {
    Safe,
    Balanced,
    Extreme,
}

/// The most agents of each kind that may run at once.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "BTreeMap<String, NonZeroU32>")]
pub struct ProviderLimits(pub BTreeMap<String, u32>);

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Timeout(pub Duration);

/// A number of bytes.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

/// An address on the web. Slack's is a secret, so no message repeats one.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Url(pub reqwest::Url);

/// Written as the Standard Webhooks specification has it: `whsec_` and base64.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct SigningKey(pub Vec<u8>);

/// Reads a choice in any case. The error names the words that there are.
pub fn choice<T: Choice>(text: &str) -> Result<T, String> {
    let found = T::ALL.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    let words = || Vec::from_iter(T::ALL.iter().map(|(word, _)| *word)).join(", ");
    found.map(|(_, value)| *value).ok_or_else(|| format!("`{text}` is not one of {}", words()))
}

pub fn list(text: &str) -> Result<List, String> {
    Ok(List::Many(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect()))
}

pub fn count(text: &str) -> Result<NonZeroU32, String> {
    text.parse().map_err(|_| format!("`{text}` is not a whole number above zero"))
}

pub fn switch(text: &str) -> Result<bool, String> {
    text.to_lowercase().parse().map_err(|_| format!("`{text}` is not `true` or `false`"))
}

pub fn text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}

impl List {
    /// The layer that a repeatable flag makes.
    pub fn given(values: Vec<String>) -> Option<Self> {
        (!values.is_empty()).then_some(Self::Many(values))
    }

    /// The values of a list of names, where commas separate too.
    pub fn words(list: Option<Self>) -> Vec<String> {
        let values = Self::values(list);
        values
            .iter()
            .flat_map(|value| value.split(','))
            .map(str::trim)
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect()
    }

    pub fn values(list: Option<Self>) -> Vec<String> {
        match list {
            Some(Self::One(value)) => vec![value],
            Some(Self::Many(values)) => values,
            None => Vec::new(),
        }
    }
}

impl FromStr for Timeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration =
            humantime::parse_duration(text.trim()).ok().filter(|duration| !duration.is_zero());
        duration
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a duration such as 90s, 20m or 1h30m"))
    }
}

choices!(Kind: "feature" Feature, "bugfix" Bugfix, "refactor" Refactor, "docs" Docs, "review" Review, "repair" Repair);
choices!(Pick: "auto" Auto, "manual" Manual);
choices!(Governor: "safe" Safe, "balanced" Balanced, "extreme" Extreme);

impl From<Kind> for TaskKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Feature => Self::Feature,
            Kind::Bugfix => Self::Bugfix,
            Kind::Refactor => Self::Refactor,
            Kind::Docs => Self::Docs,
            Kind::Review => Self::Review,
            Kind::Repair => Self::Repair,
        }
    }
}

impl TryFrom<BTreeMap<String, NonZeroU32>> for ProviderLimits {
    type Error = String;

    fn try_from(given: BTreeMap<String, NonZeroU32>) -> Result<Self, String> {
        let known = |(name, most): (String, NonZeroU32)| match regatta_agents::Kind::named(
            &name.to_lowercase(),
        ) {
            Some(kind) => Ok((kind.name().to_owned(), most.get())),
            None => Err(format!("there is no agent called `{name}`")),
        };
        given.into_iter().map(known).collect::<Result<_, _>>().map(Self)
    }
}

impl FromStr for ProviderLimits {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pair = |pair: &str| {
            let (name, most) =
                pair.split_once('=').ok_or(format!("`{pair}` is not a limit such as claude=8"))?;
            Ok((name.trim().to_owned(), count(most.trim())?))
        };
        text.split(',').map(pair).collect::<Result<BTreeMap<_, _>, String>>()?.try_into()
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim().parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.0))
            .map_err(|_| format!("`{text}` is not a size such as 512MiB or 8GB"))
    }
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = reqwest::Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("that is not an http:// or https:// address".to_owned())
    }
}

impl FromStr for SigningKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const SHORTEST: usize = 24;
        let key =
            text.trim().strip_prefix("whsec_").and_then(|key| BASE64_STANDARD.decode(key).ok());
        key.filter(|key| key.len() >= SHORTEST).map(Self).ok_or(format!(
            "a webhook's secret is `whsec_` and at least {SHORTEST} bytes in base64, as from `openssl rand -base64 32`"
        ))
    }
}

read_as_text!(Timeout, Size, Url, SigningKey);
