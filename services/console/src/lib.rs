//! The web console. It keeps nothing but logins, and learns and does everything through the public
//! API as its user, so it can allow nothing that the user's token or roles do not.
//!
//! The pages in `web/` are plain modules that build elements and never parse HTML, which is why no
//! text from a user or an agent can become markup.

mod assets;
mod calls;
mod checkout;
pub mod compare;
mod grid;
mod guard;
mod layout;
mod live;
mod login;
pub mod logs;
mod new_race;
mod oidc;
mod pictures;
mod present;
mod previews;
pub mod report;
mod streams;

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use regatta_client::attachment::MAX_ATTACHMENT_BYTES;
use regatta_client::draft::Options;
use regatta_proto::Caller;
use regatta_runtime::{Connection, Problem};
use serde_json::{Value, json};
use tonic::{Code, Status};

pub use oidc::{Allow, SignIn};

/// As for a gRPC message.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// The user whose checkouts and settings this machine has. Only they can race and land in a checkout.
pub struct Owner {
    /// The name of their token.
    pub name: String,
    /// How their own commands are run.
    pub options: Options,
    /// A worker-host on their machine, for previews.
    pub host: Connection,
}

/// How a console is set up.
#[derive(Default)]
pub struct Settings {
    /// A cluster's console has none.
    pub owner: Option<Owner>,
    /// The host names that it answers to, besides addresses and `localhost`.
    pub names: Vec<String>,
    /// Where people can sign in without a token.
    pub sign_in: Option<SignIn>,
    /// The folder in which logins by token outlast a restart.
    pub logins: Option<PathBuf>,
}

struct Console {
    api: Connection,
    owner: Option<Owner>,
    sign_in: Option<SignIn>,
    logins: login::Logins,
    previews: previews::Previews,
}

impl Console {
    /// The console's owner, if that is who calls.
    fn as_owner(&self, caller: &Caller) -> Option<&Owner> {
        self.owner.as_ref().filter(|owner| owner.name == caller.name)
    }
}

/// The console, as a client of `api`.
pub fn router(api: Connection, Settings { owner, names, sign_in, logins }: Settings) -> Router {
    let console = Console {
        api,
        owner,
        sign_in,
        logins: login::Logins::in_folder(logins),
        previews: Default::default(),
    };
    Router::new()
        .route("/login/provider", get(login::provider).post(login::go_to_provider))
        .route("/login", post(login::enter).delete(login::leave))
        .route("/login/code", post(login::invite))
        .route("/api/{method}", post(calls::public))
        .route("/view/{name}", post(calls::view))
        .route("/checkout/draft", post(new_race::draft))
        .route("/checkout/{name}", post(checkout::act))
        .route(
            "/attach/{name}",
            post(new_race::attach).layer(DefaultBodyLimit::max(MAX_ATTACHMENT_BYTES as usize + 1)),
        )
        .route("/preview/{action}", post(previews::act))
        .route("/stream/changes", post(streams::changes))
        .route("/stream/log", post(streams::log))
        .fallback(get(assets::serve))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(Arc::from(names), guard::screen))
        .with_state(Arc::new(console))
}

/// An error, on its way to a page.
struct Refusal(Problem);

type Answer = Result<Json<Value>, Refusal>;

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<regatta_client::error::Error> for Refusal {
    fn from(error: regatta_client::error::Error) -> Self {
        Self(error.into())
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self(status.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let field = self.0.field().map(str::to_owned);
        let Problem { code, reason, message, hint, .. } = self.0;
        let status = match code {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::FailedPrecondition | Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            _ => StatusCode::BAD_GATEWAY,
        };
        (status, Json(json!({"error": {"reason": reason, "message": message, "hint": hint, "field": field}})))
            .into_response()
    }
}
