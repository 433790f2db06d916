//! A model server that follows a script, so that the real agent programs can run without a model.
//!
//! It keeps no state for a conversation: the number of tool results in a request says which turn
//! comes next, so any number of agents can use it at once.

mod anthropic;
mod openai;

use std::sync::{Arc, Mutex};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

/// What every reply is said to have used.
const INPUT_TOKENS: u64 = 1000;
const CACHED_TOKENS: u64 = 3000;
const OUTPUT_TOKENS: u64 = 50;

/// One reply of the model's.
#[derive(Clone, Debug)]
pub enum Turn {
    /// Have the agent run a shell command.
    Shell(String),
    /// Have the agent create a file, with its own editing tool.
    Create {
        /// Relative to the worktree.
        path: String,
        /// One line of text.
        line: String,
    },
    /// End with this message.
    Say(String),
    /// Answer with this HTTP status.
    Fail(u16),
}

/// Serves the Anthropic Messages and OpenAI Responses protocols on loopback, until dropped.
pub struct ScriptedModel {
    url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    anthropic: Vec<Turn>,
    openai: Vec<Turn>,
    requests: Mutex<Vec<Value>>,
}

impl ScriptedModel {
    /// The only key that it accepts.
    pub const KEY: &str = "dummy-key";

    /// Starts a server with one script for each protocol. A script's last turn repeats.
    pub fn start(anthropic: Vec<Turn>, openai: Vec<Turn>) -> Self {
        let shared = Arc::new(Shared { anthropic, openai, requests: Mutex::default() });
        let router = Router::new()
            .route("/v1/messages", post(messages))
            .route("/v1/responses", post(responses))
            .layer(DefaultBodyLimit::disable())
            .with_state(shared.clone());
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { url, shared, _runtime: runtime }
    }

    /// Its address, without `/v1`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The body of every request so far.
    pub fn requests(&self) -> Vec<Value> {
        self.shared.requests.lock().unwrap().clone()
    }
}

async fn messages(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let number = anthropic::tool_results(&request);
    shared.reply(&shared.anthropic, number, &headers, &request, |turn| {
        anthropic::events(turn, number, &request)
    })
}

async fn responses(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let number = openai::tool_results(&request);
    shared.reply(&shared.openai, number, &headers, &request, |turn| openai::events(turn, number))
}

impl Shared {
    fn reply(
        &self,
        script: &[Turn],
        number: usize,
        headers: &HeaderMap,
        request: &Value,
        events: impl Fn(&Turn) -> Vec<Value>,
    ) -> Response {
        self.requests.lock().unwrap().push(request.clone());
        let keys = ["x-api-key", "authorization"]
            .map(|name| headers.get(name).and_then(|value| value.to_str().ok()));
        let has_key = keys
            .into_iter()
            .flatten()
            .any(|key| key.trim_start_matches("Bearer ") == ScriptedModel::KEY);
        match script.get(number).or(script.last()).filter(|_| has_key).unwrap_or(&Turn::Fail(401)) {
            Turn::Fail(status) => {
                let error = json!({"type": "error", "error": {"type": "api_error", "message": "scripted failure"}});
                (StatusCode::from_u16(*status).unwrap(), Json(error)).into_response()
            }
            turn => {
                let frame = |event: &Value| {
                    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
                };
                (
                    [(header::CONTENT_TYPE, "text/event-stream")],
                    events(turn).iter().map(frame).collect::<String>(),
                )
                    .into_response()
            }
        }
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
