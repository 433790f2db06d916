//! The built-in agent. It shows a model the task and some files, and hands in the edits that it gets back.
//!
//! Small models call tools badly, so each reply is one JSON object, which servers can hold to a
//! schema. It runs as a job like any agent, and neither runs a command nor writes to the worktree.
//! As a judge it is asked once, and prints the reply.

mod files;

use std::io::Read;

use regatta_agents::{chat, one_line};
use regatta_graph::result;
use regatta_runtime::transport;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ui::Printer;
use files::{Edit, Files};
use regatta_client::error::{Error, Exit, Result};

const MAX_TURNS: usize = 8;
const MAX_REPLY_TOKENS: u32 = 8192;
const RULES: &str = r#"You change a repository to do a task. Reply with one JSON object:
{"read": [paths], "edits": [{"path": "...", "old": "...", "new": "..."}], "summary": "..."}
To see more files first, name them in "read" and give no edits.
An edit replaces "old", which must be in the file exactly once, with "new". With an empty "old", "new" is the whole file.
"summary" says what you did, or answers the task if it asks for no change."#;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    read: Vec<String>,
    edits: Vec<Edit>,
    summary: String,
}

pub fn run() -> Result<Exit> {
    transport::install_crypto();
    let mut task = String::new();
    std::io::stdin().read_to_string(&mut task)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let web = reqwest::Client::builder().no_proxy().build().map_err(Error::failed)?;
    match variable(chat::SCHEMA).as_str() {
        "" => fs_err::write(
            variable(result::VARIABLE),
            runtime.block_on(converse(&web, &task))?.to_string(),
        )?,
        file => {
            let schema = serde_json::from_slice(&fs_err::read(file)?).map_err(Error::failed)?;
            let reply = runtime.block_on(ask(
                &web,
                &[json!({"role": "user", "content": task})],
                &schema,
            ))?;
            Printer::new(false).notes(&reply);
        }
    }
    Ok(Exit::Success)
}

/// Returns a structured result.
async fn converse(web: &reqwest::Client, task: &str) -> Result<Value> {
    let (files, printer) = (Files::here().await?, Printer::new(false));
    let opening = format!("{}\n# The task\n\n{task}", files.overview(task));
    let mut messages = vec![
        json!({"role": "system", "content": RULES}),
        json!({"role": "user", "content": opening}),
    ];
    let mut fault = String::new();
    for _ in 0..MAX_TURNS {
        let said = ask(web, &messages, &reply_schema()).await?;
        // A server that ignores the schema may put words or a fence around the object.
        let objects = said.match_indices('{').filter_map(|(at, _)| {
            serde_json::Deserializer::from_str(&said[at..]).into_iter::<Reply>().next()?.ok()
        });
        let answer = match objects.into_iter().find(|object| {
            !(object.read.is_empty() && object.edits.is_empty() && object.summary.is_empty())
        }) {
            None => Err("that is not the JSON object that was asked for".to_owned()),
            Some(Reply { read, edits, .. }) if edits.is_empty() && !read.is_empty() => {
                printer.note(&format!("Read {}", read.join(", ")));
                Ok(files.show(&read))
            }
            Some(Reply { edits, summary, .. }) => match files.operations(&edits) {
                Err(why) => Err(why),
                Ok(operations) => {
                    edits.iter().for_each(|edit| printer.note(&format!("Edit {}", edit.path)));
                    printer.notes(&summary);
                    return Ok(
                        json!({"status": "done", "summary": summary, "operations": operations}),
                    );
                }
            },
        };
        fault =
            answer.as_ref().err().map_or("it only asked for files".to_owned(), |why| one_line(why));
        let answer = answer.unwrap_or_else(|why| {
            printer.note(&format!("Refused: {why}"));
            format!("Nothing was changed, since {why}. Give all your edits again.")
        });
        messages.extend([
            json!({"role": "assistant", "content": said}),
            json!({"role": "user", "content": answer}),
        ]);
    }
    Err(Error::new(
        Exit::NoResult,
        format!("the model gave no edits that fit in {MAX_TURNS} turns: {fault}"),
    ))
}

fn reply_schema() -> Value {
    let (text, list) =
        (json!({"type": "string"}), |items: Value| json!({"type": "array", "items": items}));
    let edit = chat::object_schema(json!({"path": text, "old": text, "new": text}));
    chat::object_schema(json!({"read": list(text.clone()), "edits": list(edit), "summary": text}))
}

async fn ask(web: &reqwest::Client, messages: &[Value], schema: &Value) -> Result<String> {
    let mut request = json!({
        "model": variable("REGATTA_MODEL"),
        "messages": messages,
        "max_completion_tokens": MAX_REPLY_TOKENS,
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "strict": true, "schema": schema}},
    });
    if let effort @ [_, ..] = variable("REGATTA_EFFORT").as_bytes() {
        request["reasoning_effort"] = String::from_utf8_lossy(effort).into();
    }
    let call = async {
        let post =
            web.post(variable(chat::URL) + "/chat/completions").bearer_auth(variable(chat::KEY));
        let response = post
            .header("content-type", "application/json")
            .body(request.to_string())
            .send()
            .await?;
        Ok((response.status(), response.text().await?))
    };
    let (status, body) =
        call.await.map_err(|error: reqwest::Error| Error::failed(transport::causes(&error)))?;
    let answer: Value = serde_json::from_str(&body).unwrap_or_default();
    match answer["choices"][0]["message"].as_object().filter(|_| status.is_success()) {
        Some(message) => {
            Ok(message.get("content").and_then(Value::as_str).unwrap_or_default().to_owned())
        }
        None => Err(Error::failed(format!(
            "status {status}: {}",
            one_line(answer["error"]["message"].as_str().unwrap_or(&body))
        ))),
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}
