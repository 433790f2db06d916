//! Reads a TOML file that a person wrote, and gives each fault with its line.

use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result};

/// How similar a key has to be for the unknown one to pass for a slip.
const ALIKE: f64 = 0.75;

pub struct TomlFile<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl TomlFile<'_> {
    /// `manual` is the page that has every key, and `tables` says which tables there are.
    pub fn parse<T: DeserializeOwned>(&self, manual: &str, tables: &str) -> Result<T> {
        toml::from_str(self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            match unknown_key(error.message()) {
                Some((key, _)) if self.text[..offset].ends_with('[') => self
                    .fault_at(offset, &format!("unknown table `{key}`"))
                    .with_hint(format!("every key goes at the top level, but for {tables}")),
                Some((key, nearest)) => self
                    .fault_at(offset, &format!("unknown key `{key}`"))
                    .with_hint(match strsim::jaro_winkler(&key.to_lowercase(), nearest) > ALIKE {
                        true => format!("did you mean `{nearest}`?"),
                        false => format!("{manual} says which keys go where"),
                    }),
                None => self
                    .fault_at(
                        offset,
                        &error
                            .message()
                            .trim()
                            .replace("a nonzero u32", "a whole number above zero"),
                    )
                    .with_hint(format!("correct that line; {manual} has every key")),
            }
        })
    }

    /// A fault in the value at a place such as `tasks[2].needs[0]`, or else in as much of that as the file has.
    pub fn fault(&self, place: &str, cause: &str) -> Error {
        let root = DeTable::parse(self.text).map(|table| DeValue::Table(table.into_inner())).ok();
        let (mut value, mut offset) = (root.as_ref(), None);
        for step in place.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let inner = value.and_then(|value| {
                step.parse::<usize>().map_or_else(|_| value.get(step), |index| value.get(index))
            });
            (value, offset) = (
                inner.map(|value| value.get_ref()),
                inner.map(|value| value.span().start).or(offset),
            );
        }
        match offset {
            Some(offset) => self.fault_at(offset, cause),
            None => Error::bad_input(format!("{}: {cause}", self.path.display())),
        }
    }

    fn fault_at(&self, offset: usize, cause: &str) -> Error {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        Error::bad_input(format!("{}:{line}: {cause}", self.path.display()))
    }
}

/// From serde's "unknown field `x`, expected one of `a`, `b`": the key, and the nearest valid one.
fn unknown_key(message: &str) -> Option<(&str, &str)> {
    let (key, valid) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let likeness = |name: &str| strsim::jaro_winkler(&key.to_lowercase(), name);
    Some((
        key,
        valid.split('`').skip(1).step_by(2).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?,
    ))
}
