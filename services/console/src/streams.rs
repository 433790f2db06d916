//! What the server pushes to a page, as one JSON value on each line of a response that stays open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use regatta_agents::{Kind, Reader};
use regatta_client::client::Client;
use regatta_proto::{LogPart, ReadJobLogRequest, WatchChangesRequest};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_stream::wrappers::{IntervalStream, WatchStream};
use tonic::Status;

use crate::login::Api;
use crate::{Console, Refusal, logs};

/// Hosts send their samples about this often, and no mission changes with those.
const SAMPLES_EVERY: Duration = Duration::from_secs(2);
const LOG_BYTES: u64 = 256 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watched {
    mission_id: String,
    hosts: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Logged {
    job_id: String,
    /// The kind of agent whose events it has.
    agent: Option<String>,
    follow: bool,
}

/// An empty object whenever what the page shows may have changed.
pub async fn changes(
    State(console): State<Arc<Console>>,
    Api(api): Api,
    Json(watched): Json<Watched>,
) -> Result<Response, Refusal> {
    let stored = Client(api)
        .scheduler()
        .watch_changes(WatchChangesRequest { mission_id: watched.mission_id })
        .await?
        .into_inner();
    // The other two never end, and the page has to learn that this one has.
    let stored = stored
        .map_ok(drop)
        .chain(stream::iter([Err(Status::unavailable("the server has stopped"))]));
    let previews = WatchStream::from_changes(console.previews.0.subscribe());
    let samples = IntervalStream::new(tokio::time::interval(SAMPLES_EVERY))
        .take(if watched.hosts { usize::MAX } else { 0 });
    Ok(lines(
        stream::select(stored, stream::select(previews.map(drop), samples.map(drop)).map(Ok))
            .map_ok(|()| json!({})),
    ))
}

/// The name and the text of each next part of a job's logs. A finished job's are cut to their ends.
pub async fn log(
    Api(api): Api,
    Json(Logged { job_id, agent, follow }): Json<Logged>,
) -> Result<Response, Refusal> {
    let request =
        ReadJobLogRequest { job_id, tail_bytes: if follow { 0 } else { LOG_BYTES }, follow };
    let (parts, mut readers) =
        (Client(api).scheduler().read_job_log(request).await?.into_inner(), HashMap::new());
    // A last line may have no end, so each log is given one after all the parts.
    let text = parts.map_ok(Some).chain(stream::iter([Ok(None)])).map_ok(move |part| {
        let ends = || {
            Vec::from_iter(readers.keys().cloned().map(|name| LogPart {
                name,
                data: Vec::new(),
                end: 1,
            }))
        };
        let parts = part.map_or_else(ends, |part| vec![part]);
        Value::from_iter(parts.into_iter().map(|LogPart { name, data, end }| {
            let kind = logs::kind_of_log(agent.as_deref().and_then(Kind::named), &name);
            let (transcript, rest) =
                readers.entry(name.clone()).or_insert_with(|| (Reader::new(kind), Vec::new()));
            rest.extend(data);
            let whole = if end > 0 {
                rest.len()
            } else {
                rest.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)
            };
            let lines = Vec::from_iter(rest.drain(..whole));
            let read = String::from_iter(
                String::from_utf8_lossy(&lines)
                    .lines()
                    .flat_map(|line| transcript.read(line))
                    .map(|line| line + "\n"),
            );
            json!({"name": name, "text": console::strip_ansi_codes(&read)})
        }))
    });
    Ok(lines(text))
}

fn lines(values: impl Stream<Item = Result<Value, Status>> + Send + 'static) -> Response {
    // The second keeps nginx from holding the lines back.
    let headers =
        [(header::CONTENT_TYPE.as_str(), "application/x-ndjson"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(values.map_ok(|value| format!("{value}\n")))).into_response()
}
