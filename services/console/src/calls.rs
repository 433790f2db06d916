//! What the pages ask for, in JSON: the public API's own methods, views that are put together from
//! several of them, and what is done at the desk.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::{Blob, JobRecord, Mission, Role};
use regatta_runtime::{Connection, Problem, auth};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tonic::Code;

use crate::login::Api;
use crate::{Answer, Console, Refusal, compare, logs};

/// A large graph is one message.
const MAX_RESPONSE_BYTES: usize = 256 << 20;
const LOG_BYTES: u64 = 256 << 10;

pub fn scheduler(api: &Connection) -> SchedulerServiceClient<Connection> {
    SchedulerServiceClient::new(api.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
}

pub async fn public(Api(api): Api, Path(method): Path<String>, Json(body): Json<Value>) -> Answer {
    macro_rules! methods {
        ($($client:expr => $($method:ident)*;)*) => {
            match method.as_str() {
                $($(stringify!($method) => json!($client.$method(tonic::Request::new(read(body)?)).await?.get_ref()),)*)*
                _ => return Err(unknown()),
            }
        };
    }
    Ok(Json(methods! {
        scheduler(&api) => list_missions get_mission list_jobs list_rows explain_placement verify_mission get_spending
            preview_mission submit_mission list_proposals approve_terms reject_terms view_decision pick_winner
            abandon_mission answer_question continue_mission send_note finish_round resume_mission cancel_mission;
        LedgerServiceClient::new(api) => list_entries;
        ParentHostServiceClient::new(api) => list_hosts;
    }))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Subject {
    mission_id: String,
    task_id: String,
    /// The result that the page shows.
    commit: String,
    /// Two diffs. An absent one stands for the base.
    sides: [Option<Blob>; 2],
    /// For a log: the job, and as much of its mission as says whose it is.
    job: JobRecord,
    mission: Mission,
}

pub async fn view(
    State(console): State<Arc<Console>>,
    api: Api,
    Path(name): Path<String>,
    Json(body): Json<Value>,
) -> Answer {
    let Subject { mission_id, task_id, sides, job, mission, .. } = read(body)?;
    Ok(Json(match name.as_str() {
        "me" => {
            let caller = api.caller().await?;
            let [submits, approves] =
                [Role::Submit, Role::Approve].map(|role| auth::has_role(&caller, role));
            json!({"name": caller.name, "submits": submits, "approves": approves, "folder": console.desk.folder(&caller)})
        }
        "compare" => json!(compare::to_decide_on(&api.0, &mission_id, &task_id).await?),
        "diff" => json!(compare::diff(&api.0, sides.each_ref().map(Option::as_ref)).await?),
        "log" => json!(logs::ends(&api.0, &mission, &job, LOG_BYTES).await?),
        _ => return Err(unknown()),
    }))
}

pub async fn desk(
    State(console): State<Arc<Console>>,
    api: Api,
    Path(name): Path<String>,
    Json(body): Json<Value>,
) -> Answer {
    let desk = &console.desk;
    if desk.folder(&api.caller().await?).is_none() {
        let problem = Problem::new(
            Code::PermissionDenied,
            "NO_CHECKOUT",
            "that takes your checkout, and this console is someone else's",
        );
        return Err(problem
            .with_hint("run `regatta open --server URL` on your own machine")
            .into());
    }
    Ok(Json(match name.as_str() {
        "draft" => json!(desk.draft(api.0, body).await?),
        "continue" => json!(desk.go_again(api.0, read(body)?).await?),
        "branch" => json!(desk.leave_branch(api.0, read::<Subject>(body)?.mission_id).await?),
        "land" => {
            let Subject { mission_id, commit, .. } = read(body)?;
            json!(desk.land(api.0, mission_id, commit).await?)
        }
        _ => return Err(unknown()),
    }))
}

fn read<T: DeserializeOwned>(body: Value) -> Result<T, Refusal> {
    serde_json::from_value(body).map_err(|error| Problem::invalid("body", error).into())
}

pub fn unknown() -> Refusal {
    Problem::new(Code::NotFound, "NO_PAGE", "the console has no such page").into()
}
