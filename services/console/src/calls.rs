//! What the pages ask for, in JSON: the public API's own methods, and views that are put together
//! from several of them.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use regatta_client::client::Client;
use regatta_client::{forms, status};
use regatta_proto::{ListMissionsRequest, ListRowsRequest, Role};
use regatta_runtime::{Problem, auth};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tonic::Code;

use crate::login::Api;
use crate::{Answer, Console, Refusal, compare, live, pictures, present};

/// The mission or the task that a request is about.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    pub mission_id: String,
    pub task_id: String,
}

pub async fn public(Api(api): Api, Path(method): Path<String>, Json(body): Json<Value>) -> Answer {
    let client = Client(api);
    macro_rules! methods {
        ($($service:ident => $($method:ident)*;)*) => {
            match method.as_str() {
                $($(stringify!($method) => json!(client.$service().$method(tonic::Request::new(read(body)?)).await?.get_ref()),)*)*
                _ => return Err(unknown()),
            }
        };
    }
    Ok(Json(match method.as_str() {
        "get_mission" => {
            present::mission(&client.mission_by_id(&read::<Subject>(body)?.mission_id).await?)
        }
        "list_missions" => {
            let page = client
                .scheduler()
                .list_missions(read::<ListMissionsRequest>(body)?)
                .await?
                .into_inner();
            json!({"missions": Value::from_iter(page.missions.iter().map(present::mission)), "nextPageToken": page.next_page_token})
        }
        "list_rows" => {
            let page =
                client.scheduler().list_rows(read::<ListRowsRequest>(body)?).await?.into_inner();
            let entries = page.entries.iter().map(|entry| {
                present::with(
                    entry,
                    json!({"status": status::of_row(entry.row.as_ref().map(|row| &*row.kind))}),
                )
            });
            json!({"entries": Value::from_iter(entries), "nextPageToken": page.next_page_token})
        }
        _ => methods! {
            scheduler => list_jobs explain_placement verify_mission get_spending submit_mission list_proposals approve_terms
                reject_terms view_decision pick_winner abandon_mission answer_question continue_mission send_note finish_round
                resume_mission cancel_mission;
            ledger => list_entries;
            parent_host => list_hosts;
        },
    }))
}

pub async fn view(
    State(console): State<Arc<Console>>,
    api: Api,
    Path(name): Path<String>,
    Json(body): Json<Value>,
) -> Answer {
    let (subject, client) = (read::<Subject>(body.clone())?, Client(api.0.clone()));
    Ok(Json(match name.as_str() {
        "me" => {
            let caller = api.caller().await?;
            let [submits, approves] =
                [Role::Submit, Role::Approve].map(|role| auth::has_role(&caller, role));
            let folder =
                std::env::current_dir().ok().filter(|_| console.as_owner(&caller).is_some());
            json!({"name": caller.name, "submits": submits, "approves": approves, "folder": folder.map(|path| path.display().to_string())})
        }
        "compare" => {
            let comparison =
                compare::to_decide_on(&client, &subject.mission_id, &subject.task_id).await?;
            let previews = console
                .previews
                .of(console.as_owner(&api.caller().await?), &comparison.mission)
                .await?;
            present::with(&comparison, json!({"previews": previews}))
        }
        "live" => live::view(&client, &subject.mission_id).await?,
        "stats" => {
            json!(
                forms::on_own_thread(
                    async move || regatta_client::stats::of(&client, usize::MAX).await
                )
                .await?
            )
        }
        "diff" => json!(compare::requested(&client, &subject, read(body)?).await?),
        "picture" => json!(pictures::data_url(&client, &subject, &read(body)?).await?),
        _ => return Err(unknown()),
    }))
}

pub fn read<T: DeserializeOwned>(body: Value) -> Result<T, Refusal> {
    serde_json::from_value(body).map_err(|error| Problem::invalid("body", error).into())
}

pub fn unknown() -> Refusal {
    Problem::new(Code::NotFound, "NO_PAGE", "the console has no such page").into()
}
