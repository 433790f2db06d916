//! One file a command: its arguments, whose comments are its help, and the function that runs it.

mod abandon;
mod adopt;
mod answer;
mod apply;
mod approve;
mod cancel;
mod completions;
mod r#continue;
mod demo;
mod diff;
mod doctor;
mod examples;
mod fanout;
mod finish;
mod gate;
mod gc;
mod grants;
mod health;
mod hosts;
mod init;
mod intake;
mod land;
mod list;
mod logs;
mod man;
mod mcp;
mod open;
mod overview;
mod pick;
mod plan;
mod preview;
mod prices;
mod proof;
mod race;
mod replay;
mod report;
mod resume;
mod retry;
mod revert;
mod rows;
mod run;
mod schema;
mod serve;
mod shell;
mod show;
mod spend;
mod sql;
mod stats;
mod steer;
mod take;
mod tend;
mod tokens;
mod trust;
mod up;
mod verify;
mod watch;

use crate::context::Context;
pub use examples::with_examples;
pub use overview::with_overview;
use regatta_client::error::{Exit, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    Race(Box<race::Args>),
    Run(run::Args),
    Plan(plan::Args),
    Fanout(Box<fanout::Args>),
    Rows(rows::Args),
    Apply(apply::Args),
    Tend(tend::Args),
    Intake(intake::Args),
    List(list::Args),
    Show(show::Args),
    Watch(watch::Args),
    Open(open::Args),
    Preview(preview::Args),
    Report(report::Args),
    Diff(diff::Args),
    Logs(logs::Args),
    Pick(pick::Args),
    Land(land::Args),
    Take(take::Args),
    Shell(shell::Args),
    Continue(r#continue::Args),
    Answer(answer::Args),
    Steer(steer::Args),
    Finish(finish::Args),
    Adopt(adopt::Args),
    Approve(approve::Args),
    Abandon(abandon::Args),
    Cancel(cancel::Args),
    Resume(resume::Args),
    Retry(retry::Args),
    Revert(revert::Args),
    Gate(gate::Args),
    Proof(proof::Args),
    Spend(spend::Args),
    Prices(prices::Args),
    Replay(Box<replay::Args>),
    Stats(stats::Args),
    Verify(verify::Args),
    Gc(gc::Args),
    Sql(sql::Args),
    Grants(grants::Args),
    Trust(trust::Args),
    Init(init::Args),
    Doctor(Box<doctor::Args>),
    Schema(schema::Args),
    Completions(completions::Args),
    Man(man::Args),
    Demo(demo::Args),
    Up(up::Args),
    Mcp(mcp::Args),
    Serve(Box<serve::Args>),
    Hosts(hosts::Args),
    Tokens(tokens::Args),
    Health(health::Args),
}

impl Command {
    /// What a command that serves is called in traces.
    pub fn service_name(&self) -> Option<String> {
        match self {
            Self::Up(_) => Some("regatta".to_owned()),
            Self::Intake(_) => Some("regatta-intake".to_owned()),
            Self::Serve(args) => Some(format!(
                "regatta-{}",
                clap::ValueEnum::to_possible_value(&args.service)?.get_name()
            )),
            _ => None,
        }
    }

    pub async fn run(self, context: &mut Context) -> Result<Exit> {
        match self {
            Self::Race(args) => race::run(context, *args).await,
            Self::Fanout(args) => fanout::run(context, *args).await,
            Self::Rows(args) => rows::run(context, args).await,
            Self::Apply(args) => apply::run(context, args).await,
            Self::Tend(args) => tend::run(context, args).await,
            Self::Intake(args) => intake::run(context, args).await,
            Self::Sql(args) => sql::run(context, args),
            Self::Grants(args) => grants::run(context, args).await,
            Self::Trust(args) => trust::run(context, args).await,
            Self::List(args) => list::run(context, args).await,
            Self::Show(args) => show::run(context, args).await,
            Self::Watch(args) => watch::run(context, args).await,
            Self::Open(args) => open::run(context, args).await,
            Self::Preview(args) => preview::run(context, args).await,
            Self::Report(args) => report::run(context, args).await,
            Self::Shell(args) => shell::run(context, args).await,
            Self::Mcp(args) => mcp::run(context, args).await,
            Self::Completions(args) => completions::run(args),
            Self::Man(args) => man::run(context, args),
            Self::Diff(args) => diff::run(context, args).await,
            Self::Logs(args) => logs::run(context, args).await,
            Self::Pick(args) => pick::run(context, args).await,
            Self::Land(args) => land::run(context, args).await,
            Self::Take(args) => take::run(context, args).await,
            Self::Abandon(args) => abandon::run(context, args).await,
            Self::Adopt(args) => adopt::run(context, args).await,
            Self::Answer(args) => answer::run(context, args).await,
            Self::Approve(args) => approve::run(context, args).await,
            Self::Continue(args) => r#continue::run(context, args).await,
            Self::Finish(args) => finish::run(context, args).await,
            Self::Prices(args) => prices::run(context, args).await,
            Self::Spend(args) => spend::run(context, args).await,
            Self::Steer(args) => steer::run(context, args).await,
            Self::Cancel(args) => cancel::run(context, args).await,
            Self::Resume(args) => resume::run(context, args).await,
            Self::Run(args) => run::run(context, args).await,
            Self::Plan(args) => plan::run(context, args).await,
            Self::Retry(args) => retry::run(context, args).await,
            Self::Revert(args) => revert::run(context, args).await,
            Self::Gate(args) => gate::run(context, args).await,
            Self::Proof(args) => proof::run(context, args).await,
            Self::Schema(args) => schema::run(args),
            Self::Replay(args) => replay::run(context, *args).await,
            Self::Stats(args) => stats::run(context, args).await,
            Self::Verify(args) => verify::run(context, args).await,
            Self::Gc(args) => gc::run(context, args).await,
            Self::Init(args) => init::run(context, args).await,
            Self::Doctor(args) => doctor::run(context, *args).await,
            Self::Demo(args) => demo::run(context, args).await,
            Self::Up(args) => up::run(context, args).await,
            Self::Serve(args) => serve::run(context, *args).await,
            Self::Hosts(args) => hosts::run(context, args).await,
            Self::Tokens(args) => tokens::run(context, args).await,
            Self::Health(args) => health::run(context, args).await,
        }
    }
}
