//! What keeps other sites away: the checks on every request, and the headers on every response.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use regatta_runtime::Problem;
use tonic::Code;

use crate::Refusal;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         frame-src http://127.0.0.1:*; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn screen(State(names): State<Arc<[String]>>, request: Request, next: Next) -> Response {
    let mut response = match check(&names, &request) {
        Ok(()) => next.run(request).await,
        Err(problem) => Refusal(problem).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check(names: &[String], request: &Request) -> Result<(), Problem> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let authority =
        text(header::HOST).or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
    // Another site can point a name of its own at this address, but cannot be an address or localhost.
    let is_own = authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        let mut known = names.iter().map(String::as_str).chain(["localhost"]);
        host.parse::<IpAddr>().is_ok() || known.any(|name| name.eq_ignore_ascii_case(host))
    });
    if !is_own {
        return Err(Problem::new(
            Code::PermissionDenied,
            "OTHER_HOST",
            "the console is not served under that name",
        )
        .with_hint("use its address, or give the name to --console-host"));
    }
    match text(header::ORIGIN).map(|origin| origin.split_once("://").map(|halves| halves.1)) {
        Some(origin) if origin != Some(authority) => Err(Problem::new(
            Code::PermissionDenied,
            "OTHER_ORIGIN",
            "another site cannot call the console",
        )),
        _ => Ok(()),
    }
}
