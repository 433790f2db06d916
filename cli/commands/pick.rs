use regatta_proto::{AttemptState, PickWinnerRequest};

use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::selection::Selection;

/// Choose a mission's winner, or overrule the automatic pick
#[derive(clap::Args)]
pub struct Args {
    /// The mission
    id: String,
    /// The attempt, by id or number; for a graph, TASK/ATTEMPT
    attempt: String,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let Selection { task: Some(task), attempt: Some(attempt) } =
        Selection::of(&mission, Some(&args.attempt))?
    else {
        return Err(Error::bad_input("that names a task, and none of its attempts")
            .with_hint(format!("give {}/ATTEMPT", args.attempt)));
    };
    let follower = Follower::new(context, client)?;
    let request = PickWinnerRequest {
        mission_id: mission.id.clone(),
        attempt_id: attempt.id.clone(),
        task_id: task.id.clone(),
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
            args.attempt, mission.id
        ));
    }
    follower.finish(picked).await
}
