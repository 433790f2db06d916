//! The flags that `race`, `run`, `plan` and `fanout` share.

use std::ffi::OsString;

use regatta_client::config::{Config, Timeout};
use regatta_client::draft::{Delivery, MissionRequest};
use regatta_client::error::{Error, Result};

use super::access::AccessArgs;
use super::budget::BudgetArgs;
use crate::context::Context;

/// Where and how a mission runs.
#[derive(clap::Args)]
pub struct MissionArgs {
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR|URL")]
    repo: Option<String>,
    /// The commit to start from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
    /// Also commit the result to the branch that the mission starts from; `--land pr` opens a pull request instead
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "branch", hide_possible_values = true)]
    pub land: Option<Land>,
    /// Land unattended only where this repository's replays show such verdicts to be wrong less often than this, such as 10%
    #[arg(long, value_name = "PERCENT")]
    max_risk: Option<regatta_client::config::Risk>,
    /// Open that pull request as a draft
    #[arg(long, requires = "land")]
    draft: bool,
    /// Do not run your commit hooks on candidates, or on what lands
    #[arg(long)]
    no_verify: bool,
    /// The time limit for each agent, such as 90s or 20m [default: 30m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Timeout>,
    /// Start N attempts, in the order given, and N more only while there is no tested or judged winner [default: all at once]
    #[arg(long, value_name = "N")]
    escalate: Option<std::num::NonZeroU32>,
    /// Print the mission's id and leave it to the server
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    budget: BudgetArgs,
    #[command(flatten)]
    access: AccessArgs,
}

impl MissionArgs {
    /// `layer` has the settings of the command's other flags.
    pub fn request(&self, context: &Context, layer: Config) -> Result<MissionRequest> {
        if self.detach && context.server().is_none() {
            return Err(Error::bad_input("--detach needs a server to leave the mission to")
                .with_hint("start `regatta up`, and give its address as --server"));
        }
        let flags = Config {
            timeout: self.timeout,
            max_risk: self.max_risk,
            escalate: self.escalate,
            draft: self.draft.then_some(true),
            no_verify: self.no_verify.then_some(true),
            ..self.budget.layer()
        };
        Ok(MissionRequest {
            repo: self.repo.clone(),
            base: Some(self.base.clone()),
            delivery: match self.land {
                None => Delivery::Branch,
                Some(Land::Branch) => Delivery::Land,
                Some(Land::Pr) => Delivery::PullRequest,
            },
            settings: flags.over(self.access.layer()).over(layer),
            options: context.options(),
        })
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Land {
    Branch,
    Pr,
}

/// Joins `--land pr` into one word. Any other word after `--land` is the task, and no value of the flag's.
pub fn join_land(mut words: Vec<OsString>) -> Vec<OsString> {
    let flags = words.iter().position(|word| word == "--").unwrap_or(words.len());
    if let Some(at) =
        words[..flags].windows(2).position(|pair| pair[0] == "--land" && pair[1] == "pr")
    {
        words.splice(at..at + 2, ["--land=pr".into()]);
    }
    words
}

/// Reading a mission's terms, and holding it to them.
#[derive(clap::Args, Default)]
pub struct TermsArgs {
    /// Only check the mission, and show its terms, its worst case and their digest
    #[arg(long)]
    pub dry_run: bool,
    /// Refuse to start unless the terms have this digest, or at least its first 16 characters
    #[arg(long, value_name = "DIGEST", conflicts_with = "dry_run")]
    pub terms: Option<String>,
}
