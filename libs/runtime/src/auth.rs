//! Bearer tokens. Whoever can submit a mission can run code, so only health and reflection are open.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use subtle::ConstantTimeEq;
use tonic::service::Routes;
use tonic::{Code, Status};

use crate::{Problem, ids};

const OPEN_SERVICES: [&str; 2] = ["/grpc.health.", "/grpc.reflection."];

/// Makes every call to `routes` show `token`.
pub fn require_token(routes: Routes, token: &str) -> Routes {
    let digest: Arc<str> = ids::sha256(token).into();
    routes.into_axum_router().layer(middleware::from_fn_with_state(digest, guard)).into()
}

async fn guard(State(digest): State<Arc<str>>, request: Request, next: Next) -> Response {
    let open = OPEN_SERVICES.iter().any(|prefix| request.uri().path().starts_with(prefix));
    if open
        || bearer(&request)
            .is_some_and(|token| ids::sha256(token).as_bytes().ct_eq(digest.as_bytes()).into())
    {
        return next.run(request).await;
    }
    let problem = Problem::new(Code::Unauthenticated, "BAD_TOKEN", "the token is missing or wrong").with_hint(
        "send `authorization: Bearer TOKEN`, with the token from the file `token` in the server's home; \
         the `regatta` command takes it from REGATTA_TOKEN",
    );
    Status::from(problem).into_http()
}

fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) =
        request.headers().get(http::header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
