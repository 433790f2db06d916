use crate::context::Context;
use crate::follow::Follower;
use crate::ui;
use regatta_client::error::{Exit, Result};
use regatta_client::landing;
use regatta_client::origin::Origin;
use regatta_client::pulls::publish;

/// Commit the result to the target branch, merging and checking again if that has moved
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The branch to move [default: the one that the mission started from]
    #[arg(long, value_name = "BRANCH")]
    target: Option<String>,
    /// Push the result to a branch of its own, and open a pull request into the target
    #[arg(long)]
    pr: bool,
    /// Open it as a draft
    #[arg(long, requires = "pr")]
    draft: bool,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mut mission = client.mission(&args.id).await?;
    if args.pr {
        let (origin, spec) =
            (Origin::of(&mission).await?, mission.spec.clone().unwrap_or_default());
        let config =
            context.config(origin.checkout().map(|repository| repository.root.as_path()))?;
        let mut grant = match spec.grant.filter(|_| args.target.is_none()) {
            Some(granted) => granted,
            None => publish::grant(&origin, &config, &args.target.unwrap_or(spec.target)).await?,
        };
        grant.draft |= args.draft;
        mission.pull =
            Some(publish::mission(&client, &origin, &mission, &grant, ui::pull_request::of).await?);
        context.printer.mission(&mission);
        return Ok(Exit::Success);
    }
    let mut follower = Follower::here(context, client, &mut mission).await?;
    let mission = landing::land(&mut follower, mission, args.target).await?;
    match mission.graph {
        Some(_) => follower.deliver(mission).await,
        None => Ok(follower.conclude(&mission)),
    }
}
