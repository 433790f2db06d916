//! How the built-in agent is started. It is the host's own program, and always goes through the proxy.

use std::io;

use serde_json::{Value, json};

use crate::home::variable;
use crate::{Environment, Invocation, Provider, Surroundings};

/// The argument with which the host's program acts as that agent.
pub const ARG: &str = "__chat";
/// The variable with the address to which `/chat/completions` is added.
pub const URL: &str = "REGATTA_CHAT_URL";
/// The variable with its key.
pub const KEY: &str = "REGATTA_CHAT_KEY";
/// The variable that names a JSON Schema, if the agent is only to give a reply that fits it.
pub const SCHEMA: &str = "REGATTA_CHAT_SCHEMA";

/// The JSON Schema of an object. OpenAI takes one only if it requires every property, and allows no other.
pub fn object_schema(properties: Value) -> Value {
    let required: Vec<&String> =
        properties.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Ollama reads `OLLAMA_HOST` as a host, a host with a port, or a URL.
pub(crate) fn ollama(env: &Environment) -> Provider {
    let host = variable(env, "OLLAMA_HOST").unwrap_or("127.0.0.1".to_owned());
    let base_url = match host.trim().trim_end_matches('/') {
        url if url.contains("://") => format!("{}/v1", url.trim_end_matches("/v1")),
        host if host.contains(':') && !host.ends_with(']') => format!("http://{host}/v1"),
        host => format!("http://{host}:11434/v1"),
    };
    Provider { base_url, key: variable(env, "OLLAMA_API_KEY") }
}

pub(crate) fn openai(env: &Environment) -> Provider {
    let base_url =
        variable(env, "OPENAI_BASE_URL").unwrap_or("https://api.openai.com/v1".to_owned());
    Provider { base_url, key: variable(env, "OPENAI_API_KEY") }
}

pub(crate) fn invocation(around: &Surroundings) -> io::Result<Invocation> {
    let program = std::env::current_exe()?;
    let route = around.routes.iter().flat_map(|route| [(URL, route.url), (KEY, route.key)]);
    Ok(Invocation {
        program: Some(program.display().to_string()),
        args: vec![ARG.to_owned()],
        set: route.map(|(name, value)| (name.to_owned(), value.into())).collect(),
        readable: vec![program],
        ..Invocation::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollamas_host_is_read_in_each_of_its_forms() {
        for (given, url) in [
            ("", "http://127.0.0.1:11434/v1"),
            ("box", "http://box:11434/v1"),
            ("[::1]:81", "http://[::1]:81/v1"),
            ("https://box/", "https://box/v1"),
        ] {
            assert_eq!(ollama(&[("OLLAMA_HOST".to_owned(), given.into())].into()).base_url, url);
        }
    }
}
