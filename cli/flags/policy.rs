//! The flags that say how a winner is chosen.

use regatta_client::config::{CloseCalls, Config, JudgeMode, List, Ranking, Timeout};

use super::choice;

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing the winner")]
pub struct PolicyArgs {
    /// What orders the survivors: all the evidence, or the maintainer's cost alone [default: evidence]
    #[arg(long, ignore_case = true, value_parser = choice::<Ranking>())]
    ranking: Option<Ranking>,
    /// With `ask`, a close call waits for `regatta pick` [default: pick]
    #[arg(long, ignore_case = true, value_name = "WHAT", value_parser = choice::<CloseCalls>())]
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
    #[arg(long, ignore_case = true, value_name = "MODE", value_parser = choice::<JudgeMode>())]
    judge_mode: Option<JudgeMode>,
    /// How many readings the judge makes [default: one, and a second if that is in doubt]
    #[arg(long, value_name = "N")]
    judge_votes: Option<std::num::NonZeroU32>,
    /// The time limit for each reading [default: 10m]
    #[arg(long, value_name = "DURATION")]
    judge_timeout: Option<Timeout>,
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
