//! The first step of a decision, which a command takes for the user.
//!
//! A token binds a decision to what the scheduler showed a moment before. The user looked earlier
//! than that, so the home keeps the candidates that they were last shown, to be compared too.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use regatta_proto::{Decision, Mission, ViewDecisionRequest};
use regatta_runtime::ids;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::home::Home;

const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);

/// Commits, by task and attempt.
type Seen = BTreeMap<String, BTreeMap<String, String>>;

/// Gets a token, unless one of the candidates that are `at_stake` is not the one that the user saw.
pub async fn view(
    client: &Client,
    mission_id: &str,
    task_id: &str,
    at_stake: impl Fn(&str, &str) -> bool,
) -> Result<Decision> {
    let request =
        ViewDecisionRequest { mission_id: mission_id.to_owned(), task_id: task_id.to_owned() };
    let decision = client.scheduler().view_decision(request).await?.into_inner();
    let seen = file(mission_id)
        .and_then(|file| serde_json::from_slice::<Seen>(&fs_err::read(file).ok()?).ok())
        .unwrap_or_default();
    for (task, attempts) in decision.mission.iter().flat_map(candidates) {
        let has_changed = |id: &str, now: &String| {
            seen.get(&task).and_then(|commits| commits.get(id)).is_some_and(|then| then != now)
        };
        if let Some((id, _)) =
            attempts.iter().find(|(id, now)| at_stake(&task, id) && has_changed(id, now))
        {
            return Err(Error::bad_input(format!("the candidate of {id} has changed since you were last shown it"))
                .with_hint(format!("look again with `regatta show {mission_id}` or `regatta diff {mission_id}`, and then decide")));
        }
    }
    Ok(decision)
}

/// Notes that the user is shown a mission. Without a home to note it in, the token still holds.
pub fn remember(mission: &Mission) {
    let seen = candidates(mission);
    if let Some(file) = file(&mission.id).filter(|_| !seen.is_empty()) {
        let _ = file.parent().map(fs_err::create_dir_all);
        let _ = fs_err::write(file, serde_json::json!(seen).to_string());
    }
}

/// Drops old notes of this kind, and of which mission is the latest.
pub fn forget_old() -> Result<()> {
    let folders = [folder()?, folder()?.with_file_name(crate::latest::FOLDER)];
    for entry in folders.iter().flat_map(fs_err::read_dir).flatten().flatten() {
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Of the tasks that have a verdict.
fn candidates(mission: &Mission) -> Seen {
    let judged = mission.tasks.iter().filter(|task| task.verdict.is_some());
    judged
        .map(|task| {
            (
                task.id.clone(),
                task.attempts
                    .iter()
                    .map(|attempt| (attempt.id.clone(), attempt.commit.clone()))
                    .collect(),
            )
        })
        .collect()
}

fn file(mission_id: &str) -> Option<PathBuf> {
    ids::is_name(mission_id).then_some(folder().ok()?.join(mission_id))
}

fn folder() -> Result<PathBuf> {
    Ok(Home::open()?.path().join("seen"))
}
