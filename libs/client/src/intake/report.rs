//! The one comment that intake keeps on an issue or a pull request. Its first line, which the forge
//! does not show, is all that intake has to remember.

use regatta_forge::{Comment, Conversation};
use regatta_proto::Mission;
use regatta_runtime::ids;
use serde::{Deserialize, Serialize};

use super::Intake;
use crate::error::Result;
use crate::pulls::REPORT_START;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    pub mission: String,
    /// The id of the last comment that has been acted on.
    pub read: u64,
    /// The [`choices`] that the report shows. A pick or an answer holds only for those.
    pub choices: String,
    /// Stands for all that the report says, but for times and sums, which do not call for an edit.
    pub progress: String,
}

pub struct Report {
    id: u64,
    pub marker: Marker,
}

/// Stands for the candidates and the questions that a person would decide on.
pub fn choices(mission: &Mission) -> String {
    let attempts =
        Vec::from_iter(mission.attempts().map(|attempt| (&attempt.commit, &attempt.question)));
    let tasks = Vec::from_iter(
        mission.tasks.iter().map(|task| (task.directions.len(), task.picked_by_person)),
    );
    digest(&format!("{attempts:?} {tasks:?}"))
}

/// Stands for how far a mission and its pull request have come.
pub fn progress(mission: &Mission, remark: &str) -> String {
    let attempts = Vec::from_iter(mission.attempts().map(|attempt| attempt.state));
    let pull = mission.pull.as_ref().map(|pull| (pull.state, &pull.note));
    digest(&format!("{} {attempts:?} {} {pull:?} {remark}", mission.state, choices(mission)))
}

pub fn digest(text: &str) -> String {
    ids::sha256(text)[..16].to_owned()
}

impl Intake<'_> {
    /// Anyone can write what looks like one, so it has to be under intake's own login.
    pub(super) fn report_among(&self, comments: &[Comment]) -> Option<Report> {
        comments.iter().filter(|comment| comment.author == self.login).find_map(|comment| {
            let (marker, _) = comment.body.strip_prefix(REPORT_START)?.split_once(" -->")?;
            Some(Report { id: comment.id, marker: serde_json::from_str(marker).ok()? })
        })
    }

    /// Writes the report, unless the `earlier` one says the same.
    pub(super) async fn report(
        &self,
        on: Conversation,
        earlier: Option<Report>,
        marker: Marker,
        text: &str,
    ) -> Result<()> {
        if earlier.as_ref().is_none_or(|earlier| earlier.marker != marker) {
            let body = format!("{REPORT_START}{} -->\n{text}", serde_json::json!(marker));
            self.upstream.forge.comment(on, earlier.map(|earlier| earlier.id), &body).await?;
        }
        Ok(())
    }
}
