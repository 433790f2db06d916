//! One request's way through the proxy.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{TryStreamExt, stream};
use regatta_runtime::{auth, transport};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::Upstream;
use crate::account::{Account, Hold, Refusal};
use crate::call::{self, Call};
use crate::reply::Reader;

/// Twice what Anthropic takes.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// The ends of the paths whose cost is counted, and of those that cost nothing.
const METERED: [&str; 4] = ["/messages", "/responses", "/responses/compact", CHAT];
const FREE: [&str; 3] = ["/messages/count_tokens", "/responses/input_tokens", "/models"];
const CHAT: &str = "/chat/completions";
/// The ends of the paths of the other calls of a model.
const UNCOUNTED: [&str; 6] = [
    ":generateContent",
    ":streamGenerateContent",
    ":countTokens",
    ":batchEmbedContents",
    "/completions",
    "/embeddings",
];
/// The headers that a key comes in, and what stands before it there.
const KEY_HEADERS: [(HeaderName, &str); 4] = [
    (HeaderName::from_static("api-key"), ""),
    (HeaderName::from_static("x-api-key"), ""),
    (HeaderName::from_static("x-goog-api-key"), ""),
    (header::AUTHORIZATION, "Bearer "),
];
/// About one connection, and so not passed on. Without `Accept-Encoding` a reply can be read.
const OWN_HEADERS: [HeaderName; 5] = [
    header::HOST,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::ACCEPT_ENCODING,
];

pub struct Relay {
    /// Each with the path here that stands for its base URL.
    pub upstreams: Vec<(String, Upstream)>,
    /// Whether it refuses a call whose cost it could not count.
    pub counts_all: bool,
    /// The throwaway one.
    pub key: String,
    pub account: Arc<Account>,
    pub client: reqwest::Client,
    pub closed: CancellationToken,
}

/// An answer of the proxy's own.
struct Denial(StatusCode, String);

pub async fn handle(State(relay): State<Arc<Relay>>, request: Request) -> Response {
    match relay.closed.run_until_cancelled(relay.pass_on(request)).await {
        Some(answer) => answer.into_response(),
        None => Denial(StatusCode::GONE, "the job has ended".to_owned()).into_response(),
    }
}

impl Relay {
    async fn pass_on(&self, request: Request) -> Result<Response, Denial> {
        let (Parts { method, uri, mut headers, .. }, body) = request.into_parts();
        let asked = uri.path_and_query().map_or("", |target| target.as_str());
        let mut upstreams = self.upstreams.iter();
        let (path, upstream) = upstreams
            .find_map(|(start, to)| {
                Some((asked.strip_prefix(start).filter(|rest| rest.starts_with('/'))?, to))
            })
            .ok_or_else(|| {
                Denial(StatusCode::NOT_FOUND, format!("no provider is at {}", uri.path()))
            })?;
        self.swap_key(&mut headers, upstream).await?;
        let is = |ends: &[&str]| ends.iter().any(|end| uri.path().ends_with(end));
        let is_metered = method == Method::POST && is(&METERED);
        if headers.contains_key(header::UPGRADE) {
            // On this status Codex turns to plain HTTP at once.
            return Err(Denial(
                StatusCode::UPGRADE_REQUIRED,
                "WebSockets are not metered".to_owned(),
            ));
        } else if !is_metered && !is(&FREE) && (self.counts_all || !is(&UNCOUNTED)) {
            return Err(Denial(
                StatusCode::NOT_FOUND,
                format!("{method} {} is not metered", uri.path()),
            ));
        }
        let mut body = whole(body, MAX_REQUEST_BYTES).await.ok_or_else(|| {
            let message = format!(
                "the request was cut off, or has more than {} MiB",
                MAX_REQUEST_BYTES >> 20
            );
            Denial(StatusCode::PAYLOAD_TOO_LARGE, message)
        })?;
        let mut hold = None;
        if is_metered {
            let call = Call::read(&body)?;
            if self.counts_all && call.is_streamed && is(&[CHAT]) {
                body = call::asking_for_usage(&body)?.into();
            }
            let limit_field = output_limit_field(uri.path(), upstream);
            let held = self.account.hold(&call, &body, limit_field.is_some()).await?;
            if let Some((field, tokens)) = limit_field.zip(held.lowered_to) {
                body = call::with_output_limit(&body, field, tokens)?.into();
            }
            hold = Some(held);
        }

        OWN_HEADERS.iter().for_each(|name| drop(headers.remove(name)));
        let url = format!("{}{path}", upstream.base_url.trim_end_matches('/'));
        match self.client.request(method, url).headers(headers).body(body).send().await {
            Ok(reply) => {
                if let (Some(helper), StatusCode::UNAUTHORIZED) = (&upstream.helper, reply.status())
                {
                    helper.forget().await;
                }
                Ok(self.pass_back(reply, hold))
            }
            Err(error) => {
                if let Some(hold) = hold.filter(|_| error.is_connect() || error.is_builder()) {
                    hold.settle(None);
                }
                let cause = transport::causes(&error.without_url());
                Err(Denial(
                    StatusCode::BAD_GATEWAY,
                    format!("the provider did not answer: {cause}"),
                ))
            }
        }
    }

    /// Puts the real key wherever the throwaway one is.
    async fn swap_key(&self, headers: &mut HeaderMap, upstream: &Upstream) -> Result<(), Denial> {
        let has_throwaway = |(name, scheme): &(HeaderName, &str)| {
            let given =
                headers.get(name).and_then(|value| value.to_str().ok()?.strip_prefix(scheme));
            given.is_some_and(|given| auth::same_token(given, &self.key))
        };
        let mut places = Vec::from_iter(KEY_HEADERS.into_iter().filter(has_throwaway));
        let refused = |why: String| Denial(StatusCode::UNAUTHORIZED, why);
        if places.is_empty() {
            return Err(refused("that is not this job's key".to_owned()));
        }
        let mut key = upstream.key.clone();
        if let Some(helper) = &upstream.helper {
            // Claude Code sends a helper's key both ways, and a gateway may read only this one.
            places.push((header::AUTHORIZATION, "Bearer "));
            let given = helper.key().await;
            key =
                Some(given.map_err(|why| {
                    refused(format!("the command that gives the key failed: {why}"))
                })?);
        }
        for (name, scheme) in places {
            headers.remove(&name);
            if let Some(key) = &key {
                let real = HeaderValue::try_from(format!("{scheme}{}", key.trim()));
                let unfit = "the host's API key has characters that no key has";
                headers.insert(name, real.map_err(|_| refused(unfit.to_owned()))?);
            }
        }
        Ok(())
    }

    fn pass_back(&self, reply: reqwest::Response, mut hold: Option<Hold>) -> Response {
        let (status, mut headers) = (reply.status(), reply.headers().clone());
        OWN_HEADERS.iter().for_each(|name| drop(headers.remove(name)));
        if let Some(hold) = hold.take_if(|_| !status.is_success()) {
            hold.settle(None);
        }
        let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let reader = Reader::new(hold, !content_type.is_some_and(|kind| kind.contains("json")));
        // Each piece is read before the agent gets it, so its next call is judged on what this one cost.
        let pieces = stream::try_unfold(
            (reply, reader, self.closed.clone()),
            async |(mut reply, mut reader, closed)| {
                let piece: Option<Bytes> =
                    closed.run_until_cancelled(reply.chunk()).await.transpose()?.flatten();
                match &piece {
                    Some(piece) => reader.read(piece),
                    None => reader.end(),
                }
                Ok::<_, reqwest::Error>(piece.map(|piece| (piece, (reply, reader, closed))))
            },
        );
        (status, headers, Body::from_stream(pieces)).into_response()
    }
}

/// The field that limits the output of a call to `path`. Compacting a conversation takes none.
fn output_limit_field(path: &str, upstream: &Upstream) -> Option<&'static str> {
    match path.rsplit('/').next()? {
        "compact" => None,
        "responses" => Some("max_output_tokens"),
        // OpenAI's reasoning models refuse the older field, and other servers ignore the newer one.
        "completions" if upstream.base_url.contains(".openai.") => Some("max_completion_tokens"),
        _ => Some("max_tokens"),
    }
}

/// All of a body, unless it is cut off or has more than `limit` bytes.
///
/// Each piece is copied as it arrives, so the connection can read the next into the same memory.
/// `axum::body::to_bytes` keeps them all until the end, and so holds a large request twice.
async fn whole(body: Body, limit: usize) -> Option<Bytes> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(limit);
    let mut all: Vec<u8> = Vec::with_capacity(announced.min(limit));
    let mut pieces = body.into_data_stream();
    while let Some(piece) = pieces.try_next().await.ok()? {
        if all.len() + piece.len() > limit {
            return None;
        }
        all.extend_from_slice(&piece);
    }
    Some(Bytes::from(all))
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Spent => {
                Self(StatusCode::PAYMENT_REQUIRED, "the budget does not cover this call".to_owned())
            }
            Refusal::Unpriced(why) => {
                Self(StatusCode::BAD_REQUEST, format!("{why}, and this job has a budget"))
            }
        }
    }
}

impl From<serde_json::Error> for Denial {
    fn from(error: serde_json::Error) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("the request cannot be metered: {error}"))
    }
}

/// In a shape that clients of either protocol read.
impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let error = json!({"type": "regatta_error", "message": format!("Regatta: {}", self.1)});
        let headers = [
            ("content-type", "application/json"),
            ("x-should-retry", if self.0.is_server_error() { "true" } else { "false" }),
        ];
        (self.0, headers, json!({"type": "error", "error": error}).to_string()).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_is_read_whole_or_not_at_all() {
        let body = |last: Result<&'static str, &'static str>| {
            Body::from_stream(stream::iter([Ok("ab"), last]))
        };
        assert_eq!(whole(body(Ok("cd")), 4).await, Some(Bytes::from_static(b"abcd")));
        assert_eq!(whole(body(Ok("cde")), 4).await, None);
        assert_eq!(whole(body(Err("cut off")), 4).await, None);
    }
}
