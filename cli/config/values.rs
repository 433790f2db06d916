//! The kinds of value that settings have, read alike from flags, variables and files.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use serde::Deserialize;

/// Has files read these as flags do: in any case, and with the choices named in an error.
macro_rules! read_as_choice {
    ($($type:ty),*) => {$(
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                choice(&text)
            }
        }
    )*};
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum List {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, ValueEnum)]
#[serde(try_from = "String")]
pub enum Kind {
    Feature,
    Bugfix,
    Refactor,
    Docs,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, ValueEnum)]
#[serde(try_from = "String")]
pub enum Pick {
    Auto,
    Manual,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Timeout(pub Duration);

/// A number of bytes.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

pub fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text.trim(), true).map_err(|_| {
        let names: Vec<String> = T::value_variants()
            .iter()
            .filter_map(|value| Some(value.to_possible_value()?.get_name().to_owned()))
            .collect();
        format!("`{text}` is not one of {}", names.join(", "))
    })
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

impl TryFrom<String> for Timeout {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

read_as_choice!(Kind, Pick);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim().parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.0))
            .map_err(|_| format!("`{text}` is not a size such as 512MiB or 8GB"))
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
