//! What a model's calls cost. Money is whole millionths of a dollar, and every cost is rounded up.

mod figure;
mod table;
mod usage;

use regatta_proto::{Amount, Price, PriceTable, Rates, Usage};

pub use figure::{Dollars, Tokens};
pub use table::{Entry, built_in, extended};
pub use usage::reported;

const MILLION: u128 = 1_000_000;
/// Anthropic and OpenAI both charge ten dollars for a thousand searches. Rates are for a million.
const WEB_SEARCH_RATE: u64 = 10_000_000_000;
/// The input and output that an agent's first call is bounded by. The proxy allows a token for each byte.
const SMALLEST_CALL: (u64, u64) = (60_000, 2500);
/// Taken for a model that no table has. They are the largest of any that the built-in one has.
const UNLISTED: Price =
    Price { rates: None, context: 1_050_000, max_output: 128_000, long_rates: None, long_from: 0 };

/// One model's row of a price table.
#[derive(Clone, Copy, Debug)]
pub struct Tariff(Price);

/// The model that a name stands for.
pub fn model<'a>(table: &'a PriceTable, name: &'a str) -> &'a str {
    table
        .aliases
        .get(name)
        .filter(|_| !table.models.contains_key(name))
        .map_or(name, String::as_str)
}

impl Tariff {
    /// The row of a model, which may be named with the date of a snapshot or with `[1m]` after it.
    pub fn of(table: &PriceTable, name: &str) -> Self {
        let plain = name.trim_end_matches("[1m]");
        let undated = ["-20251001".len(), "-2025-10-01".len()].into_iter().find_map(|length| {
            let (model, date) = plain.split_at_checked(plain.len().checked_sub(length)?)?;
            let is_date = date.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
            (is_date && date.starts_with("-20")).then_some(model)
        });
        let mut names = [name, plain].into_iter().chain(undated);
        Self(
            names
                .find_map(|name| table.models.get(model(table, name)))
                .copied()
                .unwrap_or(UNLISTED),
        )
    }

    /// Whether its calls can be counted in dollars.
    pub fn has_rates(self) -> bool {
        self.0.rates.is_some()
    }

    /// What one call cost, if that can be known.
    pub fn cost(self, usage: Usage) -> Option<u64> {
        let rates = self.rates(usage.tokens().saturating_sub(usage.output_tokens))?;
        let for_an_hour = usage.cache_write_1h_tokens.min(usage.cache_write_tokens);
        Some(sum(&[
            (usage.input_tokens, rates.input),
            (usage.output_tokens, rates.output),
            (usage.cache_read_tokens, rates.cache_read),
            (usage.cache_write_tokens - for_an_hour, rates.cache_write),
            (for_an_hour, rates.cache_write_1h),
            (usage.web_searches, WEB_SEARCH_RATE),
        ]))
    }

    /// The most that a call can come to if it has no more than this input and output.
    pub fn at_most(self, input: Option<u64>, output: Option<u64>) -> Amount {
        let Price { context, max_output, .. } = self.0;
        let (input, output) =
            (input.unwrap_or(context).min(context), output.unwrap_or(max_output).min(max_output));
        let dearest = |rates: Rates| {
            let rate =
                rates.input.max(rates.cache_read).max(rates.cache_write).max(rates.cache_write_1h);
            sum(&[(input, rate), (output, rates.output)])
        };
        Amount {
            micro_usd: self.rates(input).into_iter().chain(self.0.rates).map(dearest).max(),
            tokens: Some(input.saturating_add(output)),
        }
    }

    /// The most output, up to `asked`, with which a call of this input is sure to fit `available`.
    pub fn affordable_output(self, input: Option<u64>, asked: u64, available: Amount) -> u64 {
        let (mut affordable, mut too_much) = (0, asked.saturating_add(1));
        while too_much - affordable > 1 {
            let middle = affordable + (too_much - affordable) / 2;
            match self.at_most(input, Some(middle)).fits(available) {
                true => affordable = middle,
                false => too_much = middle,
            }
        }
        affordable
    }

    /// The most tokens that a call's output can have.
    pub fn max_output(self) -> u64 {
        self.0.max_output
    }

    /// For a call that does not ask for its input to be cached for an hour, which costs most.
    pub fn without_hour_cache(self) -> Self {
        let brief = |rates: Rates| Rates { cache_write_1h: 0, ..rates };
        Self(Price {
            rates: self.0.rates.map(brief),
            long_rates: self.0.long_rates.map(brief),
            ..self.0
        })
    }

    /// What an agent needs in order to make even one call.
    pub fn smallest_call(self) -> Amount {
        self.without_hour_cache().at_most(Some(SMALLEST_CALL.0), Some(SMALLEST_CALL.1))
    }

    /// The model's costliest single call.
    pub fn reserve(self) -> Amount {
        self.at_most(None, None)
    }

    fn rates(self, input: u64) -> Option<Rates> {
        self.0.long_rates.filter(|_| input > self.0.long_from).or(self.0.rates)
    }
}

fn sum(tokens_at_rates: &[(u64, u64)]) -> u64 {
    let parts =
        tokens_at_rates.iter().map(|(tokens, rate)| u128::from(*tokens) * u128::from(*rate));
    parts.fold(0, u128::saturating_add).div_ceil(MILLION).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tariff(name: &str) -> Tariff {
        Tariff::of(&built_in(), name)
    }

    #[test]
    fn each_kind_of_token_has_its_rate() {
        let usage = Usage {
            input_tokens: 1000,
            output_tokens: 50,
            cache_read_tokens: 10_000,
            cache_write_tokens: 100,
            ..Usage::default()
        };
        // What Claude Code itself makes of this call.
        assert_eq!(tariff("opus").cost(usage), Some(7500));
        assert_eq!(tariff("opus").cost(Usage { cache_write_1h_tokens: 100, ..usage }), Some(7800));
        assert_eq!(tariff("a-local-model").cost(usage), None);
    }

    #[test]
    fn a_long_call_is_dearer_throughout_and_a_tiny_one_is_not_free() {
        let cost =
            |name, input_tokens| tariff(name).cost(Usage { input_tokens, ..Usage::default() });
        assert_eq!(cost("codex", 272_000), Some(2_176_000));
        assert_eq!(cost("codex", 272_001), Some(4_352_016));
        assert_eq!(cost("haiku", 1), Some(1));
    }

    #[test]
    fn the_reserve_is_a_full_context_at_the_dearest_rate_and_a_full_output() {
        assert_eq!(tariff("claude").reserve().to_string(), "$10.56 and 1128000 tokens");
        assert_eq!(tariff("codex").reserve().to_string(), "$26.12 and 1050000 tokens");
        let unlisted = tariff("a-local-model").reserve();
        assert!(built_in().models.values().all(|price| Tariff(*price).reserve().fits(unlisted)));
    }

    #[test]
    fn a_snapshot_has_its_models_price_and_a_relative_does_not() {
        let names = ["claude-haiku-4-5-20251001", "gpt-5-2025-08-07", "opus[1m]", "gpt-5-pro"];
        assert_eq!(names.map(|name| tariff(name).has_rates()), [true, true, true, false]);
    }
}
