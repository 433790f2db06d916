use regatta_proto::GetSessionRequest;
use serde_json::json;

use crate::context::Context;
use crate::ui::{self, Table, text};
use regatta_client::conversation;
use regatta_client::error::{Error, Exit, Result};
use regatta_client::origin;
use regatta_client::selection::{self, Selection};

/// Make the winner's conversation one of your own, in your checkout
#[derive(clap::Args)]
pub struct Args {
    /// The mission, by its id or the start of that
    #[arg(default_value = regatta_client::latest::WORD)]
    id: String,
    /// The attempt, by id or number; for a graph, TASK or TASK/ATTEMPT [default: the winner]
    attempt: Option<String>,
}

pub async fn run(context: &mut Context, args: Args) -> Result<Exit> {
    let client = context.connect().await?;
    let mission = client.mission(&args.id).await?;
    let (id, selection) = (&mission.id, Selection::of(&mission, args.attempt.as_deref())?);
    let task = selection.task.ok_or_else(|| {
        Error::bad_input("each task of a graph has a conversation of its own")
            .with_hint(format!("run `regatta adopt {id} TASK`"))
    })?;
    let attempt = selection.or_winner().ok_or_else(|| Error::no_winner(&mission))?;
    let request = GetSessionRequest {
        mission_id: id.clone(),
        task_id: task.id.clone(),
        attempt_id: attempt.id.clone(),
    };
    let session = client.scheduler().get_session(request).await?.into_inner();
    let checkout = origin::worktree_for(&mission).await?;
    let resume = conversation::adopt(&client, &session, &checkout).await?;

    let mut steps = Table::default();
    if attempt.candidate.is_some() && !(ui::has_landed(&mission) && task.winner == attempt.id) {
        let take = format!("regatta take {id} {}", selection::name(&mission, task, attempt));
        steps.row([take, ui::remark("bring in the changes that it remembers making")]);
    }
    steps.row([resume.clone(), ui::remark("talk to it")]);
    steps.row([
        format!("regatta race TASK --from-session={}", session.id),
        ui::remark("race on from it"),
    ]);
    let place = text::safe(&checkout.root.display().to_string());
    context.printer.result(
        &json!({"agent": session.agent, "sessionId": session.id, "command": resume}),
        &format!(
            "The conversation of {} is yours, in {place}.\n\n{}",
            attempt.id,
            steps.render("  ")
        ),
    );
    Ok(Exit::Success)
}
