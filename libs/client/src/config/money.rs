//! The settings that say what a mission, and a token's holder, may spend.

use regatta_money::{Dollars, Tokens};
use regatta_proto::{Amount, Budget};
use serde::Deserialize;

use super::Config;

/// One holder's budgets. What it leaves out is as for everyone.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Holder {
    /// What they may spend in a day.
    pub daily_budget: Option<Dollars>,
    /// What they may spend in a month.
    pub monthly_budget: Option<Dollars>,
    /// What they may spend in a day, in tokens.
    pub daily_tokens: Option<Tokens>,
    /// What they may spend in a month, in tokens.
    pub monthly_tokens: Option<Tokens>,
}

/// An amount in the measures that are given.
pub fn amount(money: Option<Dollars>, tokens: Option<Tokens>) -> Amount {
    Amount { micro_usd: money.map(|dollars| dollars.0), tokens: tokens.map(|count| count.0) }
}

impl Config {
    pub(crate) fn budget(&self) -> Option<Budget> {
        let some = |amount: Amount| Some(amount).filter(|given| !given.is_empty());
        let total = some(amount(self.budget, self.token_budget));
        let attempt = some(amount(self.attempt_budget, self.attempt_tokens));
        total.or(attempt).map(|_| Budget { total, attempt, ..Budget::default() })
    }

    /// A repository can lower the user's own budgets and limit on risk, and not raise them.
    pub(super) fn within_budgets_of(self, users: &Self) -> Self {
        fn lower<T: Ord>(own: Option<T>, users: Option<T>) -> Option<T> {
            own.into_iter().chain(users).min()
        }
        Self {
            max_risk: lower(self.max_risk, users.max_risk),
            budget: lower(self.budget, users.budget),
            token_budget: lower(self.token_budget, users.token_budget),
            attempt_budget: lower(self.attempt_budget, users.attempt_budget),
            attempt_tokens: lower(self.attempt_tokens, users.attempt_tokens),
            ..self
        }
    }
}
