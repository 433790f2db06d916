//! The settings that say how a winner is chosen.

use clap::ValueEnum;
use regatta_proto::{Judge, Policy};
use serde::Deserialize;

use super::values::choice;
use super::{Config, List};
use crate::error::Result;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, ValueEnum)]
#[serde(try_from = "String")]
pub enum Ranking {
    Evidence,
    Cost,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, ValueEnum)]
#[serde(try_from = "String")]
pub enum CloseCalls {
    Pick,
    Ask,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, ValueEnum)]
#[serde(try_from = "String")]
pub enum JudgeMode {
    Score,
    Rewrite,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, ValueEnum)]
#[serde(try_from = "String")]
enum Action {
    #[default]
    Warn,
    Disqualify,
}

read_as_choice!(Ranking, CloseCalls, JudgeMode, Action);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Weights {
    failed_test: Option<u32>,
    impact_break: Option<u32>,
    new_symbol: Option<u32>,
    diff_line: Option<u32>,
}

/// Checked as it is read, so that a fault is given with its line.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "WrittenRule")]
pub struct Rule(regatta_proto::Rule);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    pattern: String,
    paths: Option<List>,
    message: String,
    #[serde(default)]
    action: Action,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = String;

    fn try_from(
        WrittenRule { pattern, paths, message, action }: WrittenRule,
    ) -> Result<Self, String> {
        let rule = regatta_proto::Rule {
            pattern,
            paths: List::values(paths),
            message,
            disqualifies: action == Action::Disqualify,
        };
        regatta_inspect::check_rule(&rule).map(|()| Self(rule))
    }
}

impl Config {
    /// The judge, unless that is left to the default or is `none`.
    pub fn named_judge(&self) -> Option<&str> {
        self.judge.as_deref().filter(|name| !matches!(&*name.trim().to_lowercase(), "" | "none"))
    }

    pub fn policy(&self) -> Result<Policy> {
        let no_judge = self.judge.is_some() && self.named_judge().is_none();
        // Without an agent, the scheduler takes the judge from the lineup.
        let judge = Judge {
            agent: self.named_judge().map(|name| self.agent(name)).transpose()?,
            rewrite: self.judge_mode == Some(JudgeMode::Rewrite),
            votes: self.judge_votes.map_or(0, Into::into),
            timeout: self.judge_timeout.map(|timeout| timeout.0.into()),
            alternates: Vec::new(),
        };
        let usual = regatta_proto::Weights::USUAL;
        let ranking = match self.ranking {
            Some(Ranking::Cost) => regatta_proto::Ranking::Cost,
            _ => regatta_proto::Ranking::Evidence,
        };
        Ok(Policy {
            ranking: ranking.into(),
            weights: self.weights.map(|given| regatta_proto::Weights {
                failed_test: given.failed_test.unwrap_or(usual.failed_test),
                impact_break: given.impact_break.unwrap_or(usual.impact_break),
                new_symbol: given.new_symbol.unwrap_or(usual.new_symbol),
                diff_line: given.diff_line.unwrap_or(usual.diff_line),
            }),
            rules: self.rules.iter().flatten().map(|rule| rule.0.clone()).collect(),
            ask_on_close_call: self.close_calls == Some(CloseCalls::Ask),
            first: self.first == Some(true),
            repair: self.repair == Some(true),
            test_writer: self
                .test_writer
                .as_deref()
                .filter(|name| !name.is_empty())
                .map(|name| self.agent(name))
                .transpose()?,
            judge: Some(judge).filter(|judge| !no_judge && *judge != Judge::default()),
            no_judge,
            judge_unfunded: false,
            reuse_results: self.reuse_results.map(|age| age.0.into()),
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing the winner")]
pub struct PolicyArgs {
    /// What orders the survivors: all the evidence, or the maintainer's cost alone [default: evidence]
    #[arg(long, ignore_case = true)]
    ranking: Option<Ranking>,
    /// With `ask`, a close call waits for `regatta pick` [default: pick]
    #[arg(long, ignore_case = true, value_name = "WHAT")]
    close_calls: Option<CloseCalls>,
    /// End the race at the first survivor
    #[arg(long)]
    first: bool,
    /// If none survives, give each agent its failures or the judge's reasons, and one more try
    #[arg(long)]
    repair: bool,
    /// The model with which an agent repairs, such as claude:opus; implies --repair
    #[arg(long = "repair-model", value_name = "NAME:MODEL")]
    repair_models: Vec<String>,
    /// An agent that writes tests from the task alone, to run on every candidate
    #[arg(long, value_name = "AGENT")]
    test_writer: Option<String>,
    /// The agent that reads the task and every survivor, or `none` [default: one of the model agents that race]
    #[arg(long, value_name = "AGENT")]
    judge: Option<String>,
    /// With `rewrite`, the judge also enters a candidate of its own [default: score]
    #[arg(long, ignore_case = true, value_name = "MODE")]
    judge_mode: Option<JudgeMode>,
    /// How many readings the judge makes [default: one, and a second if that is in doubt]
    #[arg(long, value_name = "N")]
    judge_votes: Option<std::num::NonZeroU32>,
    /// The time limit for each reading [default: 10m]
    #[arg(long, value_name = "DURATION")]
    judge_timeout: Option<super::Timeout>,
}

impl PolicyArgs {
    pub fn layer(&self) -> Config {
        Config {
            ranking: self.ranking,
            close_calls: self.close_calls,
            first: self.first.then_some(true),
            repair: (self.repair || !self.repair_models.is_empty()).then_some(true),
            repair_models: List::given(self.repair_models.clone()),
            test_writer: self.test_writer.clone(),
            judge: self.judge.clone(),
            judge_mode: self.judge_mode,
            judge_votes: self.judge_votes,
            judge_timeout: self.judge_timeout,
            ..Config::default()
        }
    }
}
