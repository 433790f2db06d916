//! What takes the user's checkout: landing, the mission's branch, and steps that send its included files.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use regatta_client::client::Client;
use regatta_client::follow::Follower;
use regatta_client::{fanout, forms, landing, origin};
use regatta_runtime::Problem;
use serde::Deserialize;
use serde_json::Value;
use tonic::Code;

use crate::calls::{Subject, read, unknown};
use crate::login::Api;
use crate::{Answer, Console, Refusal, present};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Landing {
    /// The result that the page shows.
    commit: String,
    message: String,
}

/// Answers with the mission as it then stands, which for a fan-out's retry is a new one.
pub async fn act(
    State(console): State<Arc<Console>>,
    api: Api,
    Path(name): Path<String>,
    Json(body): Json<Value>,
) -> Answer {
    let options = console.as_owner(&api.caller().await?).map(|owner| owner.options.clone());
    let (client, Subject { mission_id, task_id }) = (Client(api.0), read(body.clone())?);
    let mission = client.mission_by_id(&mission_id).await?;
    // A host does the work for a URL, so that takes nobody's checkout.
    if options.is_none() && mission.spec.iter().all(|spec| spec.source().url().is_none()) {
        return Err(no_checkout());
    }
    let mission = match name.as_str() {
        "continue" => {
            let request = read(body)?;
            forms::on_own_thread(async move || forms::go_again(&client, request).await).await
        }
        "branch" => {
            forms::on_own_thread(async move || {
                origin::leave_branch(&client, None, &mission).await.map(|()| mission)
            })
            .await
        }
        "land" => {
            let Landing { commit, message } = read(body)?;
            let mut follower =
                Follower::new(client, (), options.is_none_or(|options| options.is_remote));
            forms::on_own_thread(async move || {
                forms::land(&mut follower, &mission_id, &commit, message).await
            })
            .await
        }
        "retry" if mission.tally.is_some() => {
            let retry = async move || {
                let request = fanout::retry::request(&client, None, mission, &[]).await?;
                Ok(client.scheduler().submit_mission(request).await?.into_inner())
            };
            forms::on_own_thread(retry).await
        }
        "retry" => {
            let named = Vec::from_iter(Some(task_id).filter(|id| !id.is_empty()));
            forms::on_own_thread(async move || {
                forms::retry_tasks(&client, None, &mission, named).await
            })
            .await
        }
        "revert" => {
            let revert = async move || {
                let request =
                    landing::graph::revert_request(&client, None, &mission, task_id).await?;
                Ok(client.scheduler().revert_task(request).await?.into_inner())
            };
            forms::on_own_thread(revert).await
        }
        _ => return Err(unknown()),
    };
    Ok(Json(present::mission(&mission?)))
}

pub fn no_checkout() -> Refusal {
    Problem::new(
        Code::PermissionDenied,
        "NO_CHECKOUT",
        "that takes your own machine, and this console is not on it",
    )
    .with_hint("run `regatta open --server URL` there")
    .into()
}
