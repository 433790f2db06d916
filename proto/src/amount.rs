//! Arithmetic on amounts, measure by measure. Nothing wraps, and an absent measure is never zero.

use std::fmt;

use crate::{Amount, Charge, Spending, Usage};

/// Money in whole cents, where a small sum does not pass for none.
pub fn dollars(micro_usd: u64) -> String {
    let cents = micro_usd.saturating_add(5000) / 10_000;
    match cents {
        0 if micro_usd > 0 => "<$0.01".to_owned(),
        _ => format!("${}.{:02}", cents / 100, cents % 100),
    }
}

/// Money to the last digit, without a sign, as in `12.50` or `0.000125`.
pub fn exact_dollars(micro_usd: u64) -> String {
    let fraction = format!("{:06}", micro_usd % 1_000_000);
    format!("{}.{:0<2}", micro_usd / 1_000_000, fraction.trim_end_matches('0'))
}

impl Amount {
    /// Nothing, of either measure.
    pub const ZERO: Self = Self { micro_usd: Some(0), tokens: Some(0) };
    /// The most that a measure may be, which leaves room to add many up in a database.
    pub const MAX: u64 = 1_000_000_000_000_000;

    /// Whether it has neither measure.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Combines each measure of two amounts.
    pub fn zip(self, other: Self, with: impl Fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        Self {
            micro_usd: with(self.micro_usd, other.micro_usd),
            tokens: with(self.tokens, other.tokens),
        }
    }

    /// Changes each measure that it has.
    pub fn map(self, change: impl Fn(u64) -> u64) -> Self {
        self.zip(self, |own, _| own.map(&change))
    }

    /// The sum, in the measures that either has.
    pub fn plus(self, other: Self) -> Self {
        self.zip(other, |a, b| a.into_iter().chain(b).reduce(u64::saturating_add))
    }

    /// What is left of its measures, and never less than nothing.
    pub fn minus(self, other: Self) -> Self {
        self.zip(other, |a, b| Some(a?.saturating_sub(b.unwrap_or(0))))
    }

    /// The tighter of two limits.
    pub fn least(self, other: Self) -> Self {
        self.zip(other, |a, b| a.into_iter().chain(b).min())
    }

    /// As much of it as is `wanted`, which is none of a measure that is not asked for.
    pub fn up_to(self, wanted: Self) -> Self {
        self.zip(wanted, |has, wanted| Some(has?.min(wanted.unwrap_or(0))))
    }

    /// Only those of its measures that `other` has too.
    pub fn in_measures_of(self, other: Self) -> Self {
        self.zip(other, |a, b| b.and(a))
    }

    /// Those of its measures that are past `limit`.
    pub fn beyond(self, limit: Self) -> Self {
        self.zip(limit, |a, b| a.filter(|a| b.is_some_and(|b| *a > b)))
    }

    /// Whether none is.
    pub fn fits(self, limit: Self) -> bool {
        self.beyond(limit).is_empty()
    }

    /// Whether nothing is left of some measure.
    pub fn is_used_up(self) -> bool {
        self.micro_usd == Some(0) || self.tokens == Some(0)
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Self::plus)
    }
}

/// As a limit is stated: exactly.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let money = self.micro_usd.map(|micro_usd| format!("${}", exact_dollars(micro_usd)));
        let tokens = self.tokens.map(|tokens| format!("{tokens} tokens"));
        f.write_str(&money.into_iter().chain(tokens).collect::<Vec<_>>().join(" and "))
    }
}

impl From<Usage> for Amount {
    fn from(usage: Usage) -> Self {
        Self { micro_usd: usage.cost_micro_usd, tokens: Some(usage.tokens()) }
    }
}

impl Charge {
    /// What it counts for against a budget.
    pub fn amount(&self) -> Amount {
        self.amount.unwrap_or_default()
    }
}

impl From<&Charge> for Spending {
    fn from(charge: &Charge) -> Self {
        match charge.unknown {
            true => Self { unknown: 1, assumed: charge.amount, ..Self::default() },
            false => Self {
                measured: charge.amount,
                unknown: charge.amount().micro_usd.is_none().into(),
                assumed: None,
                self_reported: charge.self_reported,
            },
        }
    }
}

impl Spending {
    /// The sum of these charges, if there are any.
    pub fn of<'a>(charges: impl IntoIterator<Item = &'a Charge>) -> Option<Self> {
        charges.into_iter().map(Self::from).reduce(Self::plus)
    }

    /// The sum of two.
    pub fn plus(self, other: Self) -> Self {
        let sum = |a: Option<Amount>, b| a.into_iter().chain(b).reduce(Amount::plus);
        Self {
            measured: sum(self.measured, other.measured),
            unknown: self.unknown.saturating_add(other.unknown),
            assumed: sum(self.assumed, other.assumed),
            self_reported: self.self_reported || other.self_reported,
        }
    }

    /// What it counts for against a budget.
    pub fn charged(self) -> Amount {
        self.measured.into_iter().chain(self.assumed).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_is_zero_only_if_it_is() {
        assert_eq!([0, 1, 19_800, 12_500_000].map(dollars), ["$0.00", "<$0.01", "$0.02", "$12.50"]);
        assert_eq!([0, 125, 12_500_000].map(exact_dollars), ["0.00", "0.000125", "12.50"]);
    }

    #[test]
    fn an_absent_measure_is_no_limit() {
        let money = Amount { micro_usd: Some(5), tokens: None };
        let both = Amount { micro_usd: Some(5), tokens: Some(99) };
        assert!(both.fits(money) && !both.plus(money).fits(money));
        assert_eq!(money.minus(both), Amount { micro_usd: Some(0), tokens: None });
        assert_eq!(both.to_string(), "$0.000005 and 99 tokens");
    }
}
