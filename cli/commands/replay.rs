use std::num::{NonZeroU32, NonZeroUsize};

use regatta_client::client::Client;
use regatta_client::config::{Config, List, Timeout};
use regatta_client::draft::MissionRequest;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::replay::{Replay, Search};
use regatta_client::{latest, text};
use regatta_proto::Mission;
use serde_json::json;

use crate::context::Context;
use crate::flags::{AccessArgs, BudgetArgs};
use crate::follow::Follower;
use crate::ui;

/// Race agents on this repository's own past commits, and measure how often they and the pick are right
#[derive(clap::Args)]
pub struct Args {
    /// How many usable commits to replay, newest first
    #[arg(long, value_name = "N", default_value = "20")]
    last: NonZeroUsize,
    /// Only find the usable commits, and show the likely cost; no model is called
    #[arg(long)]
    dry_run: bool,
    /// An agent to measure, as for `race` [default: the configured ones, or those on PATH]
    #[arg(long = "agent", value_name = "NAME[:MODEL]")]
    agents: Vec<String>,
    /// Attempts for each agent [default: 1]
    #[arg(short = 'n', long, value_name = "N")]
    attempts: Option<NonZeroU32>,
    /// A shell command that runs the tests [default: the project's own]
    #[arg(long = "check", value_name = "CMD")]
    checks: Vec<String>,
    /// A shell command that readies a clean worktree [default: the project's own install]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// The agent that reads the task and every survivor, or `none` [default: one of the model agents that race]
    #[arg(long, value_name = "AGENT")]
    judge: Option<String>,
    /// The time limit for each agent, such as 90s or 20m [default: 30m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Timeout>,
    /// The repository [default: the one around the current folder]
    #[arg(long, value_name = "DIR")]
    repo: Option<String>,
    /// The commit to go back from
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    base: String,
    #[command(flatten)]
    budget: BudgetArgs,
    #[command(flatten)]
    access: AccessArgs,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let flags = Config {
        agents: List::given(args.agents),
        attempts: args.attempts,
        checks: List::given(args.checks),
        setup: args.setup,
        judge: args.judge,
        timeout: args.timeout,
        ..args.budget.layer()
    };
    let (settings, options) = (flags.over(args.access.layer()), context.options());
    let request = MissionRequest {
        repo: args.repo,
        base: Some(args.base),
        settings,
        options,
        ..Default::default()
    };
    let (client, printer) = (context.connect().await?, context.printer);
    let mut replay = Replay::open(&request, client.clone()).await?;
    printer.note(&format!(
        "Looking for commits whose tests fail on their parent, by: {}",
        replay.checks().join("; ")
    ));
    let mut follower = Follower::new(context, client.clone())?.quiet();
    let Some(search) = replay.search(args.last.get(), &mut follower).await? else {
        return Err(stopped());
    };
    if args.dry_run {
        let unraced = replay.unraced(&search).await?;
        let cost = replay.cost(&unraced).await?;
        let cases = search
            .cases()
            .map(|(commit, task)| json!({"commit": commit, "task": task, "attempts": []}));
        let document =
            json!({"cases": Vec::from_iter(cases), "skipped": search.skipped, "cost": cost});
        printer.result(&document, &ui::replay::dry_run(&search, &cost));
        return Ok(Exit::Success);
    }
    let raced = race(context, &client, &mut replay, &search).await?;
    let report = replay.report(&search).await?;
    printer.result(&report, &ui::replay::report(&report));
    if let Some(mission) = raced.filter(|_| report.unlabelled > 0) {
        let causes =
            mission.attempts().filter_map(|attempt| attempt.failure.as_ref()).chain(&mission.hold);
        let cause = causes.map(text::failure).next().unwrap_or_default();
        printer.warning(&format!("{cause}; `regatta show {}` has more", mission.id));
    }
    Ok(if report.unlabelled > 0 || report.cases.is_empty() {
        Exit::NoResult
    } else {
        Exit::Success
    })
}

/// Goes on with a replay that was stopped, and then races what is still new.
async fn race(
    context: &Context,
    client: &Client,
    replay: &mut Replay,
    search: &Search,
) -> Result<Option<Mission>> {
    let mut follower = Follower::new(context, client.clone())?;
    let mut follow = async |mission: Mission| {
        latest::remember(&mission);
        context.printer.note(&format!("Mission {}: {}", mission.id, mission.title));
        let mission = follower.wait(mission).await?;
        if follower.interrupted { Err(stopped()) } else { Ok(mission) }
    };
    let mut resumed = None;
    if let Some(mission) = replay.resume().await? {
        let mission = follow(mission).await?;
        replay.deduct(&mission);
        resumed = Some(mission);
    }
    let unraced = replay.unraced(search).await?;
    context.printer.note(&ui::replay::likely(&replay.cost(&unraced).await?));
    match replay.request(unraced).await? {
        Some(request) => {
            follow(client.scheduler().submit_mission(request).await?.into_inner()).await.map(Some)
        }
        None => Ok(resumed),
    }
}

fn stopped() -> Error {
    Error::new(Exit::Interrupted, "the replay was stopped")
        .with_hint("what it has found is kept, and the same command goes on from there")
}
