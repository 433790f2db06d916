//! The price table that comes with Regatta, and the rows that users add to it.

use std::collections::BTreeMap;

use prost::Message;
use regatta_proto::{Price, PriceTable, Rates};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Dollars, Tokens, UNLISTED};

#[derive(Deserialize)]
struct BuiltIn {
    version: String,
    aliases: BTreeMap<String, String>,
    models: BTreeMap<String, Entry>,
}

/// A model's row, checked as it is read.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "Written")]
pub struct Entry(Price);

/// The rates are for a million tokens.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    input: Option<Dollars>,
    output: Option<Dollars>,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
    cache_write_1h: Option<Dollars>,
    context: Option<Tokens>,
    max_output: Option<Tokens>,
    long: Option<Long>,
}

/// Past `from` tokens of input, the rates are so many times as high. The factors are in millionths.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Long {
    from: Tokens,
    input: Dollars,
    output: Dollars,
}

impl TryFrom<Written> for Entry {
    type Error = &'static str;

    fn try_from(row: Written) -> Result<Self, Self::Error> {
        let rates = match (row.input, row.output) {
            (Some(input), Some(output)) => Some(Rates {
                input: input.0,
                output: output.0,
                cache_read: row.cache_read.unwrap_or(input).0,
                cache_write: row.cache_write.unwrap_or(input).0,
                cache_write_1h: row.cache_write_1h.or(row.cache_write).unwrap_or(input).0,
            }),
            (None, None) if row.cache_read.or(row.cache_write).or(row.cache_write_1h).is_none() => {
                None
            }
            _ => return Err("a price needs both `input` and `output`"),
        };
        let context = row.context.map_or(UNLISTED.context, |tokens| tokens.0);
        let max_output = row.max_output.map_or(UNLISTED.max_output, |tokens| tokens.0);
        if context == 0 || max_output == 0 {
            return Err("`context` and `max_output` must be more than zero");
        }
        let long_rates = rates.zip(row.long.as_ref()).map(|(rates, long)| {
            let times = |rate, factor: Dollars| crate::sum(&[(rate, factor.0)]);
            Rates {
                input: times(rates.input, long.input),
                output: times(rates.output, long.output),
                cache_read: times(rates.cache_read, long.input),
                cache_write: times(rates.cache_write, long.input),
                cache_write_1h: times(rates.cache_write_1h, long.input),
            }
        });
        let long_from = row.long.map_or(0, |long| long.from.0);
        Ok(Self(Price { rates, context, max_output, long_rates, long_from }))
    }
}

/// The table that comes with this release.
pub fn built_in() -> PriceTable {
    let BuiltIn { version, aliases, models } =
        toml::from_str(include_str!("prices.toml")).expect("the built-in prices are valid");
    PriceTable {
        version,
        aliases,
        models: models.into_iter().map(|(name, row)| (name, row.0)).collect(),
    }
}

/// The built-in table with these rows added, or in place of its own. Its version then says so.
pub fn extended(rows: &BTreeMap<String, Entry>) -> PriceTable {
    let mut table = built_in();
    if !rows.is_empty() {
        table.models.extend(rows.iter().map(|(name, entry)| (name.clone(), entry.0)));
        table.version += &format!("+{:.12}", hex::encode(Sha256::digest(table.encode_to_vec())));
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tariff;

    fn table(rows: &str) -> Result<PriceTable, String> {
        toml::from_str(rows).map(|rows| extended(&rows)).map_err(|error| error.message().to_owned())
    }

    #[test]
    fn a_users_row_is_used_and_changes_the_version() {
        let cheap =
            table("mine = { input = 0.1, output = '$2', context = '8k', max_output = 1000 }")
                .unwrap();
        assert_eq!(Tariff::of(&cheap, "mine").reserve().to_string(), "$0.0028 and 9000 tokens");
        let dear =
            table("mine = { input = 0.2, output = 2, context = '8k', max_output = 1000 }").unwrap();
        assert!(
            cheap.version.starts_with(&(built_in().version + "+")) && cheap.version != dear.version
        );
        assert_eq!(
            table("mine = { input = 1 }").unwrap_err(),
            "a price needs both `input` and `output`"
        );
    }

    #[test]
    fn the_built_in_version_moves_with_the_figures() {
        let table = built_in();
        assert!(table.aliases.values().all(|model| table.models.contains_key(model)));
        let digest = hex::encode(Sha256::digest(table.encode_to_vec()));
        assert_eq!((&*table.version, &digest[..8]), ("2026-12-25", "72109956"), "change both");
    }
}
