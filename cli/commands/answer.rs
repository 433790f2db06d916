use regatta_proto::{AnswerQuestionRequest, Attempt, Mission, Task};

use crate::context::Context;
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::selection::{self, Selection};

/// Answer an agent that has stopped with a question, and have it go on
#[derive(clap::Args)]
#[command(override_usage = "regatta answer [OPTIONS] [ID] <TEXT>")]
pub struct Args {
    /// The mission, by its id or the start of that [default: latest]
    id: String,
    /// The answer
    text: Option<String>,
    /// The attempt, by id or number; for a graph, TASK/ATTEMPT [default: the one that is asking]
    #[arg(long, value_name = "ATTEMPT")]
    to: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let (mission_id, text) = crate::latest::unless_given(args.id, args.text);
    let client = context.connect().await?;
    let mission = client.addressee(&mission_id, &text).await?;
    let (task, attempt) = match &args.to {
        Some(given) => Selection::attempt_of(&mission, given)?,
        None => only_asker(&mission)?,
    };
    let follower = Follower::new(context, client.clone())?;
    let request = AnswerQuestionRequest {
        mission_id: mission.id.clone(),
        task_id: task.id.clone(),
        attempt_id: attempt.id.clone(),
        text,
    };
    let answered = client.scheduler().answer_question(request).await?.into_inner();
    follower
        .finish_if_woken(&mission, answered, &format!("{} goes on with your answer.", attempt.id))
        .await
}

fn only_asker(mission: &Mission) -> Result<(&Task, &Attempt)> {
    match selection::asking(mission).collect::<Vec<_>>().as_slice() {
        [one] => Ok(*one),
        [] => Err(Error::bad_input(format!("no agent of mission {} is waiting for an answer", mission.id))
            .with_hint("`regatta steer` speaks to agents at work, and `regatta continue` to those that have finished")),
        several => {
            let names: Vec<String> = several.iter().map(|(task, it)| selection::name(mission, task, it)).collect();
            Err(Error::bad_input(format!("several agents are asking: {}", names.join(", "))).with_hint("name one with --to"))
        }
    }
}
