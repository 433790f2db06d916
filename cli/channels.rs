//! The ways in which a scheduler reaches a person: a signed webhook, and a command.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use regatta_proto::{Notification, time};
use regatta_runtime::transport;
use regatta_scheduler::Channel;
use ring::hmac;

use crate::ui::text;
use regatta_client::config::{Config, SigningKey};
use regatta_client::error::{Error, Result};
use regatta_client::home::Home;

const TIMEOUT: Duration = Duration::from_secs(15);

/// Those that the settings name. Without a `home` to keep one in, a webhook needs a secret from them.
pub fn of(config: &Config, home: Option<&Home>) -> Result<Vec<Arc<dyn Channel>>> {
    let mut channels: Vec<Arc<dyn Channel>> = Vec::new();
    if let Some(url) = &config.webhook {
        let SigningKey(key) = match (&config.webhook_secret, home) {
            (Some(key), _) => key.clone(),
            (None, Some(home)) => home.webhook_secret()?.parse().map_err(Error::bad_input)?,
            (None, None) => {
                return Err(Error::bad_input(
                    "a cluster's webhook needs a secret that all its schedulers share",
                )
                .with_hint("set REGATTA_WEBHOOK_SECRET to \"whsec_$(openssl rand -base64 32)\""));
            }
        };
        channels.push(Arc::new(Webhook {
            url: url.0.clone(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &key),
        }));
    }
    if let Some(line) = config.notify_command.clone().filter(|line| !line.trim().is_empty()) {
        channels.push(Arc::new(Shell(line)));
    }
    let linked = |channel| -> Arc<dyn Channel> {
        let url = config.console_url.as_ref().map(|url| url.0.to_string());
        Arc::new(Linked { channel, url, address_file: home.map(Home::address_path) })
    };
    Ok(channels.into_iter().map(linked).collect())
}

/// Adds a link to the console to what another channel sends.
struct Linked {
    channel: Arc<dyn Channel>,
    /// As the settings have it.
    url: Option<String>,
    /// Has the address of `regatta up` while that runs. A cluster has none.
    address_file: Option<PathBuf>,
}

#[tonic::async_trait]
impl Channel for Linked {
    fn name(&self) -> &'static str {
        self.channel.name()
    }

    async fn send(&self, notification: &Notification) -> Result<(), String> {
        let local = self.address_file.as_ref().map(|file| {
            fs_err::read_to_string(file)
                .unwrap_or(format!("http://127.0.0.1:{}", crate::serving::PORT))
        });
        let Some(console) = self.url.clone().or(local) else {
            return self.channel.send(notification).await;
        };
        let page = match notification.mission_id.as_str() {
            "" => "inbox".to_owned(),
            id => format!("missions/{id}"),
        };
        let url = format!("{}/#/{page}", console.trim().trim_end_matches('/'));
        let text = format!("{} {url}", notification.text);
        self.channel.send(&Notification { text, url, ..notification.clone() }).await
    }
}

/// Posts JSON, signed as the Standard Webhooks specification says.
struct Webhook {
    url: reqwest::Url,
    key: hmac::Key,
}

#[tonic::async_trait]
impl Channel for Webhook {
    fn name(&self) -> &'static str {
        "webhook"
    }

    async fn send(&self, notification: &Notification) -> Result<(), String> {
        // Slack takes these three for markup, with which an agent's question could call a whole channel.
        let text =
            notification.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let body = serde_json::json!(Notification { text, ..notification.clone() }).to_string();
        let (id, now) = (&notification.id, time::now().seconds);
        let post = async {
            let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            let request = client.timeout(TIMEOUT).build()?.post(self.url.clone());
            request
                .header("content-type", "application/json")
                .header("webhook-id", id)
                .header("webhook-timestamp", now)
                .header("webhook-signature", signature(&self.key, id, now, &body))
                .body(body)
                .send()
                .await
        };
        let status = post.await.map_err(|error| transport::causes(&error.without_url()))?.status();
        status.is_success().then_some(()).ok_or_else(|| format!("the answer was {status}"))
    }
}

fn signature(key: &hmac::Key, id: &str, timestamp: i64, body: &str) -> String {
    format!(
        "v1,{}",
        BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes()))
    )
}

/// Runs a line of shell, with the JSON on its standard input.
struct Shell(String);

#[tonic::async_trait]
impl Channel for Shell {
    fn name(&self) -> &'static str {
        "command"
    }

    async fn send(&self, notification: &Notification) -> Result<(), String> {
        let run = async {
            let mut input = tempfile::tempfile()?;
            writeln!(input, "{}", serde_json::json!(notification))?;
            input.rewind()?;
            let mut command = tokio::process::Command::new("sh");
            command.args(["-c", &self.0]).env("REGATTA_TEXT", text::safe(&notification.text));
            command.stdin(input).stdout(Stdio::null()).kill_on_drop(true).status().await
        };
        match tokio::time::timeout(TIMEOUT, run).await {
            Ok(Ok(status)) if status.success() => Ok(()),
            Ok(Ok(status)) => Err(format!("it ended with {status}")),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("it ran for more than {}s", TIMEOUT.as_secs())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_what_the_specifications_own_library_makes() {
        let SigningKey(key) = "whsec_cmVnYXR0YS13ZWJob29rLXRlc3Qta2V5".parse().unwrap();
        let signed =
            signature(&hmac::Key::new(hmac::HMAC_SHA256, &key), "msg_1", 1_800_000_000, "{}");
        assert_eq!(signed, "v1,IoPUp4f6q2Lv9/2SKCF5r0hGZp+bQ14OeO5IpCXDJxs=");
    }
}
