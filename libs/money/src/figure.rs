//! Sums of money and counts of tokens as people write them. No float is ever rounded on the way.

use std::str::FromStr;

use regatta_proto::Amount;
use serde::Deserialize;

/// Millionths of a US dollar, written as `5`, `0.25` or `$1,000`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "Written")]
pub struct Dollars(pub u64);

/// Written as `2500000`, `2.5M` or `500k`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "Written")]
pub struct Tokens(pub u64);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number")]
enum Written {
    Whole(i64),
    Fraction(f64),
    Text(String),
}

impl Written {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Whole(number) => number.to_string().parse(),
            // The shortest digits that read back as this float are those that were written.
            Self::Fraction(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        scaled(text.trim().trim_start_matches('$'), 6).map(Self).ok_or_else(|| {
            format!("`{text}` is not a sum of dollars such as 5 or 0.25, of at most six decimals")
        })
    }
}

impl FromStr for Tokens {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let suffixed = [('k', 3), ('m', 6), ('b', 9)]
            .into_iter()
            .find_map(|(suffix, digits)| Some((lower.strip_suffix(suffix)?, digits)));
        let (number, digits) = suffixed.unwrap_or((&lower, 0));
        scaled(number, digits)
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a number of tokens such as 500000 or 2.5M"))
    }
}

impl TryFrom<Written> for Dollars {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        written.parse()
    }
}

impl TryFrom<Written> for Tokens {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        written.parse()
    }
}

/// A decimal times ten to the power of `digits`, if that is whole. A comma that may be a decimal one is refused.
fn scaled(text: &str, digits: usize) -> Option<u64> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let groups_thousands = whole.split(',').skip(1).all(|group| group.len() == 3)
        && !(whole.contains(',') && whole.starts_with(['0', ',']));
    let written = format!("{}{fraction}", whole.replace([',', '_'], ""));
    let is_plain = !written.is_empty() && written.bytes().all(|byte| byte.is_ascii_digit());
    let padding = "0".repeat(digits.checked_sub(fraction.len())?);
    (written + &padding)
        .parse()
        .ok()
        .filter(|figure| groups_thousands && is_plain && *figure <= Amount::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_exact_or_refused() {
        let dollars = |text: &str| text.parse::<Dollars>().ok().map(|dollars| dollars.0);
        let read = ["5", " $0.10", ".000001", "1,000.5"].map(dollars);
        assert_eq!(read, [5_000_000, 100_000, 1, 1_000_500_000].map(Some));
        for text in
            ["", "$", "-1", "+1", "1,5", "0,500", "1e3", "NaN", "0.0000001", "1.2.3", "99999999999"]
        {
            assert_eq!(dollars(text), None, "{text}");
        }
        let tokens = ["2.5M", "500k", "1_000", "1.5"]
            .map(|text| text.parse::<Tokens>().ok().map(|tokens| tokens.0));
        assert_eq!(tokens, [Some(2_500_000), Some(500_000), Some(1000), None]);
    }
}
