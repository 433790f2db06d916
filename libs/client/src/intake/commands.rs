//! What people who may write to the repository tell an issue's mission, in comments.

use regatta_proto::{
    CancelMissionRequest, ContinueMissionRequest, Mission, MissionState, PickWinnerRequest,
    SendNoteRequest, ViewDecisionRequest,
};

use super::{Intake, report};
use crate::error::{Error, Result};
use crate::pulls::command_in;
use crate::selection::{self, Selection};

impl Intake<'_> {
    /// Says whether the comment was meant for Regatta. `shown` stands for the choices that its author saw.
    ///
    /// Each command changes the choices or may be repeated, so a crash never has one carried out twice.
    pub(super) async fn obey(&self, mission: &Mission, comment: &str, shown: &str) -> Result<bool> {
        let has_choices = mission.tasks.iter().any(|task| task.open_question().is_some());
        let number =
            Some(comment.trim()).filter(|reply| has_choices && reply.parse::<u8>().is_ok());
        let Some(text) = command_in(comment).or(number) else { return Ok(false) };
        let (mut scheduler, mission_id) = (self.client.scheduler(), mission.id.clone());
        let words = Vec::from_iter(text.split_whitespace().map(str::to_lowercase));
        match &Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["cancel"] => {
                drop(scheduler.cancel_mission(CancelMissionRequest { mission_id }).await?)
            }
            _ if mission
                .tasks
                .iter()
                .flat_map(|task| task.directions.last())
                .any(|latest| latest.text == text) => {}
            [first, ..] if mission.state() == MissionState::Running && *first != "pick" => {
                let note = SendNoteRequest {
                    mission_id,
                    text: text.to_owned(),
                    ..SendNoteRequest::default()
                };
                scheduler.send_note(note).await?;
            }
            _ if report::choices(mission) != shown => {
                return Err(Error::bad_input(
                    "the mission had changed since this report was last written; look again",
                ));
            }
            ["pick", named] => {
                let (task, attempt) = Selection::attempt_of(mission, named)?;
                let (task_id, attempt_id) = (task.id.clone(), attempt.id.clone());
                let view = ViewDecisionRequest {
                    mission_id: mission_id.clone(),
                    task_id: task_id.clone(),
                };
                let token = scheduler.view_decision(view).await?.into_inner().token;
                scheduler
                    .pick_winner(PickWinnerRequest { mission_id, task_id, attempt_id, token })
                    .await?;
            }
            _ if let Some((_, asker)) = selection::asking(mission).next() => {
                let to = asker.map(|attempt| attempt.id.as_str());
                scheduler.answer_question(selection::answer(mission, to, text.to_owned())?).await?;
            }
            _ => {
                let total =
                    mission.budget.as_ref().and_then(|budget| budget.total).unwrap_or_default();
                let needed =
                    total.minus(mission.spending.map(|spent| spent.charged()).unwrap_or_default());
                let _turn = match &self.allowance {
                    Some(allowance) => Some(allowance.left(&self.client, needed).await?),
                    None => None,
                };
                let round = ContinueMissionRequest {
                    mission_id,
                    feedback: text.to_owned(),
                    ..ContinueMissionRequest::default()
                };
                scheduler.continue_mission(round).await?;
            }
        }
        Ok(true)
    }
}
