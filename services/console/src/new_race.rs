//! The form that starts a race: its terms, its attachments, and its errors in a form's words.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use regatta_client::attachment::Attachment;
use regatta_client::client::Client;
use regatta_client::forms::{self, RaceForm};
use regatta_proto::InputFile;
use regatta_runtime::Problem;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::calls::read;
use crate::login::Api;
use crate::{Answer, Console, Refusal};

#[derive(Deserialize)]
struct Attached {
    #[serde(default)]
    inputs: Vec<InputFile>,
}

pub async fn attach(Api(api): Api, Path(name): Path<String>, content: Bytes) -> Answer {
    Ok(Json(json!(Attachment { name, content: content.into() }.store(&Client(api)).await?)))
}

/// Answers with the request to submit, and the terms that it would be admitted on.
pub async fn draft(
    State(console): State<Arc<Console>>,
    api: Api,
    Json(body): Json<Value>,
) -> Answer {
    let options = console.as_owner(&api.caller().await?).map(|owner| owner.options.clone());
    let (client, form, Attached { inputs }): (_, RaceForm, _) =
        (Client(api.0), read(body.clone())?, read(body)?);
    let drafting = client.clone();
    let draft = async move || match options {
        Some(options) => form
            .request(options)?
            .draft(async { Ok(drafting) })
            .await
            .map(|draft| (draft.request, draft.warnings)),
        None => Ok((form.partial()?, Vec::new())),
    };
    let (mut request, warnings) =
        forms::on_own_thread(draft).await.map_err(|error| beside_field(error.into()))?;
    request
        .spec
        .iter_mut()
        .flat_map(|spec| &mut spec.tasks)
        .for_each(|task| task.inputs.clone_from(&inputs));
    let terms = client
        .scheduler()
        .preview_mission(request.clone())
        .await
        .map_err(|status| beside_field(status.into()))?
        .into_inner();
    let warnings = Vec::from_iter(
        warnings.iter().chain(&terms.warnings).map(|warning| without_flags(warning)),
    );
    Ok(Json(
        json!({"request": request, "spec": terms.spec, "needsApproval": terms.needs_approval, "warnings": warnings}),
    ))
}

/// Names the form's own field, in place of the request's.
fn beside_field(mut problem: Problem) -> Refusal {
    let field = match (problem.reason.as_str(), problem.field().unwrap_or_default()) {
        (
            "BUDGET_REQUIRED" | "BUDGET_TOO_SMALL" | "CANNOT_CAP" | "HOLDER_BUDGET" | "NO_PRICE",
            _,
        ) => "budget",
        ("NEVER_FITS", _) => "agents",
        (_, "spec" | "spec.source" | "spec.source.url") => "repo",
        (_, "spec.tasks[0].attempts") => "attempts",
        (_, "spec.tasks[0].prompt") => "task",
        (_, field) if field.contains(".attempts[") => "agents",
        (_, field) if field.contains(".inputs") => "inputs",
        (_, field) => {
            field.trim_start_matches("spec.").split(['.', '[']).next().unwrap_or_default()
        }
    };
    let field = Some(field.to_owned());
    problem.message = problem.message.trim_start_matches("budget: ").to_owned();
    problem.hint = without_flags(&problem.hint);
    problem.in_field(field).into()
}

/// Leaves out the clauses that speak of a command's flags.
fn without_flags(text: &str) -> String {
    let names_flag = |clause: &&str| {
        clause.split([' ', '`']).any(|word| word.starts_with("--") || word.starts_with("-n"))
    };
    Vec::from_iter(text.split("; ").filter(|clause| !names_flag(clause))).join("; ")
}
