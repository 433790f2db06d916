//! What every call passes through. A message may have at most 4 MiB, which tonic sees to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use regatta_proto::Caller;
use tokio::sync::Semaphore;
use tonic::service::Routes;
use tonic::{Code, Status};
use tower::ServiceBuilder;
use tracing::{Instrument, Span};

use crate::auth::{self, Authenticator};
use crate::connection::{ON_BEHALF_OF, principal};
use crate::{Problem, metrics, trace};

const MAX_CALLS: usize = 1024;
/// Each host always has one `ReadQueue` waiting, which costs little and must not crowd out other calls.
const WAITING_PER_CALL: usize = 8;
const CALLS_PER_SECOND: u32 = 2000;
/// Until a response begins. A stream may then go on for as long as it likes.
const DEADLINE: Duration = Duration::from_secs(30);
/// For the calls whose work grows with the size of blobs or of a repository.
const BULK_DEADLINE: Duration = Duration::from_secs(15 * 60);
const BULK: [&str; 5] =
    ["PutBlob", "VerifyChain", "VerifyMission", "SubmitMission", "PreviewMission"];
/// Made several times a second whether or not anything happens, so they would drown a trace.
const UNTRACED: [&str; 6] =
    ["RenewClaim", "HoldClaims", "AnswerQuery", "ReportHost", "ReadQueue", "GetCaller"];

pub fn around(routes: Routes, authenticator: Arc<dyn Authenticator>) -> Routes {
    limited(routes, authenticator, MAX_CALLS)
}

fn limited(routes: Routes, authenticator: Arc<dyn Authenticator>, max_calls: usize) -> Routes {
    let room = Arc::new([max_calls, max_calls * WAITING_PER_CALL].map(Semaphore::new));
    let layers = ServiceBuilder::new()
        // First, so that refusals are counted too.
        .layer(from_fn(observe))
        .layer(from_fn_with_state(room, shed))
        .layer(from_fn(deadline))
        // Last, because looking a token up is work that the limits should bound.
        .layer(from_fn_with_state(authenticator, admit));
    routes.into_axum_router().layer(layers).into()
}

async fn observe(request: Request, next: Next) -> Response {
    let (method, started) = (method(&request).to_owned(), Instant::now());
    let traceparent = request
        .headers()
        .get(trace::HEADER)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    // Only a submit begins a trace.
    let traced = !UNTRACED.contains(&method.as_str())
        && (!traceparent.is_empty() || method == "SubmitMission");
    let span = match traced {
        true => trace::continuing(
            traceparent,
            tracing::info_span!("call", otel.name = method, otel.kind = "server"),
        ),
        false => Span::none(),
    };
    let response = next.run(request).instrument(span).await;
    let code = Status::from_header_map(response.headers()).map_or(Code::Ok, |status| status.code());
    // A stranger must not be able to fill the metrics with made-up methods.
    let is_method = !matches!(
        code,
        Code::Unimplemented | Code::Unauthenticated | Code::PermissionDenied | Code::Unavailable
    );
    metrics::count_call(if is_method { &method } else { "refused" }, code, started.elapsed());
    response
}

async fn shed(State(room): State<Arc<[Semaphore; 2]>>, request: Request, next: Next) -> Response {
    match room[usize::from(method(&request) == "ReadQueue")].try_acquire() {
        Ok(_permit) => next.run(request).await,
        Err(_) => refuse(
            Problem::new(
                Code::Unavailable,
                "OVERLOADED",
                "the server has too many calls in progress",
            )
            .with_hint("try again shortly"),
        ),
    }
}

async fn deadline(request: Request, next: Next) -> Response {
    let limit = if BULK.contains(&method(&request)) { BULK_DEADLINE } else { DEADLINE };
    tokio::time::timeout(limit, next.run(request)).await.unwrap_or_else(|_| {
        refuse(Problem::new(
            Code::DeadlineExceeded,
            "DEADLINE",
            format!("the call took more than {}s", limit.as_secs()),
        ))
    })
}

async fn admit(
    State(authenticator): State<Arc<dyn Authenticator>>,
    mut request: Request,
    next: Next,
) -> Response {
    let header = request
        .headers()
        .get(http::header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
    else {
        return refuse(auth::bad_token());
    };
    let caller = match authenticator.authenticate(token.trim()).await {
        Ok(caller) => {
            request.headers().get(ON_BEHALF_OF).filter(|_| caller.root).map_or(caller, principal)
        }
        Err(status) => return refuse(status),
    };
    if let Err(problem) = auth::authorize(&caller, request.uri().path()) {
        return refuse(problem);
    }
    if !is_within_rate(&caller) {
        let message = format!(
            "the token `{}` has made more than {CALLS_PER_SECOND} calls in a second",
            caller.name
        );
        return refuse(
            Problem::new(Code::Unavailable, "RATE", message)
                .with_hint("call less often, and use WatchMission in place of polling"),
        );
    }
    request.extensions_mut().insert(caller);
    next.run(request).await
}

/// Hosts and services call as often as their work needs. Any other token is counted by the second.
fn is_within_rate(caller: &Caller) -> bool {
    static COUNTS: Mutex<(u64, BTreeMap<String, u32>)> = Mutex::new((0, BTreeMap::new()));
    if caller.root || caller.roles().any(|role| role == regatta_proto::Role::Host) {
        return true;
    }
    let second = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    if counts.0 != second {
        *counts = (second, BTreeMap::new());
    }
    let count = counts.1.entry(caller.name.clone()).or_default();
    *count += 1;
    *count <= CALLS_PER_SECOND
}

fn method(request: &Request) -> &str {
    request.uri().path().rsplit('/').next().unwrap_or_default()
}

fn refuse(status: impl Into<Status>) -> Response {
    status.into().into_http()
}

#[cfg(test)]
mod tests {
    use tower::ServiceExt;

    use super::*;

    struct Anyone;

    #[tonic::async_trait]
    impl Authenticator for Anyone {
        async fn authenticate(&self, token: &str) -> Result<Caller, Status> {
            Ok(Caller { root: token == "x", ..Caller::default() })
        }
    }

    #[tokio::test]
    async fn only_root_can_speak_for_another_caller() {
        let routes = around(
            axum::Router::new().route("/s/RootOnly", axum::routing::any(async || ())).into(),
            Arc::new(Anyone),
        );
        let refused = async |token: &str, caller: Caller| {
            let request =
                http::Request::post("/s/RootOnly").body(tonic::body::Body::empty()).unwrap();
            let connection =
                crate::Connection::in_process(routes.clone()).with_token(token).unwrap();
            let response = connection.on_behalf_of(&caller).oneshot(request).await.unwrap();
            Status::from_header_map(response.headers()).is_some()
        };
        assert_eq!(
            [
                refused("x", auth::root(false)).await,
                refused("x", Caller::default()).await,
                refused("y", auth::root(false)).await
            ],
            [false, true, true]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_stuck_call_is_cut_off_and_one_too_many_is_shed() {
        let stuck =
            axum::Router::new().route("/s/Stuck", axum::routing::any(std::future::pending::<()>));
        let routes = limited(stuck.into(), Arc::new(Anyone), 1);
        let call = async || {
            let request = http::Request::post("/s/Stuck")
                .header("authorization", "Bearer x")
                .body(tonic::body::Body::empty());
            let response = routes.clone().oneshot(request.unwrap()).await.unwrap();
            Problem::from(Status::from_header_map(response.headers()).unwrap()).reason
        };
        assert_eq!(tokio::join!(call(), call()), ("DEADLINE".to_owned(), "OVERLOADED".to_owned()));
        assert_eq!(call().await, "DEADLINE");
    }
}
