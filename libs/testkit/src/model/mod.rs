//! A model server that follows a script, so that the real agent programs can run without a model.
//!
//! It keeps no state for a conversation: the number of tool results in a request says which turn
//! comes next, so any number of agents can use it at once.

mod anthropic;
mod billing;
mod chat;
mod gemini;
mod openai;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::Server;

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
    /// Have the agent call the tool of this name, with these arguments. Codex's may be `NAMESPACE.NAME`.
    Call(String, Value),
    /// End with this message.
    Say(String),
    /// End with this value, as structured output.
    Give(Value),
    /// Answer with this HTTP status.
    Fail(u16),
    /// Refuse as a subscription does whose limit is reset at this many seconds since 1970; from then on, say this.
    LimitedUntil(u64, String),
    /// Break the reply off before it has said all that it used.
    Cut,
    /// End with a message, but not before this many requests have come.
    Together(usize),
}

/// Serves the Anthropic Messages (as Bedrock too), OpenAI Responses, Chat Completions and Gemini protocols on loopback, until dropped.
pub struct ScriptedModel {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    anthropic: Vec<Turn>,
    openai: Vec<Turn>,
    /// Each is for the requests that have its text, in place of those two.
    special: Mutex<Vec<(String, Vec<Turn>)>>,
    requests: watch::Sender<Vec<Value>>,
    /// By model: the tokens that a provider would charge for.
    tokens: Mutex<BTreeMap<String, u64>>,
    billing: Mutex<Option<billing::Billing>>,
}

impl ScriptedModel {
    /// The only key that it accepts.
    pub const KEY: &str = "dummy-key";

    /// Starts a server with a script for Anthropic's protocol and one for the others. A script's last turn repeats.
    pub fn start(anthropic: Vec<Turn>, openai: Vec<Turn>) -> Self {
        let requests = watch::Sender::default();
        let shared = Arc::new(Shared {
            anthropic,
            openai,
            special: Mutex::default(),
            requests,
            tokens: Mutex::default(),
            billing: Mutex::default(),
        });
        let router = Router::new()
            .route("/v1/messages", post(reply))
            .route("/v1/responses", post(reply))
            .route("/v1/chat/completions", post(reply))
            .route("/v1beta/models/{call}", post(reply))
            .route("/model/{model}/invoke", post(reply))
            .with_state(shared.clone());
        Self { server: Server::start(router), shared }
    }

    /// Follows another script, in any protocol, for the requests that have `text`.
    pub fn when(self, text: &str, script: Vec<Turn>) -> Self {
        self.shared.special.lock().unwrap().push((text.to_owned(), script));
        self
    }

    /// Counts a request's input by its length, and has each reply want this many tokens.
    pub fn billing(self, output_tokens: u64) -> Self {
        *self.shared.billing.lock().unwrap() =
            Some(billing::Billing { output_tokens, calls: Vec::new() });
        self
    }

    /// With [`Self::billing`]: each call's model, and its tokens of input and of output.
    pub fn calls(&self) -> Vec<(String, u64, u64)> {
        self.shared.billing.lock().unwrap().as_ref().unwrap().calls.clone()
    }

    /// Its address, without `/v1`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The body of every request so far.
    pub fn requests(&self) -> Vec<Value> {
        self.shared.requests.borrow().clone()
    }

    /// Its own count of the tokens that it has served, for the models whose names start so.
    pub fn tokens(&self, model: &str) -> u64 {
        let tokens = self.shared.tokens.lock().unwrap();
        tokens.iter().filter(|(name, _)| name.starts_with(model)).map(|(_, count)| count).sum()
    }
}

async fn reply(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let mut serial = 0;
    shared.requests.send_modify(|requests| {
        serial = requests.len();
        requests.push(request.clone());
    });
    let keys = ["x-api-key", "x-goog-api-key", "authorization"]
        .map(|name| headers.get(name)?.to_str().ok());
    let has_key = keys
        .into_iter()
        .flatten()
        .any(|key| key.trim_start_matches("Bearer ") == ScriptedModel::KEY);
    let is_bedrock = uri.path().ends_with("/invoke");
    let path = if is_bedrock { "/v1/messages" } else { uri.path() };
    let (script, number) = match path {
        "/v1/messages" => (&shared.anthropic, anthropic::tool_results(&request)),
        "/v1/responses" => (&shared.openai, openai::tool_results(&request)),
        "/v1/chat/completions" => (&shared.openai, chat::replies(&request)),
        _ => (&shared.openai, gemini::tool_results(&request)),
    };
    let special = shared.special.lock().unwrap().clone();
    let special = special.iter().find(|(text, _)| request.to_string().contains(text));
    let script = special.map_or(script, |(_, script)| script);
    let turn = script.get(number).or(script.last()).filter(|_| has_key).unwrap_or(&Turn::Fail(401));
    let said = match turn {
        Turn::Fail(status) => {
            let error = json!({"type": "error", "error": {"type": "api_error", "message": "scripted failure"}});
            return (StatusCode::from_u16(*status).unwrap(), Json(error)).into_response();
        }
        Turn::LimitedUntil(reset, _) if UNIX_EPOCH.elapsed().unwrap().as_secs() < *reset => {
            return billing::usage_limit(path, *reset);
        }
        Turn::LimitedUntil(_, text) => &Turn::Say(text.clone()),
        Turn::Together(count) => {
            shared.requests.subscribe().wait_for(|all| all.len() >= *count).await.unwrap();
            &Turn::Say("Together.".to_owned())
        }
        // Claude Code takes it through a tool, and the others as a message.
        Turn::Give(value) if path != "/v1/messages" => &Turn::Say(value.to_string()),
        Turn::Cut => &Turn::Say("Cut".to_owned()),
        turn => turn,
    };
    let model = request["model"].as_str().unwrap_or_default().to_owned();
    *shared.tokens.lock().unwrap().entry(model).or_default() +=
        INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS;
    let mut events = match path {
        _ if is_bedrock => return Json(anthropic::whole(said, serial, &request)).into_response(),
        "/v1/messages" => anthropic::events(said, serial, &request),
        "/v1/responses" => openai::events(said, serial),
        "/v1/chat/completions" if request["stream"] == true => chat::chunks(said, serial, &request),
        "/v1/chat/completions" => return Json(chat::whole(said, serial)).into_response(),
        _ => gemini::events(said),
    };
    if let Some(billing) = shared.billing.lock().unwrap().as_mut() {
        billing.charge(&request, &mut events);
    }
    let frame = |event: &Value| match (event["type"].as_str(), event.as_str()) {
        (Some(name), _) => format!("event: {name}\ndata: {event}\n\n"),
        (None, Some(bare)) => format!("data: {bare}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    };
    let sent = if matches!(turn, Turn::Cut) { &events[..1] } else { &events };
    ([(header::CONTENT_TYPE, "text/event-stream")], sent.iter().map(frame).collect::<String>())
        .into_response()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
