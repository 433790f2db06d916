use regatta_proto::{SendNoteRequest, WithdrawNoteRequest};

use crate::context::Context;
use crate::follow::Follower;
use crate::ui;
use regatta_client::error::{Exit, Result};
use regatta_client::latest;
use regatta_client::selection::Selection;

/// Send a note to the agents of a running race: it reaches all of them, or none
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that [default: latest]
    #[arg(required_unless_present = "withdraw")]
    id: Option<String>,
    /// The note
    text: Option<String>,
    /// Let each agent end its run first, in place of stopping it to be told
    #[arg(long)]
    when_idle: bool,
    /// Take back the note that has not been delivered yet
    #[arg(long, conflicts_with_all = ["text", "when_idle"])]
    withdraw: bool,
    /// For a graph: the task
    #[arg(long)]
    task: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let (id, text) = match args.id {
        Some(first) if !args.withdraw => {
            let (id, text) = latest::unless_given(first, args.text);
            (id, Some(text))
        }
        id => (id.unwrap_or(latest::WORD.to_owned()), None),
    };
    let before = client.addressee(&id, text.as_deref().unwrap_or_default()).await?;
    let (mission_id, task_id) =
        (before.id.clone(), Selection::task_of(&before, args.task.as_deref())?.id.clone());
    let (follower, mut scheduler) = (Follower::new(context, client.clone())?, client.scheduler());
    let after = match text {
        Some(text) => {
            scheduler
                .send_note(SendNoteRequest {
                    mission_id,
                    task_id: task_id.clone(),
                    text,
                    patient: args.when_idle,
                    comments: Vec::new(),
                })
                .await
        }
        None => {
            scheduler
                .withdraw_note(WithdrawNoteRequest { mission_id, task_id: task_id.clone() })
                .await
        }
    };
    let after = after?.into_inner();
    let note =
        after.tasks.iter().find(|task| task.id == task_id).and_then(|task| task.directions.last());
    let fate = note.map_or("Done.".to_owned(), ui::fate_of_note);
    follower.finish_if_woken(&before, after, &fate).await
}
