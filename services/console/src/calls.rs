//! What the pages ask for, in JSON: the public API's own methods, views that are put together from
//! several of them, and what takes the user's checkout.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use regatta_client::client::Client;
use regatta_client::follow::Follower;
use regatta_client::forms::{self, RaceForm};
use regatta_client::origin;
use regatta_proto::ledger_service_client::LedgerServiceClient;
use regatta_proto::parent_host_service_client::ParentHostServiceClient;
use regatta_proto::scheduler_service_client::SchedulerServiceClient;
use regatta_proto::{Blob, Caller, JobRecord, Mission, Role};
use regatta_runtime::{Connection, Problem, auth};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tonic::Code;

use crate::login::Api;
use crate::{Answer, Console, Owner, Refusal, compare, logs};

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
            json!({"name": caller.name, "submits": submits, "approves": approves, "folder": std::env::current_dir().ok().filter(|_| console.as_owner(&caller).is_some()).map(|path| path.display().to_string())})
        }
        "compare" => json!(compare::to_decide_on(&api.0, &mission_id, &task_id).await?),
        "stats" => {
            let stats = async move || regatta_client::stats::of(&Client(api.0), usize::MAX).await;
            json!(forms::on_own_thread(stats).await.map_err(Problem::from)?)
        }
        "diff" => json!(compare::diff(&api.0, sides.each_ref().map(Option::as_ref)).await?),
        "log" => json!(logs::ends(&api.0, &mission, &job, LOG_BYTES).await?),
        _ => return Err(unknown()),
    }))
}

pub async fn checkout(
    State(console): State<Arc<Console>>,
    api: Api,
    Path(name): Path<String>,
    Json(body): Json<Value>,
) -> Answer {
    let options = console.as_owner(&api.caller().await?).map(|owner| owner.options.clone());
    let client = Client(api.0);
    // A host does the work for a URL, so that takes nobody's checkout.
    if options.is_none() && name != "draft" {
        let Subject { mission_id, .. } = read(body.clone())?;
        if client
            .mission_by_id(&mission_id)
            .await?
            .spec
            .iter()
            .all(|spec| spec.source().url().is_none())
        {
            let problem = Problem::new(
                Code::PermissionDenied,
                "NO_CHECKOUT",
                "that takes your checkout, and this console is not on your machine",
            );
            return Err(problem
                .with_hint("run `regatta open --server URL` on your own machine")
                .into());
        }
    }
    let answer = match name.as_str() {
        "draft" => {
            let form: RaceForm = read(body)?;
            let draft = async move || {
                let Some(options) = options else {
                    return Ok(json!({"request": form.partial()?, "warnings": []}));
                };
                let draft = form.request(options)?.draft(async { Ok(client) }).await?;
                Ok(json!({"request": draft.request, "warnings": draft.warnings}))
            };
            forms::on_own_thread(draft).await
        }
        "continue" => {
            let request = read(body)?;
            forms::on_own_thread(async move || Ok(json!(forms::go_again(&client, request).await?)))
                .await
        }
        "branch" => {
            let Subject { mission_id, .. } = read(body)?;
            let leave = async move || {
                origin::leave_branch(&client, None, &client.mission_by_id(&mission_id).await?).await
            };
            forms::on_own_thread(leave).await.map(|()| Value::Null)
        }
        "land" => {
            let Subject { mission_id, commit, .. } = read(body)?;
            let mut follower =
                Follower::new(client, (), options.is_none_or(|options| options.is_remote));
            forms::on_own_thread(async move || {
                Ok(json!(forms::land(&mut follower, &mission_id, &commit).await?))
            })
            .await
        }
        _ => return Err(unknown()),
    };
    Ok(Json(answer.map_err(Problem::from)?))
}

impl Console {
    /// The console's owner, if that is who calls.
    fn as_owner(&self, caller: &Caller) -> Option<&Owner> {
        self.owner.as_ref().filter(|owner| owner.name == caller.name)
    }
}

fn read<T: DeserializeOwned>(body: Value) -> Result<T, Refusal> {
    serde_json::from_value(body).map_err(|error| Problem::invalid("body", error).into())
}

pub fn unknown() -> Refusal {
    Problem::new(Code::NotFound, "NO_PAGE", "the console has no such page").into()
}
