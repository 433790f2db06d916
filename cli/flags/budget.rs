//! The flags that say what a mission may spend.

use regatta_client::config::Config;
use regatta_money::{Dollars, Tokens};

#[derive(clap::Args)]
#[command(next_help_heading = "Budget")]
pub struct BudgetArgs {
    /// The most that the mission may spend, with its judge; what one attempt leaves goes to the others
    #[arg(long, value_name = "USD")]
    budget: Option<Dollars>,
    /// The same in tokens, such as 20M, for subscriptions and local models
    #[arg(long, value_name = "TOKENS")]
    token_budget: Option<Tokens>,
    /// Stop each agent once it has spent this; without --budget, its last call comes on top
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
