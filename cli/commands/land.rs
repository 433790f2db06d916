use regatta_client::deliver;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::landing::LandRequest;
use regatta_client::origin::{self, Origin};
use regatta_client::pulls::publish;
use regatta_proto::Mission;

use crate::context::Context;
use crate::follow::Follower;
use crate::ui;

/// Commit the result to the target branch, merging and checking again if that has moved
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The branch to move [default: the one that the mission started from]
    #[arg(long, value_name = "BRANCH")]
    target: Option<String>,
    /// The commit's message, in place of the winner's own; give it again for each further paragraph
    #[arg(short, long)]
    message: Vec<String>,
    /// Edit the message first, in git's editor
    #[arg(short, long)]
    edit: bool,
    /// Do not run your commit hooks
    #[arg(short, long)]
    no_verify: bool,
    /// Have the winner's agent resolve any conflict with the target
    #[arg(long, conflicts_with = "pr")]
    repair: bool,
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
    let message = args.message(&mission).await?;
    let asked = LandRequest {
        target: args.target.clone(),
        message,
        no_verify: args.no_verify,
        repair: args.repair,
    };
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
        let mut follower = Follower::new(context, client.clone())?.quiet();
        mission =
            deliver::clear_for_pull_request(&mut follower, mission, &grant.base, asked).await?;
        origin::leave_branch(&client, None, &mission).await?;
        if deliver::is_kept_from_pull_request(&mission) {
            return Ok(follower.conclude(&mission));
        }
        mission.pull =
            Some(publish::mission(&client, &origin, &mission, &grant, ui::pull_request::of).await?);
        context.printer.mission(&mission);
        return Ok(Exit::Success);
    }
    let mut follower = Follower::here(context, client, &mut mission).await?;
    let mission = deliver::land(&mut follower, mission, asked).await?;
    match mission.graph {
        Some(_) => follower.deliver(mission).await,
        None => Ok(follower.conclude(&mission)),
    }
}

impl Args {
    /// The message that the user gives, or nothing for the winner's own.
    async fn message(&self, mission: &Mission) -> Result<String> {
        let given = self.message.join("\n\n");
        let message = match (self.edit, self.message.is_empty()) {
            (false, true) => return Ok(String::new()),
            _ if mission.graph.is_some() => {
                return Err(Error::bad_input(
                    "a graph lands a commit for each task, so it takes no one message",
                )
                .with_hint("land it, and reword the commits with `git rebase --interactive`"));
            }
            _ if mission.landing.as_ref().is_some_and(|landing| !landing.commit.is_empty()) => {
                return Err(Error::bad_input("the winner has already landed")
                    .with_hint("reword it with `git commit --amend`"));
            }
            (false, false) => given,
            (true, _) => crate::editor::edit_message(mission, &given).await?,
        };
        match message.trim().is_empty() {
            true => Err(Error::bad_input("the message is empty, so nothing was landed")
                .with_hint("give one, or leave out -m and --edit")),
            false => Ok(message),
        }
    }
}
