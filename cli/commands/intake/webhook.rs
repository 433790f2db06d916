//! Hears a forge's webhooks. A delivery only makes intake look sooner, so one that is repeated, late or
//! lost changes nothing, and no word of it is believed.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use regatta_client::error::{Error, Result};
use regatta_forge::Address;
use regatta_runtime::auth;
use ring::hmac;
use serde_json::Value;
use tokio::sync::watch;

/// The most that GitHub sends.
const MAX_BYTES: usize = 25 << 20;

struct Receiver {
    secret: String,
    /// By each repository's `HOST/OWNER/NAME`.
    wakers: Vec<(String, watch::Sender<()>)>,
}

/// Listens from now on, and returns its URL.
pub async fn serve(address: &str, wakers: Vec<(String, watch::Sender<()>)>) -> Result<String> {
    let secret = crate::serving::secret("REGATTA_INTAKE_SECRET")?.ok_or_else(|| {
        Error::bad_input("--listen needs the webhook's secret in REGATTA_INTAKE_SECRET")
            .with_hint("give the forge the same one; `openssl rand -hex 24` makes a good one")
    })?;
    let listener = tokio::net::TcpListener::bind(address).await.map_err(|error| {
        Error::bad_input(format!("failed to listen on {address}: {error}"))
            .with_hint("give a free address such as 0.0.0.0:7440")
    })?;
    let url = format!("http://{}", listener.local_addr()?);
    let router = axum::Router::new()
        .fallback(axum::routing::post(hear))
        .layer(DefaultBodyLimit::max(MAX_BYTES));
    tokio::spawn(
        axum::serve(listener, router.with_state(Arc::new(Receiver { secret, wakers })))
            .into_future(),
    );
    Ok(url)
}

async fn hear(
    State(receiver): State<Arc<Receiver>>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let key = hmac::Key::new(hmac::HMAC_SHA256, receiver.secret.as_bytes());
    let signature = header("x-hub-signature-256")
        .strip_prefix("sha256=")
        .and_then(|digits| hex::decode(digits).ok());
    let is_githubs =
        signature.is_some_and(|signature| hmac::verify(&key, &body, &signature).is_ok());
    if !is_githubs && !auth::same_token(header("x-gitlab-token"), &receiver.secret) {
        return StatusCode::UNAUTHORIZED;
    }
    let event: Value = serde_json::from_slice(&body).unwrap_or_default();
    let page = event["repository"]["html_url"].as_str().or(event["project"]["web_url"].as_str());
    let about = page.and_then(Address::of).map(|(address, _)| address.to_string());
    for (_, waker) in
        receiver.wakers.iter().filter(|(name, _)| about.as_ref().is_none_or(|about| about == name))
    {
        waker.send_replace(());
    }
    StatusCode::ACCEPTED
}
