//! The flags that say how pull requests are tended.

use regatta_client::config::{Config, List, Timeout};
use regatta_client::pulls::tend::TendRequest;
use regatta_engine::delivery::limits::Limits;
use regatta_engine::delivery::tend::Caps;

use super::BudgetArgs;

#[derive(clap::Args)]
pub struct TendArgs {
    /// An agent that repairs [default: the configured ones, or the first on PATH]
    #[arg(long = "agent", value_name = "NAME[:MODEL]")]
    agents: Vec<String>,
    /// The agent that reviews each head, or `none` [default: the first that repairs]
    #[arg(long, value_name = "AGENT")]
    reviewer: Option<String>,
    /// A shell command that each head must pass [default: the project's own tests]
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// Leave pull requests alone that were opened longer ago than this
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    max_age: Timeout,
    /// How the forge is to merge
    #[arg(long, value_name = "METHOD", default_value = "merge", value_parser = ["merge", "squash"])]
    merge_method: String,
    /// The most reviews that one pull request gets in all
    #[arg(long, value_name = "N", default_value = "25")]
    reviews_per_pull: u32,
    /// The most repairs that one pull request gets in all; a budget is for each pull request too
    #[arg(long, value_name = "N", default_value = "5")]
    repairs_per_pull: u32,
    #[command(flatten)]
    caps: CapArgs,
    #[command(flatten)]
    budget: BudgetArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Caps on each pass")]
struct CapArgs {
    /// Heads to check and review
    #[arg(long, value_name = "N", default_value = "10")]
    max_reviews: u32,
    /// Repairs to run
    #[arg(long, value_name = "N", default_value = "3")]
    max_repairs: u32,
    /// Pull requests to merge
    #[arg(long, value_name = "N", default_value = "5")]
    max_landings: u32,
}

impl TendArgs {
    pub fn request(self) -> TendRequest {
        let (agents, checks) = (List::given(self.agents), List::given(self.checks));
        let CapArgs { max_reviews, max_repairs, max_landings } = self.caps;
        TendRequest {
            settings: Config { agents, checks, ..self.budget.layer() },
            reviewer: self.reviewer,
            limits: Limits { reviews: self.reviews_per_pull, repairs: self.repairs_per_pull },
            caps: Caps { max_reviews, max_repairs, max_landings },
            merge_method: self.merge_method,
            max_age: self.max_age.0,
        }
    }
}
