use regatta_proto::{AttemptState, PickWinnerRequest};

use crate::context::Context;
use crate::follow::Follower;
use regatta_client::decision;
use regatta_client::error::{Exit, Result};
use regatta_client::selection::Selection;

/// Choose a mission's winner, or overrule the automatic pick
#[derive(clap::Args)]
#[command(override_usage = "regatta pick [OPTIONS] [ID] <ATTEMPT>")]
pub struct Args {
    /// The mission, by its id or the start of that [default: latest]
    id: String,
    /// The attempt, by id or number; for a graph, TASK/ATTEMPT
    attempt: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (mission_id, named) = regatta_client::latest::unless_given(args.id, args.attempt);
    let client = context.connect().await?;
    let mission = client.mission(&mission_id).await?;
    let (task, attempt) = Selection::attempt_of(&mission, &named)?;
    let is_it = |task_id: &str, attempt_id: &str| task_id == task.id && attempt_id == attempt.id;
    let token = decision::view(&client, &mission.id, &task.id, is_it).await?.token;
    let follower = Follower::here_unless_running(context, client, &mission).await?;
    let request = PickWinnerRequest {
        mission_id: mission.id.clone(),
        attempt_id: attempt.id.clone(),
        task_id: task.id.clone(),
        token,
    };
    let picked = follower.client.scheduler().pick_winner(request).await?.into_inner();
    if attempt.state() == AttemptState::Rejected {
        context.printer.warning(&format!(
            "{} did not pass the checks: it gets the branch, but cannot land",
            attempt.id
        ));
    }
    if attempt.state() == AttemptState::Ineligible {
        context.printer.warning(&format!(
            "{} was ruled out; `regatta show {} {0}` says why",
            named, mission.id
        ));
    }
    follower.finish(picked).await
}
