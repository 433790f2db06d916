//! The settings that say how a winner is chosen.

use regatta_proto::{Judge, Policy};
use serde::Deserialize;

use super::{Config, List};
use crate::error::Result;

/// What orders the survivors.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub enum Ranking {
    /// All the evidence, weighed together.
    Evidence,
    /// The cost to the maintainer alone.
    Cost,
}

/// What happens when the leaders are close.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub enum CloseCalls {
    /// The leader wins.
    Pick,
    /// A person chooses.
    Ask,
}

/// A chance of being wrong, in hundredths of a percent. It is written as `10%`, or as `0.1`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "toml::Value")]
pub struct Risk(u32);

impl std::str::FromStr for Risk {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A whole number without its sign could be meant either way.
        let share = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
            None => text.trim().parse().ok().filter(|share| *share < 1.0),
        };
        let risk = share.filter(|share| (0.0001..=1.0).contains(share));
        risk.map(|share| Self((share * 1e4).round() as u32))
            .ok_or_else(|| format!("`{text}` is not a risk such as 10%, from 0.01% to 100%"))
    }
}

impl TryFrom<toml::Value> for Risk {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or(value.to_string(), str::to_owned).parse()
    }
}

/// What the judge does.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub enum JudgeMode {
    /// It marks the candidates.
    Score,
    /// It also enters a candidate of its own.
    Rewrite,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(try_from = "String")]
enum Action {
    #[default]
    Warn,
    Disqualify,
}

choices!(Ranking: "evidence" Evidence, "cost" Cost);
choices!(CloseCalls: "pick" Pick, "ask" Ask);
choices!(JudgeMode: "score" Score, "rewrite" Rewrite);
choices!(Action: "warn" Warn, "disqualify" Disqualify);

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

    pub(crate) fn policy(&self) -> Result<Policy> {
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
            max_risk: self.max_risk.map_or(0.0, |risk| f64::from(risk.0) / 1e4),
            record: None,
            escalate: self.escalate.map_or(0, Into::into),
            reuse_results: self.reuse_results.map(|age| age.0.into()),
        })
    }
}
