use regatta_money::{Dollars, Tokens};
use regatta_proto::ContinueMissionRequest;

use crate::context::Context;
use crate::follow::Follower;
use crate::ui;
use regatta_client::config;
use regatta_client::error::{Exit, Result};
use regatta_client::origin;
use regatta_client::selection::Selection;

/// Start another round of a race, in which each agent goes on from its own work with your feedback
#[derive(clap::Args)]
#[command(override_usage = "regatta continue [OPTIONS] [ID] <FEEDBACK>")]
pub struct Args {
    /// The mission, by its id or the start of that [default: latest]
    id: String,
    /// What the agents are to change
    feedback: Option<String>,
    /// Only this attempt, by id or number; the others stay in the race as they are [default: every agent's]
    #[arg(long = "attempt", value_name = "ATTEMPT")]
    attempts: Vec<String>,
    /// A new total for the mission, with all its rounds
    #[arg(long, value_name = "USD")]
    budget: Option<Dollars>,
    /// The same in tokens
    #[arg(long, value_name = "TOKENS")]
    token_budget: Option<Tokens>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (mission_id, feedback) = regatta_client::latest::unless_given(args.id, args.feedback);
    let client = context.connect().await?;
    let mission = client.addressee(&mission_id, &feedback).await?;
    let named =
        args.attempts.iter().map(|given| Ok(Selection::attempt_of(&mission, given)?.1.id.clone()));
    let request = ContinueMissionRequest {
        mission_id: mission.id.clone(),
        feedback,
        attempt_ids: named.collect::<Result<_>>()?,
        total: Some(config::amount(args.budget, args.token_budget)),
        included_files: origin::included_files_for(&mission).await?,
        ..Default::default()
    };
    let follower = Follower::here_unless_running(context, client.clone(), &mission).await?;
    let mission = client.scheduler().continue_mission(request).await?.into_inner();
    ui::announce_round(context.printer, &mission);
    follower.finish(mission).await
}
