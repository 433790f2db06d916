use crate::context::Context;
use crate::follow::Follower;
use regatta_client::error::{Exit, Result};
use regatta_client::selection;

/// Answer an agent's question and have it go on, or the judge's and decide a disputed race
#[derive(clap::Args)]
#[command(override_usage = "regatta answer [OPTIONS] [ID] <TEXT>")]
pub struct Args {
    /// The mission, by its id or the start of that [default: latest]
    id: String,
    /// The answer; for the judge, one of its choices or that choice's number
    text: Option<String>,
    /// The attempt, by id or number; for a graph, TASK or TASK/ATTEMPT [default: the one that is asking]
    #[arg(long, value_name = "ATTEMPT")]
    to: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (mission_id, text) = regatta_client::latest::unless_given(args.id, args.text);
    let client = context.connect().await?;
    let mission = client.addressee(&mission_id, &text).await?;
    let request = selection::answer(&mission, args.to.as_deref(), text)?;
    let done = match request.attempt_id.as_str() {
        "" => "Your answer decides it.".to_owned(),
        attempt_id => format!("{attempt_id} goes on with your answer."),
    };
    let follower = Follower::here_unless_running(context, client.clone(), &mission).await?;
    let answered = client.scheduler().answer_question(request).await?.into_inner();
    follower.finish_if_woken(&mission, answered, &done).await
}
