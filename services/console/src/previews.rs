//! The previews that the console's owner has started. Each runs until it is idle, or is stopped.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use regatta_client::client::Client;
use regatta_client::error::{Error, Result};
use regatta_client::forms;
use regatta_client::preview::{self, Preview};
use regatta_client::selection::Selection;
use regatta_proto::{Attempt, Mission, Task};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use crate::calls::{Subject, unknown};
use crate::checkout::no_checkout;
use crate::login::Api;
use crate::{Answer, Console, Owner};

/// A mission's id, a task's, and the commit that is served, which is empty for the base.
type Key = [String; 3];

/// The pages hear of each change to these.
#[derive(Default)]
pub struct Previews(pub watch::Sender<HashMap<Key, Progress>>);

#[derive(Clone)]
pub struct Progress {
    /// Has `url` once it answers, or else `failure`.
    shown: Value,
    /// The preview stops when this is dropped.
    _running: Option<Arc<oneshot::Sender<()>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    #[serde(flatten)]
    subject: Subject,
    /// Empty for the base.
    attempt_id: String,
}

fn key(mission: &Mission, task: &Task, attempt: Option<&Attempt>) -> Key {
    [
        mission.id.clone(),
        task.id.clone(),
        attempt.map(|attempt| attempt.commit.clone()).unwrap_or_default(),
    ]
}

impl Previews {
    /// What the compare page shows of them, for a mission with one task. It is null without a preview command.
    pub async fn of(&self, owner: Option<&Owner>, mission: &Mission) -> Result<Value> {
        let (options, read) = (owner.map(|owner| owner.options.clone()), mission.clone());
        let has_command = async move || {
            let config = match options {
                Some(options) => preview::settings(&options, &read).await.unwrap_or_default(),
                None => Default::default(),
            };
            Ok(preview::command(&config, &read).is_some())
        };
        let has_command = forms::on_own_thread(has_command).await?;
        let Some(task) = mission.tasks.first().filter(|_| has_command) else {
            return Ok(Value::Null);
        };
        let (all, attempts) =
            (self.0.borrow(), task.attempts.iter().filter(|attempt| attempt.candidate.is_some()));
        let shown = |attempt: Option<&Attempt>| {
            Some((
                attempt.map_or(String::new(), |attempt| attempt.id.clone()),
                all.get(&key(mission, task, attempt))?.shown.clone(),
            ))
        };
        let started = BTreeMap::from_iter(
            attempts.map(Some).chain([None]).filter(|_| owner.is_some()).filter_map(shown),
        );
        Ok(json!({"canStart": owner.is_some(), "started": started}))
    }
}

pub async fn act(
    State(console): State<Arc<Console>>,
    api: Api,
    Path(action): Path<String>,
    Json(request): Json<Request>,
) -> Answer {
    let owner = console.as_owner(&api.caller().await?).ok_or_else(no_checkout)?;
    let mission = Client(api.0).mission_by_id(&request.subject.mission_id).await?;
    let task = Selection::task_of(&mission, Some(&request.subject.task_id))?.clone();
    let attempt = task.attempts.iter().find(|attempt| attempt.id == request.attempt_id).cloned();
    let (key, all) = (key(&mission, &task, attempt.as_ref()), console.previews.0.clone());
    match action.as_str() {
        _ if attempt.is_none() && !request.attempt_id.is_empty() => return Err(unknown()),
        "stop" => all.send_modify(|all| drop(all.remove(&key))),
        "start" if all.borrow().get(&key).is_some_and(|known| known.shown["failure"].is_null()) => {
        }
        "start" => {
            let ((running, stopped), host, options) =
                (oneshot::channel::<()>(), owner.host.clone(), owner.options.clone());
            all.send_modify(|all| {
                drop(all.insert(
                    key.clone(),
                    Progress { shown: json!({}), _running: Some(Arc::new(running)) },
                ))
            });
            let serve = async move || {
                let serving = async {
                    let preview =
                        Preview::start(&host, &options, &mission, &task, attempt.as_ref()).await?;
                    all.send_modify(|all| {
                        all.get_mut(&key)
                            .into_iter()
                            .for_each(|known| known.shown = json!({"url": preview.url}))
                    });
                    preview.stopped().await
                };
                let outcome = tokio::select! { biased; _ = stopped => return Ok(()), outcome = serving => outcome };
                let failed = |Error { message, hint, .. }| Progress {
                    shown: json!({"failure": {"message": message, "hint": hint}}),
                    _running: None,
                };
                all.send_modify(|all| match outcome {
                    Ok(()) => drop(all.remove(&key)),
                    Err(error) => drop(all.insert(key, failed(error))),
                });
                Ok(())
            };
            tokio::spawn(forms::on_own_thread(serve));
        }
        _ => return Err(unknown()),
    }
    Ok(Json(json!({})))
}
