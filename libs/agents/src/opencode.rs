//! OpenCode, through `opencode run`. Its events have no opening and no result, and usage for each step.

use std::io;

use regatta_proto::{Agent, Permissions, Usage};
use serde_json::{Map, Value, json};

use crate::transcript::{call, count, one_line, text};
use crate::{Invocation, Surroundings, Transcript, home, state_folder};

const LOGIN: &str = "auth.json";
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
/// Touches a file at the end of each turn. A subagent's session has turns too.
const PLUGIN: &str = "
const subagents = new Set();
export const Regatta = async () => ({
  event: async ({ event: { type, properties } }) => {
    if (type === 'session.created' && properties.info.parentID) subagents.add(properties.info.id);
    if (type === 'session.idle' && !subagents.has(properties.sessionID)) await Bun.write(FILE, '');
  },
});";

pub fn invocation(
    Agent { model, effort, .. }: &Agent,
    around: &Surroundings,
) -> io::Result<Invocation> {
    let Surroundings { env, confined, permissions, .. } = *around;
    let users =
        state_folder(env, "XDG_DATA_HOME", ".local/share").unwrap_or_default().join("opencode");
    home::link(&users, &around.home.join("opencode"), |name| name == LOGIN)?;
    let mut invocation =
        home::for_any_provider(env, &["OPENCODE_API_KEY", "OPENCODE_CONFIG", "OPENCODE_DISABLE_"]);
    invocation.is_interactive = around.pane.is_some();
    invocation.args = match around.first_message() {
        Some(message) => vec![format!("--prompt={message}")],
        // A title of its own would cost a call that no event tells of.
        None => ["run", "--format=json", "--title=Regatta"].map(str::to_owned).to_vec(),
    };
    invocation.args.extend((!model.is_empty()).then(|| format!("--model={model}")));
    invocation.args.extend(
        (!effort.is_empty() && around.pane.is_none()).then(|| format!("--variant={effort}")),
    );
    // Whatever it would have to ask about ends its run, as if it had succeeded.
    let allowed = |is_allowed: bool| if is_allowed { "allow" } else { "deny" };
    let is_free = confined || permissions == Permissions::Unrestricted;
    let rules = json!({
        "edit": allowed(permissions != Permissions::ReadOnly),
        "bash": allowed(is_free),
        "external_directory": allowed(is_free),
    });
    invocation.set.extend([
        ("OPENCODE_PERMISSION".to_owned(), rules.to_string().into()),
        ("OPENCODE_DISABLE_AUTOUPDATE".to_owned(), "1".into()),
        ("XDG_DATA_HOME".to_owned(), around.home.into()),
        ("XDG_STATE_HOME".to_owned(), around.home.join("state").into()),
    ]);
    if let Some(pane) = around.pane {
        let (plugin, file) = (around.home.join("turn-ended.js"), json!(pane.turn_ended));
        home::write(&plugin, &PLUGIN.replace("FILE", &file.to_string()))?;
        let mut config: Map<String, Value> = home::variable(env, CONFIG)
            .and_then(|it| serde_json::from_str(&it).ok())
            .unwrap_or_default();
        config.insert("plugin".to_owned(), json!([format!("file://{}", plugin.display())]));
        invocation.set.insert(CONFIG.to_owned(), Value::Object(config).to_string().into());
        // With a plugin it first fetches a package, which without a network takes a minute to fail.
        invocation.set.insert("npm_config_fetch_retries".to_owned(), "0".into());
    }
    // It does not start without these folders, and cannot make them from inside the sandbox.
    for (variable, default) in [("XDG_CONFIG_HOME", ".config"), ("XDG_CACHE_HOME", ".cache")] {
        let _ = state_folder(env, variable, default)
            .map(|it| fs_err::create_dir_all(it.join("opencode")));
    }
    invocation.writable.push(users.join(LOGIN));
    invocation.hosts.extend(["opencode.ai", "models.dev"].map(str::to_owned));
    Ok(invocation)
}

pub fn read(transcript: &mut Transcript, event: &Value) -> Vec<String> {
    let part = &event["part"];
    transcript.started = true;
    transcript.report.session_id = one_line(text(&event["sessionID"]));
    match text(&event["type"]) {
        "tool_use" => {
            transcript.used_tools = true;
            return vec![call(&part["tool"], &part["state"]["input"])];
        }
        "text" => {
            transcript.summarize(text(&part["text"]));
            return vec![text(&part["text"]).to_owned()];
        }
        "step_start" => transcript.concluded = false,
        "step_finish" => {
            let tokens = &part["tokens"];
            let step = Usage {
                input_tokens: count(&tokens["input"]),
                output_tokens: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
                cache_read_tokens: count(&tokens["cache"]["read"]),
                cache_write_tokens: count(&tokens["cache"]["write"]),
                // It gives 0 for a model whose price it does not know.
                cost_micro_usd: part["cost"]
                    .as_f64()
                    .filter(|it| *it > 0.0)
                    .map(|it| (it * 1e6).round() as u64),
                ..Usage::default()
            };
            transcript.tally.total =
                Some(transcript.tally.total.map_or(step, |sum| sum.plus(step)));
            (transcript.answered, transcript.concluded) = (true, part["reason"] == "stop");
        }
        "error" => {
            let error = &event["error"]["data"];
            transcript.fail(error["statusCode"].as_u64(), text(&error["message"]));
        }
        _ => {}
    }
    Vec::new()
}
