//! The settings that say what a mission, and a token's holder, may spend.

use regatta_money::{Dollars, Tokens};
use regatta_proto::{Amount, Budget};
use regatta_scheduler::{Periods, Rules};
use serde::Deserialize;

use super::Config;

/// One holder's budgets. What it leaves out is as for everyone.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Holder {
    daily_budget: Option<Dollars>,
    monthly_budget: Option<Dollars>,
    daily_tokens: Option<Tokens>,
    monthly_tokens: Option<Tokens>,
}

pub fn amount(money: Option<Dollars>, tokens: Option<Tokens>) -> Amount {
    Amount { micro_usd: money.map(|it| it.0), tokens: tokens.map(|it| it.0) }
}

impl Config {
    pub fn budget(&self) -> Option<Budget> {
        let some = |amount: Amount| Some(amount).filter(|it| !it.is_empty());
        let total = some(amount(self.budget, self.token_budget));
        let attempt = some(amount(self.attempt_budget, self.attempt_tokens));
        total.or(attempt).map(|_| Budget { total, attempt, ..Budget::default() })
    }

    /// A repository can lower the user's own budgets, and not raise them.
    pub(super) fn within_budgets_of(self, users: &Self) -> Self {
        fn lower<T: Ord>(own: Option<T>, users: Option<T>) -> Option<T> {
            own.into_iter().chain(users).min()
        }
        Self {
            budget: lower(self.budget, users.budget),
            token_budget: lower(self.token_budget, users.token_budget),
            attempt_budget: lower(self.attempt_budget, users.attempt_budget),
            attempt_tokens: lower(self.attempt_tokens, users.attempt_tokens),
            ..self
        }
    }

    /// A scheduler's rules, but for its channels.
    pub fn rules(&self) -> Rules {
        let periods = |own: Holder| Periods {
            day: amount(
                own.daily_budget.or(self.daily_budget),
                own.daily_tokens.or(self.daily_tokens),
            ),
            month: amount(
                own.monthly_budget.or(self.monthly_budget),
                own.monthly_tokens.or(self.monthly_tokens),
            ),
        };
        let holders = self.holders.iter().flatten();
        Rules {
            prices: regatta_money::extended(&self.prices.clone().unwrap_or_default()),
            requires_budget: self.require_budget == Some(true),
            periods: periods(Holder::default()),
            holders: holders.map(|(name, own)| (name.clone(), periods(*own))).collect(),
            approve_above: self.approve_above.map(|it| it.0),
            grants: self.grants.iter().flatten().cloned().map(Into::into).collect(),
            channels: Vec::new(),
            remind_after: self.remind_after.map_or(Rules::REMIND_AFTER, |it| it.0),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Budget")]
pub struct BudgetArgs {
    /// The most that the mission may spend, split evenly after each agent's reserve
    #[arg(long, value_name = "USD")]
    budget: Option<Dollars>,
    /// The same in tokens, such as 20M, for subscriptions and local models
    #[arg(long, value_name = "TOKENS")]
    token_budget: Option<Tokens>,
    /// Stop each agent once it has spent this; its reserve comes on top
    #[arg(long, value_name = "USD")]
    attempt_budget: Option<Dollars>,
    /// The same in tokens
    #[arg(long, value_name = "TOKENS")]
    attempt_tokens: Option<Tokens>,
}

impl BudgetArgs {
    pub fn layer(&self) -> Config {
        let Self { budget, token_budget, attempt_budget, attempt_tokens } = *self;
        Config { budget, token_budget, attempt_budget, attempt_tokens, ..Config::default() }
    }
}
