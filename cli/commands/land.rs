use crate::context::Context;
use crate::error::{Exit, Result};
use crate::follow::Follower;
use crate::landing;
use crate::origin::Origin;
use crate::pulls::publish;

/// Commit the result to the target branch, merging and checking again if that has moved
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = crate::latest::WORD)]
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
        let config = context.config(origin.checkout().map(|it| it.root.as_path()))?;
        let mut grant = match spec.grant.filter(|_| args.target.is_none()) {
            Some(granted) => granted,
            None => publish::grant(&origin, &config, &args.target.unwrap_or(spec.target)).await?,
        };
        grant.draft |= args.draft;
        mission.pull = Some(publish::mission(&client, &origin, &mission, &grant).await?);
        context.printer.mission(&mission);
        return Ok(Exit::Success);
    }
    let mut follower = Follower::new(context, client.clone())?;
    if mission.graph.is_some() {
        return follower.finish(landing::graph::aim(&client, &mission, args.target).await?).await;
    }
    let mission = landing::land(&mut follower, mission, args.target).await?;
    Ok(follower.conclude(&mission))
}
