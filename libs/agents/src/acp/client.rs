//! The protocol's client: starts the agent, gives it one prompt, and prints what it does.

use std::io::{self, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, InitializeRequest, LoadSessionRequest, NewSessionRequest,
    PermissionOptionKind, PromptRequest, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, SessionConfigKind, SessionConfigOption,
    SessionConfigOptionCategory as Category, SessionId, SessionNotification, SessionUpdate,
    SetSessionConfigOptionRequest, TextContent, ToolKind,
};
use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

/// Qwen Code saves its last reply just after the turn, and exits at once when its input ends.
const TIME_TO_SAVE: Duration = Duration::from_millis(300);
const TIME_TO_EXIT: Duration = Duration::from_secs(3);

/// What the client is to do. It gets this as JSON in its argument, and the prompt as its input.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Plan {
    /// Starts the agent, in a shell.
    pub command: String,
    /// One to go on with.
    pub session: Option<String>,
    pub model: String,
    pub effort: String,
    pub may_edit: bool,
    pub may_execute: bool,
    pub may_do_anything: bool,
}

#[derive(Default)]
struct Progress {
    /// Until then, the agent's updates replay an earlier session.
    has_prompted: AtomicBool,
    has_history: AtomicBool,
}

/// Runs a [`Plan`], and says whether the agent got to the end of its turn.
pub fn run(plan: &str) -> io::Result<bool> {
    let (plan, prompt) = (serde_json::from_str(plan)?, io::read_to_string(io::stdin())?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(serve(plan, prompt))
}

async fn serve(plan: Plan, prompt: String) -> io::Result<bool> {
    let stop = signal(SignalKind::terminate())?;
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", &plan.command]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut agent = command.spawn()?;
    let pipes = agent.stdin.take().zip(agent.stdout.take());
    let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;

    let progress = Arc::new(Progress::default());
    let (policy, seen) = (plan.clone(), progress.clone());
    let outcome = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                seen.note(&notification.update);
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                responder.respond(RequestPermissionResponse::new(policy.answer(&request)))
            },
            on_receive_request!(),
        )
        .connect_with(ByteStreams::new(input.compat_write(), output.compat()), async |agent| {
            let session = open_session(&agent, &plan, &progress).await?;
            progress.has_prompted.store(true, Relaxed);
            take_turn(&agent, session, prompt, stop).await
        })
        .await;
    // Its input has ended, on which it exits.
    let has_exited = tokio::time::timeout(TIME_TO_EXIT, agent.wait()).await.is_ok();
    // If it has died, its own last words say more than that the connection broke.
    if let Some(error) = outcome.as_ref().err().filter(|error| !(has_exited && is_hang_up(error))) {
        print(json!({"type": "error", "error": error}));
    }
    Ok(outcome.is_ok())
}

fn is_hang_up(error: &Error) -> bool {
    agent_client_protocol::is_incoming_transport_closed(error)
        || error.to_string().contains("Broken pipe")
}

async fn open_session(
    agent: &ConnectionTo<Agent>,
    plan: &Plan,
    progress: &Progress,
) -> Result<SessionId, Error> {
    let folder = std::env::current_dir().map_err(Error::into_internal_error)?;
    agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
    let (session, options) = match plan.session.clone().map(SessionId::from) {
        Some(id) => {
            let loaded = agent
                .send_request(LoadSessionRequest::new(id.clone(), folder))
                .block_task()
                .await?;
            // Some agents start afresh, without a word, if they do not have the session.
            if !progress.has_history.load(Relaxed) {
                return Err(refusal("the agent no longer has its session".to_owned()));
            }
            (id, loaded.config_options)
        }
        None => {
            let new = agent.send_request(NewSessionRequest::new(folder)).block_task().await?;
            (new.session_id, new.config_options)
        }
    };
    let options = options.unwrap_or_default();
    let option =
        |category| options.iter().find(|option| option.category.as_ref() == Some(category));
    for (category, what, value) in [
        (&Category::Model, "model", &plan.model),
        (&Category::ThoughtLevel, "effort", &plan.effort),
    ] {
        if !value.is_empty() {
            let missing = || {
                refusal(format!("the agent offers no choice of {what}; set it in its own settings"))
            };
            let id = option(category).ok_or_else(missing)?.id.clone();
            let request = SetSessionConfigOptionRequest::new(session.clone(), id, value.as_str());
            agent.send_request(request).block_task().await?;
        }
    }
    let model = option(&Category::Model).filter(|_| plan.model.is_empty()).and_then(current_value);
    print(json!({"type": "session", "id": session, "model": model}));
    Ok(session)
}

fn current_value(option: &SessionConfigOption) -> Option<String> {
    match &option.kind {
        SessionConfigKind::Select(select) => Some(select.current_value.to_string()),
        _ => None,
    }
}

/// When it is told to stop, it cancels the turn, so that the agent can end its commands and save its session.
async fn take_turn(
    agent: &ConnectionTo<Agent>,
    session: SessionId,
    prompt: String,
    mut stop: Signal,
) -> Result<(), Error> {
    let request =
        PromptRequest::new(session.clone(), vec![ContentBlock::Text(TextContent::new(prompt))]);
    let mut turn = std::pin::pin!(agent.send_request(request).block_task());
    let response = tokio::select! {
        response = &mut turn => json!(response?),
        _ = stop.recv() => {
            agent.send_notification(CancelNotification::new(session))?;
            json!({"stopReason": "cancelled", "usage": turn.await.ok().and_then(|ended| ended.usage)})
        }
    };
    print(json!({"type": "result", "result": response}));
    tokio::time::sleep(TIME_TO_SAVE).await;
    Ok(())
}

impl Progress {
    fn note(&self, update: &SessionUpdate) {
        match update {
            _ if self.has_prompted.load(Relaxed) => {
                print(json!({"type": "update", "update": update}))
            }
            SessionUpdate::UserMessageChunk(_) => self.has_history.store(true, Relaxed),
            _ => {}
        }
    }
}

impl Plan {
    /// An agent asks only about what its user's settings do not allow already.
    fn answer(&self, request: &RequestPermissionRequest) -> RequestPermissionOutcome {
        let call = &request.tool_call.fields;
        let is_allowed = self.may_do_anything
            || match call.kind.unwrap_or_default() {
                ToolKind::Read | ToolKind::Search | ToolKind::Think => true,
                ToolKind::Edit | ToolKind::Delete | ToolKind::Move | ToolKind::SwitchMode => {
                    self.may_edit
                }
                ToolKind::Execute => self.may_execute,
                _ => false,
            };
        print(json!({"type": "permission", "request": request, "allowed": is_allowed}));
        // An answer that holds for good could end up in the agent's settings.
        let wanted = if is_allowed {
            PermissionOptionKind::AllowOnce
        } else {
            PermissionOptionKind::RejectOnce
        };
        match request.options.iter().find(|option| option.kind == wanted) {
            Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
                option.option_id.clone(),
            )),
            None => RequestPermissionOutcome::Cancelled,
        }
    }
}

fn refusal(message: String) -> Error {
    let mut error = Error::invalid_params();
    error.message = message;
    error
}

/// If the log is gone, so is the supervisor, and this process is about to be ended.
fn print(event: Value) {
    let _ = writeln!(io::stdout(), "{event}");
}
