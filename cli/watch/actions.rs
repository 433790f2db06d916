//! What the full-screen view can do to a mission, once the user has confirmed it.

use ratatui::DefaultTerminal;
use regatta_proto::{
    AnswerQuestionRequest, Attempt, ContinueMissionRequest, FinishRoundRequest, MissionState,
    PickWinnerRequest, ViewDecisionRequest,
};

use super::{View, leave_screen, take_screen};
use crate::context::Context;
use crate::follow::Follower;
use crate::ui;
use regatta_client::client::Client;
use regatta_client::error::{Error, Result};
use regatta_client::forms;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Continue,
    Answer,
    Finish,
    Pick,
    Land,
}

/// An action that waits for its text or its yes, on what was on the screen when it was asked for.
pub struct Prompt {
    action: Action,
    pub question: String,
    pub text: Option<String>,
    task_id: String,
    attempt: Attempt,
    result: String,
}

impl View {
    pub fn ask(&mut self, action: Action) {
        let Some((task, attempt)) = self.attempts().get(self.chosen).copied() else { return };
        let question = match action {
            Action::Continue => "Feedback for another round:".to_owned(),
            Action::Answer => match ui::question(task).join(" ") {
                none if none.is_empty() => format!("Answer to {}:", attempt.id),
                question => format!("{question}  Answer:"),
            },
            Action::Finish => "Stop waiting, and score what there is? [y/N]".to_owned(),
            Action::Pick => format!("Pick {}? [y/N]", attempt.id),
            Action::Land => {
                format!(
                    "Land {}? [y/N]",
                    self.mission.winner().map_or("the result", |winner| &winner.id)
                )
            }
        };
        let text = matches!(action, Action::Continue | Action::Answer).then(String::new);
        self.prompt = Some(Prompt {
            action,
            question,
            text,
            task_id: task.id.clone(),
            attempt: attempt.clone(),
            result: forms::result_of(&self.mission).to_owned(),
        });
    }

    /// Returns what was done, in a sentence.
    pub async fn act(
        &mut self,
        context: &Context,
        client: &Client,
        terminal: &mut DefaultTerminal,
        prompt: Prompt,
    ) -> Result<String> {
        let Prompt { action, text, task_id, attempt, result, .. } = prompt;
        let (mission_id, text, attempt_id) =
            (self.mission.id.clone(), text.unwrap_or_default(), attempt.id);
        let was_at_rest = self.mission.state() != MissionState::Running;
        let mut scheduler = client.scheduler();
        let done = match action {
            Action::Continue => {
                let request =
                    ContinueMissionRequest { mission_id, feedback: text, ..Default::default() };
                forms::go_again(client, request).await.map(|_| "Another round has begun.")?
            }
            Action::Answer => scheduler
                .answer_question(AnswerQuestionRequest { mission_id, task_id, attempt_id, text })
                .await
                .map(|_| "Answered.")?,
            Action::Finish => scheduler
                .finish_round(FinishRoundRequest { mission_id, task_id })
                .await
                .map(|_| "Scoring what there is.")?,
            Action::Pick => {
                let request = ViewDecisionRequest {
                    mission_id: mission_id.clone(),
                    task_id: task_id.clone(),
                };
                let decision = scheduler.view_decision(request).await?.into_inner();
                let tasks = decision
                    .mission
                    .iter()
                    .flat_map(|mission| &mission.tasks)
                    .filter(|task| task.id == task_id);
                if !tasks
                    .flat_map(|task| &task.attempts)
                    .any(|current| current.id == attempt_id && current.commit == attempt.commit)
                {
                    return Err(Error::bad_input(format!(
                        "the candidate of {attempt_id} has changed"
                    ))
                    .with_hint("look again"));
                }
                scheduler
                    .pick_winner(PickWinnerRequest {
                        mission_id,
                        attempt_id,
                        task_id,
                        token: decision.token,
                    })
                    .await
                    .map(|_| "Picked.")?
            }
            Action::Land => {
                let mut follower = Follower::new(context, client.clone())?.quiet();
                // Git may ask for a passphrase.
                leave_screen();
                let landed = forms::land(&mut follower, &mission_id, &result, String::new()).await;
                *terminal = take_screen()?;
                terminal.clear()?;
                if ui::has_landed(&landed?) {
                    "Landed."
                } else {
                    "It has not landed; the scoreboard says why."
                }
            }
        };
        self.has_woken_it |= was_at_rest;
        Ok(done.to_owned())
    }
}
